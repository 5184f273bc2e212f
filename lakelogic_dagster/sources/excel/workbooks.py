"""The sheets of an Excel workbook as rows of Python values."""

import contextlib
import datetime
import itertools
import operator
import re
import shutil
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa

from lakelogic_dagster.locations.temp_folders import temporary_root
from lakelogic_dagster.sources import limits
from lakelogic_dagster.sources.records.raw_files import RawFile

# What openpyxl and the libraries below it raise for a damaged workbook. XML errors are SyntaxErrors.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, SyntaxError, ValueError, TypeError)
_UNSUPPORTED = (RuntimeError, OverflowError)
# How the format spells what XML cannot hold, and the underscore of a text that only looks like that.
_ESCAPE = re.compile("_x((?i:00[01][0-9a-f]|005f|fff[ef]))_")
_MOST_ROWS = 1 << 20
# Strict Open XML is the usual format under other namespaces, which openpyxl does not know.
_STRICT = re.compile(rb"""((?:xmlns(?::\w+)?|Type)\s*=\s*["'])http://purl\.oclc\.org/ooxml/(\w+)/""")
_USUAL = rb"\1http://schemas.openxmlformats.org/\2/2006/"
_SHEET = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}worksheet"
# A part names its namespaces at its start.
_START_BYTES = 1 << 20


class Uncalculated(str):
    """A formula that was saved without its result."""

    __slots__ = ()


class ErrorValue(str):
    """The result of a formula that failed, such as `#DIV/0!`."""

    __slots__ = ()


class Workbook:
    """An open .xlsx file, checked against the limits. The stack closes it."""

    def __init__(self, file: RawFile, stack: contextlib.ExitStack) -> None:
        self.file, self._stack = file, stack
        with self._reading(), file.open() as stream, zipfile.ZipFile(stream) as archive:
            parts = archive.infolist()
        if not any(part.filename == "[Content_Types].xml" for part in parts):
            raise file.error(
                "it is a zip archive, and not an .xlsx workbook. Unpack it, or save it as .xlsx."
            )
        if sum(part.file_size for part in parts) > limits.expanded_bytes(file.size):
            raise file.error(limits.EXPANDS_TOO_FAR)
        self._respelled = self._from_strict()
        self._book = self._open(results=False)
        self._check_sheets()
        # Whether each sheet is visible, by name.
        self.sheets = {sheet.title: sheet.sheet_state == "visible" for sheet in self._book.worksheets}

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                # They are about styles and extensions, which are not read.
                warnings.filterwarnings("ignore", module="openpyxl")
                yield
        except (*_DAMAGE, *_UNSUPPORTED) as error:
            raise self.file.error(
                f"it is not a whole .xlsx workbook ({type(error).__name__}). "
                "Open it and save it again, without a password."
            ) from None

    def _stream(self) -> Any:
        return self._stack.enter_context(pa.OSFile(self._respelled) if self._respelled else self.file.open())

    def _from_strict(self) -> str | None:
        """A copy in the usual namespaces, if it needs one."""
        with self._reading(), self.file.open() as stream, zipfile.ZipFile(stream) as strict:
            if not any(_STRICT.search(strict.read(name)) for name in strict.namelist() if _is_workbook(name)):
                return None
            folder = self._stack.enter_context(tempfile.TemporaryDirectory(dir=temporary_root()))
            with zipfile.ZipFile(copy := Path(folder, "book.xlsx"), "w") as usual:
                for name in strict.namelist():
                    with strict.open(name) as part, usual.open(name, "w", force_zip64=True) as written:
                        written.write(_STRICT.sub(_USUAL, part.read(_START_BYTES)))
                        shutil.copyfileobj(part, written)
        return str(copy)

    def _check_sheets(self) -> None:
        """openpyxl passes over a sheet that is missing, and finds no rows in one that it does not know."""
        with self._reading(), zipfile.ZipFile(self._stream()) as archive:
            for name in archive.namelist():
                if _is_workbook(name):
                    listed = ElementTree.fromstring(archive.read(name)).findall("{*}sheets/{*}sheet")
                    is_whole = 0 < len(listed) == len(self._book.sheetnames)
                elif PurePosixPath(name).match("worksheets/*.xml"):
                    with archive.open(name) as part:
                        is_whole = next(ElementTree.iterparse(part, ["start"]))[1].tag == _SHEET
                else:
                    continue
                if not is_whole:
                    raise self.file.error("one of its sheets cannot be read. Open it and save it again.")

    def _open(self, *, results: bool) -> Any:
        import openpyxl  # type: ignore[import-untyped]

        with self._reading():
            return openpyxl.load_workbook(self._stream(), read_only=True, data_only=results, keep_links=False)

    def _cells(self, book: Any, name: str) -> Iterator[tuple[int, tuple[Any, ...]]]:
        # Many programs state a sheet's size wrongly.
        book[name].reset_dimensions()
        rows = enumerate(book[name].iter_rows())
        while True:
            with self._reading():
                batch = list(itertools.islice(rows, 100))
            if not batch:
                return
            if batch[-1][0] >= _MOST_ROWS:
                raise self.file.error(
                    f"it has a sheet of more than {_MOST_ROWS:,} rows, which is Excel's limit."
                )
            yield from filter(operator.itemgetter(1), batch)

    def rows(self, name: str) -> Iterator[tuple[int, dict[int, Any]]]:
        """Each row's number from 0, and its values by position. What is empty is left out."""
        results: Iterator[tuple[int, tuple[Any, ...]]] | None = None
        for number, row in self._cells(self._book, name):
            cells = {at: cell for at, cell in enumerate(row) if cell.value not in (None, "")}
            formulas = [at for at, cell in cells.items() if cell.data_type == "f"]
            values = {at: _value(cell) for at, cell in cells.items()}
            if formulas:
                # Read alone, a result that was never stored looks like an empty cell.
                results = results or self._cells(self._open(results=True), name)
                stored = next(one for at, one in results if at == number)
                for at in formulas:
                    if stored[at].value is not None:
                        values[at] = _value(stored[at])
                    elif stored[at].data_type == "n":
                        values[at] = Uncalculated(getattr(cells[at].value, "text", cells[at].value))
                    else:
                        del values[at]
            yield number, values


def _is_workbook(part: str) -> bool:
    return PurePosixPath(part).match("workbook*.xml")


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return ErrorValue(value) if cell.data_type == "e" else unescaped(value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value if "h" in cell.number_format.lower() else value.date()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value).total_seconds(), 60)
        sign = "-" * (value.days < 0)
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return value
