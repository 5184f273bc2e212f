"""Aggregates and window functions, in Spark's SQL.

Spark has no ORDER BY inside most aggregates, and no DISTINCT in a window, so those collect their rows.
"""

from collections.abc import Callable

from lakelogic_dagster.engines.spark.sql.literals import type_name
from lakelogic_dagster.engines.spark.sql.text import let
from lakelogic_dagster.sql.ir.expressions import Aggregate, Expr, SortKey

# Those that ignore NULL, with {0} for the value and {args} for it with any DISTINCT.
_PLAIN = {
    **{
        name: f"{name}({{args}})"
        for name in ("count", "sum", "stddev_samp", "stddev_pop", "var_samp", "var_pop")
    },
    "min": "min({0})",
    "max": "max({0})",
    "all": "bool_and({0})",
    "any": "bool_or({0})",
    "quantile": "percentile({args}, {1})",
}
# These take their order from the window, and no frame.
POSITIONAL = {
    **{name: f"{name}()" for name in ("row_number", "rank", "dense_rank", "percent_rank", "cume_dist")},
    "ntile": "ntile(INT({0}))",
    "lag": "lag({0}, INT({1}), {2})",
    "lead": "lead({0}, INT({1}), {2})",
}
_ORDERED = ("first", "last", "nth_value", "list", "string_agg")
KNOWN = frozenset({*_PLAIN, *POSITIONAL, *_ORDERED, "count_rows", "count_if"})
DISTINCT_IN_WINDOWS = frozenset({"count", "min", "max", "all", "any", "list", "string_agg"})


def written(call: Aggregate, over: str, value: Callable[[Expr], str]) -> str:
    args = [value(argument) for argument in call.args]
    where = value(call.where) if call.where else None
    if call.op in POSITIONAL:
        result = POSITIONAL[call.op].format(*args) + " IGNORE NULLS" * call.ignore_nulls + over
    elif call.op in _ORDERED:
        result = _in_order(call, args, where, over, value)
    elif call.op == "count_rows":
        result = f"count({_only(where, '1')}){over}"
    elif call.op == "count_if":
        result = f"count({_only(where, _only(args[0], '1'))}){over}"
    elif call.op == "count" and call.distinct and over:
        result = f"size(collect_set({_only(where, args[0])}){over})"
    else:
        given = _only(where, args[0])
        if call.op == "sum":
            given = f"CAST({given} AS {type_name(call.type)})"
        result = _PLAIN[call.op].format(given, *args[1:], args="DISTINCT " * call.distinct + given) + over
    return f"CAST({result} AS {type_name(call.type)})"


def _only(condition: str | None, value: str) -> str:
    return f"IF({condition}, {value}, NULL)" if condition else value


def _in_order(
    call: Aggregate, args: list[str], where: str | None, over: str, value: Callable[[Expr], str]
) -> str:
    if call.ignore_nulls or call.op == "string_agg":
        where = " AND ".join(filter(None, [where, f"{args[0]} IS NOT NULL"]))
    keys = [_sortable(key, value(key.value)) for key in call.order]
    # In a struct, a NULL value is not mistaken for a row that is left out.
    members = [f"'v', {args[0]}", *(f"'k{position}', {key}" for position, key in enumerate(keys))]
    row = _only(where, f"named_struct({', '.join(members)})")
    directions = {key.descending for key in call.order}
    if call.op in ("first", "last", "nth_value") and not keys:
        nth = f", INT({args[1]})" if call.op == "nth_value" else ""
        return f"({call.op}({row}{nth}) IGNORE NULLS{over}).v"
    if call.op in ("first", "last") and len(directions) == 1:
        extreme = "max_by" if directions == {call.op == "first"} else "min_by"
        return f"{extreme}({args[0]}, {_only(where, f'struct({chr(44).join(keys)})')})"
    rows = f"collect_list({row}){over}"
    if keys:
        rows = f"array_sort({rows}, (a, b) -> {_comparison(call.order)})"
    values = f"array_distinct(({rows}).v)" if call.distinct else f"({rows}).v"
    if call.op in ("first", "last"):
        return f"try_element_at({values}, {1 if call.op == 'first' else -1})"
    whole = "items" if call.op == "list" else f"array_join(items, {args[1]})"
    return let(values, "items", f"IF(size(items) > 0, {whole}, NULL)")


def _sortable(key: SortKey, value: str) -> str:
    """A struct that puts NULL where the key wants it, once it is sorted in the key's direction."""
    return f"named_struct('n', {value} IS {'NOT ' * (key.nulls_first != key.descending)}NULL, 'v', {value})"


def _comparison(order: tuple[SortKey, ...]) -> str:
    branches = (
        f"WHEN a.k{position} {sign} b.k{position} THEN {-result if key.descending else result}"
        for position, key in enumerate(order)
        for sign, result in (("<", -1), (">", 1))
    )
    return f"CASE {' '.join(branches)} ELSE 0 END"
