"""The delivery numbers of a Parquet or CSV file's rows. People read that file, so they are kept beside it."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import INT64, Schema
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN


@dataclass
class DeliveryRuns:
    """The column, run-length encoded."""

    # Among the table's columns.
    position: int
    numbers: list[int | None] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)

    @property
    def ends(self) -> tuple[int, int] | None:
        numbers = [number for number in self.numbers if number is not None]
        return (min(numbers), max(numbers)) if numbers else None

    def added_to(self, schema: Schema) -> Schema:
        columns = list(schema.items())
        columns.insert(self.position, (DELIVERY_COLUMN, INT64))
        return dict(columns)

    def taken_from(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The rows without the column, which is noted here as they pass."""
        for table in tables:
            for chunk in table[DELIVERY_COLUMN].chunks:
                runs = pc.run_end_encode(chunk, run_end_type=pa.int64())
                spans = itertools.pairwise([0, *runs.run_ends.to_pylist()])
                for number, (start, end) in zip(runs.values.to_pylist(), spans, strict=True):
                    self._extend(number, end - start)
            yield table.drop_columns([DELIVERY_COLUMN])

    def _extend(self, number: int | None, length: int) -> None:
        if self.numbers[-1:] == [number]:
            self.lengths[-1] += length
        else:
            self.numbers.append(number)
            self.lengths.append(length)

    def put_into(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """All the file's rows, in order, with the column."""
        ends = pa.array(itertools.accumulate(self.lengths), pa.int64())
        column, start = pa.RunEndEncodedArray.from_arrays(ends, pa.array(self.numbers, pa.int64())), 0
        for table in tables:
            numbers = pc.run_end_decode(column.slice(start, table.num_rows))
            yield table.add_column(self.position, DELIVERY_COLUMN, numbers)
            start += table.num_rows
