"""Inputs that are handed in: frames of any library, Arrow data and dicts."""

import copy
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from lakelogic_dagster.arrow_types import from_arrow
from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.engines.gathering import STREAMED_ROWS
from lakelogic_dagster.engines.protocol import PIECE_ROWS
from lakelogic_dagster.engines.registry import engine_of
from lakelogic_dagster.errors import SourceError, first_line
from lakelogic_dagster.locations.digests import Content
from lakelogic_dagster.sources.inputs import Chunk, Input, InputSchema
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records import named_records
from lakelogic_dagster.sources.records.key_spellings import KeySpellings
from lakelogic_dagster.sources.values.python_values import storable, to_array, type_of_all


class _HandedIn(Input):
    """Unlike a file, a frame has nothing of its own to be recognised by."""

    name = "<frame>"
    is_stored = False

    def __init__(self) -> None:
        self.identity = uuid.uuid4().hex
        self._is_personal = False

    def _failure(self, error: BaseException, headline: str) -> SourceError:
        # A query's error may quote the value that it failed on.
        detail = type(error).__name__ if self._is_personal else headline
        return SourceError(f"{self.name}: its query failed: {detail}.")

    @property
    def content(self) -> Content:
        return Content(self.identity)


class _Dicts(_HandedIn):
    def __init__(self, rows: Iterable[Any]) -> None:
        super().__init__()
        self._records = [self._record(row) for row in rows]

    @staticmethod
    def _record(row: Any) -> named_records.Record:
        if not isinstance(row, Mapping):
            return named_records.MalformedRecord(f"expected a dict, found {type(row).__name__}", ascii(row))
        if named_records.has_broken_text(row):
            return named_records.MalformedRecord("its text is not valid Unicode", ascii(row))
        return {str(name): value for name, value in row.items()}

    def inspect(self, read_options: ReadOptions) -> InputSchema:
        spellings = KeySpellings.of(read_options)
        self._records = [named_records.in_one_spelling(record, spellings) for record in self._records]
        return named_records.inspect_records(self._records, read_options, floats_are_text=False)

    def read(self, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
        return named_records.chunks_of(self._records, input_schema, types)


class _Frame(_HandedIn):
    def __init__(
        self,
        schema: pa.Schema,
        batches: Callable[[], Iterable[pa.RecordBatch | pa.Table]],
        errors: tuple[type[Exception], ...] = (),
    ) -> None:
        super().__init__()
        self._schema, self._batches, self._errors = schema, batches, errors

    def inspect(self, read_options: ReadOptions) -> InputSchema:
        self._is_personal = read_options.has_personal_data
        return schema_of(self._schema)

    def read(self, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
        try:
            for batch in self._batches():
                yield Chunk(batch.num_rows, batch.columns)
        except self._errors as error:
            raise self._failure(error, first_line(error)) from None


class SparkFrame(_HandedIn):
    """A Spark frame as an input. The Spark engine reads it on the executors. Any other has it collected."""

    def __init__(self, frame: Any) -> None:
        super().__init__()
        with self.guard():
            if frame.isStreaming:
                raise SourceError(f"{self.name}: it is a stream. Validate each batch, in foreachBatch().")
            self._names = frame.columns
            self.frame = _with_plain_types(frame)

    def limited(self, rows: int) -> Input:
        head = copy.copy(self)
        head.frame = self.frame.limit(rows)
        return head

    @contextmanager
    def guard(self) -> Iterator[None]:
        from lakelogic_dagster.engines.spark.session import ERRORS, headline

        try:
            yield
        except ERRORS as error:
            raise self._failure(error, headline(error)) from None

    def inspect(self, read_options: ReadOptions) -> InputSchema:
        self._is_personal = read_options.has_personal_data
        with self.guard():
            schema = self.frame.limit(0).toArrow().schema
        return InputSchema(tuple(zip(self._names, map(from_arrow, schema.types), strict=True)))

    def read(self, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
        with self.guard():
            table = self.frame.toArrow()
        yield Chunk(table.num_rows, table.columns)


def _with_plain_types(frame: Any) -> Any:
    """Under names that Spark cannot misread, and with text for what has no Arrow type of the same meaning."""
    from pyspark.sql import types

    as_text = (types.VariantType, types.YearMonthIntervalType, types.CalendarIntervalType)
    names = [f"given{position}" for position in range(len(frame.columns))]
    return frame.toDF(*names).selectExpr(
        *(
            f"CAST({name} AS STRING) AS {name}" if isinstance(field.dataType, as_text) else name
            for name, field in zip(names, frame.schema, strict=True)
        )
    )


def schema_of(schema: pa.Schema) -> InputSchema:
    return InputSchema(tuple((field.name, from_arrow(field.type)) for field in schema))


def frame_input(data: Any, *, identity: str | None = None, name: str | None = None) -> Input:
    """A table takes frames of one name and identity once. Without an identity, each frame is new."""
    frame = _handed_in(data)
    frame.name, frame.identity = name or frame.name, identity or frame.identity
    return frame


def _handed_in(data: Any) -> _HandedIn:
    library = engine_of(data)
    if library == "spark" and hasattr(data, "sparkSession"):
        return SparkFrame(data)
    if library == "polars" and hasattr(data, "lazy"):
        return _from_polars(data)
    if library == "duckdb" and hasattr(data, "to_arrow_reader"):
        import duckdb

        schema = data.limit(0).to_arrow_table().schema
        return _Frame(schema, lambda: data.to_arrow_reader(STREAMED_ROWS), (duckdb.Error,))
    if library == "pandas" and hasattr(data, "columns"):
        data = _from_pandas(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return _Frame(data.schema, lambda: [data])
    if hasattr(data, "__arrow_c_stream__"):
        return _from_stream(pa.RecordBatchReader.from_stream(data))
    if isinstance(data, list | tuple | Iterator):
        return _Dicts(data)
    raise SourceError(
        f"cannot read a {type(data).__name__}. Give a data frame, Arrow data, a list of dicts or a path."
    )


def _from_polars(frame: Any) -> _HandedIn:
    import polars as pl

    # Arrow has no such integers, and no decimal holds them all. A declared field reads them from the text.
    frame = frame.with_columns(pl.col(pl.Int128, pl.UInt128).cast(pl.String))
    if isinstance(frame, pl.DataFrame):
        objects = [name for name, dtype in frame.schema.items() if dtype == pl.Object]
        frame = frame.with_columns(pl.Series(name, _from_objects(frame[name].to_list())) for name in objects)
        return _Frame(
            frame.clear().to_arrow().schema,
            lambda: (part.to_arrow() for part in frame.iter_slices(PIECE_ROWS)),
        )
    try:
        schema = pl.DataFrame(schema=frame.collect_schema()).to_arrow().schema
    except (pl.exceptions.PolarsError, OSError) as error:
        raise SourceError(f"{_HandedIn.name}: its query failed: {first_line(error)}.") from None
    return _Frame(
        schema,
        lambda: (part.to_arrow() for part in frame.collect_batches(chunk_size=STREAMED_ROWS)),
        (pl.exceptions.PolarsError,),
    )


def _from_pandas(frame: Any) -> pa.Table:
    """An index is data only if it has a name."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    flat = frame.reset_index(level=named) if named else frame
    columns = []
    for name, values in flat.items():
        try:
            columns.append(_from_series(values))
        except UnicodeEncodeError:
            raise SourceError(
                f"{_HandedIn.name}: the column {name!r} has text that is not valid Unicode. "
                "Repair it, or hand in frame.to_dict('records') to have those rows quarantined."
            ) from None
    return pa.Table.from_arrays(columns, names=[str(name) for name in flat.columns])


def _from_series(values: Any) -> pa.Array:
    import pandas as pd  # type: ignore[import-untyped]

    dtype = values.dtype.categories.dtype if isinstance(values.dtype, pd.CategoricalDtype) else values.dtype
    # Arrow refuses some of these, and would give the others as the numbers that pandas keeps them in.
    if (
        pd.api.types.is_object_dtype(dtype)
        or dtype.kind == "c"
        or isinstance(dtype, pd.SparseDtype | pd.PeriodDtype | pd.IntervalDtype)
    ):
        pairs = zip(values.tolist(), values.notna(), strict=True)
        return _from_objects([value if is_present else None for value, is_present in pairs])
    return pa.array(values)


def _from_objects(values: list[Any]) -> pa.Array:
    return to_array(values, storable(type_of_all(values)))


def _from_stream(reader: pa.RecordBatchReader) -> _HandedIn:
    unread = [reader]

    def once() -> pa.RecordBatchReader:
        if not unread:
            raise SourceError(
                f"{_HandedIn.name}: a stream can be read only once. Hand in a table to read it again."
            )
        return unread.pop()

    return _Frame(reader.schema, once)
