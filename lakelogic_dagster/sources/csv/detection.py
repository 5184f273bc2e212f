"""A CSV file's dialect and header, from its options and its first rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lakelogic_dagster.sources import limits
from lakelogic_dagster.sources.csv.records import CsvRecord, Cursor, Dialect
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records import headers
from lakelogic_dagster.sources.records.encodings import Encoding, is_valid, lines_of
from lakelogic_dagster.sources.records.raw_files import RawFile
from lakelogic_dagster.sources.skipped_lines import SkippedLines

_DELIMITERS = (b",", b";", b"\t", b"|", b"\x01", b"\x1f")
# These are common in text too, so only the contract's names can show that one is the delimiter.
_RARE_DELIMITERS = (b"||", b"~", b"^", b":", b" ")
_SEP_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t ]*[\r\n]', re.IGNORECASE)
_SAMPLE_BYTES = 1 << 17
_QUOTED = re.compile(rb'"[^"]*"')


@dataclass(frozen=True)
class CsvLayout:
    """A CSV file's dialect, its columns, and where its records start."""

    dialect: Dialect
    names: tuple[str, ...]
    # Where the records start in the file's text.
    start: int
    notes: tuple[str, ...]
    # The lines above the header, where some are titles.
    title_lines: int = 0
    skipped_lines: SkippedLines = field(default_factory=SkippedLines)


class _DialectTrial:
    """The first rows as one dialect has them."""

    def __init__(self, sample: bytes, dialect: Dialect, read_options: ReadOptions) -> None:
        self.dialect = dialect
        self.records: list[CsvRecord] = []
        self.ends: list[int] = []
        cursor, filled = Cursor(filter(None, [sample])), 0
        while (
            cursor.has_more() and filled < headers.SAMPLE_ROWS and (filled < 8 or cursor.at < _SAMPLE_BYTES)
        ):
            record = cursor.record(dialect)
            is_filled = record.cells != []
            # Of blank rows in a row, one is enough.
            if is_filled or record.is_comment or not self.records or self.records[-1].cells != []:
                self.records.append(record)
                self.ends.append(cursor.at)
            filled += is_filled
        self.rows = [
            [cell.decode(errors="replace") for cell in ([text] if cells is None else cells)]
            for text, cells, *_ in self.records
        ]
        self.header = headers.header_position(self.rows, read_options) if filled else None
        at = self.header or 0
        self.table = [record for record in self.records[at:] if record.cells != []]
        is_headed, names = read_options.source.options.is_headed, self.rows[at] if self.rows else []
        self.named = headers.named_in(names, headers.known_names(read_options)) if is_headed else 0
        self.width = len(names) if is_headed else headers.usual_width(self.rows)
        self._matches_model = not is_headed and self.width == len(read_options.fields)

    @property
    def fitting(self) -> float:
        widths = [len(cells or ()) - self.width for _, cells, *_ in self.table]
        return max(widths.count(0), widths.count(1)) / max(len(widths), 1)

    @property
    def merit(self) -> tuple[float, ...]:
        # Decimal commas between semicolons are common, and semicolons in every row between commas are not.
        is_not_comma = self.dialect.delimiter != b"," and self.width > 1
        is_table = (self.named, self._matches_model, self.width > 1, self.fitting)
        return *is_table, -(self.header or 0), is_not_comma, self.width


def detect(
    file: RawFile, encoding: Encoding, read_options: ReadOptions, usual: bytes
) -> CsvLayout | SkippedLines:
    """Of a file without a row, only what it has instead. `usual` is the delimiter that its name suggests."""
    options = read_options.source.options
    cursor, notes, announced = Cursor(lines_of(file, encoding)), [], None
    if cursor.has_more() and (found := _SEP_LINE.match(cursor.text)) and is_valid(found[1]):
        announced, notes = found[1], ["a sep= line"]
    skipped = titles = 0
    while skipped < max(options.skip_rows or 0, bool(announced)) and cursor.has_more():
        titles += bool(cursor.line()[1].strip(b" \t,;")) and not (announced and not skipped)
        cursor.skip_line()
        skipped += 1
    base = Dialect(
        options.separator.encode() if options.separator else announced or usual,
        b'"' if options.quote_char is None else options.quote_char.encode(),
        (options.comment_prefix or "").encode(),
        multiline=options.multiLine is not False,
        trusts_quotes=options.multiLine is True,
    )
    comments = _skip_blank_lines(cursor, base.comment)
    while len(cursor.text) - cursor.at < _SAMPLE_BYTES and cursor.read_on():
        pass
    sample = cursor.text[cursor.at :]
    is_open = not (options.separator or announced)
    readings = _candidates(sample, base, read_options) if is_open else [_refined(sample, base, read_options)]
    reading = max(readings, key=lambda one: one.merit)
    if reading.header is None:
        if titles and options.is_headed:
            raise file.error(headers.nothing_below(options.skip_rows or 0))
        return SkippedLines(titles, comments + sum(record.is_comment for record in reading.records))
    titles += sum(map(bool, reading.rows[: reading.header]))
    if options.is_headed:
        comments += sum(record.is_comment for record in reading.records[: reading.header])
    dialect, names = _columns(file, encoding, reading, read_options)
    start = cursor.offset + (reading.ends[reading.header] if options.is_headed else 0)
    top = cursor.offset + (reading.ends[reading.header - 1] if reading.header else 0)
    title_lines = _lines_before(top, Cursor(lines_of(file, encoding))) if titles else 0
    return CsvLayout(
        dialect, names, start, (*notes, *_notes(dialect)), title_lines, SkippedLines(titles, comments)
    )


def _lines_before(offset: int, cursor: Cursor) -> int:
    lines = 0
    while cursor.offset < offset and cursor.has_more():
        cursor.skip_line()
        lines += 1
    return lines


def _skip_blank_lines(cursor: Cursor, comment: bytes) -> int:
    """Comments too. Gives their number."""
    blank, comments = re.compile(rb"(?>[ \t]*[\r\n]+)++"), 0
    while cursor.has_more():
        if comment and cursor.text.startswith(comment, cursor.at):
            cursor.skip_line()
            comments += 1
        elif found := blank.match(cursor.text, cursor.at):
            cursor.at = found.end()
        else:
            break
    return comments


def _candidates(sample: bytes, base: Dialect, read_options: ReadOptions) -> Iterator[_DialectTrial]:
    # Where a decimal comma is declared, a comma does not split a file of one column.
    first = b";" if read_options.source.options.decimal_comma and base.delimiter == b"," else base.delimiter
    start, most_named = sample[:_SAMPLE_BYTES], 0
    for delimiter in dict.fromkeys([first, *_DELIMITERS]):
        if delimiter == first or (delimiter in start and delimiter != base.quote):
            reading = _refined(sample, replace(base, delimiter=delimiter), read_options)
            if first != base.delimiter and delimiter == b"," and not read_options.source.options.is_headed:
                continue
            most_named = max(most_named, reading.named)
            yield reading
    if not most_named and read_options.fields:
        for delimiter in (one for one in _RARE_DELIMITERS if one in start and one != base.quote):
            if (reading := _DialectTrial(sample, replace(base, delimiter=delimiter), read_options)).named > 1:
                yield reading
    elif most_named and b"||" in start:
        doubled = _DialectTrial(sample, replace(base, delimiter=b"||"), read_options)
        if doubled.named > 1 and all(doubled.rows[doubled.header or 0]):
            doubled.named += 1
            yield doubled


def _refined(sample: bytes, dialect: Dialect, read_options: ReadOptions) -> _DialectTrial:
    """The best reading with this delimiter."""
    reading, start = _DialectTrial(sample, dialect, read_options), sample[:_SAMPLE_BYTES]
    if dialect.delimiter + b" " in start and dialect.delimiter != b" ":
        spaced = _DialectTrial(sample, replace(dialect, spaced=True), read_options)
        flags = [_is_spaced(text, dialect.delimiter) for text, *_ in spaced.table]
        if flags and flags[0] and sum(flags) * 2 > len(flags):
            reading = spaced
    if read_options.source.options.quote_char is None and reading.table:
        first = reading.table[0].cells or []
        if first and all(len(cell) > 1 and cell[:1] == cell[-1:] == b"'" for cell in first):
            reading = _DialectTrial(sample, replace(reading.dialect, quote=b"'"), read_options)
    if (quote := reading.dialect.quote) and b"\\" + quote in start:
        other = _DialectTrial(sample, replace(reading.dialect, backslashes=True), read_options)
        reading = other if other.fitting > reading.fitting else reading
    return reading


def _is_spaced(text: bytes, delimiter: bytes) -> bool:
    outside = _QUOTED.sub(b"x", text) + b" "
    return 0 < outside.count(delimiter) == outside.count(delimiter + b" ")


def _columns(
    file: RawFile, encoding: Encoding, reading: _DialectTrial, read_options: ReadOptions
) -> tuple[Dialect, tuple[str, ...]]:
    if reading.width > limits.COLUMNS:
        raise file.error(f"{limits.TOO_MANY_COLUMNS} Check its line ends and source.options.delimiter.")
    text, cells, *_ = reading.table[0]
    if not read_options.source.options.is_headed:
        names, rows = headers.names_by_position(reading.width, read_options), reading.table
    elif not is_valid(text):
        raise file.error(f"its header cannot be read: {encoding.fault}.")
    elif cells is None:
        raise file.error(
            "its header has a quote that does not close. Repair it, or set source.options.quote_char."
        )
    elif b"\0" in text:
        raise file.error("it is not text. Check source.format and source.options.encoding.")
    else:
        names, rows = [cell.decode() for cell in cells], reading.table[1:]
    width, trailing = _without_trailing(names, [row.cells for row in rows if row.cells])
    header = tuple(name.encode() for name in names[:width] if read_options.source.options.is_headed)
    return replace(reading.dialect, width=width, trailing=trailing, header=header), tuple(names[:width])


def _without_trailing(names: Sequence[str], rows: list[list[bytes]]) -> tuple[int, int]:
    """The number of columns, and of delimiters after the last."""
    named = len(names)
    while named and not names[named - 1].strip():
        named -= 1
    if not named:
        return len(names), 0
    if not rows:
        return named, len(names) - named
    usual = headers.usual_width([[""] * len(row) for row in rows])
    alike = [row for row in rows if len(row) == usual]
    ends_blank = not any(cell.strip() for row in alike for cell in row[named:])
    is_in_header = named <= usual <= len(names)
    ends_every_line = usual == named + 1 and len(alike) * 4 >= len(rows) * 3
    return (named, usual - named) if ends_blank and (is_in_header or ends_every_line) else (len(names), 0)


def _notes(dialect: Dialect) -> Iterator[str]:
    if dialect.delimiter != b",":
        yield f"separator {dialect.delimiter.decode()!r}"
    if dialect.quote not in (b'"', b""):
        yield f"quoted with {dialect.quote.decode()}"
    if dialect.spaced:
        yield "a space after each separator"
    if dialect.trailing:
        yield "a separator at each line's end"
    if dialect.backslashes:
        yield "quotes escaped by a backslash"
