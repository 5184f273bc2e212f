"""Short ways to write the operations that everything else is made of. Arguments have the right types."""

from collections.abc import Iterable, Sequence
from typing import Any

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import BOOLEAN, INT64, TEXT, DataType
from lakelogic_dagster.sql.ir.expressions import Aggregate, Call, Element, Expr, Literal

TRUE = Literal(BOOLEAN, True)
FALSE = Literal(BOOLEAN, False)

_TYPE_OF = {bool: BOOLEAN, int: INT64, float: dt.FLOAT, str: TEXT}

Operand = Expr | str | int | float


def lit(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else Literal(_TYPE_OF[type(value)], value)


def null(datatype: DataType) -> Expr:
    return Literal(datatype, None)


def call(op: str, datatype: DataType, *args: Operand) -> Expr:
    return Call(datatype, op, tuple(map(lit, args)))


def test(op: str, *args: Operand) -> Expr:
    return call(op, BOOLEAN, *args)


def text(op: str, *args: Operand) -> Expr:
    return call(op, TEXT, *args)


def integer(op: str, *args: Operand) -> Expr:
    return call(op, INT64, *args)


def unknown(datatype: DataType, *args: Expr) -> Expr:
    """NULL, because an argument always is. It keeps the arguments, for lineage."""
    return Call(datatype, "unknown", args)


def all_of(*conditions: Expr) -> Expr:
    return _connect("and", TRUE, conditions)


def any_of(*conditions: Expr) -> Expr:
    return _connect("or", FALSE, conditions)


def _connect(op: str, neutral: Expr, conditions: Iterable[Expr]) -> Expr:
    kept = [condition for condition in conditions if condition != neutral]
    return test(op, *kept) if len(kept) > 1 else kept[0] if kept else neutral


def not_(condition: Expr) -> Expr:
    return {TRUE: FALSE, FALSE: TRUE}.get(condition) or test("not", condition)  # type: ignore[call-overload]


def is_null(value: Expr) -> Expr:
    return test("is_null", value)


def not_null(value: Expr) -> Expr:
    return not_(is_null(value))


def is_true(condition: Expr) -> Expr:
    return condition if _is_always_there(condition) else coalesce(condition, FALSE)


def between(value: Expr, low: Operand, high: Operand) -> Expr:
    return all_of(test("ge", value, low), test("le", value, high))


def is_in(value: Expr, choices: Iterable[Any]) -> Expr:
    """Whether the value is one of these constants of its type, none of which is NULL."""
    return test("is_in", value, Literal(dt.list_of(value.type), tuple(dict.fromkeys(choices))))


def coalesce(*values: Operand) -> Expr:
    return call("coalesce", lit(values[0]).type, *values) if len(values) > 1 else lit(values[0])


def case(branches: Sequence[tuple[Expr, Operand]], otherwise: Operand | None = None) -> Expr:
    datatype = lit(branches[0][1]).type
    flat = [part for branch in branches for part in branch]
    return call("case", datatype, *flat, null(datatype) if otherwise is None else otherwise)


def when(condition: Expr, value: Operand, otherwise: Operand | None = None) -> Expr:
    return lit(value) if condition == TRUE else case([(condition, value)], otherwise)


def pick(index: Expr, choices: Sequence[Any], datatype: DataType) -> Expr:
    """The constant at an index from 0, and NULL for a NULL index."""
    return call("pick", datatype, index, Literal(dt.list_of(datatype), tuple(choices)))


def last_at_most(value: Expr, ascending: Sequence[Any], datatype: DataType) -> Expr:
    """The index from 0 of the last constant that is not above the value. The first is never above it."""
    return integer("last_at_most", value, Literal(dt.list_of(datatype), tuple(ascending)))


def concat(*parts: Operand) -> Expr:
    """NULL if any part is."""
    flat = _spliced(map(lit, parts))
    return text("concat", *flat) if len(flat) > 1 else flat[0]


def join_present(separator: str, parts: Sequence[Operand]) -> Expr:
    """The parts that are not NULL."""
    given = list(map(lit, parts))
    if given and all(map(_is_always_there, given)):
        # Each level of joining copies the text again.
        given, separator = _spliced([one for part in given for one in (lit(separator), part)][1:]), ""
    return text("concat_ws", separator, *given) if given else lit("")


def _spliced(parts: Iterable[Expr]) -> list[Expr]:
    """Texts that are to be joined, with no join among them and no two constants in a row."""
    flat: list[Expr] = []
    for part in parts:
        for one in part.args if isinstance(part, Call) and part.op == "concat" else [part]:
            match flat[-1:], one:
                case [Literal(value=str(before))], Literal(value=str(after)):
                    flat[-1] = lit(before + after)
                case _:
                    flat.append(one)
    return flat


def _is_always_there(value: Expr) -> bool:
    if isinstance(value, Call) and value.op in ("coalesce", "concat", "not"):
        return (any if value.op == "coalesce" else all)(map(_is_always_there, value.args))
    if isinstance(value, Call):
        return value.op == "is_null"
    return isinstance(value, Literal) and value.value is not None


def matches(value: Expr, pattern: str) -> Expr:
    return test("regex_matches", value, pattern)


def extract(value: Expr, pattern: str, group: int) -> Expr:
    """NULL where the pattern does not match or the group is empty."""
    return text("regex_group", value, pattern, group)


def replace_first(value: Expr, pattern: str, replacement: str) -> Expr:
    return text("regex_replace", value, pattern, replacement)


def sha256(value: Expr, secret: str = "") -> Expr:
    """Of the secret followed by the text."""
    return text("sha256", concat(text("secret", secret), value) if secret else value)


def convert(value: Expr, datatype: DataType) -> Expr:
    """The engine's own cast, NULL where it fails. Only for values on which all engines agree."""
    return value if value.type == datatype else call("convert", datatype, value)


def finite(value: Expr) -> Expr:
    return call("finite", dt.FLOAT, value)


def element_of(values: Expr) -> Expr:
    return Element(values.type.element)


def list_range(count: Expr) -> Expr:
    """The integers from 0 up to a count that is not negative."""
    return call("list_range", dt.list_of(INT64), count)


def list_map(values: Expr, body: Expr) -> Expr:
    return values if isinstance(body, Element) else call("list_map", dt.list_of(body.type), values, body)


def make_struct(members: dict[str, Expr]) -> Expr:
    datatype = dt.struct_of({name: value.type for name, value in members.items()})
    return call("make_struct", datatype, *members.values())


def member(value: Expr, name: str) -> Expr:
    return call("struct_member", dict(value.type.members)[name], value, name)


def entry(key: Operand, value: Expr) -> Expr:
    return make_struct({"key": lit(key), "value": value})


def make_map(entries: Expr) -> Expr:
    """In the order of its keys. NULL if a key is NULL or repeated."""
    return call("make_map", dt.map_of(entries.type.element.members[1][1]), entries)


def count_if(condition: Expr) -> Aggregate:
    return Aggregate(INT64, "count_if", (condition,))


COUNT_ROWS = Aggregate(INT64, "count_rows")
