"""Whether a contract's landing files may be taken away once they are loaded."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.server import PostIngestion
from lakelogic_dagster.contract.sections.source import without_secret
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.errors import Fault


def clean_up_of(contract: Contract) -> PostIngestion | None:
    """None where the files stay. The source's own setting wins over its layer's."""
    policy = contract.source.post_ingestion or contract.server.post_ingestion
    return policy if policy and policy.action != "retain" else None


def _key(contract: Contract) -> KeyPath:
    return ("source" if contract.source.post_ingestion else "server", "post_ingestion")


def post_ingestion_faults(contract: Contract) -> Iterator[Fault]:
    if policy := clean_up_of(contract):
        yield from (contract.fault(_key(contract), message) for message in _obstacles(contract, policy))


def _obstacles(contract: Contract, policy: PostIngestion) -> Iterator[str]:
    source, action = contract.source, policy.action
    if source.is_snapshot or not source.path or re.match("https?://", source.path):
        yield f"'{action}' is for files in a folder or a store. Set source.post_ingestion.action to retain."
    elif not contract.takes_inputs_once or (contract.partitioning and source.load_mode == "full"):
        yield (
            f"every run reads all the files, which '{action}' would take away. "
            "Set source.load_mode to incremental."
        )
    if action == "archive" and not policy.archive_path:
        yield "'archive' needs a folder. Add 'archive_path'."
    if not policy.retry_orphaned_files:
        yield "a file that could not be removed is always tried again. Remove 'retry_orphaned_files'."
    try:
        without_secret(policy.archive_path or "")
    except ValueError as error:
        yield str(error)


def shared_landing_faults(contracts: Sequence[Contract]) -> Iterator[Fault]:
    """The first to run would take the files from the other."""
    for contract in filter(clean_up_of, contracts):
        for other in contracts:
            if other is not contract and _may_share_files(contract, other):
                message = f"{other.name} may read the same files, and would miss them. Give each its own."
                yield contract.fault(_key(contract), message)


def _may_share_files(one: Contract, other: Contract) -> bool:
    if not (other.source.path and one.source.path) or other.source.is_snapshot:
        return False
    patterns = [contract.source.file_pattern or "*" for contract in (one, other)]
    pairs = [*zip(_parts(one), _parts(other), strict=False), patterns]
    return all(fnmatch.fnmatchcase(left, right) or fnmatch.fnmatchcase(right, left) for left, right in pairs)


def _parts(contract: Contract) -> list[str]:
    path = contract.source.path or ""
    is_relative = "://" not in path and not path.startswith("$")
    parts = (os.path.normpath(contract.resolve(path)) if is_relative else path.rstrip("/")).split("/")
    pattern = contract.source.file_pattern
    return [*parts, pattern] if pattern and "." not in parts[-1] else parts
