"""Saying which keys fail a `unique` rule, and where they came from."""

from collections.abc import Callable, Sequence
from typing import Any

from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.runtime.report.outcomes import DatasetOutcome
from lakelogic_dagster.sources.cells.pii_detection import personal_among

# What follows this in a detail has values of rows.
_EXAMPLES = ", such as "
_LONGEST = 60


def unique_outcome(
    rule: PlannedDatasetRule,
    surplus: int,
    examples: Sequence[Sequence[Any]] = (),
    *,
    is_personal: bool = False,
    name_of: Callable[[Any], str] = str,
) -> DatasetOutcome:
    """`examples` are rows of `repeated_keys`, and `name_of` gives the input that an origin stands for."""
    rows = {0: "no row repeats", 1: "1 row repeats"}.get(surplus, f"{surplus:,} rows repeat")
    detail = f"{rows} the {' and '.join(rule.unique)} of another"
    if examples:
        ordered = sorted(examples, key=lambda one: (-one[0], one[3:]))
        detail += _EXAMPLES + "; ".join(_described(one, is_personal, name_of) for one in ordered)
    return DatasetOutcome(rule, surplus, not surplus, surplus, detail)


def without_examples(text: str, outcomes: Sequence[DatasetOutcome]) -> str:
    for outcome in (one for one in outcomes if one.rule.unique):
        text = text.replace(outcome.detail, outcome.detail.partition(_EXAMPLES)[0])
    return text


def _described(example: Sequence[Any], is_personal: bool, name_of: Callable[[Any], str]) -> str:

    count, first, last, *key = example
    values = list(map(str, key))
    is_hidden = is_personal or personal_among(one.strip() for one in values)
    shown = "a personal value" if is_hidden else ", ".join(repr(one[:_LONGEST]) for one in values)
    names = dict.fromkeys(name_of(one).rpartition("/")[2] for one in (first, last) if one is not None)
    places = " and ".join(filter(None, names))
    return f"{shown} ({count:,} rows{f' from {places}' if places else ''})"
