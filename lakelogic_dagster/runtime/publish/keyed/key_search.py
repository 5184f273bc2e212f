"""Finding the rows that share a key with one that comes or goes, from the key columns alone.

Keys are compared by a hash. Two keys with one hash only send more rows through the fold.
"""

import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from lakelogic_dagster.datatypes import INT64, Schema
from lakelogic_dagster.engines.gathering import gathered
from lakelogic_dagster.engines.pipelining import reading_threads, with_results
from lakelogic_dagster.engines.polars.engine import PolarsEngine
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN
from lakelogic_dagster.plan.writes.change_log_columns import RANK, ROW, UNTIL
from lakelogic_dagster.runtime.publish.keyed.buckets import by_key
from lakelogic_dagster.storage.tables.delivery_numbers import DeliveryNumbers
from lakelogic_dagster.storage.tables.file_queries import FileQueries
from lakelogic_dagster.storage.tables.file_rows import FileFeed, FileRows

# The timeline finds a row's rank by the last two.
_RECORD: Schema = dict.fromkeys((RANK, ROW, DELIVERY_COLUMN, UNTIL), INT64)
# With more rows that come or go, the hashes are sorted into buckets on disk and searched a bucket at a time.
_HASHES_AT_ONCE = 1 << 21
# A row's number counts through the earlier files and then the new ones. A row that goes has none.
_HASH, _NUMBER = "hash", "number"


@dataclass(frozen=True)
class SharedKeys:
    """For each row of each file, whether it must be compared with others."""

    earlier: list[pl.Series]
    new: list[pl.Series]


def shared_keys(
    key: Schema,
    stored: Sequence[FileRows],
    logged: Sequence[FileRows],
    new: Sequence[FileRows],
    changed: DeliveryNumbers,
    reranked: pl.Series | None,
    queries: FileQueries,
) -> SharedKeys:
    """`earlier` is of the stored files, then the logged ones. Rows of `changed` deliveries go.

    `reranked` has the hashes of the logged records that have begun or ceased to be duplicates.
    """

    def hashes_of(files: Sequence[FileRows], only: DeliveryNumbers | None = None) -> Iterator[pl.Series]:
        found = with_results(lambda file: _hashes(file, key, queries, only), files, reading_threads())
        return (hashes for _, hashes in found)

    earlier = [*stored, *logged]
    starts = [0, *itertools.accumulate(one.records for one in (*earlier, *new))]
    first_new, count = starts[len(earlier)], starts[-1]
    going = itertools.chain(
        hashes_of(logged, changed) if changed else (),
        _of_records(logged, key, reranked, queries) if reranked is not None else (),
    )
    wanted = itertools.chain(_numbered(hashes_of(new), first_new), map(_without_numbers, going))
    others = _numbered(hashes_of(earlier), 0)
    first = next(_in_batches(wanted, _HASHES_AT_ONCE + 1), _without_numbers(joined(())))
    if len(first) <= _HASHES_AT_ONCE:
        found = _sharing(first, others)
    else:
        rows, parts = itertools.chain([first], wanted, others), math.ceil(count / _HASHES_AT_ONCE)
        is_earlier = (pl.col(_NUMBER) < first_new).fill_null(False)
        found = itertools.chain.from_iterable(
            _sharing(one.filter(~is_earlier), [one.filter(is_earlier)])
            for one in by_key(rows, pl.col(_HASH), parts, queries.folder())
        )
    is_shared = pl.repeat(False, count, eager=True)
    for numbers in found:
        is_shared = is_shared.scatter(numbers, True)
    masks = [is_shared[start:end] for start, end in itertools.pairwise(starts)]
    return SharedKeys(masks[: len(earlier)], masks[len(earlier) :])


def _sharing(wanted: pl.DataFrame, earlier: Iterable[pl.DataFrame]) -> Iterator[pl.Series]:
    """The numbers of the earlier rows with a wanted hash, and of the wanted ones whose hash is not alone."""
    # Sorting needs less memory than a table of them all.
    ordered = wanted[_HASH].sort()
    shared = [ordered[1:].filter(ordered[1:] == ordered[:-1])]
    del ordered
    # Each search makes a table of what it looks for, which is worth it only for more rows than that has.
    for rows in _in_batches(earlier, min(4 * len(wanted), 2 * _HASHES_AT_ONCE)):
        found = _among(rows, wanted[_HASH])
        shared.append(found[_HASH])
        yield found[_NUMBER]
    yield _among(wanted, joined(shared))[_NUMBER].drop_nulls()


def _numbered(hashes: Iterable[pl.Series], first: int) -> Iterator[pl.DataFrame]:
    for some in hashes:
        yield some.to_frame(_HASH).with_row_index(_NUMBER, first)
        first += len(some)


def _without_numbers(hashes: pl.Series) -> pl.DataFrame:
    return hashes.to_frame(_HASH).select(pl.lit(None, pl.get_index_type()).alias(_NUMBER), _HASH)


def on_polars(queries: FileQueries) -> FileQueries:
    """On one machine, Polars moves a fold's rows, whatever the engine."""
    return queries if type(queries.engine) is PolarsEngine else replace(queries, engine=PolarsEngine())


def record_hash(rank: pl.Expr, row: pl.Expr) -> pl.Expr:
    return rank.hash(1) ^ row.hash(2)


def records_of(logged: Sequence[FileRows], queries: FileQueries) -> Iterator[pl.Series]:
    for rows in queries.engine.read(FileFeed(logged, _RECORD)):
        yield rows.select(record_hash(pl.nth(0), pl.nth(1))).to_series()


def _of_records(
    logged: Sequence[FileRows], key: Schema, records: pl.Series, queries: FileQueries
) -> Iterator[pl.Series]:
    is_wanted = record_hash(pl.nth(len(key)), pl.nth(len(key) + 1)).is_in(records.implode())
    for rows in queries.engine.read(FileFeed(logged, {**key, **_RECORD})):
        yield rows.filter(is_wanted)[:, : len(key)].hash_rows()


def joined(hashes: Iterable[pl.Series]) -> pl.Series:
    return pl.concat([pl.Series(dtype=pl.UInt64), *hashes])


def _in_batches(pieces: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    return map(pl.concat, gathered(pieces, rows, sys.maxsize))


def _among(rows: pl.DataFrame, hashes: pl.Series) -> pl.DataFrame:
    return rows.filter(rows[_HASH].is_in(hashes.implode()))


def _hashes(
    file: FileRows, key: Schema, queries: FileQueries, only: DeliveryNumbers | None = None
) -> pl.Series:
    schema = {**key, DELIVERY_COLUMN: INT64} if only else key
    feed = FileFeed([replace(file, edits=(only.only,) if only else (), timeline=None)], schema)
    return joined(rows[:, : len(key)].hash_rows() for rows in queries.engine.read(feed))
