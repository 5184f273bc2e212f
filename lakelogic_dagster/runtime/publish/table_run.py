"""The part of a run that concerns its tables: what is due, and each attempt to commit it."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from lakelogic_dagster.errors import LakeLogicError, StorageError
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.outcome import Outcome
from lakelogic_dagster.runtime.publish.rewriting import table_columns
from lakelogic_dagster.runtime.publish.staged_write import (
    StagedWrite,
    back_off,
    private_staging,
    with_write_step,
)
from lakelogic_dagster.runtime.publish.upkeep import Upkeep
from lakelogic_dagster.runtime.report.gates import closed_gates
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.sources.inputs import Delivery
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.guard import OvertakenError
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.ledger.run_history import record_run
from lakelogic_dagster.storage.staging import Staging, staging_for

if TYPE_CHECKING:
    from lakelogic_dagster.runtime.runner import Runner

# How often a partition is staged, where runs of others keep committing first.
_ATTEMPTS = 20


class TableRun:
    def __init__(self, run: "Runner", targets: Targets) -> None:
        self._run, self._targets = run, targets

    def publish(self, validated: Outcome | None) -> Outcome:
        upkeep = Upkeep(self._run.own_contract, self._targets, full_refresh=self._run.full_refresh)
        with self._targets.turn():
            outcome = self._run.judged(self._publish(validated), self._targets)
            return replace(
                outcome, report=upkeep.after(outcome.report, self._run.inputs, self._run.partition)
            )

    def _publish(self, validated: Outcome | None) -> Outcome:
        publisher, work, blank = self._begin(validated)
        if publisher.is_idle:
            gates = closed_gates(self._run.contract, blank)
            return Outcome(replace(blank, gates=gates, published=not gates), work)
        validated = validated if validated and validated.work is work else None
        attempt = 0
        while True:
            try:
                return self._attempt(publisher, work, blank, validated)
            except OvertakenError:
                may_go_on = self._run.partition or publisher.scope.table.was_rearranged()
                if not may_go_on or (attempt := attempt + 1) == _ATTEMPTS:
                    raise
                if not self._run.partition:
                    # Only a compaction came between, so the same inputs are still due.
                    publisher = self._publisher()
                    due = publisher.pending(self._run.inputs, self._run.guide)
                    if publisher.recalled(due, self._run.guide) != work.batch.deliveries:
                        raise
                back_off(attempt)

    def preview(self) -> Outcome:
        publisher, work, blank = self._begin()
        blank = replace(blank, dry_run=True)
        if publisher.is_idle:
            return self._run.judged(
                Outcome(replace(blank, gates=closed_gates(self._run.contract, blank)), work), self._targets
            )
        with private_staging() as staging:
            publication = self._publication(work, staging)
            return self._run.judged(publication.preview(publisher, publication.stage(blank)), None)

    def _begin(self, validated: Outcome | None = None) -> tuple[Committer, CompiledBatch, Report]:
        contract = self._run.contract = self._targets.redirected or self._run.own_contract
        if (partitions := contract.partitioning) and not self._run.partition:
            raise LakeLogicError(
                f"{contract.name} is published a partition at a time. Name one, as in "
                f"{partitions.key(partitions.around(partitions.start))}."
            )
        if self._run.full_refresh and self._run.partition and not contract.has_slices:
            raise LakeLogicError(
                f"{contract.name}: '{contract.strategy}' mixes the rows of its partitions, so one cannot be "
                "refreshed alone. To rebuild it, delete the table and its quarantine, and backfill."
            )
        publisher = self._publisher()
        deliveries = publisher.recalled(publisher.pending(self._run.inputs, self._run.guide), self._run.guide)
        is_same = validated and deliveries == validated.work.batch.deliveries
        work = validated.work if validated and is_same else self._run.work_on(deliveries)
        blank = replace(self._run.blank_report(), skipped_inputs=len(self._run.inputs) - len(deliveries))
        return publisher, work.for_table(publisher.binding_schema), blank

    def _attempt(
        self, publisher: Committer, work: CompiledBatch, blank: Report, validated: Outcome | None
    ) -> Outcome:
        with staging_for(self._targets.good) as staging:
            start, publication = time.perf_counter(), self._publication(work, staging)
            report = publication.stage(blank, validated)
            with self._turn(publisher) as current:
                outcome = publication.commit(current, report)
        spent = time.perf_counter() - start - (0 if validated else sum(step.seconds for step in report.trace))
        outcome = with_write_step(outcome, self._targets.good, spent)
        if outcome.report.published or publisher.has_table:
            record_run(self._targets.good, outcome.report.as_record())
        return outcome

    @contextlib.contextmanager
    def _turn(self, first: Committer) -> Iterator[Committer]:
        """A partition is committed on top of whatever other partitions have published since it began."""
        if not self._run.partition:
            yield first
            return
        with self._targets.good.lock("partitions"):
            current = self._publisher()
            deliveries = current.pending(self._run.inputs, self._run.guide)
            if (
                current.log.partition_marker != first.log.partition_marker
                or deliveries != first.intake.deliveries
            ):
                raise StorageError(
                    str(OvertakenError(f"{self._targets.good}, partition {self._run.partition}"))
                )
            if first.held:
                first.held.reopened()
            yield current

    def _publisher(self) -> Committer:
        run = self._run
        return Committer(run.contract, self._targets, run.partition, full_refresh=run.full_refresh)

    def _publication(self, work: CompiledBatch, staging: Staging) -> StagedWrite:
        run = self._run
        return StagedWrite(run.contract, run.engine, work, run.links, run.stamp, staging)

    def fitted(self, deliveries: tuple[Delivery, ...]) -> tuple[CompiledBatch, tuple[str, ...]]:
        """The work as the table would have it done, and the changes that the table would refuse."""
        publisher = self._publisher()
        work = self._run.work_on(publisher.recalled(deliveries, self._run.guide))
        work = work.for_table(publisher.binding_schema)
        columns = table_columns(self._run.contract, work.plan.good_schema)
        return work, publisher.evolve(columns, work.plan.labels).forbidden
