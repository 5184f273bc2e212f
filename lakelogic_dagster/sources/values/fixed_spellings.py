"""Common spellings outside the plain grammar, for a column in which every cell has the same one.

The pass that proves a CSV file regular can prove that too. Then the first cells that decide the column's
style decide it for all, and respelling only moves bytes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.sources.values.text_columns import joined
from lakelogic_dagster.sql.types.from_text import USUAL_CLOCK

_DAY, _MONTH = "(?:0[1-9]|[12][0-9]|3[01])", "(?:0[1-9]|1[0-2])"
_TIME = f"(?: {USUAL_CLOCK})?"


@dataclass(frozen=True)
class FixedSpelling:
    pattern: str
    # Of a date.
    is_day_first: bool | None = None

    def respell(self, cells: pa.Array) -> pa.Array:
        if self.is_day_first is None:
            return pc.replace_substring(cells, ",", ".")
        first, second, year, time = (
            pc.binary_slice(cells.view(pa.large_binary()), *ends).view(cells.type)
            for ends in ((0, 2), (3, 5), (6, 10), (10, 1 << 30))
        )
        day, month = (first, second) if self.is_day_first else (second, first)
        days = joined(year, month, day, separator="-")
        return joined(days, time) if pc.max(pc.binary_length(time)).as_py() else days


DECIMAL_COMMA = FixedSpelling("-?[0-9]+(?:,[0-9]+)?")


def spellings_of(datatype: DataType, delimiter: bytes) -> Iterator[FixedSpelling]:
    if datatype.is_temporal:
        for mark in (r"\.", "/", "-"):
            yield FixedSpelling(f"{_DAY}{mark}{_MONTH}{mark}[0-9]{{4}}{_TIME}", True)
            yield FixedSpelling(f"{_MONTH}{mark}{_DAY}{mark}[0-9]{{4}}{_TIME}", False)
    # In a record's pattern, the comma would pass for the delimiter.
    elif datatype.kind is not Kind.INTEGER and delimiter != b",":
        yield DECIMAL_COMMA
