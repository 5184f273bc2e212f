"""The expectations that judge each row. Each gives a shorthand, or a condition in SQL."""

import itertools
import re
from collections.abc import Callable
from typing import Any

from lakelogic_dagster.governance.exchange.entries import NotCarried, number, scalars
from lakelogic_dagster.governance.exchange.gx.expectation import Expectation
from lakelogic_dagster.governance.exchange.sql_parts import all_of, is_in, literal

_Check = str | dict[str, Any]


def _in_set(one: Expectation) -> _Check:
    values = one.value_set()
    return {"accepted_values": {"field": one.column, "values": values}} if values else "FALSE"


def _between(one: Expectation) -> _Check:
    bounds = one.bounds()
    return bounds.range_rule(one.column) or bounds.condition(one.sql)


def _length(one: Expectation) -> str:
    return one.value_or_bounds().condition(f"length({one.sql})")


def _pattern(regex: object) -> str:
    r"""Python's `\Z` is RE2's `\z`."""
    return re.sub(r"\\(.)", lambda found: r"\z" if found[1] == "Z" else found[0], str(regex))


def _regex(one: Expectation) -> _Check:
    return {"regex_match": {"field": one.column, "pattern": _pattern(one.kwargs.need("regex"))}}


def _patterns(one: Expectation) -> str:
    if "like" in one.type:
        escape = f" ESCAPE {literal(given)}" if (given := one.kwargs.take("escape")) else ""
        patterns = scalars(one.kwargs.items("like_pattern", "like_pattern_list"))
        tests = [f"{one.sql} LIKE {literal(pattern)}{escape}" for pattern in patterns]
    else:
        patterns = scalars(one.kwargs.items("regex", "regex_list"))
        tests = [f"regexp_matches({one.sql}, {literal(_pattern(pattern))})" for pattern in patterns]
    if not tests:
        raise NotCarried("it has no pattern")
    if "_not_" in one.type:
        return " AND ".join(f"NOT {test}" for test in tests)
    return (" AND " if one.kwargs.take("match_on") == "all" else " OR ").join(tests)


def _chosen(one: Expectation) -> str:
    """The value in the rows that the row condition chooses, for a window over all rows."""
    return f"CASE WHEN {one.where} THEN {one.sql} END" if one.where else one.sql


def _compared(left: str, sign: str, right: str, one: Expectation) -> str:
    if any(name in one.types for name in one.columns):
        return f"{left} {sign} {right}"
    # Without a type the cells may be text, in which 10 is less than 9.
    first, second = (f"{side}::VARCHAR::DOUBLE" for side in (left, right))
    return f"coalesce({first} {sign} {second}, {left} {sign} {right})"


def _monotonic(one: Expectation) -> str:
    sign = (">" if one.type.endswith("increasing") else "<") + ("" if one.kwargs.flag("strictly") else "=")
    return f"({_compared(one.sql, sign, f'(lag({_chosen(one)} IGNORE NULLS) OVER ())', one)}) IS NOT FALSE"


def _z_score(one: Expectation) -> str:
    score = f"({one.sql} - avg({_chosen(one)}) OVER ()) / stddev_samp({_chosen(one)}) OVER ()"
    threshold = number(one.kwargs.need("threshold"))
    if one.kwargs.flag("double_sided", default=True):
        score, threshold = f"abs({score})", abs(threshold)
    return f"({score} < {literal(threshold)}) IS NOT FALSE"


def _pair(one: Expectation) -> str:
    first, second, *_ = one.several()
    sign = "=" if one.type.endswith("equal") else ">=" if one.kwargs.flag("or_equal") else ">"
    return _compared(first, sign, second, one)


def _pair_in_set(one: Expectation) -> str:
    def has(column: str, value: object) -> str:
        return f"{column} IS NULL" if value is None else f"{column} = {literal(value)}"

    pairs = [scalars(pair) for pair in one.kwargs.items("value_pairs_set")]
    if any(len(pair) != 2 for pair in pairs):
        raise NotCarried("its value_pairs_set is not a list of pairs")
    return " OR ".join(f"({' AND '.join(map(has, one.several(), pair))})" for pair in pairs) or "FALSE"


def _all_differ(one: Expectation) -> str:
    return " AND ".join(f"{a} IS DISTINCT FROM {b}" for a, b in itertools.combinations(one.several(), 2))


def _all_equal(one: Expectation) -> str:
    return " AND ".join(f"{a} IS NOT DISTINCT FROM {b}" for a, b in itertools.pairwise(one.several()))


def _sum(one: Expectation) -> str:
    return f"{' + '.join(one.several())} = {literal(one.kwargs.need('sum_total'))}"


def _has_format(one: Expectation) -> str:
    return f"strptime({one.sql}, {literal(one.kwargs.name('strftime_format'))}) IS NOT NULL"


# By type, without `expect_`: the end of the rule's name, and its check.
_Table = dict[str, tuple[str, Callable[[Expectation], _Check]]]
_OF_PRESENCE: _Table = {
    "column_values_to_not_be_null": ("not_null", lambda one: {"not_null": one.column}),
    "column_values_to_be_null": ("is_null", lambda one: f"{one.sql} IS NULL"),
}
_OF_VALUES: _Table = {
    "column_values_to_be_in_set": ("in_set", _in_set),
    "column_values_to_not_be_in_set": ("not_in_set", lambda one: f"NOT {is_in(one.sql, one.value_set())}"),
    "column_values_to_be_between": ("range", _between),
    "column_value_lengths_to_be_between": ("length", _length),
    "column_value_lengths_to_equal": ("length", _length),
    "column_values_to_match_regex": ("pattern", _regex),
    "column_values_to_match_regex_list": ("pattern", _patterns),
    "column_values_to_not_match_regex": ("pattern_absent", _patterns),
    "column_values_to_not_match_regex_list": ("pattern_absent", _patterns),
    "column_values_to_match_like_pattern": ("pattern", _patterns),
    "column_values_to_match_like_pattern_list": ("pattern", _patterns),
    "column_values_to_not_match_like_pattern": ("pattern_absent", _patterns),
    "column_values_to_not_match_like_pattern_list": ("pattern_absent", _patterns),
    "column_values_to_match_strftime_format": ("format", _has_format),
    "column_values_to_be_json_parseable": ("is_json", lambda one: f"json_valid({one.sql})"),
    "column_values_to_be_increasing": ("increasing", _monotonic),
    "column_values_to_be_decreasing": ("decreasing", _monotonic),
    "column_value_z_scores_to_be_less_than": ("z_score", _z_score),
}
_OF_SEVERAL: _Table = {
    "column_pair_values_a_to_be_greater_than_b": ("in_order", _pair),
    "column_pair_values_to_be_equal": ("equal", _pair),
    "column_pair_values_to_be_in_set": ("in_set", _pair_in_set),
    "multicolumn_sum_to_equal": ("sum", _sum),
    "multicolumn_values_to_be_equal": ("equal", _all_equal),
    "multicolumn_values_to_be_unique": ("differ", _all_differ),
    "select_column_values_to_be_unique_within_record": ("differ", _all_differ),
}


def row_rule(one: Expectation) -> dict[str, Any] | None:
    """None if the expectation is not of this kind. The rows that it ignores do not count for `mostly`."""
    kind = one.type.removeprefix("expect_").lower()
    if not (entry := (_OF_PRESENCE | _OF_VALUES | _OF_SEVERAL).get(kind)):
        return None
    check, judged = entry[1](one), None
    if kind in _OF_SEVERAL:
        judged = one.judged_rows()
    elif kind in _OF_VALUES and one.mostly is not None:
        judged = f"{one.sql} IS NOT NULL"
    elif kind in _OF_VALUES and isinstance(check, str):
        check = f"{one.sql} IS NULL OR {check}"
    rule = {"name": "_".join([*one.columns, entry[0]]), "sql": check} if isinstance(check, str) else check
    return {**rule, "where": all_of([one.where, judged]), "mostly": one.mostly}
