"""What a table, its change log and its quarantine have of some rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.names import matches
from lakelogic_dagster.operations.open_project import OpenProject
from lakelogic_dagster.operations.quarantine.privacy import discreet_text
from lakelogic_dagster.operations.why.fates import DELETED, FILTERED, PUBLISHED, QUARANTINED, REPLACED, Fate
from lakelogic_dagster.operations.why.matching import Match
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN
from lakelogic_dagster.plan.writes import change_log_columns as log
from lakelogic_dagster.plan.writes import stored_rows
from lakelogic_dagster.plan.writes.incremental import deduplications
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.ledger import change_log, manifests
from lakelogic_dagster.storage.ledger.ledger import Ledger
from lakelogic_dagster.storage.quarantine.entries import RULE_FAILED, reason_name
from lakelogic_dagster.storage.tables.table import Table

Row = Mapping[str, Any]
# The rows of so many keys are followed to what replaced them.
_MOST_KEYS = 20


def stored_fates(project: OpenProject, contract: Contract, match: Match, in_source: Match) -> Iterator[Fate]:
    targets = project.targets(contract)
    with targets.exclusive(), writing(targets.good.place):
        table = targets.good.open()
        ledger, published = manifests.read(table), _rows(table, match)
        if ledger.log_files:
            yield from _of_change_log(contract, table, ledger, match, published)
        else:
            only = ledger.in_force[0].number if len(ledger.in_force) == 1 else None
            yield from (Fate(PUBLISHED, _name(ledger, row.get(DELIVERY_COLUMN, only))) for row in published)
        if contract.quarantine.enabled:
            # A row that failed before a step has its columns under the source's names.
            either = replace(match, columns=sorted({*match.columns, *in_source.columns}))
            yield from map(_of_quarantine, _rows(targets.quarantine.open(), either))


def _rows(table: Table, match: Match) -> list[dict[str, Any]]:
    files = table.data_files if match.columns else ()
    return [row for file in files for row in match.in_file(table.file(file.name), file.partition)]


def _name(ledger: Ledger, number: int | None) -> str | None:
    return ledger.entries[number].name if number in ledger.entries and number is not None else None


def _of_quarantine(row: Row) -> Fate:
    state, errors = row[columns.STATE_COLUMN], row[columns.ERRORS_COLUMN]
    reasons = "; ".join(
        reason_name(one) if one.startswith(RULE_FAILED) else discreet_text(one) for one in errors
    )
    place = row[columns.SOURCE_COLUMN], row[columns.ROW_COLUMN]
    if state == columns.ACTIVE:
        return Fate(QUARANTINED, *place, f"{reasons} (row id {row[columns.ID_COLUMN]})")
    if state == columns.RELEASED and row[columns.REPROCESSED_COLUMN] is False:
        return Fate(FILTERED, *place, "as a duplicate")
    return Fate(
        state, *place, f"{reasons}; {discreet_text(row.get(columns.RESOLUTION_COLUMN) or '')}".rstrip("; ")
    )


def _of_change_log(
    contract: Contract, table: Table, ledger: Ledger, match: Match, published: Sequence[Row]
) -> Iterator[Fate]:
    """A row of the log stands if the table has its values. Of equal ones, that is the last."""
    schema = table.schema or {}
    files = [
        change_log.rows_of(table.target, one).place for one in ledger.log_files.values() if one.kind == "rows"
    ]
    ranks = {one.number: rank for rank, one in enumerate(ledger.in_order(ledger.in_force))}
    written = (
        contract.business_key
        if contract.is_keyed
        else deduplications(contract)[0].on
        if deduplications(contract)
        else ()
    )
    key = [found for name in written for found in matches(name, schema)[:1]]
    content = [name for name in stored_rows.content_columns(contract, schema) if name != DELIVERY_COLUMN]

    def logged(by: Match) -> list[Row]:
        rows = (row for file in files if by.columns for row in by.in_file(file) if row.get(log.KIND) is None)
        return sorted(rows, key=lambda row: (ranks.get(row[DELIVERY_COLUMN], -1), row[log.ROW] or 0))

    def fate(state: str, row: Row, detail: str = "") -> Fate:
        return Fate(state, _name(ledger, row[DELIVERY_COLUMN]), row[log.ROW], detail)

    def values(row: Row, names: Sequence[str]) -> str:
        return repr([row.get(name) for name in names])

    own = logged(match)
    # What replaced a row may lack the value, but has its key.
    firsts = {str(row[key[0]]) for row in own[:_MOST_KEYS]} if key and key[0] not in match.columns else ()
    by_key = [Match(one, key[:1], schema[key[0]], is_personal=False) for one in firsts]
    others = [*own, *(row for by in by_key for row in logged(by))]
    current = [
        row
        for row in (*published, *(row for by in by_key for row in _rows(table, by)))
        if _stands(contract, row)
    ]
    standing = {values(row, content) for row in current}
    winners = {values(row, key or content): row for row in others if values(row, content) in standing}
    deleting = {values(row, key): row for row in others if _is_delete(contract, row)}
    for row in own:
        winner, deleter = winners.get(values(row, key or content)), deleting.get(values(row, key))
        if winner == row:
            yield fate(PUBLISHED, row)
        elif _is_delete(contract, row):
            yield fate(DELETED, row, "it is the delete")
        elif winner and contract.is_keyed:
            is_version = any(values(row, content) == values(one, content) for one in published)
            kept = ", and kept as an earlier version" * (is_version and values(row, content) not in standing)
            yield fate(REPLACED, row, f"by {fate(PUBLISHED, winner).place}{kept}")
        elif contract.is_keyed:
            yield fate(
                DELETED,
                row,
                f"by {fate(DELETED, deleter).place}" if deleter else "its key has left the source",
            )
        else:
            yield fate(
                FILTERED,
                row,
                f"as a duplicate of {fate(PUBLISHED, winner).place}" if winner else "as a duplicate",
            )
    # Another tool may have written them.
    known = {values(row, content) for row in own}
    yield from (
        Fate(PUBLISHED) for row in published if values(row, content) not in known and _stands(contract, row)
    )


def _stands(contract: Contract, row: Row) -> bool:
    how = contract.materialization
    is_deleted = how.soft_delete_column and row.get(how.soft_delete_column) == how.soft_delete_value
    return not is_deleted and (contract.strategy != "scd2" or bool(row.get(how.scd2.current_flag_field)))


def _is_delete(contract: Contract, row: Row) -> bool:
    source = contract.source
    return bool(source.cdc_op_field) and str(row.get(source.cdc_op_field or "")) in source.cdc_delete_values
