"""What cannot be spread over a query's layers, with each value that it uses more than once computed once.

Written out in full, a cast of each element is hundreds of kilobytes of SQL, which Spark plans for minutes.
"""

import functools
from collections import Counter
from collections.abc import Callable

from lakelogic_dagster.engines.spark.sql.text import let
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr
from lakelogic_dagster.sql.lowering.rewrites import RARE_ARGUMENT, REWRITES

# Lowerings repeat their arguments, so a tall expression is cut too.
_MAX_HEIGHT = 4


def on_demand(rare: Expr, value: Callable[[Expr], str]) -> str:
    """A rare operation, computed only for the rows that have an argument for it."""
    assert isinstance(rare, Call)
    (given,) = rare.args
    body = _spelled_out(rare.but(args=(Column(given.type, RARE_ARGUMENT),)), value)
    return f"IF({value(given)} IS NULL, NULL, {let(value(given), RARE_ARGUMENT, body)})"


@functools.lru_cache(maxsize=256)
def _spelled_out(rare: Call, value: Callable[[Expr], str]) -> str:
    @functools.cache
    def rewritten(part: Expr) -> Expr:
        if isinstance(part, Call) and part.op in REWRITES:
            return rewritten(REWRITES[part.op](part))
        return part.map(rewritten)

    return written(rewritten(rare), value)


def written(body: Expr, value: Callable[[Expr], str]) -> str:
    uses: Counter[Expr] = Counter()
    layers: list[list[Expr]] = []

    def count(part: Expr) -> None:
        uses[part] += 1
        for child in _operands(part) if uses[part] == 1 else ():
            count(child)

    @functools.cache
    def flattened(part: Expr) -> tuple[Expr, int, int]:
        """The part as it now reads, its height, and the number of layers that it needs."""
        if not (isinstance(part, Call) and (operands := _operands(part))):
            return part, 0, 0
        flats, heights, levels = zip(*map(flattened, operands), strict=True)
        flat, height, level = part.but(args=flats + part.args[len(flats) :]), max(heights) + 1, max(levels)
        if part is body or (uses[part] == 1 and height < _MAX_HEIGHT):
            return flat, height, level
        if level == len(layers):
            layers.append([])
        layers[level].append(flat)
        return Column(part.type, f"layer{level}.v{len(layers[level]) - 1}"), 0, level + 1

    count(body)
    sql = value(flattened(body)[0])
    for level, layer in reversed(list(enumerate(layers))):
        members = ", ".join(f"'v{position}', {value(part)}" for position, part in enumerate(layer))
        sql = let(f"named_struct({members})", f"layer{level}", sql)
    return sql


def _operands(part: Expr) -> tuple[Expr, ...]:
    """An inner body has an element of its own, and is flattened when it is written."""
    return part.children[:1] if isinstance(part, Call) and part.op == "list_map" else part.children
