"""What the engines on one machine share: pieces as Arrow tables, and their files."""

import contextlib
import os
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from lakelogic_dagster.arrow_types import stored_schema, table_as
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.protocol import Piece
from lakelogic_dagster.sql.ir.expressions import Aggregate, Literal
from lakelogic_dagster.sql.ir.relations import Group, Relation

# A small dictionary is soon given up for a column of many values, on which it saves nothing.
QUICK_PARQUET = {"compression": "zstd", "compression_level": 1, "dictionary_pagesize_limit": 1 << 14}
_SPILLED = {"compression": "lz4", "dictionary_pagesize_limit": 1 << 14, "write_statistics": False}
_HELD_BYTES = 32 << 20
_MOST_TEXT = 32 << 20


class SpillingStore:
    """Holds one piece in memory, or several small ones. With more, all go to Parquet files."""

    def __init__(self, scratch: Path, to_arrow: Callable[[Piece], pa.Table]) -> None:
        self.scratch, self._to_arrow = scratch, to_arrow
        self.held: list[pa.Table] = []
        self.files: list[Path] = []

    def add(self, piece: Piece) -> None:
        self.held.append(self._to_arrow(piece))
        if not self.files and (len(self.held) == 1 or sum(one.nbytes for one in self.held) <= _HELD_BYTES):
            return
        import pyarrow.parquet as pq

        while self.held:
            self.files.append(self.scratch / f"{uuid.uuid4().hex}.parquet")
            pq.write_table(self.held.pop(0), self.files[-1], **_SPILLED)


def among(names: Sequence[str], only: Collection[str] | None) -> list[str]:
    return [name for name in names if only is None or name in only]


def is_count(step: Relation) -> bool:
    """Whether it only counts rows, all of them or those that meet conditions."""
    return (
        isinstance(step, Group)
        and not step.keys
        and all(
            call.op in ("count_rows", "count_if") and call == Aggregate(call.type, call.op, call.args)
            for _, call in step.aggregates
        )
    )


def in_slices(piece: Piece, relation: Relation, texts_per_row: int | None = None) -> Iterator[Piece]:
    """So that the result is of bounded size, if each row gets so many of the relation's texts, or all."""
    values = (part.value for step in relation.walk() for part in step.parts if isinstance(part, Literal))
    lengths = sorted((len(value) for value in values if isinstance(value, str)), reverse=True)
    rows = len(piece) // (1 + len(piece) * sum(lengths[:texts_per_row]) // _MOST_TEXT) + 1
    return (piece[start : start + rows] for start in range(0, len(piece), rows))


def collected(frame: Any) -> pa.Table:
    """Any engine's frame as an Arrow table in this process."""
    # Spark's Arrow stream does not keep all types.
    return frame.toArrow() if hasattr(type(frame), "toArrow") else pa.table(frame)


def next_file(folder: Path) -> Path:
    """A new file whose name sorts after those already in the folder."""
    return folder / f"part-{sum(1 for _ in folder.iterdir()):05}-{uuid.uuid4().hex}.parquet"


@contextlib.contextmanager
def new_file(folder: Path) -> Iterator[BinaryIO]:
    with next_file(folder).open("wb") as file:
        yield file
        file.flush()
        # While other pieces are computed, so that the commit need not wait for the disk.
        os.fsync(file.fileno())


def as_stored(tables: Sequence[pa.Table], schema: Schema) -> pa.Table:
    stored = stored_schema(schema)
    renamed = [table_as(table, stored) for table in tables if table.num_rows]
    return pa.concat_tables(renamed) if renamed else stored.empty_table()


def read_files(files: Sequence[Path], schema: Schema) -> pa.Table:
    """The schema's columns, as the table has typed them: it may hold more columns, and wider types."""
    import pyarrow.parquet as pq

    tables = []
    for file in files:
        with pq.ParquetFile(str(file)) as source:
            table = source.read()
        spelling = {name.lower(): name for name in table.column_names}
        tables.append(table.select([spelling[name.lower()] for name in schema]).rename_columns(list(schema)))
    return pa.concat_tables(tables) if tables else stored_schema(schema).empty_table()
