"""Building relations a column at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

from lakelogic_dagster.datatypes import INT64, DataType
from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Expr, SortKey, Window
from lakelogic_dagster.sql.ir.relations import (
    Assignment,
    Extend,
    Filter,
    Group,
    Project,
    Relation,
    Subquery,
    Unnest,
    columns_read,
)


class ColumnFactory:
    """Makes columns whose names are unique within a plan."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        # The columns that are text only for want of a type, and sort as the numbers or times that they spell.
        # Each has the column that it is a copy of. `sorted` has those that a query has sorted by.
        self.untyped: dict[Expr, Expr] = {}
        self.sorted: set[Expr] = set()

    def column(self, datatype: DataType) -> Column:
        return Column(datatype, f"c{next(self._numbers)}")

    def holding(self, value: Expr) -> Column:
        column = self.column(value.type)
        if value in self.untyped:
            self.untyped[column] = self.untyped[value]
        return column


@dataclass(frozen=True)
class NamedRelation:
    """A relation, and what SQL calls its columns."""

    relation: Relation
    columns: dict[str, Column]
    # Columns that travel with a row until an aggregate ends it. SQL cannot name them.
    carried: dict[str, Column] = field(default_factory=dict)
    # Which of those give the source order, to settle ties the same way on every engine.
    position: tuple[str, ...] = ()
    # An ORDER BY that is still to be applied.
    order: tuple[SortKey, ...] = ()
    # The names that came out of a `*`.
    starred: frozenset[str] = frozenset()

    def renamed(self, names: ColumnFactory) -> NamedRelation:
        """The same rows under new column names, so that the table can meet itself in a query."""
        columns = {name: names.holding(column) for name, column in self.columns.items()}
        carried = {name: names.column(column.type) for name, column in self.carried.items()}
        old = [*self.columns.values(), *self.carried.values()]
        new: dict[Expr, Column] = dict(zip(old, [*columns.values(), *carried.values()], strict=True))
        outputs: list[Assignment] = list(zip([*columns.values(), *carried.values()], old, strict=True))
        for key in self.order:
            if key.value not in new:
                new[key.value] = names.column(key.value.type)
                outputs.append((new[key.value], key.value))
        order = tuple(key.but(value=new[key.value]) for key in self.order)
        return NamedRelation(Project(self.relation, tuple(outputs)), columns, carried, self.position, order)


class Builder:
    """Adds columns to a relation in as few layers as their dependencies allow."""

    def __init__(self, relation: Relation, names: ColumnFactory) -> None:
        self.names = names
        self.reset(relation)

    def reset(self, relation: Relation) -> None:
        self._base = relation
        self._layers: list[list[Assignment]] = []
        self._layer_of: dict[Column, int] = {}
        self._added: dict[Expr, Column] = {}
        self._available = set(relation.columns)

    @property
    def relation(self) -> Relation:
        relation = self._base
        for layer in self._layers:
            relation = Extend(relation, tuple(layer))
        return relation

    def add(self, value: Expr) -> Column:
        """A column that holds `value`."""
        if isinstance(value, Column) and value in self._available:
            return value
        if value not in self._added:
            self._added[value] = self.add_unshared(value)
        return self._added[value]

    def add_unshared(self, value: Expr) -> Column:
        """A new column, even if another holds the same."""
        flat = value.map(self._hoisted) if value.contains(Window, Subquery) else value
        depth = max((self._layer_of.get(column, -1) for column in columns_read(flat)), default=-1) + 1
        if depth == len(self._layers):
            self._layers.append([])
        column = self.names.column(value.type)
        self._layers[depth].append((column, flat))
        self._layer_of[column] = depth
        self._available.add(column)
        return column

    def _hoisted(self, value: Expr) -> Expr:
        if isinstance(value, Window | Subquery):
            return self.add(value)
        return value.map(self._hoisted) if value.contains(Window, Subquery) else value

    def filter(self, condition: Expr) -> None:
        flat = self._hoisted(condition)
        self.reset(Filter(self.relation, flat))

    def unnest(self, values: Expr) -> Unnest:
        """Go on with one row per element of a list."""
        column = self.add(values)
        step = Unnest(self.relation, column, self.names.column(values.type.element), self.names.column(INT64))
        self.reset(step)
        return step

    def group(self, keys: Iterable[Expr], aggregates: Iterable[Aggregate]) -> dict[Expr, Column]:
        """Group the rows, and return the column that now holds each key and aggregate."""
        grouped = {key: self.add(key) for key in keys}
        made = {
            one: (self.names.column(one.type), one.map(self._hoisted)) for one in dict.fromkeys(aggregates)
        }
        self.reset(Group(self.relation, tuple(dict.fromkeys(grouped.values())), tuple(made.values())))
        return {**grouped, **{aggregate: column for aggregate, (column, _) in made.items()}}

    def select(self, values: Iterable[Expr]) -> Project:
        """A relation of just these values, in this order."""
        outputs = tuple((self.names.holding(value), self._hoisted(value)) for value in values)
        return Project(self.relation, outputs)

    def keep(self, columns: Iterable[Column]) -> Project:
        """A relation of just these columns, under the same names."""
        return Project(self.relation, tuple((column, column) for column in dict.fromkeys(columns)))
