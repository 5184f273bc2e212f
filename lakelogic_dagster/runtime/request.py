"""What a caller asks of one run, from Python or the command line."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.partitions import TimeWindow
from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.runtime import runner
from lakelogic_dagster.runtime.anomalies.checking import has_anomaly_rules
from lakelogic_dagster.runtime.run import Progress, Run
from lakelogic_dagster.runtime.run_outcome import RunOutcome
from lakelogic_dagster.sources.batch.spooled_input import first_records
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.storage.lake import Lake


@dataclass(frozen=True)
class RunRequest:
    """The options of one run, from Python or the command line."""

    materialize: bool = False
    target: str | os.PathLike[str] | None = None
    partition: TimeWindow | None = None
    full_refresh: bool = False
    # It wins over `materialize`, so that it can be added to any command.
    dry_run: bool = False
    sample: int | None = None

    def __post_init__(self) -> None:
        concerns_tables = self.materialize or self.dry_run
        if self.target is not None and not concerns_tables:
            raise LakeLogicError("materialize_target says where to publish. Pass materialize=True too.")
        if self.full_refresh and not concerns_tables:
            raise LakeLogicError(
                "a full refresh rebuilds the table. Ask to materialize too, or for a dry run."
            )
        if self.sample is not None and (type(self.sample) is not int or self.sample < 1):
            raise LakeLogicError(f"a sample is a number of rows, from 1, and not {self.sample!r}.")
        if self.sample and self.publishes:
            raise LakeLogicError(
                "a sample is only validated, since the rest of its input would be lost. "
                "Leave out the sample to materialize."
            )

    @property
    def publishes(self) -> bool:
        return self.materialize and not self.dry_run

    @property
    def uses_targets(self) -> bool:
        """A sample writes nothing as it is, so a dry run of one is the sample."""
        return (self.materialize or self.dry_run) and not self.sample

    def run_of(
        self,
        contract: Contract,
        engine: Engine,
        inputs: Sequence[Input],
        links: Mapping[str, Sequence[Input]],
        progress: Progress | None = None,
    ) -> Run:
        inputs = first_records(inputs, self.sample, ReadOptions.of(contract)) if self.sample else inputs
        return Run(
            contract,
            engine,
            inputs,
            links,
            progress=progress,
            partition=self.partition,
            full_refresh=self.full_refresh,
        )

    def carry_out(self, run: Run, lake: Lake, *, keep_rows: bool) -> RunOutcome:
        if self.uses_targets:
            targets = lake.targets(run.contract, self.target)
            return runner.preview(run, targets) if self.dry_run else runner.publish(run, targets)
        compares = has_anomaly_rules(run.contract) and not self.sample
        outcome = runner.validate(
            run, keep_rows=keep_rows, history=lake.targets(run.contract) if compares else None
        )
        # A sample cannot show that a service level is met or missed.
        levels = () if self.sample else outcome.report.service_levels
        return replace(outcome, report=replace(outcome.report, sample=self.sample, service_levels=levels))
