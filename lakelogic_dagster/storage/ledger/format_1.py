"""Reading a ledger of format 1, which had no delivery numbers. They are given here, the same every time."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lakelogic_dagster.locations import LocalLocation
from lakelogic_dagster.storage.ledger.ledger import Ledger, LedgerEntry, TableFacts
from lakelogic_dagster.storage.tables.table import Table


@dataclass(frozen=True)
class Format1Ledger(Ledger):
    # A delivery's number by the ids that its quarantined rows have, by its source, and by its partition.
    numbers: dict[tuple[str, str | None], int] = field(default_factory=dict)
    published_runs: frozenset[str] = frozenset()
    # Whether a full refresh had written its quarantine, and then stopped.
    was_refreshing: bool = False

    def number_of(self, input_id: str, source: str | None, partition: str | None, run: str) -> int | None:
        """Of a quarantined row's delivery. None if the row's run did not publish."""
        if run not in self.published_runs or (self.partitions and partition is None):
            return None
        keys = (("input", input_id), ("source", source), ("partition", partition))
        return next((self.numbers[key] for key in keys if key in self.numbers), None)


def ledger_of(blank: Ledger, manifests: Sequence[Any], *, was_refreshing: bool) -> Format1Ledger:
    """The manifests are newest first."""
    receipts: dict[str, Any] = {}
    partitions: dict[str, list[Any]] = {}
    for manifest in reversed(manifests):
        for key in manifest["dropped"]:
            receipts.pop(key, None)
        for receipt in manifest["inputs"]:
            receipts.pop(receipt["id"], None)
            receipts[receipt["id"]] = receipt
        partitions |= manifest["partitions"]
    found = sorted(receipts.values(), key=lambda one: one["marker"])
    if partitions and (shared := [one for one in found if one["partition"] is None]):
        # An input of all partitions was recorded once, in its latest version.
        found = [
            {**one, "partition": key, "marker": commit, "run": run, "is_shared": True}
            for key, (commit, run) in partitions.items()
            for one in shared
            if one["marker"] >= commit
        ]
    entries, numbers = {}, dict[tuple[str, str | None], int]()
    for number, receipt in enumerate(found, 1):
        entries[number] = entry = _entry(number, receipt)
        numbers["partition", entry.partition or ""] = number
        if not receipt.get("is_shared"):
            numbers |= {("input", receipt["id"]): number, ("input", receipt["batch"]): number}
            numbers |= {} if entry.kind == "file" or partitions else {("source", entry.name): number}
    latest = manifests[0]
    facts = TableFacts(
        len(entries), latest["calendar"], latest["loaded_at"], landed=latest.get("landed", blank.chain[0])
    )
    runs = frozenset([*(one["run"] for one in receipts.values()), *(run for _, run in partitions.values())])
    commits = {key: commit for key, (commit, _) in partitions.items()}
    return Format1Ledger(
        entries, {}, commits, facts, blank.home, blank.chain, (), 1, numbers, runs, was_refreshing
    )


def _entry(number: int, receipt: dict[str, Any]) -> LedgerEntry:
    commit = receipt["marker"]
    is_file = receipt["stamp"] or receipt["name"].startswith(("http://", "https://"))
    same = (
        "id",
        "name",
        "digest",
        "run",
        "relative_name",
        "size",
        "stamp",
        "records",
        "partition",
        "has_watermark",
    )
    return LedgerEntry(
        number,
        **{key: receipt[key] for key in same},
        # A commit's id was its time.
        date=commit,
        commit=commit,
        written=commit,
        kind="file" if is_file else "rows",
        is_untied=True,
    )


def repeat(table: Table, name: str, ledger: Ledger) -> None:
    """A manifest that changes nothing, as the quarantine may not have its delivery numbers yet."""
    facts = {
        "calendar": ledger.facts.calendar,
        "loaded_at": ledger.facts.loaded_at,
        "landed": ledger.facts.landed,
    }
    manifest: dict[str, Any] = {
        "format": 1,
        "previous": ledger.chain[0],
        **facts,
        "inputs": [],
        "dropped": [],
        "partitions": {},
    }
    table.write_record(name, json.dumps(manifest).encode())


def clear_keys(table: Table) -> None:
    """Delete the keys that its merges noted, which the change log has replaced."""
    folder = table.target.own_folder / "keys"
    with contextlib.suppress(OSError):
        for run in [*(folder / name for name in folder.folders()), folder]:
            for file in run.files():
                file.delete()
            if isinstance(run, LocalLocation):
                run.path.rmdir()
