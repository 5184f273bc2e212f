"""What a run shows in Dagster: counts and names, and a sample of quarantined rows without personal data."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import dagster as dg

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.orchestration import markdown
from lakelogic_dagster.orchestration.columns import column_lineage, column_schema, quarantine_columns
from lakelogic_dagster.orchestration.layout import Layout
from lakelogic_dagster.plan.model import Plan
from lakelogic_dagster.plan.quarantine import ROW_COLUMN, SOURCE_COLUMN
from lakelogic_dagster.plan.rulebook import Rulebook
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.sources.delta import without_delivery
from lakelogic_dagster.storage.quarantine.stats import ERRORS, KINDS, Held, held_in, sample_of
from lakelogic_dagster.storage.tables.table import Table

_SAMPLE_COLUMNS, _CELL_LENGTH = 30, 80
_RAW = "_lakelogic_raw"
_HEADING = re.compile(rf"{KINDS}|Rule failed: (.*?) \(")


def good_metadata(
    contract: Contract, layout: Layout, report: Report, plan: Plan, table: Table
) -> dict[str, Any]:
    written = vars(report.write_counts) if report.write_counts else {}
    return {
        **_batch(report),
        **{f"{fate}_rows": rows for fate, rows in written.items()},
        "dagster/row_count": table.rows,
        "dagster/uri": str(table.target),
        "dagster/column_schema": column_schema(
            contract, layout.rules(contract), without_delivery(table.schema or {}), table.labels
        ),
        **column_lineage(contract, plan, layout.key_of),
        "strategy": report.strategy,
        "engine": report.engine,
    }


def quarantine_metadata(
    contract: Contract,
    layout: Layout,
    report: Report,
    plan: Plan,
    table: Table,
    harmless: Collection[str] | None,
) -> dict[str, Any]:
    held = held_in(table, remember=True)
    rules, most = layout.rules(contract), layout.options_of(contract).sample_rows
    # The UI keeps this order, so what an engineer on call wants comes first.
    metadata: dict[str, Any] = {}
    if held.since:
        metadata["active_since"] = dg.MetadataValue.timestamp(held.since)
        metadata["active_reasons"] = _reason_table(reasons_held(held, rules))
    if report.counts.quarantined and most:
        metadata["sample"] = _sample(table, report, plan, rules, most, harmless)
    return {
        **metadata,
        **_batch(report),
        "dagster/row_count": held.rows,
        "dagster/uri": str(table.target),
        "dagster/column_schema": quarantine_columns(contract, without_delivery(table.schema or {}), plan),
    }


def reasons_held(held: Held, rules: Rulebook) -> list[tuple[str, int]]:
    reasons: Counter[str] = Counter()
    for reason, rows in held.reasons.items():
        reasons[_heading(reason, rules)] += rows
    return sorted(reasons.items(), key=lambda pair: (-pair[1], pair[0]))


def records(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> dg.TableMetadataValue:
    """The UI shows its cells as text."""
    listed = [dict(zip(names, row, strict=True)) for row in rows]
    columns = [
        dg.TableColumn(name, "int" if isinstance(listed[0][name], int) else "string") for name in names
    ]
    return dg.MetadataValue.table([dg.TableRecord(row) for row in listed], dg.TableSchema(columns))


def _batch(report: Report) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        **{f"{name}_rows": count for name, count in vars(report.counts).items()},
        "quarantine_ratio": float(report.quarantine_ratio),
        "new_inputs": len(report.inputs),
    }
    if reasons := report.reasons():
        metadata["reasons"] = _reason_table(reasons)
    if report.ledger:
        keys = ("step", "rows_in", "added", "removed", "quarantined", "rows_out")
        metadata["ledger"] = records(keys, ([getattr(step, key) for key in keys] for step in report.ledger))
    return metadata


def _reason_table(reasons: list[tuple[str, int]]) -> dg.TableMetadataValue:
    """A narrow page cuts off the last column."""
    return records(["rows", "reason"], ((rows, reason) for reason, rows in reasons))


def _heading(reason: str, rules: Rulebook) -> str:
    if name := next((rule.name for rule in rules.rows if rule.reason == reason), None):
        return name
    found = _HEADING.match(reason)
    return (found[1] or found[0]) if found else reason


def _sample(
    table: Table, report: Report, plan: Plan, rules: Rulebook, most: int, harmless: Collection[str] | None
) -> dg.MarkdownMetadataValue:
    own = [
        name
        for name in plan.quarantine_schema
        if not name.startswith(("_lakelogic_", "_upstream_", "quarantine_"))
    ]
    hidden = [
        name
        for name in own
        if name.lower() in plan.personal_columns or (harmless is not None and name.lower() not in harmless)
    ]
    shown = [name for name in own if name not in hidden][:_SAMPLE_COLUMNS]
    # The record as it was read has the text that failed a cast, and everything else too.
    raw = [] if plan.has_personal_data or harmless is not None else [_RAW]
    rows = sample_of(
        table, report.run_id, [SOURCE_COLUMN, ROW_COLUMN, *shown, *raw], min(most, report.counts.quarantined)
    )

    def cells(row: dict[str, Any]) -> list[str]:
        place = f"{row[SOURCE_COLUMN].rpartition('/')[2]}:{row[ROW_COLUMN]}" if row[SOURCE_COLUMN] else ""
        reasons = "; ".join(_heading(reason, rules) for reason in row[ERRORS])
        is_unread = any(not reason.startswith("Rule failed") for reason in row[ERRORS])
        as_read = [_cut(row[name] if is_unread else None, 3 * _CELL_LENGTH) for name in raw]
        return [
            _cut(reasons, 2 * _CELL_LENGTH),
            *(_cut(row.get(name), _CELL_LENGTH) for name in shown),
            place,
            *as_read,
        ]

    note = f"{len(rows):,} of {report.counts.quarantined:,} from this run."
    if hidden:
        note += f" Hidden, as they may be personal: {', '.join(hidden[:_SAMPLE_COLUMNS])}."
    return markdown.table(["Reasons", *shown, "Record", *("As read" for _ in raw)], map(cells, rows), note)


def _cut(value: object, length: int) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= length else text[: length - 1] + "…"
