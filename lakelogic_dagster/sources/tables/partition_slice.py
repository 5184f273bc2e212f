"""The rows of one time partition, out of a table or a database that has them all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lakelogic_dagster.contract.sections.partitions import TimePartitions, TimeWindow
from lakelogic_dagster.datatypes import DATE, DataType
from lakelogic_dagster.locations.digests import Content
from lakelogic_dagster.sources.batch.input_parts import InputPart, parts_of, reading
from lakelogic_dagster.sources.inputs import Chunk, Input, InputSchema, numbered
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.value_range import ValueRange


def slice_of(
    source: Input, partitions: TimePartitions, window: TimeWindow, read_options: ReadOptions
) -> Input:
    """Dates that are stored as text are left to the plan, which reads them by the grammar."""
    field = partitions.field or ""
    days = (window.start.date(), window.end.date()) if partitions.grain != "hourly" else None
    span = ValueRange(field, None if read_options.fields.get(field) == DATE else window.in_utc, days)
    with reading(source, read_options):
        narrowed = source.within(span)
        return (_DividedSlice if parts_of(narrowed) else _Slice)(narrowed, span)


class _Slice(Input):
    is_snapshot = True

    def __init__(self, source: Input, span: ValueRange, records_before: int = 0) -> None:
        self.name, self.labels = source.name, source.labels
        self._source, self._span, self._records_before = source, span, records_before

    @property
    def content(self) -> Content:
        return self._source.content

    def records_in_place(self, earlier: Content, read_options: ReadOptions) -> int:
        return self._source.records_in_place(earlier, read_options)

    def as_it_was(self, earlier: Content) -> Input | None:
        return self._source.as_it_was(earlier)

    def inspect(self, read_options: ReadOptions) -> InputSchema:
        return self._source.inspect(read_options)

    def read(self, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
        at = self._span.position_in(name for name, _ in input_schema.columns)
        for chunk in numbered(self._source.read(input_schema, types), self._records_before):
            kept = None if at is None else self._span.holds(chunk.columns[at], input_schema.columns[at][1])
            yield chunk if kept is None else chunk.where(kept)


class _DividedSlice(_Slice):
    def parts(self) -> Sequence[InputPart]:
        parts = parts_of(self._source) or ()
        return [
            replace(part, input=_Slice(part.input, self._span, part.records_before), records=None)
            for part in parts
        ]
