"""GROUPING SETS, ROLLUP and CUBE: one grouping per set of keys, one after the other."""

import functools
import itertools
from collections.abc import Callable, Sequence

from sqlglot import exp

from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.aggregates import GROUPING, within_groups
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder
from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Expr
from lakelogic_dagster.sql.ir.relations import Combine, Project, Relation

_MOST_SETS = 64


def key_sets(items: Sequence[exp.Expr], bind_key: Callable[[exp.Expr], Expr]) -> list[list[Expr]]:
    """Every set of keys that a GROUP BY list stands for."""

    def sets_of(tree: exp.Expr) -> list[list[Expr]]:
        if isinstance(tree, exp.Tuple):
            return key_sets(tree.expressions, bind_key)
        if isinstance(tree, exp.GroupingSets):
            return [keys for part in tree.expressions for keys in sets_of(part)]
        if not isinstance(tree, exp.Rollup | exp.Cube):
            return [[bind_key(tree)]]
        parts = [sets_of(part) for part in tree.expressions]
        if any(len(part) != 1 for part in parts):
            raise parser.unsupported(tree)
        if isinstance(tree, exp.Cube):
            return _product([[*part, []] for part in parts])
        return [keys for count in range(len(parts), -1, -1) for keys in _product(parts[:count])]

    return _product([sets_of(item) for item in items])


def _product(choices: Sequence[list[list[Expr]]]) -> list[list[Expr]]:
    sets = [
        [*itertools.chain(*parts)] for parts in itertools.islice(itertools.product(*choices), _MOST_SETS + 1)
    ]
    if len(sets) > _MOST_SETS:
        raise SqlError(f"this GROUP BY has more than {_MOST_SETS} sets of keys. Use fewer.")
    return sets


def _group(rows: Builder, keys: list[Expr], aggregates: list[Aggregate]) -> dict[Expr, Column]:
    placed = {one: one.map(lambda part: within_groups(part, keys)) for one in aggregates}
    made = rows.group(keys, placed.values())
    return {key: made[key] for key in keys} | {one: made[placed[one]] for one in aggregates}


def group_by_sets(rows: Builder, sets: list[list[Expr]], aggregates: list[Aggregate]) -> dict[Expr, Column]:
    """Like `Builder.group`. A key is NULL in the rows of a set that lacks it."""
    flags = [one for one in dict.fromkeys(aggregates) if one.op == GROUPING]
    computed = [one for one in dict.fromkeys(aggregates) if one.op != GROUPING]
    if len(sets) == 1 and not flags:
        return _group(rows, sets[0], computed or ([] if sets[0] else [ops.COUNT_ROWS]))
    keys = list(dict.fromkeys(itertools.chain(*sets)))
    if any(key not in keys for flag in flags for key in flag.args):
        raise SqlError("grouping() takes only keys of the GROUP BY.")

    def grouped(chosen: list[Expr]) -> Project:
        part = Builder(rows.relation, rows.names)
        made = _group(part, chosen, computed or [ops.COUNT_ROWS])
        bits = [
            sum((key not in chosen) << at for at, key in enumerate(reversed(flag.args))) for flag in flags
        ]
        return part.select(
            [*(made.get(one) or ops.null(one.type) for one in [*keys, *computed]), *map(ops.lit, bits)]
        )

    parts: list[Relation] = [*map(grouped, sets)]
    union = functools.reduce(lambda left, right: Combine("union", left, right, True), parts)
    rows.reset(union)
    return dict(zip([*keys, *computed, *flags], union.columns, strict=True))
