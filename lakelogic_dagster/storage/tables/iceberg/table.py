"""An Iceberg table that a run writes to."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.manifest import DataFile as IcebergFile
from pyiceberg.table import TableProperties
from pyiceberg.table.snapshots import Operation
from pyiceberg.transforms import IdentityTransform

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.errors import LakeLogicError, StorageError
from lakelogic_dagster.locations import LocalLocation, Location
from lakelogic_dagster.plan.source_shape import Labels
from lakelogic_dagster.sources.tables.iceberg.catalogs import CatalogClient
from lakelogic_dagster.sources.tables.iceberg.file_io import location_of
from lakelogic_dagster.sources.tables.iceberg.manifests import (
    COMMIT,
    LABELS,
    LAST_COMMIT,
    RUN,
    TRANSACTIONS,
    ancestors,
    said,
)
from lakelogic_dagster.sources.tables.iceberg.snapshot import IcebergVersion
from lakelogic_dagster.storage.errors import CommitConflictError
from lakelogic_dagster.storage.tables import atomic_replace
from lakelogic_dagster.storage.tables.iceberg import expiry, file_entries
from lakelogic_dagster.storage.tables.iceberg.columns import IcebergColumns
from lakelogic_dagster.storage.tables.iceberg.new_snapshot import NewSnapshot
from lakelogic_dagster.storage.tables.iceberg.registration import CREATED, Registration
from lakelogic_dagster.storage.tables.logged import uncommitted_files
from lakelogic_dagster.storage.tables.logged.statistics import shown_columns
from lakelogic_dagster.storage.tables.logged.table import LoggedTable, LoggedTarget, new_names
from lakelogic_dagster.storage.tables.table import APPLICATION, Partition, TableChange

DATA_FOLDER = "data"
_ATTEMPTS = 10
# Makes a snapshot that follows this version. Also gives its summary, and the properties to set with it.
Proposal = Callable[[IcebergVersion], tuple[NewSnapshot, Mapping[str, str], Mapping[str, str]]]


class IcebergTable(LoggedTable):
    def __init__(
        self,
        target: LoggedTarget,
        client: CatalogClient,
        partition_by: Sequence[str],
        error_type: type[LakeLogicError],
        *,
        is_in_place: bool,
    ) -> None:
        super().__init__(target)
        self.client, self._target = client, target
        self._registration = Registration(target, client, is_in_place=is_in_place)
        with client.asking(error_type):
            self.version = version = self._latest(error_type)
            is_there = version and (version.head or CREATED not in version.table.properties)
            self.snapshot = snapshot = version.snapshot(is_ours=True) if version and is_there else None
        self.schema = snapshot.schema if snapshot else None
        self.data_files, self.labels = (snapshot.files, snapshot.labels) if snapshot else ((), {})
        self.partition_by = self._stored_partitions() if snapshot else list(partition_by)

    def _latest(self, error_type: type[LakeLogicError] = StorageError) -> IcebergVersion | None:
        table = self._registration.load(error_type)
        return IcebergVersion(table, self.client) if table else None

    def _stored_partitions(self) -> list[str]:
        assert self.version is not None
        names = {one.field_id: one.name for one in self.version.columns.fields}
        return [
            names.get(one.source_id, one.name) if one.transform == IdentityTransform() else one.name
            for one in self.version.table.spec().fields
        ]

    def check_writable(self) -> None:
        if self.snapshot is None:
            with self.client.asking(StorageError):
                self._registration.check_free()
        if why := next(self._obstacles(), None):
            raise StorageError(f"{self.target}: the table has {why}, which this version cannot write.")

    def _obstacles(self) -> Iterator[str]:
        if self.version:
            table = self.version.table
            if table.format_version != 2:
                yield f"Iceberg's format version {table.format_version}"
            columns = {one.field_id for one in table.schema().fields}
            for one in table.spec().fields:
                if one.transform != IdentityTransform() or one.source_id not in columns:
                    yield f"the hidden partition {one.name} ({one.transform})"
            if any(one.data_file.spec_id != table.spec().spec_id for _, one in self.version.files.values()):
                yield "files of an earlier partition spec"

    def transaction(self, application: str) -> int | None:
        return self.version.transactions.get(application) if self.version else None

    @functools.cached_property
    def restored_to(self) -> int | None:
        if not (self.version and self.version.is_rolled_back):
            return None
        if self.version.ours:
            return int(said(self.version.ours, COMMIT) or 0)
        line = list(ancestors(self.version.table.metadata, self.version.head))
        if line and (line[-1].sequence_number or 0) > 1:
            raise StorageError(
                f"{self.target}: it was rolled back to a snapshot whose history has expired, so what it "
                "holds is not known. Rebuild it by a full refresh."
            )
        return 0

    @functools.cached_property
    def root(self) -> Location:
        assert self.version is not None
        return location_of(self.version.table.location(), self.version.table.io)

    def file(self, name: str) -> Location:
        held = self.version.files.get(name) if self.version else None
        return held[0].within(self.root) if held else self.root / name

    def flush(self) -> None:
        """A configured catalog leaves its metadata files to the system's cache."""
        if self.version and isinstance(self.root, LocalLocation) and (head := self.version.head):
            table, folder = self.version.table, self.root.path
            uris = (
                table.metadata_location,
                head.manifest_list,
                *(one.manifest_path for one in self.version.manifests),
            )
            paths = [Path(str(location_of(uri, table.io))) for uri in uris]
            for path in filter(
                Path.exists, [*paths, paths[0].parent, folder / DATA_FOLDER, folder, folder.parent]
            ):
                atomic_replace.flush(path)
        if isinstance(own := self.target.own_folder, LocalLocation):
            for path in filter(Path.exists, [own.path / "loads", own.path, own.path.parent]):
                atomic_replace.flush(path)

    def _commit(self, change: TableChange) -> list[Location]:
        schema = {name: self.target.held_as(datatype) for name, datatype in change.schema.items()}
        change, gone = dataclasses.replace(change, schema=schema), set(change.removed)
        with self.client.asking(StorageError):
            if self.version is None:
                first = IcebergColumns(schema, self.partition_by, None)
                created = self._registration.create(first, self._target.properties)
                self.version = IcebergVersion(created, self.client)
                if self.version.head:
                    raise CommitConflictError(self.target)
            columns = IcebergColumns(schema, self.partition_by, self.version.table.metadata)
        # Our files have no field ids, so they are written again when a column's name or type changes.
        is_retyped = any(schema.get(name) != datatype for name, datatype in (self.schema or {}).items())
        kept = [file for file in self.data_files if file.name not in gone]
        rewrites = is_retyped or bool(self.version.last_commit and not self.version.reader.are_ours_current)
        copied = [file for file in kept if rewrites or file.rows is None]
        names = [f"{DATA_FOLDER}/{name}" for name in new_names(len(copied) + len(change.staged))]
        wanted = (
            list(schema)[: file_entries.INDEXED_COLUMNS]
            if change.statistics_of is None
            else change.statistics_of
        )
        shown = shown_columns(
            schema, wanted, change.labels, [*change.private, *self.partition_by, *columns.foreign]
        )
        removed = gone.union(file.name for file in copied)
        with uncommitted_files.announced(self, change.transactions[APPLICATION], names):
            added = [
                self.moved_in(file, name, partition, columns, shown)
                for name, (file, partition) in zip(names, self.fitted(copied, change), strict=True)
            ]

            def propose(base: IcebergVersion) -> tuple[NewSnapshot, Mapping[str, str], Mapping[str, str]]:
                operation = Operation.OVERWRITE if removed else Operation.APPEND
                snapshot = NewSnapshot(base, columns, operation, [(one, None) for one in added], removed)
                labels = labels_by_id(change.labels, columns)
                summary = {COMMIT: str(change.transactions[APPLICATION]), RUN: change.run_id, LABELS: labels}
                last = {
                    "snapshot": snapshot.id,
                    "sequence": snapshot.sequence,
                    "schema": columns.schema.schema_id,
                }
                properties = {
                    **self._target.properties,
                    TableProperties.DEFAULT_NAME_MAPPING: columns.name_mapping(
                        keeps_files=len(copied) < len(kept)
                    ),
                    TRANSACTIONS: json.dumps({**base.transactions, **change.transactions}),
                    LAST_COMMIT: json.dumps(last),
                    LABELS: labels,
                }
                return snapshot, summary, properties

            after = self.land(propose, removed, is_whole=rewrites)
        # The rows have landed, and the next commit tries these again.
        with contextlib.suppress(StorageError), self.client.asking(StorageError):
            self._registration.record()
            self._target.last_committed[:] = [file for file, _ in after.files.values()]
            expiry.expire_when_due(after.table)
        return [self.file(name) for name in names[len(copied) :]]

    def moved_in(
        self, file: Path, name: str, partition: Partition, columns: IcebergColumns, shown: Schema
    ) -> IcebergFile:
        assert self.version is not None
        stored = columns.converted(file, file.parent, self.target)
        uri = f"{self.version.table.location().rstrip('/')}/{name}"
        described = file_entries.described(stored, uri, partition, columns, shown)
        self.file(name).move_here(stored)
        return described

    def land(self, propose: Proposal, removed: Collection[str], *, is_whole: bool = False) -> IcebergVersion:
        """It follows what other tools and compactions have committed meanwhile, if that is no obstacle.

        With `is_whole`, any change to the files is one.
        """
        first = base = self.version
        assert first is not None and base is not None
        with self.client.asking(StorageError):
            for _ in range(_ATTEMPTS):
                snapshot, summary, properties = propose(base)
                try:
                    return IcebergVersion(snapshot.commit(summary, properties), self.client)
                except Exception as error:
                    # A commit can land while its answer is lost.
                    latest = self._latest()
                    if latest and latest.table.snapshot_by_id(snapshot.id):
                        return latest
                    is_moved = (
                        latest is None or latest.table.metadata_location != base.table.metadata_location
                    )
                    if not (is_moved or isinstance(error, CommitFailedException)):
                        raise
                snapshot.discard()
                if latest is None or _state(latest) != _state(first) or not set(removed) <= set(latest.files):
                    break
                if is_whole and list(latest.files) != list(first.files):
                    break
                base = latest
        raise CommitConflictError(self.target)


def _state(version: IcebergVersion) -> tuple[object, ...]:
    table = version.table
    standing = version.ours and said(version.ours, COMMIT) if version.is_rolled_back else None
    return version.table_id, version.transactions, standing, table.schema().schema_id, table.spec().spec_id


def labels_by_id(labels: Labels, columns: IcebergColumns) -> str:
    return json.dumps(
        {columns.by_name[name].field_id: dict(one) for name, one in labels.items() if name in columns.by_name}
    )
