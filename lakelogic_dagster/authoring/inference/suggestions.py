"""Rules that the data gives reason to expect of next month's rows too, each with its evidence."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.authoring.drafts import identifier, sql_name
from lakelogic_dagster.authoring.inference import name_hints
from lakelogic_dagster.authoring.inference.patterns import pattern_of
from lakelogic_dagster.authoring.inference.profile import ColumnProfile, Profile
from lakelogic_dagster.authoring.yaml_text import Noted
from lakelogic_dagster.contract.values.date_formats import MONTH_NAME
from lakelogic_dagster.datatypes import Kind
from lakelogic_dagster.names import unused

FEWEST_ROWS = 20
_LARGEST_SET, _LONGEST_MEMBER, _ROWS_PER_MEMBER = 15, 40, 5
# With this many ones and no zero, the values stop at 1 for a reason.
_ONES_AT_THE_EDGE = 20
# A month, a year, or what a contract would take for a placeholder.
_NO_MEMBER = re.compile(rf"^{MONTH_NAME}\b|(?:19|20)[0-9]{{2}}|[0-9][-/.:][0-9]|\{{")
_FULL_NAME = re.compile(r"[^\W\d_][^\s\d]*(?: [^\W\d_][^\s\d]*){1,3}")


def _outliers(values: int) -> int:
    return values // 200


def suggested_rules(profile: Profile, withheld: Collection[str], key: Collection[str]) -> list[Noted]:
    """No value of a `withheld` column is quoted."""
    rules = []
    for column in profile.columns.values():
        if column.present < FEWEST_ROWS:
            continue
        rule = None if column.name in withheld else _value_set(column)
        if column.type == dt.TEXT:
            rule = rule or _pattern(column)
        elif column.type.is_number and column.name not in key:
            rule = rule or _sign(column)
        rules += [rule] if rule else []
    taken: set[str] = set()
    for rule in (rules := [*rules, *_date_orders(profile)]):
        if "name" in rule.value:
            rule.value["name"] = unused(rule.value["name"], taken)
            taken.add(rule.value["name"])
    return rules


def _judged(rule: dict[str, Any], claim: str, passing: int, total: int, noun: str = "values") -> Noted:
    """A rule that a few rows break may be wrong about them, so it only counts them."""
    if passing == total:
        return Noted(rule, f"All {total:,} {noun} {claim}.", is_above=True)
    evidence = (
        f"All but {total - passing:,} of {total:,} {noun} {claim}. Remove 'severity' to quarantine the rest."
    )
    return Noted({**rule, "severity": "warning", "mostly": 0.99}, evidence, is_above=True)


def _value_set(column: ColumnProfile) -> Noted | None:
    counts, name = column.values, column.name
    if not counts or column.type.is_temporal or name_hints.is_open_ended(name) or name_hints.is_code(name):
        return None
    if column.type.kind is Kind.INTEGER and not name_hints.is_category(name):
        return None
    # The share of values that were seen only once estimates the chance that the next row has a new one.
    members = {value: count for value, count in counts.items() if count > 1}
    passing = sum(members.values())
    if (
        not 2 <= len(members) <= min(_LARGEST_SET, column.present // _ROWS_PER_MEMBER)
        or column.present - passing > _outliers(column.present)
        or any(len(str(value)) > _LONGEST_MEMBER or _NO_MEMBER.search(str(value)) for value in members)
        or (not name_hints.is_category(name) and (_are_a_series(members) or _may_be_people(members)))
    ):
        return None
    rule = {"accepted_values": {"field": name, "values": sorted(members)}}
    claim = f"are one of these {len(members)}, the rarest {min(members.values()):,} times"
    return _judged(rule, claim, passing, column.present)


def _are_a_series(members: Collection[str]) -> bool:
    """As in W1, W2, W3, which the next one will continue."""
    return len({re.sub("[0-9]+", "0", member) for member in members}) == 1


def _may_be_people(members: Collection[str]) -> bool:
    """No list knows every name, so what is written like full names is never quoted."""
    alike = [one for one in members if _FULL_NAME.fullmatch(one) and one.split()[-1][0].isupper()]
    return len(alike) * 3 > len(members) * 2


def _pattern(column: ColumnProfile) -> Noted | None:
    if not (found := pattern_of(column, _outliers(column.present))):
        return None
    pattern, claim, passing = found
    return _judged(
        {"regex_match": {"field": column.name, "pattern": pattern}}, claim, passing, column.present
    )


def _sign(column: ColumnProfile) -> Noted | None:
    name, total = column.name, column.present
    is_label = name_hints.is_identifier(name) or name_hints.is_category(name)
    if is_label or name_hints.is_signed(name) or column.negative > _outliers(total) or column.zero == total:
        return None
    bounds: dict[str, Any] = {"field": name, "min": 0}
    if column.type.kind is Kind.INTEGER and not column.zero and column.one >= _ONES_AT_THE_EDGE:
        rule = {"name": f"{identifier(name, 'value')}_positive", "range": {**bounds, "inclusive": False}}
        return _judged(rule, "are above zero", total - column.negative, total)
    rule = {"name": f"{identifier(name, 'value')}_not_negative", "range": bounds}
    return _judged(rule, "are zero or more", total - column.negative, total)


def _date_orders(profile: Profile) -> Iterator[Noted]:
    breaches = {
        (first, second): profile.earlier[second, first]
        for (first, second), both in profile.both.items()
        if both >= FEWEST_ROWS
        # One date for a whole file, such as that of its export, says nothing of the next file.
        and all(profile.columns[name].is_varied for name in (first, second))
        and profile.earlier[second, first] <= _outliers(both) < profile.earlier[first, second]
    }
    # Through a column that every row has, one order follows from two others.
    complete = [name for name, column in profile.columns.items() if column.present == profile.rows]
    for (first, second), breached in breaches.items():
        if any(breaches.get((first, other)) == 0 == breaches.get((other, second)) for other in complete):
            continue
        pair = [profile.columns[name] for name in (first, second)]
        sides = [
            f"date({sql_name(one.name)})" if one.type == dt.TIMESTAMP != other.type else sql_name(one.name)
            for one, other in (pair, pair[::-1])
        ]
        absent = [f"{sql_name(name)} IS NULL" for name in (first, second) if name not in complete]
        rule = {
            "name": f"{identifier(second, 'end')}_not_before_{identifier(first, 'start')}",
            "sql": " OR ".join([*absent, f"{sides[1]} >= {sides[0]}"]),
        }
        both = profile.both[first, second]
        yield _judged(rule, "have them in this order", both - breached, both, "rows with both")
