"""Quarantined rows as people see them: listed without personal data, and exported to be corrected."""

from collections.abc import Collection, Sequence
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.names import matches
from lakelogic_dagster.operations.quarantine.privacy import (
    HIDDEN,
    discreet_name,
    discreet_rows,
    discreet_text,
)
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.loading import plan_without_data
from lakelogic_dagster.storage.quarantine.entries import RULE_FAILED, QuarantineEntry

_LEADING = (columns.ID_COLUMN, columns.ONE_TEXT)
_TRAILING = (columns.SOURCE_COLUMN, columns.ROW_COLUMN, columns.STATE_COLUMN, columns.RESOLUTION_COLUMN)


def paired(own: Collection[str], others: Collection[str]) -> dict[str, str]:
    """For a record's columns, those of a file that stand for them."""
    free = [name for name in others if name not in own]
    found = {name: name for name in own if name in others}
    for name in (name for name in own if name not in found):
        for other in matches(name, free)[:1]:
            found[name] = other
            free.remove(other)
    return found


def source_columns(contract: Contract) -> list[str]:
    """Those that the contract takes from its source, as far as it says."""
    if not contract.has_steps:
        return list(contract.without_generated(tuple(field.name for field in contract.fields)))
    plan = plan_without_data(contract)
    return list(dict.fromkeys([*plan.source_types, *(field.name for field in plan.absent)]))


def exported(
    contract: Contract, entries: Sequence[QuarantineEntry]
) -> tuple[list[str], list[dict[str, str | None]]]:
    """The columns' names and the rows. A required field that no record has gets a column to fill in."""
    names: dict[str, None] = {}
    rows = []
    for entry in entries:
        texts = entry.texts
        spelling = paired(texts, names)
        cells = {spelling.get(name, name): text for name, text in texts.items()}
        names |= dict.fromkeys(cells)
        own = (entry.source, str(entry.row) if entry.row else None, entry.state, entry.resolution)
        leading = dict(zip(_LEADING, (entry.id, "; ".join(entry.errors)), strict=True))
        rows.append(
            {**leading, **cells, **dict(zip(_TRAILING, own, strict=True)), columns.RAW_COLUMN: entry.raw}
        )
    required = (name for name in source_columns(contract) if name in contract.required_fields)
    absent = [name for name in required if not matches(name, names)]
    return list(dict.fromkeys([*_LEADING, *names, *absent, *_TRAILING, columns.RAW_COLUMN])), rows


def listed(contract: Contract, entries: Sequence[QuarantineEntry]) -> list[dict[str, Any]]:
    labelled = {name for entry in entries for name in (*entry.reading.labels, *entry.reading.masked)}
    personal = [*labelled, *(field.name for field in contract.fields if field.is_personal)]
    rows = [(_cells(contract, entry), entry.errors) for entry in entries]
    records = discreet_rows(contract, rows, personal)
    return [_listed(entry, record) for entry, record in zip(entries, records, strict=True)]


def _cells(contract: Contract, entry: QuarantineEntry) -> dict[str, str | None]:
    """A malformed record is one cell, without a name."""
    has_personal = any(field.is_personal for field in contract.fields) or bool(entry.reading.masked)
    # A step may move a personal value into any column, and an undeclared column may hold anything.
    plain = [] if contract.has_steps else [field.name for field in contract.fields if not field.is_personal]
    labels = entry.reading.labels

    def is_shown(name: str) -> bool:
        if entry.row is None:
            return False
        return not matches(name, labels) and (not has_personal or bool(matches(name, plain)))

    if entry.fault and not entry.correction:
        return {"": HIDDEN if has_personal or labels else entry.raw}
    return {name: text if is_shown(name) else HIDDEN for name, text in entry.texts.items()}


def _discreet_folder(part: str) -> str:
    column, equals, value = part.partition("=")
    return f"{column}={discreet_name(value)}" if equals else part


def _listed(entry: QuarantineEntry, cells: dict[str, Any]) -> dict[str, Any]:
    is_whole = entry.fault and not entry.correction
    record = cells[""] if is_whole else {discreet_name(name): text for name, text in cells.items()}
    return {
        "row_id": entry.id,
        "state": entry.state,
        "errors": [one if one.startswith(RULE_FAILED) else discreet_text(one) for one in entry.errors],
        "categories": entry.categories,
        "source": entry.source and "/".join(map(_discreet_folder, entry.source.split("/"))),
        "row": entry.row,
        "partition": entry.partition,
        "run_id": entry.run_id,
        "quarantined_at": entry.quarantined_at.isoformat(),
        "record": record,
        "corrected": list(entry.correction),
        "resolution": entry.resolution,
        "resolved_by": entry.resolved_by,
        "resolved_at": entry.resolved_at and entry.resolved_at.isoformat(),
    }
