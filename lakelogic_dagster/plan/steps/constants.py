"""Values that a contract gives a step, as expressions."""

from collections.abc import Sequence
from typing import Any

from lakelogic_dagster.contract.base import as_typed
from lakelogic_dagster.datatypes import NULL, TEXT
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.types.coercion import cast, unify


def as_text(value: Any) -> Expr:
    """Text takes the type of whatever it meets, by the grammar."""
    return ops.null(NULL) if value is None else ops.lit(str(as_typed(value)))


def of_one_type(values: Sequence[Any]) -> list[Expr]:
    """Values that meet no column keep their YAML type if they share one, and are text otherwise."""
    kinds = {type(value) for value in values if value is not None}
    fits = all(abs(value) <= 2**53 for value in values if isinstance(value, int))
    if kinds and fits and (kinds == {bool} or kinds <= {int, float}):
        return unify([ops.null(NULL) if value is None else ops.lit(value) for value in values])
    return [cast(as_text(value), TEXT) for value in values]


def alternatives(values: Sequence[Expr]) -> list[Expr]:
    """Values of which a row takes one, in a type that loses none: text, if they have no other in common."""
    types = {value.type for value in values if not isinstance(value, Literal)} - {NULL}
    is_one_family = (
        len(types) < 2 or all(one.is_number for one in types) or all(one.is_temporal for one in types)
    )
    return unify(values) if is_one_family else [cast(value, TEXT) for value in values]


def or_default(value: Expr, default: Any) -> Expr:
    if default is None:
        return value
    fallback = of_one_type([default])[0] if value.type == NULL else as_text(default)
    return ops.coalesce(*unify([value, fallback]))
