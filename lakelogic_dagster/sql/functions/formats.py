"""Dates to and from text by a format."""

import re
from collections.abc import Callable

from lakelogic_dagster.datatypes import FLOAT, TEXT, TIMESTAMP
from lakelogic_dagster.sql import regex
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.dates import after_1970, in_micros
from lakelogic_dagster.sql.functions.registry import Topic
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.types import calendar, grammar
from lakelogic_dagster.sql.types.calendar import minus, padded, plus, times
from lakelogic_dagster.sql.types.coercion import as_instant, cast

function = Topic("Dates as text")

_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_JAVA_LETTERS = {"yyyy": "%Y", "YYYY": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%-m"}
_JAVA_LETTERS |= {"dd": "%d", "DD": "%d", "d": "%-d", "HH": "%H", "H": "%-H", "mm": "%M", "ss": "%S"}
_JAVA_LETTERS |= {"SSS": "%g", "SSSSSS": "%f", "XXX": "%z", "X": "%z", "Z": "%z", "T": "T"}
_JAVA_LETTERS |= {"hh": "%I", "h": "%-I", "a": "%p", "EEEE": "%A", "EEE": "%a"}


def _month_name(value: Expr, letters: int | None = None) -> Expr:
    return ops.pick(minus(calendar.part("month", value), 1), [name[:letters] for name in _MONTHS], TEXT)


def _day_name(value: Expr, letters: int | None = None) -> Expr:
    return ops.pick(calendar.weekday(value), [name[:letters] for name in _WEEKDAYS], TEXT)


_NUMBERS: dict[str, tuple[Callable[[Expr], Expr], int]] = {
    "Y": (lambda value: calendar.part("year", value), 4),
    "y": (lambda value: calendar.floor_mod(calendar.part("year", value), 100), 2),
    "m": (lambda value: calendar.part("month", value), 2),
    "d": (lambda value: calendar.part("day", value), 2),
    "j": (lambda value: calendar.part("day_of_year", value), 3),
    "V": (lambda value: calendar.part("iso_week", value), 2),
    "H": (lambda value: calendar.clock(value, calendar.HOUR, 24), 2),
    "G": (calendar.iso_year, 4),
    "w": (lambda value: calendar.floor_mod(plus(calendar.weekday(value), 1), 7), 1),
    "u": (lambda value: plus(calendar.weekday(value), 1), 1),
    "I": (
        lambda value: plus(calendar.floor_mod(plus(calendar.clock(value, calendar.HOUR, 24), 11), 12), 1),
        2,
    ),
    "M": (lambda value: calendar.clock(value, calendar.MINUTE, 60), 2),
    "S": (lambda value: calendar.clock(value, calendar.SECOND, 60), 2),
    "g": (lambda value: calendar.clock(value, 1000, 1000), 3),
    "f": (lambda value: calendar.clock(value, 1, calendar.SECOND), 6),
}
_WORDS: dict[str, Callable[[Expr], Expr]] = {
    "B": _month_name,
    "b": lambda value: _month_name(value, 3),
    "p": lambda value: ops.pick(calendar.clock(value, 12 * calendar.HOUR, 2), ["AM", "PM"], TEXT),
    "A": _day_name,
    "a": lambda value: _day_name(value, 3),
}
_READ = {
    "Y": "[0-9]{4}",
    "y": "[0-9]{2}",
    "m": "[0-9]{1,2}",
    "d": "[0-9]{1,2}",
    "H": "[01]?[0-9]|2[0-3]",
    "I": "0?[1-9]|1[0-2]",
    "p": "(?i:[AP]M)",
    "M": "[0-5]?[0-9]",
    "S": "[0-5]?[0-9]",
    "g": "[0-9]{1,3}",
    "f": "[0-9]{1,6}",
    "B": f"(?i:{'|'.join(_MONTHS)})",
    "b": f"(?i:{'|'.join(name[:3] for name in _MONTHS)})",
    "z": f"Z|{grammar.OFFSET}",
}


def _tokens(layout: str, known: set[str]) -> list[str]:
    """Literal characters and `%` codes. A layout without `%` is read in Java's letters."""

    def from_java(found: re.Match[str]) -> str:
        if found[1] is None and found[0] not in _JAVA_LETTERS:
            raise SqlError(f"the format '{layout}' has '{found[0]}', which is not supported.")
        return _JAVA_LETTERS[found[0]] if found[1] is None else found[1]

    coded = layout if "%" in layout else re.sub(r"'([^']*)'|([A-Za-z])\2*", from_java, layout)
    spelled = re.sub("%.", lambda code: {"%T": "%H:%M:%S", "%F": "%Y-%m-%d"}.get(code[0], code[0]), coded)
    tokens: list[str] = re.findall(r"%-?.?|.", spelled, re.DOTALL)
    for token in tokens:
        if token[0] == "%" and token != "%%" and (len(token) == 1 or token[-1] not in known):
            codes = " ".join(f"%{code}" for code in sorted(known))
            raise SqlError(f"the format '{layout}' has '{token}', which is not supported. Use {codes}.")
    return ["%" if token == "%%" else token for token in tokens]


@function("strftime(instant, 'text')", "date_format")
def _strftime(value: Expr, layout: str) -> Expr:
    parts: list[Expr | str] = []
    for token in _tokens(layout, {*_NUMBERS, *_WORDS}):
        if len(token) == 1:
            parts.append(token)
        elif token[-1] in _WORDS:
            parts.append(_WORDS[token[-1]](value))
        else:
            number, width = _NUMBERS[token[-1]]
            pad = calendar.padded_year if token[-1] in "YG" else padded
            parts.append(pad(number(value), 1 if "-" in token else width))
    return ops.when(ops.not_null(value), ops.concat("", *parts))


@function("strptime(text, 'text')", "try_strptime", note="Also takes a list of formats, to try in turn.")
def strptime(text: Expr, layout: str) -> Expr:
    tokens = _tokens(layout, set(_READ))
    codes = [token[-1] for token in tokens if len(token) > 1]
    if len(codes) > 9:
        raise SqlError(f"the format '{layout}' has more than nine parts.")
    if ("I" in codes) != ("p" in codes) or {"H", "I"} <= set(codes):
        raise SqlError(f"the format '{layout}' needs its hour as either %H, or %I with %p.")
    body = "".join(f"({_READ[token[-1]]})" if len(token) > 1 else regex.escape(token) for token in tokens)
    pattern = rf"^\s*{body}\s*$"
    read = {code: ops.extract(text, pattern, group) for group, code in enumerate(codes, 1)}
    absent = ops.null(TEXT)

    year = read.get("Y", ops.lit("1900"))
    if "y" in read:
        year = ops.concat(ops.when(ops.test("lt", read["y"], "69"), "20", "19"), read["y"])
    month = read.get("m", ops.lit("1"))
    if name := read.get("B") or read.get("b"):
        start = ops.text("lower", ops.text("left_of", name, 3))
        numbered = enumerate(_MONTHS, 1)
        month = ops.case([(ops.test("eq", start, known[:3].lower()), str(n)) for n, known in numbered])
    day = calendar.date_from_parts(year, month, read.get("d", ops.lit("1")))
    clock = [read.get(code, absent) for code in "HMS"]
    time = calendar.time_from_parts(clock[0], clock[1], clock[2], read.get("f") or read.get("g", absent))
    if "I" in read:
        is_late = ops.matches(read.get("p", absent), "[Pp]")
        hour = plus(calendar.floor_mod(calendar.number(read["I"]), 12), ops.when(is_late, 12, 0))
        time = plus(time, times(hour, calendar.HOUR))
    if "z" in read:
        time = minus(time, calendar.offset_from(read["z"]))
    moment = calendar.timestamp_at(plus(times(calendar.days(day), calendar.DAY), time))
    return ops.when(ops.matches(text, pattern), moment)


@function("to_date(value, 'text'?)")
def _to_date(value: Expr, layout: str | None = None) -> Expr:
    return calendar.as_date(as_instant(value) if layout is None else strptime(cast(value, TEXT), layout))


@function("to_timestamp(value, 'text'?)", note="From text, or from a number of seconds since 1970.")
def _to_timestamp(value: Expr, layout: str | None = None) -> Expr:
    if layout is not None:
        return strptime(cast(value, TEXT), layout)
    if value.type.is_number:
        return after_1970(in_micros(cast(value, FLOAT)))
    moment = cast(value, TIMESTAMP, written=True)
    if value.type != TEXT:
        return moment
    return ops.coalesce(moment, _to_timestamp(cast(value, FLOAT, written=True)))


function("monthname(instant)")(lambda value: _month_name(value))
function("dayname(instant)")(lambda value: _day_name(value))
