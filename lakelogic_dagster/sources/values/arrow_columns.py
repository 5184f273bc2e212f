"""Giving an Arrow column one of our types, with its values unchanged."""

import functools
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.arrow_types import converted, from_arrow, to_arrow
from lakelogic_dagster.datatypes import NULL, TEXT, DataType, Kind
from lakelogic_dagster.sources.values.arrow_cells import python_values
from lakelogic_dagster.sources.values.python_values import to_array

Column: TypeAlias = pa.Array | pa.ChunkedArray

_MOST_TICKS = {"s": 2**63 // 10**6, "ms": 2**63 // 10**3}


def conformed(column: Column, target: DataType, zone: str | None = None) -> Column:
    """`target` holds every value of the column, as `datatypes.holding_both` finds such a type."""
    wanted = to_arrow(target, zone)
    if column.type == wanted:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), wanted)
    own = from_arrow(column.type)
    column = _cast(column, own) if _casts_natively(column.type) else to_array(python_values(column), own)
    if own != target and not _widens_natively(own, target):
        column = to_array(with_dicts(column, own), target)
    return converted(column, wanted, safe=False)


@functools.lru_cache(maxsize=1)
def null_views(rows: int) -> pa.Array:
    """In that layout of text even nulls take 16 bytes each, so pieces of one size share them."""
    return pa.nulls(rows, pa.string_view())


def with_dicts(column: Column, datatype: DataType) -> list[Any]:
    """The column's values, in which each map is a dict."""
    if not datatype.has_map:
        return list(column.to_pylist())
    return list(converted(column, to_arrow(datatype, "UTC")).to_pylist(maps_as_pydicts="lossy"))


def _cast(column: Column, datatype: DataType) -> Column:
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(column.type.index_type, to_arrow(datatype)))
    if pa.types.is_float32(column.type):
        # By way of its shortest digits, so that 19.99 does not become 19.9899997711.
        column = column.cast(pa.large_string())
    if pa.types.is_timestamp(column.type) and (limit := _MOST_TICKS.get(column.type.unit)):
        # An open end may be too far for microseconds. The farthest that fits is a type mismatch too.
        ticks = pc.min_element_wise(column.cast(pa.int64()), limit, skip_nulls=False)
        column = pc.max_element_wise(ticks, -limit, skip_nulls=False).cast(column.type)
    # A timestamp is kept to the microsecond.
    return pc.cast(column, options=pc.CastOptions(to_arrow(datatype), allow_time_truncate=True))


def _casts_natively(arrow: pa.DataType) -> bool:
    types = pa.types
    if types.is_dictionary(arrow):
        return not types.is_nested(arrow.value_type) and _casts_natively(arrow.value_type)
    if types.is_struct(arrow):
        return from_arrow(arrow) != TEXT and all(_casts_natively(member.type) for member in arrow)
    if types.is_list(arrow) or types.is_large_list(arrow) or types.is_fixed_size_list(arrow):
        return _casts_natively(arrow.value_type)
    if types.is_map(arrow):
        return _casts_natively(arrow.key_type) and _casts_natively(arrow.item_type)
    if types.is_nested(arrow) or types.is_run_end_encoded(arrow):
        return False
    is_text = types.is_string(arrow) or types.is_large_string(arrow) or types.is_string_view(arrow)
    return is_text or from_arrow(arrow) != TEXT


def _widens_natively(own: DataType, target: DataType) -> bool:
    if own.kind is target.kind is Kind.LIST:
        return own.element == target.element or _widens_natively(own.element, target.element)
    if target == TEXT:
        return own == NULL or own.kind in (Kind.INTEGER, Kind.BOOLEAN)
    return (
        target.kind in (Kind.INTEGER, Kind.FLOAT, Kind.TIMESTAMP) or own.kind is target.kind is Kind.DECIMAL
    )
