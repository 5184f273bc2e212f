"""Which way `AT TIME ZONE` converts.

In DuckDB the type decides: it makes a TIMESTAMPTZ local, and a TIMESTAMP an instant. Our one type is an
instant, so only what is made from a date, a constant or an earlier conversion is converted back.
"""

import re
from collections.abc import Callable
from typing import TypeAlias

from sqlglot import exp

from lakelogic_dagster.datatypes import DATE, TIMESTAMP
from lakelogic_dagster.sql.binder.scope import Scope
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions import apply
from lakelogic_dagster.sql.ir.expressions import Expr

Bind: TypeAlias = Callable[[exp.Expr, Scope], Expr]

_GIVES_LOCAL = {"from_utc_timestamp": True, "to_utc_timestamp": False, "make_timestamp": True}
_WITH_OFFSET = re.compile(r":[\d.]+\s*[-+A-Za-z]")
_ZONED = (exp.DType.TIMESTAMPTZ, exp.DType.TIMESTAMPLTZ)


def conversion_in(tree: exp.Expr) -> tuple[exp.Expr, exp.Expr] | None:
    """The value and the zone of `AT TIME ZONE` or `timezone()`."""
    if isinstance(tree, exp.AtTimeZone):
        return tree.this, tree.args["zone"]
    if isinstance(tree, exp.Anonymous) and tree.name.lower() == "timezone" and len(tree.expressions) == 2:
        return tree.expressions[1], tree.expressions[0]
    return None


def at_time_zone(written: exp.Expr, zone: exp.Expr, scope: Scope, bind: Bind) -> Expr:
    value = bind(written, scope)
    goes_back = is_local(written, value, scope, bind)
    inner = conversion_in(written.unnest())
    if goes_back and inner and inner[1].is_string and inner[1].name.upper() == "UTC":
        raise SqlError(
            "AT TIME ZONE 'UTC' before another zone can mean either way, and a timestamp is in UTC already. "
            "Leave it out for the local time. For the instant of a local time, use to_utc_timestamp(x, zone)."
        )
    if scope.environment.local_times and value.type == TIMESTAMP and written.find(exp.Subquery):
        raise SqlError(
            "AT TIME ZONE cannot tell whether a subquery gives an instant or a local time. "
            "Use from_utc_timestamp(x, zone) for the first, or to_utc_timestamp(x, zone) for the second."
        )
    return apply("to_utc_timestamp" if goes_back else "from_utc_timestamp", value, bind(zone, scope))


def is_local(tree: exp.Expr, value: Expr, scope: Scope, bind: Bind) -> bool:
    """Whether `value`, which was written as `tree`, is a reading of a clock and not an instant."""
    if value.type != TIMESTAMP:
        return value.type == DATE
    if isinstance(tree, exp.Column):
        return value in scope.environment.local_times
    if isinstance(tree, exp.Cast) and tree.args["to"].this in _ZONED:
        return False
    if isinstance(tree, exp.Cast) and tree.this.is_string:
        return not _WITH_OFFSET.search(tree.this.name)
    if conversion := conversion_in(tree):
        return not is_local(conversion[0], bind(conversion[0], scope), scope, bind)
    if isinstance(tree, exp.Anonymous) and tree.name.lower() in _GIVES_LOCAL:
        return _GIVES_LOCAL[tree.name.lower()]
    found = [is_local(part, bound, scope, bind) for part, bound in _times_in(tree, scope, bind)]
    return bool(found) and all(found)


def _times_in(tree: exp.Expr, scope: Scope, bind: Bind) -> list[tuple[exp.Expr, Expr]]:
    """The operands that are dates or timestamps. A window's keys are not among them."""
    found = []
    for part in tree.iter_expressions():
        if part.arg_key not in ("this", "expression", "expressions", "ifs", "true", "false", "default"):
            continue
        try:
            bound = bind(part, scope)
        except SqlError:
            # It is no value by itself, as a unit, `DISTINCT x` or a window's function is not.
            found += [] if isinstance(part, exp.Query) else _times_in(part, scope, bind)
        else:
            found += [(part, bound)] if bound.type.is_temporal else []
    return found
