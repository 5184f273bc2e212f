"""Examples for a `unique` rule that has failed."""

from collections.abc import Sequence

from lakelogic_dagster.plan.writes import stored_rows
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder
from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Expr, SortKey
from lakelogic_dagster.sql.ir.relations import Relation, Sort

_MOST = 3


def repeated_keys(rows: Builder, key: Sequence[Column], origin: Expr) -> Relation:
    """For the commonest: its rows, the least and the greatest `origin` among them, and the key's values."""
    rows.filter(ops.all_of(*map(ops.not_null, key)))
    values, place = [stored_rows.sortable(column) for column in key], rows.add(origin)
    figures = [ops.COUNT_ROWS, *(Aggregate(origin.type, end, (place,)) for end in ("min", "max"))]
    alike = rows.group(values, figures)
    rows.filter(ops.test("gt", alike[ops.COUNT_ROWS], 1))
    order = (SortKey(alike[ops.COUNT_ROWS], descending=True), *(SortKey(alike[one]) for one in values))
    rows.reset(Sort(rows.relation, order, limit=_MOST))
    return rows.select(alike[one] for one in (*figures, *values))
