"""The same columns in fewer layers. Spark copies each row in each layer, which costs more than most rules."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr
from lakelogic_dagster.sql.ir.relations import Assignment, Extend, Project, Relation

# These cost next to nothing, and their SQL has each argument once.
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "same"}
_LOGIC = {*_COMPARISONS, "and", "or", "not", "is_null", "case", "coalesce", "parcel"}
# Logic of this many parts is written out again wherever it is used.
_MOST_REPEATED = 32
# Spark walks expressions by recursion.
_MAX_HEIGHT = 16


def merged(step: Relation) -> Relation:
    """For a relation that has been prepared."""
    if not isinstance(step, Project | Extend) or step.looks_at_other_rows:
        return step.with_inputs(merged)
    made: list[Assignment] = []
    below = step.input if isinstance(step, Project) else step
    while isinstance(below, Extend) and not below.looks_at_other_rows:
        made[:0], below = below.added, below.input
    wanted = step.outputs if isinstance(step, Project) else [(column, column) for column, _ in made]
    layers, outputs = _arranged(made, wanted)
    below = functools.reduce(Extend, layers, merged(below))
    if isinstance(step, Project):
        return Project(below, outputs)
    rest = tuple((column, value) for column, value in outputs if value != column)
    return Extend(below, rest) if rest else below


def _arranged(
    made: Sequence[Assignment], wanted: Sequence[Assignment]
) -> tuple[list[tuple[Assignment, ...]], tuple[Assignment, ...]]:
    """The columns that must be stored, each in the lowest layer that can have it, and the outputs."""
    uses: Counter[Column] = Counter()
    for _, value in wanted:
        uses.update(_uses(value))
    for column, value in reversed(made):
        uses.update(_uses(value) if uses[column] else ())
    used = [(column, value) for column, value in made if uses[column]]
    arguments = {column for _, value in (*used, *wanted) for column in _arguments(value)}
    written_out: dict[Expr, Expr] = {}
    depths: dict[Column, int] = {}
    layers: list[list[Assignment]] = []

    def replaced(value: Expr) -> Expr:
        return value.map(replaced) if _is_logic(value) else written_out.get(value, value)

    for column, value in ((column, replaced(value)) for column, value in used):
        is_affordable = _height(value) <= _MAX_HEIGHT if uses[column] == 1 else _cost(value) <= _MOST_REPEATED
        if is_affordable and column not in arguments:
            written_out[column] = value
            continue
        level = max((depths.get(one, 0) for one in value.own_columns), default=0)
        if level == len(layers):
            layers.append([])
        layers[level].append((column, value))
        depths[column] = level + 1
    return list(map(tuple, layers)), tuple((column, replaced(value)) for column, value in wanted)


def _is_logic(value: Expr) -> bool:
    return isinstance(value, Call) and value.op in _LOGIC


def _operands(value: Expr) -> Iterator[Expr]:
    """What the logic at its top works on."""
    if _is_logic(value):
        for child in value.children:
            yield from _operands(child)
    else:
        yield value


def _uses(value: Expr) -> Iterator[Column]:
    return (column for operand in _operands(value) for column in operand.own_columns)


def _arguments(value: Expr) -> Iterator[Column]:
    """The columns that other operations read, whose SQL may repeat them."""
    return (column for one in _operands(value) if one.children for column in one.own_columns)


def _cost(value: Expr) -> float:
    return 1 + sum(map(_cost, value.children)) if _is_logic(value) or not value.children else math.inf


def _height(value: Expr) -> int:
    return 1 + max(map(_height, value.children), default=0) if _is_logic(value) else 0
