"""The rows that a gated run left in quarantine, and that no later load will take the place of."""

import pyarrow.compute as pc

from lakelogic_dagster.arrow_types import is_one_of
from lakelogic_dagster.plan.quarantine_columns import (
    ACTIVE,
    CORRECTION_COLUMN,
    ID_COLUMN,
    INPUT_COLUMN,
    SOURCE_COLUMN,
    STATE_COLUMN,
)
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN
from lakelogic_dagster.runtime.publish.source_pattern import source_reach
from lakelogic_dagster.storage.lake import Lake
from lakelogic_dagster.storage.planner.found_inputs import FoundInputs
from lakelogic_dagster.storage.planner.load_plan import LoadPlan
from lakelogic_dagster.storage.quarantine.edits import has_state
from lakelogic_dagster.storage.quarantine.table import QuarantineTable, all_of

_READ = (ID_COLUMN, INPUT_COLUMN, SOURCE_COLUMN, STATE_COLUMN, CORRECTION_COLUMN, DELIVERY_COLUMN)


def outdated_rows(quarantine: QuarantineTable, plan: LoadPlan, found: FoundInputs, lake: Lake) -> list[str]:
    """By id: those of a file that was withdrawn, and those that an edit failed which has been taken back."""
    files = [one for one in quarantine.table.data_files if one.has_unnumbered]
    request = plan.request
    ledger = plan.ledger
    if not files or request.contract.is_partitioned:
        return []
    rows = all_of(quarantine.read(_READ, files), _READ)
    is_undecided = pc.and_(has_state(rows, ACTIVE), rows[CORRECTION_COLUMN].is_null())
    rows = rows.filter(pc.and_(rows[DELIVERY_COLUMN].is_null(), is_undecided))
    dropped = {one.number for one in plan.drop}
    staying = (one for one in ledger.in_force if one.number not in dropped and one.parent is None)
    outdated = {one.id for one in staying if one.fingerprint == request.fingerprint and not one.is_due}
    # Format 1 had no fingerprints, and did not record every file that it loaded.
    if found.is_listing and all(one.fingerprint for one in ledger.in_force):
        known = {*(one.id for one in ledger.entries.values()), *(one.entry.id for one in plan.read)}
        waiting, would_find = {one.name for one, _ in found.passed_over}, source_reach(request.contract, lake)
        for one in rows.group_by([INPUT_COLUMN, SOURCE_COLUMN]).aggregate([]).to_pylist():
            source = one[SOURCE_COLUMN]
            if one[INPUT_COLUMN] not in known and source and source not in waiting and would_find(source):
                outdated.add(one[INPUT_COLUMN])
    return list(rows[ID_COLUMN].filter(is_one_of(rows[INPUT_COLUMN], outdated)).to_pylist())
