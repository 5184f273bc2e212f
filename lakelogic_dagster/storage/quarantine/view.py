"""Reading the quarantine, in which a replay may have left rows between two states."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.contract.partitions import PARTITION_COLUMN
from lakelogic_dagster.datatypes import TEXT, Schema
from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.plan import quarantine as columns
from lakelogic_dagster.plan.quarantine import ACTIVE, INPUT_COLUMN, ROW_COLUMN, SOURCE_COLUMN, STATE_COLUMN
from lakelogic_dagster.sources.parquet_decoding import open_parquet
from lakelogic_dagster.storage.guard import OvertakenError, writing
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.quarantine import entry_edits as edits
from lakelogic_dagster.storage.quarantine.entries import Entry
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.table import APPLICATION

KEYS = [STATE_COLUMN, SOURCE_COLUMN, INPUT_COLUMN, ROW_COLUMN]
OWN: Schema = {**columns.BOOKKEEPING, **columns.FOR_REPLAY, **columns.RESOLVED, PARTITION_COLUMN: TEXT}
AWAITS = f"{APPLICATION}.awaits"
# The marker of the latest replay or discard, and of the latest whose outcome the rows show.
DECIDED, SETTLED = f"{APPLICATION}.decided", f"{APPLICATION}.settled"
# On the good table: the marker of the latest replay that published.
REPLAYED = f"{APPLICATION}.replayed"


class QuarantineView:
    """The table as it was when it was opened."""

    def __init__(self, targets: Targets) -> None:
        self._targets, path = targets, targets.quarantine
        self.table = path.open()
        if self.table.partition_by:
            raise StorageError(f"{path}: the table has partitions, which a quarantine cannot have.")
        if self.table.schema is not None and not set(KEYS) <= set(self.table.schema):
            raise StorageError(
                f"{path}: the table there is not a quarantine. Point quarantine.target elsewhere."
            )
        # None until a row has been replayed or discarded.
        self.decided = self.table.transaction(DECIDED)
        self._values: dict[tuple[str, str], set[str | None]] = {}

    def reopened(self) -> Self:
        """Work that began before a replay or a discard would undo it."""
        latest = type(self)(self._targets)
        if latest.decided != self.decided:
            raise OvertakenError(self.table.path)
        return latest

    @property
    def awaited_marker(self) -> int:
        """The marker of the good commit that was to follow the latest commit here."""
        return self.table.transaction(AWAITS) or 0

    @functools.cached_property
    def is_unsettled(self) -> bool:
        """Whether a replay is between its commits, or died there."""
        return self.decided != self.table.transaction(SETTLED)

    @functools.cached_property
    def has_landed(self) -> bool:
        return self._targets.good.open().transaction(REPLAYED) == self.decided

    def _settled(self, rows: pa.Table) -> pa.Table:
        return edits.settled(rows, has_landed=self.has_landed) if self.is_unsettled else rows

    def _stored(self, name: str, wanted: Sequence[str]) -> pa.Table:
        wanted = list(dict.fromkeys([*wanted, *(edits.SETTLING if self.is_unsettled else ())]))
        with self.table.file(name).open() as file, open_parquet(file) as source:
            present = [one for one in wanted if one in source.schema_arrow.names]
            return parquet.with_schema(
                source.read(present, use_threads=False), {one: OWN[one] for one in wanted}
            )

    def values_in(self, name: str, column: str) -> set[str | None]:
        """Those that a file has in one of our text columns."""
        if (name, column) not in self._values:
            with writing(self.table.path):
                self._values[name, column] = parquet.distinct_texts(self.table.file(name), column)
        return self._values[name, column]

    def read(self, wanted: Sequence[str], files: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Some of our own columns, a file at a time, as they will be once a replay is settled."""
        for name in self.table.files if files is None else files:
            with writing(self.table.path):
                rows = self._settled(self._stored(name, wanted))
            yield rows

    def entries(
        self, keep: Callable[[pa.Table], pa.Array], files: Sequence[str] | None = None
    ) -> Iterator[Entry]:
        for rows in self.read(Entry.COLUMNS, files):
            for batch in rows.filter(keep(rows)).to_batches(10_000):
                yield from map(Entry.of, batch.to_pylist())

    def active_rows(self) -> int:
        states = (rows[STATE_COLUMN] for rows in self.read([STATE_COLUMN]))
        return sum(pc.sum(pc.equal(state, ACTIVE)).as_py() or 0 for state in states)
