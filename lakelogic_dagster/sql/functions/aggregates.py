"""Aggregates. Each may also be used over a window."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import BOOLEAN, FLOAT, INT64, TEXT, DataType
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions import safe_sums
from lakelogic_dagster.sql.functions.nested import item
from lakelogic_dagster.sql.functions.registry import Topic, apply
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Aggregate, Call, Expr, SortKey, Window, WindowFrame
from lakelogic_dagster.sql.types.coercion import cast
from lakelogic_dagster.sql.types.to_text import json_array

function = Topic("Aggregates", "aggregate")

GROUPING = "grouping"
# Inside an aggregate, a figure of the row's group. It becomes a window once the group's keys are known.
_OF_GROUP = "of_group"
# Squares of larger values overflow, which DuckDB answers by raising.
_LARGEST_FOR_SPREAD = 1e140


@dataclass(frozen=True)
class Usage:
    """How a call is written: DISTINCT, FILTER, ORDER BY and OVER."""

    written: Aggregate
    over: Window | None
    # Keys that put the rows in one order on every engine.
    tie_breakers: tuple[SortKey, ...]

    def of(self, op: str, datatype: DataType, *args: Expr | str | float, ordered: bool = False) -> Expr:
        """`ordered` says that the result depends on the order of the rows."""
        call = self.written.but(type=datatype, op=op, args=tuple(map(ops.lit, args)))
        if call.distinct and ordered and (self.over or call.args[0].type.is_nested):
            raise SqlError("with DISTINCT, this function takes neither OVER nor lists or structs.")
        if self.over is None:
            last = (SortKey(call.args[0]),) if call.distinct else self.tie_breakers
            return call.but(order=tuple(dict.fromkeys((*call.order, *last))) if ordered else ())
        if call.order:
            raise SqlError("a window takes its ORDER BY inside OVER ( ), not inside the function.")
        window = self.over.but(type=datatype, function=call)
        if ordered or (window.frame and window.frame.by_rows):
            return window.but(order=(*window.order, *self.tie_breakers))
        return window

    def of_rows_in_order(self, op: str, datatype: DataType, *args: Expr | str) -> Expr:
        """For a function that collects its frame. Settling ties must not take rows that tie out of that."""
        if self.over and self.written.where and op in ("first", "last"):
            # DuckDB has no FILTER for these. Rows to skip become NULL, and a struct tells other NULLs apart.
            value = ops.lit(args[0])
            kept = ops.all_of(
                self.written.where, ops.not_null(value) if self.written.ignore_nulls else ops.TRUE
            )
            boxed = ops.when(kept, ops.make_struct({"value": value}))
            skipping = self.with_clauses(where=None, ignore_nulls=True)
            return ops.member(skipping.of_rows_in_order(op, boxed.type, boxed), "value")
        result = self.of(op, datatype, *args, ordered=True)
        if not (isinstance(result, Window) and self.over) or (result.frame and result.frame.by_rows):
            return result
        frame = result.frame or WindowFrame(by_rows=False, start=None, end=0)
        if frame.start or frame.end:
            raise SqlError(
                "a function that depends on the order of rows takes a frame of ROWS, not of RANGE."
            )
        peers = (*self.over.partition, *(key.value for key in self.over.order))
        whole = WindowFrame(by_rows=True, start=None, end=None)
        if frame.start == frame.end or not self.over.order:
            return result.but(partition=peers if frame.start == 0 else self.over.partition, frame=whole)
        running = result.but(frame=frame.but(by_rows=True))
        outermost = Aggregate(datatype, "last" if frame.end == 0 else "first", (running,))
        return Window(datatype, outermost, peers, self.tie_breakers, whole)

    def of_group(self, op: str, datatype: DataType, value: Expr, *alike: Expr) -> Expr:
        """For each row, an aggregate over the rows of its group or partition that have its `alike` values."""
        figure = ops.call(_OF_GROUP, datatype, op, value, *alike)
        return within_groups(figure, self.over.partition) if self.over else figure

    def without_frame(self) -> "Usage":
        """For a function that looks at the whole partition, whatever frame a named window brings along."""
        return replace(self, over=self.over and self.over.but(frame=None))

    def only_where(self, condition: Expr) -> "Usage":
        return replace(
            self, written=self.written.but(where=ops.all_of(self.written.where or ops.TRUE, condition))
        )

    def with_clauses(self, **changes: object) -> "Usage":
        return replace(self, written=self.written.but(**changes))


def within_groups(value: Expr, keys: Sequence[Expr]) -> Expr:
    """With each `Usage.of_group` in it as a window over these keys."""
    if not value.contains(_OF_GROUP):
        return value
    if not (isinstance(value, Call) and value.op == _OF_GROUP):
        return value.map(lambda part: within_groups(part, keys))
    _, argument, *alike = value.args
    return Window(value.type, Aggregate(value.type, value.constant(0), (argument,)), (*keys, *alike))


def _orderable(value: Expr) -> Expr:
    if value.type.is_nested:
        raise SqlError(f"values of type {value.type} have no order.")
    return value


@function("count(value?...)", note="Of several values, the rows that have them all.")
def _count(usage: Usage, *values: Expr) -> Expr:
    if len(values) > 1:
        values = (ops.when(ops.all_of(*map(ops.not_null, values)), json_array(values)),)
    return usage.of("count", INT64, *values) if values else usage.of("count_rows", INT64)


function("approx_count_distinct(value)", note="Exact.")(
    lambda usage, value: _count(usage.with_clauses(distinct=True), value)
)
function("grouping(value...)", "grouping_id", note="A bit for each key that ROLLUP or CUBE left out.")(
    lambda _, *keys: Aggregate(INT64, GROUPING, keys)
)


@function("count_if(boolean)", "countif")
def _count_if(usage: Usage, condition: Expr) -> Expr:
    return usage.of("count", INT64, ops.when(condition, ops.TRUE))


@function("sum(number)")
def _sum(usage: Usage, value: Expr) -> Expr:
    return safe_sums.total(
        value, lambda datatype, part: usage.of("sum", datatype, part), distinct=usage.written.distinct
    )


@function("avg(number)", "mean")
def _avg(usage: Usage, value: Expr) -> Expr:
    total = _sum(usage, value if value.type != INT64 else cast(value, dt.decimal(19, 0)))
    return ops.finite(ops.call("divide", FLOAT, cast(total, FLOAT), cast(_count(usage, value), FLOAT)))


def _spread(usage: Usage, op: str, value: Expr) -> Expr:
    small = ops.between(value, -_LARGEST_FOR_SPREAD, _LARGEST_FOR_SPREAD)
    return ops.when(usage.of("all", BOOLEAN, small), ops.finite(usage.of(op, FLOAT, ops.when(small, value))))


@function("corr(float, float)", note="Pearson's. NULL if either value never varies.")
def _corr(usage: Usage, first: Expr, second: Expr) -> Expr:
    """From exact sums, so that no engine's order of adding shows in the last digit."""
    if usage.written.distinct:
        raise SqlError("corr() takes no DISTINCT.")
    counts = ops.all_of(ops.not_null(first), ops.not_null(second), usage.written.where or ops.TRUE)
    usage, pair = usage.with_clauses(where=None), [ops.when(counts, one) for one in (first, second)]
    varies = [ops.test("lt", usage.of("min", FLOAT, one), usage.of("max", FLOAT, one)) for one in pair]
    # Measured from the least value, large numbers that differ little keep their digits when squared.
    x, y = (_float("subtract", one, usage.of_group("min", FLOAT, one)) for one in pair)
    rows = cast(_count(usage, x), FLOAT)

    def moment(one: Expr, other: Expr) -> Expr:
        of_means = _float("divide", _float("multiply", _sum(usage, one), _sum(usage, other)), rows)
        return _float("subtract", _sum(usage, _float("multiply", one, other)), of_means)

    spread = _float("multiply", *(apply("sqrt", moment(one, one)) for one in (x, y)))
    result = ops.finite(_float("divide", moment(x, y), spread))
    bounded = ops.case([(ops.test("gt", result, 1.0), 1.0), (ops.test("lt", result, -1.0), -1.0)], result)
    return ops.when(ops.all_of(*varies), bounded)


def _float(op: str, left: Expr, right: Expr) -> Expr:
    return ops.call(op, FLOAT, left, right)


@function("mode(value)", note="The commonest value that is not NULL, and the least of those on a tie.")
def _mode(usage: Usage, value: Expr) -> Expr:
    over, written = usage.over, usage.written
    if written.distinct or written.order or (over and (over.order or over.frame)):
        raise SqlError("mode() takes no DISTINCT, ORDER BY or frame. Its OVER may have a PARTITION BY.")
    counted = ops.when(written.where or ops.TRUE, _orderable(value))
    rarity = ops.integer("subtract", 0, usage.of_group("count", INT64, counted, counted))
    order, first = (SortKey(rarity), SortKey(counted)), Aggregate(value.type, "first", (counted,))
    if over:
        return over.but(type=value.type, function=first, order=order, frame=WindowFrame(True, None, None))
    return first.but(order=order)


@function("quantile_cont(float, 'float')", "percentile")
def _quantile(usage: Usage, value: Expr, share: float = 0.5) -> Expr:
    if not 0 <= share <= 1:
        raise SqlError("a quantile is from 0 to 1.")
    return ops.finite(usage.of("quantile", FLOAT, value, share))


@function("quantile_disc(value, 'float')", "quantile")
def _quantile_disc(usage: Usage, value: Expr, share: float) -> Expr:
    if usage.over or not 0 <= share <= 1:
        raise SqlError("quantile_disc() takes a share from 0 to 1, and no OVER.")
    counted = usage.only_where(ops.not_null(value))
    ordered = _list(counted.with_clauses(order=(SortKey(_orderable(value)),)), value)
    size = ops.convert(ops.integer("list_length", ordered), FLOAT)
    position = ops.convert(ops.call("ceil", FLOAT, ops.call("multiply", FLOAT, size, share)), INT64)
    return item(ordered, ops.call("greatest", INT64, position, 1))


@function("list(value)", "array_agg")
def _list(usage: Usage, value: Expr) -> Expr:
    return usage.of_rows_in_order("list", dt.list_of(value.type), value)


@function("collect_list(value)", note="`list` without NULL.")
def _collect_list(usage: Usage, value: Expr) -> Expr:
    return _list(usage.only_where(ops.not_null(value)), value)


function("collect_set(value)", note="`list(DISTINCT x)` without NULL.")(
    lambda usage, value: _collect_list(usage.with_clauses(distinct=True), value)
)


@function("string_agg(text, 'text'?)", "listagg", "group_concat")
def _string_agg(usage: Usage, value: Expr, separator: str = ",") -> Expr:
    return usage.of_rows_in_order("string_agg", TEXT, value, separator)


@function("any_value(value)")
def _any_value(usage: Usage, value: Expr) -> Expr:
    return usage.only_where(ops.not_null(value)).of_rows_in_order("first", value.type, value)


def _at_extreme(usage: Usage, value: Expr, by: Expr, *, descending: bool) -> Expr:
    if usage.over:
        raise SqlError("arg_min() and arg_max() cannot take OVER. Use first_value().")
    order = (SortKey(_orderable(by), descending), *usage.written.order)
    return _any_value(usage.only_where(ops.not_null(by)).with_clauses(order=order), value)


function("min(value)")(lambda usage, value: usage.of("min", value.type, _orderable(value)))
function("max(value)")(lambda usage, value: usage.of("max", value.type, _orderable(value)))
function("bool_and(boolean)", "every")(lambda usage, value: usage.of("all", BOOLEAN, value))
function("bool_or(boolean)")(lambda usage, value: usage.of("any", BOOLEAN, value))
function("median(float)")(_quantile)
function("stddev_samp(float)", "stddev")(lambda usage, value: _spread(usage, "stddev_samp", value))
function("stddev_pop(float)")(lambda usage, value: _spread(usage, "stddev_pop", value))
function("var_samp(float)", "variance")(lambda usage, value: _spread(usage, "var_samp", value))
function("var_pop(float)")(lambda usage, value: _spread(usage, "var_pop", value))
function("first(value)", "first_value")(
    lambda usage, value: usage.of_rows_in_order("first", value.type, value)
)
function("last(value)", "last_value")(lambda usage, value: usage.of_rows_in_order("last", value.type, value))
function("arg_max(value, value)", "max_by")(functools.partial(_at_extreme, descending=True))
function("arg_min(value, value)", "min_by")(functools.partial(_at_extreme, descending=False))
