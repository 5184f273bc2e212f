"""A table in a DuckDB database. Our records are in the database too, and are committed with the rows."""

import contextlib
import errno
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import pyarrow as pa

from lakelogic_dagster.arrow_types import schema_of, stored_schema
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.locations import LocalLocation, Location
from lakelogic_dagster.sql.binder.parser import quoted_name
from lakelogic_dagster.storage.errors import CommitConflictError
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.single_file.duckdb_database import Database
from lakelogic_dagster.storage.tables.single_file.table import SingleFileTable, SingleFileTarget, TableState
from lakelogic_dagster.storage.tables.table import OWN_FOLDER, TableChange

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_RECORDS = (OWN_FOLDER, "records")
_STATE = "state.json"
_BATCH_ROWS = 122_880


@dataclass(frozen=True)
class DuckDBTarget(SingleFileTarget):
    format = "duckdb"
    database: Database
    # Its schema's, and its own.
    name: tuple[str, ...]
    # Whether its quarantine is in the same database, so that one transaction can hold both commits.
    has_quarantine_beside: bool = False

    def __str__(self) -> str:
        return f"{self.place}#{'.'.join(self.name)}"

    @property
    def key(self) -> str:
        return ".".join(quote(part.lower(), safe="").replace(".", "%2E") for part in self.name)

    @property
    def own_folder(self) -> Location:
        file = self.database.file
        return LocalLocation(file.parent / OWN_FOLDER / file.name / self.key.replace("%", "="))

    def open(self, partition_by: Sequence[str] = ()) -> SingleFileTable:
        return _DuckDBTable(self)

    def exclusive(self) -> contextlib.AbstractContextManager[object]:
        return self.database.exclusive()

    @contextlib.contextmanager
    def lock(self, name: str = "commit") -> Iterator[bool]:
        holds_both = self.has_quarantine_beside and name == "commit"
        with self.database.transaction() if holds_both else self.database.exclusive():
            yield True


class _DuckDBTable(SingleFileTable):
    def __init__(self, target: DuckDBTarget) -> None:
        super().__init__(target)
        self._database, self._name, self._key = target.database, target.name, target.key
        # With None for one that is to go.
        self._unwritten: dict[str, bytes | None] = {}
        # Of the rows that were copied. Anyone may change a table in a database, and leaves no commit id.
        self._fingerprints: list[str] = []
        if self._database.file.exists():
            with self._database.session() as connection:
                if _exists(connection, self._name):
                    self._describe(connection)

    def _describe(self, connection: "DuckDBPyConnection") -> None:
        rows = connection.sql(f"FROM {_qualified(connection, self._name)}")
        self.schema = schema_of(rows.limit(0).to_arrow_table().schema)
        for name, held, own in zip(self.schema, rows.types, _types(connection, self.schema), strict=True):
            if str(held).replace(" WITH TIME ZONE", "") != own.replace(" WITH TIME ZONE", ""):
                raise StorageError(
                    f"{self.target}: the column '{name}' is {held}, which could change values. Make it {own}."
                )
        text, ((count,),) = self._record(connection, _STATE), rows.count("*").fetchall()
        state = TableState.from_json(text, self.target) if text else self._state
        self._found(state, self.schema, count, count * 8 * len(self.schema))

    def _record(self, connection: "DuckDBPyConnection", name: str) -> bytes | None:
        if not _exists(connection, _RECORDS):
            return None
        query = f"SELECT content FROM {_qualified(connection, _RECORDS)} WHERE table_name = ? AND name = ?"
        return next((row[0] for row in connection.execute(query, [self._key, name]).fetchall()), None)

    def read_record(self, name: str) -> bytes:
        with self._database.session() as connection:
            if (content := self._record(connection, name)) is None:
                raise FileNotFoundError(errno.ENOENT, "there is no such record", name)
        return content

    def write_record(self, name: str, content: bytes) -> None:
        self._unwritten[name] = content

    def replace_record(self, name: str, file: Path) -> None:
        self.write_record(name, file.read_bytes())

    def drop_record(self, name: str) -> None:
        self._unwritten[name] = None

    def _fingerprint(self, connection: "DuckDBPyConnection") -> str:
        query = f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM {_qualified(connection, self._name)}"
        return "-".join(map(str, connection.execute(query).fetchall()[0]))

    def _version(self) -> str:
        return "-".join([self._state.rows_id, *self._fingerprints])

    def _check_unchanged(self) -> None:
        latest = self.reopened()
        if (latest.commit_id, latest.schema) != (self.commit_id, self.schema):
            raise CommitConflictError(self.target)

    def _copy_to(self, file: Path) -> None:
        schema = self.schema or {}
        with self._database.transaction() as connection:
            self._check_unchanged()
            self._fingerprints.append(self._fingerprint(connection))
            reader = connection.sql(f"FROM {_qualified(connection, self._name)}").to_arrow_reader(_BATCH_ROWS)
            parquet.write(file, (parquet.with_schema(batch, schema) for batch in reader), schema)

    def _write(self, change: TableChange, state: TableState) -> None:
        with self._database.transaction() as connection:
            self._check_unchanged()
            if (
                change.removed
                and self._fingerprints
                and self._fingerprints != [self._fingerprint(connection)]
            ):
                raise CommitConflictError(self.target)
            table, before = _qualified(connection, self._name), self.schema or {}
            types = dict(zip(change.schema, _types(connection, change.schema), strict=True))
            columns = [f"{quoted_name(name)} {datatype}" for name, datatype in types.items()]
            if before and list(change.schema.items())[: len(before)] == list(before.items()):
                # The table itself stays, with its indexes, constraints and comments.
                for column in columns[len(before) :]:
                    connection.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
                if change.removed:
                    connection.execute(f"DELETE FROM {table}")
                rows = (one for file in change.staged for one in parquet.read(file, change.schema))
                _insert(connection, table, rows)
            else:
                all_rows = self._rows_after(change)
                connection.execute(f"CREATE SCHEMA IF NOT EXISTS {_qualified(connection, self._name[:1])}")
                connection.execute(f"CREATE OR REPLACE TABLE {table} ({', '.join(columns)})")
                _insert(connection, table, all_rows)
            self._keep_records(connection, {**self._unwritten, _STATE: state.to_json().encode()})
        self._unwritten.clear()

    def _keep_records(self, connection: "DuckDBPyConnection", records: dict[str, bytes | None]) -> None:
        kept = _qualified(connection, _RECORDS)
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {_qualified(connection, _RECORDS[:1])}")
        connection.execute(f"CREATE TABLE IF NOT EXISTS {kept} (table_name TEXT, name TEXT, content BLOB)")
        # Without a commit id, all are those of a table that was dropped.
        stale = f"DELETE FROM {kept} WHERE table_name = ? AND (? OR list_contains(?, name))"
        connection.execute(stale, [self._key, self.commit_id is None, list(records)])
        for name, content in records.items():
            if content is not None:
                connection.execute(f"INSERT INTO {kept} VALUES (?, ?, ?)", [self._key, name, content])


def _qualified(connection: "DuckDBPyConnection", name: Sequence[str]) -> str:
    """In full, as a schema may have the database's name."""
    ((database,),) = connection.execute("SELECT current_database()").fetchall()
    return ".".join(map(quoted_name, (database, *name)))


def _exists(connection: "DuckDBPyConnection", name: Sequence[str]) -> bool:
    query = (
        "SELECT 1 FROM duckdb_tables() WHERE database_name = current_database() "
        "AND lower(schema_name) = lower(?) AND lower(table_name) = lower(?)"
    )
    return bool(connection.execute(query, list(name)).fetchall())


def _types(connection: "DuckDBPyConnection", schema: Schema) -> list[str]:
    return list(map(str, connection.from_arrow(_numbered(stored_schema(schema).empty_table())).types))


def _numbered(rows: pa.Table) -> pa.Table:
    return rows.rename_columns([f"c{position}" for position in range(rows.num_columns)])


def _insert(connection: "DuckDBPyConnection", table: str, tables: Iterable[pa.Table]) -> None:
    for rows in tables:
        connection.register("_lakelogic_rows", _numbered(rows))
        connection.execute(f"INSERT INTO {table} FROM _lakelogic_rows")
        connection.unregister("_lakelogic_rows")
