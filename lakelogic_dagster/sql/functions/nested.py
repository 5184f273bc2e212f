"""Functions on lists and structs. Positions count from 1, and from the end if negative."""

import functools
from collections.abc import Sequence

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import BOOLEAN, INT64, NULL, TEXT, Kind
from lakelogic_dagster.names import matches, suggest
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.conditional import compare
from lakelogic_dagster.sql.functions.registry import NOT_ON_SPARK, Topic, apply
from lakelogic_dagster.sql.functions.text import clamped, length, span
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.types.calendar import minus, plus, times
from lakelogic_dagster.sql.types.coercion import as_alternatives, as_condition, as_number, cast, unify

function = Topic("Lists and structs")

UNNEST = "unnest"
_LONGEST_RANGE = 1_000_000

function.primitive("array_length(list)", op="list_length", returns=INT64)
function("cardinality(value)", "size", note="Of a list or a map.")(
    lambda value: length(value) if value.type.kind is Kind.MAP else apply("array_length", value)
)
function("unnest(list)", "explode", note="In the select list or in FROM: one row per element.")(
    lambda values: ops.call(UNNEST, values.type.element, values)
)


@function("list_value(value?...)", "array", "list_pack", note="`[a, b]`.")
def _list_value(*values: Expr) -> Expr:
    if not values:
        return present(_list_value(ops.null(NULL)))
    unified = as_alternatives(values)
    return ops.call("make_list", dt.list_of(unified[0].type), *unified)


def present(values: Expr) -> Expr:
    return ops.call("list_present", values.type, values)


def item(values: Expr, position: Expr) -> Expr:
    return ops.call("list_item", values.type.element, values, position)


def subscript(whole: Expr, key: Expr) -> Expr:
    """`x[key]`, of a list, a struct, a map or text."""
    if isinstance(key, Literal) and isinstance(key.value, str):
        return members(whole, [key.value])
    if whole.type == NULL:
        return ops.unknown(NULL, whole, key)
    return apply("map_extract_value" if whole.type.kind is Kind.MAP else "list_extract", whole, key)


@function("list_extract(value, integer)", "element_at", "array_extract", note="`x[i]`, of a list or text.")
def _list_extract(values: Expr, position: Expr) -> Expr:
    if values.type.kind is Kind.LIST:
        return item(values, clamped(position))
    return _list_slice(values, position, position)


@function("list_slice(value, integer, integer)", "array_slice", note="`x[first:last]`, of a list or text.")
def _list_slice(values: Expr, first: Expr, last: Expr) -> Expr:
    if values.type == NULL:
        return ops.unknown(NULL, values, first, last)
    if values.type.kind not in (Kind.LIST, Kind.TEXT):
        raise SqlError(f"a value of type {values.type} has no elements. Only lists and text do.")
    size = length(values)
    first, last = (
        ops.when(ops.test("lt", end, 0), plus(plus(size, clamped(end)), 1), clamped(end))
        for end in (first, last)
    )
    if values.type == TEXT:
        return span(values, minus(first, 1), last)
    start, end = clamped(first, 1), ops.when(ops.test("gt", last, size), size, last)
    steps = ops.list_range(ops.when(ops.not_null(values), clamped(plus(minus(end, start), 1), 0)))
    return ops.list_map(steps, item(values, plus(ops.element_of(steps), start)))


def _range(first: Expr, end: Expr | None = None, *, beyond: int) -> Expr:
    first, end = (first, end) if end else (ops.lit(0), first)
    count = ops.integer("add_checked", ops.integer("subtract_checked", end, first), beyond)
    steps = ops.list_range(ops.when(ops.test("le", count, _LONGEST_RANGE), clamped(count, 0)))
    return ops.list_map(steps, plus(ops.element_of(steps), first))


for _name, _beyond, _end in (("range", 0, "Without its end"), ("generate_series", 1, "With its end")):
    function(f"{_name}(integer, integer?)", note=f"{_end}. NULL if longer than {_LONGEST_RANGE:,}.")(
        functools.partial(_range, beyond=_beyond)
    )


@function("list_reverse(list)", "array_reverse")
def _list_reverse(values: Expr) -> Expr:
    steps = ops.list_range(length(values))
    return ops.list_map(steps, item(values, times(plus(ops.element_of(steps), 1), -1)))


@function("list_concat(list, list)", "array_concat", "list_cat", note="Skips NULL, which `||` does not.")
def _list_concat(left: Expr, right: Expr) -> Expr:
    left, right = unify([left, right])
    before, after = (ops.coalesce(length(values), 0) for values in (left, right))
    steps = ops.list_range(plus(before, after))
    position = plus(ops.element_of(steps), 1)
    is_left = ops.test("le", position, before)
    return ops.list_map(steps, ops.when(is_left, item(left, position), item(right, minus(position, before))))


function("list_append(list, value)", "array_append")(
    lambda values, value: _list_concat(values, _list_value(value))
)
function("list_count(list)", note="Of the elements that are not NULL.")(
    lambda values: length(present(values))
)


@function("list_contains(list, value)", "array_contains", "list_has")
def _list_contains(values: Expr, value: Expr) -> Expr:
    element, wanted = compare("eq", ops.element_of(values), value).children
    return ops.test("list_contains", ops.list_map(values, element), wanted)


@function("contains(value, value)", note="Of text or a list.")
def _contains(whole: Expr, part: Expr) -> Expr:
    if whole.type == NULL:
        return ops.unknown(BOOLEAN, cast(whole, TEXT), part)
    if whole.type.kind is Kind.LIST:
        return _list_contains(whole, part)
    return ops.test("contains", cast(whole, TEXT), cast(part, TEXT))


@function("list_position(list, value)", "list_indexof")
def _list_position(values: Expr, value: Expr) -> Expr:
    positions = _range(ops.lit(1), length(values), beyond=1)
    position = ops.element_of(positions)
    found = ops.list_map(positions, ops.when(compare("same", item(values, position), value), position))
    return item(present(found), ops.lit(1))


def _of_plain_elements(op: str, values: Expr) -> Expr:
    if values.type.element.is_nested:
        raise SqlError(f"values of type {values.type.element} have no order.")
    return ops.call(op, values.type.element if op in ("list_min", "list_max") else values.type, values)


for _name in ("list_min", "list_max", "list_sort"):
    function(f"{_name}(list)", note=NOT_ON_SPARK)(functools.partial(_of_plain_elements, _name))
function("list_distinct(list)", note=f"Sorted, without NULL. {NOT_ON_SPARK}")(
    functools.partial(_of_plain_elements, "list_distinct")
)


@function("list_sum(list)", note=NOT_ON_SPARK)
def _list_sum(values: Expr) -> Expr:
    number = as_number(ops.element_of(values))
    result = dt.decimal(dt.MAX_PRECISION, number.type.scale) if number.type.precision else number.type
    total = ops.call("list_sum", result, ops.list_map(values, number))
    return ops.finite(total) if result == dt.FLOAT else total


def _has(values: Expr, wanted: Expr, *, every: bool) -> Expr:
    values, wanted = unify([values, wanted])
    if values.type.element.is_nested:
        raise SqlError(f"elements of type {values.type.element} cannot be searched for.")
    found = ops.test("list_contains", values, ops.element_of(wanted))
    result = _any_element(ops.list_map(wanted, ops.not_(found) if every else found))
    return ops.when(ops.not_null(values), ops.not_(result) if every else result)


def _any_element(conditions: Expr) -> Expr:
    return ops.test("list_any", conditions)


function("list_has_any(list, list)", "arrays_overlap")(lambda *lists: _has(*lists, every=False))
function("list_has_all(list, list)")(lambda *lists: _has(*lists, every=True))


def _reduced(values: Expr, *, every: bool) -> Expr:
    condition = as_condition(ops.element_of(values))
    conditions = present(ops.list_map(values, ops.not_(condition) if every else condition))
    result = ops.when(ops.test("gt", length(conditions), 0), _any_element(conditions))
    return ops.not_(result) if every else result


function("list_bool_and(list)")(lambda values: _reduced(values, every=True))
function("list_bool_or(list)")(lambda values: _reduced(values, every=False))


def holds_for_any(values: Expr, condition: Expr) -> Expr:
    """The OR of a condition on each element."""
    conditions = ops.list_map(values, condition)
    is_decided = ops.test("eq", length(present(conditions)), length(conditions))
    return ops.case([(_any_element(conditions), True), (is_decided, False)])


@function("list_transform(list, lambda)", "transform", "array_transform", "list_apply")
def _list_transform(values: Expr, body: Expr) -> Expr:
    return ops.list_map(values, unify([body])[0])


@function("list_filter(list, lambda)", "filter", "array_filter")
def _list_filter(values: Expr, condition: Expr) -> Expr:
    # An element is wrapped, so that a NULL one can be kept.
    wrapped = ops.when(as_condition(condition), ops.make_struct({"kept": ops.element_of(values)}))
    kept = present(ops.list_map(values, wrapped))
    return ops.list_map(kept, ops.member(ops.element_of(kept), "kept"))


@function("array_to_string(list, 'text')", "array_join")
def _array_to_string(values: Expr, separator: str) -> Expr:
    text = ops.text("list_join", ops.list_map(values, cast(ops.element_of(values), TEXT)), separator)
    return ops.when(
        ops.any_of(ops.test("gt", length(present(values)), 0), ops.test("eq", length(values), 0)), text
    )


def members(value: Expr, names: Sequence[str]) -> Expr:
    for name in names:
        if value.type == NULL:
            return ops.unknown(NULL, value)
        if value.type.kind is Kind.MAP:
            value = apply("map_extract_value", value, ops.lit(name))
            continue
        known = dict(value.type.members) if value.type.kind is Kind.STRUCT else {}
        if not (found := matches(name, known)):
            raise SqlError(f"a value of type {value.type} has no member '{name}'.{suggest(name, known)}")
        value = ops.member(value, found[0])
    return value


def named_values(pairs: Sequence[Expr]) -> dict[str, Expr]:
    """From arguments that are a name, its value, the next name, and so on."""
    names = [name.value for name in pairs[::2] if isinstance(name, Literal) and isinstance(name.value, str)]
    if len(names) * 2 != len(pairs) or len({name.lower() for name in names if name}) != len(names):
        raise SqlError("each value needs a constant name of its own before it.")
    return dict(zip(names, pairs[1::2], strict=True))


function("struct_extract(value, 'text')", note="`x.name`.")(lambda value, name: members(value, [name]))
function("struct_pack(value...)", "named_struct", note="`{'a': x}`, `(a := x)` or `('a', x)`.")(
    lambda *pairs: ops.make_struct(named_values(pairs))
)


def joined(left: Expr, right: Expr) -> Expr:
    """`||`, of texts or of lists."""
    if left.type == right.type == NULL:
        return ops.unknown(NULL, cast(left, TEXT), cast(right, TEXT))
    if not any(side.type.kind is Kind.LIST for side in (left, right)):
        return ops.concat(cast(left, TEXT), cast(right, TEXT))
    return ops.when(ops.all_of(ops.not_null(left), ops.not_null(right)), apply("list_concat", left, right))
