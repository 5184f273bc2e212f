"""A delivery's stored good rows as an input, in place of a file that is gone."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import DataType, Schema
from lakelogic_dagster.locations import Location
from lakelogic_dagster.locations.digests import Content
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN, Labels
from lakelogic_dagster.plan.writes import change_log_columns as log
from lakelogic_dagster.sources.inputs import Chunk, Delivery, Input, InputSchema
from lakelogic_dagster.sources.parquet.decoding import open_parquet
from lakelogic_dagster.sources.parquet.statistics import value_ranges
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.values.arrow_columns import conformed


@dataclass(eq=False)
class StoredRowsInput(Input):
    """The rows of some delivery numbers, from the files of a table or of its change log."""

    name: str
    # That of the delivery that it stands for.
    original: Content
    # Each with the values of its partition columns.
    files: Sequence[tuple[Location, Mapping[str, object]]]
    # None for all rows, in a table that has no numbers.
    numbers: Sequence[int] | None
    # The stored columns to read, and the name that each had in the source.
    schema: Schema
    source_names: Mapping[str, str]
    # The record numbers that quarantined rows have, for rows that do not know their own.
    reserved: Collection[int] = ()
    labels: Labels = field(default_factory=dict)

    @property
    def content(self) -> Content:
        return self.original

    def inspect(self, read_options: ReadOptions) -> InputSchema:
        """Where a field and its alias are both stored, this delivery filled only one of them."""
        fields = [read_options.field_of(self.source_names[name]) or name for name in self.schema]
        for name, own in zip(list(self.schema), fields, strict=True):
            if fields.count(own) > 1 and all(rows[name].null_count == len(rows) for rows in self._rows()):
                self.schema = {other: one for other, one in self.schema.items() if other != name}
        columns = tuple((self.source_names[name], datatype) for name, datatype in self.schema.items())
        return InputSchema(columns, sparse=True, notes=("from stored rows",))

    def read(self, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
        reserved, last = pa.array(sorted(self.reserved), pa.int64()), 0
        for rows in self._rows():
            if log.ROW in rows.column_names:
                numbers = rows[log.ROW].combine_chunks()
            else:
                free = pa.arange(last + 1, last + 1 + len(rows) + len(reserved))
                numbers = free.filter(pc.invert(pc.is_in(free, reserved)))[: len(rows)]
                last = numbers[-1].as_py()
            yield Chunk(len(rows), [rows[name].combine_chunks() for name in self.schema], numbers=numbers)

    def _rows(self) -> Iterator[pa.Table]:
        for place, constants in self.files:
            with place.open() as stream, open_parquet(stream) as file:
                present = {name.lower(): name for name in file.schema_arrow.names}
                own = [name for name in (DELIVERY_COLUMN, log.ROW, log.KIND) if name in present]
                wanted = [present[name.lower()] for name in self.schema if name.lower() in present]
                for group, ranges in enumerate(value_ranges(stream, file, [DELIVERY_COLUMN])):
                    least, greatest = ranges[DELIVERY_COLUMN]
                    if (
                        self.numbers is None
                        or least is None
                        or any(least <= one <= greatest for one in self.numbers)
                    ):
                        rows = self._own(file.read_row_group(group, [*wanted, *own], use_threads=False))
                        if len(rows):
                            yield self._conformed(rows, present, constants)

    def _own(self, rows: pa.Table) -> pa.Table:
        if self.numbers is not None:
            if DELIVERY_COLUMN not in rows.column_names:
                return rows[:0]
            rows = rows.filter(pc.is_in(rows[DELIVERY_COLUMN], pa.array(self.numbers, pa.int64())))
        return rows.filter(rows[log.KIND].is_null()) if log.KIND in rows.column_names else rows

    def _conformed(
        self, rows: pa.Table, present: Mapping[str, str], constants: Mapping[str, object]
    ) -> pa.Table:
        columns = {log.ROW: rows[log.ROW]} if log.ROW in rows.column_names else {}
        for name, datatype in self.schema.items():
            is_there = name.lower() in present and name not in constants
            cells = rows[present[name.lower()]] if is_there else pa.repeat(constants.get(name), len(rows))
            columns[name] = conformed(cells, datatype)
        return pa.table(columns)


@dataclass(frozen=True)
class StoredDelivery(Delivery):
    """Its rows keep the ids that their input would give them."""

    known_id: str = ""

    @property
    def id(self) -> str:
        return self.known_id
