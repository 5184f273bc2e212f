"""A place in an object store."""

import contextlib
import errno
import io
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from lakelogic_dagster.locations.local_copy import changed_during_run
from lakelogic_dagster.locations.location import Location
from lakelogic_dagster.locations.stores.bucket import Bucket
from lakelogic_dagster.locations.stores.s3_unusual_keys import UnusualKeys, is_odd
from lakelogic_dagster.locations.temp_folders import temporary_root


@dataclass(frozen=True)
class StoredObject:
    location: "ObjectLocation"
    size: int
    # Changes whenever the object is written.
    version: str


@dataclass(frozen=True, eq=False)
class ObjectLocation(Location):
    bucket: Bucket = field(repr=False)
    key: str
    # Where the URI had a doubled slash, which is usually a slip: the key with it.
    as_written: str | None = None

    def __str__(self) -> str:
        return f"{self.bucket.uri}/{self.key}".rstrip("/")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectLocation) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __truediv__(self, name: str) -> "ObjectLocation":
        return ObjectLocation(self.bucket, f"{self.key}/{name}".strip("/"))

    def resolved(self) -> "ObjectLocation":
        return self

    def contains(self, other: Location) -> bool:
        return f"{other}/".startswith(f"{self}/")

    def for_delta(self) -> tuple[str, dict[str, str]]:
        # Opening the store first refuses wrong settings in our words.
        _ = self.bucket.store
        return f"{self.bucket.delta_uri}/{quote(self.key, safe='/=')}", self.bucket.settings

    def explain(self, error: BaseException) -> str:
        return self.bucket.explain(error)

    @contextlib.contextmanager
    def _store(self) -> Iterator[Any]:
        errors = self.bucket.library.exceptions
        try:
            yield (is_odd(self.key) and self.bucket.odd_keys) or self.bucket.store
        except (FileNotFoundError, errors.NotFoundError) as error:
            raise FileNotFoundError(errno.ENOENT, self.explain(error)) from None
        except (PermissionError, errors.PermissionDeniedError) as error:
            raise PermissionError(errno.EACCES, self.explain(error)) from None
        except (errors.BaseError, OSError, ValueError) as error:
            raise OSError(errno.EIO, self.explain(error)) from None

    def _described(self, meta: dict[str, Any]) -> StoredObject:
        version = (meta["e_tag"] or "").strip('"') or meta["last_modified"].isoformat(timespec="seconds")
        return StoredObject(ObjectLocation(self.bucket, meta["path"]), meta["size"], version)

    def describe(self) -> StoredObject | None:
        """None if no object has this very key."""
        try:
            with self._store() as store:
                return self._described(store.head(self.key)) if self.key else None
        except FileNotFoundError:
            return None
        except PermissionError:
            if self._is_absent():
                return None
            raise

    def _is_absent(self) -> bool:
        """To one who may list only a part of a bucket, S3 does not say that a key is absent, but refuses."""
        with contextlib.suppress(OSError):
            return self not in ObjectLocation(self.bucket, self.key.rpartition("/")[0]).files()
        # Where its folder may not be listed and it may be, it is a folder itself.
        with contextlib.suppress(OSError):
            self.folders()
            return True
        return False

    def objects(self) -> list[StoredObject]:
        """All that are below this place, at any depth, and any marker of it as a folder."""
        with self._store() as store:
            try:
                listed = None if isinstance(store, UnusualKeys) else store.list(self.key or None).collect()
            except self.bucket.library.exceptions.InvalidPathError:
                if not self.bucket.odd_keys:
                    raise
                listed = None
            if listed is None and self.bucket.odd_keys:
                listed = self.bucket.odd_keys.objects(self.key and f"{self.key}/")
        return list(map(self._described, listed or ()))

    def folders(self) -> list[str]:
        return self._entries()[0]

    def files(self) -> list[Location]:
        return [ObjectLocation(self.bucket, key) for key in self._entries()[1]]

    def _entries(self) -> tuple[list[str], list[str]]:
        """The names of the folders in this one, and the keys of its files."""
        with self._store() as store, contextlib.suppress(self.bucket.library.exceptions.InvalidPathError):
            if not isinstance(store, UnusualKeys):
                listed = store.list_with_delimiter(self.key or None)
                folders = [prefix.rpartition("/")[2] for prefix in listed["common_prefixes"]]
                return folders, sorted(meta["path"] for meta in listed["objects"])
        start = len(self.key) + bool(self.key)
        below = {one.location.key: one.location.key[start:].partition("/") for one in self.objects()}
        folders = sorted({name for name, slash, _ in below.values() if name and slash})
        return folders, sorted(key for key, (name, slash, _) in below.items() if name and not slash)

    def download(self, file: Path, version: str | None = None) -> None:
        """With `version`, an object that has been written since is refused."""
        with self._store() as store, file.open("wb") as handle:
            answer = store.get(self.key)
            found = self._described(answer.meta)
            if version not in (None, found.version):
                raise changed_during_run(str(self))
            # The library resumes a download that is cut short, and raises if it cannot.
            for block in answer.stream(1 << 20):
                handle.write(block)
            if handle.tell() != found.size:
                raise OSError(f"the download ended after {handle.tell():,} of {found.size:,} bytes")

    def read_range(self, start: int, length: int) -> bytes:
        with self._store() as store:
            return bytes(store.get_range(self.key, start=start, length=length))

    def open(self) -> pa.NativeFile:
        with self._store() as store:
            return pa.PythonFile(_Ranges(self, store.head(self.key)["size"]), "r")

    @contextlib.contextmanager
    def on_disk(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=temporary_root()) as folder:
            self.download(file := Path(folder, self.key.rpartition("/")[2]))
            yield file

    def read_bytes(self) -> bytes:
        with self._store() as store:
            return bytes(store.get(self.key).bytes())

    def create(self, content: bytes) -> None:
        with self._store() as store:
            store.put(self.key, content, mode="create")

    def move_here(self, file: Path) -> None:
        with self._store() as store:
            store.put(self.key, file)
        file.unlink()

    def put_instead_of(self, file: Path, version: str | None) -> None:
        """Fails unless the object is still at that version, or without one, is still not there."""
        with self._store() as store:
            found = store.head(self.key) if version else None
            if found and self._described(found).version != version:
                raise OSError("it has been written since it was read")
            mode = {key: found[key] for key in ("e_tag", "version") if found[key]} if found else "create"
            store.put(self.key, file, mode=mode)

    def delete(self) -> None:
        with contextlib.suppress(FileNotFoundError), self._store() as store:
            store.delete(self.key)


class _Ranges(io.RawIOBase):
    """An object as a file, with a request for each read."""

    def __init__(self, location: ObjectLocation, size: int) -> None:
        self._location, self._size, self._position = location, size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._position
        length = left if size < 0 else min(size, left)
        block = self._location.read_range(self._position, length) if length > 0 else b""
        self._position += len(block)
        return block
