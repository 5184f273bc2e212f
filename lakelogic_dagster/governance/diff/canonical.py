"""One spelling for SQL that differs only in its layout, letter case, brackets or the order of equals."""

import re
from collections.abc import Hashable, Mapping
from decimal import Decimal

from sqlglot import exp

from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions import FUNCTIONS

_MIRRORED: dict[type, type] = {exp.GT: exp.LT, exp.GTE: exp.LTE}
_SYMMETRIC = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ)
_SIGNS: dict[type, str] = {exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}


def canonical(sql: str) -> Hashable:
    try:
        return _form(parser.parse(sql))
    except SqlError:
        return " ".join(sql.split())


def measure_and_bounds(sql: str) -> tuple[Hashable, tuple[tuple[str, Decimal], ...]]:
    """Of a dataset rule: `SELECT count(*) > 9 FROM source` measures `count(*)`, and has a bound."""
    tree = parser.parse(sql).copy()
    if not isinstance(tree, exp.Query):
        tree = exp.Select(expressions=[tree]).from_("source")
    ends: list[tuple[str, exp.Expr]] = []
    if isinstance(tree, exp.Select) and len(tree.expressions) == 1:
        value = tree.expressions[0].unalias().unnest()
        if type(value) in _SIGNS:
            ends = [(_SIGNS[type(value)], value.expression)]
        elif isinstance(value, exp.Between) and not value.args.get("symmetric"):
            ends = [(">=", value.args["low"]), ("<=", value.args["high"])]
        elif isinstance(value, exp.EQ):
            ends = [(">=", value.expression), ("<=", value.expression)]
        ends = ends if all(end.is_number for _, end in ends) else []
        tree.set("expressions", [value.this if ends else value])
    return _form(tree), tuple((sign, Decimal(end.sql())) for sign, end in ends)


def held_to_numbers(sql: str) -> list[str]:
    """The columns that are compared with a number."""
    tests = parser.parse(sql).find_all(exp.Between, exp.In, *_SIGNS, *_SYMMETRIC)
    sides = ([one.unnest() for one in test.iter_expressions()] for test in tests)
    numeric = (some for some in sides if any(one.is_number for one in some))
    return [one.name for some in numeric for one in some if isinstance(one, exp.Column)]


def with_names(sql: str, renamed: Mapping[str, str]) -> str:
    """The same SQL over renamed columns."""
    if not renamed:
        return sql
    named = [one.this for one in parser.parse(sql).find_all(exp.Column) if "start" in one.this.meta]
    for name in sorted(named, key=lambda one: -one.meta["start"]):
        for old in matches(name.name, renamed)[:1]:
            sql = sql[: name.meta["start"]] + parser.quoted_name(renamed[old]) + sql[name.meta["end"] + 1 :]
    return sql


def _form(tree: object) -> Hashable:
    match tree:
        case list():
            return tuple(map(_form, tree))
        case exp.Paren():
            return _form(tree.this)
        case exp.Identifier():
            return squeezed_key(tree.name)
        case exp.Literal():
            return ("text" if tree.is_string else "number", tree.name)
        case exp.DataType():
            try:
                return parser.datatype(tree)
            except SqlError:
                return tree.sql()
        case exp.Connector():
            return (tree.key, frozenset(map(_form, _operands(tree))))
        case exp.Like() | exp.ILike() if tree.args.get("negate"):
            return _form(exp.Not(this=type(tree)(this=tree.this.copy(), expression=tree.expression.copy())))
        case exp.In() | exp.Group() if tree.expressions and len(_given(tree)) <= 1 + isinstance(tree, exp.In):
            return (tree.key, _form(tree.this), frozenset(map(_form, tree.expressions)))
        case exp.Anonymous():
            known = FUNCTIONS.get(tree.name.lower())
            return (known.name if known else tree.name.lower(), _form(tree.expressions))
        case exp.Binary() if isinstance(tree, _SYMMETRIC):
            return (tree.key, frozenset([_form(tree.left), _form(tree.right)]))
        case exp.Binary() if type(tree) in _MIRRORED:
            return _form(_MIRRORED[type(tree)](this=tree.right.copy(), expression=tree.left.copy()))
        case exp.Expr():
            return (tree.key, frozenset((name, _form(value)) for name, value in _given(tree).items()))
    return re.sub(r"\s+", " ", str(tree).lower())


def _given(tree: exp.Expr) -> dict[str, object]:
    return {name: value for name, value in tree.args.items() if value not in (None, False, [])}


def _operands(tree: exp.Connector) -> list[exp.Expr]:
    found, waiting = [], [tree.left, tree.right]
    while waiting:
        part = waiting.pop()
        while isinstance(part, exp.Paren):
            part = part.this
        if type(part) is type(tree):
            waiting += [part.this, part.expression]
        else:
            found.append(part)
    return found
