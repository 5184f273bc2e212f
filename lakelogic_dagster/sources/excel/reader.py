"""Reading one sheet of an .xlsx workbook."""

import contextlib
import itertools
import pickle
import uuid
import weakref
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.locations.temp_folders import temporary_root
from lakelogic_dagster.names import suggest
from lakelogic_dagster.sources.excel.columns import for_type, packed, telling_values
from lakelogic_dagster.sources.excel.sheet_xml import Uncalculated
from lakelogic_dagster.sources.excel.workbooks import Workbook, plain
from lakelogic_dagster.sources.inputs import Chunk, InputSchema
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records import headers, named_records
from lakelogic_dagster.sources.records.raw_files import RawFile
from lakelogic_dagster.sources.skipped_lines import SkippedLines
from lakelogic_dagster.sources.values.python_values import as_text

_NO_RESULT = "a formula has no stored result. Open the workbook in a spreadsheet program and save it"
_BATCH_CELLS = 250_000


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
    is_headed: bool = True
    footer: int = 0
    # The columns whose numbers are read as the 15 digits that Excel shows and calculates with.
    as_shown: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _Batch:
    """Consecutive records, by column."""

    columns: dict[str, pa.Array | Sequence[Any]]
    malformed: list[named_records.MalformedRecord | None]


@dataclass(frozen=True, kw_only=True)
class _ExcelSchema(InputSchema):
    by_position: named_records.RecordSchema
    table: _SheetTable
    # The batches, pickled, so that this machine parses the sheet once.
    kept: Path


def _filled(row: Sequence[Any]) -> dict[int, Any]:
    if row.count(None) == len(row):
        return {}
    return {at: value for at, value in enumerate(plain(row)) if value is not None}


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
    filled = (
        row
        for row in enumerate(map(_filled, book.rows(sheet)))
        if row[0] >= skipped and not _is_blank(row[1], comment)
    )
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
    # The first is the likeliest, and the one that was looked at last stays loaded.
    tables = [table for name in reversed(visible) if (table := _table_in(book, name, read_options))][::-1]
    if not tables:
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
        if all(_is_blank(_filled(row), options.comment_prefix) for row in book.rows(name)):
            continue
        if name not in tried:
            raise file.error(f"its rows are in the hidden sheet '{name}'. Name that in source.options.sheet.")
        if options.is_headed:
            raise file.error(headers.nothing_below(options.skip_rows or 0))


def _rows(book: Workbook, table: _SheetTable, skipped: Counter[str]) -> Iterator[list[Any]]:
    """Those that are records. The others are counted in `skipped`."""
    header = _cells(table.header) if table.is_headed else []
    names = {"", *(name.strip().lower() for name in header)}
    first, last_rows = min(table.header), deque[list[Any]]()
    # What a row that is no record may start with, other than text.
    telling: list[Any] = [None]
    for number, row in enumerate(book.rows(table.sheet)):
        if table.is_headed and number == table.start - 1:
            telling += [cell for cell in row if not isinstance(cell, str | None)]
            continue
        cell = row[first]
        may_be_other = cell.strip().lower() in names if isinstance(cell, str) else cell in telling
        if may_be_other or number < table.start or table.comment:
            if _is_blank(values := _filled(row)):
                continue
            if _is_comment(values, table.comment):
                skipped["comments"] += 1
                continue
            if number < table.start:
                skipped["titles"] += 1
                continue
            if may_be_other and header and first in values:
                if headers.is_repeat(_cells(values), header):
                    skipped["repeated_headers"] += 1
                    continue
                if headers.is_reordered(_cells(values), header):
                    raise book.file.error(headers.REORDERED)
        last_rows.append(row)
        if len(last_rows) > table.footer:
            yield last_rows.popleft()
    skipped["footers"] = len(last_rows)


def _batches(book: Workbook, table: _SheetTable, skipped: Counter[str]) -> Iterator[_Batch]:
    rows = _rows(book, table, skipped)
    for first in rows:
        # In one list, as Python's garbage collector would go over a list for each row again and again.
        width = len(first)
        cells = [*first, *itertools.chain.from_iterable(itertools.islice(rows, _BATCH_CELLS // width))]
        malformed: list[named_records.MalformedRecord | None] = [None] * (len(cells) // width)
        for number, at in enumerate(range(0, len(cells), width)) if book.has_misread_cells else ():
            if Uncalculated in map(type, row := cells[at : at + width]):
                malformed[number] = named_records.MalformedRecord(_NO_RESULT, "\t".join(_cells(_filled(row))))
                cells[at : at + width] = [None] * width
        columns = {
            str(at): column
            for at in range(width)
            if (column := _column(cells[at::width], is_as_shown=str(at) in table.as_shown)) is not None
        }
        yield _Batch(columns, malformed)


def _column(cells: Sequence[Any], *, is_as_shown: bool) -> pa.Array | Sequence[Any] | None:
    """None if it has no value."""
    column = packed(cells)
    if column is not None and not (is_as_shown and pa.types.is_floating(column.type)):
        return column if column.null_count < len(column) else None
    values = plain(cells)
    if all(value is None for value in values):
        return None
    return list(map(_as_shown, values)) if is_as_shown else values


def _as_shown(value: Any) -> Any:
    if type(value) is not float:
        return value
    shown = float(f"{value:.15g}")
    return int(shown) if shown.is_integer() and abs(shown) < 1e15 else shown


def inspect(file: RawFile, read_options: ReadOptions, start: bytes, kind: str) -> InputSchema:
    kept = temporary_root() / f"sheet-{uuid.uuid4().hex}"
    with contextlib.ExitStack() as stack:
        book = Workbook(file, stack)
        table = _chosen(book, file, read_options)
        if table is None:
            return InputSchema(notes=("empty file",))
        declared = {str(at): read_options.declared_type(name) for at, name in table.header.items()}
        kinds = (Kind.TEXT, Kind.INTEGER, Kind.DECIMAL)
        as_shown = frozenset(at for at, one in declared.items() if one and one.kind in kinds)
        table = replace(table, as_shown=as_shown, footer=read_options.source.options.skip_footer or 0)
        seen, skipped = named_records.ColumnTypes(declared.get), Counter[str]()
        seen.add(dict.fromkeys(declared))
        keeping = stack.enter_context(kept.open("wb"))
        for batch in _batches(book, table, skipped):
            for at, values in batch.columns.items():
                if isinstance(values, pa.Array):
                    values = telling_values(values, every_text=bool(seen.plain_cell(at)))
                seen.add_column(at, values)
            pickle.dump(batch, keeping)
    found = seen.inspect(floats_are_text=False)
    found = replace(found, columns=tuple(sorted(found.columns, key=lambda column: int(column[0]))))
    weakref.finalize(found, kept.unlink, missing_ok=True)
    return _ExcelSchema(
        tuple((table.header.get(int(at), ""), datatype) for at, datatype in found.columns),
        is_plain=found.is_plain,
        notes=(f"sheet '{table.sheet}'",),
        skipped_lines=SkippedLines(**skipped),
        detected_options={"skip_rows": table.start - 1 if table.has_titles else None},
        by_position=found,
        table=table,
        kept=kept,
    )


def _batches_again(file: RawFile, input_schema: _ExcelSchema) -> Iterator[_Batch]:
    with contextlib.ExitStack() as stack:
        if not input_schema.kept.exists():
            yield from _batches(Workbook(file, stack), input_schema.table, Counter())
            return
        kept = stack.enter_context(input_schema.kept.open("rb"))
        while kept.peek(1):
            yield pickle.load(kept)


def read(file: RawFile, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
    assert isinstance(input_schema, _ExcelSchema)
    wanted = dict(zip((at for at, _ in input_schema.by_position.columns), types, strict=True))
    for batch in _batches_again(file, input_schema):
        columns = {at: for_type(column, wanted[at]) for at, column in batch.columns.items()}
        yield named_records.chunk_of_columns(columns, batch.malformed, input_schema.by_position, types)
