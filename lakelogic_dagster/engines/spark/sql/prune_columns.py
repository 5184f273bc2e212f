"""Dropping each column after its last use. Spark's time to plan a layer grows with the layer's width."""

from collections.abc import Iterable

from lakelogic_dagster.sql.ir.expressions import Column, Expr
from lakelogic_dagster.sql.ir.relations import Extend, Filter, Group, Project, Relation, Sort, columns_read


def pruned(step: Relation, needed: set[Column] | None = None) -> Relation:
    """A relation with at least the needed columns. Without `needed`, it has them all, in their order."""
    if isinstance(step, Extend) and needed is not None:
        made = dict(step.added)
        if needed.isdisjoint(made):
            return pruned(step.input, needed)
        outputs = tuple((column, made.get(column, column)) for column in step.columns if column in needed)
        return Project(pruned(step.input, _read_by(value for _, value in outputs)), outputs)
    if isinstance(step, Filter | Sort) and needed is not None:
        return step.but(input=pruned(step.input, needed | _read_by(step.expressions)))
    if isinstance(step, Project | Group):
        return step.but(input=pruned(step.input, _read_by(step.expressions)))
    return step.with_inputs(pruned)


def _read_by(values: Iterable[Expr]) -> set[Column]:
    return set().union(*map(columns_read, values))
