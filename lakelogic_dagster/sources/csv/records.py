"""What a CSV record is. Every other way of reading one is a shortcut that must agree with this."""

import codecs
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lakelogic_dagster.sources import limits
from lakelogic_dagster.sources.records import headers

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n)")
# So many lines of a quoted cell, each as wide as a record, are records below a quote that was left open.
_SWALLOWED_LINES = 50


@dataclass(frozen=True)
class Dialect:
    """How a CSV file separates, quotes and escapes its cells."""

    delimiter: bytes
    quote: bytes = b'"'
    comment: bytes = b""
    # A space follows every delimiter.
    spaced: bool = False
    # Within quotes, `\"` is a quote and `\\` a backslash.
    backslashes: bool = False
    multiline: bool = True
    # A quoted cell is one cell even if it looks like many records.
    trusts_quotes: bool = False
    width: int = limits.COLUMNS
    # How many more delimiters end each line.
    trailing: int = 0
    # The header's cells, by which a repeat of it is known.
    header: tuple[bytes, ...] = ()


class CsvRecord(NamedTuple):
    text: bytes
    # None if its quotes are broken, and empty for a line that is no record.
    cells: list[bytes] | None
    is_comment: bool = False
    is_header: bool = False


def escaped(symbols: bytes) -> str:
    """For a pattern over bytes, in Python or RE2."""
    return "".join(f"\\x{byte:02x}" for byte in symbols)


def long_cell(dialect: Dialect) -> str:
    """A pattern, for Python or RE2, that finds at least every quoted cell that may have swallowed records."""
    q = escaped(dialect.quote or b"\x1e")
    line = rf"[^{q}\r\n]*(?:{q}{q}[^{q}\r\n]*)*[\r\n]"
    return rf"(?:\A|[\r\n {escaped(dialect.delimiter[-1:])}]){q}(?:{line}){{{_SWALLOWED_LINES}}}"


class _Patterns(NamedTuple):
    cell: re.Pattern[bytes]
    still_open: re.Pattern[bytes]
    escape: re.Pattern[bytes]


@functools.lru_cache(maxsize=64)
def _patterns(delimiter: bytes, quote: bytes, spaced: bool, backslashes: bool, multiline: bool) -> _Patterns:
    q, d = escaped(quote), escaped(delimiter)
    stops = q + ("" if multiline else r"\r\n") + (r"\\" if backslashes else "")
    escapes = q + q + (rf"|\\[{q}\\]?" if backslashes else "")
    inside = f"(?>[^{stops}]++|{escapes})*+"
    after = f"({d}{' ?' if spaced else ''})"
    bare = rf"[^{d}\r\n]*+" if len(delimiter) == 1 else rf"(?>(?!{d})[^\r\n])*+"
    cell = rf"(?:{q}({inside}){q} *?|(?!{q})({bare}))(?:{after}|(?=[\r\n]))"
    escape = f"{q}({q})" + (rf"|\\([{q}\\])" if backslashes else "()")
    return _Patterns(*(re.compile(one.encode()) for one in (cell, rf"{q}{inside}\Z", escape)))


class Cursor:
    """A place in blocks of whole lines."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self.text, self.at, self._dropped = b"", 0, 0

    @property
    def offset(self) -> int:
        return self._dropped + self.at

    def read_on(self) -> bool:
        block = next(self._blocks, None)
        if block is not None:
            self.text, self.at, self._dropped = self.text[self.at :] + block, 0, self.offset
        return block is not None

    def has_more(self) -> bool:
        return self.at < len(self.text) or self.read_on()

    def go_to(self, offset: int) -> None:
        while self.offset < offset and self.has_more():
            self.at = min(offset - self._dropped, len(self.text))

    def skip_line(self) -> None:
        self.at = self.line().end()
        # A block may end between the two characters of a line end.
        if self.text.endswith(b"\r", 0, self.at) and self.has_more() and self.text.startswith(b"\n", self.at):
            self.at += 1

    def line(self, start: int | None = None) -> re.Match[bytes]:
        found = _LINE.match(self.text, self.at if start is None else start)
        assert found
        return found

    def record(self, dialect: Dialect) -> CsvRecord:
        """Read one. A quote that does not close rightly costs only the first line of its record."""
        # Where files were joined, each may start with its mark.
        self.at += len(codecs.BOM_UTF8) * self.text.startswith(codecs.BOM_UTF8, self.at)
        line = self.line()[1]
        length = len(line)
        cells: list[bytes] | None = None
        is_comment = bool(dialect.comment) and line.startswith(dialect.comment)
        if is_comment or not line.replace(dialect.delimiter, b"").strip(b" \t"):
            cells = []
        elif not dialect.quote or dialect.quote not in line:
            cells = _unquoted_cells(line, dialect)
        elif found := self._quoted_cells(dialect, len(line)):
            length, cells = found
            if length > len(line) and (
                (fitted(cells, dialect) is None and self._next_line_fits(dialect))
                or _holds_records(self.text[self.at : self.at + length], dialect)
            ):
                length, cells = len(line), None
        text = self.text[self.at : self.at + length]
        self.at = self.line(self.at + length).end()
        if cells and headers.is_repeat(cells, dialect.header):
            return CsvRecord(text, [], is_header=True)
        return CsvRecord(text, cells, is_comment)

    def _quoted_cells(self, dialect: Dialect, line_length: int) -> tuple[int, list[bytes]] | None:
        patterns = _patterns(
            dialect.delimiter, dialect.quote, dialect.spaced, dialect.backslashes, dialect.multiline
        )
        cells: list[bytes] = []
        length = 0
        # Without a bound on its cells, each of many broken lines could be followed to the end of the file.
        while length <= line_length or len(cells) <= 2 * dialect.width + dialect.trailing + 8:
            if found := patterns.cell.match(self.text, self.at + length):
                inside, bare, goes_on = found.groups()
                cells.append(bare if inside is None else patterns.escape.sub(rb"\1\2", inside))
                length = found.end() - self.at
                if not goes_on or len(cells) > limits.COLUMNS * 2:
                    return (length if not goes_on else max(length, line_length)), cells
            elif not (
                len(self.text) - self.at <= limits.RECORD_BYTES
                and patterns.still_open.match(self.text, self.at + length)
                and self.read_on()
            ):
                break
        return None

    def _next_line_fits(self, dialect: Dialect) -> bool:
        following = Cursor(iter([self.line(self.line().end())[0]]))
        following.read_on()
        text, cells, *_ = following.record(dialect)
        closes_the_quote = text.count(dialect.quote) % 2
        return bool(cells and dialect.width > 1 and not closes_the_quote and fitted(cells, dialect))


def _holds_records(text: bytes, dialect: Dialect) -> bool:
    if dialect.trusts_quotes or dialect.width == 1:
        return False
    inner = [line for line in text.splitlines()[1:-1] if line][:_SWALLOWED_LINES]
    return (
        len(inner) == _SWALLOWED_LINES
        and all(fitted(_unquoted_cells(line, dialect), dialect) for line in inner)
        and re.search(long_cell(dialect).encode(), text) is not None
    )


def _unquoted_cells(line: bytes, dialect: Dialect) -> list[bytes]:
    cells = line.split(dialect.delimiter, limits.COLUMNS * 2)
    return [cells[0], *(cell.removeprefix(b" ") for cell in cells[1:])] if dialect.spaced else cells


def fitted(cells: list[bytes], dialect: Dialect) -> list[bytes] | None:
    """One cell for each column, or None if there are too many or too few."""
    extra = len(cells) - dialect.width
    if not 0 <= extra <= dialect.trailing or any(cell.strip() for cell in cells[dialect.width :]):
        return None
    # Where every line ends in a delimiter, an empty last cell is that, and a real one is missing.
    return None if extra < dialect.trailing and not cells[-1].strip() else cells[: dialect.width]
