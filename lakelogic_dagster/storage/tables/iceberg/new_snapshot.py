"""Writing a snapshot's manifests, and asking the catalog to make it current.

PyIceberg's own transactions would commit again on top of whatever came between, which could load a delivery
twice. They also cannot say that a compaction changes no rows.
"""

import contextlib
import itertools
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pyiceberg.manifest import DataFile as IcebergFile
from pyiceberg.manifest import (
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.schema import Schema as IcebergSchema
from pyiceberg.table import Table, TableProperties, update
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary

from lakelogic_dagster.sources.tables.iceberg.snapshot import IcebergVersion
from lakelogic_dagster.storage.tables.iceberg.columns import IcebergColumns

# Each manifest costs a reader a request, so the small ones are joined once there are this many.
_MOST_SMALL_MANIFESTS, _SMALL_ENTRIES = 16, 2000


@dataclass
class NewSnapshot:
    """One that follows a version of a table."""

    base: IcebergVersion
    columns: IcebergColumns
    operation: Operation
    # Each with its turn among the files, if it is not the last.
    added: Sequence[tuple[IcebergFile, int | None]] = ()
    removed: Collection[str] = ()
    # Whether every manifest is written again, so that none tells of a file that is gone.
    starts_afresh: bool = False
    _written: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        metadata = self.base.table.metadata
        self.id, self.sequence = metadata.new_snapshot_id(), metadata.next_sequence_number()

    def commit(self, summary: Mapping[str, str], properties: Mapping[str, str]) -> Table:
        """Raises `CommitFailedException` if the table has changed since `base`."""
        table, head = self.base.table, self.base.head
        parent = head.snapshot_id if head else None
        listing = self._new_file(f"snap-{self.id}-1-{uuid.uuid4()}")
        manifests = list(self._manifests())
        with write_manifest_list(
            2, table.io.new_output(listing), self.id, parent, self.sequence, "deflate"
        ) as out:
            out.add_manifests(manifests)
        snapshot = Snapshot.model_validate(
            {
                "snapshot-id": self.id,
                "parent-snapshot-id": parent,
                "sequence-number": self.sequence,
                "manifest-list": listing,
                "summary": Summary(self.operation, **self._counts(), **summary),
                "schema-id": self.columns.schema.schema_id,
            }
        )
        ref = table.refs().get(MAIN_BRANCH)
        main = {"snapshot_id": self.id, "ref_name": MAIN_BRANCH, "type": SnapshotRefType.BRANCH}
        updates = (
            *self._new_layout(),
            update.AddSnapshotUpdate(snapshot=snapshot),
            update.SetSnapshotRefUpdate.model_validate(
                {**(ref.model_dump(exclude={"snapshot_id"}) if ref else {}), **main}
            ),
            *[update.SetPropertiesUpdate(updates=dict(properties))] * bool(properties),
        )
        requirements = (
            update.AssertRefSnapshotId.model_validate({"ref": MAIN_BRANCH, "snapshot-id": parent}),
            update.AssertCurrentSchemaId.model_validate({"current-schema-id": table.schema().schema_id}),
            update.AssertDefaultSpecId.model_validate({"default-spec-id": table.spec().spec_id}),
        )
        return committed(table, requirements, updates)

    def discard(self) -> None:
        """Only once it is sure that it has not landed."""
        for uri in self._written:
            with contextlib.suppress(OSError):
                self.base.table.io.delete(uri)

    def _new_file(self, stem: str) -> str:
        provider = self.base.table.location_provider()
        self._written.append(provider.new_metadata_location(f"{stem}.avro"))
        return self._written[-1]

    def _new_layout(self) -> Iterator[update.TableUpdate]:
        table, schema, spec = self.base.table, self.columns.schema, self.columns.spec
        if is_new := schema.schema_id not in table.schemas():
            yield update.AddSchemaUpdate.model_validate({"schema": schema})
        if schema.schema_id != table.schema().schema_id:
            yield update.SetCurrentSchemaUpdate.model_validate(
                {"schema-id": -1 if is_new else schema.schema_id}
            )
        if is_new := spec.spec_id not in table.specs():
            yield update.AddPartitionSpecUpdate(spec=spec)
        if spec.spec_id != table.spec().spec_id:
            yield update.SetDefaultSpecUpdate.model_validate({"spec-id": -1 if is_new else spec.spec_id})

    @property
    def _leaving(self) -> list[ManifestEntry]:
        return [self.base.files[name][1] for name in self.removed]

    def _manifests(self) -> Iterator[ManifestFile]:
        leaving = self._leaving
        gone = {one.data_file.file_path for one in leaving}
        # A delete file is of no use once all the files that it applies to have been written again.
        has_deletes = any(
            file.rows is None and name not in self.removed for name, (file, _) in self.base.files.items()
        )
        held = {one: live for one, live in self.base.manifests.items() if one.content == ManifestContent.DATA}
        small = [one for one, live in held.items() if len(live) < _SMALL_ENTRIES]
        again = set(held if self.starts_afresh else small if len(small) >= _MOST_SMALL_MANIFESTS else ())
        again.update(
            one for one, live in held.items() if any(each.data_file.file_path in gone for each in live)
        )
        added = [
            ManifestEntry.from_args(
                status=ManifestEntryStatus.ADDED, snapshot_id=self.id, sequence_number=turn, data_file=file
            )
            for file, turn in self.added
        ]
        staying = [
            _as(ManifestEntryStatus.EXISTING, one, one.snapshot_id)
            for manifest in again
            for one in held[manifest]
            if one.data_file.file_path not in gone
        ]
        yield from self._written_as(self.columns.schema, [*added, *staying])
        yield from self._written_as(
            self.base.columns, [_as(ManifestEntryStatus.DELETED, one, self.id) for one in leaving]
        )
        yield from (one for one in self.base.manifests if (one not in again if one in held else has_deletes))

    def _written_as(self, schema: IcebergSchema, entries: list[ManifestEntry]) -> Iterator[ManifestFile]:
        table = self.base.table
        specs = {**table.specs(), self.columns.spec.spec_id: self.columns.spec}
        entries.sort(key=lambda one: one.data_file.spec_id)
        for spec_id, own in itertools.groupby(entries, lambda one: one.data_file.spec_id):
            file = table.io.new_output(self._new_file(f"{uuid.uuid4()}-m0"))
            with write_manifest(2, specs[spec_id], schema, file, self.id, "deflate") as writer:
                for entry in own:
                    writer.add_entry(entry)
            yield writer.to_manifest_file()

    def _counts(self) -> dict[str, str]:
        added, gone = [file for file, _ in self.added], [one.data_file for one in self._leaving]
        kept = [one.data_file for name, (_, one) in self.base.files.items() if name not in self.removed]
        found = {}
        for files, counted, sized in (
            (added, "added", "added"),
            (gone, "deleted", "removed"),
            ([*kept, *added], "total", "total"),
        ):
            found[f"{counted}-data-files"] = len(files)
            found[f"{counted}-records"] = sum(one.record_count for one in files)
            found[f"{sized}-files-size"] = sum(one.file_size_in_bytes for one in files)
        if all(file.rows is not None or name in self.removed for name, (file, _) in self.base.files.items()):
            found |= {f"total-{kind}": 0 for kind in ("delete-files", "position-deletes", "equality-deletes")}
        return {key: str(count) for key, count in found.items()}


def _as(status: ManifestEntryStatus, entry: ManifestEntry, snapshot_id: int | None) -> ManifestEntry:
    return ManifestEntry.from_args(
        status=status,
        snapshot_id=snapshot_id,
        sequence_number=entry.sequence_number,
        file_sequence_number=entry.file_sequence_number,
        data_file=entry.data_file,
    )


def committed(
    table: Table, requirements: tuple[update.TableRequirement, ...], updates: tuple[update.TableUpdate, ...]
) -> Table:
    """The table after these updates."""
    same = update.AssertTableUUID(uuid=table.metadata.table_uuid)
    answer = table.catalog.commit_table(table, (same, *requirements), updates)
    metadata = answer.metadata
    if metadata.properties.get(TableProperties.METADATA_DELETE_AFTER_COMMIT_ENABLED) == "true":
        before, after = ({one.metadata_file for one in of.metadata_log} for of in (table.metadata, metadata))
        for uri in before - after:
            with contextlib.suppress(OSError):
                table.io.delete(uri)
    return Table(table.name(), metadata, answer.metadata_location, table.io, table.catalog, table.config)
