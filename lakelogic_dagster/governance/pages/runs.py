"""A dataset's recent runs, as figures for charts."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from lakelogic_dagster.storage.ledger.run_history import Comparison, RunRecord

MOST_RUNS = 30
_MOST_REASONS = 12
_MOST_LOADS = 60


@dataclass(frozen=True)
class AnomalyChart:
    """An anomaly rule's latest loads, with the range that it expected of each."""

    rule: str
    loads: list[Comparison]

    @property
    def axis(self) -> tuple[float, float]:
        figures = [one for load in self.loads for one in (load.value, load.low, load.high) if one is not None]
        low, high = min(0, *figures), max(0, *figures)
        return low, high if high > low else 1

    def share(self, figure: float) -> float:
        """Of the way up the axis."""
        low, high = self.axis
        return (figure - low) / (high - low)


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
    def anomalies(self) -> list[AnomalyChart]:
        """A load that was blocked and tried again is drawn once."""
        latest = defaultdict[str, dict[object, Comparison]](dict)
        for record in self.records:
            for rule, loads in record.comparisons.items():
                latest[rule] |= {(load.time, load.value): load for load in loads}
        return [
            AnomalyChart(rule, sorted(loads.values(), key=lambda load: load.time)[-_MOST_LOADS:])
            for rule, loads in latest.items()
        ]

    @property
    def reasons(self) -> list[tuple[str, int]]:
        counted = sum((Counter(one.reasons) for one in self.records), Counter[str]()).most_common()
        if len(rest := counted[_MOST_REASONS:]) < 2:
            return counted
        return [*counted[:_MOST_REASONS], (f"{len(rest)} other reasons", sum(count for _, count in rest))]
