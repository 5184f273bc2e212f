"""Ordering text by what it spells, so that 9 comes before 10."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import INT64, TEXT, TIMESTAMP
from lakelogic_dagster.sql import calendar, grammar, ops
from lakelogic_dagster.sql.builder import Builder
from lakelogic_dagster.sql.expressions import Aggregate, Column, Expr, Window
from lakelogic_dagster.sql.parsing_text import means_missing, parse

_DIGITS = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_NUMBER = rf"{_DIGITS}(?:[eE][+-]?[0-9]{{1,6}})?$"
# An exponent may hide the digits that tell two positions apart.
_EXACT_NUMBER = rf"{_DIGITS}$"
_LOG_POSITION = "^([0-9a-f]{1,8})/([0-9a-f]{1,8})$"
_HEX = "^(?:0x)?[0-9a-f]+(?::[0-9a-f]+)*$"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Dates and numbers outside the grammar, which text order would put wrong.
_NEEDS_TYPE = (
    r"^(?:[0-9]{1,2}[/.-][0-9]{1,2}[/.-][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}"
    rf"|[0-9]{{4}}/(?:[0-9]/[0-9]{{1,2}}|[0-9]{{2}}/[0-9])|[0-9]{{1,2}}[ -]{_MONTH}[ -][0-9]{{2,4}}"
    rf"|{_MONTH}\.? [0-9]{{1,2}},? [0-9]{{4}})(?:$|[ t,])|^[+-]?[0-9][0-9.]*,[0-9][0-9,.]*$"
)
# Far beyond the power of ten of any number that a cell can hold.
_MIDDLE = 5 * 10**9


def _present(rows: Builder, text: Expr) -> Column:
    return rows.add(ops.when(ops.not_(means_missing(text)), ops.text("trim", text, grammar.SPACES)))


def _lower(rows: Builder, text: Expr) -> Column:
    return rows.add(ops.text("lower", _present(rows, text)))


def needs_type(text: Expr) -> Expr:
    return ops.matches(ops.text("lower", ops.text("trim", text, grammar.SPACES)), _NEEDS_TYPE)


def as_spelled(rows: Builder, text: Expr, among: Sequence[Expr]) -> list[Expr]:
    """Sort keys: as numbers where the rows that are compared all spell one, else as times, else as text."""
    present = _present(rows, text)
    is_number, time = rows.add(ops.matches(present, _NUMBER)), rows.add(parse(present, TIMESTAMP))

    def all_are(condition: Expr) -> Column:
        others = ops.count_if(ops.all_of(ops.not_null(present), ops.not_(condition)))
        return rows.add(ops.test("eq", ops.coalesce(Window(INT64, others, tuple(among), ()), 0), 0))

    are_numbers, are_times = all_are(is_number), all_are(ops.not_null(time))
    number = rows.add(ops.when(are_numbers, present))
    key = _number_key(number, "0-9", _exponent(number))
    return [
        rows.add(ops.when(ops.all_of(are_times, ops.not_(are_numbers)), time)),
        rows.add(ops.when(are_numbers, key, ops.when(ops.not_(are_times), text))),
    ]


def with_key(text: Expr) -> Expr:
    """The text behind a word that sorts it, one value at a time: numbers, then times, then the rest."""
    trimmed = ops.text("trim", text, grammar.SPACES)
    number = ops.when(ops.matches(trimmed, _NUMBER), trimmed)
    # The first day of the year 1 is less than this before 1970.
    time = calendar.padded(calendar.plus(calendar.micros(parse(trimmed, TIMESTAMP)), 10**17), 18)
    word = ops.coalesce(_number_key(number, "0-9", _exponent(number)), ops.concat("3", time), "4")
    # Among words, NA is one too.
    is_missing = ops.all_of(means_missing(text), ops.test("ne", ops.text("lower", trimmed), "na"))
    return ops.when(ops.not_(is_missing), ops.concat(word, " ", text))


def without_key(text: Expr) -> Expr:
    return ops.replace_first(text, "^[^ ]* ", "")


def as_position(rows: Builder, text: Expr) -> Expr:
    """A sort key for numbers, PostgreSQL's log positions and hex, which are all digits of some base."""
    written = _lower(rows, text)
    high, low = (ops.extract(written, _LOG_POSITION, group) for group in (1, 2))
    plain = ops.replace_first(ops.text("replace", written, ":", ""), "^0x", "")
    digits = ops.coalesce(ops.concat(high, ops.text("zero_pad", low, 8)), plain)
    return rows.add(_number_key(rows.add(digits), "0-9a-f", ops.lit(0)))


def as_time(rows: Builder, text: Expr) -> list[Expr]:
    """Sort keys. The second has the digits past the microsecond."""
    return [rows.add(parse(text, TIMESTAMP)), rows.add(ops.extract(text, "[.,][0-9]{6}([0-9]*[1-9])", 1))]


def _exponent(number: Expr) -> Expr:
    return ops.coalesce(ops.convert(ops.extract(number, r"[eE]\+?(-?[0-9]+)$", 1), INT64), 0)


def _number_key(number: Expr, digit: str, exponent: Expr) -> Expr:
    """Text whose order is that of the numbers, however long: sign, power of ten, then significant digits."""
    whole, fraction = (
        ops.coalesce(ops.extract(number, rf"^[+-]?([{digit}]*)\.?([0-9]*)", group), "") for group in (1, 2)
    )
    leading = ops.text("ltrim", ops.concat(whole, fraction), "0")
    lengths = (ops.integer("length", one) for one in (leading, fraction))
    power = calendar.plus(calendar.minus(*lengths), exponent)
    digits = ops.text("rtrim", leading, "0")
    is_negative = ops.test("starts_with", number, "-")
    mirrored = ops.when(is_negative, digits)
    for value, letter in enumerate("jihgfedcba"):
        mirrored = ops.text("replace", mirrored, str(value), letter)
    below = ops.concat("0", calendar.padded(calendar.minus(_MIDDLE, power), 10), mirrored, "z")
    above = ops.concat("2", calendar.padded(calendar.plus(power, _MIDDLE), 10), digits)
    return ops.case(
        [(ops.is_null(number), ops.null(TEXT)), (ops.test("eq", digits, ""), "1"), (is_negative, below)],
        above,
    )


def position_kinds(rows: Builder, text: Expr) -> list[Aggregate]:
    """What `spells_times` and `has_known_order` need to know of a column."""
    present = _present(rows, text)
    written = rows.add(ops.text("lower", present))
    kinds = [ops.not_null(parse(present, TIMESTAMP))]
    kinds += [ops.matches(written, pattern) for pattern in (_EXACT_NUMBER, _LOG_POSITION, _HEX)]
    width = rows.add(ops.integer("length", present))
    others = (ops.count_if(rows.add(ops.all_of(ops.not_null(present), ops.not_(one)))) for one in kinds)
    return [*others, *(Aggregate(INT64, end, (width,)) for end in ("min", "max"))]


def spells_times(found: Sequence[int | None]) -> bool:
    return not found[0]


def has_known_order(found: Sequence[int | None]) -> bool:
    *others, not_hex, shortest, longest = found
    return not all(others) or (not not_hex and shortest == longest)
