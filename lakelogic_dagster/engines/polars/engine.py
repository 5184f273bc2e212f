"""Running relations in Polars. A piece is a data frame.

What Polars has no proven lowering for runs in DuckDB, over the same Arrow data: a single operation, or
a whole relation that compares rows. That is decided from the relation alone, never by trying.
"""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

import polars as pl
import pyarrow as pa

from lakelogic_dagster.datatypes import INT64, Schema
from lakelogic_dagster.engines.local import SpillingStore, among, is_count, new_file, read_files
from lakelogic_dagster.engines.polars.lowerings import HAS_MAPS, LOWERINGS, can_lower, lower, polars_type
from lakelogic_dagster.engines.polars.partial_evaluation import shortcut_for
from lakelogic_dagster.engines.polars.windows import Windows, can_compute
from lakelogic_dagster.engines.protocol import PIECE_ROWS, Engine, Feed, Store
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr, Window
from lakelogic_dagster.sql.ir.relations import (
    Assignment,
    Extend,
    Filter,
    Group,
    Project,
    Relation,
    Scan,
    Subquery,
    Unnest,
    columns_read,
)
from lakelogic_dagster.sql.lowering.prepare import prepared
from lakelogic_dagster.sql.lowering.rewrites import is_rare

_POSITION = Column(INT64, "position")
# To decode some of a row group's rows, Polars holds all that the group stores of their columns.
_COLUMNS_AT_ONCE = 32


class PolarsEngine:
    name = "polars"
    is_distributed = False

    def __init__(self) -> None:
        self.errors: tuple[type[BaseException], ...] = (
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
            pa.ArrowException,
            OSError,
        )
        self._prepared: dict[Relation, Relation | None] = {}
        self._lowered: dict[Expr, pl.Expr] = {}

    @functools.cached_property
    def _duckdb(self) -> Engine:
        from lakelogic_dagster.engines.duckdb.engine import DuckDBEngine

        self.errors += DuckDBEngine.errors
        return DuckDBEngine()

    def _native(self, relation: Relation) -> Relation | None:
        if relation not in self._prepared:
            flat = prepared(relation, LOWERINGS, _is_apart)
            self._prepared[relation] = flat if all(map(_is_native, flat.walk())) else None
        return self._prepared[relation]

    def lower(self, value: Expr) -> pl.Expr:
        if value not in self._lowered:
            self._lowered[value] = lower(value, self.lower)
        return self._lowered[value]

    def read(self, feed: Feed) -> Iterator[pl.DataFrame]:
        return map(_from_arrow, feed.tables(_decoded))

    def run(self, relation: Relation, piece: pl.DataFrame) -> pl.DataFrame:
        if native := self._native(relation):
            return self._lazy(native, piece.lazy(), {}).collect(engine="in-memory")
        return _from_arrow(self._duckdb.run(relation, piece.to_arrow()))

    def joined(self, pieces: Sequence[pl.DataFrame]) -> pl.DataFrame:
        # A few texts can keep a whole piece's buffers alive, which Arrow's layout does not.
        rows = pl.concat(pieces, rechunk=True)
        shared = rows[:, [at for at, dtype in enumerate(rows.dtypes) if not _is_fixed_in_size(dtype)]]
        return rows.with_columns(_from_arrow(shared.to_arrow())) if shared.width else rows

    def store(self, scratch: Path, only: Collection[str] | None = None) -> Store:
        return SpillingStore(scratch, lambda piece: piece[among(piece.columns, only)].to_arrow())

    def run_across(self, relation: Relation, tables: Mapping[str, Store]) -> Iterator[pl.DataFrame]:
        return map(_from_arrow, self._duckdb.run_across(relation, tables))

    def runner_of(self, relation: Relation) -> str:
        if not (relation.is_rowwise and (native := self._native(relation))):
            return "duckdb"
        borrows = any(_is_borrowed(value) for step in native.walk() for value in step.expressions)
        return "polars and duckdb" if borrows else self.name

    def fetch(self, piece: pl.DataFrame) -> list[tuple[Any, ...]]:
        return piece.rows()

    def write(self, piece: pl.DataFrame, schema: Schema, folder: Path) -> None:
        if piece.height and not HAS_MAPS and any(one.has_map for one in schema.values()):
            self._duckdb.write(piece.to_arrow(), schema, folder)
        elif piece.height:
            with new_file(folder) as file:
                self.export([piece], schema).write_parquet(
                    file, compression="zstd", compression_level=1, row_group_size=2 * PIECE_ROWS
                )

    def export(self, pieces: Sequence[pl.DataFrame], schema: Schema) -> pl.DataFrame:
        types = {name: polars_type(datatype, "UTC") for name, datatype in schema.items()}
        # No value can fail these casts, but the check of Polars 1 takes some missing structs for failures.
        frames = [
            pl.DataFrame(
                [
                    column.cast(types[name], strict=False).alias(name)
                    for column, name in zip(piece, types, strict=True)
                ]
            )
            for piece in pieces
            if piece.height and types
        ]
        return pl.concat(frames) if frames else pl.DataFrame(schema=types)

    def load(self, files: Sequence[Path], schema: Schema) -> pl.DataFrame:
        return _from_arrow(read_files(files, schema))

    def _lazy(self, step: Relation, rows: pl.LazyFrame, windows: dict[Relation, Windows]) -> pl.LazyFrame:
        """`windows` has what is known of the rows' orders after each step."""
        if isinstance(step, Scan):
            return rows
        below = self._lazy(step.inputs[0], rows, windows)
        if isinstance(step, Filter):
            return below.filter(self.lower(step.condition))
        if isinstance(step, Unnest):
            values = pl.col(step.values.name)
            made = {step.item.name: values, step.position.name: pl.int_ranges(1, values.list.len() + 1)}
            return (
                below.filter(values.list.len() > 0).with_columns(**made).explode(*made, empty_as_null=False)
            )
        if isinstance(step, Group):
            # A constant would be counted once, not once a row.
            flags = {column.name: self.lower(call.args[0]) for column, call in step.aggregates if call.args}
            counts = {
                column.name: pl.col(column.name).sum() if call.args else pl.len()
                for column, call in step.aggregates
            }
            return below.with_columns(**flags).select(**counts).cast(pl.Int64)
        made_here = [(column, value) for column, value in step.assignments if value != column]
        windows[step] = known = windows.get(step.inputs[0]) or Windows(self.lower)
        if over := [(column.name, value) for column, value in made_here if isinstance(value, Window)]:
            held = below.collect(engine="in-memory")
            below = held.with_columns(**{name: known.compute(held, value) for name, value in over}).lazy()
        for shortcut in dict.fromkeys(filter(None, (shortcut_for(value) for _, value in made_here))):
            below = shortcut(below, [pair for pair in made_here if shortcut_for(pair[1]) is shortcut], self)
        if borrowed := [pair for pair in made_here if _is_borrowed(pair[1])]:
            below = self._with_borrowed(below.collect(engine="in-memory"), step.inputs[0], borrowed).lazy()
        # `select` alone would shrink a result of constants to one row.
        extended = below.with_columns(
            **{column.name: self.lower(value) for column, value in made_here if not _is_apart(value)}
        )
        return (
            extended.select(column.name for column in step.columns) if isinstance(step, Project) else extended
        )

    def _with_borrowed(self, rows: pl.DataFrame, of: Relation, borrowed: list[Assignment]) -> pl.DataFrame:
        read = {column for _, value in borrowed for column in columns_read(value)}
        given = tuple(column for column in of.columns if column in read) or of.columns[:1]
        # The results are put back by position, and DuckDB promises no order for a query without one.
        table = rows.select(*(column.name for column in given), pl.int_range(pl.len()).alias(_POSITION.name))
        query = Project(Scan("given", (*given, _POSITION)), (*borrowed, (_POSITION, _POSITION)))
        results = _from_arrow(self._duckdb.run(query, table.to_arrow()))
        return rows.hstack(results.sort(_POSITION.name).drop(_POSITION.name))


def _decoded(
    file: BinaryIO,
    parts: Sequence[range],
    columns: Sequence[str] | None = None,
    chosen: pa.Array | None = None,
) -> Iterator[pa.Table]:
    try:
        rows = pl.scan_parquet(file, hive_partitioning=False)
        # By position, as Polars would read some names as patterns.
        places = {name: at for at, name in enumerate(rows.collect_schema().names())}
        read = [places[name] for name in columns or places]
        groups = [
            rows.select(pl.nth(read[at : at + _COLUMNS_AT_ONCE]))
            for at in range(0, len(read), _COLUMNS_AT_ONCE)
        ]
        for part in parts:
            decoded = (group.slice(part.start, len(part)).collect() for group in groups)
            found, layout = functools.reduce(pl.DataFrame.hstack, decoded), pl.CompatLevel.newest()
            if chosen is not None:
                found = found.filter(pl.Series(chosen[part.start : part.stop]))
                # In Polars' own layout, a few texts would keep all the others alive.
                layout = layout if 2 * len(found) > len(part) else pl.CompatLevel.oldest()
            yield found.to_arrow(compat_level=layout)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise pa.ArrowInvalid(str(error)) from None


def _from_arrow(table: pa.Table) -> pl.DataFrame:
    return cast(pl.DataFrame, pl.from_arrow(table, rechunk=False))


def _is_fixed_in_size(dtype: pl.DataType) -> bool:
    return dtype == pl.Boolean or dtype.is_numeric() or dtype.is_temporal()


def _is_native(step: Relation) -> bool:
    if isinstance(step, Group):
        return is_count(step)
    whole = step.expressions if isinstance(step, Extend) else ()
    parts = (part for one in step.expressions if one.contains(Window, Subquery) for part in one.walk())
    others = (part for part in parts if isinstance(part, Window | Subquery))
    return isinstance(step, Scan | Extend | Project | Filter | Unnest) and all(
        isinstance(one, Window) and one in whole and can_compute(one) for one in others
    )


def _is_apart(value: Expr) -> bool:
    return isinstance(value, Window) or shortcut_for(value) is not None or _is_borrowed(value)


def _is_borrowed(value: Expr) -> bool:
    if not isinstance(value, Call) or is_rare(value):
        return False
    if value.op == "list_map" and can_lower(value):
        # Polars does not repeat a constant body for each element.
        body = value.args[1]
        return not body.reads_element or any(map(_is_borrowed, body.walk()))
    return not can_lower(value)
