"""An Arrow column as Python values, the same with pandas as without.

Arrow leaves nanoseconds to pandas, and without it either fails on them or spells them differently.
"""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.arrow_types import types_within


def python_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    values: list[Any] = list(map(_value, column)) if _has_nanoseconds(column.type) else column.to_pylist()
    return values


def _has_nanoseconds(arrow: pa.DataType) -> bool:
    return any(getattr(one, "unit", None) == "ns" for one in types_within(arrow))


def _value(cell: pa.Scalar) -> Any:
    if not (cell.is_valid and _has_nanoseconds(cell.type)):
        return cell.as_py()
    match cell:
        case pa.DurationScalar():
            return _duration(cell.value)
        case pa.TimestampScalar() | pa.Time64Scalar():
            micros = pa.timestamp("us", cell.type.tz) if pa.types.is_timestamp(cell.type) else pa.time64("us")
            return pc.cast(cell, options=pc.CastOptions(micros, allow_time_truncate=True)).as_py()
        case pa.MapScalar():
            return [(_value(entry[0]), _value(entry[1])) for entry in cell.values]
        case pa.ListScalar():
            return list(map(_value, cell.values))
        case pa.StructScalar():
            return {name: _value(member) for name, member in cell.items()}
    return _value(cell.value)


def _duration(nanoseconds: int) -> str:
    """As pandas writes it."""
    seconds, rest = divmod(nanoseconds, 10**9)
    days, seconds = divmod(seconds, 86_400)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    fraction = f".{rest:09}".removesuffix("000") if rest else ""
    return f"{days} days {'+' * (days < 0)}{clock}{fraction}"
