"""A source's Parquet file as batches: by Arrow's reader, or by an engine's where the file leaves no doubt."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from lakelogic_dagster.arrow_types import types_within
from lakelogic_dagster.engines.protocol import PIECE_ROWS, ParquetDecoder
from lakelogic_dagster.sources.parquet.statistics import decoded_sizes

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_BATCH_ROWS = 62_500
_BATCH_BYTES = 28 << 20
# With fewer cores, the run's other threads keep them busy, and each of Arrow's would hold memory of its own.
_CORES_FOR_THREADS = 5
_DECODER_FROM_ROWS = 50_000
# A decoder fetches a whole row group for each part of it. Many parts are slow, and are worth it only where
# Arrow's reader would need more memory, at 2 MB for each column.
_FEW_PARTS, _MOST_PARTS, _COLUMNS_PER_PART = 5, 16, 8
# A decoder's rows share a repeated text until a step copies it for each. A part may then grow so many times.
_MOST_SHARING = 4

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_PLAIN_TYPES = frozenset(
    [
        *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
        *(*_TEXT_TYPES, pa.date32()),
        *(pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")),
    ]
)
_DOUBTFUL_STORAGE = {"INT96", "FIXED_LEN_BYTE_ARRAY"}


def open_parquet(source: pa.NativeFile | str, buffer_bytes: int = 1 << 20) -> pq.ParquetFile:
    import pyarrow.parquet as pq

    # Without the first setting, a legacy timestamp past the year 2262 wraps around.
    return pq.ParquetFile(
        source, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=buffer_bytes
    )


def batches_of(
    file: pq.ParquetFile,
    stream: pa.NativeFile,
    row_groups: Sequence[int] | None = None,
    columns: Sequence[str] | None = None,
    most_bytes: int = _BATCH_BYTES,
) -> Iterator[pa.RecordBatch]:
    # Unlike a decoder, Arrow's reader copies a repeated text for each row.
    sizes = decoded_sizes(stream, file, row_groups or range(file.num_row_groups))
    rows = min(_BATCH_ROWS, rows_at_once(file, most_bytes, sizes))
    yield from file.iter_batches(rows, row_groups, columns, use_threads=pa.cpu_count() >= _CORES_FOR_THREADS)


def source_batches(
    stream: pa.NativeFile, decoder: ParquetDecoder | None, row_groups: Sequence[int] | None = None
) -> Iterator[pa.RecordBatch]:
    """Either reader refuses text that is not UTF-8, which no table may hold."""
    # Each column has a buffer. The file is on this machine, so a small one will do.
    file = open_parquet(stream, 1 << 16)
    if decoder and row_groups is None and (parts := parts_to_decode(file, stream)):
        with open(stream.fileno(), "rb", closefd=False) as handle:
            for table in decoder(handle, parts):
                yield from table.to_batches()
        return
    for batch in batches_of(file, stream, row_groups):
        for column in batch.columns:
            _check_text(column)
        yield batch


def _has_descriptor(stream: pa.NativeFile) -> bool:
    """A file in a store has none, and in older versions of Arrow, asking any file for it fails."""
    try:
        stream.fileno()
    except (AttributeError, OSError, ValueError):
        return False
    return True


def _check_text(column: pa.Array) -> None:
    if any(one in _TEXT_TYPES for one in types_within(column.type)):
        column.validate(full=True)


def _groups(file: pq.ParquetFile) -> Iterator[pq.RowGroupMetaData]:
    return map(file.metadata.row_group, range(file.num_row_groups))


def rows_at_once(file: pq.ParquetFile, most_bytes: int, sizes: Mapping[int, int] | None = None) -> int:
    """Fewer where they are wide. Without `sizes`, it goes by the row groups' own figures."""
    sizes = sizes or {at: group.total_byte_size for at, group in enumerate(_groups(file))}
    stored = max(
        (size // max(file.metadata.row_group(at).num_rows, 1) for at, size in sizes.items()), default=0
    )
    row_bytes: int = max(stored, 8 * file.metadata.num_columns, 1)
    return max(min(PIECE_ROWS, most_bytes // row_bytes), 1)


def parts_to_decode(
    file: pq.ParquetFile, stream: pa.NativeFile, most_bytes: int = _BATCH_BYTES
) -> list[range]:
    """Small row groups share a part, and a large one is cut evenly. Empty if this is for Arrow's reader."""
    sizes, most = [group.num_rows for group in _groups(file)], rows_at_once(file, most_bytes)
    most_parts = min(max(file.metadata.num_columns // _COLUMNS_PER_PART, _FEW_PARTS), _MOST_PARTS)
    if sum(sizes) < min(_DECODER_FROM_ROWS, most) or max(sizes) > most_parts * most or not _is_plain(file):
        return []
    if not _has_descriptor(stream):
        return []
    decoded = decoded_sizes(stream, file, range(file.num_row_groups))
    if rows_at_once(file, _MOST_SHARING * most_bytes, decoded) < most:
        return []
    # Arrow goes by the row groups. A decoder would stop at the footer's total, which writers have got wrong.
    if sum(sizes) != file.metadata.num_rows:
        return []
    parts: list[range] = []
    for size in filter(None, sizes):
        start, count = parts[-1].stop if parts else 0, math.ceil(size / most)
        if parts and len(parts[-1]) + size <= most:
            parts[-1] = range(parts[-1].start, start + size)
        else:
            edges = [start + size * at // count for at in range(count + 1)]
            parts += map(range, edges, edges[1:])
    return parts


def _is_plain(file: pq.ParquetFile) -> bool:
    """Whether it has only types on which the readers are tested to agree, in any encoding.

    The schema alone decides: asked about a column chunk that is damaged, Arrow aborts the process.
    """
    schema = file.schema_arrow
    return (
        len(set(schema.names)) == len(schema) > 0
        and all(one in _PLAIN_TYPES or pa.types.is_decimal128(one) for one in schema.types)
        and not any(key.startswith(b"ARROW:extension") for one in schema for key in one.metadata or ())
        and _DOUBTFUL_STORAGE.isdisjoint(column.physical_type for column in file.schema)
    )
