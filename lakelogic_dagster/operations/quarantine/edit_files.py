"""Files of text cells to edit. What is written comes back unchanged, even by way of a spreadsheet."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from lakelogic_dagster.errors import LakeLogicError, SourceError, StorageError, first_line
from lakelogic_dagster.locations import Location
from lakelogic_dagster.operations.quarantine import workbooks
from lakelogic_dagster.sources.batch.input_parts import reading
from lakelogic_dagster.sources.files.file_inputs import LocalFile
from lakelogic_dagster.sources.files.folder_columns import FolderColumns
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.values import raw_records

Row: TypeAlias = Mapping[str, Any]

_ENDINGS = (".csv", ".xlsx", ".parquet", ".jsonl", ".ndjson")
# What a spreadsheet leaves as it is: short whole numbers, and words that name no truth value or date.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,10}")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WORD = re.compile(rf"(?!(?:true|false)\s*$|{_MONTH}[-/., ]*[0-9])(?:[^\W\d]|[{{\[<])", re.IGNORECASE)
# It passes over blanks before a formula. A number may start with a sign too, and is harmless.
_FORMULA = re.compile(r"(?!\s*[-+]?[0-9]*\.?[0-9]+\s*\Z)\s*[-+=@\uff0d\uff0b\uff1d\uff20]")


def _needs_guard(text: str) -> bool:
    bare = text.lstrip("'")
    return bool(bare) and not _WHOLE_NUMBER.fullmatch(bare) and not _WORD.match(bare)


def _guarded(text: str | None) -> str | None:
    """An apostrophe makes a spreadsheet take a cell of a CSV file as text."""
    return f"'{text}" if text and _needs_guard(text) else text


def without_formula(text: str | None) -> str | None:
    """For a file that programs read too, and that should so differ as little as it can."""
    return _guarded(text) if text and _FORMULA.match(text) else text


def _unguarded(text: str | None) -> str | None:
    return text[1:] if text and text[0] == "'" and _needs_guard(text) else text


def _ending(path: Path) -> str:
    if (ending := path.suffix.lower()) not in _ENDINGS:
        raise LakeLogicError(f"{path}: cannot tell the format. End the name in {', '.join(_ENDINGS)}.")
    return ending


def write(path: Path, names: Sequence[str], rows: Sequence[Row]) -> None:
    ending, unfinished = _ending(path), path.with_name(f".{path.name}.tmp")
    writers: dict[str, Callable[[Path, Sequence[str], Sequence[Row]], None]] = {
        ".csv": _write_csv,
        ".xlsx": workbooks.write,
        ".parquet": _write_parquet,
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        writers.get(ending, _write_lines)(unfinished, names, rows)
        unfinished.replace(path)
    except (OSError, pa.ArrowException) as error:
        raise StorageError(f"{path}: cannot be written: {first_line(error)}.") from None


def _write_csv(path: Path, names: Sequence[str], rows: Sequence[Row]) -> None:
    # By the byte-order mark Excel knows the encoding. Quotes keep a cell whole under any separator.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(map(_guarded, names))
        writer.writerows([_guarded(row.get(name)) for name in names] for row in rows)


def _write_parquet(path: Path, names: Sequence[str], rows: Sequence[Row]) -> None:
    columns = {name: pa.array([row.get(name) for row in rows], pa.string()) for name in names}
    pq.write_table(pa.table(columns), str(path))


def _write_lines(path: Path, names: Sequence[str], rows: Sequence[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read(file: Location) -> list[Row]:
    """No error quotes a cell, which may be personal."""
    ending = _ending(Path(str(file)))
    try:
        with file.on_disk() as path:
            return _read(path, ending)
    except FileNotFoundError:
        raise SourceError(f"{file}: there is no such file. Check the path.") from None
    except OSError as error:
        raise SourceError(f"{file}: cannot be read: {file.explain(error)}.") from None


def _read(path: Path, ending: str) -> list[Row]:
    source = LocalFile(path, "csv", FolderColumns())
    with reading(source, ReadOptions(has_personal_data=True)):
        if ending == ".parquet":
            return list(pq.read_table(str(path)).to_pylist())
        if ending in (".jsonl", ".ndjson"):
            return _read_lines(path)
        names, *rows = (workbooks.read(path) if ending == ".xlsx" else _read_csv(source)) or [()]
    return _named(path, names, rows)


def _named(path: Path, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> list[Row]:
    names = ["" if name is None else str(name) for name in header]
    if repeated := next((name for name in names if name and names.count(name) > 1), None):
        raise SourceError(f"{path}: two columns are called '{repeated}'. Remove one.")
    padded = ([*row, *[None] * len(names)] for row in rows if any(cell is not None for cell in row))
    return [dict(zip(names, row, strict=False)) for row in padded]


def _read_csv(source: LocalFile) -> list[Sequence[Any]]:
    """A spreadsheet may have saved it with another separator."""
    try:
        return _csv_rows(source)
    except SourceError as error:
        # The advice for a source names an option, which a file of corrections does not have.
        if "options.encoding" in str(error):
            raise SourceError(f"{source.name}: it is not UTF-8. Save it as CSV UTF-8, or as .xlsx.") from None
        raise


def _csv_rows(source: LocalFile) -> list[Sequence[Any]]:
    input_schema = source.inspect(ReadOptions(has_personal_data=True))
    rows: list[Sequence[Any]] = [[_unguarded(name) for name, _ in input_schema.columns]]
    for chunk in source.read(input_schema, [datatype for _, datatype in input_schema.columns]):
        for at, fault in enumerate(chunk.faults.to_pylist() if chunk.faults is not None else ()):
            if fault:
                raise SourceError(f"{source.name}: row {len(rows) + at} cannot be read: {fault}. Repair it.")
        rows += zip(*(map(_unguarded, column.to_pylist()) for column in chunk.columns), strict=True)
    return rows


def _read_lines(path: Path) -> list[Row]:
    rows: list[Row] = []
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        try:
            row = raw_records.parsed(line) if line.strip() else {}
        except ValueError:
            row = None
        if not isinstance(row, dict):
            raise SourceError(f"{path}: line {number} is not a JSON object. Repair it.")
        rows += [row] if row else []
    return rows
