"""What a test of a dbt package becomes, and the forms of SQL that several packages share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lakelogic_dagster.governance.exchange.dbt.written_test import ANY_FAILURE, WrittenTest
from lakelogic_dagster.governance.exchange.entries import NotCarried, is_number
from lakelogic_dagster.governance.exchange.sql_parts import Bounds, from_source, rows_per_key

_UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")


@dataclass(frozen=True)
class OnRows:
    """A condition that no row may make false. As in dbt, NULL passes."""

    condition: str
    # A shorthand that says the same.
    shorthand: dict[str, Any] | None = None


@dataclass(frozen=True)
class OnBatch:
    """A dataset rule."""

    rule: dict[str, Any]


def add(test: WrittenTest, check: OnRows | OnBatch, name: str) -> None:
    test.require_all_taken()
    if isinstance(check, OnBatch) and not all(map(ANY_FAILURE.fullmatch, test.limits.values())):
        raise NotCarried("its error_if or warn_if counts failures, and the rule only passes or fails")
    for severity, fails_if in test.limits.items():
        rule: dict[str, Any]
        if isinstance(check, OnBatch):
            kind, rule = "dataset_rules", check.rule
        elif ANY_FAILURE.fullmatch(fails_if):
            written = check.shorthand or {"sql": f"({check.condition}) IS NOT FALSE"}
            kind, rule = "row_rules", {**written, "where": test.where}
        else:
            failures = from_source(test.where, f"NOT ({check.condition})")
            kind, rule = "dataset_rules", {"sql": f"SELECT NOT (count(*) {fails_if}) {failures}"}
        named = test.labels["name"] or (name if "sql" in rule else None)
        test.builder.add_rule(kind, {**rule, **test.labels, "name": named, "severity": severity}, test.origin)


@dataclass(frozen=True)
class Limits:
    """A least and a greatest value, each as SQL."""

    low: str | None
    high: str | None
    is_strict: bool = False

    def __post_init__(self) -> None:
        if self.low is None and self.high is None:
            raise NotCarried("it has no bound, and so checks nothing")

    @property
    def numbers(self) -> Bounds | None:
        are_numbers = all(end is None or is_number(end) for end in (self.low, self.high))
        return Bounds(self.low, self.high, self.is_strict, self.is_strict) if are_numbers else None

    def condition(self, subject: str) -> str:
        if self.numbers:
            return self.numbers.condition(subject)
        ends = ((">", self.low), ("<", self.high))
        return " AND ".join(
            f"{subject} {sign}{'=' * (not self.is_strict)} {end}" for sign, end in ends if end
        )


def in_range(test: WrittenTest, limits: Limits) -> OnRows:
    if limits.numbers:
        test.assume_type(test.column, "double")
    is_field = limits.numbers and test.column in test.builder.fields
    return OnRows(
        limits.condition(test.sql),
        limits.numbers.range_rule(test.column) if limits.numbers and is_field else None,
    )


def in_each_group(test: WrittenTest, condition: str) -> OnBatch:
    """A condition on aggregates."""
    rows = from_source(test.where)
    if keys := test.columns("group_by", "group_by_columns"):
        groups = f"SELECT {condition} AS holds {rows} GROUP BY {', '.join(keys)}"
        return OnBatch({"sql": f"SELECT bool_and(holds) IS NOT FALSE FROM ({groups})"})
    return OnBatch({"sql": f"SELECT ({condition}) IS NOT FALSE {rows}"})


def statistic(test: WrittenTest, value: str, limits: Limits) -> OnBatch:
    is_grouped = test.given.peek("group_by") or test.given.peek("group_by_columns")
    if limits.numbers and not is_grouped:
        return OnBatch(limits.numbers.dataset_rule(value, from_source(test.where)))
    return in_each_group(test, limits.condition(value))


def unique_together(test: WrittenTest, columns: Sequence[str], among: str | None = None) -> OnBatch:
    """dbt groups the rows, so missing values are equal to one another, as they are not for `unique`."""
    if not columns:
        raise NotCarried("it names no columns")
    repeated = f"{rows_per_key(columns, test.where, among)} WHERE copies > 1"
    return OnBatch({"sql": f"SELECT count(*) {repeated}", "must_be_less_than": 1})


def with_neighbour(test: WrittenTest, holds: str, rows: str | None = None) -> OnBatch:
    """A condition with a window in it. Quarantining the row would only make its neighbour fail."""
    each = f"SELECT {holds} AS holds {rows or from_source(test.where)}"
    return OnBatch({"sql": f"SELECT count_if(NOT holds) FROM ({each})", "must_be_less_than": 1})


def partitioned(keys: Sequence[str]) -> str:
    return f"PARTITION BY {', '.join(keys)} " if keys else ""


def unit_of(test: WrittenTest) -> str:
    if (unit := test.given.name("datepart").lower().removesuffix("s")) not in _UNITS:
        raise NotCarried(f"its datepart '{unit}' is not known")
    return unit


def recent(test: WrittenTest, column: str) -> OnBatch | None:
    """As the freshness service level if that can say it, since that is also checked when nothing arrives."""
    unit, count = unit_of(test), test.given.name("interval")
    test.assume_type(column, "timestamp")
    document = test.builder.document
    is_plain = (
        not (test.where or test.given.names()) and column in test.builder.fields and unit in _UNITS[1:5]
    )
    if is_plain and "freshness" not in document.get("service_levels", {}):
        test.builder.put("service_levels.freshness", {"threshold": f"{count}{unit[0]}", "field": column})
        return None
    now = "current_date" if test.given.flag("ignore_time_component") else "current_timestamp"
    test.own_column = column
    return in_each_group(test, f"coalesce(max({test.sql}) >= {now} - INTERVAL {count} {unit.upper()}, false)")
