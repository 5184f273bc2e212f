"""Sums that no value makes fail, and that do not depend on the order in which an engine adds."""

from collections.abc import Callable
from decimal import Decimal
from typing import TypeAlias

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import FLOAT, INT64, MAX_PRECISION, TEXT, DataType, Kind
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.types.coercion import cast

# An engine's own sum of a value, in a given type.
Adder: TypeAlias = Callable[[DataType, Expr], Expr]

_WHOLE = dt.decimal(MAX_PRECISION, 0)
_LIMB = 2.0**62
# Ten billion decimals of this many digits can be added without overflow.
_SAFE_DIGITS = 28
_HALF = MAX_PRECISION // 2


def total(value: Expr, add: Adder, *, distinct: bool) -> Expr:
    """Values are added in parts, which cannot be done if only the distinct ones count."""
    if value.type == FLOAT:
        return ops.finite(add(FLOAT, value) if distinct else _of_floats(value, add))
    if value.type.kind is Kind.INTEGER:
        return ops.convert(add(_WHOLE, value), INT64)
    result = dt.decimal(MAX_PRECISION, value.type.scale)
    if value.type.precision <= _SAFE_DIGITS:
        return add(result, value)
    low, high = (
        Literal(value.type, Decimal(sign).scaleb(_SAFE_DIGITS - value.type.scale)) for sign in (-1, 1)
    )
    is_long = ops.any_of(ops.test("le", value, low), ops.test("ge", value, high))
    short = add(result, ops.when(is_long, Literal(value.type, Decimal(0)), value))
    has_long = ops.not_null(add(_WHOLE, ops.when(is_long, 1)))
    long = ops.null(result) if distinct else _of_long_decimals(ops.when(is_long, value), add, result)
    return ops.when(has_long, ops.call("add_decimal_checked", result, short, long), short)


def _of_long_decimals(value: Expr, add: Adder, result: DataType) -> Expr:
    """The upper and the lower half of the digits are added apart."""
    digits = ops.text("replace", ops.convert(value, TEXT), ".", "")
    upper, lower = (
        add(
            _WHOLE,
            ops.convert(
                ops.replace_first(digits, f"^(-?)([0-9]*)([0-9]{{{_HALF}}})$", half), dt.decimal(_HALF + 1, 0)
            ),
        )
        for half in (r"\1\2", r"\1\3")
    )
    shifted = ops.call(
        "multiply_decimal_checked", _WHOLE, upper, Literal(dt.decimal(_HALF + 1, 0), Decimal(10**_HALF))
    )
    units = ops.call("add_decimal_checked", _WHOLE, shifted, lower)
    if not result.scale:
        return units
    unit = Literal(dt.decimal(result.scale, result.scale), Decimal(1).scaleb(-result.scale))
    return ops.call("multiply_decimal_checked", result, units, unit)


def _of_floats(value: Expr, add: Adder) -> Expr:
    """A float is cut into three integers of 62 bits, which are added exactly."""
    is_small = ops.between(value, -_LIMB, _LIMB)
    rest, limbs = ops.when(is_small, value, 0.0), []
    for _ in range(3):
        whole = ops.call("round_half_even", FLOAT, rest)
        limbs.append(add(_WHOLE, ops.convert(whole, INT64)))
        rest = ops.call("multiply", FLOAT, ops.call("subtract", FLOAT, rest, whole), _LIMB)
    result = add(FLOAT, rest)
    for limb in reversed(limbs):
        result = ops.call("add", FLOAT, ops.call("multiply", FLOAT, result, 1 / _LIMB), cast(limb, FLOAT))
    return ops.call("add", FLOAT, result, add(FLOAT, ops.when(is_small, 0.0, value)))
