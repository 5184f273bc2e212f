"""Choosing the files that a compaction joins."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from lakelogic_dagster.sources.tables.data_files import DataFile

# Beside this many rows or bytes, opening a file costs little. So a large load's files are left as they are.
_SMALL_ROWS, _SMALL_BYTES = 100_000, 8 << 20
# A row moves only into a file this many times the size of its own, and so only a few times in its life.
_GROWTH = 4


def neighbours(
    files: Sequence[DataFile], target_bytes: int, *, by_numbering: bool = False
) -> list[list[DataFile]]:
    """Runs of files that fit in one. Only those that follow each other in a partition, to keep its order.

    With `by_numbering`, files that have rows without a delivery number stay apart from the others.
    """
    runs: defaultdict[Hashable, list[list[DataFile]]] = defaultdict(list)
    filled: dict[Hashable, int] = {}
    for file in files:
        key = (repr(sorted(file.partition.items())), by_numbering and file.has_unnumbered)
        if key not in filled or filled[key] + file.size > target_bytes:
            runs[key].append([])
            filled[key] = 0
        runs[key][-1].append(file)
        filled[key] += file.size
    return [run for of_partition in runs.values() for run in of_partition if len(run) > 1]


def due(runs: Sequence[list[DataFile]], min_files: int, target_bytes: int) -> list[list[DataFile]]:
    """The parts of those runs that are worth joining after a load, once there are enough files in them."""
    growth = min(_GROWTH, (min_files + 1) / 2)
    parts = [part for run in runs for part in _of_like_size(run, growth)]
    if sum(map(len, parts)) < min_files:
        return []
    # A load does not pay for years of neglect at once. The most files for the fewest bytes come first.
    chosen, size = list[list[DataFile]](), 0
    for part in sorted(parts, key=lambda part: sum(file.size for file in part) / len(part)):
        if size < target_bytes:
            chosen += _just_large_enough(part)
            size += sum(file.size for file in part)
    return chosen


def _just_large_enough(part: list[DataFile]) -> Iterator[list[DataFile]]:
    """To undo or correct a delivery, its file is written again. So none grows once it is no longer small."""
    start = rows = 0
    for end, file in enumerate(part, 1):
        if (rows := rows + (file.rows or 0)) >= _SMALL_ROWS or end == len(part):
            yield from [part[start:end]] * (end - start > 1)
            start, rows = end, 0


def _of_like_size(run: list[DataFile], growth: float) -> Iterator[list[DataFile]]:
    """The run is cut at each file that is too large for the rest."""
    waiting = [run]
    while waiting:
        part = waiting.pop()
        # Rows, as the bytes of a small file are mostly its footer.
        rows = [_SMALL_ROWS if one.rows is None or one.size >= _SMALL_BYTES else one.rows for one in part]
        limit = min(sum(rows) / growth, _SMALL_ROWS - 1)
        if cuts := [at for at, count in enumerate(rows) if count > limit]:
            spans = zip([-1, *cuts], [*cuts, len(part)], strict=True)
            waiting += [part[after + 1 : before] for after, before in spans if before - after > 2]
        else:
            yield part
