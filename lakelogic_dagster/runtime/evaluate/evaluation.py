"""Evaluating a plan on an engine, a piece at a time."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias

from lakelogic_dagster.engines.protocol import Engine, FusedWriter, Piece, Store
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.model import ROWS, DatasetCheck, Plan, SideTable, Stage, Tally
from lakelogic_dagster.runtime.evaluate.consumers import ConsumerAudit
from lakelogic_dagster.runtime.evaluate.fused_write import FusedWrite, WriteFused
from lakelogic_dagster.runtime.evaluate.rejected_buffer import RejectedBuffer
from lakelogic_dagster.runtime.report.duplicate_keys import unique_outcome
from lakelogic_dagster.runtime.report.outcomes import ConsumerOutcome, DatasetOutcome
from lakelogic_dagster.sql.ir.relations import Relation
from lakelogic_dagster.sql.lowering.unused_columns import scanned_columns, without_unused

_Sink: TypeAlias = Callable[[Piece], None]


def _discard(piece: Piece) -> None:
    pass


@dataclass(frozen=True)
class Sinks:
    """Where each kind of piece goes."""

    good: _Sink = _discard
    bad: _Sink = _discard
    raw: _Sink = _discard
    removed: _Sink = _discard
    # The result of each stage's query, with its verdicts on every row.
    judged: Callable[[Stage, Piece], None] | None = None
    # Takes the good rows in place of `good`, where nothing else needs them. See `FusedWrite`.
    write_fused: WriteFused | None = None

    @property
    def takes_raw(self) -> bool:
        return self.raw is not _discard


@dataclass
class StageTotals:
    """What one stage has counted so far."""

    stage: Stage
    runner: str
    rows: int = 0
    removed: int = 0
    quarantined: int = 0
    unfit: int = 0
    failed: Counter[Tally] = field(default_factory=Counter)
    skipped: Counter[Tally] = field(default_factory=Counter)
    seconds: float = 0.0

    def add(self, counts: tuple[int, ...]) -> tuple[int, int, int]:
        """Gives the piece's removed rows, its quarantined rows, and its failures."""
        rows, removed, quarantined, unfit, *tallied = counts
        self.rows += rows
        self.removed += removed
        self.quarantined += quarantined
        self.unfit += unfit
        for tally, failed, skipped in zip(self.stage.tallies, tallied[::2], tallied[1::2], strict=True):
            self.failed[tally] += failed
            self.skipped[tally] += skipped
        return removed, quarantined, sum(tallied[::2])


class Evaluation:
    """Runs a plan on an engine.

    Each piece goes through every stage before the next is read, unless a stage needs all rows.
    """

    def __init__(self, plan: Plan, engine: Engine, scratch: Path, sinks: Sinks) -> None:
        self._plan, self._engine, self._scratch = plan, engine, scratch
        self._sinks = sinks
        self._beside: dict[str, Store] = {}
        self._audited = engine.store(scratch)
        self.stages = [StageTotals(stage, engine.runner_of(stage.query)) for stage in plan.stages]
        self.dataset_outcomes: list[DatasetOutcome] = []
        self.consumer_outcomes: list[ConsumerOutcome] = []
        self.seconds: defaultdict[str, float] = defaultdict(float)

    def load(self, side: SideTable, pieces: Iterable[Piece]) -> None:
        engine, malformed = self._engine, 0
        self._beside[side.table] = store = engine.store(self._scratch)
        with self._timing("read"):
            for piece in pieces:
                malformed += engine.fetch(engine.run(side.count_malformed, piece))[0][0]
                store.add(engine.run(side.load, piece))
        if malformed:
            raise SourceError(
                f"{malformed:,} of its records cannot be read, and only a source has a quarantine. "
                "Repair it, or give it a contract of its own and link to that table."
            )

    def run(self, pieces: Iterator[Piece]) -> None:
        audits = [ConsumerAudit(check, self._engine, self._scratch) for check in self._plan.consumer_checks]
        for piece in self.through(pieces, len(self.stages), self._sinks.bad):
            with self._timing("consumers"):
                for audit in audits:
                    audit.add(piece)
            self._sinks.good(piece)
        with self._timing("dataset rules"):
            self.dataset_outcomes = [self._check(check, self._audited) for check in self._plan.dataset_checks]
        with self._timing("consumers"):
            self.consumer_outcomes = [audit.outcome(self._check) for audit in audits]

    def through(self, source: Iterator[Piece], stages: int, bad: _Sink = _discard) -> Iterator[Piece]:
        """The rows that pass the first stages."""
        for precondition in self._plan.preconditions:
            if count := sum(
                row[0] for piece in self.across(precondition.count) for row in self._engine.fetch(piece)
            ):
                raise SourceError(precondition.message.replace("{count}", f"{count:,}", 1))
        pieces = self._read(source)
        for totals in self.stages[:stages]:
            pieces = self._through(totals, pieces, bad)
        return pieces

    def across(self, relation: Relation, rows: Store | None = None) -> Iterator[Piece]:
        tables = {**self._beside, **({ROWS: rows} if rows else {})}
        return self._engine.run_across(relation, {name: tables[name] for name in relation.tables})

    def _read(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        for piece in self._timed("read", pieces):
            self._sinks.raw(piece)
            yield piece

    def _through(self, totals: StageTotals, pieces: Iterable[Piece], take_bad: _Sink) -> Iterator[Piece]:
        engine, stage, sinks = self._engine, totals.stage, self._sinks
        removed, bad = (
            RejectedBuffer(engine, rows, sink) if rows and sink is not _discard else None
            for rows, sink in ((stage.removed, sinks.removed), (stage.quarantine, take_bad))
        )
        fused = self._fused_write(totals)
        for result in self._results(totals, fused.query if fused else stage.query, pieces):
            if sinks.judged:
                sinks.judged(stage, result)
            with self._timing(totals):
                if fused:
                    counts, result = fused.apply(result)
                else:
                    (counts,) = engine.fetch(engine.run(stage.counts, result))
                *rejected, reasons = totals.add(counts)
                for gathering, count in zip((removed, bad), rejected, strict=True):
                    if gathering and count:
                        gathering.add(result, count, reasons)
                if fused:
                    continue
                if self._plan.audited and totals is self.stages[-1]:
                    self._audited.add(engine.run(self._plan.audited, result))
                passed = engine.run(stage.passed, result)
            yield passed
        with self._timing(totals):
            for gathering in filter(None, (removed, bad)):
                gathering.flush()

    def _fused_write(self, totals: StageTotals) -> FusedWrite | None:
        plan, sinks = self._plan, self._sinks
        has_other_readers = sinks.judged or plan.audited or plan.consumer_checks
        if sinks.write_fused and totals is self.stages[-1] and not has_other_readers:
            assert isinstance(self._engine, FusedWriter)
            return FusedWrite(totals.stage, self._engine, sinks.write_fused)
        return None

    def _results(self, totals: StageTotals, query: Relation, pieces: Iterable[Piece]) -> Iterator[Piece]:
        if query.is_rowwise and query.tables == {ROWS}:
            for piece in pieces:
                with self._timing(totals):
                    result = self._engine.run(query, piece)
                yield result
            return
        query = without_unused(query)
        rows = self._engine.store(self._scratch, scanned_columns(query, ROWS) or None)
        for piece in pieces:
            with self._timing(totals):
                rows.add(piece)
        yield from self._timed(totals, self.across(query, rows))

    def _check(self, check: DatasetCheck, audited: Store) -> DatasetOutcome:
        results = self.across(check.query, audited)
        rows = [row for piece in results for row in self._engine.fetch(piece)]
        rule = check.rule
        if len(rows) != 1:
            return DatasetOutcome(
                rule, None, False, None, f"its query gave {'several rows' if rows else 'no row'}, not one"
            )
        value, *failed = rows[0]
        if rule.unique:
            found = self.across(check.examples, audited) if value and check.examples else ()
            examples = [row for piece in found for row in self._engine.fetch(piece)]
            is_personal = any(matches(name, self._plan.personal_columns) for name in rule.unique)
            return unique_outcome(rule, int(value), examples, is_personal=is_personal)
        shown = None if check.value_is_personal else float(value) if isinstance(value, Decimal) else value
        said = "hidden as personal data" if check.value_is_personal else _spelled(value)
        detail = f"the value is {said}, and must be {rule.expectation}"
        return DatasetOutcome(rule, shown, rule.accepts(value), failed[0] if failed else None, detail)

    @contextmanager
    def _timing(self, account: StageTotals | str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if isinstance(account, str):
            self.seconds[account] += time.perf_counter() - start
        else:
            account.seconds += time.perf_counter() - start

    def _timed(self, account: StageTotals | str, pieces: Iterator[Piece]) -> Iterator[Piece]:
        while True:
            with self._timing(account):
                piece = next(pieces, None)
            if piece is None:
                return
            yield piece


def _spelled(value: Any) -> str:
    return "NULL" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value).lower()
