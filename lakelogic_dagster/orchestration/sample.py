"""The newest quarantined rows as a table for the UI, without what may be personal."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import dagster as dg
from pydantic import Field

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.names import matches
from lakelogic_dagster.operations.quarantine.privacy import discreet_name, discreet_rows
from lakelogic_dagster.orchestration import markdown
from lakelogic_dagster.orchestration.memory import Note
from lakelogic_dagster.plan.model import Plan
from lakelogic_dagster.plan.quarantine import ERRORS_COLUMN, RAW_COLUMN, ROW_COLUMN, SOURCE_COLUMN
from lakelogic_dagster.plan.rulebook import Rulebook
from lakelogic_dagster.sources import raw_records
from lakelogic_dagster.storage.quarantine.stats import KINDS, Held, newest_rows
from lakelogic_dagster.storage.tables.table import Table

_COLUMNS, _CELL_LENGTH = 30, 80
_HEADING = re.compile(rf"{KINDS}|Rule failed: (.*?) \(")
_MISMATCH = re.compile(r"Type Mismatch: (.*?) cannot be cast")


class Privacy(Note):
    """What the latest batch showed to be personal. A plan without input knows nothing of tables upstream."""

    kind = "privacy"

    harmless: tuple[str, ...] = ()
    personal: tuple[str, ...] = ()
    labels: dict[str, dict[str, str]] = Field(default_factory=dict)
    has_personal_data: bool = False

    @classmethod
    def of(cls, contract: Contract, plan: Plan, harmless: Collection[str] | None) -> Self:
        """`harmless` has the only columns of a function's frame that are known not to be personal."""
        personal = [
            name
            for name in _own(plan.quarantine_schema)
            if name.lower() in plan.personal_columns
            or (harmless is not None and name.lower() not in harmless)
        ]
        return cls(
            harmless=tuple(field.name for field in contract.fields if field.name not in personal),
            personal=tuple(map(discreet_name, personal)),
            labels={discreet_name(name): dict(labels) for name, labels in plan.labels.items()},
            has_personal_data=plan.has_personal_data,
        )


def heading(reason: str, rules: Rulebook) -> str:
    if name := next((rule.name for rule in rules.rows if rule.reason == reason), None):
        return name
    found = _HEADING.match(reason)
    return (found[1] or found[0]) if found else reason


def sample(
    contract: Contract, rules: Rulebook, table: Table, held: Held, privacy: Privacy, most: int
) -> dg.MarkdownMetadataValue:
    own = _own(table.schema or {})
    declared = [one.name for one in contract.fields if not one.is_personal and one.name in privacy.harmless]
    shown = [name for name in declared if name in own][:_COLUMNS]
    rows = newest_rows(table, held, [RAW_COLUMN, *shown], most)
    personal = [*privacy.personal, *(one.name for one in contract.fields if one.is_personal)]
    # After a step, a cell as it was read may be that of another column.
    with_unread = not (contract.has_steps and (personal or privacy.has_personal_data))
    given = [(_cells(row, shown, with_unread=with_unread), row[ERRORS_COLUMN]) for row in rows]
    lines = [
        [
            _cut("; ".join(heading(reason, rules) for reason in row[ERRORS_COLUMN]), 2 * _CELL_LENGTH),
            *(_cut(value, _CELL_LENGTH) for value in cells.values()),
            f"{row[SOURCE_COLUMN].rpartition('/')[2]}:{row[ROW_COLUMN]}" if row[SOURCE_COLUMN] else "",
        ]
        for row, cells in zip(rows, discreet_rows(contract, given, personal), strict=True)
    ]
    note = f"The newest {len(rows):,} of {held.rows:,} active."
    if hidden := [discreet_name(name) for name in own if name not in declared]:
        note += f" Hidden, as they are personal or undeclared: {', '.join(hidden[:_COLUMNS])}."
    return markdown.table(["Reasons", *shown, "Record"], lines, note)


def _own(columns: Collection[str]) -> list[str]:
    return [name for name in columns if not name.startswith(("_lakelogic_", "_upstream_", "quarantine_"))]


def _cells(row: Mapping[str, Any], shown: Sequence[str], *, with_unread: bool) -> dict[str, Any]:
    """A field that failed its cast is null, so it is shown as it was read."""
    cells = {name: row[name] for name in shown}
    failed = [found[1] for found in map(_MISMATCH.match, row[ERRORS_COLUMN]) if found and found[1] in cells]
    if failed and with_unread and row[RAW_COLUMN]:
        record = raw_records.parsed(row[RAW_COLUMN])
        # A list or an object may have undeclared members.
        read = {name: value for name, value in record.items() if not isinstance(value, dict | list)}
        cells |= {name: read[found] for name in failed for found in matches(name, read)}
    return cells


def _cut(value: object, length: int) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= length else text[: length - 1] + "…"
