"""From a parsed expression to a typed one. Syntax without an entry here is refused."""

import decimal
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import BOOLEAN, DATE, FLOAT, INT64, NULL, TIMESTAMP, Kind
from lakelogic_dagster.sql.binder import local_times, parser, subqueries
from lakelogic_dagster.sql.binder.calls import bind_call, bind_lambda
from lakelogic_dagster.sql.binder.scope import Scope
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions import apply
from lakelogic_dagster.sql.functions.conditional import choose, compare, is_among, is_missing
from lakelogic_dagster.sql.functions.matching import glob, like
from lakelogic_dagster.sql.functions.nested import holds_for_any, joined, members, subscript
from lakelogic_dagster.sql.functions.numbers import arithmetic, negate
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.ir.relations import Subquery
from lakelogic_dagster.sql.types import intervals
from lakelogic_dagster.sql.types.coercion import as_condition, cast
from lakelogic_dagster.sql.types.narrow_casts import NARROW_CASTS


def bind(tree: exp.Expr, scope: Scope) -> Expr:
    kind = type(tree)
    if kind in _OPERATORS:
        return _OPERATORS[kind](bind(tree.this, scope), bind(tree.expression, scope))
    if kind in _BINDERS:
        return _BINDERS[kind](tree, scope)
    raise parser.unsupported(tree)


def number(written: str) -> Literal:
    text = written.replace("_", "")
    exact = decimal.Decimal(text)
    if text.lstrip("-").isdigit() and -(2**63) <= exact < 2**63:
        return Literal(INT64, int(text))
    whole, _, fraction = text.lstrip("-").partition(".")
    precision = max(len(whole.lstrip("0")), 1) + len(fraction)
    if "e" not in text.lower() and precision <= dt.MAX_PRECISION:
        return Literal(dt.decimal(precision, len(fraction)), exact)
    if abs(float(text)) == float("inf"):
        raise SqlError(f"the number {written} is too large.")
    return Literal(FLOAT, float(text))


def _negative(tree: exp.Neg, scope: Scope) -> Expr:
    inner = tree.this
    is_constant = isinstance(inner, exp.Literal) and not inner.is_string
    return number(f"-{inner.name}") if is_constant else negate(bind(inner, scope))


def _column(tree: exp.Column, scope: Scope) -> Expr:
    if not isinstance(tree.this, exp.Identifier):
        raise parser.unsupported(tree)
    return scope.resolve([part.name for part in tree.parts])


def _dot(tree: exp.Dot, scope: Scope) -> Expr:
    if not isinstance(tree.expression, exp.Identifier):
        raise parser.unsupported(tree)
    return members(bind(tree.this, scope), [tree.expression.name])


def _bracket(tree: exp.Bracket, scope: Scope) -> Expr:
    if len(tree.expressions) != 1:
        raise parser.unsupported(tree)
    if isinstance(part := tree.expressions[0], exp.Slice):
        parser.allow_only(part, "this", "expression")
        ends = (bind(end, scope) if end else ops.lit(n) for end, n in ((part.this, 1), (part.expression, -1)))
        return apply("list_slice", bind(tree.this, scope), *ends)
    return subscript(bind(tree.this, scope), bind(tree.expressions[0], scope))


def _connector(tree: exp.Connector, scope: Scope) -> Expr:
    conditions = [as_condition(bind(part, scope)) for part in tree.flatten(unnest=False)]
    return ops.all_of(*conditions) if isinstance(tree, exp.And) else ops.any_of(*conditions)


def _negated_if(tree: exp.Expr, condition: Expr) -> Expr:
    return ops.not_(condition) if tree.args.get("negate") else condition


def _is(tree: exp.Is, scope: Scope) -> Expr:
    if not isinstance(tree.expression, exp.Null | exp.Boolean):
        raise parser.unsupported(tree)
    value, wanted = bind(tree.this, scope), bind(tree.expression, scope)
    if wanted.type == NULL:
        return _negated_if(tree, is_missing(value))
    return _negated_if(tree, compare("same", as_condition(value), wanted))


def _between(tree: exp.Between, scope: Scope) -> Expr:
    parser.allow_only(tree, "this", "low", "high")
    value, low, high = scope.environment.compared(
        *(bind(tree.args[part], scope) for part in ("this", "low", "high"))
    )
    return ops.all_of(compare("ge", value, low), compare("le", value, high))


def _in(tree: exp.In, scope: Scope) -> Expr:
    if tree.args.get("field"):
        return apply("contains", bind(tree.args["field"], scope), bind(tree.this, scope))
    parser.allow_only(tree, "this", "expressions", "query")
    if query := tree.args.get("query"):
        values = [bind(part, scope) for part in _listed(tree.this)]
        return subqueries.is_in(values, scope.bind_subquery(query, scope), scope.environment.names)
    if isinstance(tree.this, exp.Tuple):
        return ops.any_of(*(_tuples_equal(tree.this, other, scope) for other in tree.expressions))
    return is_among(bind(tree.this, scope), [bind(choice, scope) for choice in tree.expressions])


def _listed(tree: exp.Expr) -> list[exp.Expr]:
    return list(tree.expressions) if isinstance(tree, exp.Tuple) else [tree]


def _comparison(tree: exp.Binary, scope: Scope) -> Expr:
    op, other = _COMPARISONS[type(tree)], tree.expression
    if isinstance(tree.this, exp.Tuple) and op in ("eq", "ne"):
        equal = _tuples_equal(tree.this, other, scope)
        return equal if op == "eq" else ops.not_(equal)
    value = bind(tree.this, scope)
    if isinstance(other, exp.Anonymous) and other.name.lower() == "all" and len(other.expressions) == 1:
        other = exp.All(this=other.expressions[0].copy())
    if not isinstance(other, exp.Any | exp.All):
        sides = (value, bind(other, scope))
        return compare(op, *(sides if op in ("eq", "ne") else scope.environment.compared(*sides)))
    # It holds for all if its opposite holds for none.
    op = _OPPOSITES[op] if isinstance(other, exp.All) else op
    if isinstance(other.this, exp.Query):
        table = scope.bind_subquery(other.this, scope)
        found = subqueries.holds_for_any(op, value, table, scope.environment.names)
    elif (values := bind(other.this, scope)).type == NULL:
        found = ops.unknown(BOOLEAN, value, values)
    elif values.type.kind is Kind.LIST:
        found = holds_for_any(values, compare(op, value, ops.element_of(values)))
    else:
        raise SqlError(f"ANY and ALL take a subquery or a list, not a value of type {values.type}.")
    return ops.not_(found) if isinstance(other, exp.All) else found


def _tuples_equal(left: exp.Tuple, right: exp.Expr, scope: Scope) -> Expr:
    if not isinstance(right, exp.Tuple) or len(left.expressions) != len(right.expressions):
        raise SqlError(f"'{parser.shown(right)}' does not have as many values as '{parser.shown(left)}'.")
    pairs = zip(left.expressions, right.expressions, strict=True)
    return ops.all_of(*(compare("eq", bind(one, scope), bind(other, scope)) for one, other in pairs))


def _like(tree: exp.Expr, scope: Scope) -> Expr:
    escape = ""
    if isinstance(tree, exp.Escape):
        escape, tree = tree.expression.name, tree.this
    if not isinstance(tree, exp.Like | exp.ILike):
        raise parser.unsupported(tree)
    value, written = bind(tree.this, scope), tree.expression
    patterns = [written]
    if isinstance(written, exp.Any | exp.All):
        inner = written.this.unnest()
        if not isinstance(inner, exp.Array | exp.Tuple | exp.Literal):
            raise SqlError("LIKE ANY and LIKE ALL take patterns that are written out, as in ('a%', 'b%').")
        patterns = inner.expressions if isinstance(inner, exp.Array) else _listed(inner)
    ignore_case = isinstance(tree, exp.ILike)
    each = [
        _negated_if(tree, like(value, bind(one, scope), escape, ignore_case=ignore_case)) for one in patterns
    ]
    return ops.any_of(*each) if isinstance(written, exp.Any) else ops.all_of(*each)


def _case(tree: exp.Case | exp.If, scope: Scope) -> Expr:
    is_case = isinstance(tree, exp.Case)
    subject = bind(tree.this, scope) if is_case and tree.this else None
    branches = []
    for branch in tree.args["ifs"] if is_case else [tree]:
        condition = bind(branch.this, scope)
        matched = compare("eq", subject, condition) if subject else condition
        branches.append((matched, bind(branch.args["true"], scope)))
    otherwise = tree.args.get("default" if is_case else "false")
    return choose(branches, bind(otherwise, scope) if otherwise else None)


def _cast(tree: exp.Cast, scope: Scope) -> Expr:
    parser.allow_only(tree, "this", "to", "safe", "requires_string")
    if tree.args["to"].this is exp.DType.INTERVAL:
        return intervals.as_interval(bind(tree.this, scope))
    if narrow := NARROW_CASTS.get(getattr(tree.args["to"].this, "name", "")):
        return narrow(bind(tree.this, scope))
    value, target = bind(tree.this, scope), parser.datatype(tree.args["to"])
    # A constant that can never be read is a slip of the author's, unless TRY_CAST asks for NULL.
    is_plain_constant = isinstance(value, Literal) and not isinstance(tree, exp.TryCast)
    return cast(value, target, written=not is_plain_constant)


def _interval(tree: exp.Interval, scope: Scope) -> Expr:
    unit = tree.args.get("unit")
    if isinstance(unit, exp.IntervalSpan):
        raise parser.unsupported(tree)
    if isinstance(tree.this, exp.Literal):
        return intervals.parse(f"{tree.this.name} {unit.name if unit else ''}".strip())
    amount = bind(tree.this, scope)
    return intervals.of(amount, unit.name) if unit else intervals.as_interval(amount)


def _call(tree: exp.Expr, scope: Scope) -> Expr:
    if conversion := local_times.conversion_in(tree):
        return local_times.at_time_zone(*conversion, scope, bind)
    return bind_call(tree, scope, bind)


def _array(tree: exp.Array, scope: Scope) -> Expr:
    if not (len(tree.expressions) == 1 and isinstance(each := tree.expressions[0], exp.Comprehension)):
        return apply("list_value", *(bind(item, scope) for item in tree.expressions))
    parser.allow_only(each, "this", "expression", "iterator", "condition")
    values = bind(each.args["iterator"], scope)
    for name, body in (("list_filter", each.args.get("condition")), ("list_transform", each.this)):
        if body:
            values = apply(name, values, bind_lambda(each.expression.name, body, values, scope, bind))
    return values


def _map_literal(tree: exp.ToMap, scope: Scope) -> Expr:
    if isinstance(tree.this, exp.Bracket):
        # sqlglot takes a subscript for a part of the literal.
        return _bracket(
            exp.Bracket(this=exp.ToMap(this=tree.this.this.copy()), expressions=tree.this.copy().expressions),
            scope,
        )
    if not isinstance(tree.this, exp.Struct) or not all(
        isinstance(pair, exp.PropertyEQ) for pair in tree.this.expressions
    ):
        raise parser.unsupported(tree)
    sides = (
        [bind(pair.args[side], scope) for pair in tree.this.expressions] for side in ("this", "expression")
    )
    return apply("map", *(apply("list_value", *side) for side in sides))


def _trim(tree: exp.Trim, scope: Scope) -> Expr:
    name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(tree.args.get("position") or "", "trim")
    return _with_parts(name, "this", "expression")(tree, scope)


def _with_parts(name: str, *parts: str) -> Callable[[exp.Expr, Scope], Expr]:
    """For a function that has syntax of its own."""

    def binder(tree: exp.Expr, scope: Scope) -> Expr:
        return apply(name, *(bind(tree.args[part], scope) for part in parts if tree.args.get(part)))

    return binder


def _json_operator(name: str) -> Callable[[Expr, Expr], Expr]:
    def operator(value: Expr, path: Expr) -> Expr:
        is_index = isinstance(path, Literal) and path.type == INT64
        return apply(name, value, ops.lit(f"$[{path.value}]") if is_index else path)  # type: ignore[attr-defined]

    return operator


def _operator(build: Callable[[str, Expr, Expr], Expr], op: str) -> Callable[[Expr, Expr], Expr]:
    return lambda left, right: build(op, left, right)


_COMPARISONS: dict[type, str] = {
    exp.EQ: "eq",
    exp.NEQ: "ne",
    exp.LT: "lt",
    exp.LTE: "le",
    exp.GT: "gt",
    exp.GTE: "ge",
}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_ARITHMETIC = {
    exp.Add: "add",
    exp.Sub: "subtract",
    exp.Mul: "multiply",
    exp.Div: "divide",
    exp.IntDiv: "quotient",
    exp.Mod: "remainder",
}
_OPERATORS: dict[type, Callable[[Expr, Expr], Expr]] = {
    **{kind: _operator(arithmetic, op) for kind, op in _ARITHMETIC.items()},
    exp.NullSafeEQ: _operator(compare, "same"),
    # `<=>` means what it does in Spark and MySQL.
    exp.CosineDistance: _operator(compare, "same"),
    exp.Glob: glob,
    exp.StartsWith: _operator(apply, "starts_with"),
    exp.NullSafeNEQ: lambda left, right: ops.not_(compare("same", left, right)),
    exp.Pow: _operator(apply, "power"),
    exp.DPipe: joined,
    exp.RegexpLike: _operator(apply, "regexp_matches"),
    exp.RegexpILike: lambda value, pattern: apply("regexp_matches", value, pattern, ops.lit("i")),
    exp.RegexpFullMatch: _operator(apply, "regexp_full_match"),
    exp.JSONExtract: _json_operator("json_extract"),
    exp.JSONExtractScalar: _json_operator("json_extract_string"),
}
_BINDERS: dict[type, Callable[[Any, Scope], Expr]] = {
    exp.Literal: lambda tree, _: ops.lit(tree.name) if tree.is_string else number(tree.name),
    # sqlglot's name for E'...', whose escapes it has read.
    exp.ByteString: lambda tree, _: ops.lit(tree.name),
    exp.Boolean: lambda tree, _: ops.lit(bool(tree.this)),
    exp.Null: lambda _, __: ops.null(NULL),
    exp.CurrentDate: lambda _, scope: Literal(DATE, scope.environment.now.date()),
    exp.CurrentTimestamp: lambda _, scope: Literal(TIMESTAMP, scope.environment.now),
    exp.Paren: lambda tree, scope: bind(tree.this, scope),
    exp.Not: lambda tree, scope: ops.not_(as_condition(bind(tree.this, scope))),
    exp.Exists: lambda tree, scope: Subquery(
        BOOLEAN, "exists", scope.bind_subquery(tree.this, scope).relation
    ),
    exp.Extract: lambda tree, scope: apply("date_part", ops.lit(tree.name), bind(tree.expression, scope)),
    exp.Array: _array,
    exp.ToMap: _map_literal,
    exp.Map: _with_parts("map", "keys", "values"),
    exp.Struct: lambda tree, scope: bind(
        exp.Anonymous(this="struct_pack", expressions=tree.copy().expressions), scope
    ),
    exp.AtTimeZone: _call,
    **dict.fromkeys(_COMPARISONS, _comparison),
    exp.Substring: _with_parts("substring", "this", "start", "length"),
    exp.StrPosition: _with_parts("strpos", "this", "substr"),
    exp.Column: _column,
    exp.Dot: _dot,
    exp.Bracket: _bracket,
    exp.Neg: _negative,
    exp.Is: _is,
    exp.Between: _between,
    exp.In: _in,
    exp.Subquery: lambda tree, scope: subqueries.scalar(
        scope.bind_subquery(tree, scope), scope.environment.names
    ),
    exp.Interval: _interval,
    exp.Trim: _trim,
    **dict.fromkeys((exp.And, exp.Or), _connector),
    **dict.fromkeys((exp.Like, exp.ILike, exp.Escape), _like),
    **dict.fromkeys((exp.Case, exp.If), _case),
    **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
    **dict.fromkeys(
        (exp.Anonymous, exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup),
        _call,
    ),
}
