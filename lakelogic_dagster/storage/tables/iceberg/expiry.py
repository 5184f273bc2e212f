"""Taking old snapshots out of an Iceberg table, with the files that only they needed."""

import contextlib
import time
from collections.abc import Iterable

from pyiceberg.table import Table, TableProperties, update
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Snapshot

from lakelogic_dagster.sources.tables.iceberg.manifests import ancestors, live_entries
from lakelogic_dagster.storage.tables.iceberg.new_snapshot import committed

# Finding their files takes a look at every snapshot, so a run waits until this many are due.
_DUE_AT_ONCE = 50


def may_delete(table: Table) -> bool:
    """Not if other tables or branches of the catalog may share its files."""
    return table.properties.get("gc.enabled", "true").lower() != "false"


def files_of(table: Table, snapshots: Iterable[Snapshot]) -> tuple[set[str], set[str]]:
    """The data and delete files of these snapshots, and their manifests and lists of those."""
    snapshots = list(snapshots)
    manifests = {one for snapshot in snapshots for one in snapshot.manifests(table.io)}
    data = {one.data_file.file_path for manifest in manifests for one in live_entries(manifest, table.io)}
    return data, {one.manifest_path for one in manifests} | {one.manifest_list for one in snapshots}


def named(table: Table) -> list[Snapshot]:
    """Those of its branches and tags."""
    heads = {one.snapshot_id for one in table.refs().values()}
    return [one for one in table.snapshots() if one.snapshot_id in heads]


def replaced_before(table: Table, age_ms: int) -> list[Snapshot]:
    """The snapshots that have not been current for this long."""
    fewest = int(table.properties.get(TableProperties.MIN_SNAPSHOTS_TO_KEEP, 1))
    cutoff = time.time() * 1000 - age_ms
    line = list(ancestors(table.metadata, table.current_snapshot()))[max(fewest - 1, 0) :]
    oldest_kept = next((one.timestamp_ms for one in line if one.timestamp_ms < cutoff), 0)
    heads = {one.snapshot_id for one in named(table)}
    return [
        one for one in table.snapshots() if one.timestamp_ms < oldest_kept and one.snapshot_id not in heads
    ]


def expire(table: Table, snapshots: list[Snapshot]) -> int:
    """Returns how many data files went."""
    if not (snapshots and may_delete(table)):
        return 0
    data, metadata = files_of(table, snapshots)
    head = {"ref": MAIN_BRANCH, "snapshot-id": table.metadata.current_snapshot_id}
    # One at a time, which is all that older REST catalogs take.
    updates = (
        update.RemoveSnapshotsUpdate.model_validate({"snapshot-ids": [one.snapshot_id]}) for one in snapshots
    )
    after = committed(table, (update.AssertRefSnapshotId.model_validate(head),), tuple(updates))
    kept = set[str]().union(*files_of(after, after.snapshots()))
    for uri in sorted((data | metadata) - kept):
        with contextlib.suppress(FileNotFoundError):
            table.io.delete(uri)
    return len(data - kept)


def expire_when_due(table: Table) -> None:
    age = table.properties.get(TableProperties.MAX_SNAPSHOT_AGE_MS, "")
    if age.isdecimal() and len(due := replaced_before(table, int(age))) >= _DUE_AT_ONCE:
        expire(table, due)
