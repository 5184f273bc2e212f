"""Which rows differ between the files that a table has lost and those that it has gained.

A merge, an erasure and a compaction rewrite whole files, most of whose rows are as they were.
"""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakelogic_dagster.arrow_types import lists_like
from lakelogic_dagster.engines.gathering import STREAMED_ROWS
from lakelogic_dagster.engines.protocol import PIECE_ROWS
from lakelogic_dagster.errors import StorageError, first_line

# How many more of a row there are than before.
CHANGE = "change"
_FLOATS, _BITS = pa.large_list(pa.float64()), pa.large_list(pa.int64())


class Difference:
    """It is worked out in files, so a table need not fit in memory. The columns are `c0`, `c1`..."""

    def __init__(self, before: Iterable[pa.Table], after: Iterable[pa.Table], scratch: Path) -> None:
        both, self._file = scratch / "both.parquet", scratch / "difference.parquet"
        self._schema = _write_signed(both, before, after)
        self.rows_gone, self.rows_new = _write_sums(both, self._file, self._schema.names, scratch / "spill")
        both.unlink()

    def gone(self) -> Iterator[pa.Table]:
        """Each distinct row once, with its negative `CHANGE`."""
        return self._rows(pc.field(CHANGE) < 0) if self.rows_gone else iter(())

    def new(self) -> Iterator[pa.Table]:
        """Each row as often as it is new."""
        for rows in self._rows(pc.field(CHANGE) > 0) if self.rows_new else ():
            counts, values = rows[CHANGE].combine_chunks(), rows.drop_columns(CHANGE)
            if pc.max(counts).as_py() == 1:
                yield values
                continue
            ends = pc.cumulative_sum(counts)
            repeated = pa.RunEndEncodedArray.from_arrays(ends, pa.array(range(len(rows)), pa.int64()))
            for start in range(0, len(repeated), PIECE_ROWS):
                yield values.take(pc.run_end_decode(repeated.slice(start, PIECE_ROWS)))

    def _rows(self, wanted: pc.Expression) -> Iterator[pa.Table]:
        schema = self._schema.append(pa.field(CHANGE, pa.int64()))
        with pq.ParquetFile(self._file) as file:
            for batch in file.iter_batches(STREAMED_ROWS):
                if len(rows := pa.table(batch).filter(wanted)):
                    yield pa.table(list(map(_from_exact, rows.columns, schema.types)), schema=schema)


def _write_signed(file: Path, before: Iterable[pa.Table], after: Iterable[pa.Table]) -> pa.Schema:
    """Each side has a table at least, which may be empty."""
    writer = None
    try:
        for sign, tables in ((-1, before), (1, after)):
            for rows in tables:
                signs = pa.repeat(pa.scalar(sign, pa.int8()), len(rows))
                signed = pa.table([*map(_exact, rows.columns), signs], [*rows.column_names, CHANGE])
                writer = writer or pq.ParquetWriter(
                    file, signed.schema, compression="none", use_dictionary=False, write_statistics=False
                )
                writer.write_table(signed)
    finally:
        if writer:
            writer.close()
    return rows.schema


def _write_sums(signed: Path, file: Path, names: list[str], spill: Path) -> tuple[int, int]:
    import duckdb

    from lakelogic_dagster.engines.duckdb.engine import connect

    try:
        with connect(temp_directory=str(spill), preserve_insertion_order=False) as connection:
            connection.execute("SET enable_progress_bar = false")
            columns = ", ".join(names)
            rows = connection.read_parquet(glob.escape(str(signed)), hive_partitioning=False)
            sums = rows.aggregate(f"{columns}, CAST(sum({CHANGE}) AS BIGINT) AS {CHANGE}", columns)
            sums.filter(f"{CHANGE} <> 0").write_parquet(str(file))
    except duckdb.Error as error:
        raise StorageError(
            f"what has changed cannot be worked out: {first_line(error)}. Run again."
        ) from None
    gone = new = 0
    with pq.ParquetFile(file) as written:
        for batch in written.iter_batches(PIECE_ROWS, columns=[CHANGE]):
            gone -= pc.sum(pc.min_element_wise(batch[CHANGE], 0)).as_py()
            new += pc.sum(pc.max_element_wise(batch[CHANGE], 0)).as_py()
    return gone, new


def _exact(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Floats as their bits, since 0.0 and -0.0 would be grouped as one."""
    if column.type == pa.float64():
        return column.combine_chunks().view(pa.int64())
    if column.type == _FLOATS:
        lists = column.combine_chunks()
        return lists_like(lists, lists.flatten().view(pa.int64()), _BITS)
    return column


def _from_exact(column: pa.ChunkedArray, wanted: pa.DataType) -> pa.ChunkedArray | pa.Array:
    if wanted == pa.float64():
        return column.combine_chunks().view(wanted)
    if wanted == _FLOATS:
        lists = column.cast(_BITS).combine_chunks()
        return lists_like(lists, lists.flatten().view(pa.float64()), _FLOATS)
    return column.cast(wanted)
