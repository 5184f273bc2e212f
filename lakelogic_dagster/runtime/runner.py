"""One run of a contract: in memory, or streamed to its tables."""

import contextlib
import getpass
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.partitions import Window
from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.plan.shape import RunStamp
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.evaluate.evaluation import Sinks
from lakelogic_dagster.runtime.outcome import HeldRows, Outcome
from lakelogic_dagster.runtime.report.findings import findings
from lakelogic_dagster.runtime.report.gates import closed_gates
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.runtime.report.service_levels import with_service_levels
from lakelogic_dagster.sources.batch import Batch
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.planner.found import Found

if TYPE_CHECKING:
    from lakelogic_dagster.runtime.publish.table_run import TableRun

__all__ = ["Outcome", "Progress", "Runner"]

Progress = Callable[[int, str], None]


class Runner:
    def __init__(
        self,
        contract: Contract,
        engine: Engine,
        inputs: Sequence[Input],
        links: Mapping[str, Sequence[Input]],
        *,
        run_id: str | None = None,
        progress: Progress | None = None,
        partition: Window | None = None,
        full_refresh: bool = False,
        partition_key: str | None = None,
    ) -> None:
        """`partition_key` is for a contract that is `partitioned_by_key`."""
        self.contract, self.own_contract, self.engine = contract, contract, engine
        self.inputs = inputs if isinstance(inputs, Found) else Found.handed_in(inputs)
        self.links, self._progress = links, progress
        window = partition and contract.source.window(partition)
        self.partition = (
            contract.partitioning.key(window) if contract.partitioning and window else partition_key
        )
        self.stamp = RunStamp(
            run_id or str(uuid.uuid4()), current_user(), window=window, partition=self.partition
        )
        self.full_refresh, self.guide = full_refresh, Guide.of(contract)

    def validate(self, *, keep_rows: bool, against: Targets | None = None) -> Outcome:
        """Read every input, consumed or not, and write nothing.

        With `against`, a change that the table there would refuse closes a gate.
        """
        deliveries = tuple(Delivery(source) for source in self.inputs)
        work, forbidden, problems = (
            self._on(against).fitted(deliveries) if against else (self.work_on(deliveries), (), None)
        )
        held = HeldRows() if keep_rows else None
        sinks = (
            Sinks(held.good.append, held.bad.append, held.raw.append, held.removed.append)
            if held
            else Sinks()
        )
        report = findings(self.blank_report(), work, work.evaluate(sinks))
        gates = (*work.gates, *closed_gates(self.contract, report, forbidden))
        report = replace(report, gates=gates, problems=problems)
        return self.judged(Outcome(report, work, held), against)

    def publish(self, targets: Targets, validated: Outcome | None = None) -> Outcome:
        """Stage what is new, decide the gates and commit. A closed gate is reported, not raised."""
        return self._on(targets).publish(validated)

    def preview(self, targets: Targets) -> Outcome:
        """A dry run: all that `publish` does, short of writing to the lake."""
        return self._on(targets).preview()

    def _on(self, targets: Targets) -> "TableRun":
        # A run that only validates starts without all that writes.
        from lakelogic_dagster.runtime.publish.table_run import TableRun

        return TableRun(self, targets)

    def judged(self, outcome: Outcome, targets: Targets | None) -> Outcome:
        table = targets.good if targets else None
        return replace(outcome, report=with_service_levels(self.contract, self.engine, outcome.report, table))

    def work_on(self, deliveries: Sequence[Delivery], stamp: RunStamp | None = None) -> CompiledBatch:
        batch = Batch(deliveries, self.guide)
        batch.on_progress = self._progress or batch.on_progress
        return CompiledBatch(self.contract, self.engine, batch, self.links, stamp or self.stamp)

    def blank_report(self) -> Report:
        contract, stamp = self.contract, self.stamp
        named = (contract.name, contract.version, self.engine.name, contract.strategy)
        return Report(*named, stamp.run_id, stamp.now, partition=self.partition, notes=self.inputs.notes)


def current_user() -> str | None:
    with contextlib.suppress(KeyError, OSError):
        return getpass.getuser()
    return None
