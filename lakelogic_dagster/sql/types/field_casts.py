"""Giving a value a field's type without changing it. What does not fit is NULL, and a mismatch."""

import functools
from collections.abc import Callable, Sequence

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import BOOLEAN, FLOAT, INT64, TEXT, DataType, Kind
from lakelogic_dagster.names import matches
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Expr
from lakelogic_dagster.sql.types import calendar
from lakelogic_dagster.sql.types.from_text import parse
from lakelogic_dagster.sql.types.to_text import to_text


def fit(value: Expr, target: DataType, *, drops_members: bool = False) -> Expr:
    """A struct with a member that the type lacks does not fit, unless that is to be dropped."""
    source = value.type
    if source.kind is Kind.NULL:
        return ops.unknown(target, value)
    if target.is_nested:
        return _fit_nested(value, target, drops_members)
    if source == target:
        if target.is_temporal:
            return calendar.in_common_era(value)
        return ops.finite(value) if target == FLOAT else value
    if target == TEXT:
        return _exact_text(value)
    if target.kind is Kind.BINARY:
        return ops.call("encode_utf8", target, _exact_text(value))
    if source.is_number and target.is_number:
        return _fit_number(value, target)
    if source.is_number and target == BOOLEAN:
        whole = _fit_number(value, INT64)
        return ops.when(ops.between(whole, 0, 1), ops.test("eq", whole, 1))
    if source.is_temporal and target.is_temporal:
        moved = (
            calendar.as_date(value)
            if target == dt.DATE
            else calendar.as_timestamp(calendar.in_common_era(value))
        )
        exact = ops.test("eq", calendar.floor_mod(calendar.micros(value), calendar.DAY), 0)
        return calendar.in_common_era(ops.when(exact, moved)) if target == dt.DATE else moved
    return parse(to_text(value), target)


def mismatch(value: Expr, fitted: Expr) -> Expr:
    """Whether `fit` lost a value that was there. Never NULL."""
    if value.type.kind is Kind.NULL or fitted == value:
        return ops.FALSE
    lost = ops.all_of(ops.is_null(fitted), ops.not_null(value))
    if value.type == TEXT and fitted.type.kind is not Kind.BINARY:
        return ops.is_true(ops.not_(ops.test("lost_means_missing", ops.when(lost, value))))
    return ops.all_of(lost, ops.not_(ops.test("is_nan", value))) if value.type == FLOAT else lost


def _exact_text(value: Expr) -> Expr:
    """NULL where JSON would have `infinity` for a time."""
    endless = _has_endless_time(value) if value.type.is_nested else ops.FALSE
    return to_text(value) if endless == ops.FALSE else ops.when(ops.not_(endless), to_text(value))


def _has_endless_time(value: Expr) -> Expr:
    if value.type.is_temporal:
        return mismatch(value, calendar.in_calendar(value))
    if value.type.kind is Kind.STRUCT:
        return ops.any_of(*(_has_endless_time(ops.member(value, name)) for name, _ in value.type.members))
    if value.type.is_nested and (within := _has_endless_time(ops.element_of(value))) != ops.FALSE:
        return ops.is_true(ops.test("list_any", ops.list_map(value, within)))
    return ops.FALSE


def _fit_number(value: Expr, target: DataType) -> Expr:
    source = value.type
    if target == FLOAT:
        if source.kind is Kind.DECIMAL:
            return decimal_as_float(value)
        converted = ops.convert(value, FLOAT)
        if source.bits <= dt.INT54.bits:
            return converted
        return ops.when(ops.test("eq", ops.convert(converted, source), value), converted)
    if source == FLOAT:
        if target.kind is Kind.INTEGER:
            whole = ops.when(ops.test("eq", ops.call("floor", FLOAT, value), value), value)
            return ops.convert(whole, target)
        # By way of its shortest digits, so that 19.99 is 19.99 and not the binary fraction next to it.
        rounded = ops.convert(_digits_of(ops.finite(value), target), target)
        return ops.when(ops.test("eq", decimal_as_float(rounded), value), rounded)
    return ops.convert(value, target) if source.scale <= target.scale else parse(to_text(value), target)


def _digits_of(value: Expr, target: DataType) -> Expr:
    text = to_text(value)
    if target.whole_digits:
        return text
    # DuckDB wants room for the digit before the point of 1.5e-05, so that becomes 0.15e-4.
    exponent = calendar.plus(ops.convert(ops.extract(text, "e(-[0-9]+)", 1), INT64), 1)
    shifted = ops.replace_first(text, r"([0-9])\.?([0-9]*)e.*", r"0.\1\2e")
    return ops.coalesce(ops.concat(shifted, ops.convert(exponent, TEXT)), text)


def decimal_as_float(value: Expr) -> Expr:
    """The nearest float. Engines' own casts differ in the last digit."""
    return ops.convert(ops.convert(value, TEXT), FLOAT)


def _fit_nested(value: Expr, target: DataType, drops_members: bool) -> Expr:
    if value.type == target and not target.has_map:
        return value
    if target.kind is Kind.MAP:
        return _fit_map(value, target, drops_members)
    value = _opened(value, target, drops_members)
    if value.type.kind is not target.kind:
        return ops.unknown(target, value)
    if target.kind is Kind.LIST:
        element = ops.element_of(value)
        fitted = fit(element, target.element, drops_members=drops_members)
        broken = ops.test("list_any", ops.list_map(value, mismatch(element, fitted)))
        return ops.when(ops.not_(ops.is_true(broken)), ops.list_map(value, fitted))
    left = dict(value.type.members)
    members, broken_members = [], []
    for name, member_type in target.members:
        found = matches(name, left)
        given = ops.member(value, found[0]) if found else ops.null(dt.NULL)
        left.pop(found[0] if found else name, None)
        members.append(fit(given, member_type, drops_members=drops_members))
        broken_members.append(mismatch(given, members[-1]))
    broken_members += [ops.not_null(ops.member(value, name)) for name in left if not drops_members]
    fits = ops.all_of(ops.not_null(value), ops.not_(ops.any_of(*broken_members)))
    return ops.when(fits, Call(target, "make_struct", tuple(members)))


def _fit_map(value: Expr, target: DataType, drops_members: bool) -> Expr:
    if (entries := _entries(value)) is None:
        return ops.unknown(target, value)
    wanted = dt.list_of(target.element)
    return ops.make_map(fit(entries, wanted, drops_members=drops_members))


def _entries(value: Expr) -> Expr | None:
    """What could become a map, as a list of keys with values. A struct gives its members but for NULL."""
    if value.type == TEXT:
        return ops.call("json_entries", dt.list_of(dt.map_of(TEXT).element), value)
    if value.type.kind is Kind.STRUCT:
        common = functools.reduce(dt.holding_both, (member for _, member in value.type.members))
        members = {name: ops.member(value, name) for name, _ in value.type.members}
        each = [
            ops.when(ops.not_null(one), ops.entry(name, fit(one, common))) for name, one in members.items()
        ]
        listed = ops.call("make_list", dt.list_of(each[0].type), *each)
        return ops.when(ops.not_null(value), ops.call("list_present", listed.type, listed))
    if value.type.kind is Kind.MAP:
        return ops.list_map(
            value, ops.entry(*(ops.member(ops.element_of(value), one) for one in ("key", "value")))
        )
    is_listed = value.type.kind is Kind.LIST and dt.is_entry(value.type.element)
    return value if is_listed else None


def _opened(value: Expr, target: DataType, drops_members: bool) -> Expr:
    """JSON text or a map as the list or struct that it is to become. Any other value stays as it is."""
    if value.type.kind is Kind.MAP and target.kind is Kind.LIST:
        return _entries(value) or value
    if value.type.kind in (Kind.TEXT, Kind.MAP):
        return _from_json(_exact_text(value), target, drops_members)
    return value


def _from_json(text: Expr, target: DataType, drops_members: bool) -> Expr:
    """One level of JSON text, as a list or struct of text."""
    if target.kind is Kind.LIST:
        return ops.call("json_items", dt.list_of(TEXT), text)
    names = [name for name, _ in target.members]
    keys = _keys_of(text)
    undeclared = ops.test("list_any", ops.list_map(keys, ops.not_(ops.is_in(ops.element_of(keys), names))))
    members = tuple(ops.text("json_member", text, name) for name in names)
    struct = Call(dt.struct_of(dict.fromkeys(names, TEXT)), "make_struct", members)
    is_known = ops.TRUE if drops_members else ops.not_(ops.is_true(undeclared))
    return ops.when(ops.all_of(ops.not_null(keys), is_known), struct)


def _keys_of(text: Expr) -> Expr:
    return ops.call("json_keys", dt.list_of(TEXT), text)


def mismatched_member(value: Expr, target: DataType, path: str) -> Expr | None:
    """The path of the first member that does not fit. None if there can be none."""

    def of_member(given: Expr, datatype: DataType, below: str) -> Expr | None:
        lost = mismatch(given, fit(given, datatype, drops_members=True))
        own = None if lost == ops.FALSE else ops.when(lost, below)
        return _first([mismatched_member(given, datatype, below), own])

    return _in_structs(value, target, path, lambda *_: [], of_member)


def undeclared_member(value: Expr, target: DataType, path: str) -> Expr | None:
    """The path of the first member that the type lacks. None if there can be none."""

    def of_struct(given: Expr, names: list[str], below: str) -> list[Expr]:
        if given.type.kind is not Kind.STRUCT:
            key = ops.element_of(keys := _keys_of(to_text(given)))
            return [
                ops.concat(f"{below}.", _first_item(keys, ops.when(ops.not_(ops.is_in(key, names)), key)))
            ]
        declared = {found for name in names for found in matches(name, dict(given.type.members))[:1]}
        others = (name for name, _ in given.type.members if name not in declared)
        return [ops.when(ops.not_null(ops.member(given, name)), f"{below}.{name}") for name in others]

    return _in_structs(value, target, path, of_struct, undeclared_member)


def _in_structs(
    value: Expr,
    target: DataType,
    path: str,
    of_struct: Callable[[Expr, list[str], str], list[Expr]],
    of_member: Callable[[Expr, DataType, str], Expr | None],
) -> Expr | None:
    """The first text that the functions give for the outermost structs of a value, or for their members."""
    if not target.is_nested or value.type == target:
        return None
    if target.kind is Kind.MAP:
        if (entries := _entries(value)) is None:
            return None
        key, item = (ops.member(ops.element_of(entries), name) for name in ("key", "value"))
        within = of_member(item, target.value, "")
        return within and _first_item(entries, ops.concat(f"{path}.", to_text(key), within))
    if (opened := _opened(value, target, True)).type.kind is not target.kind:
        return None
    if target.kind is Kind.LIST:
        inner = _in_structs(ops.element_of(opened), target.element, path, of_struct, of_member)
        return inner and _first_item(opened, inner)
    given = dict(opened.type.members)
    below = [
        of_member(ops.member(opened, found), member, f"{path}.{name}")
        for name, member in target.members
        for found in matches(name, given)[:1]
    ]
    return _first([*of_struct(value, [name for name, _ in target.members], path), *below])


def _first(texts: Sequence[Expr | None]) -> Expr | None:
    present = [text for text in texts if text is not None]
    return ops.coalesce(*present) if present else None


def _first_item(values: Expr, text: Expr) -> Expr:
    return ops.text("list_item", ops.call("list_present", dt.list_of(TEXT), ops.list_map(values, text)), 1)
