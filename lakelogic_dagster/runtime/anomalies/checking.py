"""The outcomes of a contract's anomaly rules for one batch, and what its ledger must keep for the next."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.names import counted, rounded
from lakelogic_dagster.plan.rules.dataset_rules import FIGURES, PlannedDatasetRule
from lakelogic_dagster.runtime.anomalies import forecast
from lakelogic_dagster.runtime.anomalies.forecast import LOADS_TO_LEARN, Expected, Point
from lakelogic_dagster.runtime.anomalies.loads import PastLoad, are_daily, key_of, loads_of, peers_of
from lakelogic_dagster.runtime.report.outcomes import DatasetOutcome
from lakelogic_dagster.runtime.report.report import Report, percent
from lakelogic_dagster.storage.ledger.ledger import Ledger, LedgerEntry
from lakelogic_dagster.storage.ledger.run_history import Comparison

# So many loads before the first that is judged are looked at.
_MOST_LOADS = 120
_SCALES = {"source_rows": forecast.COUNTS, "good_rows": forecast.COUNTS, "quarantine_ratio": forecast.SHARES}


def has_anomaly_rules(contract: Contract) -> bool:
    return any(rule.anomaly for rule in contract.quality.dataset_rules)


def without_anomaly_rules(report: Report) -> Report:
    """For a run that no ledger can speak of."""
    return replace(report, dataset_rules=tuple(one for one in report.dataset_rules if not one.rule.anomaly))


@dataclass(frozen=True)
class _Finding:
    """One load's figure against the loads before it."""

    load: PastLoad
    value: float
    expected: Expected | None
    loads_before: int

    @property
    def passed(self) -> bool:
        return self.expected is None or self.expected.allows(self.value)


class AnomalyCheck:
    """One batch's deliveries, among those that the table has had."""

    def __init__(
        self,
        contract: Contract,
        before: Ledger,
        read: Sequence[LedgerEntry],
        after: Ledger,
        *,
        reads_all: bool,
    ) -> None:
        """`after` is the ledger with the deliveries that were `read`.

        With `reads_all`, every run of the contract reads all of its source.
        """
        self._contract, self._ledger, self._reads_all = contract, after, reads_all
        self._read = {one.number for one in read}
        known = {(one.partition, one.id) for one in before.in_force}
        self._new = {
            one.number for one in read if (one.partition, one.id) not in known and not one.repeats_rows
        }

    def judged(self, report: Report) -> tuple[Report, Ledger]:
        """The report with its anomaly rules decided, and the ledger with this batch's figures."""
        outcomes = [self._outcome(one, report) if one.rule.anomaly else one for one in report.dataset_rules]
        skipped = (
            one.rule.name for one, outcome in zip(report.dataset_rules, outcomes, strict=True) if not outcome
        )
        notes = [
            f"{name} was not checked, as the batch mixes new rows with loaded ones. A dry run checks it."
            for name in skipped
        ]
        report = replace(report, dataset_rules=tuple(filter(None, outcomes)), notes=(*report.notes, *notes))
        return report, self._ledger

    def _loads(self, rule: PlannedDatasetRule, now: datetime.datetime) -> list[PastLoad]:
        assert rule.anomaly
        since, loads = rule.anomaly.since, loads_of(self._ledger, self._contract, now)
        return [one for one in loads if not since or one.time.date() >= since or self._is_new(one)]

    def _is_new(self, load: PastLoad) -> bool:
        return any(one.number in self._new for one in load.entries)

    def _outcome(self, measured: DatasetOutcome, report: Report) -> DatasetOutcome | None:
        rule, now = measured.rule, report.started_at
        loads = self._loads(rule, now)
        if not (new := list(filter(self._is_new, loads))):
            return self._repeated(rule, loads)
        if all(one.figure(rule) is not None for one in new):
            return self._of_new(rule, self._findings(rule, new, loads))
        # Only the batch as a whole has this figure.
        value = float(report.quarantine_ratio) if rule.measure == "quarantine_ratio" else measured.value
        if value is None or not math.isfinite(value):
            why = measured.detail.partition(", and must")[0]
            return DatasetOutcome(rule, None, False, None, f"{why}, so it cannot be compared")
        if not self._reads_all and self._read - self._new:
            return None
        if len(new) > 1 and not self._reads_all:
            return self._of_several(rule, value, new, loads)
        last = new[-1].entries[-1]
        figures = {**(last.figures or {}), key_of(rule): value}
        self._ledger = self._ledger.with_entries([last._replace(figures=figures)])
        loads = self._loads(rule, now)
        return self._of_new(rule, self._findings(rule, list(filter(self._is_new, loads))[-1:], loads))

    def _findings(
        self, rule: PlannedDatasetRule, judged: Sequence[PastLoad], loads: Sequence[PastLoad]
    ) -> list[_Finding]:
        """A first run is only learned from, however many loads it brings."""
        loads = [one for one in loads if one.figure(rule) is not None]
        is_learning = sum(not self._is_new(one) for one in loads) < LOADS_TO_LEARN
        found: dict[int, _Finding] = {}
        for load in judged:
            if id(load) not in found:
                series = peers_of(load, loads)
                series = series[max(series.index(load) - _MOST_LOADS, 0) :]
                values, is_daily = [one.figure(rule) or 0 for one in series], are_daily(series)
                points = [
                    Point(value, one.time.weekday() * is_daily, one.source_rows)
                    for one, value in zip(series, values, strict=True)
                ]
                scale = _SCALES.get(rule.measure) or forecast.scale_of(points)
                for at, expected in enumerate(forecast.expected_ranges(points, scale)):
                    limits = None if is_learning else expected and _as_asked(expected, rule)
                    found.setdefault(id(series[at]), _Finding(series[at], values[at], limits, at))
        return [found[id(load)] for load in judged]

    def _of_new(self, rule: PlannedDatasetRule, findings: Sequence[_Finding]) -> DatasetOutcome:
        failed = [one for one in findings if not one.passed]
        outcome = _outcome(rule, (failed or findings)[-1], names_load=len(findings) > 1)
        detail = outcome.detail + f", like {counted(len(failed) - 1, 'other load')} here" * (len(failed) > 1)
        if failed and rule.severity == "error" and self._contract.quality.fail_pipeline_on_dataset_error:
            detail += (
                ". If the data is right, run once with the rule's severity at warning. "
                "If the change will last, set its 'since' to the first day of it"
            )
        return replace(outcome, detail=detail, comparisons=tuple(map(_comparison, findings)))

    def _of_several(
        self, rule: PlannedDatasetRule, value: float, new: Sequence[PastLoad], loads: Sequence[PastLoad]
    ) -> DatasetOutcome:
        """One figure of several loads may be like an average or like a sum. It is not learned from."""
        entry = new[0].entries[-1]
        whole = replace(new[0], entries=(entry._replace(figures={key_of(rule): value}),))
        (finding,) = self._findings(rule, [whole], [whole if one is new[0] else one for one in loads])
        if finding.expected:
            one = replace(finding.expected, is_new_level=False)
            summed = Expected(one.low * len(new), one.high * len(new))
            is_sum = not one.allows(value) and summed.allows(value)
            finding = replace(finding, expected=summed if is_sum else one)
        outcome = self._of_new(rule, [finding])
        return replace(outcome, detail=f"over {len(new)} loads at once, {outcome.detail}", comparisons=())

    def _repeated(self, rule: PlannedDatasetRule, loads: Sequence[PastLoad]) -> DatasetOutcome:
        """Reading the same data again must not turn a failed check green."""
        measured = [one for one in loads if one.figure(rule) is not None]
        again = [one for one in measured if any(entry.number in self._read for entry in one.entries)]
        if not measured:
            return DatasetOutcome(rule, None, True, None, _learning(0), is_repeated=True)
        outcome = _outcome(rule, self._findings(rule, (again or measured)[-1:], loads)[0], names_load=True)
        return replace(outcome, detail=f"there is no new load to compare; {outcome.detail}", is_repeated=True)


def _as_asked(expected: Expected, rule: PlannedDatasetRule) -> Expected:
    """With only the ends that the rule watches. Those of a count are whole."""
    assert rule.anomaly
    low, high = expected.low, expected.high
    if _SCALES.get(rule.measure) is forecast.COUNTS:
        low, high = math.ceil(low), math.floor(high)
    direction = rule.anomaly.direction
    return replace(
        expected, low=-math.inf if direction == "up" else low, high=math.inf if direction == "down" else high
    )


def _ends(finding: _Finding) -> tuple[float | None, float | None]:
    if not (expected := finding.expected):
        return None, None
    low, high = (end if math.isfinite(end) else None for end in (expected.low, expected.high))
    return low, high


def _comparison(finding: _Finding) -> Comparison:
    low, high = _ends(finding)
    return Comparison(time=finding.load.time, value=finding.value, low=low, high=high, passed=finding.passed)


def _outcome(rule: PlannedDatasetRule, finding: _Finding, *, names_load: bool) -> DatasetOutcome:
    load, (low, high) = finding.load, _ends(finding)
    name = load.entries[0].partition or load.entries[-1].name.rpartition("/")[2]
    subject = FIGURES.get(rule.measure, "the value") + f" in {name}" * names_load
    detail = f"{subject} is {_spelled(finding.value, rule)}"
    if not finding.expected:
        detail += f"; {_learning(finding.loads_before)}"
    else:
        words = ("at least", "") if high is None else ("", "at most") if low is None else ("", "to")
        ends = (
            f"{word} {_spelled(end, rule)}".strip()
            for word, end in zip(words, (low, high), strict=True)
            if end is not None
        )
        detail += f", and {' '.join(ends)} was expected"
        if finding.expected.is_new_level:
            detail += "; the change has lasted, so it is now the usual"
    return DatasetOutcome(rule, finding.value, finding.passed, None, detail, (low, high))


def _learning(loads: int) -> str:
    if loads >= LOADS_TO_LEARN:
        return "the rule is still learning, from the loads of this run"
    return f"the rule is still learning, with {loads} of the {LOADS_TO_LEARN} earlier loads that it needs"


def _spelled(value: float, rule: PlannedDatasetRule) -> str:
    return percent(Fraction(value)) if rule.measure == "quarantine_ratio" else rounded(value)
