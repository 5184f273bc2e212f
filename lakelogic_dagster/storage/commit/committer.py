"""The commit protocol: quarantine first, then the manifest, then the good rows."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import NULL, Schema
from lakelogic_dagster.names import matches
from lakelogic_dagster.sources.batch import Batch
from lakelogic_dagster.sources.delta import DataFile, Labels
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.sources.locations import LocalLocation, Location
from lakelogic_dagster.storage.commit.scope import Scope
from lakelogic_dagster.storage.commit.written import OnDisk, SetAside, Written
from lakelogic_dagster.storage.guard import OvertakenError, writing
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.ledger.intake import Chooser, Intake
from lakelogic_dagster.storage.quarantine.recall import recalled
from lakelogic_dagster.storage.quarantine.superseded import LeftByGates, Superseded
from lakelogic_dagster.storage.quarantine.table import QuarantineTable
from lakelogic_dagster.storage.staging import Staging
from lakelogic_dagster.storage.tables import evolution, parquet
from lakelogic_dagster.storage.tables.table import Partition, Table, Target


@dataclass(frozen=True)
class Rewrite:
    """The files that a commit adds in place of the staged ones, and the table's files that it removes."""

    added: Mapping[Path, Partition] = field(default_factory=dict)
    removed: Sequence[str] = ()


@dataclass(frozen=True)
class TableState:
    path: Target
    schema: Schema
    # For the quarantine, the active ones.
    rows: int


@dataclass(frozen=True)
class Turn:
    """A run's chance to commit."""

    held: QuarantineTable | None
    # That of its commit to the good table.
    marker: int
    is_locked: bool


class Committer:
    """Publishes one batch against the tables as they are when it is made."""

    def __init__(
        self,
        contract: Contract,
        targets: Targets,
        partition: str | None = None,
        *,
        full_refresh: bool = False,
    ) -> None:
        self._contract, self._targets = contract, targets
        self.scope = Scope(contract, targets.good, partition, full_refresh)
        self._good, self.log = self.scope.table, self.scope.log
        self.held = QuarantineTable(targets) if contract.quarantine.enabled else None
        # What the strategy implies, until `pending` has seen the inputs.
        self.intake = Intake(replaces_good=contract.strategy == "overwrite" or full_refresh)

    def pending(self, inputs: Sequence[Input], guide: Guide) -> tuple[Delivery, ...]:
        """Decide what to read, and what it replaces."""
        chooser = Chooser(self._contract, self.log, guide, bool(self.scope.files))
        if self.scope.is_refresh:
            self.intake = chooser.everything(inputs, self.scope.dropped_partitions)
        else:
            self.intake = chooser.of_partition(inputs) if self.scope.partition else chooser.of_table(inputs)
        return self.intake.deliveries

    def recalled(self, deliveries: Sequence[Delivery], guide: Guide) -> tuple[Delivery, ...]:
        """With the corrections and discards of their records. A plain append takes an equal record as new."""
        only_adds = not (self.intake.replaces_good or self._contract.is_keyed)
        partition = None if self._contract.source.holds_all_partitions else self.scope.partition
        return recalled(self.held, deliveries, guide, self.log.published_runs if only_adds else (), partition)

    @property
    def is_idle(self) -> bool:
        """Whether there is nothing to read, to empty or to create."""
        empties = self.scope.is_refresh or (self.scope.partition and self.intake.replaces_quarantined)
        return self.has_table and not (self.intake.deliveries or empties)

    @property
    def table(self) -> Table:
        """The rows that a batch is matched with, and the partitions that it is split into."""
        view = copy.copy(self._good)
        view.data_files = () if self.intake.replaces_good else self.scope.files
        view.partition_by = self.scope.split_by
        return view

    @property
    def has_table(self) -> bool:
        return self._good.schema is not None

    @property
    def _overwrites(self) -> bool:
        return self.intake.replaces_good and self.scope.is_whole

    @property
    def binding_schema(self) -> Schema | None:
        """The table's columns, unless the batch is free to bring its own."""
        is_free = self._overwrites and self._contract.schema_policy.evolution == "overwrite"
        return self._good.schema if self._good.files and not (is_free or self.scope.rebuilds) else None

    def replaced(self, rows: int) -> Sequence[DataFile]:
        """The files that give way to a batch. One of no rows replaces nothing, except in a partition."""
        return self.scope.files if self.intake.replaces_good and (rows or self.scope.partition) else ()

    def evolve(
        self, batch: Schema, labels: Labels | None = None, staged: Sequence[Path] = ()
    ) -> evolution.Outcome:
        def fits_float(column: str) -> bool:
            staying = () if self._overwrites else self._good.files
            files = [*map(self._good.file, staying), *map(LocalLocation, staged)]
            with writing(self._good.path):
                return all(parquet.fits_float(file, column) for file in files)

        # Even an empty table has fixed the spelling of its partition columns.
        is_fixed = self.has_table and not self.scope.rebuilds
        fixed = {name.lower(): name for name in self._good.partition_by if is_fixed}
        batch = {fixed.get(name.lower(), name): datatype for name, datatype in batch.items()}
        outcome = evolution.evolve(
            self.binding_schema,
            batch,
            self._contract.schema_policy.evolution,
            declared=[field.name for field in self._contract.fields],
            required=self._contract.required_fields,
            overwrites=self._overwrites,
            fits_float=fits_float,
        )
        if self._overwrites or not self._good.files:
            return outcome
        remasked = evolution.remasked(self._good.schema or {}, self._good.labels, batch, labels or {})
        return evolution.Outcome(outcome.schema, (*outcome.forbidden, *remasked))

    def publish(
        self,
        batch: Batch,
        staging: Staging,
        *,
        good: Schema | None,
        quarantine: Schema,
        run_id: str,
        labels: Labels | None = None,
        rewrite: Rewrite | None = None,
    ) -> Written:
        """With `good` None a gate has closed: only the quarantine is written, and nothing is consumed."""
        scope, bad = self.scope, parquet.files_in(staging.quarantine)
        if scope.is_refresh and not good:
            self._quarantine_refresh(batch, bad, quarantine, run_id, staging.scratch)
            return Written(quarantine=SetAside(bad))
        everything = self.intake.replaces_quarantined and bool(batch.rows or (scope.partition and good))
        superseded = Superseded(batch.deliveries, self.log, everything=everything)
        if good and self._contract.is_keyed:
            with writing(staging.quarantine):
                superseded.add_repeats(batch.deliveries, self.log, bad)
        replaced = [file.name for file in self.replaced(batch.rows)]
        removed = [*(rewrite.removed if rewrite else ()), *replaced]
        with self.turn(good or quarantine, run_id, staging.scratch, removed) as turn:
            quarantined: Sequence[Location] = ()
            if held := turn.held:
                awaits = None if turn.is_locked else turn.marker if good else held.awaited_marker
                quarantined = held.replace(
                    superseded,
                    bad,
                    quarantine,
                    publishes=bool(good),
                    awaits=awaits,
                    run_id=run_id,
                    scratch=staging.scratch,
                )
            if not good:
                return Written(quarantine=OnDisk(quarantined))
            adds_rows = parquet.count_rows(parquet.files_in(staging.good)) > 0
            forgets = everything and self.intake.forgets
            self.log.write(turn.marker, batch, run_id, forgets=forgets, adds_rows=adds_rows)
            # A batch of no rows says nothing about the table's columns.
            if not batch.rows and not scope.rebuilds:
                good, labels = self._good.schema or good, None if self._good.files else labels
            staged = parquet.files_in(staging.good) if batch.rows else []
            written = self._commit(turn, staged, staging, good, labels, rewrite, run_id, removed)
            return Written(written, OnDisk(quarantined))

    def _quarantine_refresh(
        self, batch: Batch, bad: Sequence[Path], schema: Schema, run_id: str, scratch: Path
    ) -> None:
        """One that a gate has stopped. A replay leaves its rows alone, as the table may have them."""
        if not (self.held and batch.rows):
            return
        superseded = LeftByGates(batch.deliveries, self.log)
        with self.turn(schema, run_id, scratch, is_gated=True) as turn:
            assert turn.held is not None
            turn.held.replace(
                superseded,
                turn.held.not_yet_active(superseded, bad, schema, scratch),
                schema,
                publishes=False,
                awaits=None if turn.is_locked else turn.held.awaited_marker,
                run_id=run_id,
                scratch=scratch,
            )

    def add(
        self,
        turn: Turn,
        staging: Staging,
        *,
        schema: Schema,
        labels: Labels | None,
        rewrite: Rewrite | None,
        run_id: str,
        transactions: Mapping[str, int] | None = None,
    ) -> Sequence[Path]:
        """Commit good rows that come from no input. Set `intake` to a blank one before they are evolved."""
        self.log.write(turn.marker)
        staged, removed = parquet.files_in(staging.good), rewrite.removed if rewrite else ()
        return self._commit(turn, staged, staging, schema, labels, rewrite, run_id, removed, transactions)

    @contextlib.contextmanager
    def turn(
        self,
        schema: Schema,
        run_id: str,
        scratch: Path,
        removed: Sequence[str] = (),
        *,
        is_gated: bool = False,
    ) -> Iterator[Turn]:
        """Fails unless the good table is as it was found, and still has the files that are to go."""
        with self._targets.good.lock() as is_locked:
            # In this order: a run that reaches the quarantine after it was read here fails our commit to it.
            held = self.held and self.held.reopened()
            latest = self._good.reopened()
            if latest.marker != self._good.marker or not set(removed) <= set(latest.files):
                raise OvertakenError(self._good.path)
            if not self.scope.rebuilds:
                self.log.refuse_if_refreshing()
            if held and not is_locked and held.awaited_marker > (self._good.marker or 0):
                self._fence(held.awaited_marker, schema, run_id, scratch)
            if self.scope.rebuilds and not is_gated:
                self.log.note_refreshing()
            yield Turn(held, self._good.next_marker(), is_locked)

    def _commit(
        self,
        turn: Turn,
        staged: Sequence[Path],
        staging: Staging,
        schema: Schema,
        labels: Labels | None,
        rewrite: Rewrite | None,
        run_id: str,
        removed: Sequence[str],
        transactions: Mapping[str, int] | None = None,
    ) -> Sequence[Path]:
        added = rewrite.added if rewrite else {file: {} for file in staged}
        set_aside = SetAside(staged) if rewrite else None
        stays = self._good.files and not (self._overwrites and (staged or removed))
        self.scope.prepare(self._good)
        committed = self._good.commit(
            list(added),
            partitions={file: self.scope.completed(partition) for file, partition in added.items()},
            removed=removed,
            schema=schema,
            labels=evolution.relabelled(schema, self._good.labels if stays else {}, labels or {}),
            marker=turn.marker,
            run_id=run_id,
            scratch=staging.scratch,
            transactions=transactions,
        )
        return OnDisk(committed) if set_aside is None else set_aside

    def _fence(self, awaited: int, schema: Schema, run_id: str, scratch: Path) -> None:
        """Another run is between its two commits, or died there. Its quarantined rows may only be replaced
        once it can no longer publish, and a commit of no rows sees to that. If it gets in first, we stop.
        """
        marker = self._good.next_marker(above=awaited)
        is_refreshing = self.log.is_refreshing
        self.log.write(marker)
        if is_refreshing:
            self.log.note_refreshing(marker)
        schema = {**schema, **{name: NULL for name in self._good.partition_by if not matches(name, schema)}}
        self._good.commit(
            (),
            removed=(),
            schema=self._good.schema or evolution.accommodate(None, schema),
            marker=marker,
            run_id=run_id,
            scratch=scratch,
        )
        self._good = self._good.reopened()
        if self._good.marker != marker:
            raise OvertakenError(self._good.path)
        self.log = self.log.reopened(self._good)


def table_states(contract: Contract, targets: Targets) -> tuple[TableState, TableState | None]:
    good = targets.good.open()
    good_state = TableState(targets.good, good.schema or {}, good.rows)
    if not contract.quarantine.enabled:
        return good_state, None
    held = QuarantineTable(targets)
    return good_state, TableState(targets.quarantine, held.table.schema or {}, held.active_rows())
