"""Running a query of single rows so that DuckDB computes the new columns and nothing else.

Carrying a column through DuckDB copies it twice, which costs more than most rules do. So the columns that a
query only keeps stay in Arrow, and are filtered and counted there.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.arrow_types import to_arrow
from lakelogic_dagster.datatypes import BOOLEAN, INT64
from lakelogic_dagster.engines.duckdb import arrow_ops
from lakelogic_dagster.engines.duckdb.dialect import WRITER
from lakelogic_dagster.engines.local import is_count
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr
from lakelogic_dagster.sql.ir.relations import (
    Assignment,
    Extend,
    Filter,
    Group,
    Project,
    Relation,
    Scan,
    columns_read,
)
from lakelogic_dagster.sql.lowering.prepare import prepared
from lakelogic_dagster.sql.lowering.rewrites import RARE_ARGUMENT, is_rare, on_its_own

GIVEN = "given"
_POSITION = Column(INT64, "position")

# Runs SQL over one table, named `GIVEN`.
Query: TypeAlias = Callable[[str, pa.Table], pa.Table]
_Step: TypeAlias = Callable[[Query, pa.Table], pa.Table]


def can_run(relation: Relation) -> bool:
    return all(
        (isinstance(step, Scan | Extend | Project | Filter) or is_count(step))
        and not step.looks_at_other_rows
        for step in relation.walk()
    )


class Program:
    """It is put together from the last step back, so that each knows which columns are still needed."""

    def __init__(self, relation: Relation) -> None:
        self._columns = [column.name for column in relation.columns]
        self._steps: list[_Step] = []
        self._needed = set(relation.columns)
        self._layers: list[Sequence[Assignment]] = []
        self._numbers = itertools.count()
        step = prepared(relation, WRITER.lowerings, is_rare)
        while not isinstance(step, Scan):
            self._add(step)
            step = step.inputs[0]
        self._compute()

    def __call__(self, query: Query, rows: pa.Table) -> pa.Table:
        for step in reversed(self._steps):
            rows = step(query, rows)
        return rows.select(self._columns)

    def _add(self, step: Relation) -> None:
        if isinstance(step, Group):
            self._compute()
            flags = {column: call.args[0] for column, call in step.aggregates if call.args}
            names = {flag: _named(flag, f"flag_{column.name}") for column, flag in flags.items()}
            counted = {one.name: names[flags[one]].name if one in flags else None for one in step.columns}
            self._steps.append(functools.partial(_counted, counted))
            self._needed = set(names.values())
            self._layers.append([(column, flag) for flag, column in names.items()])
        elif isinstance(step, Filter):
            self._compute()
            flag = _named(step.condition, f"flag_{len(self._steps)}")
            kept = [column.name for column in self._needed] or [flag.name]
            self._steps.append(lambda _, rows: rows.select(kept).filter(rows[flag.name]))
            self._needed.add(flag)
            self._layers.append([(flag, step.condition)])
        else:
            layer = list(step.assignments)
            if any(is_rare(value) for _, value in layer):
                self._compute()
            for at, (column, value) in enumerate(layer):
                if is_rare(value) and column in self._needed:
                    argument = Column(value.children[0].type, f"argument_{column.name}")
                    self._steps.append(functools.partial(_with_rare, column, argument, value))
                    self._needed = self._needed - {column} | {argument}
                    layer[at] = (argument, value.children[0])
            self._layers.append(layer)

    def _compute(self) -> None:
        """The layers since the last step that needs their results: one query, and the plumbing after it."""
        after: list[Assignment] = []
        layers: list[list[Assignment]] = []
        # What the query must give, and what is read within it.
        given, inner = set(self._needed), set[Column]()
        for layer in self._layers:
            queried: list[Assignment] = []
            for column, value in layer:
                if value == column or not (column in given or column in inner):
                    continue
                if column in inner or not arrow_ops.is_plumbing(value):
                    queried.append((column, value))
                else:
                    after.append((column, self._around_query(value, queried)))
                    given.remove(column)
                    given.update(columns_read(after[-1][1]))
            inner.update(*(columns_read(value) for _, value in queried))
            layers += [queried] if queried else []
        made = {column for layer in layers for column, _ in layer}
        self._layers, self._needed = [], (given | inner) - made
        if after:
            self._steps.append(lambda _, rows: arrow_ops.extended(after[::-1], rows))
        if layers:
            self._steps.append(_query_step(layers[::-1], inner - made, given & made))

    def _around_query(self, value: Expr, queried: list[Assignment]) -> Expr:
        """The plumbing at the top of a value. What is below it is added to the query."""
        if not arrow_ops.is_plumbing(value):
            queried.append((Column(value.type, f"operand_{next(self._numbers)}"), value))
            return queried[-1][0]
        if not isinstance(value, Call):
            return value
        operands = [self._around_query(operand, queried) for operand in arrow_ops.operands(value)]
        return value.but(args=(*operands, *value.args[len(operands) :]))


def _query_step(layers: Sequence[Sequence[Assignment]], read: set[Column], outputs: set[Column]) -> _Step:
    by_name = operator.attrgetter("name")
    relation: Relation = Scan(GIVEN, (*sorted(read, key=by_name), _POSITION))
    for layer in layers:
        relation = Extend(relation, tuple(layer))
    kept = tuple((column, column) for column in (*sorted(outputs, key=by_name), _POSITION))
    return functools.partial(_computed, WRITER.select(Project(relation, kept)), list(map(by_name, read)))


def _named(flag: Expr, name: str) -> Column:
    return flag if isinstance(flag, Column) else Column(BOOLEAN, name)


def _counted(flags: dict[str, str | None], _: Query, rows: pa.Table) -> pa.Table:
    counts = {name: pc.sum(rows[flag]).as_py() or 0 if flag else len(rows) for name, flag in flags.items()}
    return pa.table({name: pa.array([count], pa.int64()) for name, count in counts.items()})


def _computed(sql: str, read: list[str], query: Query, rows: pa.Table) -> pa.Table:
    positions = pa.chunked_array([pa.arange(0, rows.num_rows)])
    made = query(sql, pa.table({**{name: rows[name] for name in read}, _POSITION.name: positions}))
    # DuckDB promises no order for a query without one, though it nearly always keeps it.
    if not made[_POSITION.name].equals(positions):
        made = made.sort_by(_POSITION.name)
    columns = zip([*rows.column_names, *made.column_names[:-1]], [*rows.columns, *made.columns], strict=False)
    return pa.table(dict(columns))


@functools.lru_cache(maxsize=256)
def _rare_program(relation: Relation) -> Program:
    return Program(relation)


def _with_rare(column: Column, argument: Column, rare: Expr, query: Query, rows: pa.Table) -> pa.Table:
    given = rows[argument.name]
    if given.null_count == len(given):
        return rows.append_column(column.name, pa.nulls(len(given), to_arrow(column.type)))
    found = _rare_program(on_its_own(rare))(query, pa.table({RARE_ARGUMENT: given.drop_null()}))[0]
    is_there = given.is_valid()
    places = pc.if_else(is_there, pc.subtract(pc.cumulative_sum(is_there.cast(pa.int64())), 1), None)
    return rows.append_column(column.name, found.take(places))
