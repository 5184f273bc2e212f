"""Stored and staged files as rows for an engine, which reads them where it runs."""

import itertools
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from lakelogic_dagster.arrow_types import concatenated, to_arrow
from lakelogic_dagster.datatypes import TEXT, DataType, Schema
from lakelogic_dagster.engines.pipelining import one_ahead, reading_threads, with_results
from lakelogic_dagster.engines.protocol import PIECE_BYTES, PIECE_ROWS, ParquetDecoder
from lakelogic_dagster.locations import LocalLocation, Location
from lakelogic_dagster.plan.source_shape import RECORD, Labels
from lakelogic_dagster.plan.writes.stored_rows import FILE, StoredRows
from lakelogic_dagster.sources.batch.input_parts import InputPart
from lakelogic_dagster.sources.inputs import Chunk, InputSchema
from lakelogic_dagster.sources.parquet.decoding import batches_of, open_parquet, parts_to_decode, rows_at_once
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.tables.data_files import DataFile, without_delivery
from lakelogic_dagster.sources.tables.table_input import TableInput
from lakelogic_dagster.sources.values.arrow_columns import Column, conformed, null_views
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.table import Table

Edit: TypeAlias = Callable[[pa.Table], pa.Table]
_VIEW = pa.string_view()
# Several files are decoded at once, so their parts are smaller than a piece.
_PART_BYTES, _AHEAD_BYTES = 12 << 20, 8 << 20


@dataclass
class FileRows:
    """One Parquet file, read with the table's columns and types."""

    place: Location
    size: int
    records: int
    # What tells its rows from those of the other files that a query reads.
    index: int | None = None
    constants: Mapping[str, object] = field(default_factory=dict)
    schema: Schema = field(default_factory=dict)
    records_before: int = 0
    expected_records: int | None = None
    is_measured: bool = False
    # Applied in turn to the rows as they are read, under the schema's names.
    edits: tuple[Edit, ...] = ()
    # Applied last. Unlike those, it takes text in a decoder's layout too.
    timeline: Edit | None = None
    # For each row, whether it is read. Those that are keep the numbers that they have among all.
    chosen: pa.Array | None = None
    # The names of `StoredRows` for the schema's columns, where it leaves out some of those that a query has.
    names: Sequence[str] = ()

    @property
    def chosen_records(self) -> int:
        return self.records if self.chosen is None else int(self.chosen.true_count)

    def tables(self, decoder: ParquetDecoder | None = None) -> Iterator[pa.Table]:
        """Text that the decoder has read may stay in its layout."""
        if self.chosen is not None and not self.chosen.true_count:
            return
        names = self.names or [column.name for column in StoredRows(self.schema).scan.columns]
        index = pa.scalar(self.index, pa.int64())
        for held, numbers in self._read(decoder):
            rows = len(numbers)
            keeps_views = not self.edits and any(one.type == _VIEW for one in held.values())
            held |= {name.lower(): pa.repeat(value, rows) for name, value in self.constants.items()}
            columns = [
                _as_typed(held.get(name.lower()), rows, datatype, keeps_views=keeps_views)
                for name, datatype in self.schema.items()
            ]
            if edits := [*self.edits, *filter(None, [self.timeline])]:
                edited = pa.Table.from_arrays(columns, list(self.schema))
                for edit in edits:
                    edited = edit(edited)
                columns, rows = edited.columns, edited.num_rows
            yield pa.Table.from_arrays([*columns, pa.repeat(index, rows), numbers[:rows]], names)

    def _read(self, decoder: ParquetDecoder | None) -> Iterator[tuple[dict[str, Column], pa.Array]]:
        """The chosen rows' columns, by their names in lower case, and their numbers."""
        types = {name.lower(): datatype for name, datatype in self.schema.items()}
        chosen = self.chosen if self.chosen is not None and self.chosen.false_count else None

        def of_chosen(column: pa.Array, start: int) -> pa.Array:
            return column if chosen is None else column.filter(chosen[start : start + len(column)])

        def numbers(start: int, rows: int) -> pa.Array:
            return of_chosen(pa.arange(first := self.records_before + start, first + rows), start)

        with self.place.open() as stream, open_parquet(stream) as file:
            present = [name for name in file.schema_arrow.names if name.lower() in types]
            if decoder and present and (parts := parts_to_decode(file, stream, _PART_BYTES)):
                with open(stream.fileno(), "rb", closefd=False) as handle:
                    for part, table in zip(parts, decoder(handle, parts, present, chosen), strict=True):
                        yield {name.lower(): table[name] for name in present}, numbers(part.start, len(part))
                return
            is_whole, start = len(present) == len(file.schema_arrow.names), 0
            for batch in batches_of(file, stream, None, None if is_whole else present, _PART_BYTES):
                typed = {name.lower(): conformed(batch[name], types[name.lower()]) for name in present}
                yield (
                    {name: of_chosen(one, start) for name, one in typed.items()},
                    numbers(start, batch.num_rows),
                )
                start += batch.num_rows


def _as_typed(column: Column | None, rows: int, datatype: DataType, *, keeps_views: bool) -> Column:
    if keeps_views and datatype == TEXT and (column is None or column.type == _VIEW):
        return null_views(rows) if column is None else column
    return conformed(pa.nulls(rows) if column is None else column, datatype)


def rows_of_files(table: Table, files: Iterable[DataFile]) -> list[FileRows]:
    return [
        FileRows(table.file(one.name), one.size, one.count_rows(table.path), constants=one.partition)
        for one in files
    ]


def rows_of_paths(files: Iterable[Path]) -> list[FileRows]:
    return [
        FileRows(LocalLocation(one.absolute()), one.stat().st_size, parquet.count_rows([one]))
        for one in files
    ]


def rows_in_a_piece(files: Sequence[FileRows]) -> int:
    """Where several are in use at once, going by the largest of the files."""
    if not files:
        return PIECE_ROWS
    with max(files, key=lambda one: one.size).place.open() as stream, open_parquet(stream) as file:
        return rows_at_once(file, _PART_BYTES)


def _begun(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The same tables, of which the first few megabytes are read by now."""
    first: list[pa.Table] = []
    while sum(one.nbytes for one in first) < _AHEAD_BYTES and (table := next(tables, None)) is not None:
        first.append(table)
    return itertools.chain(first, tables)


class FileFeed:
    """Stored files as the rows that an engine reads."""

    position: tuple[str, ...] = (RECORD.name,)
    is_passing = False

    def __init__(
        self, files: Sequence[FileRows], schema: Schema, before: int = 0, only: Collection[str] | None = None
    ) -> None:
        """`before` is the first row's number. With `only`, the other columns are left out."""
        rows = StoredRows(schema)
        read = {name: datatype for name, datatype in schema.items() if only is None or name in only}
        self.columns: Schema = {
            one.name: one.type for one in (*map(rows.columns.__getitem__, read), FILE, RECORD)
        }
        self._files = []
        for file in files:
            self._files.append(replace(file, schema=read, names=list(self.columns), records_before=before))
            before += file.records

    def tables(self, decoder: ParquetDecoder | None = None) -> Iterator[pa.Table]:
        if sum(one.records for one in self._files) <= PIECE_ROWS:
            return self._pieces(file.tables(decoder) for file in self._files)

        def read(file: FileRows) -> Iterable[pa.Table]:
            """Ahead where few rows come of it. An edit may count on the files' order."""
            is_light = file.chosen_records <= PIECE_ROWS // 4 and not file.edits
            return _begun(file.tables(decoder)) if is_light else file.tables(decoder)

        return one_ahead(
            self._pieces(tables for _, tables in with_results(read, self._files, reading_threads()))
        )

    def _pieces(self, of_files: Iterable[Iterable[pa.Table]]) -> Generator[pa.Table, None, None]:
        empty = pa.schema([(name, to_arrow(kind)) for name, kind in self.columns.items()]).empty_table()
        waiting, rows, size = [empty], 0, 0
        for table in itertools.chain.from_iterable(of_files):
            if rows and (rows + table.num_rows > PIECE_ROWS or size + table.nbytes > PIECE_BYTES):
                yield concatenated(waiting[1:], empty.schema)
                waiting, rows, size = [empty], 0, 0
            waiting.append(table)
            rows, size = rows + table.num_rows, size + table.nbytes
        yield concatenated(waiting[1:] or waiting, empty.schema)

    def spread(self) -> Sequence[FileRows] | None:
        return self._files or None

    def counted(self, records: Sequence[int]) -> None:
        """The footers have said so already."""


class FilesInput(TableInput):
    """A table that has no log, given as its Parquet files."""

    def __init__(
        self,
        name: str,
        files: Sequence[FileRows],
        schema: Schema,
        labels: Labels,
        version: str,
        commit_id: int | None = None,
    ) -> None:
        self.commit_id = commit_id
        self.name, self.labels = name, {column: dict(one) for column, one in labels.items()}
        self._schema, self._rows, self._digest = without_delivery(schema), files, version

    def inspect(self, read_options: ReadOptions) -> InputSchema:
        return InputSchema(tuple(self._schema.items()), is_placeholder=not self._rows)

    def read(self, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
        for file in self._rows:
            for table in replace(file, schema=self._schema).tables():
                yield Chunk(table.num_rows, table.columns[: len(self._schema)])

    def parts(self) -> Sequence[InputPart]:
        parts, before = [], 0
        for file in self._rows:
            alone = FilesInput(self.name, [file], self._schema, self.labels, self._digest)
            parts.append(InputPart(alone, file.size, before))
            before += file.records
        return parts or [InputPart(self)]
