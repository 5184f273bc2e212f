"""A workbook of one sheet, in which every cell is text."""

import datetime
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lakelogic_dagster.errors import LakeLogicError, SourceError

LONGEST_CELL = 32_767
_MOST_ROWS, _MOST_COLUMNS = 1_048_575, 16_384
# The format spells what XML cannot hold as `_x000D_`, and so must spell text that looks like that too.
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def _escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)[:LONGEST_CELL]


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)


def as_shown(text: str) -> str:
    """What is left of a text that is too long for a cell."""
    return _unescaped(_escaped(text))


def write(path: Path, names: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    from openpyxl import Workbook  # type: ignore[import-untyped]
    from openpyxl.cell import WriteOnlyCell  # type: ignore[import-untyped]

    if len(rows) > _MOST_ROWS or len(names) > _MOST_COLUMNS:
        raise LakeLogicError("a sheet cannot hold so many rows or columns. Add a filter, or export to .csv.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("quarantine")
    sheet.freeze_panes = "B2"

    def cell(text: str | None) -> Any:
        made = WriteOnlyCell(sheet, _escaped(text) if text else None)
        # Never a formula, and what is typed into it stays text too.
        made.data_type, made.number_format = "s" if text else "n", "@"
        return made

    sheet.append(list(map(cell, names)))
    for row in rows:
        sheet.append([cell(row.get(name)) for name in names])
    with path.open("wb") as file:
        book.save(file)


def read(path: Path) -> list[Sequence[Any]]:
    """The first sheet. A formula stands for its value."""
    from openpyxl import load_workbook

    def rows(*, data_only: bool) -> list[Any]:
        with path.open("rb") as file:
            sheet = load_workbook(file, read_only=True, data_only=data_only).worksheets[0]
            sheet.reset_dimensions()
            return list(sheet.iter_rows())

    def value(cell: Any, written: Any) -> Any:
        if cell.data_type == "e" or (written.data_type == "f" and cell.value is None):
            raise SourceError(f"{path}: the formula in {cell.coordinate} has no value. Type the value in.")
        if isinstance(cell.value, datetime.datetime) and cell.value.time() == datetime.time():
            return cell.value.date()
        return _unescaped(cell.value) or None if isinstance(cell.value, str) else cell.value

    try:
        pairs = zip(rows(data_only=True), rows(data_only=False), strict=True)
    except (zipfile.BadZipFile, KeyError, IndexError, SyntaxError, ValueError):
        raise SourceError(f"{path}: it is not a workbook. Save it as .xlsx, without a password.") from None
    return [list(map(value, row, written)) for row, written in pairs]
