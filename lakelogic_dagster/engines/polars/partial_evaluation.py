"""Values that are quicker to compute on only some of a piece's rows, and then to put in their places."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

import polars as pl

from lakelogic_dagster.datatypes import Kind
from lakelogic_dagster.engines.polars import timestamps
from lakelogic_dagster.engines.polars.lowerings import polars_type
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr
from lakelogic_dagster.sql.ir.relations import Assignment, Project, Relation, Scan
from lakelogic_dagster.sql.lowering.rewrites import RARE_ARGUMENT, REWRITES, is_rare, on_its_own

_MANY_FLAGS = 6
_PLACE = "place"


class Evaluator(Protocol):
    def lower(self, value: Expr) -> pl.Expr: ...

    def run(self, relation: Relation, piece: pl.DataFrame) -> pl.DataFrame: ...


Shortcut: TypeAlias = Callable[[pl.LazyFrame, Sequence[Assignment], Evaluator], pl.LazyFrame]


def shortcut_for(value: Expr) -> Shortcut | None:
    if is_rare(value):
        return _where_given
    if not isinstance(value, Call) or value.reads_element:
        return None
    if value.op == "json_record":
        return _where_declined
    if value.op == "parse_iso_timestamp" and value.own_columns:
        return _laid_out_as_the_first
    return _once_per_pattern if value.op == "list_present" and _goes_by_flags(value) else None


def _where_given(below: pl.LazyFrame, made: Sequence[Assignment], engine: Evaluator) -> pl.LazyFrame:
    rows = _with(below, {column.name: engine.lower(value.children[0]) for column, value in made})
    results = {}
    for column, value in made:
        given, result = rows[column.name], pl.lit(None, polars_type(column.type))
        if given.null_count() < len(given):
            found = engine.run(on_its_own(value), given.drop_nulls().to_frame(RARE_ARGUMENT))
            result = _in_place(found, pl.col(column.name).is_not_null())
        results[column.name] = result
    return rows.lazy().with_columns(**results)


def _where_declined(below: pl.LazyFrame, made: Sequence[Assignment], engine: Evaluator) -> pl.LazyFrame:
    """The lowering gives NULL for what it declines, and those rows get the operation's definition."""
    rows = _with(below, {column.name: engine.lower(value) for column, value in made})
    results = {}
    for column, value in made:
        if rows[column.name].has_nulls():
            assert isinstance(value, Call)
            query = Project(Scan("given", _read_by(value)), ((column, REWRITES[value.op](value)),))
            is_declined = pl.col(column.name).is_null()
            found = engine.run(query, rows.filter(is_declined))
            results[column.name] = pl.coalesce(column.name, _in_place(found, is_declined))
    return rows.lazy().with_columns(**results)


def _laid_out_as_the_first(
    below: pl.LazyFrame, made: Sequence[Assignment], engine: Evaluator
) -> pl.LazyFrame:
    """Timestamps mostly have one layout, which is quick to parse. The lowering gets those that are left."""
    rows = _with(below, {column.name: engine.lower(value.children[0]) for column, value in made})
    results = []
    for column, _ in made:
        text = rows[column.name]
        first = text.drop_nulls().first()
        results.append(timestamps.parse_like(first if isinstance(first, str) else "", pl.col(column.name)))
    parsed = rows.select(results)
    for name in parsed.columns:
        if parsed[name].null_count() > rows[name].null_count():
            left = pl.when(parsed[name].is_null()).then(rows[name])
            parsed = parsed.with_columns(pl.coalesce(name, timestamps.parse(left)))
    return rows.with_columns(parsed).lazy()


def _once_per_pattern(below: pl.LazyFrame, made: Sequence[Assignment], engine: Evaluator) -> pl.LazyFrame:
    """Rows fail in few different ways, so each list of reasons is made for the first row that has it."""
    rows = below.collect(engine="in-memory")
    given = rows.select(column.name for column in _read_by(*(value for _, value in made)))
    firsts = given.with_row_index(_PLACE).select(_PLACE, first=pl.col(_PLACE).first().over(given.columns))
    first, is_first = firsts["first"], firsts["first"] == firsts[_PLACE]
    found = given.filter(is_first).select(**{column.name: engine.lower(value) for column, value in made})
    return rows.hstack(found[(is_first.cum_sum() - 1).gather(first)]).lazy()


def _goes_by_flags(value: Call) -> bool:
    # Equal values of other kinds can differ, as the two zeros do.
    kinds = [column.type.kind for column in value.own_columns]
    return kinds.count(Kind.BOOLEAN) >= _MANY_FLAGS and set(kinds) <= {Kind.BOOLEAN, Kind.TEXT}


def _with(below: pl.LazyFrame, columns: dict[str, pl.Expr]) -> pl.DataFrame:
    return below.with_columns(**columns).collect(engine="in-memory")


def _read_by(*values: Expr) -> tuple[Column, ...]:
    return tuple(sorted({one for value in values for one in value.own_columns}, key=lambda one: one.name))


def _in_place(found: pl.DataFrame, is_chosen: pl.Expr) -> pl.Expr:
    """The results of the chosen rows, among NULLs for the others."""
    return pl.lit(found.to_series()).gather(pl.when(is_chosen).then(is_chosen.cum_sum().cast(pl.Int64) - 1))
