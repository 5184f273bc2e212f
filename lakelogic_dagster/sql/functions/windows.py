"""Functions that need OVER."""

import functools

from lakelogic_dagster.datatypes import FLOAT, INT64
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.aggregates import Usage
from lakelogic_dagster.sql.functions.registry import Topic
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.types.coercion import as_alternatives

function = Topic("Window functions", "window")

_MOST_ROWS = 2**31 - 1


def _counted(number: int, least: int = 1) -> int:
    if not least <= number <= _MOST_ROWS:
        raise SqlError(f"{number} must be from {least} to {_MOST_ROWS}.")
    return number


def _offset(op: str, usage: Usage, value: Expr, rows: int = 1, default: Expr | None = None) -> Expr:
    value, default = as_alternatives([value, default or ops.null(value.type)])
    if rows < 0:
        op = "lead" if op == "lag" else "lag"
    return usage.without_frame().of(op, value.type, value, _counted(abs(rows), 0), default, ordered=True)


function("row_number()")(lambda usage: usage.without_frame().of("row_number", INT64, ordered=True))
function("rank()")(lambda usage: usage.without_frame().of("rank", INT64))
function("dense_rank()")(lambda usage: usage.without_frame().of("dense_rank", INT64))
function("percent_rank()")(lambda usage: usage.without_frame().of("percent_rank", FLOAT))
function("cume_dist()")(lambda usage: usage.without_frame().of("cume_dist", FLOAT))
function("ntile('integer')")(
    lambda usage, parts: usage.without_frame().of("ntile", INT64, _counted(parts), ordered=True)
)
function("lag(value, 'integer'?, value?)")(functools.partial(_offset, "lag"))
function("lead(value, 'integer'?, value?)")(functools.partial(_offset, "lead"))
function("nth_value(value, 'integer')")(
    lambda usage, value, nth: usage.of_rows_in_order("nth_value", value.type, value, ops.lit(_counted(nth)))
)
