"""The grammar as expressions: text becomes a value, or NULL."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import FLOAT, INT64, DataType, Kind
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Expr
from lakelogic_dagster.sql.types import calendar, grammar

_LARGEST_EXPONENT = 99
_USUAL_DAY = "[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
USUAL_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
_USUAL_TIME = rf"[T ]{USUAL_CLOCK}(?:\.[0-9]{{1,6}})?Z?"


def parse(text: Expr, datatype: DataType) -> Expr:
    """The usual spellings are parsed natively, so the grammar's patterns see only the rest."""
    quick = _quickly(text, datatype)
    return ops.coalesce(quick, ops.call("parse_declined", datatype, ops.when(ops.is_null(quick), text)))


def usual_spelling(datatype: DataType) -> str:
    """A pattern for the numbers or dates that every engine's own parser reads as the grammar does."""
    match datatype.kind:
        case Kind.INTEGER:
            return "-?[0-9]+"
        case Kind.FLOAT:
            return grammar.FLOAT.strip("^$")
        case Kind.DECIMAL:
            whole = f"[0-9]{{1,{datatype.whole_digits}}}" if datatype.whole_digits else "0"
            fraction = rf"(?:\.[0-9]{{1,{datatype.scale}}})?" if datatype.scale else ""
            return f"-?{whole}{fraction}"
        case _:
            return _USUAL_DAY if datatype.kind is Kind.DATE else _USUAL_DAY + _USUAL_TIME


def parse_usual(text: Expr, datatype: DataType) -> Expr:
    """For text that is known to have the usual spelling. It can still be too large, or a day that is not."""
    if datatype.is_temporal:
        return ops.call(
            "parse_iso_date" if datatype.kind is Kind.DATE else "parse_iso_timestamp", datatype, text
        )
    return ops.finite(ops.convert(text, FLOAT)) if datatype == FLOAT else ops.convert(text, datatype)


def parse_declined(call: Call) -> Expr:
    return _by_grammar(ops.text("trim", call.args[0], grammar.SPACES), call.type)


def means_missing(text: Expr) -> Expr:
    return ops.is_in(ops.text("trim", text, grammar.SPACES), grammar.MISSING)


def _quickly(text: Expr, datatype: DataType) -> Expr:
    """The grammar's value, or NULL to decline."""
    if datatype.kind is Kind.BOOLEAN:
        return _boolean(text, ("true", "True", "TRUE", "1"), ("false", "False", "FALSE", "0"))
    if datatype.kind in (Kind.INTEGER, Kind.FLOAT):
        return ops.call("quick_number", datatype, text)
    return _if_usual(text, datatype)


def quick_number(call: Call) -> Expr:
    """For engines whose own parser accepts more than the grammar does."""
    return _if_usual(call.args[0], call.type)


def _if_usual(text: Expr, datatype: DataType) -> Expr:
    return parse_usual(_matching(text, f"^{usual_spelling(datatype)}$"), datatype)


def _matching(text: Expr, pattern: str) -> Expr:
    return ops.when(ops.matches(text, pattern), text)


def _boolean(word: Expr, true_words: Sequence[str], false_words: Sequence[str]) -> Expr:
    return ops.case([(ops.is_in(word, true_words), True), (ops.is_in(word, false_words), False)])


def _by_grammar(text: Expr, datatype: DataType) -> Expr:
    match datatype.kind:
        case Kind.BOOLEAN:
            return _boolean(ops.text("lower", text), grammar.TRUE_WORDS, grammar.FALSE_WORDS)
        case Kind.INTEGER:
            return ops.convert(_respelled(text, grammar.INTEGER, r"\1\2"), datatype)
        case Kind.FLOAT:
            return _quickly(text, datatype)
        case Kind.DECIMAL:
            with_digit = _without_exponent(_matching(text, grammar.FLOAT))
            plain = r"\10\2.\3" if datatype.scale else r"\10\2"
            return ops.convert(_respelled(with_digit, grammar.decimal_pattern(datatype), plain), datatype)
        case _:
            return _instant(text, datatype.kind)


def _without_exponent(number: Expr) -> Expr:
    """The point is moved as text, since engines round or refuse in their own ways."""
    written, zeros = _matching(number, grammar.SCIENTIFIC), "0" * _LARGEST_EXPONENT

    def part(groups: str) -> Expr:
        return ops.replace_first(written, grammar.SCIENTIFIC, groups)

    digits = ops.concat(zeros, part(r"\2\3"), zeros)
    shift = calendar.plus(ops.convert(part(r"\4"), INT64), _LARGEST_EXPONENT)
    point = calendar.plus(ops.integer("length", part(r"\2")), shift)
    whole = ops.text("slice", digits, 0, point)
    fraction = ops.text("slice", digits, point, ops.integer("length", digits))
    return ops.coalesce(ops.concat(part(r"\1"), whole, ".", fraction), number)


def _respelled(text: Expr, pattern: str, replacement: str) -> Expr:
    return ops.when(ops.matches(text, pattern), ops.replace_first(text, pattern, replacement))


def _instant(text: Expr, kind: Kind) -> Expr:
    for compact, respelled in grammar.COMPACT:
        text = ops.replace_first(text, compact, respelled)
    pattern = grammar.DATE if kind is Kind.DATE else grammar.TIMESTAMP
    parts = [ops.extract(text, pattern, group) for group in range(1, 9)]
    day = calendar.date_from_parts(*parts[:3])
    if kind is Kind.DATE:
        return day
    time = calendar.minus(calendar.time_from_parts(*parts[3:7]), calendar.offset_from(parts[7]))
    return calendar.in_common_era(calendar.timestamp_at(calendar.plus(calendar.micros(day), time)))
