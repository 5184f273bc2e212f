"""Holding the good rows to one consumer's contract, as they go by."""

from collections.abc import Callable, Iterable
from pathlib import Path

from lakelogic_dagster.engines.protocol import Engine, Piece, Store
from lakelogic_dagster.plan.model import ROWS, ConsumerCheck, DatasetCheck
from lakelogic_dagster.runtime.report.outcomes import ConsumerOutcome, DatasetOutcome, RuleOutcome


class ConsumerAudit:
    """Checks the good rows against one consumer's contract, a piece at a time."""

    def __init__(self, check: ConsumerCheck, engine: Engine, scratch: Path) -> None:
        self._check, self._engine = check, engine
        self._kept = engine.store(scratch) if check.dataset_checks or not check.counts_by_piece else None
        self._counts = [0, 0] * len(check.rules)

    def add(self, good: Piece) -> None:
        check = self._check
        if not (check.rules or check.dataset_checks):
            return
        piece = self._engine.run(check.audited, good)
        if self._kept is not None:
            self._kept.add(piece)
        if check.rules and check.counts_by_piece:
            self._count([self._engine.run(check.counts, piece)])

    def outcome(self, judge: Callable[[DatasetCheck, Store], DatasetOutcome]) -> ConsumerOutcome:
        check, wholes = self._check, []
        if self._kept is not None:
            wholes = [judge(one, self._kept) for one in check.dataset_checks]
            if not check.counts_by_piece:
                self._count(self._engine.run_across(check.counts, {ROWS: self._kept}))
        rules = map(RuleOutcome, check.rules, self._counts[::2], self._counts[1::2])
        unmet = tuple(fault.message for fault in check.faults)
        return ConsumerOutcome(check.consumer, unmet, tuple(rules), tuple(wholes))

    def _count(self, results: Iterable[Piece]) -> None:
        for row in (row for piece in results for row in self._engine.fetch(piece)):
            self._counts = [total + count for total, count in zip(self._counts, row, strict=True)]
