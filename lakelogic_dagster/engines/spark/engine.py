"""Running relations in Spark. A piece is a whole data frame, spread over the cluster."""

import functools
import pickle
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from lakelogic_dagster.arrow_types import from_arrow, to_arrow
from lakelogic_dagster.datatypes import TEXT, Schema
from lakelogic_dagster.engines.protocol import Feed, FusedColumns, FusedResult, SparkRows, Store
from lakelogic_dagster.engines.spark import reading, session, tasks, writing
from lakelogic_dagster.engines.spark.sql.dialect import PARCEL, SECRET, WRITER
from lakelogic_dagster.engines.spark.sql.literals import with_maps
from lakelogic_dagster.engines.spark.workspace import Workspace
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.sql.ir.expressions import Call, Column, Literal
from lakelogic_dagster.sql.ir.relations import Filter, Project, Relation, Scan

# In characters of SQL. Spark would try a longer query too, and log that Java refused its method.
_LONGEST_FUSED = 30_000
# Up to here, compiling a query takes longer than it saves. Both grow with its length.
_INTERPRETED_ROWS = 50_000
_LONG_TEXT = 1_000
# Spark Connect does not tell how many cores there are.
_TASKS_PER_CORE, _LIKELY_CORES = 2, 32
_T = TypeVar("_T")


class _Piece:
    """Rows that are computed when something needs them, and held once other queries build on them."""

    def __init__(
        self,
        frame: DataFrame,
        *,
        is_held: bool,
        reads: Collection[object] = (),
        batch_rows: int | None = None,
    ) -> None:
        self.frame, self._is_held = frame, is_held
        # So many make a batch of moderate size. Known only of rows that are each made from one record.
        self.batch_rows = batch_rows
        # Spark Connect lets go of a checkpoint with its last frame, even if an SQL query still reads it.
        self._reads = reads

    def held(self, space: Workspace) -> DataFrame:
        if not self._is_held:
            self.frame, self._is_held, self._reads = space.held(self.frame), True, ()
        return self.frame


class _Pending(_Piece):
    """Rows that are still in their files. The tasks of a query that goes row by row read them as it goes."""

    def held(self, space: Workspace) -> DataFrame:
        # At once, as another kind of query may stop before it has read them all.
        if not self._is_held:
            self.frame, self._is_held = space.held(self.frame, now=True), True
        return self.frame


class _InWorkers(_Piece):
    """Rows that a Python task makes. If it also writes them, they never pass through the JVM."""

    def __init__(self, relation: Relation, given: _Piece) -> None:
        self.given, self.task = given, functools.partial(tasks.run_query, relation)
        columns = {column.name: column.type for column in relation.columns}
        super().__init__(reading.on_executors(given.frame, self.task, columns), is_held=False, reads=[given])


class _Pieces(list[_Piece]):
    add = list.append


class SparkEngine:
    name = "spark"
    is_distributed = True
    errors: tuple[type[BaseException], ...] = (*session.ERRORS, pa.ArrowException, OSError)

    def __init__(self, users_session: Callable[[], SparkSession] | None = None) -> None:
        self._users_session = users_session
        self._workspace: Workspace | None = None
        self._most_rows = 0

    @property
    def _space(self) -> Workspace:
        if self._workspace is None:
            given = self._users_session
            self._workspace = Workspace(session.started(given) if given else session.active_or_local())
        return self._workspace

    def read(self, feed: Feed) -> Iterator[_Piece]:
        yield self._read(feed)

    @session.while_alive()
    def _read(self, feed: Feed) -> _Piece:
        spread = feed.spread()
        if isinstance(spread, SparkRows) and not (self._workspace or self._users_session):
            self._workspace = Workspace(spread.frame.sparkSession)
        frame, rows, is_pending = reading.read(feed, spread, self._space)
        self._expect_rows(max(self._most_rows, rows))
        return (_Pending if is_pending else _Piece)(
            frame, is_held=not is_pending, batch_rows=reading.batch_rows(spread)
        )

    def _expect_rows(self, rows: int) -> None:
        self._most_rows = rows
        self._space.compile_expressions(rows > _INTERPRETED_ROWS)

    @session.while_alive()
    def results_of(self, calls: Sequence[Callable[[], _T]]) -> list[_T]:
        count = min(len(calls), _TASKS_PER_CORE * (self._space.cores or _LIKELY_CORES))
        task = functools.partial(tasks.call_each, calls, count)
        results = reading.in_tasks(count, task, tasks.CALL_RESULT, self._space).collect()
        return [pickle.loads(result) for _, result in sorted(results)]

    @session.while_alive()
    def run(self, relation: Relation, piece: _Piece) -> _Piece:
        if isinstance(piece, _Pending) and relation.is_rowwise:
            (scan,) = relation.scans
            result = _Piece(self._sql(relation, {scan.table: piece.frame}), is_held=False, reads=[piece])
        else:
            result = self._query(relation, lambda _: [piece])
        if relation.is_rowwise and not _may_outgrow_its_record(relation):
            result.batch_rows = piece.batch_rows
        return result

    @session.while_alive()
    def run_in_workers(self, relation: Relation, piece: _Piece) -> _Piece:
        return _InWorkers(relation, piece)

    @session.while_alive()
    def joined(self, pieces: Sequence[_Piece]) -> _Piece:
        return _Piece(reading.union([piece.held(self._space) for piece in pieces]), is_held=True)

    def store(self, scratch: Path, only: Collection[str] | None = None) -> Store:
        return _Pieces()

    def run_across(self, relation: Relation, tables: Mapping[str, Store]) -> Iterator[_Piece]:
        def pieces(table: str) -> _Pieces:
            store = tables[table]
            assert isinstance(store, _Pieces)
            return store

        yield self._query(relation, pieces)

    @session.while_alive()
    def _query(self, relation: Relation, pieces: Callable[[str], Sequence[_Piece]]) -> _Piece:
        read = {scan.table: pieces(scan.table) for scan in relation.scans}
        with reading.source_errors():
            frames = {
                table: reading.union([piece.held(self._space) for piece in parts])
                for table, parts in read.items()
            }
        return _Piece(self._sql(relation, frames), is_held=_only_picks(relation), reads=read.values())

    def _sql(self, relation: Relation, tables: Mapping[str, DataFrame]) -> DataFrame:
        parts = (part for step in relation.walk() for part in step.parts)
        if secret := next((one for one in parts if isinstance(one, Call) and one.op == SECRET), None):
            held = pa.table({SECRET: [secret.constant(0)]})
            tables = {**tables, SECRET: reading.from_arrow(held, {SECRET: TEXT}, self._space)}
        frames: dict[str, Any] = {WRITER.parameter(table): frame for table, frame in tables.items()}
        text = WRITER.query(relation)
        if self._most_rows > _INTERPRETED_ROWS:
            self._space.fuse_layers(len(text) <= _LONGEST_FUSED)
        return self._space.session.sql(text if frames else text.format(), **frames)

    def runner_of(self, relation: Relation) -> str:
        return self.name

    @session.while_alive()
    @reading.source_errors()
    def fetch(self, piece: _Piece) -> list[tuple[Any, ...]]:
        # Spark's own rows have timestamps in this machine's zone.
        columns = [one.cast(to_arrow(from_arrow(one.type))) for one in piece.frame.toArrow().columns]
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    @session.while_alive()
    @reading.source_errors()
    def write(self, piece: _Piece, schema: Schema, folder: Path) -> None:
        given, first = (piece.given, piece.task) if isinstance(piece, _InWorkers) else (piece, iter)
        if schema:
            with self._space.batches_of(given.batch_rows):
                writing.write(given.frame, schema, folder, first)

    def fused_query(self, rows: Relation, columns: FusedColumns) -> Relation:
        return writing.fused_query(rows, columns)

    @session.while_alive()
    @reading.source_errors()
    def write_fused(self, piece: _Piece, columns: FusedColumns, schema: Schema, folder: Path) -> FusedResult:
        with self._space.batches_of(piece.batch_rows):
            written = writing.write_fused(piece.frame, columns, schema, folder, self._space)
        # The rest are mostly few.
        self._expect_rows(max(written.flagged, default=0))
        return written._replace(rest=_Piece(written.rest, is_held=True))

    @session.while_alive()
    def export(self, pieces: Sequence[_Piece], schema: Schema) -> DataFrame:
        if not pieces or not schema:
            with session.without_pandas_warning():
                empty = self._space.users.createDataFrame(tasks.spark_schema(schema).empty_table())
            return _with_maps(empty, schema)
        return self._given(_with_maps(reading.union([piece.frame for piece in pieces]), schema))

    @session.while_alive()
    def load(self, files: Sequence[Path], schema: Schema) -> DataFrame:
        if not files:
            return self.export([], schema)
        task = functools.partial(tasks.load_files, [file.absolute() for file in files], schema)
        return self._given(_with_maps(reading.in_tasks(len(files), task, schema, self._space), schema))

    def _given(self, frame: DataFrame) -> DataFrame:
        try:
            with reading.source_errors():
                return self._space.given(frame)
        except session.ERRORS as error:
            # Its text may quote a value.
            raise LakeLogicError(
                f"spark could not make the result's frame: {type(error).__name__}. "
                "If its session was stopped or lost an executor, run the contract again."
            ) from None


def _with_maps(frame: DataFrame, schema: Schema) -> DataFrame:
    """Under the schema's names, and with Spark's maps for those that were held as lists."""
    if any(datatype.has_map for datatype in schema.values()):
        names = [f"c{position}" for position in range(len(schema))]
        values = (with_maps(*pair).format() for pair in zip(names, schema.values(), strict=True))
        frame = frame.toDF(*names).selectExpr(*values)
    return frame.toDF(*schema) if schema else frame


def _only_picks(relation: Relation) -> bool:
    """Whether it only chooses among the rows and columns of what is held, which is cheap to repeat."""
    return all(
        isinstance(step, Scan | Filter)
        or (isinstance(step, Project) and all(isinstance(value, Column) for value in step.expressions))
        for step in relation.walk()
    )


def _may_outgrow_its_record(relation: Relation) -> bool:
    """By far, as a list such as that of a row's reasons can, and a long text that a query makes."""
    return any(one.type.is_nested for one in relation.columns if one.name != PARCEL) or any(
        (isinstance(part, Call) and part.op == "list_range")
        or (isinstance(part, Literal) and isinstance(part.value, str) and len(part.value) > _LONG_TEXT)
        for step in relation.walk()
        for part in step.parts
    )
