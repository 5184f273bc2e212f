"""Finding the header among the first rows of a CSV file or a sheet."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import AnyStr, TypeAlias

from lakelogic_dagster.names import squeezed_key
from lakelogic_dagster.sources.read_options import ReadOptions

SAMPLE_ROWS = 100
_MOST_LABELS = 10
REORDERED = (
    "its header comes again with the columns in another order, as if files were joined. Deliver them apart."
)
# A blank row has no cells.
Row: TypeAlias = Sequence[str]
_VALUE = re.compile(r"\s*[-+]?[0-9][-0-9.,:/ TZ+]*$")
_key = functools.lru_cache(maxsize=20_000)(squeezed_key)


def known_names(read_options: ReadOptions) -> frozenset[str]:
    return _keys(read_options.column_names)


@functools.lru_cache(maxsize=16)
def _keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(squeezed_key, names))


def named_in(row: Row, known: frozenset[str]) -> int:
    """How many of the contract's columns a row names."""
    return len(known.intersection(_key(cell) for cell in row if len(cell) < 200))


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if row)
    return max(widths, key=widths.__getitem__, default=0)


def header_position(rows: Sequence[Row], read_options: ReadOptions) -> int:
    """At least one of the rows is not blank. Those above the header are titles."""
    first = next(position for position, row in enumerate(rows) if row)
    options, known = read_options.source.options, known_names(read_options)
    if options.skip_rows is not None or not options.is_headed:
        return first
    if not known:
        return _by_shape(rows, first)
    if named_in(rows[first], known) * 2 > len(known):
        return first
    scores = [named_in(row, known) for row in rows]
    if not (best := max(scores)):
        return _by_shape(rows, first)
    likely = next(at for at, score in enumerate(scores) if score * 2 > best)
    return next(
        (at for at in range(likely) if scores[at] and _heads_records(rows, at, likely, known)), likely
    )


def _heads_records(rows: Sequence[Row], at: int, rival: int, known: frozenset[str]) -> bool:
    """Whether a row that names a field has records of its own above the row that names more."""
    row, between = rows[at], [one for one in rows[at + 1 : rival] if one]
    if _has_value(row):
        return False
    if _has_value(rows[rival]) and len(rows[rival]) == len(row):
        return True
    records = [one for one in between if len(one) == len(row)]
    # Titles such as `Name,Daily export` above `Date,2024-01-31`.
    is_labels = (
        len(records) < _MOST_LABELS
        and named_in(row, known) == 1
        and all(_filled(one) <= 2 and not _has_value(one[:1]) for one in (row, *records))
    )
    return bool(records) and not is_labels


def _has_value(row: Row) -> bool:
    return any(map(_VALUE.match, row))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _by_shape(rows: Sequence[Row], first: int) -> int:
    """Without names to look for, rows are titles only if a wider row below them is plainly the header."""
    filled = [_filled(row) for row in rows]
    widest = max(filled)
    at = next(position for position, count in enumerate(filled) if count * 4 >= widest * 3)
    if at <= first or _has_value(rows[at]):
        return first
    below = [row for row in rows[at + 1 :] if row]
    width = usual_width(below) or len(rows[at])
    if abs(width - len(rows[at])) > 1 or len(rows[first]) == width != len(rows[at]):
        return first
    stands_apart = not rows[at - 1] or max(filled[:at]) * 2 < filled[at]
    is_above_values = bool(below) and all(map(_has_value, below[:5]))
    follows_values = any(_has_value(row) for row in rows[first + 1 : at] if len(row) > 2)
    return at if (stands_apart or is_above_values) and not follows_values else first


def names_by_position(width: int, read_options: ReadOptions) -> list[str]:
    """For a file without a header."""
    return [*read_options.fields, *[""] * width][:width]


def is_repeat(row: Sequence[AnyStr], header: Sequence[AnyStr]) -> bool:
    """Whether a row is the header again, as where files were joined. One word alone must be the very same."""
    if not header or any(cell.strip() for cell in row[len(header) :]):
        return False
    if len(header) == 1:
        return [cell.strip() for cell in row[:1]] == [header[0].strip()]
    return len(row) >= len(header) and all(
        cell.strip().lower() == name.strip().lower() for cell, name in zip(row, header, strict=False)
    )


def is_reordered(row: Sequence[AnyStr], header: Sequence[AnyStr]) -> bool:
    """Whether a row has the header's names. Single letters may well be values."""
    if len(row) < len(header) or len(header) < 2 or not any(len(name) > 1 for name in header):
        return False
    if not any(row[0].strip().lower() == name.strip().lower() for name in header):
        return False
    ours, theirs = ([cell.strip().lower() for cell in one if cell.strip()] for one in (header, row))
    return sorted(ours) == sorted(theirs)


def nothing_below(skipped: int) -> str:
    return f"source.options.skip_rows is {skipped:,}, which skips all of it, header too. Check the file."
