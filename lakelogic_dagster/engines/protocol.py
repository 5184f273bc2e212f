"""What a run asks of an engine."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeAlias, TypeVar, runtime_checkable

import pyarrow as pa

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.sql.ir.expressions import Column, Expr
from lakelogic_dagster.sql.ir.relations import Relation

_T = TypeVar("_T")

# Some of a relation's rows, computed and held by the engine, under the relation's column names.
Piece: TypeAlias = Any

# Pieces on one machine have about this many rows and bytes at most, which bounds a run's memory.
PIECE_ROWS, PIECE_BYTES = 250_000, 16 << 20


class ParquetDecoder(Protocol):
    """An engine's own reader, for its own pieces."""

    def __call__(
        self,
        file: BinaryIO,
        parts: Sequence[range],
        columns: Sequence[str] | None = None,
        chosen: pa.Array | None = None,
    ) -> Iterator[pa.Table]:
        """A table for each range of the file's rows. `chosen` says of each row whether it is wanted."""


class Portion(Protocol):
    """Consecutive records of one input. It can be pickled, and read on another machine."""

    # In bytes as stored, to share out the work.
    size: int
    # All its records, skipped ones too. Known once it has been read.
    records: int
    # The same, where they were counted ahead. Reading it fails if it has another number.
    expected_records: int | None
    # Whether `size` is that of its records uncompressed.
    is_measured: bool

    def tables(self) -> Iterator[pa.Table]: ...


@dataclass(frozen=True)
class SparkRows:
    """A Spark frame that was handed in, for the engine that can read it where it is."""

    frame: Any
    # Makes the feed's rows from some of the frame's and the number of rows before them. It can be pickled.
    numbered: Callable[[pa.RecordBatch, int], Iterator[pa.Table]]
    # Turns a failure of the frame's own query into an error of ours.
    guard: Callable[[], AbstractContextManager[None]]


class Feed(Protocol):
    """Rows to read: in this process through `tables`, or elsewhere through `spread` and then `counted`."""

    columns: Schema
    # The columns that give the order of the rows.
    position: tuple[str, ...]
    # Whether the rows as read are only the input of one query, so that they need not be kept.
    is_passing: bool

    def tables(self, decoder: ParquetDecoder | None = None) -> Iterator[pa.Table]:
        """The rows to read, in at least one piece. Text that the decoder has read may stay in its layout."""

    def spread(self) -> Sequence[Portion] | SparkRows | None:
        """The same rows for other processes to read, or None if only this one can."""

    def counted(self, records: Sequence[int]) -> None:
        """Take the number of records that each portion had, or that the Spark frame had."""


class Store(Protocol):
    """Pieces kept for a query that needs all of them, on disk when they are many."""

    def add(self, piece: Piece) -> None: ...


class Engine(Protocol):
    """Runs relations over pieces of rows. It knows nothing of contracts."""

    name: str
    # What the engine's library raises. A run turns these into errors of ours.
    errors: tuple[type[BaseException], ...]
    # Whether a piece is all the rows, on other machines, and not some of them, in this process.
    is_distributed: bool

    def read(self, feed: Feed) -> Iterator[Piece]: ...

    def run(self, relation: Relation, piece: Piece) -> Piece:
        """Evaluate a relation whose only table is this piece."""

    def joined(self, pieces: Sequence[Piece]) -> Piece:
        """The rows of pieces that have the same columns, in one that holds on to nothing more."""

    def store(self, scratch: Path, only: Collection[str] | None = None) -> Store:
        """With `only`, no query will read the other columns."""

    def run_across(self, relation: Relation, tables: Mapping[str, Store]) -> Iterator[Piece]:
        """Evaluate a relation over whole tables. The result has at least one piece."""

    def runner_of(self, relation: Relation) -> str:
        """What evaluates this relation, for the trace."""

    def fetch(self, piece: Piece) -> list[tuple[Any, ...]]:
        """The rows of a small result."""

    def write(self, piece: Piece, schema: Schema, folder: Path) -> None:
        """Add Parquet files to the folder, with the piece's columns named by position."""

    def export(self, pieces: Sequence[Piece], schema: Schema) -> Any:
        """The pieces as one of the engine's own frames, with their columns named by position."""

    def load(self, files: Sequence[Path], schema: Schema) -> Any:
        """Written files as one of the engine's own frames."""


@runtime_checkable
class Workers(Protocol):
    """An engine that has processes on other machines."""

    def results_of(self, calls: Sequence[Callable[[], _T]]) -> list[_T]:
        """In their order. The calls and their results are pickled."""

    def run_in_workers(self, relation: Relation, piece: Piece) -> Piece:
        """`run` for a long query that goes row by row, which those processes do as if on one machine."""


@dataclass(frozen=True)
class FusedColumns:
    """What a fused write does with a relation's rows."""

    is_written: Expr
    written: tuple[Expr, ...]
    # What is kept of each row that is not written.
    kept: tuple[Column, ...]
    # Each is counted where it is true, which in a row that is written is seldom.
    flags: tuple[Expr, ...]


class FusedResult(NamedTuple):
    """The counts of a fused write, and the rows that it did not write."""

    rows: int
    flagged: Sequence[int]
    rest: Piece


@runtime_checkable
class FusedWriter(Protocol):
    """An engine to which holding all the rows costs more than computing them."""

    def fused_query(self, rows: Relation, columns: FusedColumns) -> Relation:
        """The relation whose result `write_fused` takes."""

    def write_fused(self, piece: Piece, columns: FusedColumns, schema: Schema, folder: Path) -> FusedResult:
        """In one evaluation: count, `write` some of the rows, and hold the rest."""
