"""Where a batch's rows can be read once it has been staged or published."""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.locations import Location
from lakelogic_dagster.locations.temp_folders import temporary_root
from lakelogic_dagster.storage.errors import writing


@dataclass(frozen=True)
class WrittenRows:
    """The Parquet files that have a batch's good and quarantined rows."""

    good: Sequence[Path] = ()
    quarantine: Sequence[Path] = ()


class OnDisk(Sequence[Path]):
    """Remote files are downloaded when first asked for. Frames read them lazily, so they stay until exit."""

    def __init__(self, files: Sequence[Location]) -> None:
        self._files = files

    @functools.cached_property
    def _paths(self) -> list[Path]:
        copies, paths = contextlib.ExitStack(), []
        atexit.register(copies.close)
        for file in self._files:
            try:
                paths.append(copies.enter_context(file.on_disk()))
            except OSError as error:
                raise StorageError(f"{file}: cannot be read: {file.explain(error)}.") from None
        return paths

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: Any) -> Any:
        return self._paths[index]


def linked(files: Sequence[Path], folder: Path) -> list[Path]:
    """The same files under second names, or copies where the system has no such thing."""
    for file in files:
        try:
            os.link(file, folder / file.name)
        except OSError:
            shutil.copyfile(file, folder / file.name)
    return [folder / file.name for file in files]


class UnpublishedFiles(list[Path]):
    """Staged files that do not go into the table as they are. They last as long as this list does."""

    def __init__(self, files: Sequence[Path], *, copies: bool = False) -> None:
        if not files:
            return
        with writing(Path(tempfile.gettempdir())):
            folder = tempfile.mkdtemp(dir=temporary_root())
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            super().__init__(
                linked(files, Path(folder)) if copies else (Path(shutil.move(one, folder)) for one in files)
            )
