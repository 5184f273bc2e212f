"""A load that a person asks for, such as an undo. Only its plan differs from a run's."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from lakelogic_dagster.errors import GateError
from lakelogic_dagster.plan.load_modes import LoadMode
from lakelogic_dagster.runtime.publish.load import Load
from lakelogic_dagster.runtime.publish.staged_write import StagedWrite, private_staging, stage
from lakelogic_dagster.runtime.report.gates import OF_WHOLE_BATCHES
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.runtime.run_outcome import RunOutcome
from lakelogic_dagster.runtime.table_run import TableRun
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.errors import CommitConflictError
from lakelogic_dagster.storage.ledger.ledger import Operation
from lakelogic_dagster.storage.planner.load_plan import LoadPlan, LoadRequest
from lakelogic_dagster.storage.staging import staging_for
from lakelogic_dagster.storage.tables.file_queries import FileQueries

_ATTEMPTS = 8
_T = TypeVar("_T")

# It is given the tables as they are now. None if nothing is left to do.
Planner = Callable[[Committer, LoadRequest], LoadPlan | None]


@dataclass(frozen=True)
class PreparedLoad:
    """A load that is worked out, while its staged files are still there."""

    committer: Committer
    plan: LoadPlan
    staged: StagedWrite
    load: Load


def retried(attempt: Callable[[], _T]) -> _T:
    """Unlike a run, an operation is not repeated by a schedule, so it starts again if a run commits first."""
    for number in range(_ATTEMPTS - 1):
        try:
            return attempt()
        except CommitConflictError:
            time.sleep(random.uniform(0, 0.1 * 2**number))
    return attempt()


class TableOperation(TableRun):
    """Carries out a plan that an operation makes. If a gate closes, it writes nothing at all."""

    def opened(self, *, recovers: bool) -> tuple[Committer, LoadRequest]:
        committer = self._committer(needs_partition=False)
        if recovers and committer.recover(self._run.engine, self._run.stamp.run_id):
            committer = committer.reopened()
        return committer, self._request(committer)

    def carry_out(
        self,
        operation: Operation,
        planner: Planner,
        *,
        dry_run: bool,
        look: Callable[[PreparedLoad], None] = lambda prepared: None,
    ) -> RunOutcome | None:
        """A dry run reports a closed gate, and any other raises it."""
        with self._targets.exclusive():
            return retried(lambda: self._attempted(operation, planner, dry_run, look))

    def _attempted(
        self, operation: Operation, planner: Planner, dry_run: bool, look: Callable[[PreparedLoad], None]
    ) -> RunOutcome | None:
        run, (committer, request) = self._run, self.opened(recovers=not dry_run)
        if (plan := planner(committer, replace(request, operation=operation))) is None:
            return None
        self._recall(committer, plan)
        compiled = self._compile(committer, plan, None)
        if plan.gates:
            raise GateError(self._contract.name, plan.gates)
        with private_staging() if dry_run else staging_for(self._targets.good) as staging:
            queries = FileQueries(run.engine, staging.scratch)
            staged, report = stage(compiled, queries, replace(run.blank_report(), dry_run=dry_run))
            load = Load(committer, plan, staged, self._of_stored(report, plan), queries, run.links, run.stamp)
            if dry_run:
                look(PreparedLoad(committer, plan, staged, load))
                return RunOutcome(self._judged(load.report, plan, load.write.ledger), compiled)
            if load.report.gates:
                raise GateError(self._contract.name, load.report.gates)
            look(PreparedLoad(committer, plan, staged, load))
            load.commit()
        return RunOutcome(self._judged(load.report, plan, load.ledger), compiled)

    def _of_stored(self, report: Report, plan: LoadPlan) -> Report:
        """Deliveries that are read again together were never one batch, and an undo may read none."""
        if not plan.read:
            return replace(report, dataset_rules=(), consumers=(), skipped_inputs=1)
        if self._mode is LoadMode.REBUILD or self._contract.strategy == "overwrite":
            return report
        rules = (one for one in report.dataset_rules if not set(one.rule.path) & set(OF_WHOLE_BATCHES))
        return replace(report, dataset_rules=tuple(rules))
