"""What follows a run that has published: taking its files away, and compacting its tables."""

import functools
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pyarrow.compute as pc

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import LakeLogicError, SourceError, StorageError
from lakelogic_dagster.locations import Location, locate
from lakelogic_dagster.names import some_of
from lakelogic_dagster.plan.checks.post_ingestion import clean_up_of
from lakelogic_dagster.plan.load_modes import LoadMode, mode_of
from lakelogic_dagster.plan.quarantine_columns import ACTIVE, INPUT_COLUMN, STATE_COLUMN
from lakelogic_dagster.runtime.maintenance.compaction import compact
from lakelogic_dagster.runtime.publish.source_pattern import Reach, other_readers, source_reach
from lakelogic_dagster.runtime.report.report import Report, TraceStep
from lakelogic_dagster.sources.files.file_inputs import FileInput
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.parquet.decoding import open_parquet
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.ledger import manifests
from lakelogic_dagster.storage.maintenance.landing import Landing, StillOpenError
from lakelogic_dagster.storage.planner.files import standing
from lakelogic_dagster.storage.staging import clear_staging
from lakelogic_dagster.storage.tables.single_file.file_tables import FileTarget
from lakelogic_dagster.storage.tables.table import Table


class AfterRun:
    """Clears landing files and compacts.

    Made before the run, so that what it could not do is refused while nothing is written.
    """

    def __init__(self, contract: Contract, targets: Targets, *, full_refresh: bool) -> None:
        self._contract, self._targets = contract, targets
        for target in (targets.good, targets.quarantine)[: 1 + contract.quarantine.enabled]:
            if isinstance(target, FileTarget) and self._reads(str(target.place.resolved())):
                raise StorageError(
                    f"{target}: the next run would read this file as its source, and double its rows. "
                    "Put it outside source.path, or start its name with _."
                )
        # A table elsewhere does not decide what the contract's own still needs.
        self._policy = policy = None if targets.redirected else clean_up_of(contract)
        if policy is None:
            return
        if full_refresh:
            raise LakeLogicError(
                f"{contract.name}: post_ingestion has removed the loaded files, so a full refresh would "
                "drop their rows. Put them back, and set its action to retain for this run."
            )
        if mode_of(contract) is LoadMode.REBUILD and not (
            contract.applies_files_in_order or contract.strategy == "overwrite"
        ):
            raise LakeLogicError(
                f"{contract.name}: the contract compares or combines rows, so each run needs the files that "
                "post_ingestion would take away. Load them into a table of their own, and read that."
            )
        source = self._place(contract.source.path or "")
        try:
            self._landing = Landing.at(source)
        except OSError as error:
            raise SourceError(f"{source}: cannot be read: {source.explain(error)}.") from None
        self._archive = (
            self._place(policy.archive_path or "").resolved() if policy.action == "archive" else None
        )
        if self._archive and self._landing.reaches(self._archive):
            raise StorageError(
                f"{self._archive}: the source would load the archive again. "
                "Put it outside source.path, or start its name with _."
            )

    @functools.cached_property
    def _reads(self) -> Reach:
        return source_reach(self._contract, self._targets.lake)

    @functools.cached_property
    def _other_readers(self) -> list[tuple[str, Reach]]:
        return other_readers(self._contract, self._targets.lake)

    def _place(self, written: str) -> Location:
        return locate(written, self._contract.resolve("."), self._targets.lake.storage_options, StorageError)

    def after(self, report: Report, inputs: Sequence[Input], partition: str | None) -> Report:
        """The rows are published by now, so a failure is a note, unless the contract says that it blocks."""
        clear_staging(self._targets.good)
        if report.published and self._policy:
            start, notes = time.perf_counter(), list[str]()
            taken, failures = self._take_away(inputs, partition, notes)
            if failures:
                notes.append(f"The rows are published, but post_ingestion failed: {some_of(failures)}.")
                if self._policy.cleanup_is_blocking:
                    raise StorageError(f"{notes[-1]} Fix that, and the next run finishes the job.")
            detail = f"{taken:,} {'file' if taken == 1 else 'files'} {self._policy.action}d"
            report = _with_step(report, "post_ingestion", start, [detail], notes)
        if report.published and report.inputs and self._contract.materialization.compaction.auto:
            start = time.perf_counter()
            try:
                tables = compact(self._contract, self._targets, if_due=True)
                done, notes = [str(table) for table in tables if table.is_changed], []
            except StorageError as error:
                done, notes = [], [f"The rows are published, but compaction failed: {error}"]
            report = _with_step(report, "compaction", start, done, notes) if done or notes else report
        return report

    def _take_away(
        self, inputs: Sequence[Input], partition: str | None, notes: list[str]
    ) -> tuple[int, list[str]]:
        """The table's own record says what was consumed, so this also takes what an earlier run left."""
        landing, taken, failures = self._landing, 0, []
        kept = defaultdict[str, list[str]](list)
        try:
            good = self._targets.good.open()
            ledger, masked = manifests.read(good), self._masked_inputs()
            if inputs:
                self._flush(good)
        except StorageError as error:
            return 0, [str(error).rstrip(".")]
        for source in inputs:
            place = source.path if isinstance(source, FileInput) else source.name
            consumed, path = standing(ledger, self._contract, source, partition), landing.path_of(place)
            # A caller may name any file, even one of the archive.
            if not (consumed and path and self._reads(place)):
                continue
            shown = path if place == source.name else source.name
            try:
                if masked.intersection(one.id for one in ledger.versions_of(source.name)):
                    kept["a replay needs it, as its rows are masked"].append(shown)
                elif reader := next((who for who, reads in self._other_readers if reads(place)), None):
                    kept[f"{reader} reads it too"].append(shown)
                elif self._archive and self._reads(str(self._archive / path)):
                    failures.append(f"{source.name} (the source would load it again from the archive)")
                else:
                    landing.take(source, path, consumed, self._archive)
            except StillOpenError:
                kept["a program has it open for writing"].append(path)
            except OSError as error:
                failures.append(f"{source.name} ({landing.folder.explain(error)})")
        try:
            taken = landing.finish()
        except OSError as error:
            failures.append(f"{landing.folder} ({landing.folder.explain(error)})")
        notes += [f"post_ingestion keeps {some_of(paths)}: {why}." for why, paths in kept.items()]
        return taken, failures

    def _flush(self, good: Table) -> None:
        """Else a loss of power could undo a commit, this run's or an earlier one's, whose files have gone."""
        for table in [self._targets.quarantine.open(), good] if self._contract.quarantine.enabled else [good]:
            with writing(table.path):
                table.flush()

    def _masked_inputs(self) -> set[str]:
        """Those with active rows in quarantine whose values only the file still has."""
        policy, found = self._contract.quarantine, set[str]()
        if (
            not policy.enabled
            or policy.keep_unmasked
            or not any(one.masking for one in self._contract.fields)
        ):
            return found
        table = self._targets.quarantine.open()
        with writing(table.path):
            for name in table.files:
                with table.file(name).open() as stream, open_parquet(stream) as file:
                    rows = file.read([STATE_COLUMN, INPUT_COLUMN], use_threads=False)
                found.update(rows.filter(pc.field(STATE_COLUMN) == ACTIVE)[INPUT_COLUMN].unique().to_pylist())
        return found


def _with_step(
    report: Report, name: str, start: float, details: Sequence[str], notes: Sequence[str]
) -> Report:
    good = report.counts.good
    step = TraceStep(name, good, good, time.perf_counter() - start, "; ".join([*details, *notes]))
    return replace(report, trace=(*report.trace, step), notes=(*report.notes, *notes))
