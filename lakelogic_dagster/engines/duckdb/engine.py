"""Running relations in DuckDB. A piece is an Arrow table."""

import glob
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.duckdb import rowwise
from lakelogic_dagster.engines.duckdb.dialect import WRITER
from lakelogic_dagster.engines.gathering import STREAMED_ROWS, gathered
from lakelogic_dagster.engines.local import (
    QUICK_PARQUET,
    SpillingStore,
    among,
    as_stored,
    new_file,
    read_files,
)
from lakelogic_dagster.engines.protocol import Feed, Store
from lakelogic_dagster.sql.binder.parser import quoted_text
from lakelogic_dagster.sql.ir.relations import Relation

# DuckDB gives each batch of an Arrow table to one thread.
_BATCH_ROWS = 32_768


def connect(**settings: str | int | bool) -> duckdb.DuckDBPyConnection:
    # DuckDB makes this folder only if it spills, and removes it when it closes.
    spill = Path(tempfile.gettempdir(), f"lakelogic-{uuid.uuid4().hex}")
    connection = duckdb.connect(
        ":memory:", config={"autoinstall_known_extensions": False, "temp_directory": str(spill), **settings}
    )
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection


class DuckDBEngine:
    name = "duckdb"
    is_distributed = False
    errors: tuple[type[BaseException], ...] = (duckdb.Error, pa.ArrowException, OSError)

    def __init__(self, connection: duckdb.DuckDBPyConnection | None = None) -> None:
        """All work is done on cursors, so a given connection is left as it was."""
        self._connection = connection or connect()
        self._sql: dict[Relation, str] = {}
        self._programs: dict[Relation, rowwise.Program | None] = {}

    def _cursor(self) -> duckdb.DuckDBPyConnection:
        cursor = self._connection.cursor()
        cursor.execute("SET enable_progress_bar = false")
        return cursor

    def _query(self, relation: Relation) -> str:
        if relation not in self._sql:
            self._sql[relation] = WRITER.query(relation)
        return self._sql[relation]

    def read(self, feed: Feed) -> Iterator[pa.Table]:
        return feed.tables()

    def run(self, relation: Relation, piece: pa.Table) -> pa.Table:
        if relation not in self._programs:
            self._programs[relation] = rowwise.Program(relation) if rowwise.can_run(relation) else None
        if program := self._programs[relation]:
            return program(self._result, piece)
        return self._result(self._query(relation), piece, relation.tables)

    def _result(self, sql: str, piece: pa.Table, names: Iterable[str] = (rowwise.GIVEN,)) -> pa.Table:
        with self._cursor() as cursor:
            for name in names:
                cursor.register(name, _in_batches(piece))
            return cursor.sql(sql).to_arrow_table(_BATCH_ROWS)

    def joined(self, pieces: Sequence[pa.Table]) -> pa.Table:
        # DuckDB's text has shorter offsets than the reader's, which stands in where nothing was computed.
        return pa.concat_tables(pieces, promote_options="permissive").combine_chunks()

    def store(self, scratch: Path, only: Collection[str] | None = None) -> Store:
        return SpillingStore(scratch, lambda piece: piece.select(among(piece.column_names, only)))

    def run_across(self, relation: Relation, tables: Mapping[str, Store]) -> Iterator[pa.Table]:
        with self._cursor() as cursor:
            for name, store in tables.items():
                assert isinstance(store, SpillingStore)
                if store.held:
                    cursor.register(
                        name, _in_batches(pa.concat_tables(store.held, promote_options="permissive"))
                    )
                else:
                    files = ", ".join(quoted_text(glob.escape(str(file))) for file in store.files)
                    source = f"read_parquet([{files}], hive_partitioning = false)"
                    cursor.execute(f"CREATE TEMPORARY VIEW {name} AS SELECT * FROM {source}")
            reader = cursor.sql(self._query(relation)).to_arrow_reader(STREAMED_ROWS)
            pieces = map(pa.concat_tables, gathered(pa.Table.from_batches([batch]) for batch in reader))
            yield next(pieces, pa.Table.from_batches([], reader.schema))
            yield from pieces

    def runner_of(self, relation: Relation) -> str:
        return self.name

    def fetch(self, piece: pa.Table) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in piece.columns), strict=True))

    def write(self, piece: pa.Table, schema: Schema, folder: Path) -> None:
        if piece.num_rows:
            with new_file(folder) as file:
                pq.write_table(as_stored([piece], schema), file, **QUICK_PARQUET)

    def export(self, pieces: Sequence[pa.Table], schema: Schema) -> duckdb.DuckDBPyRelation:
        return self._connection.from_arrow(as_stored(pieces, schema))

    def load(self, files: Sequence[Path], schema: Schema) -> duckdb.DuckDBPyRelation:
        return self._connection.from_arrow(read_files(files, schema))


def _in_batches(table: pa.Table) -> pa.Table:
    return pa.Table.from_batches(table.to_batches(_BATCH_ROWS), table.schema)
