"""The operations that only combine flags and choose among columns, computed in Arrow.

Arrow holds flags and nulls as bitmaps, so these cost next to nothing there. DuckDB would first unpack them.
"""

import functools
from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.arrow_types import to_arrow
from lakelogic_dagster.datatypes import Kind
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr, Literal
from lakelogic_dagster.sql.ir.relations import Assignment


def _when(condition: pa.ChunkedArray, value: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(condition).as_py():
        return pa.chunked_array([pa.nulls(len(value), value.type)])
    return pc.if_else(condition, value, pa.scalar(None, value.type))


def _coalesce(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    return first if not first.null_count or second.null_count == len(second) else pc.coalesce(first, second)


_PAIRWISE = {"and": pc.and_kleene, "or": pc.or_kleene, "coalesce": _coalesce}
_UNARY: Mapping[str, Callable[[pa.ChunkedArray], pa.ChunkedArray]] = {"not": pc.invert, "is_null": pc.is_null}


def is_plumbing(value: Expr) -> bool:
    """Of the outermost operation alone."""
    if isinstance(value, Literal):
        return value.type.kind in (Kind.BOOLEAN, Kind.INTEGER)
    if not isinstance(value, Call):
        return isinstance(value, Column)
    if value.op == "case":
        keeps_or_drops = value.args[2:] == (Literal(value.type, None),) and isinstance(value.args[1], Column)
        return keeps_or_drops and not value.type.is_nested
    is_light = not value.type.is_nested and value.type.kind not in (Kind.TEXT, Kind.BINARY, Kind.NULL)
    return is_light and (value.op in _PAIRWISE or value.op in _UNARY)


def operands(call: Call) -> tuple[Expr, ...]:
    return call.args[:2] if call.op == "case" else call.args


def extended(assignments: Sequence[Assignment], rows: pa.Table) -> pa.Table:
    """Each value is plumbing throughout, and may read the columns that come before it."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for column, value in assignments:
        columns[column.name] = _computed(value, columns, rows.num_rows)
    return pa.table(columns)


def _computed(value: Expr, columns: Mapping[str, pa.ChunkedArray], rows: int) -> pa.ChunkedArray:
    if isinstance(value, Column):
        return columns[value.name]
    if isinstance(value, Literal):
        return pa.chunked_array([pa.repeat(pa.scalar(value.value, to_arrow(value.type)), rows)])
    assert isinstance(value, Call)
    given = [_computed(operand, columns, rows) for operand in operands(value)]
    if value.op == "case":
        return _when(*given)
    if value.op in _UNARY:
        return _UNARY[value.op](given[0])
    return functools.reduce(_PAIRWISE[value.op], (one.cast(to_arrow(value.type)) for one in given))
