"""Ordering text by what it spells, so that 9 comes before 10."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import INT64, TEXT, TIMESTAMP
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder
from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Expr, Window
from lakelogic_dagster.sql.types import calendar, grammar
from lakelogic_dagster.sql.types.from_text import means_missing, parse

_DIGITS = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_NUMBER = rf"{_DIGITS}(?:[eE][+-]?[0-9]{{1,6}})?$"
# An exponent may hide the digits that tell two positions apart.
_EXACT_NUMBER = rf"{_DIGITS}$"
_LOG_POSITION = "^([0-9a-f]{1,8})/([0-9a-f]{1,8})$"
_HEX = "^(?:0x)?[0-9a-f]+(?::[0-9a-f]+)*$"
_VERSION = r"^v?[0-9]+(?:\.[0-9]+)+$"
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
# Dates, times and numbers outside the grammar, which text order would put wrong.
_NEEDS_TYPE = "|".join(
    (
        r"^(?:[0-9]{1,2}[/.-][0-9]{1,2}[/.-][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2})(?:$|[ t,])",
        r"^[0-9]{2}\.[0-9]{2}\.[0-9]{2}(?:$| )",
        r"^[0-9]{4}/(?:[0-9]/[0-9]{1,2}|[0-9]{2}/[0-9])(?:$| )",
        rf"^(?:[a-z]+,? )?[0-9]{{1,2}}[ -]{_MONTH}[ -][0-9]{{2,4}}(?:$|[ ,])",
        rf"^(?:[a-z]+,? )?{_MONTH}\.? (?:[0-9]{{1,2}},? )?[0-9]{{2,4}}(?:$|[ ,])",
        r"^(?:[0-9/]+ )?[0-9]:[0-9]{2}(?::[0-9]{2})?$",
        "^[-0-9/. ]*[0-9]:[0-9:]+ ?[ap]m$",
        r"^[+-]?[0-9][0-9.]*,[0-9][0-9,.]*$",
        r"^[-(]?[$€£¥] ?-?[0-9][0-9,.]*\)?$|^-?[0-9][0-9,.]* ?[$€£¥%]$",
    )
)
# Far beyond the power of ten of any number that a cell can hold.
_MIDDLE = 5 * 10**9


def _present(rows: Builder, text: Expr) -> Column:
    return rows.add(ops.when(ops.not_(means_missing(text)), ops.text("trim", text, grammar.SPACES)))


def _lower(rows: Builder, text: Expr) -> Column:
    return rows.add(ops.text("lower", _present(rows, text)))


def needs_type(text: Expr) -> Expr:
    return ops.matches(ops.text("lower", ops.text("trim", text, grammar.SPACES)), _NEEDS_TYPE)


def as_spelled(rows: Builder, text: Expr, among: Sequence[Expr]) -> Expr:
    """A sort key. Where the rows that are compared all have hex of one width, some only look like numbers."""
    written = _lower(rows, text)
    width = rows.add(ops.integer("length", written))
    others = ops.count_if(ops.not_(ops.matches(written, _HEX)))
    not_hex, shortest, longest = (
        rows.add(Window(INT64, one, tuple(among), ()))
        for one in (others, *(Aggregate(INT64, end, (width,)) for end in ("min", "max")))
    )
    are_hex = ops.all_of(ops.test("eq", ops.coalesce(not_hex, 0), 0), ops.test("eq", shortest, longest))
    return rows.add(ops.when(are_hex, written, key_of(text)))


def key_of(text: Expr) -> Expr:
    """Text that sorts as a value does: words, then numbers and times, then log positions and versions."""
    return _word(text, ops.concat("!", text))


def with_key(text: Expr) -> Expr:
    """The text behind a word that sorts it."""
    return ops.concat(_word(text, ops.lit("!")), " ", text)


def without_key(keyed: Expr) -> Expr:
    # The second value says that the first is still the whole of what was sorted, for masking.
    return ops.coalesce(ops.replace_first(keyed, "^[^ ]* ", ""), ops.unknown(TEXT, keyed))


def _word(text: Expr, otherwise: Expr) -> Expr:
    trimmed = ops.text("lower", ops.text("trim", text, grammar.SPACES))
    number = ops.when(ops.matches(trimmed, _NUMBER), trimmed)
    high, low = (ops.text("zero_pad", ops.extract(trimmed, _LOG_POSITION, group), 8) for group in (1, 2))
    version = ops.when(ops.matches(trimmed, _VERSION), trimmed)
    for pattern, padded in (("([0-9]+)", "0" * 20 + r"\1"), ("0*([0-9]{20})", r"\1")):
        version = ops.text("regex_replace_all", version, pattern, padded)
    words = (
        _number_key(number, "0-9", _exponent(number)),
        _time_key(parse(text, TIMESTAMP)),
        ops.concat("3", high, low),
        ops.concat("4", version),
    )
    # Among words, NA is one too.
    is_missing = ops.all_of(means_missing(text), ops.test("ne", trimmed, "na"))
    is_blank = ops.any_of(is_missing, ops.matches(trimmed, r"^[-?.]*$"))
    return ops.when(ops.not_(is_blank), ops.coalesce(*words, otherwise))


def _time_key(time: Expr) -> Expr:
    """That of the number that a date such as 20240304 is, with the time of day as its fraction."""
    day = (
        calendar.padded(calendar.part(name, time), width)
        for name, width in (("year", 4), ("month", 2), ("day", 2))
    )
    micros = calendar.padded(calendar.floor_mod(calendar.micros(time), calendar.DAY), 11)
    return ops.concat(f"2{_MIDDLE + 8}", ops.text("rtrim", ops.concat(*day, micros), "0"))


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
