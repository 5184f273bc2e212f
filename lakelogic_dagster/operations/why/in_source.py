"""What a contract's source has of some rows, which tells of those that its table has not kept."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from lakelogic_dagster.arrow_types import is_one_of
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import matches
from lakelogic_dagster.operations.open_project import OpenProject
from lakelogic_dagster.operations.quarantine.privacy import discreet_text
from lakelogic_dagster.operations.source_records import FoundRecords, records_in, validated
from lakelogic_dagster.operations.why.fates import (
    COMBINED,
    DELETED,
    FILTERED,
    NOT_LOADED,
    PUBLISHED,
    QUARANTINED,
    UNDONE,
    Fate,
)
from lakelogic_dagster.operations.why.matching import Match
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.columns.rejected_rows import REMOVED_BY
from lakelogic_dagster.plan.load_modes import LoadMode, mode_of
from lakelogic_dagster.plan.steps import planned_steps
from lakelogic_dagster.sources.erasures import ErasedValues, any_of, in_malformed
from lakelogic_dagster.sources.files.file_inputs import FileInput
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.value_range import ValueRange
from lakelogic_dagster.storage.erasures import erasures_of
from lakelogic_dagster.storage.planner.files import is_among
from lakelogic_dagster.storage.planner.found_inputs import FoundInputs
from lakelogic_dagster.storage.planner.snapshots import is_unchanged
from lakelogic_dagster.storage.quarantine.entries import reason_name
from lakelogic_dagster.storage.quarantine.table import QuarantineTable

# Landing files of up to this size in all are always read.
_FEW_BYTES = 64 << 20
_NOT_HELD = "it fails the contract, and the quarantine no longer has it"
_BY_OTHERS = "it passes alone, so a step that compares rows, or an earlier contract, took it out"


class SourceFates:
    """Reads the matching records of one contract's source, and runs the contract on them alone."""

    def __init__(
        self, project: OpenProject, contract: Contract, match: Match, *, has_column: bool, all_files: bool
    ) -> None:
        """Without `has_column`, the table does not store the field, so its rows cannot be looked up."""
        self._project, self._contract, self._match = project, contract, match
        self._has_column, self._all_files = has_column, all_files
        self._ledger, self._read_options = project.ledger(contract), ReadOptions.of(contract)
        self._found = project.inputs(contract)
        self.notes = [] if self._found else list(self._found.notes)

    def added_to(self, stored: Sequence[Fate]) -> list[Fate]:
        fates = list(stored)
        for source in self._worth_reading(stored):
            self._project.report_progress(f"{self._contract.name}: looking through {source.name}")
            try:
                if records := records_in(self._narrowed(source), self._read_options, self._test):
                    fates = self._joined(fates, list(self._fates(source, records)))
            except LakeLogicError as error:
                self.notes.append(str(error))
        return sorted(fates, key=lambda one: (one.source or "", one.record or 0))

    def _worth_reading(self, stored: Sequence[Fate]) -> list[Input]:
        inputs = self._found.with_passed_over if self._match.columns else []
        size = sum(one.size for one in self._ledger.in_force)
        if self._all_files or not stored or size <= _FEW_BYTES:
            return inputs
        named = {one.source for one in stored}
        wanted = [
            one
            for one in inputs
            if not isinstance(one, FileInput) or one.name in named or self._loaded(one) is not None
        ]
        if skipped := len(inputs) - len(wanted):
            self.notes.append(
                f"{self._contract.name}: {skipped:,} loaded files were not read, so rows that a step took "
                "out of them are not shown. Ask for all files to see those."
            )
        return wanted

    def _narrowed(self, source: Input) -> Input:
        match = self._match
        if len(match.columns) == 1 and match.datatype.is_number and match.value.isdecimal():
            return source.within(
                ValueRange(match.columns[0], numbers=(int(match.value), int(match.value) + 1))
            )
        return source

    def _test(self, records: pa.Table, malformed: pa.Array) -> pa.Array:
        flags, match, names = [self._match.in_rows(records)], self._match, records.column_names
        for name in (
            found
            for one in match.columns
            for found in matches(one, names)[:1]
            if malformed.null_count < len(malformed)
        ):
            values = ErasedValues("source", (name,), is_number=match.datatype.is_number).with_values(
                [match.value], ""
            )
            flags.append(in_malformed(values, "", malformed, names.index(name)))
        return any_of(flags, len(records))

    def _loaded(self, source: Input) -> int | None:
        """How many of its records have been loaded. None if all have, as it is now."""
        known = self._ledger.versions_of(source.name)
        if source.is_snapshot:
            return None if known and is_unchanged(known[-1], source, self._found) else 0
        if is_among(source, known, self._read_options):
            return None
        return (
            (source.records_kept_from(known[-1].content, known[-1].records, self._read_options) or 0)
            if known
            else 0
        )

    def _fates(self, source: Input, records: FoundRecords) -> Iterator[Fate]:
        contract, loaded = self._contract, self._loaded(source)
        undone = [one for one in self._ledger.history_of(source.name) if one.is_undone]
        if loaded is not None and is_among(source, undone, self._read_options):
            yield from (Fate(UNDONE, source.name, number) for number in records.numbers if number > loaded)
            return
        fates = dict.fromkeys(records.numbers, Fate(PUBLISHED))
        if mode_of(contract) is LoadMode.REBUILD and not self._has_column:
            fates = dict.fromkeys(
                records.numbers, Fate(COMBINED, detail="with other rows, by the contract's steps")
            )
        with self._project.run(contract, inputs=FoundInputs.handed_in([records.input])) as run:
            run.read_options = replace(
                run.read_options, erasures=erasures_of(contract, self._project.targets(contract))
            )
            _, bad, removed = validated(run)
        for row in removed.to_pylist():
            fates[row[columns.ROW_COLUMN]] = Fate(FILTERED, detail=self._step(row[REMOVED_BY]))
        for row in bad.to_pylist() if mode_of(contract) is not LoadMode.REBUILD else ():
            reasons = "; ".join(map(reason_name, row[columns.ERRORS_COLUMN]))
            fates[row[columns.ROW_COLUMN]] = Fate(QUARANTINED, detail=discreet_text(reasons))
        held = self._in_quarantine(source) if len(bad) and not source.is_snapshot else records.numbers
        for number in records.numbers:
            fate = fates[number]
            if loaded is not None and number > loaded and not (source.is_snapshot and fate.state == FILTERED):
                fate = Fate(NOT_LOADED, detail=f"would be {fate.state} {fate.detail}".strip())
            elif fate.state == QUARANTINED and number not in held:
                fate = Fate(DELETED, detail=_NOT_HELD)
            elif fate.state == PUBLISHED and self._has_column:
                # Unless the table has it, in which case that is shown.
                fate = Fate(FILTERED, detail=_BY_OTHERS)
            yield replace(fate, source=source.name, record=number)

    def _in_quarantine(self, source: Input) -> Collection[int]:
        quarantine = QuarantineTable(self._project.targets(self._contract).quarantine)
        names = [source.name, *(one.name for one in self._ledger.history_of(source.name))]
        return {
            number
            for rows in quarantine.read((columns.SOURCE_COLUMN, columns.ROW_COLUMN))
            for number in rows[columns.ROW_COLUMN]
            .filter(is_one_of(rows[columns.SOURCE_COLUMN], names))
            .to_pylist()
        }

    def _step(self, name: str) -> str:
        step = next((one for one in planned_steps(self._contract) if one.name == name), None)
        if step is None:
            return f"as it was {name}"
        sql = getattr(step.settings, "sql", None)
        is_discreet = (
            not any(one.is_personal for one in self._contract.fields) and not self._match.is_personal
        )
        return f"by the step {name}" + (
            f" ({discreet_text(sql)})" if sql and (is_discreet or "'" not in sql) else ""
        )

    @staticmethod
    def _joined(stored: Sequence[Fate], read: Sequence[Fate]) -> list[Fate]:
        """What is stored is true. The source adds record numbers, and the records that left no row."""
        fates, name = list(stored), read[0].source
        is_table = bool(name and name.startswith("table:"))
        numbered = {one.record for one in fates if one.source == name and not is_table}
        free = [
            at
            for at, one in enumerate(fates)
            if one.source in (name, None) and (one.record is None or is_table)
        ]
        for fate in (one for one in read if one.record not in numbered):
            if free and (
                fate.detail in (_BY_OTHERS, _NOT_HELD)
                or (is_table and fate.state in (NOT_LOADED, QUARANTINED))
            ):
                at = free.pop(0)
                fates[at] = replace(fates[at], source=name, record=fates[at].record or fate.record)
            else:
                fates.append(fate)
        return fates
