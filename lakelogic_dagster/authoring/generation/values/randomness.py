"""Random numbers, a column at a time. They come from Python's generator, whose stream never changes."""

import math
import random
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import polars as pl
import pyarrow as pa

T = TypeVar("T")

# Python makes only so many bytes in one call.
_AT_ONCE = 1 << 24


class RandomSource:
    """Seeded random numbers, a column at a time."""

    def __init__(self, *seed: object) -> None:
        self._random = random.Random(repr(seed))

    def _bits(self, count: int, arrow: pa.DataType) -> pl.Series:
        size = count * arrow.byte_width
        data = b"".join(self._random.randbytes(min(_AT_ONCE, size - at)) for at in range(0, size, _AT_ONCE))
        return pl.Series(pa.Array.from_buffers(arrow, count, [None, pa.py_buffer(data)]))

    def shares(self, count: int) -> pl.Series:
        """Evenly between 0 and 1, without the ends."""
        return (self._bits(count, pa.uint32()).cast(pl.Float64) + 0.5) * 2.0**-32

    def hits(self, share: float, count: int) -> pl.Series:
        return self.shares(count) < share

    def below(self, limit: int, count: int) -> pl.Series:
        bits = self._bits(count, pa.uint32() if limit < 1 << 24 else pa.uint64())
        return (bits % min(limit, 2**63 - 1)).cast(pl.Int64)

    def weighted(self, weights: Sequence[float], count: int) -> pl.Series:
        """Indexes into `weights`."""
        totals = pl.Series(weights, dtype=pl.Float64).cum_sum()
        return totals.search_sorted(self.shares(count) * float(totals[-1])).cast(pl.Int64)

    def pick(self, values: pl.Series | Sequence[Any], count: int) -> pl.Series:
        return pl.Series(values).gather(self.below(len(values), count))

    def normal(self, count: int) -> pl.Series:
        return (self.shares(count).log() * -2).sqrt() * (self.shares(count) * math.tau).cos()

    def order(self, count: int) -> pl.Series:
        """The numbers below `count`, shuffled."""
        return self._bits(count, pa.uint64()).arg_sort().cast(pl.Int64)

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self._random.random())


def replaced(values: pl.Series, where: pl.Series, new: pl.Series) -> pl.Series:
    """`new` has one value for each place where `where` is true."""
    return pl.concat([values, new.cast(values.dtype)]).gather(places(where))


def places(where: pl.Series) -> pl.Series:
    """For old rows followed by the new ones of `replaced`, the order that puts the new in their places."""
    numbers = pl.int_range(len(where), eager=True)
    return (where.cum_sum().cast(pl.Int64) + (len(where) - 1)).zip_with(where, numbers)
