"""Queries over stored and staged files. The engine reads and writes the rows where it runs."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.piece_writer import piece_writer
from lakelogic_dagster.engines.protocol import Engine, Piece, Store
from lakelogic_dagster.plan.model import ROWS
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN
from lakelogic_dagster.plan.writes.change_log_columns import UNTIL
from lakelogic_dagster.plan.writes.stored_rows import StoredRows
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory
from lakelogic_dagster.sql.ir.relations import Relation
from lakelogic_dagster.sql.lowering.unused_columns import scanned_columns, without_unused
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.file_rows import Edit, FileFeed, FileRows


@dataclass(frozen=True)
class FileQueries:
    """Runs relations over Parquet files on an engine."""

    engine: Engine
    scratch: Path

    def folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        folder.chmod(self.scratch.stat().st_mode)
        return folder

    def held(self, pieces: Iterable[Piece], only: Collection[str] | None = None) -> Store:
        store = self.engine.store(self.scratch, only)
        for piece in pieces:
            store.add(piece)
        return store

    def read(
        self, scanned: Collection[str], files: Sequence[FileRows], schema: Schema, before: int = 0
    ) -> Iterator[Piece]:
        """The files as `StoredRows(schema)`, with only the columns that queries scan, if it can."""
        if any(one.edits for one in files):
            return self.engine.read(FileFeed(files, schema, before))
        only = {name for name, one in StoredRows(schema).columns.items() if one.name in scanned}
        # A timeline goes by these.
        return self.engine.read(FileFeed(files, schema, before, only | {DELIVERY_COLUMN, UNTIL}))

    def across(
        self, relation: Relation, files: Sequence[FileRows], schema: Schema, beside: Mapping[str, Store] = {}
    ) -> Iterator[Piece]:
        """The relation reads the files as `StoredRows(schema)`, and perhaps other tables."""
        relation = without_unused(relation)
        read = relation.tables
        tables = {name: store for name, store in beside.items() if name in read}
        if ROWS in read - tables.keys():
            pieces = self.read(scanned := scanned_columns(relation, ROWS), files, schema)
            if relation.is_rowwise:
                return (self.engine.run(relation, piece) for piece in pieces)
            tables[ROWS] = self.held(pieces, scanned)
        return self.engine.run_across(relation, tables)

    def fetched(self, pieces: Iterable[Piece]) -> list[tuple[Any, ...]]:
        return [row for piece in pieces for row in self.engine.fetch(piece)]

    def written(self, pieces: Iterable[Piece], schema: Schema) -> list[Path]:
        folder = self.folder()
        with piece_writer(self.engine, schema, folder) as write:
            for piece in pieces:
                write(piece)
        return parquet.files_in(folder)

    def rewritten(
        self, files: Sequence[FileRows], schema: Schema, edit: Edit | None = None, kept: Schema | None = None
    ) -> list[Path]:
        """New files with these columns, or with those that are `kept`. There are none if no row is left."""
        if not files:
            return []
        rows = StoredRows(schema)
        edited = [replace(file, edits=(*file.edits, edit)) if edit else file for file in files]
        columns = Builder(rows.scan, ColumnFactory()).select(rows[name] for name in kept or schema)
        pieces = self.engine.read(FileFeed(edited, schema))
        return self.written((self.engine.run(columns, piece) for piece in pieces), kept or schema)
