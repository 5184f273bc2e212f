"""Service levels as promises: in words, and as a span that a figure stays within."""

from dataclasses import dataclass
from datetime import timedelta

from lakelogic_dagster.authoring.conditions.value_sets import PRESENT, ValueSet
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.governance.rule_descriptions import listed, share
from lakelogic_dagster.names import counted


@dataclass(frozen=True)
class DescribedLevel:
    """A service level in words, with the span that it allows."""

    words: str
    # What is measured, where the key leaves a choice.
    subject: str | None
    allowed: ValueSet
    description: str | None
    is_measured: bool = True

    def __str__(self) -> str:
        return self.words

    def is_within(self, other: "DescribedLevel") -> bool:
        return self.subject == other.subject and not self.allowed & ~other.allowed

    def is_like(self, other: "DescribedLevel") -> bool:
        return self.is_within(other) and other.is_within(self)


def _spelled(span: timedelta) -> str:
    """A reader may take the m of 120m for months."""
    seconds = int(span.total_seconds())
    units = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
    return next(counted(seconds // length, unit) for unit, length in units if not seconds % length)


def promises(contract: Contract) -> dict[str, DescribedLevel]:
    levels, found = contract.service_levels, {}
    if fresh := levels.freshness:
        subject = f"newest {fresh.field}" if fresh.field else "last load"
        words = f"the {subject} is at most {_spelled(fresh.max_age)} old"
        age = ValueSet.compared("le", fresh.max_age.total_seconds())
        found["freshness"] = DescribedLevel(words, fresh.field, age, fresh.description)
    if there := levels.availability:
        least, field = share(there.share), there.field
        words = (
            f"at least {least} of the rows have {field}" if field else f"it is available {least} of the time"
        )
        allowed = ValueSet.compared("ge", there.share)
        found["availability"] = DescribedLevel(
            words, field, allowed, there.description, is_measured=bool(field)
        )
    if count := levels.row_count:
        allowed, ends = PRESENT, []
        for op, word, end in (("ge", "at least", count.min_rows), ("le", "at most", count.max_rows)):
            if end is not None:
                allowed &= ValueSet.compared(op, end)
                ends.append(f"{word} {end:,}")
        words = f"a batch has {listed(ends)} {count.counted} rows"
        found["row_count"] = DescribedLevel(words, count.counted, allowed, count.description)
    return found
