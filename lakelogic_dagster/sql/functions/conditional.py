"""Comparisons and choices."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import BOOLEAN, FLOAT, INT64, INTERVAL, NULL, Kind
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.registry import Topic
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.types import intervals
from lakelogic_dagster.sql.types.coercion import as_alternatives, as_condition, cast, unify
from lakelogic_dagster.sql.types.to_text import to_json

function = Topic("Choices")


def compare(op: str, left: Expr, right: Expr) -> Expr:
    """`op` is eq, ne, lt, le, gt, ge, or same for IS NOT DISTINCT FROM."""
    if INTERVAL in (left.type, right.type):
        return ops.test(op, intervals.length(left), intervals.length(right))
    if op == "eq" and _are_keys(left, right):
        return ops.test(op, cast(left, INT64), cast(right, INT64))
    left, right = unify([left, right])
    if not left.type.is_nested:
        return ops.test(op, left, right)
    if op not in ("eq", "ne", "same"):
        raise SqlError(f"values of type {left.type} have no order.")
    return ops.test(op, to_json(left), to_json(right))


def _are_keys(left: Expr, right: Expr) -> bool:
    """Text that is matched with an integer column is read exactly: as floats, large ids would collide."""
    kinds = {left.type.kind, right.type.kind}
    return kinds == {Kind.TEXT, Kind.INTEGER} and not any(isinstance(side, Literal) for side in (left, right))


def is_among(value: Expr, choices: Sequence[Expr]) -> Expr:
    if value.type == INTERVAL:
        return ops.any_of(*(compare("eq", value, choice) for choice in choices))
    subject, *options = unify([value, *choices])
    if subject.type in (NULL, FLOAT, BOOLEAN) or subject.type.is_nested:
        return ops.any_of(*(compare("eq", subject, option) for option in options))
    constants = [one.value for one in options if isinstance(one, Literal) and one.value is not None]
    others = [one for one in options if not isinstance(one, Literal) or one.value is None]
    listed = ops.is_in(subject, constants) if constants else ops.FALSE
    return ops.any_of(listed, *(ops.test("eq", subject, other) for other in others))


def is_missing(value: Expr) -> Expr:
    return ops.is_null(intervals.length(value) if value.type == INTERVAL else value)


def choose(branches: Sequence[tuple[Expr, Expr]], otherwise: Expr | None) -> Expr:
    conditions = [as_condition(condition) for condition, _ in branches]
    choices = [*(value for _, value in branches), otherwise or ops.null(NULL)]
    if any(choice.type == INTERVAL for choice in choices):
        return intervals.choose(conditions, choices)
    *values, last = as_alternatives(choices)
    return ops.case(list(zip(conditions, values, strict=True)), last)


@function("coalesce(any...)", "ifnull", "nvl")
def _coalesce(*values: Expr) -> Expr:
    if any(value.type == INTERVAL for value in values):
        return choose([(ops.not_(is_missing(value)), value) for value in values], None)
    return ops.coalesce(*as_alternatives(values))


@function("nvl2(any, any, any)", note="The second value if the first is there, else the third.")
def _nvl2(value: Expr, present: Expr, missing: Expr) -> Expr:
    return choose([(is_missing(value), missing)], present)


function("try(any)", note="The value itself, as every operation already gives NULL where it fails.")(
    lambda value: value
)


@function("nullif(value, value)")
def _nullif(value: Expr, other: Expr) -> Expr:
    return ops.when(ops.not_(ops.is_true(compare("eq", value, other))), value)


@function("iif(boolean, any, any)", "if", "iff")
def _iif(condition: Expr, value: Expr, otherwise: Expr) -> Expr:
    return choose([(condition, value)], otherwise)


def _extreme(op: str, values: Sequence[Expr]) -> Expr:
    unified = unify(values)
    if unified[0].type.is_nested:
        raise SqlError(f"values of type {unified[0].type} have no order.")
    return ops.call(op, unified[0].type, *unified) if len(unified) > 1 else unified[0]


function("greatest(value...)", note="Skips NULL.")(lambda *values: _extreme("greatest", values))
function("least(value...)", note="Skips NULL.")(lambda *values: _extreme("least", values))
