"""Finding the corrections and discards that apply to a batch, so that reading again undoes none."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.locations.digests import Content
from lakelogic_dagster.names import squeezed_key
from lakelogic_dagster.plan.flow import exploded_rows
from lakelogic_dagster.plan.quarantine_columns import (
    CORRECTION_COLUMN,
    DISCARDED,
    RAW_COLUMN,
    ROW_COLUMN,
    SOURCE_COLUMN,
    STATE_COLUMN,
)
from lakelogic_dagster.plan.source_shape import SECRET_VARIABLE
from lakelogic_dagster.sources.batch.input_parts import reading
from lakelogic_dagster.sources.decisions import Decision, Decisions
from lakelogic_dagster.sources.inputs import Delivery, Input, short_digest
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.stored.quarantined import corrected_cells
from lakelogic_dagster.sources.stored.stored_rows import StoredDelivery
from lakelogic_dagster.sources.tables.data_files import DataFile
from lakelogic_dagster.sources.values.raw_records import Identity
from lakelogic_dagster.storage.planner.load_plan import PlannedRead
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry
from lakelogic_dagster.storage.quarantine.table import QuarantineTable


def recalled(
    quarantine: QuarantineTable | None,
    reads: Sequence[PlannedRead],
    read_options: ReadOptions,
    partition: str | None,
) -> list[PlannedRead]:
    """An equal record in another partition than `partition` is another record, unless that is None."""
    if quarantine is None or quarantine.decided is None or not reads:
        return list(reads)
    by_file_name: defaultdict[str, list[QuarantineEntry]] = defaultdict(list)
    for entry in _candidates(quarantine, _files_about(quarantine, reads)):
        if partition is None or entry.partition in (None, partition):
            by_file_name[Path(entry.source or "").name].append(entry)
    names = {one.entry.name for one in reads}

    def amended(read: PlannedRead) -> Delivery:
        delivery, source = read.delivery, read.delivery.input
        if isinstance(delivery, StoredDelivery):
            # Its rows are corrected already, and their numbers are not those of their records.
            return delivery
        own = {source.name, *read.names}
        with reading(source, read_options):
            entries = [
                entry
                for file_name in dict.fromkeys(Path(name).name for name in sorted(own))
                for entry in by_file_name.get(file_name, ())
                if entry.source in own or (entry.source not in names and is_version(entry, source))
                if not read.is_new or entry.delivery is None
            ]
            if not any(map(_is_decided, entries)):
                return delivery
            decisions, lost = _decisions(entries, source, read_options)
        notice = (
            f"{source.name}: the corrections of {lost:,} of its records are not applied in full, because a "
            "masked value is not stored. Correct them in the source."
        )
        notices = filter(None, [delivery.notice, notice if lost else None])
        return replace(delivery, decisions=decisions, notice=" ".join(notices) or None)

    return [replace(read, delivery=amended(read)) for read in reads]


def is_version(entry: QuarantineEntry, source: Input) -> bool:
    """Whether the input has the content that the entry came from, even if it has moved."""
    digest, stored = source.content.digest, entry.reading.content
    return short_digest(entry.source or "", digest) == entry.input or bool(stored and stored[0] == digest)


def unchanged_records(source: Input, read_options: ReadOptions) -> Callable[[QuarantineEntry], bool]:
    """Tells whether an entry's record is still in the input, under its number."""

    @functools.cache
    def kept(content: tuple[str, int]) -> int:
        return source.records_in_place(Content(*content), read_options)

    def is_there(entry: QuarantineEntry) -> bool:
        content = entry.reading.content
        return is_version(entry, source) or bool(content and (entry.row or 0) <= kept(content))

    return is_there


def _is_decided(entry: QuarantineEntry) -> bool:
    return entry.state == DISCARDED or entry.correction_text is not None


def _files_about(quarantine: QuarantineTable, reads: Sequence[PlannedRead]) -> list[DataFile]:
    """Those that may have entries for these deliveries. A new one can only have pending ones."""
    names = {Path(name).name for one in reads for name in (one.entry.name, *one.names)}
    files = [
        one
        for one in quarantine.table.data_files
        if one.has_unnumbered or not all(read.is_new for read in reads)
    ]
    return [
        one
        for one in files
        if any(Path(name or "").name in names for name in quarantine.values_in(one, SOURCE_COLUMN))
    ]


def _candidates(quarantine: QuarantineTable, files: Sequence[DataFile]) -> list[QuarantineEntry]:
    """The entries with a decision, and those whose records equal theirs. Oldest first."""

    def is_decided(rows: pa.Table) -> pa.Array:
        flags = pc.or_(pc.equal(rows[STATE_COLUMN], DISCARDED), rows[CORRECTION_COLUMN].is_valid())
        return pc.and_(flags, rows[ROW_COLUMN].is_valid())

    decided = list(quarantine.entries(is_decided, files))
    raws = pa.array({entry.raw for entry in decided}, pa.large_string())
    twins = quarantine.entries(
        lambda rows: pc.and_not(pc.is_in(rows[RAW_COLUMN], raws), is_decided(rows)), files
    )
    return sorted([*decided, *(twins if decided else ())], key=lambda entry: entry.quarantined_at)


@dataclass(frozen=True)
class _RecordDecision:
    corrected: QuarantineEntry | None
    left_out: frozenset[str]

    @classmethod
    def of(cls, entries: Sequence[QuarantineEntry]) -> "_RecordDecision":
        decided = [entry for entry in entries if _is_decided(entry)]
        corrected = next((entry for entry in reversed(decided) if entry.correction_text), None)
        discarded = (one for one in decided if one.state == DISCARDED and not one.is_of_query)
        return cls(corrected, frozenset(one.part for one in discarded if one.part or one is decided[-1]))

    @property
    def outcome(self) -> tuple[str | None, frozenset[str]]:
        return self.corrected.correction_text if self.corrected else None, self.left_out


def _grouped(
    entries: Iterable[QuarantineEntry], key: Callable[[QuarantineEntry], Any]
) -> dict[Any, list[QuarantineEntry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups


def _is_unanimous(entries: Sequence[QuarantineEntry]) -> bool:
    """Whether equal records share one fate. If not, only their numbers tell them apart."""
    verdict = _RecordDecision.of(entries)
    latest = max(one.quarantined_at for one in entries if _is_decided(one))
    for entry in entries:
        is_covered = verdict.corrected or any(
            exploded_rows.is_within(entry.part, one) for one in verdict.left_out
        )
        if is_covered and not _is_decided(entry) and entry.quarantined_at >= latest:
            return False
    return all(
        len(
            {_RecordDecision.of(record).outcome for record in _grouped(version, lambda one: one.row).values()}
        )
        == 1
        for version in _grouped(filter(_is_decided, entries), lambda one: one.input).values()
    )


def _decisions(
    entries: Sequence[QuarantineEntry], source: Input, read_options: ReadOptions
) -> tuple[Decisions, int]:
    """And how many of the corrections lack a masked value."""
    is_there = unchanged_records(source, read_options)
    masked = (entry for entry in entries if entry.is_masked and _is_decided(entry) and is_there(entry))
    by_number = {
        row: _RecordDecision.of(group) for row, group in _grouped(masked, lambda one: one.row).items()
    }
    by_content: dict[tuple[Identity, int | None], _RecordDecision] = {}
    legible = [one for one in entries if not one.is_masked or (read_options.only_hashes and not one.fault)]
    for content, group in _grouped(legible, lambda one: one.content).items():
        if not any(map(_is_decided, group)):
            continue
        records = {None: group} if _is_unanimous(group) else _grouped(group, lambda one: one.row)
        by_content |= {(content, row): _RecordDecision.of(record) for row, record in records.items()}
    corrected = [one.corrected for one in (*by_number.values(), *by_content.values()) if one.corrected]
    made = corrections_of(corrected, {}, read_options)

    def decision(verdict: _RecordDecision) -> Decision:
        own = made[verdict.corrected.id] if verdict.corrected else Decision()
        return replace(own, left_out=verdict.left_out)

    decisions = Decisions(
        {key: decision(one) for key, one in by_content.items()},
        {key: decision(one) for key, one in by_number.items()},
        hashed=frozenset(
            frozenset(map(squeezed_key, one.reading.masked)) for one in legible if one.is_masked
        ),
        secret=os.environ.get(SECRET_VARIABLE, ""),
    )
    lost = {
        entry.id for entry in corrected if any(isinstance(one, dict) for one in entry.correction.values())
    }
    return decisions, len(lost)


def corrections_of(
    entries: Iterable[QuarantineEntry], unstored: Mapping[str, Mapping[str, Any]], read_options: ReadOptions
) -> dict[str, Decision]:
    """By the entries' ids. `unstored` has the new values of masked cells."""
    found = {}
    for group in _grouped(entries, lambda one: one.reading_text).values():
        values = [{**entry.correction, **unstored.get(entry.id, {})} for entry in group]
        known = [{name: one for name, one in cells.items() if not isinstance(one, dict)} for cells in values]
        for entry, cells in zip(group, corrected_cells(group[0].reading, known, read_options), strict=True):
            found[entry.id] = Decision(entry.raw, entry.reading_text, entry.correction_text, cells)
    return found
