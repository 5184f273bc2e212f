"""What names mean at one place in a query."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp

from lakelogic_dagster.names import matches
from lakelogic_dagster.sql.errors import SqlError, UnknownColumn
from lakelogic_dagster.sql.functions.nested import UNNEST, members
from lakelogic_dagster.sql.ir.builder import ColumnFactory, NamedRelation
from lakelogic_dagster.sql.ir.expressions import Aggregate, Expr, SortKey, Window
from lakelogic_dagster.sql.types import sort_keys


@dataclass(frozen=True)
class Environment:
    """What is the same throughout one piece of SQL."""

    tables: Mapping[str, NamedRelation]
    now: datetime.datetime
    names: ColumnFactory
    # The timestamps that a select list has named, and that are readings of a clock rather than instants.
    local_times: set[Expr] = field(default_factory=set)

    def note_copies(self, originals: Iterable[Expr], copies: Iterable[Expr]) -> None:
        pairs = zip(originals, copies, strict=True)
        self.local_times.update([copy for original, copy in pairs if original in self.local_times])

    def sorting(self, value: Expr, key: Callable[[Expr], Expr] = sort_keys.key_of) -> Expr:
        if value not in self.names.untyped:
            return value
        self.names.sorted.add(self.names.untyped[value])
        return key(value)

    def compared(self, *values: Expr) -> list[Expr]:
        """Text with no type beside it to say how it is compared."""
        are_untyped = all(value in self.names.untyped for value in values)
        return [self.sorting(value) if are_untyped else value for value in values]

    def as_spelled(self, keys: Iterable[SortKey]) -> tuple[SortKey, ...]:
        return tuple(key.but(value=self.sorting(key.value)) for key in keys)


@dataclass
class Scope:
    """The columns, aliases and windows that a name can mean at one place in a query."""

    environment: Environment
    bind_subquery: Callable[[exp.Expr, Scope], NamedRelation]
    outer: Scope | None = None
    # The columns of each table in FROM, by its alias.
    sources: list[tuple[str, Mapping[str, Expr]]] = field(default_factory=list)
    # What `*` stands for and unqualified names find. A USING column is here once.
    visible: list[tuple[str, Expr]] = field(default_factory=list)
    # The names that the select list gives.
    aliases: dict[str, Expr] = field(default_factory=dict)
    aliases_first: bool = False
    windows: dict[str, exp.Window] = field(default_factory=dict)
    tie_breakers: tuple[SortKey, ...] = ()
    may_unnest: bool = False

    def source(self, alias: str) -> Mapping[str, Expr] | None:
        return next((columns for name, columns in self.sources if name.lower() == alias.lower()), None)

    def before(self, *kinds: type[Aggregate | Window]) -> Scope:
        """Where a name is a column first, and never an alias for one of these, which are not computed yet."""
        aliases = {name: value for name, value in self.aliases.items() if not value.contains(*kinds, UNNEST)}
        return replace(self, aliases=aliases, aliases_first=False, may_unnest=False)

    def resolve(self, parts: list[str]) -> Expr:
        """A column, perhaps after its table's alias and before the members of a struct."""
        scope: Scope | None = self
        while scope:
            if len(parts) > 1 and (columns := scope.source(parts[0])) is not None:
                if found := _only(parts[1], list(columns.items())):
                    return members(found, parts[2:])
                raise UnknownColumn(parts[1], columns)
            if found := scope._find(parts[0]):
                return members(found, parts[1:])
            scope = scope.outer
        known = [*(name for name, _ in self.visible), *self.aliases]
        raise UnknownColumn(parts[0], [*known, *(name for name, _ in self.sources if len(parts) > 1)])

    def _find(self, name: str) -> Expr | None:
        alias = next((value for other, value in self.aliases.items() if other.lower() == name.lower()), None)
        if alias and (self.aliases_first or all(other.lower() != name.lower() for other, _ in self.visible)):
            return alias
        return _only(name, self.visible)


def _only(name: str, columns: list[tuple[str, Expr]]) -> Expr | None:
    found = [value for other, value in columns if other == name]
    if not found:
        spellings = matches(name, dict(columns))
        found = [value for other, value in columns if other in spellings]
    if len(found) > 1:
        raise SqlError(f"'{name}' could be more than one column. Put its table's name before it.")
    return found[0] if found else None
