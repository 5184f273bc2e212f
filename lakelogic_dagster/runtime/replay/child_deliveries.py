"""Quarantined records as deliveries of their own, each at the place of the one that first brought it."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from lakelogic_dagster.plan.columns.delivery_tracking import CLAIMS
from lakelogic_dagster.plan.writes import change_log_columns
from lakelogic_dagster.runtime.publish.staged_write import StagedFiles, StagedWrite
from lakelogic_dagster.runtime.replay.corrections import Record
from lakelogic_dagster.sources.decisions import Decisions
from lakelogic_dagster.sources.stored.quarantined import (
    QuarantinedDelivery,
    QuarantinedInput,
    QuarantinedRecord,
)
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.ledger.ledger import Ledger, LedgerEntry
from lakelogic_dagster.storage.planner.load_plan import LoadPlan
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry
from lakelogic_dagster.storage.quarantine.stored_decisions import corrections_of
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.file_queries import FileQueries


@dataclass(frozen=True)
class Candidate:
    """A record to replay, by one of its entries, with the values of masked cells that the entry lacks."""

    entry: QuarantineEntry
    reread: Mapping[str, Any] = field(default_factory=dict)
    corrected: Mapping[str, Any] = field(default_factory=dict)


def parent_of(entry: QuarantineEntry, ledger: Ledger, partition: str | None) -> LedgerEntry | None:
    """A row that a corrected date takes to another partition joins what that has of its source."""
    own = ledger.entries[entry.delivery] if entry.delivery and ledger.has(entry.delivery) else None
    if own and partition in (None, own.partition):
        return ledger.root_of(own)
    if partition is None or not (own or entry.partition is None):
        return None
    roots = [one for one in ledger.of_partition(partition) if one.parent is None]
    return max(roots, key=lambda one: (one.name == entry.source, one.number), default=None)


def _parent(plan: LoadPlan, entry: QuarantineEntry) -> int:
    parent = parent_of(entry, plan.ledger, plan.request.partition)
    assert parent is not None
    return parent.number


def _add(
    plan: LoadPlan, first: QuarantineEntry, records: Sequence[QuarantinedRecord], decisions: Decisions
) -> None:
    source = QuarantinedInput(first.source or "", first.input, first.reading, records)
    plan.add(QuarantinedDelivery(source, decisions=decisions), is_new=True, parent=_parent(plan, first))


def add(plan: LoadPlan, candidates: Sequence[Candidate], left_out: Mapping[Record, Collection[str]]) -> None:
    """One for each input, in the order of their reading."""
    ordered = sorted(candidates, key=lambda one: one.entry.position)
    corrected = {one.entry.id: one.corrected for one in ordered}
    made = corrections_of((one.entry for one in ordered), corrected, plan.request.read_options)

    def of_input(one: Candidate) -> object:
        entry = one.entry
        return entry.input, _parent(plan, entry), replace(entry.reading, respelled=(), is_malformed=False)

    for _, members in itertools.groupby(ordered, of_input):
        group = list(members)
        records, decided = [], {}
        for entry, reread in ((one.entry, one.reread) for one in group):
            cells, text = {**entry.cells, **reread}, entry.raw if entry.fault else None
            records.append(
                QuarantinedRecord(entry.row or 0, cells, entry.reading.respelled, entry.fault, text)
            )
            decided[entry.row or 0] = replace(
                made[entry.id], left_out=frozenset(left_out.get(entry.record, ()))
            )
        first = group[0].entry
        _add(plan, first, records, Decisions(by_number=decided, is_replay=True, others=first.reading.others))


def add_without_records(plan: LoadPlan, entries: Sequence[QuarantineEntry]) -> None:
    for entry in {_parent(plan, one): one for one in entries}.values():
        _add(plan, entry, (), Decisions(is_replay=True))


def withdrawing(
    staged: StagedWrite, plan: LoadPlan, entries: Sequence[QuarantineEntry], queries: FileQueries
) -> StagedWrite:
    """With a claim of no key for each entry, which takes the place of the claims that its row had."""
    numbers: dict[int | None, int] = {}
    for read in plan.read:
        numbers.setdefault(read.entry.parent, read.entry.number)
    origins = [(numbers[_parent(plan, one)], one.row, one.part) for one in entries]
    rows = pa.table(list(map(list, zip(*origins, strict=True))), list(change_log_columns.ORIGIN))
    file, claims = queries.folder() / "part-00000-withdrawn.parquet", staged.side(CLAIMS)
    with writing(queries.scratch):
        parquet.write(file, [parquet.with_schema(rows, change_log_columns.CLAIM)], change_log_columns.CLAIM)
    return replace(staged, sides={**staged.sides, CLAIMS: StagedFiles([*claims.paths, file], claims.schema)})
