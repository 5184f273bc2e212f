"""The inputs of one run as one stream of Arrow tables, with every record numbered and counted."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.arrow_types import concatenated, to_arrow
from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.engines.gathering import gathered
from lakelogic_dagster.engines.pipelining import one_ahead
from lakelogic_dagster.engines.protocol import ParquetDecoder, SparkRows
from lakelogic_dagster.plan.source_shape import INPUT, RECORD, InputShape, SourceColumn, SourceShape
from lakelogic_dagster.sources.batch.column_names import ColumnNames
from lakelogic_dagster.sources.batch.input_parts import (
    ColumnMapping,
    InputPart,
    InputPortion,
    parts_of,
    reading,
)
from lakelogic_dagster.sources.erasures import Eraser
from lakelogic_dagster.sources.frames import SparkFrame
from lakelogic_dagster.sources.inputs import Delivery, short_digest
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.stored import corrections
from lakelogic_dagster.sources.stored.quarantined import QuarantinedInput
from lakelogic_dagster.sources.values import struct_members
from lakelogic_dagster.sources.values.python_values import storable
from lakelogic_dagster.sql.ir.expressions import Column


class Batch:
    """The records of a run's deliveries, read as one table with the columns of them all."""

    position: tuple[str, ...] = (INPUT.name, RECORD.name)
    is_passing = False

    def __init__(self, deliveries: Sequence[Delivery], read_options: ReadOptions) -> None:
        self.deliveries, self.read_options = tuple(deliveries), read_options
        self.input_schemas, inputs, self._names = [], [], []
        spelling = ColumnNames(read_options)
        for delivery in deliveries:
            with reading(delivery.input, read_options):
                input_id, input_schema = delivery.id, delivery.input.inspect(read_options)
            self.input_schemas.append(input_schema)
            self._names.append(spelling.of(delivery.input, [name for name, _ in input_schema.columns]))
            inputs.append(
                InputShape(
                    delivery.input.name,
                    input_id,
                    input_schema.sparse,
                    bool(input_schema.columns),
                    copy_of=delivery.copy_of,
                )
            )
        shape = SourceShape(short_digest(*(one.id for one in inputs)), tuple(inputs), self._columns())
        self.shape = corrections.completed(shape, deliveries, self.input_schemas, read_options)
        if erasures := read_options.erasures:
            self.shape = replace(self.shape, erased_keys=erasures.keys)
        self.columns = {column.name: column.type for column in self.shape.physical}
        self._schema = pa.schema([(name, to_arrow(datatype)) for name, datatype in self.columns.items()])
        # All the records of each input, skipped ones too. Complete once the batch has been read.
        self.records = [0] * len(deliveries)
        self.on_progress: Callable[[int, str], None] = lambda rows, name: None

    def _columns(self) -> tuple[SourceColumn, ...]:
        held: dict[str, DataType] = {}
        meant: dict[str, DataType] = {}
        spellings: dict[str, list[str | None]] = {}
        usual: defaultdict[str, set[DataType | None]] = defaultdict(set)
        for index, (input_schema, names) in enumerate(zip(self.input_schemas, self._names, strict=True)):
            uses = Counter(written for written, _ in input_schema.columns)
            for position, ((written, datatype), name) in enumerate(
                zip(input_schema.columns, names, strict=True)
            ):
                held[name] = dt.holding_both(held.get(name, dt.NULL), datatype)
                meant[name] = dt.holding_both(
                    meant.get(name, dt.NULL), input_schema.inferred.get(position, datatype)
                )
                if name not in spellings:
                    spellings[name] = [None] * len(self.input_schemas)
                spellings[name][index] = written if uses[written] == 1 else name
                usual[name].add(input_schema.usual.get(position))
        is_decided = any(delivery.decisions for delivery in self.deliveries)
        pairs = zip(self.input_schemas, self._names, strict=True)
        respelled = {names[position] for input_schema, names in pairs for position in input_schema.respelled}
        columns = []
        for position, (name, datatype) in enumerate(held.items()):
            is_inferred = datatype == dt.TEXT and meant[name] not in (dt.TEXT, dt.NULL)
            extras = (
                Column(dt.TEXT, f"{letter}{position}") if name in respelled else None for letter in "oh"
            )
            original, hint = extras
            column = Column(storable(datatype), f"s{position}")
            inferred = storable(meant[name]) if is_inferred else None
            # A correction can put any text in a cell.
            known = usual[name].pop() if len(usual[name]) == 1 and not is_decided else None
            members = self._members(name) if datatype == dt.TEXT else None
            columns.append(
                SourceColumn(name, column, tuple(spellings[name]), inferred, original, hint, known, members)
            )
        return tuple(columns)

    def _members(self, name: str) -> DataType | None:
        """Of a column of text. A frame may be a stream, which cannot be looked at twice."""
        declared = self.read_options.keeps_unknown and self.read_options.declared_type(name)
        if not (declared and any(struct_members.member_names(declared))):
            return None
        found = declared
        for delivery, input_schema, names in zip(
            self.deliveries, self.input_schemas, self._names, strict=True
        ):
            source = delivery.input
            if name in names and (source.is_stored or isinstance(source, QuarantinedInput)):
                with reading(source, self.read_options):
                    cells = (chunk.columns[names.index(name)] for chunk in source.chunks(input_schema))
                    types = struct_members.types_with_other_members(declared, cells)
                    found = functools.reduce(functools.partial(dt.holding_both, loosely=True), types, found)
        return storable(found)

    @property
    def rows(self) -> int:
        """The source rows, as the reader counted them."""
        pairs = zip(self.deliveries, self.records, strict=True)
        return sum(max(records - delivery.skipped_records, 0) for delivery, records in pairs)

    @property
    def is_blank(self) -> bool:
        """Whether the inputs say nothing of what columns their records would have."""
        return all(
            not input_schema.columns or input_schema.is_placeholder for input_schema in self.input_schemas
        )

    def tables(self, decoder: ParquetDecoder | None = None) -> Iterator[pa.Table]:
        # What a caller hands in may belong to the caller's thread, as an SQLite cursor does.
        is_ours = all(delivery.input.is_stored for delivery in self.deliveries)
        return one_ahead(self._tables(decoder)) if is_ours else self._tables(decoder)

    def _tables(self, decoder: ParquetDecoder | None) -> Generator[pa.Table, None, None]:
        """Small inputs share a piece, and a large one is cut into many."""
        yield from map(self._joined, gathered(self._of_all_inputs(decoder)))

    def _of_all_inputs(self, decoder: ParquetDecoder | None) -> Iterator[pa.Table]:
        total = 0
        for index, delivery in enumerate(self.deliveries):
            for table in self._read(index, decoder):
                total += table.num_rows
                self.on_progress(total, delivery.input.name)
                yield table
        if not total:
            yield self._schema.empty_table()

    def _joined(self, tables: list[pa.Table]) -> pa.Table:
        table = concatenated(tables, self._schema)
        return table.combine_chunks() if len(tables) > 16 else table

    def _read(self, index: int, decoder: ParquetDecoder | None) -> Iterator[pa.Table]:
        source, layout = self.deliveries[index].input, self._layout(index)
        if decoder and not (layout.amend or layout.erase):
            source, layout = source.decoded_by(decoder), replace(layout, keeps_views=True)
        whole = InputPortion(InputPart(source), self.input_schemas[index], layout, self.read_options)
        yield from whole.tables()
        self.records[index] = whole.records

    def _portion(self, index: int, part: InputPart) -> InputPortion:
        return InputPortion(part, self.input_schemas[index], self._layout(index), self.read_options)

    def _layout(self, index: int) -> ColumnMapping:
        types = {source.name: source.column.type for source in self.shape.columns}
        respelled = tuple(source.name for source in self.shape.columns if source.original)
        skipped = self.deliveries[index].skipped_records
        amend = corrections.amender(self.shape, index, self.deliveries[index])
        names = tuple(self._names[index])
        return ColumnMapping(
            self._schema, types, respelled, index, names, skipped, amend, erase=self._eraser(names)
        )

    def _eraser(self, names: Sequence[str]) -> Eraser | None:
        if not (erasures := self.read_options.erasures):
            return None
        columns = {
            one.name: [own.name for own in (one.column, one.original, one.hint) if own]
            for one in self.shape.columns
        }
        typed = [
            name
            for name in columns
            if (found := self.read_options.declared_type(name)) and found != dt.TEXT and not found.is_nested
        ]
        return Eraser(erasures, columns, names, typed)

    @functools.cached_property
    def _portions(self) -> list[InputPortion] | None:
        portions = []
        for index, delivery in enumerate(self.deliveries):
            with reading(delivery.input, self.read_options):
                parts = parts_of(delivery.input, self.input_schemas[index])
            if parts is None:
                return None
            portions += [self._portion(index, part) for part in parts]
        return portions

    def spread(self) -> Sequence[InputPortion] | SparkRows | None:
        match [delivery.input for delivery in self.deliveries]:
            case [SparkFrame() as source]:
                return SparkRows(source.frame, self._layout(0).tables_of_batch, source.guard)
        return self._portions or None

    def counted(self, records: Sequence[int]) -> None:
        owners = [portion.layout.index for portion in self._portions] if self._portions else [0]
        self.records = [0] * len(self.deliveries)
        for index, count in zip(owners, records, strict=True):
            self.records[index] += count
        self.on_progress(self.rows, self.deliveries[-1].input.name)
