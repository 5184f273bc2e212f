"""What `sql` prints."""

import datetime
import sys
from collections.abc import Iterator, Mapping

import pyarrow as pa
from rich.cells import cell_len

from lakelogic_dagster.arrow_types import from_arrow
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import counted
from lakelogic_dagster.operations.query import ProjectTable
from lakelogic_dagster.sources.values.python_values import as_json, as_text

_WIDEST = 80


def table(rows: pa.Table, limit: int, *, is_whole: bool = False) -> Iterator[str]:
    """With `is_whole`, no cell is shortened."""
    columns, widest = [], sys.maxsize if is_whole else _WIDEST
    for name, column in zip(rows.column_names, rows.slice(0, limit).columns, strict=True):
        cells = [_cell(value, widest) for value in (name, *_values(column))]
        width, is_number = max(map(cell_len, cells)), from_arrow(column.type).is_number
        gaps = (" " * (width - cell_len(cell)) for cell in cells)
        header, *lines = (
            gap + cell if is_number else cell + gap for gap, cell in zip(gaps, cells, strict=True)
        )
        columns.append([header, "-" * width, *lines])
    yield from ("  ".join(line).rstrip() for line in zip(*columns, strict=True))
    more = f", of which {limit:,} are shown. Raise --limit, or save them with --output" * (len(rows) > limit)
    yield f"({counted(len(rows), 'row')}{more})"


def as_json_text(rows: pa.Table) -> str:
    records = zip(*map(_values, rows.columns), strict=True)
    return "[" + ",\n ".join(as_json(dict(zip(rows.column_names, one, strict=True))) for one in records) + "]"


def tables(found: Mapping[str, ProjectTable]) -> pa.Table:
    rows = [sum(file.count_rows(one.table.path) for file in one.table.data_files) for one in found.values()]
    columns = [
        ", ".join(name for name in one.schema if not name.startswith("_lakelogic_")) for one in found.values()
    ]
    return pa.table({"table": list(found), "rows": pa.array(rows, pa.int64()), "columns": columns})


def _values(column: pa.ChunkedArray) -> list[object]:
    try:
        values: list[object] = column.to_pylist(maps_as_pydicts="lossy")
    except (OverflowError, ValueError):
        # Arithmetic may leave the years that Python has.
        if pa.types.is_nested(column.type):
            raise LakeLogicError(
                "a list or struct has a date outside the years 1 to 9999. Cast that to text."
            ) from None
        values = column.cast(pa.large_string()).to_pylist()
    return values


def _cell(value: object, widest: int) -> str:
    if isinstance(value, datetime.datetime):
        value = value.replace(tzinfo=None)
    text = "NULL" if value is None else as_text(value) or str(value)
    # A terminal would obey the control characters in a value.
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[: widest + 1])
    return text if len(text) <= widest else f"{text[: widest - 1]}…"
