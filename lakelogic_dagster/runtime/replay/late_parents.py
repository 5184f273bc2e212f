"""Judging again the rows that wait only for a parent, whenever a link has changed."""

import contextlib
import datetime
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.arrow_types import is_one_of
from lakelogic_dagster.errors import GateError, StorageError
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN
from lakelogic_dagster.runtime.links import state_of
from lakelogic_dagster.runtime.replay import eligibility
from lakelogic_dagster.runtime.replay.replay import Replay
from lakelogic_dagster.runtime.replay.report import ReplayReport
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.runtime.run import Run
from lakelogic_dagster.sources.inputs import Input, short_digest
from lakelogic_dagster.storage.errors import CommitConflictError
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.ledger.ledger import Ledger
from lakelogic_dagster.storage.quarantine import edits
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry
from lakelogic_dagster.storage.quarantine.table import QuarantineTable
from lakelogic_dagster.storage.staging import staging_for

# What the rows were last judged by. Without it they are only judged once more.
_NOTE = "parents"


def release_waiting(
    run: Run, targets: Targets, rules: Sequence[PlannedRowRule], ledger: Ledger, report: Report
) -> Report:
    contract, note = run.contract, targets.quarantine.own_folder / _NOTE
    state = short_digest(state_of(run.links), str(ledger.facts.revivals), *(rule.reason for rule in rules))
    with contextlib.suppress(OSError):
        if note.read_bytes().decode() == state:
            return report
    done, problems = ReplayReport(contract.name, report.run_id), []
    replay = Replay(contract, run.engine, targets, run.stamp, done, run.links, only_if_released=True)

    def find(path: str | None) -> Sequence[Input]:
        upstream = run.inputs.upstream
        return [upstream.all_rows()] if upstream else run.inputs.with_passed_over

    try:
        waiting = _waiting(QuarantineTable(targets.quarantine), rules, run.stamp.now)
        for key, entries in eligibility.by_partition(contract, waiting, run.read_options).items():
            with targets.good.lock("partitions"):
                replay.run(key, entries, find)
    except (GateError, CommitConflictError) as error:
        problems.append(f"Rows that waited for a parent could not be published: {error}")
    problems += [
        f"{count:,} rows that wait for a parent were not checked again: {why}"
        for why, count in done.obstacles.items()
    ]
    if not problems:
        with contextlib.suppress(OSError, StorageError), staging_for(targets.quarantine) as staging:
            (file := staging.scratch / _NOTE).write_text(state)
            note.move_here(file)
    released = f"Released from quarantine, as a link now has the parent: {done.released:,}."
    notes = (*report.notes, *[released] * bool(done.released))
    return replace(
        report, notes=notes, released=done.released, problems=(*(report.problems or ()), *problems)
    )


def _waiting(
    quarantine: QuarantineTable, rules: Sequence[PlannedRowRule], now: datetime.datetime
) -> list[QuarantineEntry]:
    """But for those of this run, which has judged them by the same links."""
    reasons = {rule.reason for rule in rules}

    def may_wait(rows: pa.Table) -> pa.Array:
        errors = rows[columns.ERRORS_COLUMN]
        is_first = is_one_of(pc.list_element(errors, 0), reasons)
        return pc.and_(
            pc.and_(edits.has_state(rows, columns.ACTIVE), rows[DELIVERY_COLUMN].is_valid()), is_first
        )

    began = now.replace(tzinfo=datetime.UTC)
    return [
        one
        for one in quarantine.entries(may_wait)
        if reasons.issuperset(one.errors) and one.quarantined_at != began
    ]
