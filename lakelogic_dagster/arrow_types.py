"""Our types as Arrow types, and back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import DataType, Kind, Schema

_PLAIN = {
    Kind.NULL: pa.large_string(),
    Kind.TEXT: pa.large_string(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.FLOAT: pa.float64(),
    Kind.DATE: pa.date32(),
    Kind.BINARY: pa.large_binary(),
}


def to_arrow(datatype: DataType, zone: str | None = None) -> pa.DataType:
    """With a zone, the type as it is stored. Without one, as engines hold it.

    There a timestamp is UTC without a zone, so no session setting can move it, and a map is a list.
    """
    match datatype.kind:
        case Kind.INTEGER:
            return {16: pa.int16(), 32: pa.int32()}.get(datatype.bits, pa.int64())
        case Kind.DECIMAL:
            return pa.decimal128(datatype.precision, datatype.scale)
        case Kind.TIMESTAMP:
            return pa.timestamp("us", zone)
        case Kind.MAP if zone:
            return pa.map_(to_arrow(dt.TEXT), to_arrow(datatype.value, zone))
        case Kind.LIST | Kind.MAP:
            return pa.large_list(to_arrow(datatype.element, zone))
        case Kind.STRUCT:
            return pa.struct([(name, to_arrow(member, zone)) for name, member in datatype.members])
        case _:
            return _PLAIN[datatype.kind]


def stored_schema(schema: Schema) -> pa.Schema:
    """The schema of what leaves a run, in files and in frames."""
    return pa.schema([(name, to_arrow(datatype, "UTC")) for name, datatype in schema.items()])


def from_arrow(arrow: pa.DataType) -> DataType:
    """The type that holds an Arrow type's values. Those that we have no type for become text."""
    types = pa.types
    if types.is_dictionary(arrow) or types.is_run_end_encoded(arrow):
        return from_arrow(arrow.value_type)
    if types.is_integer(arrow):
        bits = arrow.bit_width + types.is_unsigned_integer(arrow)
        return next((t for t in (dt.INT16, dt.INT32, dt.INT64) if bits <= t.bits), dt.decimal(20, 0))
    if types.is_decimal(arrow):
        fits = 0 <= arrow.scale <= arrow.precision <= dt.MAX_PRECISION
        return dt.decimal(arrow.precision, arrow.scale) if fits else dt.TEXT
    if types.is_map(arrow):
        entry = {"key": from_arrow(arrow.key_type), "value": from_arrow(arrow.item_type)}
        return dt.map_of(entry["value"]) if entry["key"] == dt.TEXT else dt.list_of(dt.struct_of(entry))
    if types.is_struct(arrow):
        members = {member.name: from_arrow(member.type) for member in arrow}
        distinct = len({name.lower() for name in members}) == arrow.num_fields
        return dt.struct_of(members) if members and distinct else dt.TEXT
    if types.is_nested(arrow) and not types.is_union(arrow):
        return dt.list_of(from_arrow(arrow.value_type))
    plain = (
        (types.is_null, dt.NULL),
        (types.is_boolean, dt.BOOLEAN),
        (types.is_floating, dt.FLOAT),
        (types.is_date, dt.DATE),
        (types.is_timestamp, dt.TIMESTAMP),
        (types.is_binary, dt.BINARY),
        (types.is_large_binary, dt.BINARY),
        (types.is_binary_view, dt.BINARY),
        (types.is_fixed_size_binary, dt.BINARY),
    )
    return next((datatype for test, datatype in plain if test(arrow)), dt.TEXT)


def types_within(arrow: pa.DataType) -> Iterator[pa.DataType]:
    """The type and those of its members and elements, at any depth. A dictionary counts as its values."""
    if pa.types.is_dictionary(arrow):
        yield from types_within(arrow.value_type)
        return
    yield arrow
    for at in range(arrow.num_fields):
        yield from types_within(arrow.field(at).type)


def converted(values: pa.Array | pa.ChunkedArray, wanted: pa.DataType, *, safe: bool = True) -> Any:
    """Arrow's cast, which by itself makes no map of a list."""
    if values.type == wanted or not any(map(pa.types.is_map, types_within(wanted))):
        return values.cast(wanted, safe=safe)
    if values.null_count == len(values):
        return pa.nulls(len(values), wanted)
    if isinstance(values, pa.ChunkedArray):
        return pa.chunked_array([converted(chunk, wanted, safe=safe) for chunk in values.chunks], wanted)
    if pa.types.is_struct(wanted):
        members = [
            converted(member, field.type, safe=safe)
            for member, field in zip(values.flatten(), wanted, strict=True)
        ]
        return pa.StructArray.from_arrays(members, fields=list(wanted), mask=values.is_null())
    lists = values.cast(pa.large_list(values.type.field(0)))
    return lists_like(lists, converted(lists.flatten(), wanted.field(0).type, safe=safe), wanted)


def lists_like(lists: pa.Array, elements: pa.Array, wanted: pa.DataType) -> pa.Array:
    """Lists or maps of the same lengths, with other elements."""
    is_large = pa.types.is_large_list(wanted)
    ends = pc.cumulative_sum(pc.list_value_length(lists).fill_null(0)).cast("int64" if is_large else "int32")
    offsets = pa.concat_arrays([pa.array([0], ends.type), ends])
    if pa.types.is_map(wanted):
        # Older versions of Arrow refuse a mask beside offsets that have a bitmap, even one without nulls.
        offsets = pa.Array.from_buffers(offsets.type, len(offsets), [None, offsets.buffers()[1]])
        return pa.MapArray.from_arrays(offsets, *elements.flatten(), wanted, mask=lists.is_null())
    build = pa.LargeListArray if is_large else pa.ListArray
    return build.from_arrays(offsets, elements, wanted, mask=lists.is_null())


def table_as(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Its columns, in their order, under the schema's names and types."""
    return pa.Table.from_arrays(list(map(converted, table.columns, schema.types)), schema=schema)


def concatenated(tables: Sequence[pa.Table], schema: pa.Schema) -> pa.Table:
    """Their text may be in different layouts. Only then does it get the schema's."""
    are_alike = all(one.schema == tables[0].schema for one in tables)
    return pa.concat_tables(tables if are_alike else [one.cast(schema) for one in tables])


def schema_of(arrow: pa.Schema) -> Schema:
    return {field.name: from_arrow(field.type) for field in arrow}


def is_one_of(texts: pa.Array | pa.ChunkedArray, values: Iterable[str]) -> pa.Array:
    """False, and not null, for a missing text."""
    return pc.is_in(texts, pa.array(list(values), pa.large_string()))
