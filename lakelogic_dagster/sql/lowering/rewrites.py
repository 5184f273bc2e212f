"""Operations that are defined in terms of others, so that an engine need not lower them."""

import functools
from collections.abc import Callable

from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr
from lakelogic_dagster.sql.ir.relations import Project, Relation, Scan
from lakelogic_dagster.sql.types.coercion import spelled_out
from lakelogic_dagster.sql.types.from_text import means_missing, parse_declined, quick_number
from lakelogic_dagster.sql.types.to_text import record_spelled_out, time_spelled_out

RARE_ARGUMENT = "argument"
# These are costly, give NULL for NULL, and nearly always get NULL.
_RARE: dict[str, Callable[[Call], Expr]] = {
    "parse_declined": parse_declined,
    "lost_means_missing": lambda call: means_missing(call.args[0]),
}
REWRITES: dict[str, Callable[[Call], Expr]] = {
    **_RARE,
    "cast": spelled_out,
    "cast_written": spelled_out,
    "unknown": lambda call: ops.null(call.type),
    "secret": lambda call: call.args[0],
    "quick_number": quick_number,
    "time_text": time_spelled_out,
    "json_record": record_spelled_out,
}


def is_rare(value: Expr) -> bool:
    """Whether this is worth computing apart, on only the rows that have a value for it."""
    return (
        isinstance(value, Call) and value.op in _RARE and value.contains(Column) and not value.reads_element
    )


def on_its_own(rare: Expr) -> Relation:
    """A rare operation as a query of a table whose one column, `RARE_ARGUMENT`, is its argument."""
    assert isinstance(rare, Call)
    return _query(rare.but(args=(Column(rare.args[0].type, RARE_ARGUMENT),)))


@functools.lru_cache(maxsize=256)
def _query(call: Call) -> Relation:
    given = Scan("given", (Column(call.args[0].type, RARE_ARGUMENT),))
    return Project(given, ((Column(call.type, "result"), REWRITES[call.op](call)),))
