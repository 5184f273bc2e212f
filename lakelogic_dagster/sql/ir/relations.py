"""Relations: the queries that engines run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Self, TypeAlias

from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Expr, Node, SortKey, Window, node

Assignment: TypeAlias = tuple[Column, Expr]


class Relation(Node):
    """A query, as a tree of nodes."""

    @property
    def inputs(self) -> tuple[Relation, ...]:
        return tuple(value for value in self._values if isinstance(value, Relation))

    def with_inputs(self, change: Callable[[Relation], Relation]) -> Self:
        return self.but(
            **{name: change(value) for name, value in vars(self).items() if isinstance(value, Relation)}
        )

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(value for _, value in self.assignments)

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        """The columns that this node makes, each with what it is made from."""
        return ()

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self.inputs[0].columns

    def walk(self) -> Iterator[Relation]:
        """This relation and all that it reads, subqueries included, each once."""
        seen: set[Relation] = set()
        waiting: list[Relation] = [self]
        while waiting:
            if (current := waiting.pop()) not in seen:
                seen.add(current)
                yield current
                waiting += current.inputs
                if any(value.contains(Subquery) for value in current.expressions):
                    waiting += [part.relation for part in current.parts if isinstance(part, Subquery)]

    @property
    def scans(self) -> list[Scan]:
        return [step for step in self.walk() if isinstance(step, Scan)]

    @property
    def tables(self) -> set[str]:
        """The names of those that it reads."""
        return {scan.table for scan in self.scans}

    @cached_property
    def parts(self) -> frozenset[Expr]:
        """Every expression of this node, at any depth."""
        return frozenset(part for value in self.expressions for part in value.walk())

    @property
    def looks_at_other_rows(self) -> bool:
        """Whether an expression of this node has a window or a subquery."""
        return any(value.contains(Window, Subquery) for value in self.expressions)

    @cached_property
    def is_rowwise(self) -> bool:
        """Whether a row's result needs no other row, so that it can run on one piece at a time."""
        return all(
            isinstance(step, Scan | Extend | Project | Filter | Unnest) and not step.looks_at_other_rows
            for step in self.walk()
        )


@node
class Scan(Relation):
    """The rows of a table that is given to the engine by name."""

    table: str
    schema: tuple[Column, ...]

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self.schema


@node
class Values(Relation):
    schema: tuple[Column, ...]
    rows: tuple[tuple[Expr, ...], ...]

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return tuple(pair for row in self.rows for pair in zip(self.schema, row, strict=True))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self.schema


@node
class Extend(Relation):
    """The input's columns, and more. A window or subquery is always a whole column of one of these."""

    input: Relation
    added: tuple[Assignment, ...]

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return self.added

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.input.columns, *(column for column, _ in self.added))


@node
class Project(Relation):
    """Only these columns, each computed from the input's."""

    input: Relation
    outputs: tuple[Assignment, ...]

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return self.outputs

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(column for column, _ in self.outputs)


@node
class Filter(Relation):
    input: Relation
    condition: Expr

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.condition,)


@node
class Unnest(Relation):
    """One row per element of a list, with its position from 1. A null or empty list gives no row."""

    input: Relation
    values: Column
    item: Column
    position: Column

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return ((self.item, self.values), (self.position, self.values))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.input.columns, self.item, self.position)


@node
class Group(Relation):
    """One row per value of the keys, or exactly one row without keys."""

    input: Relation
    keys: tuple[Column, ...]
    aggregates: tuple[tuple[Column, Aggregate], ...]

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return self.aggregates

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.keys, *(aggregate for _, aggregate in self.aggregates))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.keys, *(column for column, _ in self.aggregates))


@node
class Join(Relation):
    """`kind` is inner, left, right, full, semi or anti. The two sides share no column name.

    With `as_of`, a left row meets only the nearest right row. The condition then compares columns of the left
    with columns of the right: keys that are equal, and last a time. No two right rows have the same of those.
    """

    kind: str
    left: Relation
    right: Relation
    condition: Expr
    as_of: bool = False

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.condition,)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self.left.columns + (() if self.kind in ("semi", "anti") else self.right.columns)


@node
class Combine(Relation):
    """`kind` is union, intersect or except. Columns pair up by position and have equal types."""

    kind: str
    left: Relation
    right: Relation
    keep_duplicates: bool

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return tuple(zip(self.left.columns, self.right.columns, strict=True))


@node
class Sort(Relation):
    input: Relation
    keys: tuple[SortKey, ...]
    limit: int | None = None
    offset: int = 0

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(key.value for key in self.keys)


def columns_read(expression: Expr) -> set[Column]:
    """The columns that an expression reads, inside its subqueries too."""
    if not expression.contains(Subquery):
        return set(expression.own_columns)
    parts = set(expression.walk())
    for subquery in [part for part in parts if isinstance(part, Subquery)]:
        parts.update(*(step.parts for step in subquery.relation.walk()))
    return {part for part in parts if isinstance(part, Column)}


@node
class Subquery(Expr):
    """`scalar` has at most one row and one column; `in` has one column; `exists` any."""

    kind: str
    relation: Relation
    operand: Expr | None = None

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.operand,) if self.operand else ()

    def map(self, change: Callable[[Expr], Expr]) -> Expr:
        return self.but(operand=self.operand and change(self.operand))
