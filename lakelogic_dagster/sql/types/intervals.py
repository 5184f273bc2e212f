"""Intervals. One is a count of months and of microseconds, taken apart before any engine sees it."""

import re
from collections.abc import Sequence
from decimal import Decimal

from lakelogic_dagster.datatypes import DATE, INT64, INTERVAL, NULL, TEXT
from lakelogic_dagster.names import suggest
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Expr, Literal
from lakelogic_dagster.sql.types import calendar
from lakelogic_dagster.sql.types.coercion import cast

MONTHS_IN = {"year": 12, "quarter": 3, "month": 1}
MICROS_IN = {
    "week": 7 * calendar.DAY,
    "day": calendar.DAY,
    "hour": calendar.HOUR,
    "minute": calendar.MINUTE,
    "second": calendar.SECOND,
    "millisecond": 1000,
    "microsecond": 1,
}
_SHORT_UNITS = {"y": "year", "mon": "month", "w": "week", "d": "day", "h": "hour", "hr": "hour"}
_SHORT_UNITS |= {"m": "minute", "min": "minute", "s": "second", "sec": "second", "ms": "millisecond"}
_MAX_MONTHS = 240_000
_MAX_MICROS = calendar.MAX_DAYS * calendar.DAY
_ZERO = ops.lit(0)
_AMOUNT = r"\s*([+-]?[0-9]{1,15}(?:\.[0-9]{1,6})?)\s*([A-Za-z]+)"
_CLOCK = r"(?<![0-9.])([+-]?)([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?"


def unit_named(written: str) -> str:
    name = written.strip().lower()
    for candidate in (name, name.removesuffix("s")):
        if (unit := _SHORT_UNITS.get(candidate, candidate)) in MONTHS_IN | MICROS_IN:
            return unit
    raise SqlError(f"unknown unit of time '{written}'.{suggest(name, MONTHS_IN | MICROS_IN)}")


def make(months: Expr = _ZERO, micros: Expr = _ZERO) -> Expr:
    return Call(INTERVAL, "interval", (months, micros))


def of(amount: Expr, unit: str) -> Expr:
    count, name = cast(amount, INT64), unit_named(unit)
    if name in MONTHS_IN:
        return make(months=_checked("multiply", count, ops.lit(MONTHS_IN[name])))
    return make(micros=_checked("multiply", count, ops.lit(MICROS_IN[name])))


def parse(text: str) -> Expr:
    spelled = re.sub(_CLOCK, lambda at: f"{at[1]}{at[2]}h {at[1]}{at[3]}m {at[1]}{at[4] or 0}s", text).strip()
    amounts = [(Decimal(amount), unit_named(unit)) for amount, unit in re.findall(_AMOUNT, spelled)]
    if not amounts or re.sub(_AMOUNT, "", spelled):
        raise SqlError(f"'{text}' is not an interval. Write it as in INTERVAL '1 day 12 hours'.")
    months = sum((count * MONTHS_IN.get(unit, 0) for count, unit in amounts), Decimal())
    micros = sum((count * MICROS_IN.get(unit, 0) for count, unit in amounts), Decimal())
    if abs(months) > _MAX_MONTHS or abs(micros) > _MAX_MICROS:
        raise SqlError(f"the interval '{text}' is longer than any date can be moved.")
    if months % 1:
        raise SqlError(f"the interval '{text}' has a fraction of a month. Write that in days.")
    return make(ops.lit(int(months)), ops.lit(int(micros)))


def _parts(interval: Expr) -> tuple[Expr, ...]:
    if interval.type == NULL:
        return (ops.unknown(INT64, interval),) * 2
    if isinstance(interval, Literal) and interval.type == TEXT and interval.value is not None:
        interval = parse(interval.value)
    if interval.type != INTERVAL:
        raise SqlError(f"a value of type {interval.type} is not an interval. Write it as in INTERVAL 3 DAY.")
    return interval.children


def as_interval(value: Expr) -> Expr:
    return make(*_parts(value))


def constant(interval: Expr) -> tuple[int, int]:
    """The months and microseconds of an interval that must be written out."""
    months, micros = (part.value if isinstance(part, Literal) else None for part in _parts(interval))
    if months is None or micros is None:
        raise SqlError("this interval must be a constant, such as INTERVAL 7 DAY.")
    return months, micros


def choose(conditions: Sequence[Expr], choices: Sequence[Expr]) -> Expr:
    """The first choice whose condition holds, else the one after those."""
    by_part = zip(*map(_parts, choices), strict=True)
    return make(*(ops.case(list(zip(conditions, parts, strict=False)), parts[-1]) for parts in by_part))


def part(unit: str, interval: Expr) -> Expr:
    """What is left of a unit beside the next larger one. Days are the largest below a month."""
    months, micros = _parts(interval)
    larger = {"year": 0, "month": 12, "day": 0, "hour": 24, "minute": 60, "second": 60}
    if unit not in larger:
        raise SqlError(f"an interval has no part '{unit}'.{suggest(unit, [*larger, 'epoch'])}")
    count = ops.integer(
        "quotient_checked", months if unit in MONTHS_IN else micros, (MONTHS_IN | MICROS_IN)[unit]
    )
    left = ops.integer("remainder_checked", count, larger[unit]) if larger[unit] else count
    return ops.when(ops.not_null(length(interval)), left)


def _checked(op: str, left: Expr, right: Expr) -> Expr:
    if isinstance(left, Literal) and isinstance(right, Literal) and None not in (left.value, right.value):
        value = left.value + right.value if op == "add" else left.value * right.value
        return Literal(INT64, value if abs(value) < 2**63 else None)
    return ops.integer(f"{op}_checked", left, right)


def add(left: Expr, right: Expr) -> Expr:
    return make(*(_checked("add", *pair) for pair in zip(_parts(left), _parts(right), strict=True)))


def scaled(interval: Expr, factor: Expr) -> Expr:
    return make(*(part if part == _ZERO else _checked("multiply", part, factor) for part in _parts(interval)))


def length(interval: Expr) -> Expr:
    """In microseconds, a month being 30 days."""
    months, micros = _parts(interval)
    return _checked("add", _checked("multiply", months, ops.lit(30 * calendar.DAY)), micros)


def shift(instant: Expr, interval: Expr) -> Expr:
    months, micros = _parts(interval)
    moment = calendar.micros(instant)
    if months != _ZERO:
        day = ops.call("add_months", DATE, calendar.as_date(instant), calendar.within(months, _MAX_MONTHS))
        moment = calendar.plus(calendar.micros(day), calendar.floor_mod(moment, calendar.DAY))
    return calendar.timestamp_at(calendar.within(_checked("add", moment, micros), _MAX_MICROS))
