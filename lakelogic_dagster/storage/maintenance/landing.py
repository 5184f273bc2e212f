"""Taking one version of a file out of a landing folder, and keeping it in an archive."""

import contextlib
import fnmatch
import functools
import glob
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path, PurePosixPath

import pyarrow as pa

from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.locations import LocalLocation, Location, ObjectLocation
from lakelogic_dagster.locations.digests import has_digest
from lakelogic_dagster.locations.temp_folders import TempFolder
from lakelogic_dagster.sources.inputs import Input, short_digest
from lakelogic_dagster.storage.ledger.ledger import LedgerEntry
from lakelogic_dagster.storage.maintenance.open_files import files_being_written
from lakelogic_dagster.storage.tables import atomic_replace
from lakelogic_dagster.storage.tables.table import OWN_FOLDER


class StillOpenError(Exception):
    """What its writer adds would be lost with the file."""


def was_taken_away(source: Location) -> bool:
    """Whether a source names one file, which is absent from its folder between deliveries."""
    if not isinstance(source, LocalLocation) or glob.has_magic(source.path.name):
        return False
    return bool(source.path.suffix) and source.path.parent.is_dir() and not source.path.exists()


class Landing(ABC):
    """The folder that a source's path starts from. A failure is an `OSError`."""

    folder: Location
    # The rest of the path.
    _glob: tuple[str, ...]

    @staticmethod
    def at(source: Location) -> "Landing":
        if isinstance(source, ObjectLocation):
            return _InStore(source)
        assert isinstance(source, LocalLocation)
        return _OnDisk(source.path)

    def path_of(self, name: str) -> str | None:
        """From the folder, if it is in there."""
        start, name = str(self.folder).replace(os.sep, "/").rstrip("/") + "/", name.replace(os.sep, "/")
        return name.removeprefix(start) if name.startswith(start) else None

    def reaches(self, other: Location) -> bool:
        """Whether the source could take files from that folder."""
        if (path := self.path_of(f"{other}/")) is None:
            return False
        parts = PurePosixPath(path).parts
        if any(part[0] == "." or (part[0] == "_" and "=" not in part) for part in parts):
            return False
        return not (parts and self._glob) or fnmatch.fnmatchcase(parts[0], self._glob[0])

    @abstractmethod
    def finish(self) -> int:
        """Complete what `take` has begun, in this run or in one that was killed. Counts the files gone."""

    @abstractmethod
    def take(
        self, source: Input, path: str, consumed: Collection[LedgerEntry], archive: Location | None
    ) -> None:
        """Does nothing if the file is no longer there as it was loaded."""


class _OnDisk(Landing):
    def __init__(self, source: Path) -> None:
        folder = next(parent for parent in (source, *source.parents) if parent.is_dir())
        self._glob, self._root = source.relative_to(folder).parts, folder.resolve()
        self.folder, self._leaving = LocalLocation(self._root), self._root / OWN_FOLDER / "leaving"

    @functools.cached_property
    def _open_at_first(self) -> set[Path]:
        return files_being_written()

    def take(
        self, source: Input, path: str, consumed: Collection[LedgerEntry], archive: Location | None
    ) -> None:
        file = self._root / path
        try:
            identity = _identity(file)
            if file.resolve() in self._open_at_first:
                raise StillOpenError
            if archive is None and not _is_among(file, consumed):
                return
            if archive is not None:
                with _folder_for(archive) as folder:
                    shutil.copy2(file, folder / "copy")
                    if not _is_among(folder / "copy", consumed):
                        return
                    _keep(folder / "copy", archive, path)
            # Out of a writer's reach first, since a new file may take its name at any moment.
            aside = self._leaving / identity / path
            aside.parent.mkdir(parents=True, exist_ok=True)
            file.rename(aside)
        except FileNotFoundError:
            if file.exists():
                raise

    def _settle(self, aside: Path, being_written: Collection[Path]) -> bool:
        """Delete it if it is the file that was checked and nobody is writing it. Otherwise put it back."""
        identity, *path = aside.relative_to(self._leaving).parts
        is_checked = _identity(aside) == identity and aside.resolve() not in being_written
        if not is_checked:
            home = self._root.joinpath(*path)
            other = home.with_name(_beside(home.name, short_digest(_identity(aside))))
            if not any(_put_new(aside, place) or aside.samefile(place) for place in (home, other)):
                raise FileExistsError(f"{aside} belongs at {home}, which is taken")
        aside.unlink(missing_ok=True)
        return is_checked

    def finish(self) -> int:
        # No writer can open a file that is set aside, so one look at the processes is enough for all.
        being_written, gone = files_being_written() if self._leaving.exists() else (), 0
        for folder, _, names in os.walk(self._leaving, topdown=False):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    gone += self._settle(Path(folder, name), being_written)
            with contextlib.suppress(OSError):
                Path(folder).rmdir()
        with contextlib.suppress(OSError):
            self._leaving.parent.rmdir()
        return gone


class _InStore(Landing):
    def __init__(self, source: ObjectLocation) -> None:
        parts = PurePosixPath(source.key).parts
        plain = next((at for at, part in enumerate(parts) if glob.has_magic(part)), len(parts))
        if plain == len(parts) and (exact := source.describe()) and exact.size:
            plain -= 1
        self._root, self._glob = ObjectLocation(source.bucket, "/".join(parts[:plain])), parts[plain:]
        self.folder, self._deleted = self._root, 0

    def take(
        self, source: Input, path: str, consumed: Collection[LedgerEntry], archive: Location | None
    ) -> None:
        file, version = self._root / path, (source.stamp or "").partition(":")[2]
        is_known = source.stamp in {entry.stamp for entry in consumed}
        if not (is_known or any(source.has_content(entry.content) for entry in consumed)):
            return
        if archive is not None:
            with _folder_for(archive) as folder:
                try:
                    file.download(folder / "copy", version)
                except (SourceError, FileNotFoundError):
                    return
                _keep(folder / "copy", archive, path)
        if atomic_replace.version_of(file) != version:
            return
        file.delete()
        self._deleted += 1

    def finish(self) -> int:
        """An object is there until it is deleted, so the next run finds it."""
        return self._deleted


def _is_among(file: Path, consumed: Collection[LedgerEntry]) -> bool:
    with pa.OSFile(str(file)) as opened:
        size = opened.size()
        return any(one.size == size and has_digest(opened, size, one.digest) for one in consumed)


def _identity(file: Path) -> str:
    """It is the same after a rename."""
    status = file.lstat()
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


def _folder_for(archive: Location) -> TempFolder:
    return TempFolder(archive.path / OWN_FOLDER if isinstance(archive, LocalLocation) else None)


def _beside(name: str, digest: str) -> str:
    """With all its endings, as in `.csv.gz`."""
    stem, dot, endings = name.partition(".")
    return f"{stem}-{digest[:12]}{dot}{endings}"


def _keep(copy: Path, archive: Location, path: str) -> None:
    """Under its own name, unless a different file has that."""
    # A key may have a doubled slash, so that its path from the folder starts with one.
    own, digest = PurePosixPath(path.lstrip("/")), atomic_replace.digest(copy)
    for place in (archive / str(own), archive / str(own.with_name(_beside(own.name, digest)))):
        if isinstance(place, LocalLocation):
            if _put_new(copy, place.path):
                return
        elif atomic_replace.version_of(place) is None:
            atomic_replace.put(copy, place, instead_of=None)
            return
        with place.on_disk() as archived:
            if atomic_replace.digest(archived) == digest:
                return
    raise FileExistsError(f"{place} holds another file")


def _put_new(file: Path, place: Path) -> bool:
    """Never in the place of another file."""
    place.parent.mkdir(parents=True, exist_ok=True)
    atomic_replace.flush(file)
    try:
        os.link(file, place)
    except OSError:
        if os.path.lexists(place):
            return False
        # Some file systems have no links.
        file.rename(place)
    atomic_replace.flush(place.parent)
    return True
