"""The inputs of one run as one stream of Arrow tables, with every record numbered and counted."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.arrow_types import to_arrow
from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.engines.overlap import one_ahead
from lakelogic_dagster.engines.protocol import PIECE_ROWS, ParquetDecoder, SparkRows
from lakelogic_dagster.plan.shape import INPUT, RECORD, InputShape, SourceColumn, SourceShape
from lakelogic_dagster.sources import amending, json_members
from lakelogic_dagster.sources.columns import ColumnNames
from lakelogic_dagster.sources.frames import SparkFrame
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Delivery, short_digest
from lakelogic_dagster.sources.portions import Layout, Part, Portion, parts_of, reading
from lakelogic_dagster.sources.quarantined import QuarantinedInput
from lakelogic_dagster.sources.values import storable
from lakelogic_dagster.sql.expressions import Column

_PIECE_BYTES = 32 << 20


class Batch:
    position: tuple[str, ...] = (INPUT.name, RECORD.name)
    is_passing = False

    def __init__(self, deliveries: Sequence[Delivery], guide: Guide) -> None:
        self.deliveries, self.guide = tuple(deliveries), guide
        self.surveys, inputs, self._names = [], [], []
        spelling = ColumnNames(guide)
        for delivery in deliveries:
            with reading(delivery.input, guide):
                input_id, survey = delivery.id, delivery.input.survey(guide)
            self.surveys.append(survey)
            self._names.append(spelling.of(delivery.input, [name for name, _ in survey.columns]))
            inputs.append(
                InputShape(
                    delivery.input.name,
                    input_id,
                    survey.sparse,
                    bool(survey.columns),
                    copy_of=delivery.copy_of,
                )
            )
        shape = SourceShape(short_digest(*(one.id for one in inputs)), tuple(inputs), self._columns())
        self.shape = amending.completed(shape, deliveries, self.surveys, guide)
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
        for index, (survey, names) in enumerate(zip(self.surveys, self._names, strict=True)):
            uses = Counter(written for written, _ in survey.columns)
            for position, ((written, datatype), name) in enumerate(zip(survey.columns, names, strict=True)):
                held[name] = dt.holding_both(held.get(name, dt.NULL), datatype)
                meant[name] = dt.holding_both(
                    meant.get(name, dt.NULL), survey.inferred.get(position, datatype)
                )
                if name not in spellings:
                    spellings[name] = [None] * len(self.surveys)
                spellings[name][index] = written if uses[written] == 1 else name
                usual[name].add(survey.usual.get(position))
        is_decided = any(delivery.decisions for delivery in self.deliveries)
        pairs = zip(self.surveys, self._names, strict=True)
        respelled = {names[position] for survey, names in pairs for position in survey.respelled}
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
        declared = self.guide.keeps_unknown and self.guide.declared_type(name)
        if not (declared and any(json_members.member_names(declared))):
            return None
        found = declared
        for delivery, survey, names in zip(self.deliveries, self.surveys, self._names, strict=True):
            source = delivery.input
            if name in names and (source.is_stored or isinstance(source, QuarantinedInput)):
                with reading(source, self.guide):
                    cells = (chunk.columns[names.index(name)] for chunk in source.chunks(survey))
                    types = json_members.types_with_other_members(declared, cells)
                    found = functools.reduce(json_members.joined, types, found)
        return storable(found)

    @property
    def rows(self) -> int:
        """The source rows, as the reader counted them."""
        pairs = zip(self.deliveries, self.records, strict=True)
        return sum(max(records - delivery.skipped_records, 0) for delivery, records in pairs)

    @property
    def is_blank(self) -> bool:
        """Whether the inputs say nothing of what columns their records would have."""
        return all(not survey.columns or survey.is_placeholder for survey in self.surveys)

    def tables(self, decoder: ParquetDecoder | None = None) -> Iterator[pa.Table]:
        # What a caller hands in may belong to the caller's thread, as an SQLite cursor does.
        is_ours = all(delivery.input.is_stored for delivery in self.deliveries)
        return one_ahead(self._tables(decoder)) if is_ours else self._tables(decoder)

    def _tables(self, decoder: ParquetDecoder | None) -> Generator[pa.Table, None, None]:
        """Small inputs share a piece, and a large one is cut into many."""
        waiting: list[pa.Table] = []
        rows = size = total = 0
        for index, delivery in enumerate(self.deliveries):
            for table in self._read(index, decoder):
                waiting.append(table)
                rows, size, total = rows + table.num_rows, size + table.nbytes, total + table.num_rows
                self.on_progress(total, delivery.input.name)
                if rows >= PIECE_ROWS or size >= _PIECE_BYTES:
                    yield self._joined(waiting)
                    waiting, rows, size = [], 0, 0
        if waiting or not total:
            yield self._joined(waiting) if waiting else self._schema.empty_table()

    def _joined(self, tables: list[pa.Table]) -> pa.Table:
        if any(table.schema != tables[0].schema for table in tables):
            tables = [table.cast(self._schema) for table in tables]
        table = pa.concat_tables(tables)
        return table.combine_chunks() if len(tables) > 16 else table

    def _read(self, index: int, decoder: ParquetDecoder | None) -> Iterator[pa.Table]:
        source, layout = self.deliveries[index].input, self._layout(index)
        if decoder and not layout.amend:
            source, layout = source.decoded_by(decoder), replace(layout, keeps_views=True)
        whole = Portion(Part(source), self.surveys[index], layout, self.guide)
        yield from whole.tables()
        self.records[index] = whole.records

    def _portion(self, index: int, part: Part) -> Portion:
        return Portion(part, self.surveys[index], self._layout(index), self.guide)

    def _layout(self, index: int) -> Layout:
        types = {source.name: source.column.type for source in self.shape.columns}
        respelled = tuple(source.name for source in self.shape.columns if source.original)
        skipped = self.deliveries[index].skipped_records
        amend = amending.amender(self.shape, index, self.deliveries[index])
        return Layout(self._schema, types, respelled, index, tuple(self._names[index]), skipped, amend)

    @functools.cached_property
    def _portions(self) -> list[Portion] | None:
        portions = []
        for index, delivery in enumerate(self.deliveries):
            with reading(delivery.input, self.guide):
                parts = parts_of(delivery.input, self.surveys[index])
            if parts is None:
                return None
            portions += [self._portion(index, part) for part in parts]
        return portions

    def spread(self) -> Sequence[Portion] | SparkRows | None:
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
