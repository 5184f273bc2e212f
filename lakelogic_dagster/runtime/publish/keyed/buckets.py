"""Sorting rows into numbered buckets, of which only one need be in memory."""

import math
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from lakelogic_dagster.engines.gathering import Gathering

_HELD_BYTES = 16 << 20
# Rows are divided so many at a time, and so many ways at most, or the parts would be tiny.
_ROWS_AT_ONCE, _MOST_WAYS = 60_000, 32


class Buckets:
    """The first rows are held, and the rest go to files."""

    def __init__(self, number: pl.Expr, folder: Path) -> None:
        self._number, self._folder, self._bytes = number, folder, 0.0
        self._waiting = Gathering(_ROWS_AT_ONCE)
        self._parts = defaultdict[int, list[pl.DataFrame | Path]](list)

    def add(self, rows: pl.DataFrame) -> None:
        self._waiting.add(rows)
        if self._waiting.is_full:
            self._divide()

    def _divide(self) -> None:
        rows = pl.concat(self._waiting.take())
        self._bytes += rows.estimated_size()
        parts = rows.with_columns(bucket=self._number).partition_by("bucket", as_dict=True, include_key=False)
        for (key,), part in parts.items():
            if self._bytes <= _HELD_BYTES:
                self._parts[key].append(part)
            else:
                part.write_ipc(file := self._folder / uuid.uuid4().hex)
                self._parts[key].append(file)

    def emptied(self) -> Iterator[Iterator[pl.DataFrame]]:
        """The rows of each, in the order of their numbers."""
        if self._waiting:
            self._divide()
        for number in sorted(self._parts):
            yield map(_taken, self._parts.pop(number))


def by_key(pieces: Iterable[pl.DataFrame], key: pl.Expr, count: int, folder: Path) -> Iterator[pl.DataFrame]:
    """The rows in about so many frames, each with all the rows of its keys."""
    if count <= 1:
        yield pl.concat(pieces, rechunk=True)
        return
    ways = math.ceil(count ** (1 / math.ceil(math.log(count, _MOST_WAYS))))
    buckets = Buckets(key.hash(count) % ways, folder)
    for piece in pieces:
        buckets.add(piece)
    for some in buckets.emptied():
        yield from by_key(some, key, math.ceil(count / ways), folder)


def _taken(part: pl.DataFrame | Path) -> pl.DataFrame:
    if isinstance(part, pl.DataFrame):
        return part
    rows = pl.read_ipc(part.read_bytes())
    part.unlink()
    return rows
