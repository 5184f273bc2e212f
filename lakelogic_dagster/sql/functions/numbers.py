"""Arithmetic. Overflow and division by zero give NULL."""

import math
from decimal import Decimal

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import DATE, FLOAT, INT64, INTERVAL, MAX_PRECISION, NULL, TEXT, Kind
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.conditional import compare
from lakelogic_dagster.sql.functions.registry import Topic
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.types import calendar, intervals
from lakelogic_dagster.sql.types.coercion import (
    as_instant,
    as_number,
    cast,
    exact_type,
    round_decimal,
    round_float,
)

function = Topic("Numbers")

_MINUS_ONE = ops.lit(-1)


def arithmetic(op: str, left: Expr, right: Expr) -> Expr:
    """`op` is add, subtract, multiply, divide, quotient or remainder."""
    if NULL in (left.type, right.type):
        return ops.unknown(NULL, left, right)
    if any(side.type.is_temporal or side.type == INTERVAL for side in (left, right)):
        return _in_time(op, left, right)
    left, right = as_number(left), as_number(right)
    if left.type == right.type == INT64 and op != "divide":
        return ops.integer(f"{op}_checked", left, right)
    if FLOAT not in (left.type, right.type) and (exact := _in_decimals(op, left, right)):
        return exact
    operation = "divide" if op == "quotient" else op
    return ops.finite(ops.call(operation, FLOAT, cast(left, FLOAT), cast(right, FLOAT)))


def _in_decimals(op: str, left: Expr, right: Expr) -> Expr | None:
    first, second = exact_type(left), exact_type(right)
    if op == "multiply":
        scale, whole = first.scale + second.scale, first.whole_digits + second.whole_digits
    else:
        scale = max(first.scale, second.scale)
        whole = max(first.whole_digits, second.whole_digits) + (op != "remainder")
    if op in ("divide", "quotient") or scale > MAX_PRECISION:
        return None
    result = dt.decimal(min(whole + scale, MAX_PRECISION), scale)
    name = f"{op}_decimal" if whole + scale <= MAX_PRECISION else f"{op}_decimal_checked"
    if op == "multiply":
        return ops.call(name, result, cast(left, first), cast(right, second))
    return ops.call(name, result, cast(left, result), cast(right, result))


def _in_time(op: str, left: Expr, right: Expr) -> Expr:
    kinds = (left.type.kind, right.type.kind)
    if op == "multiply" and set(kinds) == {Kind.INTERVAL, Kind.INTEGER}:
        interval, factor = (left, right) if left.type == INTERVAL else (right, left)
        return intervals.scaled(interval, cast(factor, INT64))
    if op == "add" and kinds[0] in (Kind.INTERVAL, Kind.INTEGER) and kinds[1] is not kinds[0]:
        left, right = right, left
    if op in ("add", "subtract") and right.type == INTERVAL and not left.type.is_number:
        step = right if op == "add" else intervals.scaled(right, _MINUS_ONE)
        return intervals.add(left, step) if left.type == INTERVAL else intervals.shift(as_instant(left), step)
    if op in ("add", "subtract") and left.type == DATE and right.type.kind is Kind.INTEGER:
        day = ops.integer(f"{op}_checked", calendar.days(left), cast(right, INT64))
        return calendar.date_at(calendar.within(day, calendar.MAX_DAYS))
    if op == "subtract" and all(side.type.is_temporal or side.type == TEXT for side in (left, right)):
        if dt.TIMESTAMP not in (left.type, right.type):
            return calendar.minus(calendar.days(as_instant(left)), calendar.days(as_instant(right)))
        apart = calendar.minus(calendar.micros(as_instant(left)), calendar.micros(as_instant(right)))
        return intervals.make(micros=apart)
    raise SqlError(
        f"cannot {op} values of type {left.type} and {right.type}. Use an INTERVAL or date_diff()."
    )


def negate(value: Expr) -> Expr:
    if isinstance(value, Literal) and value.type in (INT64, FLOAT) and value.value:
        return Literal(value.type, -value.value if value.value != -(2**63) or value.type == FLOAT else None)
    return arithmetic("multiply", value, _MINUS_ONE)


def _is_negative(value: Expr) -> Expr:
    return compare("lt", value, ops.lit(0))


@function("abs(number)")
def _abs(value: Expr) -> Expr:
    if value.type.kind is Kind.DECIMAL:
        # Spark's own rounds to 34 digits.
        negated = ops.call("subtract_decimal", value.type, cast(ops.lit(0), value.type), value)
        return ops.when(_is_negative(value), negated, value)
    return ops.call("abs", value.type, value)


@function("sign(number)")
def _sign(value: Expr) -> Expr:
    zero = ops.lit(0)
    return ops.case([(compare(op, value, zero), sign) for op, sign in (("lt", -1), ("gt", 1), ("eq", 0))])


@function("round(number, 'integer'?)", note="Halves go away from zero.")
def _round(value: Expr, digits: int = 0) -> Expr:
    _checked_digits(digits)
    if value.type == FLOAT:
        return round_float(value, digits)
    if digits >= 0:
        return round_decimal(value, digits)
    shrunk = arithmetic("multiply", value, _last_place(-digits))
    rounded = arithmetic("multiply", round_decimal(shrunk, 0), ops.lit(10**-digits))
    return cast(rounded, INT64) if value.type == INT64 else rounded


def _last_place(digits: int) -> Expr:
    return Literal(dt.decimal(digits, digits), Decimal(1).scaleb(-digits)) if digits else ops.lit(1)


def _toward(op: str, value: Expr, digits: int = 0) -> Expr:
    """`op` is floor or ceil."""
    if value.type == FLOAT and digits:
        whole = _toward(op, arithmetic("multiply", value, ops.lit(10.0**digits)))
        return ops.coalesce(arithmetic("divide", whole, ops.lit(10.0**digits)), value)
    if value.type.scale <= digits:
        return ops.call(op, FLOAT, value) if value.type == FLOAT else value
    nearest = round_decimal(value, digits)
    overshot = compare("gt" if op == "floor" else "lt", nearest, value)
    stepped = arithmetic("subtract" if op == "floor" else "add", nearest, _last_place(digits))
    return ops.when(overshot, cast(stepped, nearest.type), nearest)


function("floor(number)")(lambda value: _toward("floor", value))
function("ceil(number)", "ceiling")(lambda value: _toward("ceil", value))
function("mod(number, number)", "try_mod")(lambda left, right: arithmetic("remainder", left, right))
function("try_divide(number, number)")(lambda left, right: arithmetic("divide", left, right))


@function("pmod(number, number)", note="The remainder that is not negative.")
def _pmod(left: Expr, right: Expr) -> Expr:
    remainder = arithmetic("remainder", left, right)
    raised = cast(arithmetic("add", remainder, _abs(right)), remainder.type)
    return ops.when(_is_negative(remainder), raised, remainder)


@function("trunc(number, 'integer'?)")
def _trunc(value: Expr, digits: int = 0) -> Expr:
    if not 0 <= digits <= 18:
        raise SqlError("trunc() takes from 0 to 18 digits.")
    return ops.when(_is_negative(value), _toward("ceil", value, digits), _toward("floor", value, digits))


@function("round_even(number, 'integer'?)", "bround", "roundbankers", note="Halves go to the even digit.")
def _round_even(value: Expr, digits: int = 0) -> Expr:
    if value.type == FLOAT:
        return round_float(value, _checked_digits(digits), "round_half_even")
    nearest, half = _round(value, digits), Literal(dt.decimal(1, 1), Decimal("0.5"))
    step = _last_place(digits) if digits >= 0 else ops.lit(10**-digits)
    is_tie = compare("eq", _abs(arithmetic("subtract", nearest, value)), arithmetic("multiply", step, half))
    even = arithmetic("multiply", _round(arithmetic("multiply", value, half), digits), ops.lit(2))
    return ops.when(is_tie, cast(even, nearest.type), nearest)


def _checked_digits(digits: int) -> int:
    if abs(digits) > 18:
        raise SqlError("rounding takes from -18 to 18 digits.")
    return digits


def _of_positive(op: str, value: Expr, bound: str = "gt") -> Expr:
    return ops.finite(ops.call(op, FLOAT, ops.when(ops.test(bound, value, 0.0), value)))


function("sqrt(float)")(lambda value: _of_positive("sqrt", value, "ge"))
function("ln(float)")(lambda value: _of_positive("ln", value))
function("log10(float)")(lambda value: _of_positive("log10", value))
function("exp(float)")(lambda value: ops.finite(ops.call("exp", FLOAT, value)))
function("power(float, float)", "pow")(lambda base, power: ops.finite(ops.call("power", FLOAT, base, power)))
function("isnan(float)")(lambda value: ops.test("is_nan", value))
function("isinf(float)")(
    lambda value: ops.all_of(ops.is_null(ops.finite(value)), ops.not_(ops.test("is_nan", value)))
)
function("pi()")(lambda: ops.lit(math.pi))
function("degrees(float)")(lambda value: arithmetic("multiply", value, ops.lit(180 / math.pi)))
function("radians(float)")(lambda value: arithmetic("multiply", value, ops.lit(math.pi / 180)))
function("isfinite(float)")(lambda value: ops.when(ops.not_null(value), ops.not_null(ops.finite(value))))


@function("log(float, float?)", note="To base 10, or `log(base, x)`.")
def _log(first: Expr, value: Expr | None = None) -> Expr:
    logarithm = _of_positive("log10", first)
    return logarithm if value is None else arithmetic("divide", _of_positive("log10", value), logarithm)


function("log2(float)")(lambda value: _log(ops.lit(2.0), value))
