"""The last step before an engine: rewrite what it does not lower, and compute shared values once."""

import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterable

from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr
from lakelogic_dagster.sql.ir.relations import (
    Assignment,
    Extend,
    Filter,
    Group,
    Join,
    Project,
    Relation,
    Subquery,
    Values,
)
from lakelogic_dagster.sql.lowering.as_of_joins import without_as_of
from lakelogic_dagster.sql.lowering.rewrites import REWRITES, is_rare
from lakelogic_dagster.sql.lowering.split_list_maps import in_passes

# A lowering may repeat its arguments, so the size of an expression grows as a power of its height.
_MAX_HEIGHT = 5


def prepared(
    relation: Relation, native: Container[str], apart: Callable[[Call], bool] = lambda _: False
) -> Relation:
    """An equal relation of shallow expressions, for an engine that lowers the `native` operations.

    A call that `apart` picks out is a whole column of an `Extend`. If it is a rare one, it stays as it is.
    """
    # A part of a prepared relation can be run as a query of its own, and then comes with such names.
    ends = (relation, *relation.scans)
    taken = {column.name for step in ends for column in step.columns}
    return _Preparation(native, apart, taken).relation(relation)


class _Preparation:
    def __init__(self, native: Container[str], apart: Callable[[Call], bool], taken: Container[str]) -> None:
        self._native, self._apart = native, apart
        self._names = (name for number in itertools.count() if (name := f"t{number}") not in taken)
        self._expanded: dict[Expr, Expr] = {}
        self._relations: dict[Relation, Relation] = {}

    def relation(self, relation: Relation) -> Relation:
        if relation not in self._relations:
            self._relations[relation] = self._prepare(relation)
        return self._relations[relation]

    def _prepare(self, step: Relation) -> Relation:
        if isinstance(step, Join) and step.as_of:
            return self.relation(without_as_of(step, lambda datatype: Column(datatype, next(self._names))))
        step = step.with_inputs(self.relation)
        if isinstance(step, Join):
            return step.but(condition=self._expand(step.condition))
        if isinstance(step, Values):
            return step.but(rows=tuple(tuple(map(self._expand, row)) for row in step.rows))
        if isinstance(step, Filter):
            below, (condition,) = self._flatten(step.input, [step.condition])
            return Filter(below, condition)
        if not isinstance(step, Extend | Project | Group):
            return step
        below, values = self._flatten(step.input, [value for _, value in step.assignments])
        made = tuple(zip([column for column, _ in step.assignments], values, strict=True))
        return step.but(input=below, aggregates=made) if isinstance(step, Group) else type(step)(below, made)

    def _expand(self, value: Expr) -> Expr:
        if value not in self._expanded:
            if isinstance(value, Call) and self._is_rewritten(value):
                expanded = self._expand(REWRITES[value.op](value))
            elif isinstance(value, Call) and value.op == "list_map":
                expanded = in_passes(self._expand(value.args[0]), self._expand(value.args[1]), _MAX_HEIGHT)
            elif isinstance(value, Subquery):
                expanded = value.map(self._expand).but(relation=self.relation(value.relation))
            else:
                expanded = value.map(self._expand)
            self._expanded[value] = expanded
        return self._expanded[value]

    def _is_rewritten(self, call: Call) -> bool:
        return (
            call.op in REWRITES and call.op not in self._native and not (is_rare(call) and self._apart(call))
        )

    def _flatten(self, below: Relation, values: Iterable[Expr]) -> tuple[Relation, list[Expr]]:
        """No operation can fail, so any part may be computed first, as a column of its own."""
        roots = [self._expand(value) for value in values]
        parts = {part for root in roots for part in root.walk()}
        uses = Counter([*roots, *(child for part in parts for child in part.children)])
        layers: list[list[Assignment]] = []
        # Each part as it now reads, its height, and the number of layers that it needs below it.
        done: dict[Expr, tuple[Expr, int, int]] = {}

        def as_column(part: Expr) -> Expr:
            flat, _, level = done[part]
            if isinstance(flat, Call):
                column = Column(part.type, next(self._names))
                layers.extend([] for _ in range(level + 1 - len(layers)))
                layers[level].append((column, flat))
                done[part] = (column, 0, level + 1)
            return done[part][0]

        def per_element(part: Expr, outside: list[Expr]) -> Expr:
            """A body stays whole, but for the parts that are the same for all elements."""
            if not part.reads_element:
                visit(part)
                outside.append(part)
                return as_column(part)
            return part.map(lambda child: per_element(child, outside))

        def visit(part: Expr, is_root: bool = False) -> Expr:
            flat: Expr
            if part not in done:
                children = list(part.children)
                if isinstance(part, Call) and part.op == "list_map":
                    children = [part.args[0]]
                    flat = part.but(args=(visit(part.args[0]), per_element(part.args[1], children)))
                else:
                    flat = part.map(visit)
                height = max((done[child][1] + 1 for child in children), default=0)
                done[part] = (flat, height, max((done[child][2] for child in children), default=0))
                is_tall = height >= _MAX_HEIGHT and not is_root
                if isinstance(flat, Call) and (uses[part] > 1 or is_tall or self._apart(flat)):
                    as_column(part)
            return done[part][0]

        flat_roots = [visit(root, is_root=True) for root in roots]
        for layer in layers:
            below = Extend(below, tuple(layer))
        return below, flat_roots
