"""Replaying one partition's entries, or a whole table's: sort them, decide the gates, commit."""

import contextlib
import datetime
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.errors import GateError
from lakelogic_dagster.operations.quarantine import admission, rereading
from lakelogic_dagster.operations.quarantine.corrections import Corrections, Record
from lakelogic_dagster.operations.quarantine.report import ReplayReport
from lakelogic_dagster.operations.quarantine.rivals import Rivals
from lakelogic_dagster.operations.quarantine.sorting import Obstacle, Sorting, by_record
from lakelogic_dagster.operations.quarantine.trial import Candidate, Trial, deliveries_of
from lakelogic_dagster.operations.quarantine.verdicts import Verdicts
from lakelogic_dagster.plan.shape import RunStamp
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.outcome import Outcome
from lakelogic_dagster.runtime.publish.staged_write import StagedWrite, private_staging
from lakelogic_dagster.runtime.report.outcomes import DatasetOutcome
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.sources.batch import Batch
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.storage.commit import releasing
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.ledger.intake import Intake
from lakelogic_dagster.storage.quarantine.entries import Entry
from lakelogic_dagster.storage.staging import staging_for

# A few rows say nothing of how many there are, or of what share of them is missing.
_OF_WHOLE_BATCHES = ("row_count_between", "null_ratio", "service_levels")

# Takes a commit's partition, and the run that it was if any record was judged.
OnCommit = Callable[[str | None, Outcome | None], None]


@dataclass(frozen=True)
class Replay:
    contract: Contract
    engine: Engine
    targets: Targets
    links: Mapping[str, Sequence[Input]]
    corrections: Corrections
    stamp: RunStamp
    force: bool
    on_commit: OnCommit
    # It is added to as each partition is committed.
    report: ReplayReport

    def run(
        self, partition: str | None, ids: Collection[str], inputs: Collection[str], find: rereading.Find
    ) -> None:
        """The entries are read after the good table was, so that a run between the two fails the commit."""
        contract, guide = self.contract, Guide.of(self.contract)
        publisher = Committer(contract, self.targets, partition)
        publisher.intake = Intake()
        stored = releasing.entries_of(publisher, inputs)
        entries, unstored = self._corrected(releasing.still_active(publisher, stored, ids))
        sorting = Sorting(by_record(entries))
        candidates = admission.admit(contract, sorting, unstored, publisher.log, find, guide)
        window = contract.source.window(partition) if partition and contract.partitioning else None
        stamp = replace(self.stamp, window=window, partition=partition)
        with contextlib.ExitStack() as stack:
            trial = self._sorted(sorting, candidates, publisher, stamp, stack)
            now = stamp.now.replace(tzinfo=datetime.UTC)
            verdicts = Verdicts(stored, entries, sorting, trial, unstored, stamp.run_id, now)
            outcome, rows = self._decided(trial, publisher) if trial else (None, None)
            if not self.report.dry_run and (verdicts.changes.values or verdicts.changes.dropped):
                if trial and rows:
                    trial.keys.store(publisher, stamp.run_id, trial.times, trial.key_file())
                releasing.commit(
                    publisher, self.targets, verdicts.changes, verdicts.added, rows, stamp.run_id
                )
                self.on_commit(partition, outcome)
        verdicts.add_to(self.report)
        self.report.batches += [outcome.report] if outcome else []

    def _corrected(self, entries: Sequence[Entry]) -> tuple[list[Entry], dict[Record, dict[str, Any]]]:
        pairs = [self.corrections.applied(self.contract, entry) for entry in entries]
        return [entry for entry, _ in pairs], {entry.record: cells for entry, cells in pairs if cells}

    def _sorted(
        self,
        sorting: Sorting,
        candidates: Mapping[Record, Candidate],
        publisher: Committer,
        stamp: RunStamp,
        stack: contextlib.ExitStack,
    ) -> Trial | None:
        """The trial that gives just the rows to publish, if any entry is left for one."""
        contract, guide = self.contract, Guide.of(self.contract)
        named = (contract.name, contract.version, self.engine.name, contract.strategy)
        blank = Report(*named, stamp.run_id, stamp.now, partition=publisher.scope.partition)
        while sorting.live:
            deliveries, times = deliveries_of(
                [candidates[one] for one in sorting.live], sorting.left_out, guide
            )
            work = CompiledBatch(contract, self.engine, Batch(deliveries, guide), self.links, stamp)
            if work.plan.needs_batch:
                obstacle = admission.awaiting_run(
                    contract, "The contract compares or combines the rows of a batch."
                )
                for entry in sorting.entries:
                    sorting.hold(entry, obstacle)
                break
            staging = stack.enter_context(
                private_staging() if self.report.dry_run else staging_for(self.targets.good)
            )
            work = work.for_table(publisher.binding_schema)
            trial = Trial(
                StagedWrite(_for_replay(contract), self.engine, work, self.links, stamp, staging),
                times,
                blank,
            )
            if not sorting.narrow(trial, functools.partial(Rivals, contract, publisher, trial), self._doubt):
                return trial
        return None

    def _doubt(self, why: str) -> Obstacle | None:
        if self.force:
            return None
        if admission.rereads(self.contract):
            return admission.awaiting_run(self.contract, why)
        return Obstacle(f"{why} Discard them, or force the replay to publish them all the same.")

    def _decided(self, trial: Trial, publisher: Committer) -> tuple[Outcome, releasing.GoodRows | None]:
        """Raises `GateError`, before anything is written."""
        publication, report = trial.publication, trial.report

        def applying(outcomes: Sequence[DatasetOutcome]) -> tuple[DatasetOutcome, ...]:
            if self.force or not report.counts.good:
                return ()
            return tuple(one for one in outcomes if not set(one.rule.path) & set(_OF_WHOLE_BATCHES))

        consumers = tuple(replace(one, dataset_rules=applying(one.dataset_rules)) for one in report.consumers)
        report = replace(report, dataset_rules=applying(report.dataset_rules), consumers=consumers)
        if not report.counts.good and report.counts.adds_up:
            return Outcome(report, publication.work), None
        report, schema, rewrite = publication.decide(publisher, report)
        if report.gates:
            is_rule = any(not one.passed for one in report.dataset_rules)
            advice = ["It was judged on the replayed rows alone; a forced replay leaves it out."] * is_rule
            raise GateError(self.contract.name, [*report.gates, *advice])
        rows = releasing.GoodRows(publication.staging, schema, trial.plan.labels, rewrite)
        return Outcome(replace(report, published=not self.report.dry_run), publication.work), rows


def _for_replay(contract: Contract) -> Contract:
    """Without the gates on how many rows may fail: these have failed already."""
    policy = contract.quarantine.model_copy(update={"max_ratio": None, "fail_on_quarantine": False})
    return contract.model_copy(update={"quarantine": policy})
