"""A place on this machine."""

import os
import shutil
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from lakelogic_dagster.locations.location import Location


@dataclass(frozen=True)
class LocalLocation(Location):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "LocalLocation":
        return LocalLocation(self.path / name)

    def resolved(self) -> "LocalLocation":
        return LocalLocation(self.path.resolve())

    def contains(self, other: Location) -> bool:
        return isinstance(other, LocalLocation) and other.path.is_relative_to(self.path)

    def folders(self) -> list[str]:
        return [entry.name for entry in self.path.iterdir() if entry.is_dir()] if self.path.is_dir() else []

    def files(self) -> list[Location]:
        entries = sorted(self.path.iterdir()) if self.path.is_dir() else []
        return [LocalLocation(entry) for entry in entries if entry.is_file()]

    def open(self) -> pa.NativeFile:
        return pa.OSFile(str(self.path))

    def on_disk(self) -> AbstractContextManager[Path]:
        return nullcontext(self.path)

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def create(self, content: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("xb") as handle:
            handle.write(content)
        self._flush()

    def move_here(self, file: Path) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, self.path)
        self._flush()

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)

    def _flush(self) -> None:
        """A commit must not reach the disk before the files that it names."""
        with self.path.open("rb+") as handle:
            os.fsync(handle.fileno())
