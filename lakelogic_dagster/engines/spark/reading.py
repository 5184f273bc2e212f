"""A feed as a Spark frame that is evaluated once."""

import bisect
import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.protocol import PIECE_ROWS, Feed, Portion, SparkRows
from lakelogic_dagster.engines.spark import tasks
from lakelogic_dagster.engines.spark.session import ERRORS, without_pandas_warning
from lakelogic_dagster.engines.spark.sql.literals import columns_ddl
from lakelogic_dagster.engines.spark.workspace import Workspace
from lakelogic_dagster.errors import SourceError

# Up to here rows stay in one partition, where a sort, a window or a count needs no shuffle.
FEW_ROWS = 20_000
_TASK_BYTES = 16 << 20
# Starting a task costs as much as 50,000 rows, so tasks are larger where each core has one anyway.
_MOST_TASK_BYTES = 128 << 20
_BATCH_BYTES = 8 << 20
# What opening a file costs, as the bytes that could be read in that time.
_OPENING_BYTES = 1 << 19


def on_executors(frame: DataFrame, task: tasks.Task, columns: Schema) -> DataFrame:
    with without_pandas_warning():
        return frame.mapInArrow(task, columns_ddl(columns))


def in_tasks(count: int, task: tasks.Task, columns: Schema, space: Workspace) -> DataFrame:
    """Each is given its number."""
    return on_executors(space.session.range(0, count, 1, count), task, columns)


@contextlib.contextmanager
def source_errors() -> Iterator[None]:
    """Around a Spark job that may be the one to read the source."""
    try:
        yield
    except ERRORS as error:
        if found := tasks.source_error_in(str(error)):
            raise found from None
        raise


class FeedFrame(NamedTuple):
    """A feed as a Spark frame, with its number of rows."""

    frame: DataFrame
    # About how many.
    rows: int
    # Whether no task has read them yet, and each job over them would.
    is_pending: bool = False


def read(feed: Feed, spread: Sequence[Portion] | SparkRows | None, space: Workspace) -> FeedFrame:
    is_pending = False
    if spread is None:
        frame, rows, partitions = _sent(feed, space)
    elif isinstance(spread, SparkRows):
        frame, rows, partitions = _numbered(feed, spread, space)
    elif is_pending := all(portion.expected_records is not None for portion in spread):
        frame, rows, partitions = _counted_portions(feed, spread, space)
    else:
        frame, rows, partitions = _read_portions(feed, spread, space)
    is_lumped = rows > 2 * PIECE_ROWS * partitions and (partitions == 1 or rows > 8 * PIECE_ROWS * partitions)
    if is_pending and (is_lumped or not feed.is_passing):
        with source_errors():
            frame, is_pending = space.held(frame, now=True), False
    if is_lumped:
        # One task has read a whole file, but many can validate it.
        spread_out = frame.repartitionByRange(rows // PIECE_ROWS, *feed.position)
        return FeedFrame(spread_out.sortWithinPartitions(*feed.position), rows)
    return FeedFrame(frame.coalesce(1) if rows <= FEW_ROWS else frame, rows, is_pending)


def batch_rows(spread: Sequence[Portion] | SparkRows | None) -> int | None:
    """How many rows make a batch of moderate size, where their size is known."""
    if not isinstance(spread, Sequence) or not all(portion.is_measured for portion in spread):
        return None
    widest = max(portion.size // (portion.expected_records or math.inf) for portion in spread)
    return max(min(int(_BATCH_BYTES // max(widest, 1)), tasks.BATCH_ROWS), 1)


def from_arrow(table: pa.Table, columns: Schema, space: Workspace) -> DataFrame:
    # Made in the user's session, because this call makes its session the active one.
    with without_pandas_warning():
        return space.taken(space.users.createDataFrame(table.cast(tasks.spark_schema(columns))))


def _sent(feed: Feed, space: Workspace) -> tuple[DataFrame, int, int]:
    """Rows that only the driver can read."""
    frames: list[DataFrame] = []
    rows = 0
    for table in feed.tables():
        frame = from_arrow(table, feed.columns, space)
        if frames or table.num_rows > FEW_ROWS:
            # Hand them to the executors now, so that the driver holds one piece at a time.
            frame = space.held(frame, now=True)
        frames.append(frame)
        rows += table.num_rows
    return union(frames), rows, len(frames)


def _numbered(feed: Feed, given: SparkRows, space: Workspace) -> tuple[DataFrame, int, int]:
    with given.guard():
        # The user's query runs once, in their session and under their settings.
        held = space.held(given.frame)
        counts = dict(sorted(map(tuple, held.groupBy(F.spark_partition_id()).count().collect())))
    feed.counted([rows := sum(counts.values())])
    before = dict(zip(counts, itertools.accumulate(counts.values(), initial=0), strict=False))
    task = functools.partial(tasks.number_rows, given.numbered, before, feed.columns)
    placed = space.taken(held).select(F.monotonically_increasing_id(), "*")
    return on_executors(placed, task, feed.columns), rows, max(len(counts), 1)


def _counted_portions(
    feed: Feed, portions: Sequence[Portion], space: Workspace
) -> tuple[DataFrame, int, int]:
    shares = small = list(_shares(portions))
    cores = space.cores
    if cores and len(small) > cores and all(portion.is_measured for portion in portions):
        waves = math.ceil(sum(map(_cost, portions)) / (cores * _MOST_TASK_BYTES))
        shares = list(_even_shares(portions, waves * cores))
    task = functools.partial(tasks.read_counted, portions, shares, feed.columns)
    feed.counted(records := [portion.expected_records or 0 for portion in portions])
    return in_tasks(len(shares), task, feed.columns, space), sum(records), len(small)


def _read_portions(feed: Feed, portions: Sequence[Portion], space: Workspace) -> tuple[DataFrame, int, int]:
    shares = list(_shares(portions))
    task = functools.partial(tasks.read_portions, portions, shares, feed.columns)
    held = space.held(in_tasks(len(shares), task, feed.columns | tasks.READ_SUMMARY, space))
    summaries = sorted(held.where("portion IS NOT NULL").select(*tasks.READ_SUMMARY).collect())
    for _, _, problem in summaries:
        if problem:
            raise SourceError(problem)
    feed.counted(records := [count for _, count, _ in summaries])
    return held.where("portion IS NULL").drop(*tasks.READ_SUMMARY), sum(records), len(shares)


def _shares(portions: Sequence[Portion]) -> Iterator[range]:
    """Consecutive portions for each task, so that the rows keep their order."""
    start = size = 0
    for end, portion in enumerate(portions, 1):
        size += _cost(portion)
        if size >= _TASK_BYTES or end == len(portions):
            yield range(start, end)
            start, size = end, 0


def _even_shares(portions: Sequence[Portion], count: int) -> Iterator[range]:
    """At most so many."""
    *before, total = itertools.accumulate(map(_cost, portions), initial=0)
    starts = sorted({bisect.bisect_left(before, total * share // count) for share in range(count + 1)})
    return map(range, starts, starts[1:])


def _cost(portion: Portion) -> int:
    return portion.size + _OPENING_BYTES


def union(frames: Sequence[DataFrame]) -> DataFrame:
    return functools.reduce(lambda left, right: left.union(right), frames)
