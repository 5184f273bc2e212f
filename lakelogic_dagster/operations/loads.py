"""Listing a table's deliveries, and what people have done to it. Only the ledger is read."""

import datetime
from collections import Counter
from dataclasses import dataclass
from typing import Unpack

from lakelogic_dagster.operations.open_project import OpenProject, Where
from lakelogic_dagster.plan.loading import ContractLike
from lakelogic_dagster.storage.ledger.ledger import Ledger, LedgerEntry, Operation

IN_FORCE, REPLACED, UNDONE = "in force", "replaced", "undone"


@dataclass(frozen=True)
class LoadedDelivery:
    """One delivery of a table. Its counts are those of its last reading, and None where that kept none."""

    dataset: str
    delivery: int
    source: str
    partition: str | None
    # In ISO 8601.
    loaded_at: str
    run_id: str
    contract_version: str
    records: int
    good: int | None
    quarantined: int | None
    # `in force`, `replaced` or `undone`.
    state: str


@dataclass(frozen=True)
class LoadHistory:
    """A table's deliveries and operations, oldest first."""

    dataset: str
    loads: list[LoadedDelivery]
    operations: list[Operation]


def list_loads(contracts: ContractLike | OpenProject, **where: Unpack[Where]) -> list[LoadHistory]:
    """What was loaded into the table of a contract, or of each contract in a folder."""
    project = OpenProject.of(contracts, where)
    return [history_of(one.name, project.ledger(one)) for one in project.selected]


def history_of(dataset: str, ledger: Ledger) -> LoadHistory:
    roots = [one for one in ledger.entries.values() if one.parent is None]
    roots.sort(key=lambda one: (one.loading_commit, one.number))
    # A delivery that was read again has an entry for each reading.
    latest = {(one.id, one.partition, one.loading_commit): one for one in roots}
    return LoadHistory(dataset, described(dataset, ledger, list(latest.values())), list(ledger.operations))


def described(dataset: str, ledger: Ledger, roots: list[LedgerEntry]) -> list[LoadedDelivery]:
    """Records that were replayed, or read again from the quarantine, count with their delivery."""
    gained, failing = Counter[int](), Counter[int]()
    for child in ledger.entries.values():
        if child.parent is not None and child.parent in ledger.entries:
            is_replay = child.run != ledger.entries[child.parent].run
            gained[child.parent] += child.good or 0
            failing[child.parent] += -(child.good or 0) if is_replay else child.quarantined or 0
    return [
        LoadedDelivery(
            dataset,
            one.number,
            one.name,
            one.partition,
            datetime.datetime.fromtimestamp(one.loading_commit // 10**6, datetime.UTC).isoformat(),
            one.loading_run,
            one.contract_version,
            one.records - one.skipped,
            None if one.good is None else one.good + gained[one.number],
            None if one.quarantined is None else max(one.quarantined + failing[one.number], 0),
            IN_FORCE if one.ended is None else UNDONE if one.is_undone else REPLACED,
        )
        for one in roots
    ]
