"""Putting a file in the place of another in one step, on a disk or in a store."""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path

from lakelogic_dagster.locations import LocalLocation, Location, ObjectLocation


def split(place: Location) -> tuple[Location, str]:
    """Its folder and its name."""
    if isinstance(place, LocalLocation):
        return LocalLocation(place.path.parent), place.path.name
    assert isinstance(place, ObjectLocation)
    folder, _, name = place.key.rpartition("/")
    return ObjectLocation(place.bucket, folder), name


def version_of(place: Location) -> str | None:
    """Changes when the file is written. None if there is no file."""
    if isinstance(place, ObjectLocation):
        return found.version if (found := place.describe()) else None
    assert isinstance(place, LocalLocation)
    try:
        status = place.path.stat()
    except FileNotFoundError:
        return None
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def digest(file: Path) -> str:
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def put(file: Path, place: Location, *, instead_of: str | None) -> None:
    """A store refuses this unless it still has that version. On a disk, the caller holds a lock."""
    if isinstance(place, ObjectLocation):
        place.put_instead_of(file, instead_of)
    else:
        put_anyway(file, place)


def put_anyway(file: Path, place: Location) -> None:
    if not isinstance(place, LocalLocation):
        place.move_here(file)
        return
    place.path.parent.mkdir(parents=True, exist_ok=True)
    flush(file)
    with contextlib.suppress(FileNotFoundError):
        shutil.copymode(place.path, file)
    file.replace(place.path)
    flush(place.path.parent)


def flush(path: Path) -> None:
    """Make a file, or the names in a folder, last through a loss of power."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
