"""Plainer spellings of what a plan spells for its engines."""

from lakelogic_dagster.authoring.conditions.evaluation import folded
from lakelogic_dagster.datatypes import BOOLEAN, NULL
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr, Literal


def conjuncts(condition: Expr) -> list[Expr]:
    """Conditions that are all true just when this one is."""
    if isinstance(condition, Call) and condition.op == "coalesce" and condition.args[1:] == (ops.FALSE,):
        return conjuncts(condition.args[0])
    if isinstance(condition, Call) and condition.op == "and":
        return [part for one in condition.args for part in conjuncts(one)]
    return [] if condition == ops.TRUE else [condition]


def simplified(value: Expr) -> Expr:
    """One level, whose parts are simplified already."""
    if not isinstance(value, Call) or value.op == "opaque":
        return value
    if not value.contains(Column):
        return folded(value)
    first = value.args[0]
    if value.op in ("and", "or"):
        decisive, connect = (ops.FALSE, ops.all_of) if value.op == "and" else (ops.TRUE, ops.any_of)
        return decisive if decisive in value.args else connect(*value.args)
    if isinstance(first, Call) and value.op == first.op == "not":
        return first.args[0]
    if isinstance(first, Call) and (value.op, first.op) == ("list_length", "list_range"):
        return first.args[0]
    if value.op == "floor_div" and isinstance(divisor := value.args[1], Literal) and divisor.value:
        # The day of a date goes by way of its microseconds.
        if isinstance(first, Call) and first.op == "multiply" and first.args[1] == divisor:
            return first.args[0]
        return first if divisor.value == 1 else value
    if value.op == "unknown" or (value.op == "convert" and first.type == NULL):
        return Call(value.type, "cast", (first,)) if first.type == NULL else value
    if value.op == "case":
        return _simplified_case(value)
    return value


def _simplified_case(case: Call) -> Expr:
    pairs = list(zip(case.args[:-1:2], case.args[1::2], strict=True))
    branches = [(test, result) for test, result in pairs if not isinstance(test, Literal) or test.value]
    if not branches or branches[0][0] == ops.TRUE:
        return branches[0][1] if branches else case.args[-1]
    (test, result), otherwise = branches[0], case.args[-1]
    if len(branches) == 1 and case.type != BOOLEAN and isinstance(test, Call) and isinstance(result, Call):
        # The number of dates in a range: one more than the steps between its ends, nearly always.
        if test.op == "le" and result.op == "add" and result.args == (otherwise, ops.lit(1)):
            return result
        if test.op == "gt" and test.args == (result, otherwise) and isinstance(otherwise, Literal):
            return ops.call("greatest", case.type, result, otherwise)
        # Date arithmetic guards against years that no drawn value is near.
        is_guard = test.op == "and" and all(one.children[:1] == (result,) for one in test.args)
        if is_guard and otherwise == ops.null(case.type) and result.op.endswith("_checked"):
            return result
        if (
            test.op == "lt"
            and result.op == "subtract_decimal"
            and result.args[1] == otherwise == test.args[0]
        ):
            return ops.call("abs", case.type, otherwise)
    return ops.case(branches, otherwise)
