"""Reading one sheet of an .xlsx workbook."""

import contextlib
import itertools
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.names import suggest
from lakelogic_dagster.sources.excel.workbooks import Uncalculated, Workbook
from lakelogic_dagster.sources.inputs import Chunk, InputSchema
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records import headers, named_records
from lakelogic_dagster.sources.records.raw_files import RawFile
from lakelogic_dagster.sources.skipped_lines import SkippedLines
from lakelogic_dagster.sources.values.python_values import as_text

_NO_RESULT = "a formula has no stored result. Open the workbook in a spreadsheet program and save it"


@dataclass(frozen=True)
class _SheetTable:
    """Where a sheet has its header and its records."""

    sheet: str
    comment: str | None
    # How many of the sheet's rows are above the records.
    start: int
    header: dict[int, str]
    has_titles: bool
    named: int
    # The columns whose numbers are read as the 15 digits that Excel shows and calculates with.
    as_shown: frozenset[int] = frozenset()
    is_headed: bool = True
    footer: int = 0


@dataclass(frozen=True, kw_only=True)
class _ExcelSchema(InputSchema):
    table: _SheetTable
    by_position: named_records.RecordSchema


def _is_comment(values: dict[int, Any], comment: str | None) -> bool:
    return bool(comment and isinstance(first := values.get(0), str) and first.startswith(comment))


def _is_blank(values: dict[int, Any], comment: str | None = None) -> bool:
    return _is_comment(values, comment) or all(
        isinstance(value, str) and not value.strip() for value in values.values()
    )


def _cells(values: dict[int, Any]) -> list[str]:
    return [as_text(values.get(at, "")) or "" for at in range(max(values, default=-1) + 1)]


def _table_in(book: Workbook, sheet: str, read_options: ReadOptions) -> _SheetTable | None:
    options = read_options.source.options
    skipped, comment = options.skip_rows or 0, options.comment_prefix
    filled = (row for row in book.rows(sheet) if row[0] >= skipped and not _is_blank(row[1], comment))
    numbers: list[int] = []
    rows: list[list[str]] = []
    for number, values in itertools.islice(filled, headers.SAMPLE_ROWS):
        gap = int(bool(numbers) and numbers[-1] < number - 1)
        numbers += [number] * (gap + 1)
        rows += [*[[]] * gap, _cells(values)]
    if not rows:
        return None
    if not options.is_headed:
        left = min(next(at for at, cell in enumerate(row) if cell) for row in rows if row)
        names = headers.names_by_position(max(map(len, rows)) - left, read_options)
        return _SheetTable(
            sheet, comment, skipped, dict(enumerate(names, left)), bool(skipped), 0, is_headed=False
        )
    width = max(map(len, rows))
    at = headers.header_position([row and [*row, *[""] * (width - len(row))] for row in rows], read_options)
    header = {position: name for position, name in enumerate(rows[at]) if name.strip()}
    named = headers.named_in(rows[at], headers.known_names(read_options))
    return _SheetTable(sheet, comment, numbers[at] + 1, header, bool(skipped or any(rows[:at])), named)


def _chosen(book: Workbook, file: RawFile, read_options: ReadOptions) -> _SheetTable | None:
    sheets = list(book.sheets)
    if asked := read_options.source.options.sheet:
        by_name = {str(number): name for number, name in enumerate(sheets, 1)}
        by_name |= {name.lower(): name for name in sheets}
        if asked.lower() not in by_name:
            raise file.error(f"it has no sheet '{asked}' (source.options.sheet).{suggest(asked, sheets)}")
        sheets = visible = [by_name[asked.lower()]]
    else:
        visible = [name for name in sheets if book.sheets[name]]
    if not (tables := [table for name in visible if (table := _table_in(book, name, read_options))]):
        _check_empty(book, file, sheets, visible, read_options)
        return None
    most = max(table.named for table in tables)
    best = [table for table in tables if table.named == most]
    if len(best) > 1:
        names = ", ".join(repr(table.sheet) for table in best)
        raise file.error(f"nothing says which of the sheets {names} to read. Set source.options.sheet.")
    return best[0]


def _check_empty(
    book: Workbook, file: RawFile, sheets: list[str], tried: list[str], read_options: ReadOptions
) -> None:
    options = read_options.source.options
    for name in sheets:
        if all(_is_blank(values, options.comment_prefix) for _, values in book.rows(name)):
            continue
        if name not in tried:
            raise file.error(f"its rows are in the hidden sheet '{name}'. Name that in source.options.sheet.")
        if options.is_headed:
            raise file.error(headers.nothing_below(options.skip_rows or 0))


def _rows(book: Workbook, table: _SheetTable, skipped: Counter[str]) -> Iterator[dict[int, Any]]:
    """Those that are records. The others are counted in `skipped`."""
    header = _cells(table.header) if table.is_headed else []
    names = {name.strip().lower() for name in header}
    first, last_rows = min(table.header), deque[dict[int, Any]]()
    for number, values in book.rows(table.sheet):
        if _is_blank(values) or (table.is_headed and number == table.start - 1):
            continue
        may_be_header = str(values.get(first)).strip().lower() in names
        if _is_comment(values, table.comment):
            skipped["comments"] += 1
        elif number < table.start:
            skipped["titles"] += 1
        elif may_be_header and headers.is_repeat(_cells(values), header):
            skipped["repeated_headers"] += 1
        elif may_be_header and headers.is_reordered(_cells(values), header):
            raise book.file.error(headers.REORDERED)
        else:
            last_rows.append(values)
            if len(last_rows) > table.footer:
                yield last_rows.popleft()
    skipped["footers"] = len(last_rows)


def _records(book: Workbook, table: _SheetTable, skipped: Counter[str]) -> Iterator[named_records.Record]:
    for values in _rows(book, table, skipped):
        if any(isinstance(value, Uncalculated) for value in values.values()):
            yield named_records.MalformedRecord(_NO_RESULT, "\t".join(_cells(values)))
            continue
        for at in table.as_shown.intersection(values):
            if isinstance(values[at], float):
                shown = float(f"{values[at]:.15g}")
                values[at] = int(shown) if shown.is_integer() and abs(shown) < 1e15 else shown
        yield {str(at): value for at, value in values.items()}


def inspect(file: RawFile, read_options: ReadOptions, start: bytes, kind: str) -> InputSchema:
    with contextlib.ExitStack() as stack:
        book = Workbook(file, stack)
        table = _chosen(book, file, read_options)
        if table is None:
            return InputSchema(notes=("empty file",))
        declared = {str(at): read_options.declared_type(name) for at, name in table.header.items()}
        kinds = (Kind.TEXT, Kind.INTEGER, Kind.DECIMAL)
        as_shown = frozenset(int(at) for at, one in declared.items() if one and one.kind in kinds)
        table = replace(table, as_shown=as_shown, footer=read_options.source.options.skip_footer or 0)
        seen, skipped = named_records.ColumnTypes(declared.get), Counter[str]()
        for record in itertools.chain([dict.fromkeys(declared)], _records(book, table, skipped)):
            seen.add(record)
    found = seen.inspect(floats_are_text=False)
    found = replace(found, columns=tuple(sorted(found.columns, key=lambda column: int(column[0]))))
    return _ExcelSchema(
        tuple((table.header.get(int(at), ""), datatype) for at, datatype in found.columns),
        is_plain=found.is_plain,
        notes=(f"sheet '{table.sheet}'",),
        skipped_lines=SkippedLines(**skipped),
        detected_options={"skip_rows": table.start - 1 if table.has_titles else None},
        table=table,
        by_position=found,
    )


def read(file: RawFile, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
    assert isinstance(input_schema, _ExcelSchema)
    with contextlib.ExitStack() as stack:
        rows = _records(Workbook(file, stack), input_schema.table, Counter())
        yield from named_records.chunks_of(rows, input_schema.by_position, types)
