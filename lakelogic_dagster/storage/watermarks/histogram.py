"""How often each value of a watermark occurs, in a small part of the space that the values take.

Each value is added to three buckets, which keep a count and two sums: an invertible Bloom lookup table.
Subtracting two of them leaves only the values whose counts differ, and those can be read back. So a delete
cannot hide an insert of another value, as it could in plain counts.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

_SUMS = ("rows", "hashes", "checks")
_SCHEMA = pa.schema([(name, pa.int64()) for name in ("bucket", *_SUMS)])
_BUCKETS_PER_VALUE = 3
# Short enough for the sum of millions of equal ones not to overflow.
_HASH_BITS = 40
# The buckets of each of the three sets. About 2.4 times as many changed values can be read back.
_LEAST_WIDTH, _WIDTH_BITS = 1024, 21
_ROWS_PER_WIDTH = 128
_SUMMED_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class HistogramChange:
    """The ranges of a watermark in which rows have appeared."""

    # The hashes of the values that occur more often than before. None if too many have changed to tell.
    grown: pa.Array | None
    is_empty: bool = False

    @property
    def may_have_grown(self) -> bool:
        return self.grown is None or len(self.grown) > 0


@dataclass(frozen=True)
class Histogram:
    """The number of rows in each range of a watermark's values."""

    width: int
    # Those that are not empty.
    buckets: pa.Table

    @classmethod
    def of(cls, hashes: Iterable[pa.Array], expected_rows: int) -> "Histogram":
        width = max(_LEAST_WIDTH, 1 << min((expected_rows // _ROWS_PER_WIDTH).bit_length(), _WIDTH_BITS))
        return cls(width, _SCHEMA.empty_table()).plus(hashes)

    def plus(self, hashes: Iterable[pa.Array]) -> "Histogram":
        parts, waiting = [self.buckets], 0
        for part in hashes:
            parts.append(_entries(part, pa.repeat(1, len(part))))
            if (waiting := waiting + len(part)) >= max(_SUMMED_AT_ONCE, self.width):
                parts, waiting = [_summed(parts, self.width)], 0
        return Histogram(self.width, _summed(parts, self.width))

    @property
    def rows(self) -> int:
        return int(pc.sum(self.buckets["rows"]).as_py() or 0) // _BUCKETS_PER_VALUE

    def since(self, earlier: "Histogram") -> HistogramChange:
        width, grown = min(self.width, earlier.width), []
        left = _summed([self.buckets, _negated(earlier.buckets)], width)
        if not left.num_rows:
            return HistogramChange(pa.array([], pa.int64()), is_empty=True)
        # Taking a value out of all three of its buckets leaves others alone in theirs.
        while left.num_rows:
            hashes, rows = _alone_in_a_bucket(left)
            rest = _summed([left, _negated(_entries(hashes, rows))], width)
            if rest.num_rows >= left.num_rows:
                return HistogramChange(None)
            grown.append(hashes.filter(pc.greater(rows, 0)))
            left = rest
        return HistogramChange(pa.concat_arrays(grown))

    def as_bytes(self) -> bytes:
        sink = pa.BufferOutputStream()
        schema = _SCHEMA.with_metadata({"width": str(self.width)})
        with pa.ipc.new_stream(sink, schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(self.buckets.sort_by("bucket").combine_chunks())
        return bytes(sink.getvalue())

    @classmethod
    def read(cls, stored: bytes) -> "Histogram":
        buckets = pa.ipc.open_stream(stored).read_all()
        return cls(int(buckets.schema.metadata[b"width"]), buckets.replace_schema_metadata())


def hashed(positions: pa.Array, key: bytes) -> pa.Array:
    """Of floats without nulls."""
    # Adding zero makes one value of 0.0 and -0.0.
    bits = _mixed(pc.add(positions, 0.0).view(pa.uint64()))
    keyed = _mixed(pc.bit_wise_xor(bits, _unsigned(int.from_bytes(key[:8]))))
    return pc.shift_right(keyed, _unsigned(64 - _HASH_BITS)).view(pa.int64())


def _unsigned(number: int) -> pa.Scalar:
    return pa.scalar(number, pa.uint64())


def _mixed(bits: pa.Array) -> pa.Array:
    """SplitMix64. It is spelled out because it is stored, and a library's hash may change."""
    bits = pc.add(bits, _unsigned(0x9E3779B97F4A7C15))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = pc.multiply(pc.bit_wise_xor(bits, pc.shift_right(bits, _unsigned(shift))), _unsigned(factor))
    return bits


def _checks(hashes: pa.Array) -> pa.Array:
    return _mixed(hashes.view(pa.uint64())).view(pa.int64())


def _entries(hashes: pa.Array, rows: pa.Array) -> pa.Table:
    """A bucket's last two bits are its set, so that a narrower table is had by dropping the first ones."""
    checks = _checks(hashes)
    sums = [rows, pc.multiply(hashes, rows), pc.multiply(checks, rows)]
    buckets = (
        pc.add(pc.multiply(pc.shift_right(checks, number * _WIDTH_BITS), 4), number)
        for number in range(_BUCKETS_PER_VALUE)
    )
    return pa.concat_tables(pa.table([bucket, *sums], schema=_SCHEMA) for bucket in buckets)


def _negated(buckets: pa.Table) -> pa.Table:
    return pa.table([buckets["bucket"], *(pc.negate(buckets[name]) for name in _SUMS)], schema=_SCHEMA)


def _summed(parts: Iterable[pa.Table], width: int) -> pa.Table:
    """Sums wrap around."""
    entries = pa.concat_tables(parts)
    entries = entries.set_column(0, "bucket", pc.bit_wise_and(entries["bucket"], 4 * width - 1))
    found = entries.group_by("bucket", use_threads=False).aggregate([(name, "sum") for name in _SUMS])
    rows, hashes, checks = (found[f"{name}_sum"] for name in _SUMS)
    is_used = pc.not_equal(pc.bit_wise_or(rows, pc.bit_wise_or(hashes, checks)), 0)
    return pa.table([found["bucket"], rows, hashes, checks], schema=_SCHEMA).filter(is_used)


def _alone_in_a_bucket(buckets: pa.Table) -> tuple[pa.Array, pa.Array]:
    """The hashes of such values, each once, and their counts."""
    buckets = buckets.filter(pc.not_equal(buckets["rows"], 0))
    rows, sums, checks = (buckets[name].combine_chunks() for name in _SUMS)
    hashes = pc.divide(sums, rows)
    is_alone = pc.equal(pc.multiply(_checks(hashes), rows), checks)
    hashes, rows = hashes.filter(is_alone), rows.filter(is_alone)
    distinct = pc.unique(hashes)
    return distinct, rows.take(pc.index_in(distinct, hashes))
