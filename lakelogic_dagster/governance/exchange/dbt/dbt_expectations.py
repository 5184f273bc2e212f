"""The tests of the package `dbt_expectations`."""

import functools
from collections.abc import Callable

from lakelogic_dagster.governance.exchange.dbt import package_rules as rules
from lakelogic_dagster.governance.exchange.dbt.package_rules import Limits, OnBatch, OnRows
from lakelogic_dagster.governance.exchange.dbt.written_test import WrittenTest, column_sql
from lakelogic_dagster.governance.exchange.entries import NotCarried, scalars
from lakelogic_dagster.governance.exchange.foreign_types import our_type
from lakelogic_dagster.governance.exchange.sql_parts import is_in, literal

_OF_NUMBERS = {
    "min": "min",
    "max": "max",
    "mean": "avg",
    "median": "median",
    "stdev": "stddev_samp",
    "sum": "sum",
}


def _limits(test: WrittenTest) -> Limits:
    if (value := test.operand("value")) is not None:
        return Limits(value, value)
    return Limits(test.operand("min_value"), test.operand("max_value"), test.given.flag("strictly"))


def _listed(test: WrittenTest) -> tuple[str, int]:
    """Whether the value is in the test's set, and how many values that has."""
    test.given.drop("quote_values")
    values = dict.fromkeys(scalars(test.given.need("value_set")))
    return is_in(test.sql, values), len(values)


def _patterns(test: WrittenTest, *, is_wanted: bool) -> OnRows:
    given, negation = test.given, "" if is_wanted else "NOT "
    given.drop("is_raw")
    flags = f"(?{written})" if (written := given.text("flags")) else ""
    regexes = [f"{flags}{pattern}" for pattern in scalars(given.items("regex", "regex_list"))]
    likes = scalars(given.items("like_pattern", "like_pattern_list"))
    each = [f"{negation}regexp_matches({test.sql}, {literal(one)})" for one in regexes]
    each += [f"{test.sql} {negation}LIKE {literal(str(one))}" for one in likes]
    if not each:
        raise NotCarried("it has no pattern")
    is_one_regex = is_wanted and len(each) == len(regexes) == 1 and test.column in test.builder.fields
    shorthand = {"regex_match": {"field": test.column, "pattern": regexes[0]}} if is_one_regex else None
    return OnRows((" AND " if given.text("match_on") == "all" else " OR ").join(each), shorthand)


def _statistic(test: WrittenTest, value: str, *, of_numbers: bool = False) -> OnBatch:
    limits = _limits(test)
    if of_numbers and limits.numbers:
        test.assume_type(test.column, "double")
    return rules.statistic(test, value.replace("@", test.sql) if "@" in value else value, limits)


def _distinct_count(test: WrittenTest, sign: str) -> OnBatch:
    value = test.given.name("value")
    low, high = (value, None) if sign == ">" else (None, value)
    return rules.statistic(test, f"count(DISTINCT {test.sql})", Limits(low, high, is_strict=True))


def _distinct_values(test: WrittenTest, *, only: bool, every: bool) -> OnBatch:
    listed, count = _listed(test)
    tests = [f"count_if(NOT {listed}) = 0"] * only
    tests += [f"count(DISTINCT {test.sql}) FILTER (WHERE {listed}) = {count}"] * every
    return rules.in_each_group(test, " AND ".join(tests))


def _row_count(test: WrittenTest) -> OnBatch:
    limits = _limits(test)
    if limits.numbers and not test.given.peek("group_by"):
        return OnBatch(limits.numbers.row_count_rule(test.where))
    return rules.in_each_group(test, limits.condition("count(*)"))


def _pair(test: WrittenTest, sign: str) -> OnRows:
    names = [test.given.name(key) for key in ("column_A", "column_B")]
    if sign != "=":
        test.assume_ordered(*names)
    first, second = map(column_sql, names)
    return OnRows(f"{first} {sign}{'=' * test.given.flag('or_equal')} {second}")


def _compound_unique(test: WrittenTest) -> OnBatch:
    columns = test.columns("column_list")
    ignored = test.given.text("ignore_row_if") or "all_values_are_missing"
    if ignored not in ("all_values_are_missing", "any_value_is_missing"):
        raise NotCarried(f"its ignore_row_if '{ignored}' is not known")
    present = (" OR " if ignored.startswith("all") else " AND ").join(f"{one} IS NOT NULL" for one in columns)
    return rules.unique_together(test, columns, present)


def _monotonic(test: WrittenTest, sign: str) -> OnBatch:
    sign += "" if test.given.flag("strictly", default=True) else "="
    order = ", ".join(test.columns("sort_column")) or test.sql
    over = f"OVER ({rules.partitioned(test.columns('group_by'))}ORDER BY {order})"
    test.assume_ordered(test.column)
    return rules.with_neighbour(test, f"{test.sql} {sign} lag({test.sql}) {over}")


def _declare(test: WrittenTest) -> None:
    """A contract checks its columns and their types by declaring them."""
    names = [str(name) for name in scalars(test.given.items("column_list"))]
    written = [str(name) for name in scalars(test.given.items("column_type", "column_type_list"))]
    test.given.drop("transform")
    test.require_all_taken()
    if len(types := set(map(our_type, written))) > 1 or None in types:
        raise NotCarried(f"a field has one known type, and this allows {', '.join(written)}")
    for name in names or [test.column]:
        field = test.builder.field(name)
        field["type"] = field["type"] or next(iter(types), None)
    if test.kind.endswith(("match_set", "match_ordered_list")):
        test.builder.put("schema_policy.unknown_fields", "quarantine")
    if test.kind.endswith("ordered_list"):
        test.builder.leave_out(f"the order of columns in {test.origin}", "columns are matched by name")


# By name, without `expect_`.
TESTS: dict[str, Callable[[WrittenTest], OnRows | OnBatch | None]] = {
    "column_values_to_be_null": lambda test: OnRows(f"{test.sql} IS NULL"),
    "column_values_to_be_between": lambda test: rules.in_range(test, _limits(test)),
    "column_values_to_not_be_in_set": lambda test: OnRows(f"NOT {_listed(test)[0]}"),
    **{
        f"column_value_lengths_to_{way}": lambda test: OnRows(_limits(test).condition(f"length({test.sql})"))
        for way in ("be_between", "equal")
    },
    **{
        f"column_values_to_{negation}match_{kind}{several}": functools.partial(
            _patterns, is_wanted=not negation
        )
        for negation in ("", "not_")
        for kind in ("regex", "like_pattern")
        for several in ("", "_list")
    },
    "column_values_to_be_increasing": functools.partial(_monotonic, sign=">"),
    "column_values_to_be_decreasing": functools.partial(_monotonic, sign="<"),
    **{
        f"column_{name}_to_be_between": functools.partial(_statistic, value=f"{function}(@)", of_numbers=True)
        for name, function in _OF_NUMBERS.items()
    },
    "column_quantile_values_to_be_between": lambda test: _statistic(
        test, f"quantile_cont(@, {test.given.name('quantile')})", of_numbers=True
    ),
    "column_unique_value_count_to_be_between": lambda test: _statistic(test, "count(DISTINCT @)"),
    "column_proportion_of_unique_values_to_be_between": lambda test: _statistic(
        test, "count(DISTINCT @) / count(@)"
    ),
    "column_distinct_count_to_equal": lambda test: _statistic(test, "count(DISTINCT @)"),
    "column_distinct_count_to_be_greater_than": functools.partial(_distinct_count, sign=">"),
    "column_distinct_count_to_be_less_than": functools.partial(_distinct_count, sign="<"),
    "column_distinct_values_to_be_in_set": functools.partial(_distinct_values, only=True, every=False),
    "column_distinct_values_to_contain_set": functools.partial(_distinct_values, only=False, every=True),
    "column_distinct_values_to_equal_set": functools.partial(_distinct_values, only=True, every=True),
    "column_pair_values_a_to_be_greater_than_b": functools.partial(_pair, sign=">"),
    "column_pair_values_to_be_equal": functools.partial(_pair, sign="="),
    "compound_columns_to_be_unique": _compound_unique,
    "table_row_count_to_be_between": _row_count,
    "table_row_count_to_equal": _row_count,
    "row_values_to_have_recent_data": lambda test: rules.recent(test, test.column),
    "grouped_row_values_to_have_recent_data": lambda test: rules.recent(
        test, test.given.name("timestamp_column")
    ),
    **dict.fromkeys(
        (
            *("column_to_exist", "column_values_to_be_of_type", "column_values_to_be_in_type_list"),
            *(f"table_columns_to_{way}" for way in ("contain_set", "match_set", "match_ordered_list")),
        ),
        _declare,
    ),
}
