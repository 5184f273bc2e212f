"""Subqueries that stand for a value, and comparisons with ANY or ALL of a subquery's rows."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import BOOLEAN, INT64
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.conditional import compare
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory, NamedRelation
from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Expr
from lakelogic_dagster.sql.ir.relations import Subquery
from lakelogic_dagster.sql.types.to_text import to_json


def _columns(table: NamedRelation, count: int) -> list[Column]:
    if len(table.columns) != count:
        raise SqlError(f"this subquery has {len(table.columns)} columns, and needs {count}.")
    return list(table.columns.values())


def scalar(table: NamedRelation, names: ColumnFactory) -> Expr:
    """More than one row gives NULL, like any other operation that cannot be done."""
    (column,) = _columns(table, 1)
    rows = Builder(table.relation, names)
    only = Aggregate(column.type, "first" if column.type.is_nested else "max", (column,))
    made = rows.group([], [ops.COUNT_ROWS, only])
    value = ops.when(ops.test("eq", made[ops.COUNT_ROWS], 1), made[only])
    return Subquery(column.type, "scalar", rows.select([value]))


def is_in(values: Sequence[Expr], table: NamedRelation, names: ColumnFactory) -> Expr:
    pairs = [compare("eq", *pair).children for pair in zip(values, _columns(table, len(values)), strict=True)]
    operand, column = (
        side[0] if len(side) == 1 else ops.concat(*(ops.concat(to_json(part), ",") for part in side))
        for side in zip(*pairs, strict=True)
    )
    return Subquery(BOOLEAN, "in", Builder(table.relation, names).select([column]), operand)


def holds_for_any(op: str, value: Expr, table: NamedRelation, names: ColumnFactory) -> Expr:
    """The OR of a comparison with each row, which the least and the greatest of them decide."""
    if op == "eq":
        return is_in([value], table, names)
    value, column = compare(op, value, *_columns(table, 1)).children

    def summary(aggregate: Aggregate) -> Expr:
        rows = Builder(table.relation, names)
        return Subquery(aggregate.type, "scalar", rows.select([rows.group([], [aggregate])[aggregate]]))

    ends = {"ne": ("min", "max"), "lt": ("max",), "le": ("max",)}.get(op, ("min",))
    found = ops.any_of(
        *(ops.test(op, value, summary(Aggregate(column.type, end, (column,)))) for end in ends)
    )
    rows, present = summary(ops.COUNT_ROWS), summary(Aggregate(INT64, "count", (column,)))
    is_decided = ops.all_of(ops.not_null(value), ops.test("eq", rows, present))
    return ops.case([(found, True), (ops.any_of(ops.test("eq", rows, 0), is_decided), False)])
