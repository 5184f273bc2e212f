"""What a run gives back."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.runtime.evaluate.compiled_batch import rows_as_read
from lakelogic_dagster.runtime.evaluate.evaluation import Sinks
from lakelogic_dagster.runtime.report.report import TraceStep
from lakelogic_dagster.runtime.run_outcome import RunOutcome


class ValidationResult:
    """Unpacks to `(good, bad)`. Frames are the engine's own; after a streamed run they load on first use."""

    def __init__(self, outcome: RunOutcome, engine: Engine) -> None:
        self._outcome, self._engine = outcome, engine

    def __iter__(self) -> Iterator[Any]:
        yield self.good
        yield self.bad

    def __repr__(self) -> str:
        report = self._outcome.report
        return f"<ValidationResult {report.dataset}: {report.counts}>"

    @cached_property
    def good(self) -> Any:
        kept, schema = self._outcome.kept, self._outcome.plan.good_schema
        return (
            self._engine.export(kept.good, schema)
            if kept
            else self._engine.load(self._outcome.written.good, schema)
        )

    @cached_property
    def bad(self) -> Any:
        """The quarantined rows, each with its reasons."""
        kept, schema = self._outcome.kept, self._outcome.plan.quarantine_schema
        return (
            self._engine.export(kept.bad, schema)
            if kept
            else self._engine.load(self._outcome.written.quarantine, schema)
        )

    @cached_property
    def raw(self) -> Any:
        """The rows as read, before any cast."""
        batch, kept = self._outcome.compiled.batch, self._outcome.kept
        return rows_as_read(batch, self._engine, kept.raw if kept else self._engine.read(batch))

    @cached_property
    def removed(self) -> Any:
        """The rows that a step took out, with that step's name. They are not stored, so after a streamed run
        the inputs are read again. `sql`, `rollup` and `pivot` are only counted, by their net change."""
        outcome = self._outcome
        pieces = outcome.kept.removed if outcome.kept else []
        if not outcome.kept and outcome.report.counts.removed:
            outcome.compiled.evaluate(Sinks(removed=pieces.append))
        return self._engine.export(pieces, outcome.plan.removed_schema)

    @property
    def trace(self) -> tuple[TraceStep, ...]:
        return self._outcome.report.trace

    def summary(self) -> str:
        """The row counts, the shares passed and quarantined, and the rows per reason."""
        return self._outcome.report.summary()
