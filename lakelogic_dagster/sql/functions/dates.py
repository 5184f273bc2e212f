"""Functions on dates and timestamps."""

import functools
from collections.abc import Callable

from lakelogic_dagster.datatypes import DATE, FLOAT, INT64, INTERVAL, NULL, TEXT
from lakelogic_dagster.names import suggest
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.registry import Topic
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.types import calendar, intervals, time_zones
from lakelogic_dagster.sql.types.calendar import floor_div, floor_mod, minus, plus, times
from lakelogic_dagster.sql.types.coercion import as_instant, cast
from lakelogic_dagster.sql.types.intervals import MICROS_IN, MONTHS_IN

function = Topic("Dates and times")

_PARTS: dict[str, Callable[[Expr], Expr]] = {
    "year": lambda value: calendar.part("year", value),
    "quarter": lambda value: floor_div(plus(calendar.part("month", value), 2), 3),
    "month": lambda value: calendar.part("month", value),
    "week": lambda value: calendar.part("iso_week", value),
    "isoyear": calendar.iso_year,
    "yearweek": lambda value: plus(times(calendar.iso_year(value), 100), calendar.part("iso_week", value)),
    "decade": lambda value: floor_div(calendar.part("year", value), 10),
    "century": lambda value: floor_div(plus(calendar.part("year", value), 99), 100),
    "day": lambda value: calendar.part("day", value),
    "dayofyear": lambda value: calendar.part("day_of_year", value),
    "dayofweek": lambda value: floor_mod(plus(calendar.weekday(value), 1), 7),
    "isodow": lambda value: plus(calendar.weekday(value), 1),
    "hour": lambda value: calendar.clock(value, calendar.HOUR, 24),
    "minute": lambda value: calendar.clock(value, calendar.MINUTE, 60),
    "second": lambda value: calendar.clock(value, calendar.SECOND, 60),
    "millisecond": lambda value: calendar.clock(value, 1000, 60_000),
    "microsecond": lambda value: floor_mod(calendar.micros(value), calendar.MINUTE),
}
_PART_ALIASES = {
    "dow": "dayofweek",
    "weekday": "dayofweek",
    "doy": "dayofyear",
    "dayofmonth": "day",
    "weekofyear": "week",
}
_NOTES = {"dayofweek": "Sunday is 0.", "isodow": "Monday is 1.", "week": "The ISO week."}
# Where buckets start: a Monday, and a January.
_FIRST_BUCKET, _FIRST_MONTH = 10_959 * calendar.DAY, 2000 * 12


def _part(name: str, value: Expr) -> Expr:
    return intervals.part(name, value) if value.type == INTERVAL else _PARTS[name](as_instant(value))


for _name in _PARTS:
    _aliases = [alias for alias, name in _PART_ALIASES.items() if name == _name]
    function(f"{_name}(any)", *_aliases, note=_NOTES.get(_name, ""))(functools.partial(_part, _name))


@function("date_part('text', any)", "datepart", note="`EXTRACT(part FROM x)`, of an instant or an interval.")
def _date_part(unit: str, value: Expr) -> Expr:
    name = _PART_ALIASES.get(unit.lower(), unit.lower().removesuffix("s"))
    if name == "epoch":
        return _epoch(value)
    if name not in _PARTS:
        raise SqlError(f"unknown part of a date '{unit}'.{suggest(name, _PARTS)}")
    return _part(name, value)


@function("epoch_us(any)", "unix_micros")
def _epoch_us(value: Expr) -> Expr:
    return intervals.length(value) if value.type == INTERVAL else calendar.micros(as_instant(value))


@function("epoch(any)", note="Seconds since 1970, or in an interval.")
def _epoch(value: Expr) -> Expr:
    return ops.call("divide", FLOAT, cast(_epoch_us(value), FLOAT), 1e6)


@function("epoch_ms(any)", note="Milliseconds since 1970; of a number, the timestamp.")
def _epoch_ms(value: Expr) -> Expr:
    if value.type == NULL:
        return ops.unknown(NULL, value)
    if value.type.is_number:
        return after_1970(ops.integer("multiply_checked", cast(value, INT64), 1000))
    micros = _epoch_us(value)
    rounded = ops.integer("add_checked", micros, ops.when(ops.test("lt", micros, 0), -500, 500))
    return ops.integer("quotient_checked", rounded, 1000)


function("unix_timestamp(instant)", "unix_seconds", note="Whole seconds since 1970.")(
    lambda value: floor_div(calendar.micros(value), calendar.SECOND)
)


def after_1970(micros: Expr) -> Expr:
    return calendar.in_common_era(calendar.timestamp_at(calendar.within(micros, 10**18)))


def in_micros(seconds: Expr) -> Expr:
    return cast(ops.finite(ops.call("multiply", FLOAT, seconds, 1e6)), INT64)


def _month_number(value: Expr) -> Expr:
    return plus(times(calendar.part("year", value), 12), minus(calendar.part("month", value), 1))


@function("date_trunc('text', instant)", "datetrunc", note="A timestamp.")
def _date_trunc(unit: str, value: Expr) -> Expr:
    return _bucket(intervals.of(ops.lit(1), unit), value)


@function("time_bucket(any, instant)", note="The interval is a constant. Buckets start as DuckDB's do.")
def _time_bucket(width: Expr, value: Expr) -> Expr:
    return cast(_bucket(width, value), value.type)


def _bucket(width: Expr, value: Expr) -> Expr:
    months, micros = intervals.constant(width)
    if min(months, micros) != 0 or not 0 < max(months * 30 * calendar.DAY, micros) < 10**17:
        raise SqlError("a bucket is some months, or some days and time, and shorter than 3,000 years.")
    if micros:
        moment = calendar.micros(value)
        return calendar.timestamp_at(minus(moment, floor_mod(minus(moment, _FIRST_BUCKET), micros)))
    first = calendar.date_at(minus(plus(calendar.days(value), 1), calendar.part("day", value)))
    back = minus(0, floor_mod(minus(_month_number(value), _FIRST_MONTH), months))
    return calendar.as_timestamp(first if months == 1 else ops.call("add_months", DATE, first, back))


def _unit(value: Expr) -> str:
    if not (isinstance(value, Literal) and isinstance(value.value, str)):
        raise SqlError("with three arguments the unit comes first, as in date_diff('day', start, end).")
    return intervals.unit_named(value.value)


@function(
    "date_diff(value, value, value?)",
    "datediff",
    note="`(unit, start, end)`: the boundaries crossed. `(end, start)`: days.",
)
def _date_diff(first: Expr, second: Expr, third: Expr | None = None) -> Expr:
    return date_diff("day", second, first) if third is None else date_diff(_unit(first), second, third)


@function(
    "date_sub(value, any, value?)",
    "datesub",
    note="`(unit, start, end)`: the whole units between. `(instant, days or interval)`: earlier.",
)
def _date_sub(first: Expr, second: Expr, third: Expr | None = None) -> Expr:
    if third is None:
        return _moved(first, second, -1)
    unit, start, end = _unit(first), *(calendar.as_timestamp(as_instant(one)) for one in (second, third))
    if unit in MICROS_IN:
        return ops.integer("quotient_checked", date_diff("microsecond", start, end), MICROS_IN[unit])
    backward = ops.test("gt", start, end)
    early, late = ops.when(backward, end, start), ops.when(backward, start, end)
    months = date_diff("month", early, late)
    is_short = ops.test("gt", intervals.shift(early, intervals.make(months)), late)
    whole = floor_div(minus(months, ops.when(is_short, 1, 0)), MONTHS_IN[unit])
    return ops.when(backward, minus(0, whole), whole)


def date_diff(unit: str, start: Expr, end: Expr) -> Expr:
    name, ends = intervals.unit_named(unit), [as_instant(end), as_instant(start)]
    if name == "week":
        return ops.integer("quotient_checked", minus(*map(calendar.days, ends)), 7)
    if name in MONTHS_IN:
        return minus(*(floor_div(_month_number(value), MONTHS_IN[name]) for value in ends))
    return minus(*(floor_div(calendar.micros(value), MICROS_IN[name]) for value in ends))


@function(
    "date_add(value, any, value?)",
    "dateadd",
    note="`(instant, days or interval)`, or `(unit, count, instant)`.",
)
def _date_add(first: Expr, second: Expr, third: Expr | None = None) -> Expr:
    if third is None:
        return _moved(first, second, 1)
    return intervals.shift(as_instant(third), intervals.of(second, _unit(first)))


def _moved(value: Expr, step: Expr, direction: int) -> Expr:
    if step.type == NULL:
        return ops.unknown(NULL, value, step)
    interval = step if step.type == INTERVAL else intervals.of(step, "day")
    moved = intervals.shift(as_instant(value), intervals.scaled(interval, ops.lit(direction)))
    return moved if step.type == INTERVAL else calendar.as_date(moved)


@function("add_months(instant, integer)", note="A date.")
def _add_months(value: Expr, months: Expr) -> Expr:
    return calendar.as_date(intervals.shift(value, intervals.make(months)))


@function("last_day(instant)")
def _last_day(value: Expr) -> Expr:
    following = intervals.shift(_date_trunc("month", value), intervals.of(ops.lit(1), "month"))
    return calendar.date_at(minus(calendar.days(following), 1))


@function("make_date(integer, integer, integer)")
def _make_date(year: Expr, month: Expr, day: Expr) -> Expr:
    limits = ((year, 9999), (month, 12), (day, 31))
    year, month, day = (ops.when(ops.between(part, 1, most), part) for part, most in limits)
    return calendar.date_from_parts(calendar.padded(year, 4), cast(month, TEXT), cast(day, TEXT))


@function("make_timestamp(integer, integer, integer, integer, integer, float)")
def _make_timestamp(year: Expr, month: Expr, day: Expr, hour: Expr, minute: Expr, second: Expr) -> Expr:
    moment = calendar.micros(_make_date(year, month, day))
    parts = (
        (hour, calendar.HOUR, 23),
        (minute, calendar.MINUTE, 59),
        (in_micros(second), 1, calendar.MINUTE - 1),
    )
    for part, unit, most in parts:
        moment = plus(moment, times(ops.when(ops.between(part, 0, most), part), unit))
    return calendar.timestamp_at(moment)


def _zone(name: Expr) -> Expr:
    if name.type not in (TEXT, NULL):
        raise SqlError(f"a time zone is a name such as 'Europe/Oslo', not a value of type {name.type}.")
    return name


@function("from_utc_timestamp(instant, any)", note="What the clocks of a [zone](#time-zones) show then.")
def _from_utc(instant: Expr, zone: Expr) -> Expr:
    return time_zones.to_local(instant, _zone(zone))


@function("to_utc_timestamp(instant, any)", note="When the clocks of a [zone](#time-zones) show that.")
def _to_utc(local: Expr, zone: Expr) -> Expr:
    return time_zones.to_utc(local, _zone(zone))


# The binder turns this round where the value is a local time already.
function("timezone(any, instant)", note="`timezone(zone, x)` is `x AT TIME ZONE zone`.")(
    lambda zone, instant: _from_utc(instant, zone)
)
function("date(instant)")(calendar.as_date)
for _name in ("year", "month", "week", "day", "hour", "minute", "second"):
    function(f"to_{_name}s(integer)", note="An interval.")(functools.partial(intervals.of, unit=_name))
