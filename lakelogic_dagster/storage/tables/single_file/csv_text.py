"""Rows as CSV, written so that every value can be read back as it was."""

import datetime
import decimal
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lakelogic_dagster.arrow_types import stored_schema, to_arrow
from lakelogic_dagster.datatypes import TEXT, DataType, Kind, Schema
from lakelogic_dagster.sources.values.arrow_columns import Column, with_dicts
from lakelogic_dagster.sources.values.python_values import as_json

_BLOCK = 64 << 20
_MOMENT = "%Y-%m-%dT%H:%M:%S%.fZ"


def write(file: Path, tables: Iterable[pa.Table], schema: Schema) -> int:
    """Null is an empty cell, and empty text is `""`. Returns the number of rows."""
    import polars as pl

    count = 0
    # Readers skip a blank line, which a lone null would be.
    null = '""' if len(schema) == 1 and not {Kind.TEXT, Kind.BINARY} & _kinds(schema) else ""
    with file.open("wb") as handle:
        pl.DataFrame([pl.Series([name]).alias(str(at)) for at, name in enumerate(schema)]).write_csv(
            handle, include_header=False
        )
        for table in tables:
            cells = [_spelled(*pair) for pair in zip(table.columns, schema.values(), strict=True)]
            frame = pl.DataFrame(pa.table(cells, names=list(map(str, range(len(cells))))))
            frame.write_csv(handle, include_header=False, datetime_format=_MOMENT, null_value=null)
            count += table.num_rows
    return count


def _kinds(schema: Schema) -> set[Kind]:
    return {datatype.kind for datatype in schema.values()}


def _spelled(column: Column, datatype: DataType) -> Column:
    if datatype.kind is Kind.BINARY:
        return pa.array([_for_json(value) for value in column.to_pylist()], to_arrow(TEXT))
    if datatype.is_nested:
        texts = [
            None if value is None else as_json(_for_json(value)) for value in with_dicts(column, datatype)
        ]
        return pa.array(texts, to_arrow(TEXT))
    return column


def _for_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_for_json(item) for item in value]
    if isinstance(value, dict):
        return {name: _for_json(member) for name, member in value.items()}
    return value.hex() if isinstance(value, bytes) else value


def read(file: Path, schema: Schema) -> Iterator[pa.Table]:
    """The rows of a file that `write` made with this schema."""
    names = list(map(str, range(len(schema))))
    with pyarrow.csv.open_csv(
        pa.OSFile(str(file)),
        pyarrow.csv.ReadOptions(column_names=names, block_size=min(_BLOCK, file.stat().st_size + 1)),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, to_arrow(TEXT)),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    ) as reader:
        for number, batch in enumerate(reader):
            cells = batch.slice(0 if number else 1).columns
            columns = [_parsed(*pair) for pair in zip(cells, schema.values(), strict=True)]
            yield pa.Table.from_arrays(columns, schema=stored_schema(schema))


def _parsed(cells: pa.Array, datatype: DataType) -> pa.Array:
    import polars as pl

    stored = to_arrow(datatype, "UTC")
    if datatype.kind is Kind.TEXT:
        return cells
    if datatype.kind is Kind.BINARY:
        return pa.array([_typed(cell, datatype) for cell in cells.to_pylist()], stored)
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if datatype.is_nested:
        numbers_as_text = json.JSONDecoder(parse_float=str, parse_int=str)
        values = (cell and numbers_as_text.decode(cell) for cell in cells.to_pylist())
        return pa.array([_typed(value, datatype) for value in values], stored)
    # Arrow reads years of four digits only.
    if datatype.kind is Kind.DATE:
        cells = pl.Series(cells).str.to_date("%Y-%m-%d").to_arrow()
    elif datatype.kind is Kind.TIMESTAMP:
        cells = pl.Series(cells).str.to_datetime(_MOMENT, time_unit="us").to_arrow()
    return cells.cast(stored)


_READERS: dict[Kind, Any] = {
    Kind.INTEGER: int,
    Kind.FLOAT: float,
    Kind.DECIMAL: decimal.Decimal,
    Kind.DATE: datetime.date.fromisoformat,
    Kind.TIMESTAMP: datetime.datetime.fromisoformat,
    Kind.BINARY: bytes.fromhex,
}


def _typed(value: Any, datatype: DataType) -> Any:
    if value is None:
        return None
    if datatype.kind is Kind.LIST:
        return [_typed(item, datatype.element) for item in value]
    if datatype.kind is Kind.MAP:
        return [(key, _typed(item, datatype.value)) for key, item in value.items()]
    if datatype.kind is Kind.STRUCT:
        return {name: _typed(value[name], member) for name, member in datatype.members}
    return _READERS[datatype.kind](value) if datatype.kind in _READERS else value
