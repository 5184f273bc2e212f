"""`ASOF JOIN`: each left row with the nearest right row that has its keys."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import INT64
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory
from lakelogic_dagster.sql.ir.expressions import Aggregate, Call, Expr, SortKey, Window
from lakelogic_dagster.sql.ir.relations import Join, Relation

_MIRRORED = {"eq": "eq", "same": "same", "ge": "le", "gt": "lt", "le": "ge", "lt": "gt"}
_SHAPE = "as in ON a.currency = b.currency AND a.day >= b.day"


def as_of_join(join: Join, right_order: Sequence[SortKey], names: ColumnFactory) -> Join:
    """Of right rows with the same keys and time, the last in `right_order` counts."""
    conditions = _conjuncts(join.condition)
    left_only, right_only = ([one for one in conditions if _reads(one, side)] for side in join.inputs)
    across = [_left_first(one, join) for one in conditions if one not in (*left_only, *right_only)]
    keys = [one for one in across if one.op in ("eq", "same")]
    times = [one for one in across if one not in keys]
    if len(times) != 1:
        raise SqlError(
            f"an ASOF JOIN needs exactly one of >=, >, <= and < between its tables, {_SHAPE}. "
            "Put any other in WHERE."
        )
    (time,) = times
    left, right = Builder(join.left, names), Builder(join.right, names)
    pairs = [(left.add_unshared(key.args[0]), right.add_unshared(key.args[1])) for key in keys]
    # A row without a time matches nothing.
    left_time = left.add_unshared(ops.when(ops.all_of(*left_only), time.args[0]))
    offered = right.add(ops.when(ops.all_of(*right_only), time.args[1]))
    latest = tuple(
        key.but(descending=not key.descending, nulls_first=not key.nulls_first) for key in right_order
    )
    rank = Window(INT64, Aggregate(INT64, "row_number"), (*(key for _, key in pairs), offered), latest)
    right_time = right.add(ops.when(ops.test("eq", rank, 1), offered))
    equal = (key.but(args=pair) for key, pair in zip(keys, pairs, strict=True))
    condition = ops.all_of(*equal, time.but(args=(left_time, right_time)))
    return Join(join.kind, left.relation, right.relation, condition, as_of=True)


def _conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Call) and condition.op == "and":
        return [part for one in condition.args for part in _conjuncts(one)]
    return [condition]


def _reads(value: Expr, side: Relation) -> bool:
    """Whether it reads nothing else."""
    return value.own_columns.issubset(side.columns)


def _left_first(condition: Expr, join: Join) -> Call:
    if isinstance(condition, Call) and condition.op in _MIRRORED:
        for one in (condition, condition.but(op=_MIRRORED[condition.op], args=condition.args[::-1])):
            if all(map(_reads, one.args, join.inputs)):
                return one
    raise SqlError(
        f"an ASOF JOIN compares a value of one table with a value of the other, {_SHAPE}. "
        "Put any other condition on both tables in WHERE."
    )
