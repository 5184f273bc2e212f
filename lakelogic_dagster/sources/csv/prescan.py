"""Showing by patterns which CSV records are regular, so that Arrow's parser reads them rightly."""

import codecs
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import pyarrow.compute as pc

from lakelogic_dagster.sources.csv.records import Dialect, escaped, long_cell
from lakelogic_dagster.sources.records.encodings import as_array, as_lines, is_valid

# RE2 is three times as fast as Python's patterns, but slow to start and slow for very wide records.
_RE2_FROM_BYTES, _RE2_UP_TO_COLUMNS = 1 << 16, 1500
_MOST_DOUBTS = 256
# Past so many, a header is only known again by its start.
_HEADER_CELLS = 200

# By position, what some of the cells may hold.
Narrowed: TypeAlias = tuple[tuple[int, str], ...]


@dataclass(frozen=True)
class Prescan:
    """What a pattern found in a block: the records that Arrow's parser might misread."""

    # The start and end of each line that is not shown to be a regular record. None if they are many.
    doubts: tuple[tuple[int, int], ...] | None
    # Whether the cells of the other lines match the patterns that were given.
    is_plain: bool = False


def prove(text: bytes, dialect: Dialect, plain_cells: Mapping[int, str]) -> Prescan:
    if not is_valid(text):
        return Prescan(None)
    # Those patterns know nothing of the dialect, and may take a rare delimiter or quote for a value.
    is_usual = dialect.delimiter in (b",", b";", b"\t", b"|") and dialect.quote in (b'"', b"'")
    attempts: list[Narrowed] = [tuple(plain_cells.items()), ()] if plain_cells and is_usual else [()]
    for narrowed in attempts:
        if _is_regular(text, dialect, narrowed):
            return Prescan((), bool(narrowed))
    for narrowed in attempts if _suits_re2(text, dialect) else ():
        if (doubts := _doubts(text, dialect, narrowed)) is not None:
            return Prescan(doubts, bool(narrowed))
    return Prescan(None)


def _suits_re2(text: bytes, dialect: Dialect) -> bool:
    return len(text) >= _RE2_FROM_BYTES and dialect.width <= _RE2_UP_TO_COLUMNS


def _is_regular(text: bytes, dialect: Dialect, narrowed: Narrowed) -> bool:
    # Most files have no cell of many lines, and are spared the search for a long one.
    return _has_only_records(text, replace(dialect, multiline=False), narrowed) or (
        dialect.multiline
        and dialect.quote in text
        and _has_only_records(text, dialect, narrowed)
        and not has(text, long_cell(dialect))
    )


def _doubts(text: bytes, dialect: Dialect, narrowed: Narrowed) -> tuple[tuple[int, int], ...] | None:
    lines = as_lines(text)
    record = _record(replace(dialect, multiline=False), narrowed, possessive=False)
    is_regular = pc.match_substring_regex(lines, rf"\A{record}\z")
    is_regular = pc.and_not(
        is_regular, pc.match_substring_regex(lines, rf"\A(?:[\r\n]|{_no_record(dialect)})")
    )
    if is_regular.false_count > _MOST_DOUBTS:
        return None
    doubted, sizes = pc.indices_nonzero(pc.invert(is_regular)), pc.binary_length(lines)
    ends = pc.cumulative_sum(sizes).take(doubted)
    return tuple(zip(pc.subtract(ends, sizes.take(doubted)).to_pylist(), ends.to_pylist(), strict=True))


def has(text: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(as_array(text), pattern)[0].as_py())


def _has_only_records(text: bytes, dialect: Dialect, narrowed: Narrowed) -> bool:
    if not _suits_re2(text, dialect):
        return regular_run(dialect, narrowed).fullmatch(text) is not None
    # RE2 cannot look ahead, so the lines that are no records take searches of their own.
    return has(text, rf"\A[\r\n]*(?:{_record(dialect, narrowed, possessive=False)})*\z") and not any(
        has(text, start + _no_record(dialect)) for start in (r"\A", r"\n", r"\r")
    )


def is_rewritten(dialect: Dialect) -> bool:
    return dialect.spaced or len(dialect.delimiter) > 1


def escapes_natively(dialect: Dialect) -> bool:
    return dialect.backslashes and not is_rewritten(dialect)


@functools.lru_cache(maxsize=64)
def _no_record(dialect: Dialect) -> str:
    """The start of a line that may be blank, a comment or the header, or has a byte-order mark."""
    starts = [rf"[ \t{escaped(dialect.delimiter)}]+[\r\n]", escaped(codecs.BOM_UTF8)]
    starts += filter(None, [escaped(dialect.comment), _header_start(dialect)])
    return f"(?:{'|'.join(starts)})"


def _header_start(dialect: Dialect) -> str:
    """Two of its names, in any order, case and quoting. It stops at a symbol that may be escaped."""
    padding, delimiter = rf"[ \t\v\f{escaped(dialect.quote)}]*", escaped(dialect.delimiter)
    may_be_escaped = re.compile(rf"[\\\r\n{escaped(dialect.quote)}]".encode())
    split = [may_be_escaped.split(name.strip()) for name in dialect.header[:_HEADER_CELLS]]
    whole = "|".join(escaped(name) for name, *rest in split if not rest)
    cut = "".join(f"|{escaped(name)}" for name, *rest in split if rest)
    last = rf"{padding}(?i:(?:{whole}){padding}[\r\n{delimiter}]{cut})"
    if len(split) < 2:
        return last if split else ""
    return f"{padding}(?i:(?:{whole}){padding}{delimiter}{last}{cut})"


def _record(dialect: Dialect, narrowed: Narrowed, *, possessive: bool) -> str:
    many, group = ("*+", "(?>") if possessive else ("*", "(?:")
    q, backslash = escaped(dialect.quote or b"\x1e"), r"\\" * dialect.backslashes
    stops = escaped(dialect.delimiter[:1]) + r"\r\n" + backslash + r"\x1f" * (len(dialect.delimiter) > 1)
    bare = f"[^{stops}{q}][^{stops}{q * (is_rewritten(dialect) or not dialect.quote)}]{many}"
    line_ends = "" if dialect.multiline else r"\r\n"
    inside = f"[^{q}{backslash}{line_ends}]{many}"
    escape = q + q + (rf"|\\[{q}\\]" if escapes_natively(dialect) else "")
    quoted = f"{q}{inside}{group}(?:{escape}){inside}){many}{q}|" if dialect.quote else ""
    separator = escaped(dialect.delimiter + b" " * dialect.spaced)
    cells = [f"{group}{quoted}{bare}|)"] * dialect.width
    for position, pattern in narrowed:
        cells[position] = f"(?:{pattern}|{q}(?:{pattern}){q})"
    if possessive and not narrowed:
        # Python is slow to compile a long pattern, and RE2 does not repeat one so often.
        cells = [f"{cells[0]}(?>{separator}{cells[0]}){{{dialect.width - 1}}}"]
    ending = separator * (dialect.trailing - 1) + escaped(dialect.delimiter) if dialect.trailing else ""
    return rf"{separator.join(cells)}{ending}[\r\n]{many.replace('*', '+')}"


@functools.lru_cache(maxsize=64)
def regular_run(dialect: Dialect, narrowed: Narrowed) -> re.Pattern[bytes]:
    record = _record(dialect, narrowed, possessive=True)
    return re.compile(rf"[\r\n]*+(?>(?!{_no_record(dialect)}){record})*+".encode())
