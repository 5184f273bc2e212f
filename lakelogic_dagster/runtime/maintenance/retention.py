"""Deleting the rows of a quarantine that are past `quarantine.retention`."""

import datetime
import functools
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.arrow_types import is_one_of
from lakelogic_dagster.contract.values.durations import duration
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.load_modes import mode_of
from lakelogic_dagster.runtime.run import Run
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.commit.rewrite import RowRewrite
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.quarantine import edits
from lakelogic_dagster.storage.staging import staging_for
from lakelogic_dagster.storage.tables.file_queries import FileQueries

_READ = (columns.TIME_COLUMN, columns.STATE_COLUMN, columns.SOURCE_COLUMN, columns.CORRECTION_COLUMN)


def _expired(before: datetime.datetime, present: Collection[str], rows: pa.Table) -> pa.Array:
    """A correction or a discard stays while its input does, or reading that again would undo it."""
    times = rows[columns.TIME_COLUMN]
    is_decided = edits.has_state(rows, columns.DISCARDED)
    if columns.CORRECTION_COLUMN in rows.column_names:
        is_decided = pc.or_(is_decided, rows[columns.CORRECTION_COLUMN].is_valid())
    is_needed = pc.and_(is_decided, is_one_of(rows[columns.SOURCE_COLUMN], present))
    return pc.and_not(pc.less(times.cast(pa.timestamp("us")), before), is_needed)


def _without_expired(before: datetime.datetime, present: Collection[str], rows: pa.Table) -> pa.Table:
    return rows.filter(pc.invert(_expired(before, present, rows)))


def expire_quarantine(run: Run, targets: Targets, retention: str) -> int:
    """Returns how many rows went. The table's ledger records that too."""
    committer = Committer(run.contract, mode_of(run.contract), targets)
    quarantine, before = committer.quarantine, run.stamp.now - duration(retention)
    assert quarantine is not None
    # A run that has a partition, or one file, has not looked for the others.
    is_listing = run.inputs.is_listing and not run.partition
    loaded = (one.name for one in committer.scope.stored.in_force if not is_listing)
    present = {*loaded, *(one.name for one in run.inputs.with_passed_over)}
    files = quarantine.table.data_files
    counts = [pc.sum(_expired(before, present, rows)).as_py() or 0 for rows in quarantine.read(_READ, files)]
    if sum(counts):
        with staging_for(targets.good) as staging:
            rewrite = RowRewrite(committer, FileQueries(run.engine, staging.scratch))
            due = [file for file, count in zip(files, counts, strict=True) if count]
            edit = functools.partial(_without_expired, before, present)
            rewrite.quarantine_files(due, edit, quarantine.table.schema or {})
            rewrite.commit(
                run.operation("retention", f"quarantine.retention is {retention}", rows=sum(counts))
            )
    return sum(counts)
