"""Dates and times as integer arithmetic, which no engine's time zone or settings can change."""

import datetime

from lakelogic_dagster.datatypes import DATE, TEXT, TIMESTAMP, DataType, Kind
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.ir.ops import Operand

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# Arithmetic may leave the years 1 to 9999, but stays far inside what every engine can hold.
MAX_DAYS = 30_000_000

_ENDS = {
    Kind.DATE: (datetime.date.min, datetime.date.max),
    Kind.TIMESTAMP: (datetime.datetime.min, datetime.datetime.max),
}


def plus(left: Operand, right: Operand) -> Expr:
    """For integers that are known not to overflow; so are `minus` and `times`."""
    return ops.integer("add", left, right)


def minus(left: Operand, right: Operand) -> Expr:
    return ops.integer("subtract", left, right)


def times(left: Operand, right: Operand) -> Expr:
    return ops.integer("multiply", left, right)


def floor_div(value: Expr, divisor: int) -> Expr:
    return ops.integer("floor_div", value, divisor)


def floor_mod(value: Expr, divisor: int) -> Expr:
    return ops.integer("floor_mod", value, divisor)


def days(value: Expr) -> Expr:
    """Whole days since 1970."""
    return ops.integer("epoch_days", value) if value.type == DATE else floor_div(micros(value), DAY)


def micros(value: Expr) -> Expr:
    return times(days(value), DAY) if value.type == DATE else ops.integer("epoch_micros", value)


def within(value: Expr, limit: int) -> Expr:
    return ops.when(ops.between(value, -limit, limit), value)


def date_at(day: Expr) -> Expr:
    return ops.call("date_from_days", DATE, day)


def timestamp_at(micro: Expr) -> Expr:
    return ops.call("timestamp_from_micros", TIMESTAMP, micro)


def as_date(value: Expr) -> Expr:
    return value if value.type == DATE else date_at(days(value))


def as_timestamp(value: Expr) -> Expr:
    return value if value.type == TIMESTAMP else timestamp_at(micros(value))


def in_common_era(value: Expr) -> Expr:
    """The value if its year is from 1 to 9999, which is what a table may hold."""
    low, high = (Literal(value.type, end) for end in _ENDS[value.type.kind])
    return ops.when(ops.between(value, low, high), value)


def in_calendar(value: Expr) -> Expr:
    """The value if every engine can tell its year. A file may hold others."""
    count, limit = (days(value), MAX_DAYS) if value.type == DATE else (micros(value), MAX_DAYS * DAY)
    return ops.when(ops.between(count, -limit, limit), value)


def first_of(datatype: DataType) -> Expr:
    return Literal(datatype, _ENDS[datatype.kind][0])


def part(name: str, value: Expr) -> Expr:
    """`year`, `month`, `day`, `day_of_year` or `iso_week`."""
    return ops.integer(name, as_date(value))


def clock(value: Expr, unit: int, per_next_unit: int) -> Expr:
    return floor_mod(floor_div(micros(value), unit), per_next_unit)


def weekday(value: Expr) -> Expr:
    """Monday is 0."""
    return floor_mod(plus(days(value), 3), 7)


def iso_year(value: Expr) -> Expr:
    """The year of the week's Thursday."""
    return part("year", date_at(plus(minus(days(value), weekday(value)), 3)))


def padded(number: Expr, width: int) -> Expr:
    return ops.text("zero_pad", ops.convert(number, TEXT), width)


def padded_year(year: Expr, width: int) -> Expr:
    """A typed column can hold a day before the year 0."""
    before_zero = ops.concat("-", padded(minus(0, year), width))
    return ops.when(ops.test("lt", year, 0), before_zero, padded(year, width))


def date_from_parts(year: Expr, month: Expr, day: Expr) -> Expr:
    """From digits as text. NULL unless that day exists."""
    month, day = (ops.text("zero_pad", digits, 2) for digits in (month, day))
    return in_common_era(ops.call("parse_iso_date", DATE, ops.concat(year, "-", month, "-", day)))


def time_from_parts(hour: Expr, minute: Expr, second: Expr, fraction: Expr) -> Expr:
    """Microseconds since midnight, from digits as text. An absent part is 0."""
    six_digits = ops.text("left_of", ops.concat(fraction, "00000"), 6)
    total = number(six_digits)
    for digits, unit in ((hour, HOUR), (minute, MINUTE), (second, SECOND)):
        total = plus(total, times(number(digits), unit))
    return total


def offset_from(text: Expr) -> Expr:
    """Microseconds ahead of UTC, from text such as `-05:00`. Any other text is 0."""
    sign, hour, minute = (ops.extract(text, "([+-])([0-9]{2}):?([0-9]*)", group) for group in (1, 2, 3))
    size = plus(times(number(hour), HOUR), times(number(minute), MINUTE))
    return times(size, ops.when(ops.test("eq", sign, "-"), -1, 1))


def number(digits: Expr) -> Expr:
    return ops.coalesce(ops.integer("convert", digits), 0)
