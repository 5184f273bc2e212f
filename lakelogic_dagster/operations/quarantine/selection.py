"""Which rows of the quarantine a command is about."""

import datetime
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields
from pathlib import PurePosixPath
from typing import TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import TIMESTAMP
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import suggest
from lakelogic_dagster.plan.flow.flow import DUPLICATE_DELIVERY, UNKNOWN_FIELDS
from lakelogic_dagster.plan.quarantine_columns import ACTIVE, DISCARDED, RELEASED, STATE_COLUMN
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.sql.types import grammar
from lakelogic_dagster.storage.quarantine.entries import RULE_FAILED, QuarantineEntry, reason_name
from lakelogic_dagster.storage.quarantine.table import QuarantineTable

ANY_STATE = "all"
_STATES = (ACTIVE, RELEASED, DISCARDED, ANY_STATE)
_OTHER_REASONS = (
    *("Type Mismatch", "Malformed record", UNKNOWN_FIELDS),
    *("Outside the partition", "In no partition", DUPLICATE_DELIVERY, "Date range too long"),
)


class Filters(TypedDict, total=False):
    """A row must meet all that are given."""

    row_ids: str | Iterable[str] | None
    rule: str | None
    category: str | None
    source: str | None
    run_id: str | None
    partition: str | None
    before: str | datetime.date | None


@dataclass(frozen=True)
class Selection:
    """The filters of a quarantine command, ready to apply to entries."""

    row_ids: frozenset[str] | None = None
    rule: str | None = None
    category: str | None = None
    source: str | None = None
    run_id: str | None = None
    partition: str | None = None
    before: datetime.datetime | None = None

    @classmethod
    def of(cls, filters: Filters) -> "Selection":
        known = [one.name for one in fields(cls)]
        for name, value in filters.items():
            if name not in known:
                raise LakeLogicError(f"'{name}' is not a filter.{suggest(name, known)}")
            if value == "":
                raise LakeLogicError(f"the filter '{name}' is empty. Give it a value, or leave it out.")
        ids, before = filters.get("row_ids"), filters.get("before")
        return cls(
            None if ids is None else frozenset([ids] if isinstance(ids, str) else ids),
            *(filters.get("rule"), filters.get("category"), filters.get("source")),
            *(filters.get("run_id"), filters.get("partition")),
            before=None if before is None else _moment(before),
        )

    def takes(self, entry: QuarantineEntry) -> bool:
        return (
            (self.row_ids is None or entry.id in self.row_ids)
            and (self.rule is None or any(_is_reason(self.rule, error) for error in entry.errors))
            and (self.category is None or self.category in entry.categories)
            and (self.source is None or _is_source(self.source, entry.source or ""))
            and self.run_id in (None, entry.run_id)
            and self.partition in (None, entry.partition)
            and (self.before is None or entry.quarantined_at < self.before)
        )

    def entries(self, quarantine: QuarantineTable, state: str = ACTIVE) -> list[QuarantineEntry]:
        """In the order in which they were read."""
        if state not in _STATES:
            raise LakeLogicError(f"'{state}' is not a state.{suggest(state, _STATES)}")

        def has_state(rows: pa.Table) -> pa.Array:
            return pc.is_in(rows[STATE_COLUMN], pa.array(_STATES if state == ANY_STATE else [state]))

        found = list(filter(self.takes, quarantine.entries(has_state)))
        if self.row_ids and (missing := self.row_ids.difference(entry.id for entry in found)):
            refuse_unknown(
                missing.difference(entry.id for entry in everything(quarantine)), quarantine.table.target
            )
        return sorted(found, key=lambda entry: (*entry.position, entry.id))

    def refuse_misspelt(self, quarantine: QuarantineTable, rules: Iterable[PlannedRowRule]) -> None:
        """For a selection that found nothing: a filter must at least mean something in this quarantine."""
        entries, declared = list(everything(quarantine)), list(rules)
        errors = {*(one.reason for one in declared), *(error for one in entries for error in one.errors)}
        categories = {
            *(one.category for one in declared),
            *(name for one in entries for name in one.categories),
        }
        known: dict[str, Collection[str]] = {
            "rule": {*map(reason_name, errors), *_OTHER_REASONS},
            "category": {*categories, "schema"},
            "source": {one.source.rpartition("/")[2] for one in entries if one.source},
            "run_id": {one.run_id for one in entries},
        }
        for name, choices in known.items():
            wanted = getattr(self, name)
            if wanted is None or wanted in choices or any(map(Selection(**{name: wanted}).takes, entries)):
                continue
            raise LakeLogicError(
                f"{quarantine.table.target}: no quarantined row has the {name} '{wanted}'."
                f"{suggest(wanted, sorted(choices)) or ' List the rows to see what they have.'}"
            )


def everything(quarantine: QuarantineTable) -> Iterator[QuarantineEntry]:
    return quarantine.entries(lambda rows: rows[STATE_COLUMN].is_valid())


def refuse_unknown(ids: Iterable[str], place: object) -> None:
    if unknown := sorted(ids):
        more = f" and {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        raise LakeLogicError(
            f"{place}: no quarantined row has the id '{unknown[0][:80]}'{more}. A run that reads an input "
            "again replaces its rows, so list or export them anew."
        )


def _is_reason(wanted: str, error: str) -> bool:
    """A rule by its whole name, and any other reason by how it starts."""
    if error.startswith(RULE_FAILED):
        return error.startswith(f"{RULE_FAILED}{wanted} (")
    return f"{error} ".lower().startswith((f"{wanted} ".lower(), f"{wanted}:".lower()))


def _is_source(wanted: str, name: str) -> bool:
    """A `*` stays within one part of the path, or it would match the folders above the project too."""
    pattern = wanted.lstrip("/")
    return (
        wanted == name
        or name.endswith(f"/{wanted}")
        or bool(pattern.strip("./") and PurePosixPath(name).match(pattern))
    )


def _moment(given: str | datetime.date) -> datetime.datetime:
    found = grammar.read_constant(str(given), TIMESTAMP)
    if not isinstance(found, datetime.datetime):
        raise LakeLogicError(
            f"'{given}' is not a date or a time. Write it as in 2024-03-04 or 2024-03-04T12:00Z."
        )
    return found.replace(tzinfo=datetime.UTC)
