"""The part of a table that one run answers for: all of it, or the slice of one time partition."""

from collections.abc import Iterator, Sequence

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.partitions import PARTITION_COLUMN
from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.sources.delta import DataFile
from lakelogic_dagster.storage.ledger.loads import LoadLog
from lakelogic_dagster.storage.tables.table import Partition, Table, Target


class Scope:
    def __init__(self, contract: Contract, target: Target, partition: str | None, is_refresh: bool) -> None:
        self.partition, self.is_refresh, self._contract = partition, is_refresh, contract
        self._wanted = [*contract.materialization.partition_by, *[PARTITION_COLUMN] * contract.has_slices]
        self.table = target.open(self._wanted)
        self.table.check_writable()
        self.log = LoadLog(self.table, contract, partition, may_be_damaged=is_refresh and not partition)
        misfit = next(self._misfits(), None)
        # Whether the table starts afresh. A partition is refreshed alone, if the others can stay beside it.
        self.rebuilds = is_refresh and (not partition or bool(misfit))
        self.is_whole = self.rebuilds or not (partition and contract.has_slices)
        if self.rebuilds:
            self.log.start_afresh()
        elif misfit:
            then = " of one partition, which drops all others, and backfill those" if partition else ""
            raise StorageError(f"{target}: {misfit}. Make them agree, or rebuild it by a full refresh{then}.")
        else:
            self.log.refuse_if_refreshing()

    def _misfits(self) -> Iterator[str]:
        held, wanted = self.table.partition_by, self._wanted
        was, now = self.log.calendar, self.log.wanted_calendar
        has_slices = list(held[-1:]) == [PARTITION_COLUMN]
        if (
            self.table.schema is not None
            and was != now
            and (self._contract.has_slices or (was and has_slices))
        ):
            yield f"the table has {was or 'no'} time partitions, and source.partition gives {now or 'none'}"
        if list(map(squeezed_key, held)) != list(map(squeezed_key, wanted)):
            yield f"the table has partitions by [{', '.join(held)}], not by [{', '.join(wanted)}]"

    @property
    def files(self) -> Sequence[DataFile]:
        files = self.table.data_files
        return [one for one in files if self.is_whole or one.partition[PARTITION_COLUMN] == self.partition]

    @property
    def rival_files(self) -> Sequence[DataFile]:
        """Those of other slices, where nothing keeps a key of this one out of them."""
        contract, partitions = self._contract, self._contract.partitioning
        if self.is_whole or not (contract.is_keyed and partitions):
            return ()
        if matches(partitions.field or "", contract.business_key):
            return ()
        return [one for one in self.table.data_files if one.partition[PARTITION_COLUMN] != self.partition]

    @property
    def dropped_partitions(self) -> list[str]:
        """Those that go when the table starts afresh from this one."""
        files = self.table.data_files if self.rebuilds and self.partition else ()
        keys = {str(one.partition.get(PARTITION_COLUMN, "the rows of no partition")) for one in files}
        return sorted(keys - {self.partition})

    @property
    def split_by(self) -> Sequence[str]:
        """A batch lies in one time partition already."""
        by = self._wanted if self.rebuilds else self.table.partition_by
        return by[:-1] if self._contract.has_slices else by

    def prepare(self, table: Table) -> None:
        """For its commit. A rebuild may change the partitions."""
        if self.rebuilds:
            table.partition_by = self._wanted

    def completed(self, partition: Partition) -> Partition:
        return {**partition, PARTITION_COLUMN: self.partition} if self._contract.has_slices else partition
