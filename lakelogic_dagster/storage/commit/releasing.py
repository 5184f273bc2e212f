"""The commits of a replay or a discard.

A replay first marks its entries as leaving, then commits their good rows with the same marker, and then
releases them. Whoever finds entries that are leaving asks the good table whether they have left.
"""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.plan.quarantine import ACTIVE, INPUT_COLUMN
from lakelogic_dagster.sources.delta import Labels
from lakelogic_dagster.storage.commit.committer import Committer, Rewrite
from lakelogic_dagster.storage.guard import OvertakenError
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.quarantine.entries import Entry
from lakelogic_dagster.storage.quarantine.entry_edits import Changes
from lakelogic_dagster.storage.quarantine.table import QuarantineTable
from lakelogic_dagster.storage.quarantine.view import REPLAYED
from lakelogic_dagster.storage.staging import Staging, staging_for


@dataclass(frozen=True)
class GoodRows:
    staging: Staging
    schema: Schema
    labels: Labels
    rewrite: Rewrite | None


def entries_of(publisher: Committer, inputs: Collection[str]) -> list[Entry]:
    wanted = pa.array(inputs, pa.large_string())
    return (
        list(publisher.held.entries(lambda rows: pc.is_in(rows[INPUT_COLUMN], wanted)))
        if publisher.held
        else []
    )


def still_active(publisher: Committer, entries: Sequence[Entry], ids: Collection[str]) -> list[Entry]:
    found = [entry for entry in entries if entry.id in ids and entry.state == ACTIVE]
    if len(found) < len(ids):
        raise OvertakenError(publisher.table.path)
    return found


def commit(
    publisher: Committer,
    targets: Targets,
    changes: Changes,
    added: pa.Table | None,
    rows: GoodRows | None,
    run_id: str,
) -> None:
    """Fails unless both tables are as the publisher found them."""
    seen, removed = publisher.held, rows.rewrite.removed if rows and rows.rewrite else ()
    assert seen is not None
    schema = rows.schema if rows else seen.table.schema or {}
    with staging_for(targets.quarantine) as own, publisher.turn(schema, run_id, own.scratch, removed) as turn:
        held = turn.held
        if held is None or held.table.marker != seen.table.marker:
            raise OvertakenError(targets.quarantine)
        awaits = turn.marker if rows and not turn.is_locked else None
        held.decide(
            changes,
            added,
            marker=turn.marker,
            is_final=not rows,
            awaits=awaits,
            run_id=run_id,
            scratch=own.scratch,
        )
        if not rows:
            return
        publisher.add(
            turn,
            rows.staging,
            schema=rows.schema,
            labels=rows.labels,
            rewrite=rows.rewrite,
            run_id=run_id,
            transactions={REPLAYED: turn.marker},
        )
        # The replay has happened. If this fails, the next commit to the quarantine does it.
        with contextlib.suppress(StorageError):
            if (latest := QuarantineTable(targets)).decided == turn.marker:
                latest.settle(run_id, own.scratch)


def settle(targets: Targets, run_id: str) -> None:
    """Store what a replay that died after its good commit has done."""
    if (held := QuarantineTable(targets)).is_unsettled and held.has_landed:
        with staging_for(targets.quarantine) as own, targets.good.lock():
            held.settle(run_id, own.scratch)
