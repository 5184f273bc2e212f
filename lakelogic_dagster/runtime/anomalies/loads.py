"""A ledger's deliveries as the series of loads that an anomaly rule compares."""

import datetime
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, median_low

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.runtime.anomalies.forecast import LOADS_TO_LEARN
from lakelogic_dagster.sources.inputs import short_digest
from lakelogic_dagster.sources.values.row_hashes import EPOCH, MICROSECOND
from lakelogic_dagster.storage.ledger.ledger import THIS_COMMIT, Ledger, LedgerEntry
from lakelogic_dagster.storage.planner.effective_dates import date_named

_DAILY = (datetime.timedelta(hours=12), datetime.timedelta(days=2))


def key_of(rule: PlannedDatasetRule) -> str:
    """Of its figure in the ledger. A renamed rule keeps its history, and one with other SQL does not."""
    return short_digest(" ".join(rule.measure.split()))


@dataclass(frozen=True)
class PastLoad:
    """The deliveries that count as one load: those of a partition, or of one run and one day."""

    entries: tuple[LedgerEntry, ...]
    time: datetime.datetime
    # Whether that is the date of its data, and not only when it was loaded.
    is_dated: bool
    # The key of a partition that is no time. Each has a series of its own.
    series: str | None = None

    @property
    def source_rows(self) -> int:
        return sum(one.records - one.skipped for one in self.entries)

    def figure(self, rule: PlannedDatasetRule) -> float | None:
        """From its deliveries' counts, or else as it was recorded of its batch."""
        if rule.measure == "source_rows":
            return self.source_rows
        counts = [(one.good, one.quarantined) for one in self.entries]
        if rule.measure != rule.sql and all(None not in pair for pair in counts):
            good, bad = (sum(filter(None, column)) for column in zip(*counts, strict=True))
            return good if rule.measure == "good_rows" else bad / max(self.source_rows, good + bad, 1)
        recorded = ((one.figures or {}).get(key_of(rule)) for one in reversed(self.entries))
        return next((figure for figure in recorded if figure is not None), None)


def loads_of(ledger: Ledger, contract: Contract, now: datetime.datetime) -> list[PastLoad]:
    """In the order of their data, so that a backfill takes its place in the past."""
    entries = _standing(ledger, contract)
    named = {one.number: date_named(one.relative_name or one.name) for one in entries if one.kind == "file"}
    if len(set(named.values())) == 1 < len(named):
        # It is the date of the project's folder, or of a single day.
        named.clear()

    def loaded(entry: LedgerEntry) -> datetime.datetime:
        return now if entry.loading_commit == THIS_COMMIT else EPOCH + entry.loading_commit * MICROSECOND

    def day_of(entry: LedgerEntry) -> datetime.datetime | None:
        date = named.get(entry.number)
        return date if date and date.time() == datetime.time() else None

    # Unless files grow as a rule, the records that a dated one gains belong to its day.
    heads = {one.number: one for one in entries if one.head is None and day_of(one)}
    grown = {one.head for one in entries if one.head in heads}
    heads = heads if 2 * len(grown) < len(heads) else {}
    groups = defaultdict[object, list[LedgerEntry]](list)
    for one in entries:
        is_period = one.partition is not None and contract.partitioning
        commit = heads.get(one.version, one).loading_commit
        groups[one.partition if is_period else (commit, one.partition, day_of(one))].append(one)
    # Where a run brings one file as a rule, several at once are loads that were caught up on.
    is_one_by_one = bool(groups) and median_low(map(len, groups.values())) == 1
    loads = []
    for group in groups.values():
        first = group[0]
        if first.partition is not None and contract.partitioning:
            start = contract.partitioning.window(first.partition).start
            loads.append(PastLoad(tuple(group), start.replace(tzinfo=None), is_dated=True))
            continue
        splits = is_one_by_one and first.kind == "file" and not day_of(first)
        for part in ([one] for one in group) if splits else [group]:
            date = named.get(part[-1].number)
            loads.append(PastLoad(tuple(part), date or loaded(first), date is not None, first.partition))
    return sorted(loads, key=lambda load: (load.time, load.entries[0].number))


def _standing(ledger: Ledger, contract: Contract) -> list[LedgerEntry]:
    """Those that say what the source is like: each once, and none that was taken back or corrected."""
    latest: dict[object, LedgerEntry] = {}
    for one in sorted(ledger.entries.values()):
        if one.parent is not None or one.repeats_rows:
            continue
        is_period = one.partition is not None and contract.partitioning
        was_corrected = one.ended is not None and (
            is_period or (one.kind == "file" and contract.strategy == "append")
        )
        is_dated = is_period or (one.kind == "file" and date_named(one.name.rpartition("/")[2]))
        if not (was_corrected or one.is_undone or one.is_lost):
            latest[(one.partition, one.name, one.skipped) if is_dated else (one.partition, one.id)] = one
    return sorted(latest.values())


def peers_of(load: PastLoad, loads: Sequence[PastLoad]) -> list[PastLoad]:
    """The series that it is in. With several loads a day, those at its hour, once there are enough."""
    series = [one for one in loads if one.series == load.series]
    same_hour = [one for one in series if one.time.hour == load.time.hour]
    has_enough = sum(one.time < load.time for one in same_hour) >= LOADS_TO_LEARN
    return same_hour if has_enough and _usual_gap(series) < _DAILY[0] else series


def are_daily(loads: Sequence[PastLoad]) -> bool:
    return _DAILY[0] <= _usual_gap(loads) <= _DAILY[1]


def _usual_gap(loads: Sequence[PastLoad]) -> datetime.timedelta:
    gaps = [(late.time - early.time).total_seconds() for early, late in itertools.pairwise(loads)]
    return datetime.timedelta(seconds=median(gaps or [0]))
