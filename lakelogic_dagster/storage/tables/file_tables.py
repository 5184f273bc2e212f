"""A table that is one Parquet or CSV file. Each commit writes it anew, and puts it in place in one step."""

import base64
import contextlib
import functools
import json
import os
import shutil
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from lakelogic_dagster.arrow_types import schema_of, stored_schema
from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.sources.delta import DataFile
from lakelogic_dagster.sources.locations import LocalLocation, Location
from lakelogic_dagster.sources.parquet_decoding import open_parquet
from lakelogic_dagster.storage.guard import OvertakenError, writing
from lakelogic_dagster.storage.tables import csv_text, parquet, replacing
from lakelogic_dagster.storage.tables.table import APPLICATION, OWN_FOLDER, Change
from lakelogic_dagster.storage.tables.whole_tables import State, WholeTable, WholeTarget


class FileTarget(WholeTarget):
    @property
    def own_folder(self) -> Location:
        folder, name = replacing.split(self.place)
        return folder / OWN_FOLDER / name


class ParquetTarget(FileTarget):
    format = "parquet"

    def open(self, partition_by: Sequence[str] = ()) -> WholeTable:
        return _ParquetTable(self)


class CsvTarget(FileTarget):
    format = "csv"

    def open(self, partition_by: Sequence[str] = ()) -> WholeTable:
        return _CsvTable(self)


class _FileTable(WholeTable):
    def __init__(self, target: FileTarget) -> None:
        super().__init__(target)
        if isinstance(self.path, LocalLocation) and self.path.path.is_dir():
            raise StorageError(f"{self.path}: this is a folder, where the table is to be a file. Move it.")
        with writing(self.path):
            self._found_version = replacing.version_of(self.path)
            if self._found_version is not None:
                self._describe(self._found_version)
            if replacing.version_of(self.path) != self._found_version:
                raise OvertakenError(self.path)
        self._is_foreign = self._found_version is not None and self.schema is None
        if self._is_foreign:
            # It can be removed, but not read.
            self.data_files = [DataFile(self._state.rows_id, {}, 0, 0)]

    @abstractmethod
    def _describe(self, version: str) -> None:
        """Find the schema and the state, if the file is one of ours."""

    @abstractmethod
    def _convert(self, own: Path, copy: Path) -> None: ...

    @abstractmethod
    def _compose(self, file: Path, rows: Iterator[pa.Table], change: Change, state: State) -> None: ...

    def _copy_to(self, file: Path) -> None:
        if self._is_foreign:
            raise StorageError(
                f"{self.path}: something else wrote or changed this file, so what it holds is not known. "
                "Restore it, or delete it to load everything again."
            )
        with self.path.on_disk() as own:
            try:
                self._convert(own, file)
            finally:
                if replacing.version_of(self.path) != self._found_version:
                    raise OvertakenError(self.path)

    def _write(self, change: Change, state: State) -> None:
        rows, own = self._rows_after(change), self.target.own_folder
        with self.target.lock("replace"):
            if (
                replacing.version_of(self.path) != self._found_version
                or self.reopened().marker != self.marker
            ):
                raise OvertakenError(self.path)
            # On the file's own disk, for a rename. What a killed run left there is written over.
            unfinished = (own.path if isinstance(own, LocalLocation) else change.scratch) / "unfinished"
            try:
                self._compose(unfinished, rows, change, state)
                replacing.put(unfinished, self.path, instead_of=self._found_version)
            except OSError:
                # A write can land while its answer is lost.
                if (latest := self.reopened().marker) == self.marker:
                    raise
                if latest != state.transactions[APPLICATION]:
                    raise OvertakenError(self.path) from None
            finally:
                unfinished.unlink(missing_ok=True)


class _ParquetTable(_FileTable):
    """Its state is in its footer."""

    def _describe(self, version: str) -> None:
        with contextlib.suppress(pa.ArrowInvalid), self.path.open() as stream, open_parquet(stream) as file:
            if text := (file.metadata.metadata or {}).get(APPLICATION.encode()):
                self._found(State.from_json(text, self.path), file.metadata.num_rows, stream.size())
                self.schema = schema_of(file.schema_arrow)

    def _convert(self, own: Path, copy: Path) -> None:
        try:
            os.link(own, copy)
        except OSError:
            shutil.copyfile(own, copy)

    def _compose(self, file: Path, rows: Iterator[pa.Table], change: Change, state: State) -> None:
        parquet.write(file, rows, change.schema, {APPLICATION: state.to_json()})


class _CsvTable(_FileTable):
    """CSV has no room for state or types. They are in a record that is named by the file's SHA-256."""

    def _record(self, digest: str) -> Location:
        return self.target.own_folder / "versions" / f"{digest}.json"

    def _describe(self, version: str) -> None:
        digest, size = _content(self.path, version)
        with contextlib.suppress(FileNotFoundError):
            text = self._record(digest).read_bytes()
            state, found = State.from_json(text, self._record(digest)), json.loads(text)
            self._found(state, found["rows"], size)
            self.schema = schema_of(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(found["schema"]))))

    def _convert(self, own: Path, copy: Path) -> None:
        parquet.write(copy, csv_text.read(own, self.schema or {}), self.schema or {})

    def _compose(self, file: Path, rows: Iterator[pa.Table], change: Change, state: State) -> None:
        count = csv_text.write(file, rows, change.schema)
        schema = base64.b64encode(stored_schema(change.schema).serialize()).decode()
        record = file.with_name("unfinished-record")
        record.write_text(state.to_json(rows=count, schema=schema), encoding="utf-8")
        # It counts once the file is in place, or at once if that is the same.
        replacing.put_anyway(record, self._record(replacing.digest(file)))


@functools.lru_cache(maxsize=64)
def _content(place: Location, version: str) -> tuple[str, int]:
    """A run opens a table several times."""
    with place.on_disk() as file:
        return replacing.digest(file), file.stat().st_size
