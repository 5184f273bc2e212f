"""The expectations that judge all rows together, as dataset rules."""

from collections.abc import Callable, Iterator
from typing import Any

from lakelogic_dagster.authoring.drafts import sql_name
from lakelogic_dagster.governance.exchange.entries import NotCarried, number, scalars
from lakelogic_dagster.governance.exchange.gx.expectation import Expectation
from lakelogic_dagster.governance.exchange.sql_parts import Bounds, from_source, is_in, literal, rows_per_key

_Rules = Iterator[dict[str, Any]]
_STATISTICS = {
    "min": "min({0})",
    "max": "max({0})",
    "mean": "avg({0})",
    "median": "median({0})",
    "stdev": "stddev_samp({0})",
    "sum": "coalesce(sum({0}), 0)",
    "unique_value_count": "count(DISTINCT {0})",
    "proportion_of_unique_values": "count(DISTINCT {0}) / greatest(count({0}), 1)",
    "proportion_of_non_null_values": "count({0}) / greatest(count(*), 1)",
}
# pandas' ways to take a quantile that lies between two values.
_ROUNDINGS = {
    "nearest": ("round_even",),
    "lower": ("floor",),
    "higher": ("ceil",),
    "midpoint": ("floor", "ceil"),
}


def _statistic(one: Expectation) -> _Rules:
    name = one.type.removeprefix("expect_column_").removesuffix("_to_be_between")
    rule = one.bounds().dataset_rule(_STATISTICS[name].format(one.sql), from_source(one.where))
    yield {"name": f"{one.column}_{name}", **rule}


def _quantiles(one: Expectation) -> _Rules:
    given, way = one.kwargs.section("quantile_ranges"), one.kwargs.take("allow_relative_error")
    shares, ranges = given.items("quantiles"), [scalars(pair) for pair in given.items("value_ranges")]
    if not shares or len(shares) != len(ranges) or any(len(pair) != 2 for pair in ranges):
        raise NotCarried("it does not have one range for each quantile")
    ranked = (
        f"SELECT {one.sql} AS x, row_number() OVER (ORDER BY {one.sql}) - 1 AS place, "
        f"count(*) OVER () - 1 AS top {from_source(one.where, f'{one.sql} IS NOT NULL')}"
    )
    for share, ends in zip(map(number, shares), ranges, strict=True):
        if ends == [None, None]:
            continue
        if way == "linear":
            value, rows = f"quantile_cont({one.sql}, {literal(share)})", from_source(one.where)
        else:
            roundings = _ROUNDINGS.get(str(way), _ROUNDINGS["nearest"])
            places = ", ".join(f"{rounding}(top::DOUBLE * {literal(share)})" for rounding in roundings)
            value = "avg(x)" if way == "midpoint" else "min(x)"
            rows = f"FROM ({ranked}) WHERE place IN ({places})"
        yield {
            "name": f"{one.column}_p{(share * 100).normalize():f}",
            **Bounds(*ends).dataset_rule(value, rows),
        }


def _distinct_values(one: Expectation) -> _Rules:
    values = list(dict.fromkeys(one.value_set()))
    listed = is_in(one.sql, values)
    no_others = f"count(CASE WHEN NOT {listed} THEN {one.sql} END) = 0"
    has_each = f"count(DISTINCT CASE WHEN {listed} THEN {one.sql} END) = {len(values)}"
    tests = {"be_in": [no_others], "contain": [has_each], "equal": [no_others, has_each]}
    wanted = tests[one.type.partition("_to_")[2].removesuffix("_set")]
    yield {
        "name": f"{one.column}_distinct_values",
        "sql": f"SELECT {' AND '.join(wanted)} {from_source(one.where)}",
    }


def _most_common(one: Expectation) -> _Rules:
    rows = from_source(one.where, f"{one.sql} IS NOT NULL")
    ranked = f"SELECT {one.sql} AS x, rank() OVER (ORDER BY count(*) DESC) AS place {rows} GROUP BY {one.sql}"
    test = f"bool_or({is_in('x', one.value_set())})" + (
        "" if one.kwargs.flag("ties_okay") else " AND count(*) = 1"
    )
    yield {"name": f"{one.column}_most_common", "sql": f"SELECT {test} FROM ({ranked}) WHERE place = 1"}


def _unique(one: Expectation) -> _Rules:
    """In a compound key, missing values are equal to one another, as they are not for `unique`."""
    columns, judged = [sql_name(one.column), *map(sql_name, one.columns[1:])], one.judged_rows()
    ignores_any_null = judged == " AND ".join(f"{column} IS NOT NULL" for column in columns)
    if ignores_any_null and not one.where and one.mostly is None:
        yield {"unique": one.columns if len(columns) > 1 else one.column}
        return
    alone = "coalesce(count_if(copies = 1) / sum(copies), 1)"
    rule = Bounds(1 if one.mostly is None else one.mostly, 1).dataset_rule(
        alone, rows_per_key(columns, one.where, judged)
    )
    yield {"name": "_".join([*one.columns, "unique"]), **rule}


def _row_count(one: Expectation) -> _Rules:
    yield one.value_or_bounds().row_count_rule(one.where)


def _unexpected_rows(one: Expectation) -> _Rules:
    query = one.kwargs.name("unexpected_rows_query").replace("{batch}", "source").rstrip("; \n")
    yield {"name": "no_unexpected_rows", **Bounds(0, 0).dataset_rule("count(*)", f"FROM (\n{query}\n)")}


_RULES: dict[str, Callable[[Expectation], _Rules]] = {
    **{f"expect_column_{name}_to_be_between": _statistic for name in _STATISTICS},
    **{
        f"expect_column_distinct_values_to_{way}_set": _distinct_values
        for way in ("be_in", "contain", "equal")
    },
    "expect_column_quantile_values_to_be_between": _quantiles,
    "expect_column_most_common_value_to_be_in_set": _most_common,
    "expect_column_values_to_be_unique": _unique,
    "expect_compound_columns_to_be_unique": _unique,
    "expect_table_row_count_to_be_between": _row_count,
    "expect_table_row_count_to_equal": _row_count,
    "unexpected_rows_expectation": _unexpected_rows,
}


def dataset_rules(one: Expectation) -> list[dict[str, Any]]:
    if one.type not in _RULES:
        raise NotCarried("no rule here checks this")
    if not (rules := list(_RULES[one.type](one))):
        raise NotCarried("it has no bound, and so checks nothing")
    return rules
