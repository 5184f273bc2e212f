"""Typed expressions. No value makes one fail: what cannot be computed is NULL."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar, dataclass_transform

from lakelogic_dagster.datatypes import DataType

_N = TypeVar("_N", bound="Node")


class Node:
    """An immutable tree node. Trees share branches, so the hash is computed once."""

    @cached_property
    def _values(self) -> tuple[Any, ...]:
        return tuple(map(self.__dict__.__getitem__, self.__dataclass_fields__))  # type: ignore[attr-defined]

    @cached_property
    def _hash(self) -> int:
        return hash((type(self), self._values))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        return type(other) is type(self) and self._hash == other._hash and self._values == other._values

    def __reduce__(self) -> tuple[Any, ...]:
        # A text has another hash in each process, so nothing that is cached may be pickled.
        return type(self), self._values

    def but(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


@dataclass_transform(frozen_default=True, eq_default=False)
def node(cls: type[_N]) -> type[_N]:
    return dataclass(frozen=True, eq=False)(cls)


@node
class Expr(Node):
    """A typed expression."""

    type: DataType

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    def map(self, change: Callable[[Expr], Expr]) -> Expr:
        """A copy with `change` applied to each child."""
        return self

    def walk(self) -> Iterator[Expr]:
        """This expression and those inside it, each once. A subquery's own are left out."""
        seen: set[Expr] = set()
        waiting: list[Expr] = [self]
        while waiting:
            if (current := waiting.pop()) not in seen:
                seen.add(current)
                yield current
                waiting += reversed(current.children)

    @cached_property
    def reads_element(self) -> bool:
        """Whether the value differs by element of the `list_map` around it."""
        is_map = isinstance(self, Call) and self.op == "list_map"
        inside = self.children[:1] if is_map else self.children
        return isinstance(self, Element) or any(child.reads_element for child in inside)

    @cached_property
    def _makeup(self) -> frozenset[object]:
        own = (Call, self.op) if isinstance(self, Call) else (type(self),)
        return frozenset(own).union(*[child._makeup for child in self.children])

    @cached_property
    def own_columns(self) -> frozenset[Column]:
        """Those that it reads outside any subquery."""
        own = (self,) if isinstance(self, Column) else ()
        return frozenset(own).union(*[child.own_columns for child in self.children])

    def contains(self, *kinds: Any) -> bool:
        """Whether any part is of one of these classes, or a call of one of these operations."""
        return not self._makeup.isdisjoint(kinds)


@node
class Column(Expr):
    """A column of the input. Its name is generated, so no text of a user's is ever an identifier."""

    name: str


@node
class Literal(Expr):
    value: Any


@node
class Element(Expr):
    """The current element, in the body of the innermost `list_map`."""


@node
class Call(Expr):
    """An operation that each engine lowers, or that `rewrites` spells in such operations."""

    op: str
    args: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args

    def map(self, change: Callable[[Expr], Expr]) -> Expr:
        return Call(self.type, self.op, tuple(map(change, self.args)))

    def constant(self, position: int) -> Any:
        """The value of an argument that the operation takes only as a literal."""
        argument = self.args[position]
        assert isinstance(argument, Literal), f"{self.op} takes a literal"
        return argument.value


@node
class SortKey(Node):
    value: Expr
    descending: bool = False
    nulls_first: bool = False


@node
class Aggregate(Expr):
    """A call of an aggregate or a window function."""

    op: str
    args: tuple[Expr, ...] = ()
    distinct: bool = False
    where: Expr | None = None
    order: tuple[SortKey, ...] = ()
    ignore_nulls: bool = False

    @property
    def children(self) -> tuple[Expr, ...]:
        return (*self.args, *([self.where] if self.where else []), *(key.value for key in self.order))

    def map(self, change: Callable[[Expr], Expr]) -> Aggregate:
        return self.but(
            args=tuple(map(change, self.args)),
            where=self.where and change(self.where),
            order=tuple(key.but(value=change(key.value)) for key in self.order),
        )


@node
class WindowFrame(Node):
    """A window's extent, as offsets from the current row. None is unbounded."""

    by_rows: bool
    start: int | None
    end: int | None


@node
class Window(Expr):
    """A function OVER a window."""

    function: Aggregate
    partition: tuple[Expr, ...] = ()
    order: tuple[SortKey, ...] = ()
    frame: WindowFrame | None = None

    @property
    def children(self) -> tuple[Expr, ...]:
        return (*self.function.children, *self.partition, *(key.value for key in self.order))

    def map(self, change: Callable[[Expr], Expr]) -> Expr:
        return self.but(
            function=self.function.map(change),
            partition=tuple(map(change, self.partition)),
            order=tuple(key.but(value=change(key.value)) for key in self.order),
        )
