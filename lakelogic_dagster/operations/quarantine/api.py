"""A contract's quarantine, from Python."""

import builtins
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
from lakelogic_dagster.operations.open_project import as_stored
from lakelogic_dagster.operations.quarantine import edit_files, views
from lakelogic_dagster.operations.quarantine.corrections import CorrectionsLike, read_corrections
from lakelogic_dagster.operations.quarantine.selection import Filters, Selection, everything
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.project import ContractProject
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.plan.source_shape import RunStamp
from lakelogic_dagster.runtime.database_copy import publish_copies
from lakelogic_dagster.runtime.inputs import find_inputs
from lakelogic_dagster.runtime.links import find_links
from lakelogic_dagster.runtime.replay import eligibility
from lakelogic_dagster.runtime.replay.corrections import Corrections
from lakelogic_dagster.runtime.replay.replay import OnCommit, Replay, recover
from lakelogic_dagster.runtime.replay.report import ReplayReport
from lakelogic_dagster.runtime.run import current_user
from lakelogic_dagster.sources.databases import ConnectDuckDB
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.storage.lake import Lake, Targets
from lakelogic_dagster.storage.ledger import manifests
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry
from lakelogic_dagster.storage.quarantine.table import QuarantineTable


@dataclass(frozen=True)
class Quarantine:
    """A contract's quarantine.

    Every method takes the filters `row_ids`, `rule`, `category`, `source`, `run_id`, `partition` and
    `before`.
    """

    _contract: Contract
    _project: ContractProject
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
        with targets.exclusive():
            entries = Selection.of(filters).entries(_existing(targets), state)
        return views.listed(self._contract, entries)

    def export(
        self, path: str | os.PathLike[str], *, state: str = columns.ACTIVE, **filters: Unpack[Filters]
    ) -> int:
        """Save the records as .csv, .xlsx, .parquet or .jsonl, to be corrected. Returns how many."""
        targets = self._targets()
        with targets.exclusive():
            entries = Selection.of(filters).entries(_existing(targets), state)
        edit_files.write(Path(path), *views.exported(self._contract, entries))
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
        with targets.exclusive():
            if not dry_run:
                self._recover(targets, report.run_id)
            quarantine = _existing(targets)
            entries, given = selection.entries(quarantine), Corrections()
            if not entries:
                # A file or a run may well have had no bad row.
                self._refuse_misspelt(replace(selection, source=None, run_id=None), quarantine)
            if corrections is not None:
                given = read_corrections(corrections, self._contract, everything(quarantine), self._lake)
                entries = [entry for entry in entries if entry.id in given.ids]
            report.not_active = given.settled
            if entries:
                self._replay(targets, entries, given, force, report)
        if not (dry_run or targets.redirected):
            publish_copies([self._contract], self._lake, "replay")
        return report

    def _replay(
        self,
        targets: Targets,
        entries: Sequence[QuarantineEntry],
        given: Corrections,
        force: bool,
        report: ReplayReport,
    ) -> None:
        contract = as_stored(self._contract, targets)
        links = find_links(contract, self._project, self._lake)
        stamp = RunStamp(report.run_id, current_user())
        replay = Replay(
            contract, self._made_engine(), targets, stamp, report, links, given, force, self._on_commit
        )
        corrected = [given.applied(contract, entry)[0] for entry in entries]
        for key, selected in eligibility.by_partition(contract, corrected, ReadOptions.of(contract)).items():
            replay.run(key, selected, self._finder(key))

    def _refuse_misspelt(self, selection: Selection, quarantine: QuarantineTable) -> None:
        if selection != Selection():
            selection.refuse_misspelt(quarantine, rule_set(self._contract).rows)

    def _made_engine(self) -> Engine:
        return create_engine(self._engine) if isinstance(self._engine, str) else self._engine

    def _recover(self, targets: Targets, run_id: str) -> None:
        recover(as_stored(self._contract, targets), targets, self._made_engine(), run_id)

    def discard(self, reason: str, *, all_rows: bool = False, **filters: Unpack[Filters]) -> int:
        """Give up on active rows for good, and record why. Returns how many."""
        selection, run_id = Selection.of(filters), self._run_id or str(uuid.uuid4())
        if not reason.strip():
            raise LakeLogicError("a discard records why. Give a reason.")
        if (selection == Selection()) != all_rows:
            raise LakeLogicError("a discard is for good. Give filters, or else ask for all rows.")
        targets = self._targets()
        with targets.exclusive():
            self._recover(targets, run_id)
            if not (entries := selection.entries(quarantine := _existing(targets))):
                self._refuse_misspelt(selection, quarantine)
            contract = as_stored(self._contract, targets)
            stamp = RunStamp(run_id, current_user())
            report = ReplayReport(contract.name, run_id)
            replay = Replay(contract, self._made_engine(), targets, stamp, report, on_commit=self._on_commit)
            for key in (
                dict.fromkeys(entry.partition for entry in entries) if contract.is_partitioned else [None]
            ):
                chosen = [one for one in entries if one.partition == key or not contract.is_partitioned]
                if chosen:
                    replay.discard(key, chosen, reason.strip())
        if not targets.redirected:
            publish_copies([self._contract], self._lake, "discard")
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

        @functools.cache
        def find(path: str | None) -> Sequence[Input]:
            found = find_inputs(*places, path, connect_duckdb=self._connect_duckdb, partition=window)
            return [found.upstream.all_rows()] if found.upstream and not window else found

        return find


def _existing(targets: Targets) -> QuarantineTable:
    if (quarantine := QuarantineTable(targets.quarantine)).table.schema is None:
        raise LakeLogicError(
            f"{targets.quarantine}: there is no quarantine here. Check the lake, or publish a run first."
        )
    return quarantine.as_landed(manifests.read(targets.good.open()))
