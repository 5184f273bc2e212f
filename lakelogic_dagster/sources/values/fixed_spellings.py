"""Common spellings outside the plain grammar, for a column in which every cell has the same one.

The pass that proves a CSV file regular can prove that too. Then the first cells that decide the column's
style decide it for all, and respelling only moves bytes.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import DATE, FLOAT, DataType, Kind
from lakelogic_dagster.sources.values.text_columns import joined
from lakelogic_dagster.sql.types.from_text import USUAL_CLOCK

_DAY, _MONTH, _YEAR = "(?:0[1-9]|[12][0-9]|3[01])", "(?:0[1-9]|1[0-2])", "[1-9][0-9]{3}"
_LONGEST = len("01/31/2024 10:00:00")


@dataclass(frozen=True)
class FixedSpelling:
    pattern: str
    # The type whose usual spelling its cells have, once they are respelled.
    usual_for: DataType | None
    # Of a date.
    is_day_first: bool | None = None

    def respell(self, cells: pa.Array) -> pa.Array:
        if self.is_day_first is None:
            return pc.replace_substring(cells, ",", ".")
        given = cells.view(pa.large_binary())
        day_at, month_at = (0, 3) if self.is_day_first else (3, 0)
        year, month = pc.binary_slice(given, 6, 10), pc.binary_slice(given, month_at, month_at + 2)
        from_day = pc.binary_slice(given, day_at, _LONGEST) if day_at else given
        day_and_time = pc.binary_replace_slice(from_day, 2, 10 - day_at, b"")
        return joined(*(one.view(cells.type) for one in (year, month, day_and_time)), separator="-")


DECIMAL_COMMA = FixedSpelling("-?[0-9]+(?:,[0-9]+)?", FLOAT)


def spellings_of(datatype: DataType, delimiter: bytes) -> Iterator[FixedSpelling]:
    if datatype.is_temporal:
        times = {"" if datatype == DATE else f" {USUAL_CLOCK}": datatype, f"(?: {USUAL_CLOCK})?": None}
        for (time, usual_for), mark in itertools.product(times.items(), (r"\.", "/", "-")):
            yield FixedSpelling(f"{_DAY}{mark}{_MONTH}{mark}{_YEAR}{time}", usual_for, True)
            yield FixedSpelling(f"{_MONTH}{mark}{_DAY}{mark}{_YEAR}{time}", usual_for, False)
    # In a record's pattern, the comma would pass for the delimiter.
    elif datatype.kind is not Kind.INTEGER and delimiter != b",":
        yield DECIMAL_COMMA
