"""A range of one column's values, by which a table or a database can leave rows unread."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import DATE, TIMESTAMP, DataType
from lakelogic_dagster.names import matches
from lakelogic_dagster.sources.values.arrow_columns import conformed

# From the first up to, but without, the second, which may be None.
Bounds: TypeAlias = tuple[Any, Any]


@dataclass(frozen=True)
class ValueRange:
    """A range of one column's values.

    A row without a value is within it, and so is every row of a column whose type has no bounds here.
    """

    field: str
    # In UTC, without a zone.
    instants: Bounds | None = None
    days: Bounds | None = None
    numbers: Bounds | None = None

    def position_in(self, columns: Iterable[str]) -> int | None:
        names = list(columns)
        found = matches(self.field, names)
        return names.index(found[0]) if len(found) == 1 else None

    def bounds(self, datatype: DataType) -> Bounds | None:
        by_type = {TIMESTAMP: self.instants, DATE: self.days}
        return self.numbers if datatype.is_number else by_type.get(datatype)

    def excludes(self, datatype: DataType, least: Any, greatest: Any) -> bool:
        """Whether it holds none of the values between these two."""
        if not (bounds := self.bounds(datatype)) or least is None or greatest is None:
            return False
        low, high = bounds
        try:
            return bool(_plain(greatest) < low or (high is not None and _plain(least) >= high))
        except TypeError:
            # The file stores the column in an older type.
            return False

    def holds(self, column: pa.Array, datatype: DataType) -> pa.Array | None:
        """For each row, or None for all."""
        if not (bounds := self.bounds(datatype)):
            return None
        values, (low, high) = conformed(column, datatype), bounds
        inside = pc.greater_equal(values, low)
        return (inside if high is None else pc.and_(inside, pc.less(values, high))).fill_null(True)


def _plain(value: Any) -> Any:
    has_zone = isinstance(value, datetime.datetime) and value.tzinfo
    return value.astimezone(datetime.UTC).replace(tzinfo=None) if has_zone else value
