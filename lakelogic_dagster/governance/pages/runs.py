"""A dataset's recent runs, as figures for charts."""

from collections import Counter
from dataclasses import dataclass

from lakelogic_dagster.storage.ledger.run_history import RunRecord

MOST_RUNS = 30
_MOST_REASONS = 12


@dataclass(frozen=True)
class Runs:
    """A dataset's recent runs, ready to be charted."""

    # Oldest first.
    records: list[RunRecord]

    @property
    def top(self) -> int:
        """The end of the chart's axis: a round number of rows that no run exceeds, and that halves."""
        most = max(one.good + one.quarantined + one.removed for one in self.records)
        scale: int = 10 ** max(len(str(most)) - 2, 0)
        return next(top * scale for top in (2, 4, 10, 20, 30, 40, 60, 80, 100) if top * scale >= most)

    @property
    def reasons(self) -> list[tuple[str, int]]:
        counted = sum((Counter(one.reasons) for one in self.records), Counter[str]()).most_common()
        if len(rest := counted[_MOST_REASONS:]) < 2:
            return counted
        return [*counted[:_MOST_REASONS], (f"{len(rest)} other reasons", sum(count for _, count in rest))]
