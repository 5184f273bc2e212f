"""A Delta table as a list of Parquet files, and as an input."""

import contextlib
import copy
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from lakelogic_dagster.arrow_types import schema_of
from lakelogic_dagster.datatypes import DataType, Schema
from lakelogic_dagster.errors import LakeLogicError, SourceError
from lakelogic_dagster.locations import LocalLocation, Location
from lakelogic_dagster.locations.digests import Content
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN
from lakelogic_dagster.sources.batch.input_parts import InputPart
from lakelogic_dagster.sources.inputs import Chunk, Input, InputSchema, ParquetInput, numbered
from lakelogic_dagster.sources.parquet.decoding import open_parquet, source_batches
from lakelogic_dagster.sources.parquet.statistics import value_ranges
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.tables.delta_log import LOG_FOLDER, logged_statistics
from lakelogic_dagster.sources.tables.table_changes import (
    APPLICATION,
    RewrittenError,
    TableChanges,
    changes_between,
)
from lakelogic_dagster.sources.value_range import ValueRange
from lakelogic_dagster.sql.types.grammar import read_constant

# A run that touches no Delta table starts without the library.
if TYPE_CHECKING:
    from deltalake import DeltaTable

# By column, what is known of its values, such as {"pii": "true", "masking": "hash"}.
Labels: TypeAlias = Mapping[str, Mapping[str, str]]
# A label's key in a field's metadata starts with this.
LABEL_PREFIX = "lakelogic."
# The deliveries of a file that nothing is known about.
ANY_DELIVERY = (0, 2**63 - 1)

# Features under which a table's rows are still just the rows of its files.
_PLAIN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
# `deltalake` reads a percent escape as another path, and panics at the rest.
_NOT_IN_A_PATH = re.compile(r"%[0-9A-Fa-f]{2}|[\[\]|\x00-\x1f]" + ("" if os.name == "nt" else r"|\\"))
# How we name data files. Other writers put dashes in the id, and the codec after it.
_OUR_FILE = re.compile(r"part-\d{5,}-[0-9a-f]{32}\.parquet")


@dataclass(frozen=True)
class DataFile:
    """One Parquet file of a table, as its log describes it."""

    # From the table's folder.
    name: str
    partition: dict[str, object]
    size: int
    rows: int | None
    # The least and the greatest delivery number that its rows may have. None if no row has one.
    deliveries: tuple[int, int] | None = None
    # Whether some row may have no delivery number.
    has_unnumbered: bool = True
    # In milliseconds. Files are read in this order.
    written_at: int = 0

    def count_rows(self, table: Location) -> int:
        if self.rows is not None:
            return self.rows
        with (table / self.name).open() as file:
            return int(open_parquet(file).metadata.num_rows)


@dataclass(frozen=True)
class Snapshot:
    """A Delta table at one version."""

    table: "DeltaTable"
    schema: Schema
    # Oldest first.
    files: tuple[DataFile, ...]
    # Those, such as deletion vectors, that only `deltalake` can read through.
    features: frozenset[str]

    @property
    def labels(self) -> dict[str, dict[str, str]]:
        found = {
            field.name: {
                key.removeprefix(LABEL_PREFIX): str(value)
                for key, value in field.metadata.items()
                if key.startswith(LABEL_PREFIX) and value
            }
            for field in self.table.schema().fields
        }
        return {name: labels for name, labels in found.items() if labels}


def _open(place: Location, version: int | None = None) -> "DeltaTable":
    from deltalake import DeltaTable

    uri, options = place.for_delta()
    return DeltaTable(uri, version, storage_options=options)


def _has_log(place: LocalLocation) -> bool:
    """Without listing all of it."""
    with (
        contextlib.suppress(FileNotFoundError, NotADirectoryError),
        os.scandir(place.path / LOG_FOLDER) as log,
    ):
        return any(entry.name[0].isdigit() for entry in log)
    return False


def open_snapshot(
    place: Location, error_type: type[LakeLogicError], version: int | None = None
) -> Snapshot | None:
    """The table at a version, by default its latest, or None if nothing has been committed there."""
    from deltalake.exceptions import DeltaError, TableNotFoundError

    if symbol := _NOT_IN_A_PATH.search(str(place)):
        raise error_type(f"{place}: a Delta table's path cannot have {symbol[0]!r} in it. Choose another.")
    try:
        if isinstance(place, LocalLocation) and not _has_log(place):
            return None
        table = _open(place, version)
        features = set(table.protocol().reader_features or ()) - _PLAIN_FEATURES
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        schema = schema_of(pa.schema(table.schema().to_arrow()))
        actions = pa.RecordBatchReader.from_stream(table.get_add_actions(flatten=False)).read_all()
        numbers = _delivery_statistics(place, table.version(), actions) if DELIVERY_COLUMN in schema else None
    except TableNotFoundError:
        return None
    except (DeltaError, OSError, pa.ArrowException) as error:
        raise error_type(f"{place}: cannot open the Delta table: {place.explain(error)}.") from None
    wanted = [
        name
        for name in ("path", "modification_time", "size_bytes", "num_records", "partition")
        if name in actions.column_names
    ]
    listed = sorted(
        actions.select(wanted).to_pylist(), key=lambda add: (add["modification_time"], add["path"])
    )
    if any(":/" in add["path"] for add in listed):
        raise error_type(f"{place}: the table names files outside its folder, which is not supported.")
    files = []
    for add in listed:
        name, rows = unquote(add["path"]), add["num_records"]
        facts = (None, True) if numbers is None else _deliveries(name, rows, numbers.get(name))
        partition = add.get("partition") or {}
        files.append(DataFile(name, partition, add["size_bytes"], rows, *facts, add["modification_time"]))
    return Snapshot(table, schema, tuple(files), frozenset(features))


def _delivery_statistics(place: Location, version: int, actions: pa.Table) -> dict[str, Sequence[Any]]:
    """By file: the least and the greatest delivery number, and how many rows have none."""
    names, columns = list(map(unquote, actions["path"].to_pylist())), actions.column_names
    if "min" in columns and DELIVERY_COLUMN in actions["min"].type.names:
        parts = (actions[key].combine_chunks().field(DELIVERY_COLUMN) for key in ("min", "max", "null_count"))
        return dict(zip(names, zip(*(part.to_pylist() for part in parts), strict=True), strict=True))
    return {
        name: [(found.get(key) or {}).get(DELIVERY_COLUMN) for key in ("minValues", "maxValues", "nullCount")]
        for name, found in logged_statistics(place, version, names).items()
    }


def _deliveries(
    name: str, rows: int | None, statistics: Sequence[Any] | None
) -> tuple[tuple[int, int] | None, bool]:
    """A file's `deliveries` and `has_unnumbered`."""
    if statistics is None or rows is None:
        return ANY_DELIVERY, True
    least, greatest, nulls = statistics
    if isinstance(least, int) and isinstance(greatest, int):
        return (least, greatest), nulls != 0
    # Ours have statistics for the column unless they are older than it.
    if nulls == rows or (nulls is None and _OUR_FILE.fullmatch(name)):
        return None, rows > 0
    return ANY_DELIVERY, True


def without_delivery(schema: Schema) -> Schema:
    """The columns that users see."""
    return {name: datatype for name, datatype in schema.items() if name != DELIVERY_COLUMN}


class TableInput(ParquetInput):
    """A table at the version that it had when it was found."""

    is_snapshot = has_versions = True
    # None for a table that has no log.
    _version: int | None = None
    # Of our latest commit to it. None for another tool's table.
    commit_id: int | None = None
    has_delivery_numbers = False
    # Where the files' other columns are left unread.
    _columns: Sequence[str] | None = None

    def __init__(self, name: str, place: Location, snapshot: Snapshot) -> None:
        self.name, self._place, self.labels = name, place, snapshot.labels
        self._id, self._version = str(snapshot.table.metadata().id), snapshot.table.version()
        self._schema, self._files, self._is_plain = (
            without_delivery(snapshot.schema),
            snapshot.files,
            not snapshot.features,
        )
        self.commit_id = snapshot.table.transaction_version(APPLICATION)
        self.has_delivery_numbers = self._is_plain and DELIVERY_COLUMN in snapshot.schema
        # Where only some files are read: for each, the records before it in the table.
        self._before: dict[str, int] = {}

    @property
    def content(self) -> Content:
        return Content(f"{self._id}@{self._version}")

    def inspect(self, read_options: ReadOptions) -> InputSchema:
        some = f", {len(self._files):,} of its files" if self._before else ""
        notes = (f"version {self._version}{some}",)
        return InputSchema(
            tuple(self._schema.items()), is_placeholder=not (self._files or self._before), notes=notes
        )

    def read(self, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
        return self._read_files() if self._is_plain else self._scan()

    def is_covered_by(self, digest: str) -> bool:
        """Whether a load of that version has had all of these rows."""
        table_id, _, version = digest.rpartition("@")
        is_later = self._version is not None and table_id == self._id and int(version) >= self._version
        return is_later or digest == self.content.digest

    def as_it_was(self, earlier: Content) -> "TableInput | None":
        table_id, _, version = earlier.digest.rpartition("@")
        if self._version is not None and table_id == self._id:
            with contextlib.suppress(SourceError):
                if snapshot := open_snapshot(self._place, SourceError, int(version)):
                    return TableInput(self.name, self._place, snapshot)
        return None

    def records_in_place(self, earlier: Content, read_options: ReadOptions) -> int:
        if not ((old := self.as_it_was(earlier)) and old._is_plain and self._is_plain):
            return 0
        pairs = zip(old._files, self._before or (file.name for file in self._files), strict=False)
        shared = itertools.takewhile(lambda pair: pair[0].name == pair[1], pairs)
        return sum(file.count_rows(self._place) for file, _ in shared)

    @property
    def files(self) -> Sequence[DataFile]:
        return self._files

    def count_rows(self, file: DataFile) -> int:
        return file.count_rows(self._place)

    def changes_since(self, digest: str) -> TableChanges:
        """Since the version that has this digest."""
        table_id, _, version = digest.rpartition("@")
        if self._version is None or table_id != self._id:
            return TableChanges.unknown("was replaced", is_overwritten=True)
        return changes_between(self._place, int(version), self._version)

    def of_files(self, actions: Sequence[Mapping[str, Any]]) -> "TableInput":
        """The rows that these `add` actions brought. Raises `RewrittenError`."""
        if not self._is_plain:
            raise RewrittenError("has column mapping or deletion vectors")
        current = {file.name: file for file in self._files}
        return self._only([current.get(unquote(add["path"])) or self._compacted(add) for add in actions])

    def column_of(self, file: DataFile, name: str) -> Iterator[pa.Array]:
        with (self._place / file.name).open() as stream, open_parquet(stream) as source:
            if name not in source.schema_arrow.names:
                yield pa.nulls(source.metadata.num_rows, pa.int64())
                return
            yield from (batch[0] for batch in source.iter_batches(columns=[name]))

    def _compacted(self, add: Mapping[str, Any]) -> DataFile:
        """A file that has left the table with its rows staying. It is there until a vacuum."""
        partition = {
            name: read_constant(text, self._schema[name]) if text else None
            for name, text in add["partitionValues"].items()
        }
        file = DataFile(unquote(add["path"]), partition, add["size"], None)
        try:
            return replace(file, rows=file.count_rows(self._place))
        except FileNotFoundError:
            raise RewrittenError("was compacted and vacuumed") from None

    def within(self, span: ValueRange) -> Input:
        at = span.position_in(self._schema)
        if self._version is None or not self._is_plain or at is None:
            return self
        name, datatype = list(self._schema.items())[at]
        if not span.bounds(datatype):
            return self
        return self._only([file for file in self._files if self._may_hold(file, name, span)])

    def only_column(self, name: str) -> Input:
        if self._version is None or not self._is_plain or name not in self._schema:
            return self
        narrow = copy.copy(self)
        narrow._schema, narrow._columns = {name: self._schema[name]}, [name]
        return narrow

    def _may_hold(self, file: DataFile, name: str, span: ValueRange) -> bool:
        datatype = self._schema[name]
        if name in file.partition:
            return not span.excludes(datatype, file.partition[name], file.partition[name])
        with (self._place / file.name).open() as stream:
            ranges = value_ranges(stream, open_parquet(stream), [name])
            return not all(span.excludes(datatype, *group[name]) for group in ranges)

    def _only(self, files: Sequence[DataFile]) -> "TableInput":
        """Records keep the numbers that they have in the table. Those of a compacted file follow the last."""
        part, before, records = copy.copy(self), {}, 0
        for file in {file.name: file for file in (*self._files, *files)}.values():
            before[file.name], records = records, records + file.count_rows(self._place)
        part._files, part._before = tuple(files), self._before or before
        return part

    def parts(self) -> Sequence[InputPart]:
        """For an engine that reads on many machines: one for each file, where files can be read alone."""
        if not (self._is_plain and self._files):
            return [InputPart(self, sum(file.size for file in self._files))]
        parts, before = [], 0
        for file in self._files:
            part = copy.copy(self)
            part._files = (file,)
            part._before = {file.name: self._before[file.name]} if self._before else {}
            parts.append(
                InputPart(part, file.size, before, records=(records := file.count_rows(self._place)))
            )
            before += records
        return parts

    def _read_files(self) -> Iterator[Chunk]:
        for file in self._files:
            chunks = self.read_file(file)
            yield from numbered(chunks, self._before[file.name]) if self._before else chunks

    def read_file(
        self, file: DataFile, wanted: Callable[[pa.Array], pa.Array] | None = None
    ) -> Iterator[Chunk]:
        """`wanted` picks rows by their delivery numbers."""
        with (self._place / file.name).on_disk() as path, pa.OSFile(str(path)) as stream:
            some = self._columns and open_parquet(stream).iter_batches(columns=self._columns)
            for batch in some or source_batches(stream, self.decoder):
                held = dict(zip(batch.column_names, batch.columns, strict=True))
                columns = [
                    held[name] if name in held else pa.repeat(file.partition.get(name), batch.num_rows)
                    for name in self._schema
                ]
                chunk = Chunk(batch.num_rows, columns)
                if wanted:
                    chunk = chunk.where(
                        wanted(held.get(DELIVERY_COLUMN, pa.nulls(batch.num_rows, pa.int64())))
                    )
                yield chunk

    def _scan(self) -> Iterator[Chunk]:
        from deltalake.exceptions import DeltaError

        try:
            for batch in pa.RecordBatchReader.from_stream(_open(self._place, self._version).scan()):
                yield Chunk(batch.num_rows, batch.select(list(self._schema)).columns)
        except (DeltaError, OSError, pa.ArrowException) as error:
            raise SourceError(f"{self.name}: cannot be read: {self._place.explain(error)}.") from None
