"""Replaying or discarding one partition's entries, or a whole table's, as child deliveries."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.errors import GateError
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.fingerprint import fingerprint
from lakelogic_dagster.plan.load_modes import LoadMode, mode_of
from lakelogic_dagster.plan.source_shape import RunStamp
from lakelogic_dagster.plan.writes.change_log_columns import ADOPTED
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.publish.load import Load, QuarantineUpdates, for_load, for_table
from lakelogic_dagster.runtime.publish.staged_write import StagedFiles, StagedWrite, private_staging
from lakelogic_dagster.runtime.publish.table_schema import TableSchema
from lakelogic_dagster.runtime.replay import child_deliveries, eligibility, rereading
from lakelogic_dagster.runtime.replay.attempt import ReplayAttempt
from lakelogic_dagster.runtime.replay.child_deliveries import Candidate
from lakelogic_dagster.runtime.replay.corrections import Corrections, Record
from lakelogic_dagster.runtime.replay.outcomes import ReplayOutcomes
from lakelogic_dagster.runtime.replay.report import ReplayReport
from lakelogic_dagster.runtime.replay.triage import ReplayTriage, by_record
from lakelogic_dagster.runtime.report.gates import OF_WHOLE_BATCHES
from lakelogic_dagster.runtime.report.outcomes import DatasetOutcome
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.runtime.run_outcome import RunOutcome
from lakelogic_dagster.sources.batch.batch import Batch
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.errors import CommitConflictError
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.planner.load_plan import LoadPlan, LoadRequest
from lakelogic_dagster.storage.quarantine.edits import LoadEdit
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry
from lakelogic_dagster.storage.quarantine.table import QuarantineWrite
from lakelogic_dagster.storage.staging import staging_for
from lakelogic_dagster.storage.tables.delivery_numbers import DeliveryNumbers
from lakelogic_dagster.storage.tables.file_queries import FileQueries

_UNKNOWN_AGE = "Their key may have changed or been deleted since, and nothing records whether it has."
# Takes a commit's partition, and the run that it was if any record was judged.
OnCommit = Callable[[str | None, RunOutcome | None], None]


def recover(contract: Contract, targets: Targets, engine: Engine, run_id: str) -> None:
    """Before any entry is read, take back what a run or a replay that died has done to the quarantine."""
    Committer(contract, mode_of(contract), targets).recover(engine, run_id)


@dataclass(frozen=True)
class Replay:
    """Loads quarantined records again under today's contract, or discards them."""

    contract: Contract
    engine: Engine
    targets: Targets
    stamp: RunStamp
    # It is added to as each partition is committed.
    report: ReplayReport
    links: Mapping[str, Sequence[Input]] = field(default_factory=dict)
    corrections: Corrections = field(default_factory=Corrections)
    force: bool = False
    on_commit: OnCommit = lambda partition, outcome: None
    # Whether rows that all fail as before are left as they are.
    only_if_released: bool = False

    def run(self, partition: str | None, selected: Sequence[QuarantineEntry], find: rereading.Find) -> None:
        contract, read_options = self.contract, ReadOptions.of(self.contract)
        committer, stored, chosen = self._opened(partition, selected)
        entries, unstored = self._corrected(chosen)
        triage = ReplayTriage(by_record(entries))
        candidates = eligibility.admit(
            contract, triage, unstored, committer.scope, find, read_options, force=self.force
        )
        window = contract.source.window(partition) if partition and contract.partitioning else None
        stamp = replace(self.stamp, window=window, partition=partition)
        with private_staging() if self.report.dry_run else staging_for(self.targets.good) as staging:
            queries, load = FileQueries(self.engine, staging.scratch), None
            while True:
                attempt = self._attempt(triage, candidates, committer, stamp, queries)
                verdicts = ReplayOutcomes(stored, entries, triage, attempt, unstored, stamp)
                load = self._load(attempt, verdicts, triage, committer, stamp, queries) if attempt else None
                if not (attempt and load and self._hold_doubtful(triage, attempt, load)):
                    break
            if attempt and load:
                verdicts.supersede(load.write.result.superseded)
                self._refuse_if_gated(load.report)
            decisions = QuarantineUpdates(verdicts.values, verdicts.dropped, _numbers(stored))
            is_due = verdicts.released if self.only_if_released else verdicts.values or verdicts.dropped
            outcome = (
                RunOutcome(load.report if load else attempt.report, attempt.compiled) if attempt else None
            )
            if is_due and not self.report.dry_run:
                if attempt and load:
                    load.commit(decisions=decisions)
                    outcome = RunOutcome(load.report, attempt.compiled)
                else:
                    self._commit_decisions(
                        committer, decisions, verdicts.fresh_rows(queries, is_final=True), queries
                    )
                self.on_commit(partition, outcome)
        verdicts.add_to(self.report)
        self.report.batches += [outcome.report] if outcome else []

    def discard(self, partition: str | None, selected: Sequence[QuarantineEntry], reason: str) -> None:
        committer, stored, entries = self._opened(partition, selected)
        values = {
            columns.STATE_COLUMN: columns.DISCARDED,
            columns.RESOLUTION_COLUMN: reason,
            columns.RESOLVED_AT_COLUMN: self.stamp.now,
            columns.RESOLVED_BY_COLUMN: self.stamp.run_id,
        }
        decisions = QuarantineUpdates(
            dict.fromkeys((one.id for one in entries), values), (), _numbers(stored)
        )
        loaded = [one for one in entries if committer.scope.ledger.has(one.delivery) and one.row is not None]
        with staging_for(self.targets.good) as staging:
            queries = FileQueries(self.engine, staging.scratch)
            if committer.scope.has_claims and loaded:
                # A discarded record no longer beats its duplicates.
                plan = self._blank_plan(committer)
                child_deliveries.add_without_records(plan, loaded)
                staged = child_deliveries.withdrawing(StagedWrite(), plan, loaded, queries)
                load = Load(committer, plan, staged, self._blank(partition), queries, {}, self.stamp)
                load.report = replace(load.report, gates=tuple(load.write.result.obstacles))
                self._refuse_if_gated(load.report)
                load.commit(decisions=decisions)
            else:
                self._commit_decisions(committer, decisions, StagedFiles(), queries)
        self.on_commit(partition, None)

    def _opened(
        self, partition: str | None, selected: Sequence[QuarantineEntry]
    ) -> tuple[Committer, list[QuarantineEntry], list[QuarantineEntry]]:
        """The entries are read after the good table was, so that a run between the two fails the commit."""
        committer = Committer(self.contract, mode_of(self.contract), self.targets, partition)
        assert committer.quarantine is not None
        stored = committer.quarantine.as_landed(committer.scope.stored).entries_beside(
            selected, committer.scope.stored
        )
        ids = {one.id for one in selected}
        active = [entry for entry in stored if entry.id in ids and entry.state == columns.ACTIVE]
        if len(active) < len(ids):
            raise CommitConflictError(self.targets.quarantine)
        return committer, stored, active

    def _corrected(
        self, entries: Sequence[QuarantineEntry]
    ) -> tuple[list[QuarantineEntry], dict[Record, dict[str, Any]]]:
        pairs = [self.corrections.applied(self.contract, entry) for entry in entries]
        return [entry for entry, _ in pairs], {entry.record: cells for entry, cells in pairs if cells}

    def _blank_plan(self, committer: Committer) -> LoadPlan:
        contract, stamp, scope = _for_replay(self.contract), self.stamp, committer.scope
        mode = LoadMode.KEYED if scope.has_change_log else LoadMode.PER_DELIVERY
        request = LoadRequest(
            contract,
            mode,
            ReadOptions.of(contract),
            fingerprint(contract),
            stamp.run_id,
            stamp.now,
            scope.partition,
        )
        return LoadPlan(scope.ledger, request)

    def _blank(self, partition: str | None) -> Report:
        contract = self.contract
        named = (contract.name, contract.version, self.engine.name, contract.strategy)
        return Report(*named, self.stamp.run_id, self.stamp.now, partition=partition)

    def _attempt(
        self,
        triage: ReplayTriage,
        candidates: Mapping[Record, Candidate],
        committer: Committer,
        stamp: RunStamp,
        queries: FileQueries,
    ) -> ReplayAttempt | None:
        """The one that gives just the rows to publish, if any entry is left for one."""
        contract, scope = self.contract, committer.scope
        while triage.live:
            plan = self._blank_plan(committer)
            child_deliveries.add(plan, [candidates[one] for one in triage.live], triage.left_out)
            batch = Batch(plan.deliveries, plan.request.read_options)
            compiled = CompiledBatch(contract, self.engine, batch, self.links, for_load(stamp, scope, plan))
            compiled = for_table(compiled, TableSchema(contract, scope, replaces_all=False))
            attempt = ReplayAttempt(plan, compiled, queries, self._blank(scope.partition))
            if not triage.narrow(attempt):
                return attempt
        return None

    def _load(
        self,
        attempt: ReplayAttempt,
        verdicts: ReplayOutcomes,
        triage: ReplayTriage,
        committer: Committer,
        stamp: RunStamp,
        queries: FileQueries,
    ) -> Load | None:
        """None where only the quarantine changes."""
        report, has_claims = attempt.report, committer.scope.has_claims
        if not (report.counts.good or has_claims) and report.counts.adds_up:
            return None

        def applying(outcomes: Sequence[DatasetOutcome]) -> tuple[DatasetOutcome, ...]:
            if self.force or not report.counts.good:
                return ()
            return tuple(one for one in outcomes if not set(one.rule.path) & set(OF_WHOLE_BATCHES))

        consumers = tuple(replace(one, dataset_rules=applying(one.dataset_rules)) for one in report.consumers)
        report = replace(report, dataset_rules=applying(report.dataset_rules), consumers=consumers)
        staged = replace(
            attempt.staged, quarantined=verdicts.fresh_rows(queries, is_final=False), good=(), bad=()
        )
        if has_claims:
            staged = child_deliveries.withdrawing(staged, attempt.plan, triage.entries, queries)
        if self.force or not report.counts.good:
            attempt.plan.request = replace(
                attempt.plan.request, contract=_without_dataset_gates(attempt.plan.request.contract)
            )
        return Load(committer, attempt.plan, staged, report, queries, self.links, stamp)

    def _hold_doubtful(self, triage: ReplayTriage, attempt: ReplayAttempt, load: Load) -> bool:
        records = set() if self.force else set(map(attempt.record_of, load.write.result.doubtful))
        for entry in (one for one in triage.entries if one.record in records):
            triage.hold(entry, eligibility.doubt(self.contract, _UNKNOWN_AGE))
        return bool(records)

    def _refuse_if_gated(self, report: Report) -> None:
        if report.gates:
            is_rule = any(not one.passed for one in report.dataset_rules)
            raise GateError(
                self.contract.name, [*report.gates, *["A forced replay leaves that rule out."] * is_rule]
            )

    def _commit_decisions(
        self, committer: Committer, decisions: QuarantineUpdates, added: StagedFiles, queries: FileQueries
    ) -> None:
        write = QuarantineWrite(LoadEdit(self.stamp.run_id, self.stamp.now), added.paths, added.schema)
        committer.commit(None, decisions.added_to(write), queries, self.stamp.run_id, added.schema)


def _numbers(entries: Sequence[QuarantineEntry]) -> DeliveryNumbers:
    return DeliveryNumbers(entry.delivery or ADOPTED for entry in entries)


def _for_replay(contract: Contract) -> Contract:
    """Without the gates on how many rows may fail, as these have failed already, or on there being none."""
    policy = contract.quarantine.model_copy(update={"max_ratio": None, "fail_on_quarantine": False})
    return contract.model_copy(update={"quarantine": policy})


def _without_dataset_gates(contract: Contract) -> Contract:
    quality = contract.quality.model_copy(update={"fail_pipeline_on_dataset_error": False})
    return contract.model_copy(update={"quality": quality})
