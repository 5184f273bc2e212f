"""Values as text and as JSON, spelled the same on every engine."""

import json
from collections.abc import Sequence

from lakelogic_dagster.datatypes import TEXT, Kind
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Expr
from lakelogic_dagster.sql.types import calendar

_FLAT_KINDS = (Kind.NULL, Kind.TEXT, Kind.BOOLEAN, Kind.INTEGER, Kind.FLOAT, Kind.DATE, Kind.TIMESTAMP)


def to_text(value: Expr) -> Expr:
    match value.type.kind:
        case Kind.TEXT:
            return value
        case Kind.NULL:
            return ops.unknown(TEXT, value)
        case Kind.FLOAT:
            # Engines do not agree on the sign of a zero that they compute.
            return ops.when(ops.test("eq", value, 0.0), "0.0", ops.text("float_text", value))
        case Kind.DECIMAL if not value.type.whole_digits:
            return ops.replace_first(ops.convert(value, TEXT), r"^(-?)\.", r"\10.")
        case Kind.DATE | Kind.TIMESTAMP:
            return ops.text("time_text", calendar.in_calendar(value))
        case Kind.BINARY:
            return ops.text("decode_utf8", value)
        case Kind.LIST | Kind.STRUCT | Kind.MAP:
            return to_json(value)
        case _:
            return ops.convert(value, TEXT)


def time_spelled_out(call: Call) -> Expr:
    (value,) = call.args
    return _date_text(value) if value.type.kind is Kind.DATE else _timestamp_text(value)


def _date_text(value: Expr) -> Expr:
    month, day = (calendar.padded(calendar.part(name, value), 2) for name in ("month", "day"))
    return ops.concat(calendar.padded_year(calendar.part("year", value), 4), "-", month, "-", day)


def _timestamp_text(value: Expr) -> Expr:
    units = ((calendar.HOUR, 24), (calendar.MINUTE, 60), (calendar.SECOND, 60))
    hour, minute, second = (calendar.padded(calendar.clock(value, *unit), 2) for unit in units)
    digits = calendar.padded(calendar.floor_mod(calendar.micros(value), calendar.SECOND), 6)
    fraction = ops.text("rtrim", ops.text("rtrim", ops.concat(".", digits), "0"), ".")
    return ops.concat(_date_text(value), " ", hour, ":", minute, ":", second, fraction)


def to_json(value: Expr) -> Expr:
    """Compact JSON, or NULL for NULL. Binary is written in hex."""
    match value.type.kind:
        case Kind.NULL | Kind.BOOLEAN | Kind.INTEGER | Kind.DECIMAL:
            return to_text(value)
        case Kind.FLOAT:
            printed = to_text(value)
            return ops.when(ops.is_null(ops.finite(value)), ops.concat('"', printed, '"'), printed)
        case Kind.TEXT:
            return ops.text("json_quote", value)
        case Kind.BINARY:
            return ops.concat('"', ops.text("hex", value), '"')
        case Kind.LIST:
            items = ops.list_map(value, ops.coalesce(to_json(ops.element_of(value)), "null"))
            return ops.concat("[", ops.text("list_join", items, ","), "]")
        case Kind.MAP:
            key, item = (to_json(ops.member(ops.element_of(value), name)) for name in ("key", "value"))
            pairs = ops.list_map(value, ops.concat(key, ":", ops.coalesce(item, "null")))
            return ops.concat("{", ops.text("list_join", pairs, ","), "}")
        case Kind.STRUCT:
            members = {name: ops.member(value, name) for name, _ in value.type.members}
            return ops.when(ops.not_null(value), json_object(members))
        case _:
            # Databases write an open end as the last day or instant that the type can hold.
            is_late = ops.test("gt", value, calendar.first_of(value.type))
            endless = ops.case([(is_late, "infinity"), (ops.not_(is_late), "-infinity")])
            return ops.concat('"', ops.coalesce(to_text(value), endless), '"')


def json_key(name: str) -> str:
    return json.dumps(name, ensure_ascii=False) + ":"


def json_record(members: dict[str, Expr]) -> Expr:
    """The same text as `json_object`, as one operation where an engine may have an encoder for it."""
    if not members or any(value.type.kind not in _FLAT_KINDS for value in members.values()):
        return json_object(members)
    return ops.text("json_record", *(part for member in members.items() for part in member))


def record_spelled_out(call: Call) -> Expr:
    return json_object({call.constant(at): call.args[at + 1] for at in range(0, len(call.args), 2)})


def json_object(members: dict[str, Expr]) -> Expr:
    pairs = [
        ops.concat(json_key(name), ops.coalesce(to_json(value), "null")) for name, value in members.items()
    ]
    return ops.concat("{", ops.join_present(",", pairs), "}")


def json_array(values: Sequence[Expr]) -> Expr:
    return ops.concat("[", ops.join_present(",", [ops.coalesce(to_json(one), "null") for one in values]), "]")
