"""SQLite, where any cell may hold any type, while its driver expects those of the first rows."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.extras import require
from lakelogic_dagster.sources.databases.driver import BATCH_ROWS, Driver, Result, Selected, numbered
from lakelogic_dagster.sources.value_range import ValueRange

# A letter for each kind of cell. `w` is a whole number too large for a float.
_KINDS = {"i": dt.INT54, "w": dt.INT64, "r": dt.FLOAT, "t": dt.TEXT, "b": dt.BINARY, "n": dt.NULL}
_KINDS_IN = (
    "coalesce(group_concat(DISTINCT CASE WHEN typeof({0}) = 'integer' AND {0} NOT BETWEEN "
    f"-{2**53} AND {2**53} THEN 'w' ELSE substr(typeof({{0}}), 1, 1) END), 'n')"
)
# By a column's type: its SQL, and a value of that type. `quote` keeps all of a float's digits.
_AS_TEXT = "CASE WHEN typeof({0}) IN ('real', 'blob') THEN quote({0}) ELSE CAST({0} AS TEXT) END"
_DELIVERED = {
    dt.Kind.INTEGER: ("+{0}", "0"),
    dt.Kind.FLOAT: ("CAST({0} AS REAL)", "0.5"),
    dt.Kind.BINARY: ("+{0}", "x'00'"),
    dt.Kind.TEXT: (_AS_TEXT, "''"),
    dt.Kind.NULL: (_AS_TEXT, "''"),
}


def _library() -> Any:
    return require("adbc_driver_sqlite.dbapi", extra="sqlite", purpose="SQLite", error_type=SourceError)


@dataclass(frozen=True)
class SQLite(Driver):
    file: Path

    @property
    def errors(self) -> tuple[type[BaseException], ...]:
        return (_library().Error,)

    def placeholder(self, number: int) -> str:
        return f"?{number}"

    def span_type(self, column: Selected, span: ValueRange) -> dt.DataType:
        return dt.INT64 if span.numbers else dt.TIMESTAMP if span.instants else dt.DATE

    def comparison(self, column: str, sign: str, placeholder: str, datatype: dt.DataType) -> str:
        if datatype.is_number:
            return f"(typeof({column}) <> 'integer' OR {column} {sign} CAST({placeholder} AS INTEGER))"
        # Times are text, in any zone, and a day is one of the partitions' calendar.
        bound = f"julianday({placeholder}) {'+' if sign == '<' else '-'} 1"
        return f"({column} NOT GLOB '????-??-??*' OR coalesce(julianday({column}) {sign} {bound}, 1))"

    @contextlib.contextmanager
    def run(self, query: str, values: Sequence[str]) -> Iterator[Result]:
        with _library().connect(f"{self.file.as_uri()}?mode=ro") as connection, connection.cursor() as cursor:
            cursor.execute("PRAGMA busy_timeout = 30000")
            cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(BATCH_ROWS)})

            def execute(sql: str) -> Any:
                return cursor.execute(sql, tuple(values) or None)

            names = _as_written(
                [column[0] for column in execute(f"SELECT * FROM ({query}) LIMIT 0").description]
            )
            cells = [f"c{position}" for position in range(len(names))]
            kinds = execute(numbered(query, len(names), map(_KINDS_IN.format, cells))).fetchone()
            types, meanings = zip(*map(_delivered_and_meant, kinds), strict=True)
            columns = [
                Selected(name, _DELIVERED[found.kind][0].format(cell), meant)
                for name, cell, found, meant in zip(names, cells, types, meanings, strict=True)
            ]

            def batches() -> Iterator[pa.RecordBatch]:
                # A first row of the right types keeps the driver from guessing at columns that start empty.
                first = ", ".join(_DELIVERED[found.kind][1] for found in types)
                rows = numbered(query, len(names), (column.sql for column in columns))
                reader = execute(f"SELECT {first} UNION ALL SELECT * FROM ({rows})").fetch_record_batch()
                for number, batch in enumerate(reader):
                    yield batch if number else batch.slice(1)

            yield Result(columns, batches())


def _delivered_and_meant(kinds: str) -> tuple[dt.DataType, dt.DataType | None]:
    found = functools.reduce(dt.holding_both, (_KINDS[one] for one in kinds.split(",")))
    if found == dt.FLOAT and "i" in kinds:
        # A field of text must get 5, not 5.0.
        return dt.TEXT, found
    return found, found if found == dt.NULL else None


def _as_written(names: list[str]) -> list[str]:
    """A subquery calls its second `id` `id:1`."""
    lowered = {name.lower() for name in names}
    stems = (re.sub(r":[0-9]+$", "", name) for name in names)
    return [stem if stem.lower() in lowered else name for name, stem in zip(names, stems, strict=True)]
