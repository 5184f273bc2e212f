"""Which active rows of the quarantine a batch takes the place of."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakelogic_dagster.contract.partitions import PARTITION_COLUMN
from lakelogic_dagster.engines.arrow_values import texts
from lakelogic_dagster.plan.quarantine import (
    ACTIVE,
    INPUT_COLUMN,
    RAW_COLUMN,
    ROW_COLUMN,
    RUN_COLUMN,
    SOURCE_COLUMN,
    STATE_COLUMN,
)
from lakelogic_dagster.sources.inputs import Delivery, Input, short_digest
from lakelogic_dagster.storage.ledger.loads import LoadLog
from lakelogic_dagster.storage.quarantine.entry_edits import with_values


class Superseded:
    """Marks the active rows that a batch takes the place of."""

    def __init__(self, deliveries: Sequence[Delivery], log: LoadLog, *, everything: bool) -> None:
        self._everything, self._partition = everything, log.partition
        self._names = texts(delivery.input.name for delivery in deliveries)
        self._by_file_name: defaultdict[str, list[Input]] = defaultdict(list)
        for delivery in deliveries:
            self._by_file_name[Path(delivery.input.name).name].append(delivery.input)
        self._consumed = texts(log.consumed_ids)
        # With the rows that an aggregate made of the very same inputs.
        again = log.read_again and {*log.read_again, short_digest(*(one.id for one in deliveries))}
        self._read_again = texts(again)
        # What an earlier version made of a half-written record at its end is read again.
        self._reread = list(log.cut_short.items())
        self._finished = set(log.consumed_ids).difference(again, log.cut_short)
        self._repeats: list[pa.Array] = []

    def add_repeats(self, deliveries: Sequence[Delivery], log: LoadLog, staged: Sequence[Path]) -> None:
        """Where rows are matched by key, a record that a rewritten file has again is the same row."""
        whole = (one.input for one in deliveries if one.input.is_stored and not one.skipped_records)
        rewritten = [
            one.name
            for one in whole
            if any(old.digest != one.content.digest for old in log.versions_of(one.name))
        ]
        for file in staged if rewritten and not self._everything else ():
            rows = pq.read_table(str(file), columns=[SOURCE_COLUMN, RAW_COLUMN])
            rows = rows.filter(pc.is_in(rows[SOURCE_COLUMN].cast(pa.string()), pa.array(rewritten)))
            self._repeats += _records(rows).drop_null().chunks

    def spares(self, inputs: Collection[str | None]) -> bool:
        """Whether it marks no row of these inputs, whatever else the row holds."""
        return not (self._everything or self._repeats) and self._finished.issuperset(inputs)

    @property
    def more_columns(self) -> list[str]:
        """Those that it reads besides a row's keys."""
        return [RAW_COLUMN] if self._repeats else []

    def __call__(self, rows: pa.RecordBatch | pa.Table) -> pa.Array:
        active = pc.equal(rows[STATE_COLUMN], ACTIVE)
        if self._partition and PARTITION_COLUMN in rows.column_names:
            # Rows of no partition are found again by every run.
            active = pc.and_(active, pc.equal(rows[PARTITION_COLUMN], self._partition).fill_null(True))
        if self._everything:
            return active.fill_null(False)
        input_id = rows[INPUT_COLUMN].cast(pa.large_string())
        marked = pc.and_(self._is_of_these(rows), pc.invert(pc.is_in(input_id, self._consumed)))
        marked = pc.or_(marked, pc.is_in(input_id, self._read_again))
        if self._repeats:
            marked = pc.or_(marked, pc.is_in(_records(rows), pa.concat_arrays(self._repeats)))
        for version, kept in self._reread:
            marked = pc.or_kleene(
                marked, pc.and_(pc.equal(input_id, version), pc.greater(rows[ROW_COLUMN], kept))
            )
        return pc.and_(active, marked).fill_null(False)

    def _is_of_these(self, rows: pa.RecordBatch | pa.Table) -> pa.Array:
        source, input_id = (rows[name].cast(pa.large_string()) for name in (SOURCE_COLUMN, INPUT_COLUMN))
        # Rows that an aggregate made have no source, and their batch as their input.
        of_these = pc.or_(pc.is_in(source, self._names), pc.is_null(source))
        return pc.or_(of_these, pc.is_in(input_id, texts(self._before_a_move(source))))

    def _before_a_move(self, sources: pa.Array) -> dict[str, str]:
        """The batch's files, by the ids that they would have had in the folders that these rows came from."""
        return {
            short_digest(name, one.content.digest): one.name
            for name in pc.unique(sources).drop_null().to_pylist()
            for one in self._by_file_name.get(Path(name).name, ())
        }

    def after_moves(self, rows: pa.Table) -> pa.Table:
        """With the sources that the batch has under other paths renamed to those."""
        source = rows[SOURCE_COLUMN]
        moved = self._before_a_move(source.filter(pc.invert(pc.is_in(source, self._names))))
        now = texts(moved.values()).take(pc.index_in(rows[INPUT_COLUMN], texts(moved)))
        return with_values(rows, now.is_valid(), {SOURCE_COLUMN: now})


class LeftByGates(Superseded):
    """For a full refresh that a gate has stopped. No later run reads again what the table has consumed, so
    only rows of runs that did not publish make way."""

    def __init__(self, deliveries: Sequence[Delivery], log: LoadLog) -> None:
        super().__init__(deliveries, log, everything=True)
        self._published = texts(log.published_runs)

    @property
    def more_columns(self) -> list[str]:
        return [RUN_COLUMN]

    def __call__(self, rows: pa.RecordBatch | pa.Table) -> pa.Array:
        has_published = pc.is_in(rows[RUN_COLUMN].cast(pa.large_string()), self._published)
        return pc.and_(super().__call__(rows), pc.and_not(self._is_of_these(rows), has_published))


def _records(rows: pa.RecordBatch | pa.Table) -> pa.ChunkedArray:
    parts = (rows[name].cast(pa.large_string()) for name in (SOURCE_COLUMN, RAW_COLUMN))
    return pc.binary_join_element_wise(*parts, pa.scalar("\0", pa.large_string()))
