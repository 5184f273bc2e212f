"""The stored record of what a table has consumed.

Each commit of good rows points at a manifest, and each manifest at the one before it. Only a manifest
that the table's latest commit leads to counts, so a run that did not commit has consumed nothing.
"""

import datetime
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.sources.inputs import Content
from lakelogic_dagster.storage.tables.table import Table

FORMAT = 1
# After this many, a manifest repeats all before it, so that reading the record stays quick.
_LONGEST_CHAIN = 32
# Only the latest watermark is needed, unless the table is restored to an earlier version.
_MARKS_KEPT = 32
# A watermark starts with its SHA-256.
_CHECK = 32


@dataclass(frozen=True)
class Receipt:
    """One version of one input, consumed."""

    id: str
    name: str
    # A file's path from the table, by which it is still known after the two have moved together.
    relative_name: str | None
    digest: str
    size: int
    stamp: str | None
    records: int
    batch: str
    # The run and the commit that consumed it.
    run: str
    marker: int
    partition: str | None = None
    has_watermark: bool = False

    @property
    def content(self) -> Content:
        return Content(self.digest, self.size)


@dataclass(frozen=True)
class Record:
    # Oldest first.
    receipts: Sequence[Receipt] = ()
    # The markers of the manifests that they were read from, newest first.
    chain: Sequence[int] = ()
    # The grain and zone of the table's time partitions.
    calendar: str | None = None
    # When a commit last brought a good row.
    loaded_at: datetime.datetime | None = None
    # For each time partition, the marker and the run of its latest commit.
    partitions: Mapping[str, tuple[int, str]] = field(default_factory=dict)


def _name(marker: int | None, ending: str = "json") -> str:
    return f"loads/{marker}.{ending}"


def _fetch(table: Table, name: str) -> bytes | None:
    try:
        return table.read_record(name)
    except FileNotFoundError:
        return None
    except OSError as error:
        file = table.target.own_folder / name
        raise StorageError(f"{file}: cannot be read: {file.explain(error)}. Run again.") from None


def _damaged(table: Table, name: str) -> StorageError:
    return StorageError(
        f"{table.target.own_folder / name}: this record of what the table has consumed is missing or "
        "damaged, so loading could double rows. Restore it, or rebuild the table by a full refresh."
    )


def read(table: Table, *, may_be_damaged: bool = False) -> Record:
    record, marker = Record(), table.marker
    changes: dict[int, tuple[list[Receipt], list[str]]] = {}
    partitions: dict[str, tuple[int, str]] = {}
    while marker is not None:
        try:
            manifest = json.loads(_fetch(table, _name(marker)) or b"")
            if manifest["format"] > FORMAT:
                raise StorageError(
                    f"{table.target}: a newer version of lakelogic_dagster wrote this table. Upgrade."
                )
            if not changes:
                loaded_at = manifest["loaded_at"] and datetime.datetime.fromisoformat(manifest["loaded_at"])
                record = Record(calendar=manifest["calendar"], loaded_at=loaded_at)
            changes[marker] = ([Receipt(**receipt) for receipt in manifest["inputs"]], manifest["dropped"])
            partitions = manifest["partitions"] | partitions
            marker = manifest["previous"]
        except (ValueError, KeyError, TypeError):
            if may_be_damaged:
                return record
            raise _damaged(table, _name(marker)) from None
    receipts: dict[str, Receipt] = {}
    for added, dropped in reversed(changes.values()):
        _apply(receipts, added, dropped)
    return replace(record, receipts=list(receipts.values()), chain=list(changes), partitions=partitions)


def _apply(receipts: dict[str, Receipt], added: Sequence[Receipt], dropped: Sequence[str]) -> None:
    for key in dropped:
        receipts.pop(key, None)
    for receipt in added:
        # A source that was read again is the latest, whatever it was before.
        if receipt.stamp is None:
            receipts.pop(receipt.id, None)
        receipts[receipt.id] = receipt


def write(
    table: Table,
    marker: int,
    record: Record,
    added: Sequence[Receipt],
    dropped: Sequence[Receipt],
    partitions: Mapping[str, tuple[int, str]],
) -> None:
    """The manifest that adds these receipts to the record, and takes those out."""
    previous, gone = next(iter(record.chain), None), [receipt.id for receipt in dropped]
    if len(record.chain) >= _LONGEST_CHAIN:
        receipts = {receipt.id: receipt for receipt in record.receipts}
        _apply(receipts, added, gone)
        previous, added, gone = None, list(receipts.values()), []
        partitions = {**record.partitions, **partitions}
    manifest = {
        "format": FORMAT,
        "previous": previous,
        "calendar": record.calendar,
        "loaded_at": record.loaded_at and record.loaded_at.isoformat(),
        "inputs": [vars(receipt) for receipt in added],
        "dropped": gone,
        "partitions": partitions,
    }
    table.write_record(_name(marker), json.dumps(manifest).encode())


def read_mark(table: Table, marker: int) -> bytes:
    name = _name(marker, "watermark")
    stored = _fetch(table, name) or b""
    if stored[:_CHECK] != hashlib.sha256(stored[_CHECK:]).digest():
        raise _damaged(table, name)
    return stored[_CHECK:]


def write_mark(table: Table, marker: int, mark: bytes, earlier: Sequence[int]) -> None:
    table.write_record(_name(marker, "watermark"), hashlib.sha256(mark).digest() + mark)
    if len(earlier) > _MARKS_KEPT:
        table.drop_record(_name(earlier[-_MARKS_KEPT - 1], "watermark"))


def read_loaded_rows(table: Table, marker: int) -> bytes:
    """Empty for a load that kept none. The watermark knows how many there must be."""
    name = _name(marker, "fingerprints")
    if (stored := _fetch(table, name)) is None:
        return b""
    if stored[:_CHECK] != hashlib.sha256(stored[_CHECK:]).digest():
        raise _damaged(table, name)
    return stored[_CHECK:]


def write_loaded_rows(table: Table, marker: int, rows: bytes) -> None:
    table.write_record(_name(marker, "fingerprints"), hashlib.sha256(rows).digest() + rows)


def is_refreshing(table: Table) -> bool:
    """Whether a full refresh began on the table as it is now."""
    return table.marker is not None and _fetch(table, _name(table.marker, "refreshing")) is not None


def note_refreshing(table: Table, marker: int | None) -> None:
    if marker is not None:
        table.write_record(_name(marker, "refreshing"), b"{}")
