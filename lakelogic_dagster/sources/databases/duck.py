"""DuckDB: a file, or the database of a `DuckDBResource`."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.sources.databases import ConnectDuckDB
from lakelogic_dagster.sources.databases.driver import BATCH_ROWS, Driver, Result, Selected, numbered

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


_NATIVE = {"boolean", "double", "decimal", "varchar", "blob", "list", "array", "struct", "map"}
_NATIVE |= {sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")}
_TEXT = "CAST({0} AS VARCHAR)"
_INSTANT = (
    "CASE WHEN isfinite({0}) THEN CAST(CAST({0} AS TIMESTAMP) AS VARCHAR) || '+00' ELSE " + _TEXT + " END"
)
_THROUGH_TEXT = {
    "date": (_TEXT, dt.DATE),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), (_INSTANT, dt.TIMESTAMP)),
    "timestamp with time zone": (_INSTANT, dt.TIMESTAMP),
    **dict.fromkeys(("hugeint", "uhugeint", "bignum"), (_TEXT, dt.decimal(18, 0))),
    # Widened directly, 0.1 would become 0.10000000149.
    "float": (f"CAST({_TEXT} AS DOUBLE)", None),
}


@dataclass(frozen=True)
class DuckDB(Driver):
    name: str
    # None for the resource's own database.
    file: Path | None
    connect: ConnectDuckDB | None

    def __reduce__(self) -> tuple[Any, ...]:
        """A resource stays in its process."""
        return DuckDB, (self.name, self.file, None)

    @property
    def errors(self) -> tuple[type[BaseException], ...]:
        import duckdb

        return (duckdb.Error,)

    @contextlib.contextmanager
    def _connection(self) -> Iterator["DuckDBPyConnection"]:
        with contextlib.ExitStack() as stack:

            def of_resource(connect: ConnectDuckDB) -> "DuckDBPyConnection":
                # The resource does not close its connection after an error.
                return stack.enter_context(contextlib.closing(stack.enter_context(connect())))

            if self.file is None:
                if self.connect is None:
                    raise SourceError(
                        f"{self.name}: no database is named. Add source.path, or give the LakeResource a "
                        "DuckDBResource as `duckdb`."
                    )
                yield of_resource(self.connect)
            elif own := _opened(self.file):
                yield stack.enter_context(own)
            elif self.connect and _is_file(shared := of_resource(self.connect), self.file):
                yield shared
            else:
                raise SourceError(
                    f"{self.name}: this process has the database open with other settings. Close it first."
                )

    @contextlib.contextmanager
    def run(self, query: str, values: Sequence[str]) -> Iterator[Result]:
        with self._connection() as connection:
            connection.execute("SET SESSION TimeZone = 'UTC'")
            connection.execute("SET enable_progress_bar = false")
            connection.execute("BEGIN TRANSACTION READ ONLY")
            described = connection.execute(f"DESCRIBE ({query})", list(values)).fetchall()
            columns = [
                _selected(name, f"c{position}", connection.sqltype(type_name).id)
                for position, (name, type_name, *_) in enumerate(described)
            ]

            def batches() -> Iterator[pa.RecordBatch]:
                rows = numbered(query, len(columns), (column.sql for column in columns))
                reader: pa.RecordBatchReader = connection.sql(
                    rows, params=list(values) or None
                ).to_arrow_reader(BATCH_ROWS)
                yield from reader

            yield Result(columns, batches())


def _opened(file: Path) -> "DuckDBPyConnection | None":
    """A process has a file open in one way only, and a second connection must ask for the same."""
    import duckdb

    alone: dict[str, Any] = {"read_only": True, "config": {"autoinstall_known_extensions": False}}
    for settings in (alone, {"read_only": True}, {}):
        with contextlib.suppress(duckdb.ConnectionException):
            return duckdb.connect(file, **settings)
    return None


def _is_file(connection: "DuckDBPyConnection", file: Path) -> bool:
    found = connection.execute("SELECT path FROM duckdb_databases() WHERE database_name = current_database()")
    return any(path and Path(path).resolve() == file for (path,) in found.fetchall())


def _selected(name: str, cell: str, type_id: str) -> Selected:
    sql, meant = ("{0}", None) if type_id in _NATIVE else _THROUGH_TEXT.get(type_id, (_TEXT, None))
    is_unsized = meant is not None and meant.is_number
    return Selected(name, sql.format(cell), meant, type_id.endswith(("int", "integer")), is_unsized)
