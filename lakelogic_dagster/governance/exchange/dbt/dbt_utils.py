"""The tests of the package `dbt_utils`."""

from collections.abc import Callable

from lakelogic_dagster.governance.exchange.dbt import package_rules as rules
from lakelogic_dagster.governance.exchange.dbt.package_rules import Limits, OnBatch, OnRows
from lakelogic_dagster.governance.exchange.dbt.written_test import WrittenTest, column_sql, table_named
from lakelogic_dagster.governance.exchange.entries import NotCarried, scalars
from lakelogic_dagster.governance.exchange.foreign_keys import refers_to
from lakelogic_dagster.governance.exchange.sql_parts import all_of, is_in

_GAPS = {"allowed": "<=", "not_allowed": "=", "required": "<"}


def _expression_is_true(test: WrittenTest) -> OnRows:
    expression = test.given.name("expression").strip()
    return OnRows(f"{test.sql} {expression}" if test.own_column else expression)


def _accepted_range(test: WrittenTest) -> OnRows:
    is_strict = not test.given.flag("inclusive", default=True)
    return rules.in_range(test, Limits(test.operand("min_value"), test.operand("max_value"), is_strict))


def _not_empty_string(test: WrittenTest) -> OnRows:
    trims = test.given.flag("trim_whitespace", default=True)
    return OnRows(f"trim({test.sql}) <> ''" if trims else f"{test.sql} <> ''")


def _not_null_proportion(test: WrittenTest) -> OnBatch:
    limits = Limits(test.operand("at_least"), test.operand("at_most") or "1")
    return rules.statistic(test, f"count({test.sql}) / count(*)", limits)


def _relationships_where(test: WrittenTest) -> OnRows:
    given = test.given
    table, key, among = table_named(given.name("to")), given.name("field"), given.text("to_condition")
    test.where = all_of([test.where, given.text("from_condition")])
    condition = refers_to(test.builder, [test.column], table, [key], among)
    return OnRows(condition, {"sql": condition})


def _sequential_values(test: WrittenTest) -> OnBatch:
    step = test.operand("interval") or "1"
    if is_time := bool(test.given.peek("datepart")):
        step = f"INTERVAL {step} {rules.unit_of(test).upper()}"
    test.assume_type(test.column, "timestamp" if is_time else "integer")
    over = f"OVER ({rules.partitioned(test.columns('group_by_columns'))}ORDER BY {test.sql})"
    return rules.with_neighbour(test, f"{test.sql} = lag({test.sql}) {over} + {step}")


def _mutually_exclusive_ranges(test: WrittenTest) -> OnBatch:
    given = test.given
    names = [given.name(f"{end}_bound_column") for end in ("lower", "upper")]
    test.assume_ordered(*names)
    low, high = map(column_sql, names)
    if (gaps := given.text("gaps") or "allowed") not in _GAPS:
        raise NotCarried(f"its gaps '{gaps}' is not known")
    keys = [str(key) for key in scalars(given.items("partition_by"))]
    over = f"OVER ({rules.partitioned(keys)}ORDER BY {low}, {high})"
    sign = "<=" if given.flag("zero_length_range_allowed") else "<"
    holds = f"({low} {sign} {high}) IS TRUE AND ({high} {_GAPS[gaps]} lead({low}) {over}) IS NOT FALSE"
    return rules.with_neighbour(test, holds)


TESTS: dict[str, Callable[[WrittenTest], OnRows | OnBatch | None]] = {
    "expression_is_true": _expression_is_true,
    "accepted_range": _accepted_range,
    "not_accepted_values": lambda test: OnRows(f"NOT {is_in(test.sql, scalars(test.given.need('values')))}"),
    "not_empty_string": _not_empty_string,
    "not_null_proportion": _not_null_proportion,
    "at_least_one": lambda test: rules.in_each_group(test, f"count({test.sql}) > 0"),
    "not_constant": lambda test: rules.in_each_group(test, f"count(DISTINCT {test.sql}) <> 1"),
    "unique_combination_of_columns": lambda test: rules.unique_together(
        test, test.columns("combination_of_columns")
    ),
    "relationships_where": _relationships_where,
    "recency": lambda test: rules.recent(test, test.given.name("field")),
    "sequential_values": _sequential_values,
    "mutually_exclusive_ranges": _mutually_exclusive_ranges,
}
