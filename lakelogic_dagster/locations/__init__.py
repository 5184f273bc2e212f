"""Where files and tables are: on this machine, or in an object store."""

from collections.abc import Mapping
from pathlib import Path

from lakelogic_dagster.contract.values.env_variables import expanded
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.locations.local import LocalLocation
from lakelogic_dagster.locations.location import Location
from lakelogic_dagster.locations.stores.objects import ObjectLocation
from lakelogic_dagster.locations.stores.providers import bucket_and_key

__all__ = ["LocalLocation", "Location", "ObjectLocation", "locate"]


def locate(
    written: str, folder: Path, storage_options: Mapping[str, str], error_type: type[LakeLogicError]
) -> Location:
    """A relative path starts at `folder`. Nothing is opened yet."""
    path = expanded(written).removeprefix("file://")
    if "://" in path:
        written_key = "".join(path.split("/", 3)[3:]).rstrip("/")
        as_written = written_key if "//" in f"/{written_key}" else None
        return ObjectLocation(*bucket_and_key(path, storage_options, error_type), as_written)
    return LocalLocation(folder / Path(path).expanduser())
