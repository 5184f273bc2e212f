"""From a batch to its tables: stage the rows, decide the gates, commit."""

import random
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.protocol import Engine, Piece, Sieve, Sifted, Sifter
from lakelogic_dagster.plan.shape import RunStamp
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.evaluate.evaluation import Sinks
from lakelogic_dagster.runtime.outcome import Outcome
from lakelogic_dagster.runtime.publish.key_log import KeyLog
from lakelogic_dagster.runtime.publish.rewriting import Rewriter, table_columns
from lakelogic_dagster.runtime.publish.table_changes import table_changes
from lakelogic_dagster.runtime.report.findings import findings
from lakelogic_dagster.runtime.report.gates import closed_gates, replacement_gates
from lakelogic_dagster.runtime.report.report import Report, TraceStep
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.private_folders import temporary_root
from lakelogic_dagster.storage.commit.committer import Committer, Rewrite
from lakelogic_dagster.storage.commit.written import SetAside, Written
from lakelogic_dagster.storage.guard import writing
from lakelogic_dagster.storage.staging import Staging
from lakelogic_dagster.storage.tables import parquet


@dataclass(frozen=True)
class StagedWrite:
    contract: Contract
    engine: Engine
    work: CompiledBatch
    links: Mapping[str, Sequence[Input]]
    stamp: RunStamp
    staging: Staging

    def stage(self, blank: Report, validated: Outcome | None = None, others: Sinks | None = None) -> Report:
        """The rows of `validated` are written as they are, if it has kept them."""
        work, staging = self.work, self.staging
        keys = KeyLog(self.contract, self.engine, work, staging)

        def good(piece: Piece) -> None:
            with writing(staging.good, self.engine.errors):
                self.engine.write(piece, work.plan.good_schema, staging.good)

        def bad(piece: Piece) -> None:
            with writing(staging.quarantine, self.engine.errors):
                self.engine.write(piece, work.plan.quarantine_schema, staging.quarantine)

        def sift(piece: Piece, sieve: Sieve) -> Sifted:
            assert isinstance(self.engine, Sifter)
            # What the engine raises here is a failure of the stage's query.
            with writing(staging.good):
                return self.engine.sift(piece, sieve, work.plan.good_schema, staging.good)

        if validated and validated.held:
            report = replace(validated.report, strategy=blank.strategy, skipped_inputs=blank.skipped_inputs)
            rows = validated.held
            for sink, pieces in ((good, rows.good), (bad, rows.bad), (keys.add, rows.positions)):
                for piece in pieces:
                    sink(piece)
        else:
            sinks = replace(others or Sinks(), good=good, bad=bad, judged=work.positions_to(keys.add))
            if isinstance(self.engine, Sifter) and work.plan.good_schema:
                sinks = replace(sinks, sift=sift)
            report = findings(blank, work, work.evaluate(sinks, staging.scratch))
        # The reader counted the source. These are counted from the files, so a writer's loss shows.
        with writing(staging.good):
            kept, held = (
                parquet.count_rows(parquet.files_in(one)) for one in (staging.good, staging.quarantine)
            )
        return replace(report, counts=replace(report.counts, good=kept, quarantined=held))

    def commit(self, publisher: Committer, report: Report) -> Outcome:
        """A closed gate is reported, not raised."""
        plan = self.work.plan
        report, schema, rewrite = self.decide(publisher, report)
        if not report.gates:
            KeyLog(self.contract, self.engine, self.work, self.staging).keep(publisher, report)
        written = publisher.publish(
            self.work.batch,
            self.staging,
            good=None if report.gates else schema,
            quarantine=plan.quarantine_schema,
            run_id=self.stamp.run_id,
            labels=plan.labels,
            rewrite=rewrite,
        )
        return Outcome(replace(report, published=not report.gates), self.work, written=written)

    def preview(self, publisher: Committer, report: Report) -> Outcome:
        report, schema, _ = self.decide(publisher, report)
        report = replace(report, table_changes=tuple(table_changes(publisher, report, schema)))
        good, bad = (SetAside(parquet.files_in(one)) for one in (self.staging.good, self.staging.quarantine))
        return Outcome(report, self.work, written=Written(good, bad))

    def decide(self, publisher: Committer, report: Report) -> tuple[Report, Schema, Rewrite | None]:
        contract, plan, intake = self.contract, self.work.plan, publisher.intake
        rewriter = Rewriter(contract, self.engine, publisher, self.staging, self.stamp)
        staged = parquet.files_in(self.staging.good)
        table = publisher.evolve(table_columns(contract, plan.good_schema), plan.labels, staged)
        rewrite = None
        if not table.forbidden:
            rewrite, report = rewriter.run(plan, table.schema, report, self.links)
        gates = (
            *closed_gates(contract, report, table.forbidden),
            *replacement_gates(contract, report, publisher),
            *rewriter.obstacles,
        )
        return replace(report, gates=gates, notes=(*report.notes, *intake.notices)), table.schema, rewrite


def with_write_step(outcome: Outcome, target: object, seconds: float) -> Outcome:
    report = outcome.report
    detail = f"{report.strategy} to {target}" + ("; held back by a gate" if report.gates else "")
    detail += f"; {report.write_counts}" if report.write_counts and not report.gates else ""
    detail += "".join(f"; {note}" for note in report.notes)
    good = report.counts.good
    step = TraceStep("write", good, 0 if report.gates else good, seconds, detail)
    return replace(outcome, report=replace(report, trace=(*report.trace, step)))


@contextmanager
def private_staging() -> Iterator[Staging]:
    """Outside the lake, which a dry run may not be allowed to write to."""
    with tempfile.TemporaryDirectory(dir=temporary_root()) as folder:
        parts = [Path(folder, name) for name in ("good", "quarantine", "scratch")]
        for part in parts:
            part.mkdir()
        yield Staging(*parts)


def back_off(attempt: int) -> None:
    time.sleep(random.uniform(0, min(2.0**attempt, 30)))
