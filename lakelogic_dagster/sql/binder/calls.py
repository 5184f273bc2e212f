"""Function calls, with what may surround them: DISTINCT, ORDER BY, FILTER and OVER."""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from lakelogic_dagster.datatypes import DATE, NULL, TIMESTAMP, Kind, decimal
from lakelogic_dagster.names import suggest
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.binder.scope import Environment, Scope
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.aggregates import Usage
from lakelogic_dagster.sql.functions.nested import UNNEST
from lakelogic_dagster.sql.functions.registry import Function, apply, find
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import (
    Aggregate,
    Call,
    Element,
    Expr,
    Literal,
    SortKey,
    Window,
    WindowFrame,
)
from lakelogic_dagster.sql.ir.relations import columns_read
from lakelogic_dagster.sql.types import calendar, intervals, sort_keys
from lakelogic_dagster.sql.types.coercion import as_condition, as_instant, cast, unify

Bind = Callable[[exp.Expr, Scope], Expr]

_PLAIN = Aggregate(NULL, "")
_CLOCKS = {
    **dict.fromkeys(("now", "current_timestamp", "get_current_timestamp"), TIMESTAMP),
    **dict.fromkeys(("today", "current_date"), DATE),
}
_UNIT_FIRST = ("date_diff", "date_add", "date_sub")
_ORDERED_SETS = {"percentile_cont": "quantile_cont", "percentile_disc": "quantile_disc"}
_MAY_IGNORE_NULLS = ("first", "last", "lag", "lead", "nth_value")
_FARTHEST = 2**31 - 1


def bind_call(tree: exp.Expr, scope: Scope, bind: Bind) -> Expr:
    of_rows = scope.before(Window) if isinstance(tree, exp.Window) else scope.before(Aggregate, Window)
    call = _WrittenCall(tree, of_rows, bind)
    if call.name in _CLOCKS and not call.args:
        now = scope.environment.now
        return Literal(DATE, now.date()) if _CLOCKS[call.name] == DATE else Literal(TIMESTAMP, now)
    function = find(call.name)
    if function.name == "strptime" and len(call.args) == 2 and isinstance(layouts := call.args[1], exp.Array):
        text = bind(call.args[0], scope)
        return apply("coalesce", *(function.apply([text, bind(one, scope)]) for one in layouts.expressions))
    if function.name == UNNEST:
        if not scope.may_unnest:
            raise SqlError(
                f"{call.name}() goes in a select list or in FROM, outside aggregates and other lists."
            )
        scope = replace(scope, may_unnest=False)
    args = _arguments(function, call.args, scope if function.kind == "scalar" else of_rows, bind)
    if function.kind == "scalar":
        if call.over or call.written != _PLAIN:
            raise SqlError(f"{call.name}() is not an aggregate, so it takes no DISTINCT, FILTER or OVER.")
        if function.name in ("greatest", "least") and all(
            one in scope.environment.names.untyped for one in args
        ):
            keyed = [scope.environment.sorting(one, sort_keys.with_key) for one in args]
            return sort_keys.without_key(function.apply(keyed))
        return function.apply(args)
    if function.kind == "window" and not call.over:
        raise SqlError(f"{call.name}() needs OVER ( ).")
    inside = [*args, *call.written.children, *(call.over.children if call.over else ())]
    if any(value.contains(Window) or (not call.over and value.contains(Aggregate)) for value in inside):
        raise SqlError(
            f"{call.name}() cannot hold another aggregate or window. Compute that in a WITH first."
        )
    if call.written.ignore_nulls and not (call.over and function.name in _MAY_IGNORE_NULLS):
        raise SqlError(
            f"IGNORE NULLS does not go with this {call.name}(). Use FILTER (WHERE ... IS NOT NULL)."
        )
    if function.kind == "window" and call.written.but(ignore_nulls=False) != _PLAIN:
        raise SqlError(f"{call.name}() takes no DISTINCT, FILTER or ORDER BY inside its brackets.")
    if call.written.distinct and any(key.value != args[0] for key in call.written.order):
        raise SqlError(f"with DISTINCT, {call.name}() can only be ordered by its own argument.")
    return _as_spelled(function, args, Usage(call.written, call.over, scope.tie_breakers), scope.environment)


def _as_spelled(function: Function, args: list[Expr], usage: Usage, environment: Environment) -> Expr:
    """The call, with any untyped column that it sorts by ordered as what it spells."""
    if not usage.written.distinct:
        usage = usage.with_clauses(order=environment.as_spelled(usage.written.order))
    if usage.over:
        usage = replace(usage, over=usage.over.but(order=environment.as_spelled(usage.over.order)))
    if function.name in ("min", "max") and args[0] in environment.names.untyped:
        return sort_keys.without_key(
            function.apply([environment.sorting(args[0], sort_keys.with_key)], usage)
        )
    if function.name in ("arg_min", "arg_max"):
        args = [args[0], environment.sorting(args[1])]
    return function.apply(args, usage)


def _arguments(function: Function, written: list[exp.Expr], scope: Scope, bind: Bind) -> list[Expr]:
    args: list[Expr] = []
    for parameter, tree in zip(function.parameters(len(written)), written, strict=True):
        if parameter == "lambda":
            if not (isinstance(tree, exp.Lambda) and len(tree.expressions) == 1):
                raise SqlError(f"{function.name}() takes a lambda of one element, such as x -> x > 0.")
            args.append(bind_lambda(tree.expressions[0].name, tree.this, args[0], scope, bind))
        elif not args and len(written) == 3 and function.name in _UNIT_FIRST and isinstance(tree, exp.Column):
            args.append(ops.lit(tree.name))
        elif isinstance(tree, exp.PropertyEQ) and function.name == "struct_pack":
            args += [ops.lit(tree.name), bind(tree.expression, scope)]
        else:
            args.append(bind(tree, scope))
    return args


def bind_lambda(name: str, body: exp.Expr, values: Expr, scope: Scope, bind: Bind) -> Expr:
    """The body, with `name` as the current element of `values`."""
    variable = scope.environment.names.column(values.type.element if values.type.kind is Kind.LIST else NULL)

    def with_element(part: Expr) -> Expr:
        if variable not in columns_read(part):
            return part
        if part == variable:
            return Element(variable.type)
        if not isinstance(part, Call) or (part.op == "list_map" and variable in columns_read(part.args[1])):
            raise SqlError(
                f"'{name}' cannot be used in an aggregate, a subquery or a walk over another list."
            )
        return part.map(with_element)

    inside = replace(scope, outer=scope, sources=[], visible=[(name, variable)], aliases={}, may_unnest=False)
    return with_element(bind(body, inside))


def sort_key(tree: exp.Expr, value: Expr) -> SortKey:
    return SortKey(unify([value])[0], bool(tree.args.get("desc")), bool(tree.args.get("nulls_first")))


class _WrittenCall:
    """A call with its modifiers peeled off."""

    def __init__(self, tree: exp.Expr, scope: Scope, bind: Bind) -> None:
        self._scope, self._bind = scope, bind
        self.written, self.over = _PLAIN, None
        within = None
        while not isinstance(tree, exp.Anonymous):
            if isinstance(tree, exp.Window):
                self.over = self._window(tree)
            elif isinstance(tree, exp.Filter):
                self.written = self.written.but(where=as_condition(bind(tree.expression.this, scope)))
            elif isinstance(tree, exp.IgnoreNulls):
                self.written = self.written.but(ignore_nulls=True)
            elif isinstance(tree, exp.WithinGroup):
                within = tree.expression
            elif not isinstance(tree, exp.RespectNulls):
                raise parser.unsupported(tree)
            tree = tree.this
        self.name = tree.name.lower()
        self.args = [inner for argument in tree.expressions for inner in self._unwrapped(argument)]
        if within and self.name in _ORDERED_SETS and not within.expressions[0].args.get("desc"):
            self.name, self.args = _ORDERED_SETS[self.name], [within.expressions[0].this, *self.args]
        elif within and self.name == "mode" and not self.args and len(within.expressions) == 1:
            parser.allow_only(within.expressions[0], "this", "nulls_first")
            self.args = [within.expressions[0].this]
        elif within:
            self.written = self.written.but(order=self._order(within))

    def _unwrapped(self, argument: exp.Expr) -> list[exp.Expr]:
        if isinstance(argument, exp.Star) and self.name == "count":
            return []
        if isinstance(argument, exp.Distinct):
            self.written = self.written.but(distinct=True)
            (first, *_) = listed = list(argument.expressions)
            is_row = self.name == "count" and isinstance(first, exp.Tuple)
            return (
                [exp.Anonymous(this="json_array", expressions=first.copy().expressions)] if is_row else listed
            )
        if isinstance(argument, exp.Order):
            self.written = self.written.but(order=self._order(argument))
        elif isinstance(argument, exp.IgnoreNulls):
            self.written = self.written.but(ignore_nulls=True)
        elif not isinstance(argument, exp.RespectNulls):
            return [argument]
        return self._unwrapped(argument.this)

    def _order(self, order: exp.Expr | None) -> tuple[SortKey, ...]:
        keys = order.expressions if order else []
        return tuple(sort_key(key, self._bind(key.this, self._scope)) for key in keys)

    def _window(self, tree: exp.Window) -> Window:
        clauses = {name: value for name, value in tree.args.items() if value}
        unseen = dict(self._scope.windows)
        while base := clauses.pop("alias", None):
            if base.name.lower() not in unseen:
                raise SqlError(f"unknown window '{base.name}'.{suggest(base.name, unseen)}")
            inherited = unseen.pop(base.name.lower()).args
            clauses = {**{name: value for name, value in inherited.items() if value}, **clauses}
        partition = tuple(unify([self._bind(key, self._scope)])[0] for key in clauses.get("partition_by", []))
        window = Window(NULL, _PLAIN, partition, self._order(clauses.get("order")))
        return self._framed(window, clauses["spec"]) if "spec" in clauses else window

    def _framed(self, window: Window, spec: exp.WindowSpec) -> Window:
        parser.allow_only(spec, "kind", "start", "start_side", "end", "end_side")
        kind = spec.args["kind"].upper()
        (start, start_is_time), (end, end_is_time) = (self._bound(spec, name) for name in ("start", "end"))
        in_time = start_is_time or end_is_time
        if kind not in ("ROWS", "RANGE") or (kind == "ROWS" and in_time):
            raise SqlError("a window's frame is a number of ROWS, or a RANGE.")
        if start is not None and end is not None and start > end:
            raise SqlError("the window's frame ends before it starts.")
        if kind == "RANGE" and (start or end):
            if len(window.order) != 1 or (start and end and start_is_time != end_is_time):
                raise SqlError("a RANGE needs one value to ORDER BY, and bounds of one kind.")
            window = window.but(order=(window.order[0].but(value=_measure(window.order[0].value, in_time)),))
        return window.but(frame=WindowFrame(kind == "ROWS", start, end))

    def _bound(self, spec: exp.WindowSpec, name: str) -> tuple[int | None, bool]:
        """An offset from the current row, and whether it is in microseconds."""
        bound = spec.args.get(name) or "CURRENT ROW"
        sign = -1 if str(spec.args.get(f"{name}_side")).upper() == "PRECEDING" else 1
        if isinstance(bound, str):
            if bound.upper() == "UNBOUNDED" and (sign < 0) != (name == "start"):
                raise SqlError("the window's frame ends before it starts.")
            return None if bound.upper() == "UNBOUNDED" else 0, False
        if isinstance(bound, exp.Literal) and bound.name.isdigit() and int(bound.name) <= _FARTHEST:
            return sign * int(bound.name), False
        if isinstance(bound, exp.Interval):
            months, micros = intervals.constant(self._bind(bound, self._scope))
            if not months and 0 <= micros <= calendar.MAX_DAYS * calendar.DAY:
                return sign * micros, True
        raise SqlError(
            f"a window's bounds are whole numbers or intervals without months, not '{parser.shown(bound)}'."
        )


def _measure(value: Expr, in_time: bool) -> Expr:
    """What a RANGE is measured on: a number that its bounds cannot make overflow."""
    if in_time:
        return calendar.micros(as_instant(value))
    if value.type == DATE:
        return calendar.days(value)
    if value.type.kind not in (Kind.INTEGER, Kind.NULL):
        raise SqlError(
            "a RANGE of numbers is over an integer or a date, and one of intervals over an instant."
        )
    return cast(value, decimal(20, 0))
