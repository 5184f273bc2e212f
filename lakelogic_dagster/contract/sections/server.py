"""The `server` section, of which projects use the parts that are defaults for a layer."""

from typing import Annotated, Literal

from lakelogic_dagster.contract.base import AnyCase, Name, Section, with_unsupported


class PostIngestion(Section):
    action: AnyCase[Literal["retain", "archive", "delete"]] = "retain"
    archive_path: Name | None = None
    cleanup_is_blocking: bool = False
    retry_orphaned_files: bool = True


class Server(Section):
    """Its `schema_policy` is moved to the contract's own when the contract is read."""

    unsupported = frozenset({"type", "path", "format"})

    mode: Annotated[AnyCase[Literal["validate"]], with_unsupported("ingest")] = "validate"
    cast_to_string: bool = False
    post_ingestion: PostIngestion | None = None
