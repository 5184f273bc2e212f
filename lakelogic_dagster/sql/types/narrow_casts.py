"""Casts to SQL types that no column has. Each gives a value of a wider type, checked."""

from collections.abc import Callable

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import NULL, TEXT
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.types.coercion import cast
from lakelogic_dagster.sql.types.to_text import to_json


def _json(value: Expr) -> Expr:
    if value.type not in (TEXT, NULL):
        return to_json(value)
    text = cast(value, TEXT)
    return ops.when(ops.test("json_valid", text), text)


def _uuid(value: Expr) -> Expr:
    bare = ops.replace_first(ops.text("lower", cast(value, TEXT)), r"^\{(.*)\}$", r"\1")
    digits = ops.text("replace", bare, "-", "")
    pattern = "^" + "".join(f"([0-9a-f]{{{count}}})" for count in (8, 4, 4, 4, 12)) + "$"
    return ops.when(ops.matches(digits, pattern), ops.replace_first(digits, pattern, r"\1-\2-\3-\4-\5"))


def _tiny_integer(value: Expr) -> Expr:
    whole = cast(value, dt.INT64, written=True)
    return cast(ops.when(ops.between(whole, -128, 127), whole), dt.INT16)


NARROW_CASTS: dict[str, Callable[[Expr], Expr]] = {"JSON": _json, "UUID": _uuid, "TINYINT": _tiny_integer}
