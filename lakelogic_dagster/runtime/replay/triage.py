"""Deciding what becomes of each selected entry, by trying its record until only the wanted rows come out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from lakelogic_dagster.plan.flow import time_partition
from lakelogic_dagster.plan.flow.exploded_rows import is_within
from lakelogic_dagster.runtime.replay.attempt import ReplayAttempt, ResultRow
from lakelogic_dagster.runtime.replay.corrections import Record
from lakelogic_dagster.runtime.replay.report import PUBLISHED
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry

SUPERSEDED = "superseded by a newer row of its key"
_CHANGED = (
    "Their record no longer gives the rows that it gave, so theirs cannot be told from those that were "
    "published. Keep the length of its lists, or discard them."
)
_ELSEWHERE = "Their date is in none of the contract's partitions. Correct it, or discard them."


@dataclass(frozen=True)
class Obstacle:
    """Why an entry cannot be replayed."""

    text: str
    # Whether a run that reads their input again can take them, and with that their corrections.
    waits: bool = True


@dataclass
class ReplayTriage:
    """Sorts the selected entries into those to try, those held back, and the parts to leave out."""

    # The entries that are still being replayed.
    live: dict[Record, list[QuarantineEntry]]
    held: dict[str, Obstacle] = field(default_factory=dict)
    left_out: defaultdict[Record, set[str]] = field(default_factory=lambda: defaultdict(set))

    def hold(self, entry: QuarantineEntry, obstacle: Obstacle) -> None:
        self.held[entry.id] = obstacle
        self.live[entry.record].remove(entry)
        if not self.live[entry.record]:
            del self.live[entry.record]

    @property
    def entries(self) -> list[QuarantineEntry]:
        return [entry for entries in self.live.values() for entry in entries]

    def narrow(self, attempt: ReplayAttempt) -> bool:
        """Whether the trial gave rows that it must not, so that another is needed."""
        before = self._progress
        for entry in self.entries:
            leaves = leaves_of(entry, attempt)
            if any(leaf.removed_by == time_partition.STEP for leaf in leaves):
                self.hold(entry, Obstacle(_ELSEWHERE, waits=False))
            elif entry.part and not leaves:
                self.hold(entry, Obstacle(_CHANGED, waits=False))
        for record, entries in self.live.items():
            wanted = {leaf for entry in entries for leaf in leaves_of(entry, attempt)}
            self.left_out[record].update(leaf.part for leaf in attempt.leaves[record] if leaf not in wanted)
        return self._progress != before

    @property
    def _progress(self) -> tuple[int, int]:
        return len(self.held), sum(map(len, self.left_out.values()))


def leaves_of(entry: QuarantineEntry, attempt: ReplayAttempt) -> list[ResultRow]:
    """The rows that an entry's own row ended as. Its whole record may have ended before it was made."""
    return [
        leaf
        for leaf in attempt.leaves[entry.record]
        if is_within(leaf.part, entry.part) or (leaf.kind != "good" and is_within(entry.part, leaf.part))
    ]


def resolution(leaves: Sequence[ResultRow]) -> str | None:
    """Why an entry with these rows is released, or None if it stays, with fresh reasons."""
    bad = [leaf for leaf in leaves if leaf.kind == "bad"]
    if any(leaf.kind == "good" for leaf in leaves):
        return f"{PUBLISHED}, but for the rows of it that have entries of their own" if bad else PUBLISHED
    if bad:
        return "replaced by an entry for each of its rows" if len(bad) > 1 else None
    return f"removed by the step {leaves[0].removed_by if leaves else 'sql'}"


def by_record(entries: Sequence[QuarantineEntry]) -> dict[Record, list[QuarantineEntry]]:
    found = defaultdict(list)
    for entry in entries:
        found[entry.record].append(entry)
    return dict(found)
