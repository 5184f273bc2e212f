"""Which inputs a table has consumed, and what is new in one."""

import copy
import datetime
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.plan.post_ingestion import clean_up_of
from lakelogic_dagster.sources.batch import Batch
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.sources.locations import LocalLocation
from lakelogic_dagster.storage.ledger import manifests
from lakelogic_dagster.storage.ledger.manifests import Receipt
from lakelogic_dagster.storage.tables.table import Table


class LoadLog:
    def __init__(
        self,
        table: Table,
        contract: Contract | None = None,
        partition: str | None = None,
        *,
        may_be_damaged: bool = False,
    ) -> None:
        self._table, self.partition = table, partition
        partitions = contract.partitioning if contract else None
        self.wanted_calendar = f"{partitions.grain} ({partitions.timezone})" if partitions else None
        # The partition that this run's inputs belong to, unless every partition reads them.
        self._owner = None if contract and contract.source.holds_all_partitions else partition
        # Where loaded files are taken away, a new one with an old name is nothing to point out.
        self._names_recur = bool(contract and clean_up_of(contract))
        # It is a new delivery, so where rows replace earlier ones, earlier content undoes what came between.
        overwrites = bool(contract and contract.strategy == "overwrite" and not contract.is_partitioned)
        self._latest_counts = self._names_recur and bool(contract and (contract.is_keyed or overwrites))
        self._is_afresh = False
        self._restamped: list[Receipt] = []
        # The versions whose last records were half written, each with the number of whole ones before.
        self.cut_short: dict[str, int] = {}
        # The versions, and their batches, whose records are all being read again.
        self.read_again: set[str] = set()
        self._record = record = manifests.read(table, may_be_damaged=may_be_damaged)
        self.calendar, self.loaded_at = record.calendar, record.loaded_at
        self._own = [one for one in record.receipts if not self._owner or one.partition == self._owner]
        self._by_name: defaultdict[str | None, list[Receipt]] = defaultdict(list)
        for receipt in self._own:
            for name in {receipt.name, receipt.relative_name or receipt.name}:
                self._by_name[name].append(receipt)

    def reopened(self, table: Table) -> "LoadLog":
        """After a commit of ours that consumed nothing."""
        log = copy.copy(self)
        log._table, log._record = table, manifests.read(table)
        return log

    def start_afresh(self) -> None:
        self._is_afresh = True

    def _relative(self, name: str) -> str | None:
        table = self._table.path
        is_near = isinstance(table, LocalLocation) and Path(name).is_absolute()
        return os.path.relpath(name, str(table)) if is_near else None

    def versions_of(self, name: str) -> list[Receipt]:
        """Oldest first."""
        return list(
            dict.fromkeys([*self._by_name.get(self._relative(name), ()), *self._by_name.get(name, ())])
        )

    def standing(self, source: Input) -> list[Receipt]:
        """The versions of an input that would be nothing new if it came with their content."""
        versions = self.versions_of(source.name)
        return sorted(versions, key=lambda one: one.marker)[-1:] if self._latest_counts else versions

    @property
    def consumed_ids(self) -> set[str]:
        return {key for receipt in self._record.receipts for key in (receipt.id, receipt.batch)}

    @property
    def published_runs(self) -> set[str]:
        of_partitions = {run for _, run in self._record.partitions.values()}
        return {receipt.run for receipt in self._record.receipts} | of_partitions

    @property
    def partition_marker(self) -> int:
        """That of the latest commit of this run's partition, or 0."""
        return self._record.partitions.get(self.partition or "", (0, ""))[0]

    def absent_from(self, inputs: Sequence[Input]) -> list[str]:
        """The names of what was consumed and is not among these inputs."""
        present = {receipt.id for source in inputs for receipt in self.versions_of(source.name)}
        # An input of all partitions that had gone before this one's last run gave it nothing.
        since = 0 if self._owner else self.partition_marker
        return sorted({one.name for one in self._own if one.id not in present and one.marker >= since})

    @property
    def is_empty(self) -> bool:
        return not self._record.receipts

    def mark_of(self, receipt: Receipt) -> bytes:
        return manifests.read_mark(self._table, receipt.marker)

    def loaded_rows_of(self, name: str) -> Iterable[bytes]:
        markers = {one.marker for one in self.versions_of(name) if one.has_watermark}
        return (manifests.read_loaded_rows(self._table, marker) for marker in markers)

    def knows_name(self, source: Input) -> bool:
        return bool(self.versions_of(source.name))

    def knows_stamp(self, source: Input) -> bool:
        stamps = (version.stamp for version in self.standing(source))
        return source.stamp is not None and source.stamp in stamps

    def pending(self, source: Input, guide: Guide) -> Delivery | None:
        """What is new in an input. One whose stamp is known is not read."""
        if self.knows_stamp(source):
            return None
        versions = self.standing(source)
        if same := next((version for version in versions if source.has_content(version.content)), None):
            self._restamped.append(replace(same, stamp=source.stamp))
            return None
        if not versions or not source.is_stored:
            return Delivery(source)
        undone = {one.id for one in self.versions_of(source.name) if source.has_content(one.content)}
        if undone or any(version.size > source.content.size for version in versions):
            # Another run may have loaded it after it changed, and since it was found here.
            source.check_unchanged()
        self.read_again |= undone
        for version in reversed(versions):
            kept = source.records_kept_from(version.content, version.records, guide)
            if kept == version.records:
                return Delivery(source, kept)
            if kept is not None:
                self.cut_short[version.id] = kept
                notice = (
                    f"{source.name} was loaded while record {kept + 1} was half written; it is read again "
                    "from there. Rows that were published from the unfinished text stay in the table: "
                    "check them."
                )
                return Delivery(source, kept, notice)
        if self._names_recur:
            return Delivery(source)
        return Delivery(source, 0, f"{source.name} was rewritten after it was loaded, so it is a new input.")

    def note_full_read(self, source: Input, guide: Guide) -> None:
        """An input is read whole, though it may have been consumed as it is, or before it grew."""
        versions = self.versions_of(source.name)
        again = [version for version in versions if source.has_content(version.content)]
        if not again:
            again = [
                one
                for one in versions
                if source.records_kept_from(one.content, one.records, guide) is not None
            ]
        self.read_again.update(key for version in again for key in (version.id, version.batch))

    @property
    def is_refreshing(self) -> bool:
        return manifests.is_refreshing(self._table)

    def note_refreshing(self, marker: int | None = None) -> None:
        """From here to its commit, a full refresh leaves the quarantine ahead of the good rows."""
        if marker or not self.is_refreshing:
            manifests.note_refreshing(self._table, marker or self._table.marker)

    def refuse_if_refreshing(self) -> None:
        if self.is_refreshing:
            raise StorageError(
                f"{self._table.target}: a full refresh is under way, or was interrupted. Wait for it, or run "
                "the full refresh again."
            )

    def write(
        self,
        marker: int,
        batch: Batch | None = None,
        run_id: str = "",
        *,
        forgets: bool = False,
        adds_rows: bool = False,
    ) -> None:
        """Write the manifest that the commit with this marker will point at."""
        record, is_afresh = self._record, self._is_afresh and batch is not None
        is_shared = self.partition and not self._owner
        if is_afresh or (forgets and not self.partition):
            record = manifests.Record(loaded_at=record.loaded_at)
        added = [*self._restamped, *self._receipts_of(batch, run_id, marker)] if batch else []
        dropped = self._own if forgets and self._owner else []
        if is_shared:
            # Only the latest version of each says anything.
            dropped = [old for new in added for old in self.versions_of(new.name)]
        record = replace(
            record,
            calendar=self.wanted_calendar if batch or self._table.schema is None else record.calendar,
            loaded_at=datetime.datetime.now(datetime.UTC) if adds_rows else record.loaded_at,
        )
        for delivery in batch.deliveries if batch else ():
            if delivery.mark:
                earlier = [one.marker for one in self.versions_of(delivery.input.name) if one.has_watermark]
                manifests.write_mark(self._table, marker, delivery.mark, earlier)
            if delivery.loaded_rows:
                manifests.write_loaded_rows(self._table, marker, delivery.loaded_rows)
        partitions = {self.partition: (marker, run_id)} if batch and self.partition else {}
        manifests.write(self._table, marker, record, added, dropped, partitions)

    def _receipts_of(self, batch: Batch, run_id: str, marker: int) -> Iterable[Receipt]:
        for delivery, records in zip(batch.deliveries, batch.records, strict=True):
            source, content = delivery.input, delivery.input.content
            relative = self._relative(source.name)
            yield Receipt(
                delivery.id,
                source.name,
                relative,
                content.digest,
                content.size,
                source.stamp,
                records,
                batch.shape.id,
                run_id,
                marker,
                self._owner,
                bool(delivery.mark),
            )
