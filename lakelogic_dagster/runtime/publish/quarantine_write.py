"""From a load plan and its staged rows to what a commit does to the quarantine."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import BOOLEAN, INT64, TEXT, Schema
from lakelogic_dagster.locations import LocalLocation
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.quarantine_columns import (
    ACTIVE,
    CORRECTION_COLUMN,
    DISCARDED,
    ID_COLUMN,
    STATE_COLUMN,
)
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN
from lakelogic_dagster.plan.writes import change_log_columns as log
from lakelogic_dagster.plan.writes import deduplication
from lakelogic_dagster.plan.writes.stored_rows import StoredRows
from lakelogic_dagster.runtime.publish.keyed.change_log_view import ChangeLogView
from lakelogic_dagster.runtime.publish.staged_write import StagedFiles, StagedWrite
from lakelogic_dagster.storage.commit.scope import TableScope
from lakelogic_dagster.storage.ledger.ledger import THIS_COMMIT
from lakelogic_dagster.storage.planner.load_plan import LoadPlan
from lakelogic_dagster.storage.quarantine import edits, record_identity
from lakelogic_dagster.storage.quarantine.edits import LoadEdit, NewRows, Pending
from lakelogic_dagster.storage.quarantine.table import (
    QuarantineTable,
    QuarantineWrite,
    all_of,
    only_ids,
    own_columns,
)
from lakelogic_dagster.storage.tables.delivery_numbers import DeliveryNumbers, Renumbering
from lakelogic_dagster.storage.tables.file_queries import FileQueries
from lakelogic_dagster.storage.tables.file_rows import FileRows, rows_of_files

_DUPLICATE = "removed as a duplicate of a row that wins"
_IS_SET_ASIDE = "is_set_aside"
_PLACE = (columns.SOURCE_COLUMN, columns.ROW_COLUMN, columns.PART_COLUMN)
Values = Mapping[str, Mapping[str, object]]


class QuarantineChanges:
    """Works out what one load does to the quarantine."""

    def __init__(
        self, quarantine: QuarantineTable, scope: TableScope, plan: LoadPlan, queries: FileQueries
    ) -> None:
        self._quarantine, self._scope, self._plan, self._queries = quarantine, scope, plan, queries
        self._request = plan.request
        # Whether a duplicate is active again.
        self.revives = False

    def _edit(self, *, drops: bool) -> LoadEdit:
        plan, scope = self._plan, self._scope
        loads = [one for one in plan.read if one.entry.parent is None]
        takes_all = bool(
            plan.replaces_all or plan.superseded or any(one.delivery.input.is_snapshot for one in loads)
        )
        inputs = {name: one.entry.digest for one in loads for name in (one.entry.name, *one.names)}
        edit = LoadEdit(self._request.run_id, self._request.now)
        if loads or plan.replaces_all:
            edit = replace(edit, pending=Pending(inputs, scope.partition, takes_all))
        if not drops:
            return edit
        return replace(
            edit,
            dropped=DeliveryNumbers(one.number for one in (*plan.drop, *plan.superseded)),
            drops_all=plan.replaces_all and not scope.partition,
            rereads=any(not one.is_new for one in loads),
        )

    def published(self, staged: StagedWrite, changes: ChangeLogView | None) -> QuarantineWrite:
        plan, scope, files = self._plan, self._scope, staged.quarantined
        back = [one for one in plan.ledger.entries.values() if one.ended == THIS_COMMIT]
        edit = replace(
            self._edit(drops=True),
            number=plan.first_number if plan.read else None,
            renames=plan.renames,
            taken_back=DeliveryNumbers(one.number for one in back),
            dropped_ids=plan.outdated_rows,
            undone_replays=[one.run for one in back if one.parent],
        )
        if plan.repeated and files.paths:
            # Where rows are matched by key, a record that a rewritten file has again is the same row.
            repeats = record_identity.record_of(self._own(files, record_identity.COMPARED)).combine_chunks()
            edit = replace(
                edit, repeated=DeliveryNumbers(one.number for one in plan.repeated), repeats=repeats
            )
        files, edit = self._with_decisions(files, edit)
        if changes and scope.has_claims:
            files, edit = self._with_duplicates(files, edit, changes)
        return self._write(files, edit)

    def gated(self, staged: StagedWrite) -> QuarantineWrite:
        """The table stays as it is, so its deliveries keep their rows, unless every run reads them anew."""
        request, plan = self._request, self._plan
        replaces = request.rereads and not request.full_refresh and any(staged.records)
        files, edit = self._with_decisions(
            replace(staged.quarantined, paths=staged.bad), self._edit(drops=replaces)
        )
        if not any(staged.records):
            edit = replace(edit, pending=None)
        rows = files.rows
        staying = DeliveryNumbers(one.number for one in (*plan.drop, *plan.superseded, *plan.repeated))
        if files.paths and staying and not replaces:
            new = record_identity.without_equals(
                self._own(files, record_identity.COMPARED), self._active(staying)
            )
            # Under other masking, a record is known only by its place.
            edited = DeliveryNumbers(
                one.number for one in plan.drop if one.fingerprint != request.fingerprint
            )
            if edited:
                placed = (
                    record_identity.joined(*(one[name] for name in _PLACE))
                    for one in (new, self._active(edited))
                )
                new = new.filter(
                    pc.or_(record_identity.is_made(new), pc.invert(record_identity.is_among(*placed)))
                )
            ids = new[ID_COLUMN]
            rows = [replace(one, edits=(functools.partial(only_ids, ids.combine_chunks()),)) for one in rows]
        return self._write(
            replace(files, paths=self._queries.rewritten(rows, files.schema, Renumbering(None))), edit
        )

    def _write(self, files: StagedFiles, edit: LoadEdit) -> QuarantineWrite:
        is_overwritten = self._request.contract.strategy == "overwrite" and self._request.rereads
        clears = is_overwritten and edit.drops_all and self._quarantine.decided is None
        return QuarantineWrite(edit, files.paths, files.schema, clears=clears)

    def _own(self, files: StagedFiles, wanted: Sequence[str]) -> pa.Table:
        return all_of((own_columns(LocalLocation(path), wanted) for path in files.paths), wanted)

    def _active(self, numbers: DeliveryNumbers) -> pa.Table:
        """Under the names that their sources have now."""
        wanted = (*record_identity.COMPARED, STATE_COLUMN, DELIVERY_COLUMN)
        files = [one for one in self._quarantine.table.data_files if numbers.may_be_in(one)]
        rows = all_of((numbers.only(one) for one in self._quarantine.read(wanted, files)), wanted)
        return edits.renamed(rows.filter(edits.has_state(rows, ACTIVE)), self._plan.renames)

    def _with_decisions(self, files: StagedFiles, edit: LoadEdit) -> tuple[StagedFiles, LoadEdit]:
        """Discarded records never reach a plan, but the rows that a query made of others do."""
        quarantine = self._quarantine
        if quarantine.decided is None or edit.pending is None:
            return files, edit
        new = self._own(files, (*record_identity.COMPARED, CORRECTION_COLUMN))
        corrected = record_identity.record_of(new.filter(new[CORRECTION_COLUMN].is_valid()))
        edit = replace(edit, new=NewRows(new[ID_COLUMN].combine_chunks(), corrected.combine_chunks()))
        if not pc.any(record_identity.is_made(new)).as_py():
            return files, edit
        wanted = (*record_identity.COMPARED, STATE_COLUMN)
        having = [
            one for one in quarantine.table.data_files if DISCARDED in quarantine.values_in(one, STATE_COLUMN)
        ]
        discarded = all_of(
            (one.filter(edits.has_state(one, DISCARDED)) for one in quarantine.read(wanted, having)), wanted
        )
        ids = new.filter(pc.invert(record_identity.were_discarded(new, discarded)))[
            ID_COLUMN
        ].combine_chunks()
        if len(ids) == new.num_rows:
            return files, edit
        return replace(
            files, paths=self._queries.rewritten(files.rows, files.schema, functools.partial(only_ids, ids))
        ), edit

    def _with_duplicates(
        self, files: StagedFiles, edit: LoadEdit, changes: ChangeLogView
    ) -> tuple[StagedFiles, LoadEdit]:
        """A bad row that loses a deduplication is not active, for as long as it does."""
        table, queries = self._quarantine.table, self._queries
        reranked = DeliveryNumbers(number for number in changes.reranked if number != log.ADOPTED)
        stored = rows_of_files(table, filter(reranked.may_be_in, table.data_files))
        stored = [replace(one, edits=(reranked.only,)) for one in stored]
        values = self._misplaced(stored, changes, are_new=False)
        own = self._misplaced(files.rows, changes, are_new=True)
        self.revives = any(one[STATE_COLUMN] == ACTIVE for one in values.values())
        schema: Schema = {**files.schema, **columns.RESOLVED} if values or own else files.schema
        paths: Sequence[Path] = files.paths
        if own:
            paths = queries.rewritten(
                files.rows, schema, functools.partial(edits.with_values_by_id, values=own)
            )
        return StagedFiles(paths, schema), replace(
            edit, flips=values, flipped=reranked if values else DeliveryNumbers(())
        )

    def _misplaced(self, files: Sequence[FileRows], changes: ChangeLogView, *, are_new: bool) -> Values:
        if not files:
            return {}
        schema = {
            **{
                ID_COLUMN: TEXT,
                STATE_COLUMN: TEXT,
                columns.REPROCESSED_COLUMN: BOOLEAN,
                _IS_SET_ASIDE: BOOLEAN,
            },
            **{
                DELIVERY_COLUMN: INT64,
                columns.ROW_COLUMN: INT64,
                columns.PART_COLUMN: TEXT,
                log.ROW: INT64,
                log.PART: TEXT,
            },
            **log.PLACED,
        }
        rows = [replace(one, edits=(*one.edits, _as_claimed, changes.timeline)) for one in files]
        relation = deduplication.misplaced(StoredRows(schema), ID_COLUMN, _IS_SET_ASIDE, are_new=are_new)
        stamp = {
            columns.RESOLVED_AT_COLUMN: self._request.now,
            columns.RESOLVED_BY_COLUMN: self._request.run_id,
        }
        lost = {STATE_COLUMN: columns.RELEASED, columns.RESOLUTION_COLUMN: _DUPLICATE, **stamp}
        found = self._queries.fetched(self._queries.across(relation, rows, schema, changes.losers.of_load))
        return {row_id: lost if is_lost else edits.REACTIVATED for row_id, is_lost in found}


def _as_claimed(rows: pa.Table) -> pa.Table:
    rows = rows.filter(edits.is_open(rows))
    own = {
        log.ROW: rows[columns.ROW_COLUMN],
        log.PART: rows[columns.PART_COLUMN],
        _IS_SET_ASIDE: edits.is_duplicate(rows),
    }
    return pa.table({**dict(zip(rows.column_names, rows.columns, strict=True)), **own})
