"""A contract's quarantine, from Python."""

import builtins
import datetime
import functools
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.engines.registry import create_engine
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.operations.quarantine import admission, sheets, views
from lakelogic_dagster.operations.quarantine.corrections import Corrections, CorrectionsLike, read_corrections
from lakelogic_dagster.operations.quarantine.replay import OnCommit, Replay
from lakelogic_dagster.operations.quarantine.report import ReplayReport
from lakelogic_dagster.operations.quarantine.selection import Filters, Selection, everything
from lakelogic_dagster.plan import quarantine as columns
from lakelogic_dagster.plan.project import Project
from lakelogic_dagster.plan.shape import RunStamp
from lakelogic_dagster.runtime.inputs import find_inputs
from lakelogic_dagster.runtime.links import find_links
from lakelogic_dagster.runtime.runner import current_user
from lakelogic_dagster.sources.databases import ConnectDuckDB
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.storage.commit import releasing
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.lake import Lake, Targets
from lakelogic_dagster.storage.quarantine.entries import Entry
from lakelogic_dagster.storage.quarantine.entry_edits import Changes
from lakelogic_dagster.storage.quarantine.table import QuarantineTable


@dataclass(frozen=True)
class Quarantine:
    """Every method takes the filters `row_ids`, `rule`, `category`, `source`, `run_id`, `partition` and
    `before`."""

    _contract: Contract
    _project: Project
    _lake: Lake
    # A name, or an engine that its caller has set up.
    _engine: str | Engine
    _target: str | os.PathLike[str] | None = None
    _run_id: str | None = None
    _connect_duckdb: ConnectDuckDB | None = None
    _on_commit: OnCommit = lambda partition, outcome: None

    def __repr__(self) -> str:
        return f"<Quarantine of {self._contract.name}>"

    def of_target(self, materialize_target: str | os.PathLike[str]) -> "Quarantine":
        """The quarantine of a table that was published with `materialize_target`."""
        return replace(self, _target=materialize_target)

    def list(
        self, *, state: str = columns.ACTIVE, **filters: Unpack[Filters]
    ) -> builtins.list[dict[str, Any]]:
        """A JSON-ready dict for each row. Personal values are hidden."""
        targets = self._targets()
        with targets.turn():
            entries = Selection.of(filters).entries(_existing(targets), state)
        return [views.listed(self._contract, entry) for entry in entries]

    def export(
        self, path: str | os.PathLike[str], *, state: str = columns.ACTIVE, **filters: Unpack[Filters]
    ) -> int:
        """Save the records as .csv, .xlsx, .parquet or .jsonl, to be corrected. Returns how many."""
        targets = self._targets()
        with targets.turn():
            entries = Selection.of(filters).entries(_existing(targets), state)
        sheets.write(Path(path), *views.exported(self._contract, entries))
        return len(entries)

    def replay(
        self,
        corrections: CorrectionsLike | None = None,
        *,
        dry_run: bool = False,
        force: bool = False,
        **filters: Unpack[Filters],
    ) -> ReplayReport:
        """Run active rows through the contract as it is now, and publish those that pass.

        With `corrections`, only the rows that they name. `force` publishes rows that may repeat or predate
        a stored one, and leaves out dataset rules.
        """
        report = ReplayReport(self._contract.name, self._run_id or str(uuid.uuid4()), dry_run)
        targets, selection = self._targets(), Selection.of(filters)
        with targets.turn():
            if not dry_run:
                releasing.settle(targets, report.run_id)
            held = _existing(targets)
            entries, given = selection.entries(held), Corrections()
            if corrections is not None:
                given = read_corrections(corrections, self._contract, everything(held), self._lake)
                entries = [entry for entry in entries if entry.id in given.ids]
            report.not_active = given.settled
            if entries:
                self._replay(targets, entries, given, force, report)
        return report

    def _replay(
        self,
        targets: Targets,
        entries: Sequence[Entry],
        given: Corrections,
        force: bool,
        report: ReplayReport,
    ) -> None:
        contract = _applying(targets.redirected or self._contract, entries)
        engine = create_engine(self._engine) if isinstance(self._engine, str) else self._engine
        links, stamp = (
            find_links(contract, self._project, self._lake),
            RunStamp(report.run_id, current_user()),
        )
        replay = Replay(contract, engine, targets, links, given, stamp, force, self._on_commit, report)
        corrected = {entry.id: given.applied(contract, entry)[0] for entry in entries}
        for key, ids in admission.by_partition(contract, [*corrected.values()], Guide.of(contract)).items():
            replay.run(key, ids, {corrected[one].input for one in ids}, self._finder(key))

    def discard(self, reason: str, *, all_rows: bool = False, **filters: Unpack[Filters]) -> int:
        """Give up on active rows for good, and record why. Returns how many."""
        selection, run_id = Selection.of(filters), self._run_id or str(uuid.uuid4())
        if not reason.strip():
            raise LakeLogicError("a discard records why. Give a reason.")
        if (selection == Selection()) != all_rows:
            raise LakeLogicError("a discard is for good. Give filters, or else ask for all rows.")
        targets = self._targets()
        values = {
            columns.STATE_COLUMN: columns.DISCARDED,
            columns.RESOLUTION_COLUMN: reason.strip(),
            columns.RESOLVED_AT_COLUMN: datetime.datetime.now(datetime.UTC),
            columns.RESOLVED_BY_COLUMN: run_id,
        }
        with targets.turn():
            releasing.settle(targets, run_id)
            if not (entries := selection.entries(_existing(targets))):
                return 0
            publisher = Committer(_applying(targets.redirected or self._contract, entries), targets)
            ids, inputs = {entry.id for entry in entries}, {entry.input for entry in entries}
            releasing.still_active(publisher, releasing.entries_of(publisher, inputs), ids)
            releasing.commit(publisher, targets, Changes(dict.fromkeys(ids, values)), None, None, run_id)
            for partition in dict.fromkeys(entry.partition for entry in entries):
                self._on_commit(partition, None)
        return len(entries)

    def _targets(self) -> Targets:
        if not self._contract.quarantine.enabled:
            raise LakeLogicError(f"{self._contract.name} has no quarantine, as quarantine.enabled is false.")
        return self._lake.targets(self._contract, self._target)

    def _finder(self, partition: str | None) -> Callable[[str | None], Sequence[Input]]:
        window = (
            self._contract.source.window(partition) if partition and self._contract.partitioning else None
        )
        places = (self._contract, self._project, self._lake)
        return functools.cache(
            functools.partial(find_inputs, *places, connect_duckdb=self._connect_duckdb, partition=window)
        )


def _applying(contract: Contract, entries: Sequence[Entry]) -> Contract:
    """A decorated asset can give a contract partitions that its file says nothing of."""
    is_keyed = not contract.is_partitioned and any(entry.partition for entry in entries)
    return contract.partitioned_by_key() if is_keyed else contract


def _existing(targets: Targets) -> QuarantineTable:
    if (held := QuarantineTable(targets)).table.schema is None:
        raise LakeLogicError(
            f"{targets.quarantine}: there is no quarantine here. Check the lake, or publish a run first."
        )
    return held
