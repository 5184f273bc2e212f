"""A folder for one run's files, until a commit names them."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lakelogic_dagster.locations import LocalLocation
from lakelogic_dagster.locations.temp_folders import TempFolder, clear_abandoned
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.tables.table import Target


@dataclass(frozen=True)
class Staging:
    """A private folder for one run's files."""

    scratch: Path


def _parent(target: Target) -> Path | None:
    own = target.own_folder
    return own.path / "staging" if isinstance(own, LocalLocation) else None


def clear_staging(target: Target) -> None:
    """Of runs that were killed, even where this one has had nothing to stage."""
    for parent in filter(None, (_parent(target), Path(tempfile.gettempdir()))):
        clear_abandoned(parent)


@contextlib.contextmanager
def staging_for(target: Target) -> Iterator[Staging]:
    """Beside a local table, so that publishing is a rename. A run that commits nothing leaves no trace."""
    with writing(target.place):
        private = TempFolder(_parent(target))
    with private as folder:
        with writing(target.place):
            (scratch := folder / "scratch").mkdir()
        yield Staging(scratch)
