"""Leaving out the columns of a query that nothing reads, so that they need not be read or computed."""

import functools
from collections.abc import Iterator

from lakelogic_dagster.sql.ir.expressions import Column
from lakelogic_dagster.sql.ir.relations import (
    Combine,
    Extend,
    Project,
    Relation,
    Scan,
    Subquery,
    columns_read,
)


def without_unused(query: Relation) -> Relation:
    """A step that several others read stays one step, with the columns of them all."""
    used: set[Column] = set(query.columns)
    known = -1
    while known < (known := len(used)):
        for step in query.walk():
            used.update(list(_needed_by(step, used)))

    @functools.cache
    def pruned(step: Relation) -> Relation:
        if isinstance(step, Scan):
            return Scan(step.table, tuple(one for one in step.columns if one in used))
        if not isinstance(step, Extend | Project):
            return step.with_inputs(pruned)
        made = tuple(pair for pair in step.assignments if pair[0] in used)
        return type(step)(pruned(step.input), made) if made else pruned(step.input)

    return pruned(query)


def scanned_columns(query: Relation, table: str) -> set[str]:
    return {one.name for scan in query.scans if scan.table == table for one in scan.columns}


def _needed_by(step: Relation, used: set[Column]) -> Iterator[Column]:
    if isinstance(step, Scan | Project) and used.isdisjoint(step.columns):
        # Rows without a column could not be counted.
        yield from step.columns[:1]
    if isinstance(step, Combine):
        yield from (*step.left.columns, *step.right.columns)
    values = step.expressions
    if isinstance(step, Extend | Project):
        values = tuple(value for column, value in step.assignments if column in used)
    for value in values:
        yield from columns_read(value)
        for part in value.walk() if value.contains(Subquery) else ():
            if isinstance(part, Subquery):
                yield from (one for inner in part.relation.walk() for one in inner.columns)
