"""An as-of join as one sort and one join on equal values, so that no engine compares every pair of rows."""

from collections.abc import Callable

from lakelogic_dagster.datatypes import BOOLEAN, DataType
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Aggregate, Call, Column, Expr, SortKey, Window, WindowFrame
from lakelogic_dagster.sql.ir.relations import Combine, Extend, Filter, Join, Project, Relation


def without_as_of(join: Join, new_column: Callable[[DataType], Column]) -> Relation:
    """Both sides are sorted together by time. Each left row then joins the last right time that it passed."""
    assert isinstance(join.condition, Call)
    *keys, times = join.condition.args if join.condition.op == "and" else (join.condition,)
    assert isinstance(times, Call)
    time, right_time = times.args
    is_left, passed, nearest = new_column(BOOLEAN), new_column(time.type), new_column(time.type)

    own = tuple((column, column) for column in join.left.columns)
    left = Project(join.left, (*own, (is_left, ops.TRUE), (passed, ops.null(time.type))))
    filled: dict[Expr, Expr] = {one.children[0]: one.children[1] for one in (*keys, times)}
    filled |= {is_left: ops.FALSE, passed: right_time}
    right = Project(
        join.right, tuple((new_column(one.type), filled.get(one, ops.null(one.type))) for one in left.columns)
    )

    looks_ahead, is_strict = times.op in ("le", "lt"), times.op in ("gt", "lt")
    window = Window(
        time.type,
        Aggregate(time.type, "min" if looks_ahead else "max", (passed,)),
        tuple(key.children[0] for key in keys),
        (SortKey(time, looks_ahead, nulls_first=True), SortKey(is_left, descending=is_strict)),
        WindowFrame(by_rows=True, start=None, end=0),
    )
    both = Extend(Combine("union", left, right, keep_duplicates=True), ((nearest, window),))
    found = Project(Filter(both, is_left), (*own, (nearest, nearest)))
    joined = Join(join.kind, found, join.right, ops.all_of(*keys, ops.test("eq", nearest, right_time)))
    return Project(joined, tuple((column, column) for column in join.columns))
