"""The deliveries that a table is made of. A ledger is a value: a load makes a new one, and commits it."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from lakelogic_dagster.locations.digests import Content

# A file can be found again. A snapshot has all the rows that its source had, and other rows are only more.
Kind = Literal["file", "snapshot", "rows"]
# In place of a commit's id, until that is known.
THIS_COMMIT = 0
# So many deliveries that are no longer in force are remembered, for a restore and for people to look up.
_MOST_ENDED = 500


class LedgerEntry(NamedTuple):
    """One delivery: one input in one version, or the records that it gained."""

    number: int
    # Of its name and content. The ids of its quarantined rows start with it.
    id: str
    name: str
    digest: str
    run: str
    # In microseconds from 1970. It dates the delivery's rows, where they have no time of their own.
    date: int
    # The commits that loaded it, that last wrote rows of it, and that took it out of force.
    commit: int = THIS_COMMIT
    written: int = THIS_COMMIT
    ended: int | None = None
    kind: Kind = "file"
    # A file's path from the table, by which it is still known after the two have moved together.
    relative_name: str | None = None
    size: int = 0
    stamp: str | None = None
    # All that the input had, and how many of those earlier deliveries took.
    records: int = 0
    skipped: int = 0
    partition: str | None = None
    # An input that a caller hands in comes after all that were loaded before it, whatever its name.
    epoch: int = 0
    # The delivery that this one continues, if its file grew; and the one whose records it replays.
    head: int | None = None
    parent: int | None = None
    # Of the contract that judged it, and where all rows depend on them, of its links and decisions.
    contract_version: str = ""
    fingerprint: str | None = None
    basis: str | None = None
    # Under SCD2: the tracked columns, and those of the change position.
    tracked: Sequence[Sequence[str]] | None = None
    # Names the whole snapshot that it is, or is part of. Whether that deletes the keys that it lacks.
    snapshot: str | None = None
    sweeps: bool = False
    # Whether it was to delete them, but has quarantined rows whose keys cannot be told.
    is_unsure: bool = False
    # Whether its quarantined rows end the earlier ones of their keys, as a changed contract judged it.
    overrules: bool = False
    copy_of: str | None = None
    has_watermark: bool = False
    # Of a table upstream: the state of its rows, and how many of its deliveries this has, with their digest.
    upstream_state: str | None = None
    covers: Sequence[int | str] | None = None
    # Whether nothing says which of the table's rows are its own.
    is_untied: bool = False
    # After a restore: whether its rows were taken back, and whether it must be read again all the same.
    is_lost: bool = False
    is_due: bool = False
    # The run and the commit that first loaded this content, where a later run has read it again.
    first_run: str | None = None
    first_commit: int | None = None
    # Its rows as it was loaded. None where that was not recorded.
    good: int | None = None
    quarantined: int | None = None
    # For anomaly rules: the figures of its batch that those counts do not give, by a digest of their SQL.
    figures: Mapping[str, float] | None = None
    # Whether it has rows that earlier deliveries had too, so that its size says nothing of the source.
    repeats_rows: bool = False
    # Whether a person took it out, so that this content is not loaded again.
    is_undone: bool = False
    # Whether the change log has lost rows that taking it out would need.
    is_pruned: bool = False

    @property
    def loading_run(self) -> str:
        return self.first_run or self.run

    @property
    def loading_commit(self) -> int:
        """It is also the time, in microseconds from 1970."""
        return self.first_commit or self.commit

    @property
    def content(self) -> Content:
        return Content(self.digest, self.size)

    @property
    def version(self) -> int:
        """The same for a file's first delivery and for those of the records that it gained."""
        return self.number if self.head is None else self.head


class LogFile(NamedTuple):
    """A file of the change log."""

    name: str
    # `rows` or `claims`.
    kind: str
    rows: int
    size: int
    # The least and the greatest delivery that it may have rows of.
    first: int
    last: int
    partition: str | None = None


class Operation(NamedTuple):
    """Something other than a load that changed the table. It holds no value of any row."""

    # `undo`, `cancel`, `apply`, `rename`, `erase` or `retention`.
    kind: str
    run: str
    # In ISO 8601.
    at: str
    user: str | None = None
    reason: str = ""
    deliveries: Sequence[int] = ()
    rows: int = 0


class TableFacts(NamedTuple):
    """What the ledger records of the table as a whole."""

    last_number: int = 0
    # The grain and zone of its time partitions.
    calendar: str | None = None
    # When a commit last brought a good row, in ISO 8601.
    loaded_at: str | None = None
    # The latest commit that was to make a change to the quarantine count.
    landed: int = 0
    # What its change log and delivery numbers were kept for. None if nothing says.
    layout: str | None = None
    # When its log took over the rows that it had, in microseconds from 1970.
    adopted_at: int | None = None
    # How many of its keys the latest snapshot lacks.
    missing_keys: int = 0
    # For tables downstream: whether it has every row of its source, and whether it only ever adds rows.
    is_complete: bool | None = None
    is_appended: bool = False
    # Where it is overwritten: the same for as long as that gives the same rows.
    rows_id: str | None = None
    # How often rows went back into quarantine that had been set aside as duplicates.
    revivals: int = 0
    # A restore that only a commit of no rows has followed, so that the table's log no longer shows it.
    restored_to: int | None = None
    # What is wrong with the table until a full refresh.
    problem: str | None = None
    # The latest version of its upstream that a partition read, and those that lack changes up to that.
    upstream_seen: str | None = None
    stale_partitions: Sequence[str] = ()
    # Whether another tool made the table, so that its columns keep their types.
    is_foreign: bool = False
    # The columns that its source has had, as squeezed keys.
    source_columns: Sequence[str] = ()
    # Of the deliveries that this commit or an earlier one ended, some are forgotten.
    forgotten: int = 0
    # By fingerprint, what each contract that loaded a delivery in force did to its records.
    contracts: Mapping[str, Mapping[str, Any]] | None = None


@dataclass(frozen=True)
class Ledger:
    """The record of a table's deliveries, and of the files of its change log."""

    entries: Mapping[int, LedgerEntry] = field(default_factory=dict)
    log_files: Mapping[str, LogFile] = field(default_factory=dict)
    # For each time partition, its latest commit.
    partitions: Mapping[str, int] = field(default_factory=dict)
    facts: TableFacts = field(default_factory=TableFacts)
    # The table's folder, if it is on this machine.
    home: str | None = None
    # The commits whose manifests it was read from, newest first, and those of the chain before.
    chain: Sequence[int] = ()
    earlier_chain: Sequence[int] = ()
    format: int = 2
    operations: Sequence[Operation] = field(default=(), kw_only=True)

    @functools.cached_property
    def in_force(self) -> list[LedgerEntry]:
        return sorted(one for one in self.entries.values() if one.ended is None)

    def of_partition(self, partition: str | None) -> list[LedgerEntry]:
        """Those in force. Without a partition, all of them."""
        return [one for one in self.in_force if partition in (None, one.partition)]

    def has(self, number: int | None) -> bool:
        return number is not None and number in self.entries and self.entries[number].ended is None

    def relative(self, name: str) -> str | None:
        return os.path.relpath(name, self.home) if self.home and os.path.isabs(name) else None  # noqa: PTH117

    @functools.cached_property
    def _by_name(self) -> Mapping[str | None, list[LedgerEntry]]:
        found = defaultdict[str | None, list[LedgerEntry]](list)
        for entry in sorted(self.entries.values()):
            if entry.parent is None:
                found[entry.name].append(entry)
                if entry.relative_name:
                    found[entry.relative_name].append(entry)
        return dict(found)

    def history_of(self, name: str, partition: str | None = None) -> list[LedgerEntry]:
        """An input's deliveries, in force or not, oldest first."""
        if found := self._by_name.get(name):
            # Older ones may have its name from before the project moved.
            found = self._by_name.get(found[-1].relative_name, found)
        else:
            found = self._by_name.get(self.relative(name), [])
        return list(found) if partition is None else [one for one in found if one.partition == partition]

    def versions_of(self, name: str, partition: str | None = None) -> list[LedgerEntry]:
        return [
            one for one in self.history_of(name) if one.ended is None and partition in (None, one.partition)
        ]

    def with_replays(self, entries: Iterable[LedgerEntry]) -> list[LedgerEntry]:
        numbers = {one.number for one in entries}
        return (
            [one for one in self.in_force if one.number in numbers or one.parent in numbers]
            if numbers
            else []
        )

    def versions(self, partition: str | None = None) -> list[list[LedgerEntry]]:
        """Those in force, each as its first delivery and those of the records that it gained."""
        found = defaultdict[int, list[LedgerEntry]](list)
        for entry in self.in_order(one for one in self.of_partition(partition) if one.parent is None):
            found[entry.version].append(entry)
        return list(found.values())

    def with_operation(self, operation: Operation) -> "Ledger":
        return replace(self, operations=(*self.operations, operation))

    def root_of(self, entry: LedgerEntry) -> LedgerEntry:
        return entry if entry.parent is None else self.entries[entry.parent]

    def in_order(self, entries: Iterable[LedgerEntry]) -> list[LedgerEntry]:
        """As one fresh run would read them. A replay follows its parent."""

        def place(entry: LedgerEntry) -> tuple[object, ...]:
            root = self.root_of(entry)
            path = (root.relative_name or root.name).split("/")
            return root.epoch, root.partition or "", path, root.version, root.number, entry.number

        return sorted(entries, key=place)

    def with_entries(self, entries: Iterable[LedgerEntry], forgotten: Iterable[int] = ()) -> "Ledger":
        changed = {**self.entries, **{one.number: one for one in entries}}
        for number in forgotten:
            del changed[number]
        last = max(self.facts.last_number, *changed, 0)
        return replace(self, entries=changed, facts=self.facts._replace(last_number=last))

    def with_facts(self, **facts: object) -> "Ledger":
        return replace(self, facts=self.facts._replace(**facts))  # type: ignore[arg-type]

    def pruned(self, present: Iterable[str]) -> "Ledger":
        """Without the oldest deliveries that have ended. The last of a file that is still there stays."""
        ended = [
            one
            for one in self.entries.values()
            if one.ended is not None and not (one.is_lost or one.is_undone)
        ]
        if len(ended) <= 2 * _MOST_ENDED:
            return self
        needed = {one.number for name in present for one in self.history_of(name)[-1:]}
        ended.sort(key=lambda one: one.ended or float("inf"))
        old = [one for one in ended[:-_MOST_ENDED] if one.number not in needed]
        horizon = max([self.facts.forgotten, *(one.ended or 0 for one in old)])
        return self.with_entries((), (one.number for one in old)).with_facts(forgotten=horizon)

    def committed(self, commit: int) -> "Ledger":
        def dated(entry: LedgerEntry) -> LedgerEntry:
            unknown = (name for name in ("commit", "written", "ended") if getattr(entry, name) == THIS_COMMIT)
            return entry._replace(**dict.fromkeys(unknown, commit))  # type: ignore[arg-type]

        undated = (
            one for one in self.entries.values() if THIS_COMMIT in (one.commit, one.written, one.ended)
        )
        partitions = {key: at or commit for key, at in self.partitions.items()}
        return replace(self.with_entries(map(dated, undated)), partitions=partitions)

    def restored(self, commit: int) -> "Ledger":
        """As a table without a change log is after a restore to that commit."""
        back = [one for one in self.in_force if one.commit > commit]
        revived = [one for one in self.entries.values() if one.commit <= commit < (one.ended or 0)]
        replayed = [self.entries[one.parent] for one in back if one.parent is not None]
        return self.with_entries(
            [
                *(one._replace(is_due=True) for one in replayed),
                *(
                    one._replace(ended=None, is_lost=False, is_undone=False, is_due=True, written=THIS_COMMIT)
                    for one in revived
                ),
                *(one._replace(ended=THIS_COMMIT, is_lost=one.parent is None) for one in back),
            ]
        )
