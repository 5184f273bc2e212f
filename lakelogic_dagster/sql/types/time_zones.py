"""Time zones as tables of constants, read from the `tzdata` package.

Each engine has a time zone database of its own, of another year, so none of those is used.
"""

import bisect
import datetime
import functools
import io
import itertools
import struct
import zoneinfo
from calendar import isleap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import resources

from lakelogic_dagster.datatypes import INT64, NULL, TEXT, TIMESTAMP
from lakelogic_dagster.names import nearest
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.types import calendar
from lakelogic_dagster.sql.types.calendar import floor_div, floor_mod, minus, plus, times

# Times here are seconds since 1970.
_DAY = 86_400
# No zone changes its offset as far from 1970 as this.
_FAR = 2**35
# After its last listed change, a zone follows a yearly rule. These years have every calendar that a year
# can have, so one of them stands in for each of those later years.
_MODEL_YEARS = range(2401, 2429)
_TZIF_HEADER = struct.Struct(">20x6l")


@dataclass(frozen=True)
class _Zone:
    # Each offset from UTC, with the time from which it holds.
    offsets: tuple[tuple[int, int], ...]
    # When the yearly rule takes over, if there is one.
    yearly_from: int | None


def to_local(instant: Expr, zone: Expr) -> Expr:
    """What the zone's clocks show at an instant."""
    return _shifted(instant, zone, is_local=False)


def to_utc(local: Expr, zone: Expr) -> Expr:
    """The instant at which the zone's clocks show a time. Of two candidates, it is the later."""
    return _shifted(local, zone, is_local=True)


def _shifted(value: Expr, name: Expr, *, is_local: bool) -> Expr:
    zones: tuple[_Zone, ...]
    if isinstance(name, Literal) and name.value is not None:
        zones, number = (_zone(_known(name.value)),), ops.lit(0)
    elif name.type == NULL or isinstance(name, Literal):
        return ops.unknown(TIMESTAMP, value, name)
    else:
        zones, number = _all_zones(), _number_of(name)
    micros = calendar.micros(value)
    seconds = _in_listed_years(floor_div(micros, calendar.SECOND), zones, number)
    starts, offsets = _table(zones, is_local=is_local)
    place = ops.last_at_most(plus(times(number, 2 * _FAR), seconds), starts, INT64)
    offset = times(ops.pick(place, offsets, INT64), calendar.SECOND)
    return calendar.timestamp_at((minus if is_local else plus)(micros, offset))


def _number_of(name: Expr) -> Expr:
    """A name's place in `_all_zones`, or NULL."""
    numbers = {zone: number for number, zone in enumerate(_all_zones())}
    known, given = ["", *sorted(_names())], ops.text("lower", name)
    place = ops.last_at_most(given, known, TEXT)
    number = ops.pick(place, [0, *(numbers[_zone(_names()[one])] for one in known[1:])], INT64)
    is_known = ops.all_of(ops.test("eq", ops.pick(place, known, TEXT), given), ops.test("gt", place, 0))
    return ops.when(is_known, number)


def _in_listed_years(seconds: Expr, zones: tuple[_Zone, ...], number: Expr) -> Expr:
    """A time that has the same offset, and is within the table."""
    branches: list[tuple[Expr, ops.Operand]] = [(ops.test("lt", seconds, -_FAR // 2), -_FAR // 2)]
    if any(zone.yearly_from is not None for zone in zones):
        day = floor_div(seconds, _DAY)
        new_year = plus(minus(day, _day_of_year(day)), 1)
        is_leap = ops.when(ops.test("eq", _day_of_year(plus(new_year, 365)), 366), 1, 0)
        model = ops.pick(plus(times(floor_mod(new_year, 7), 2), is_leap), _model_new_years(), INT64)
        limits = [_FAR if zone.yearly_from is None else zone.yearly_from for zone in zones]
        limit = ops.pick(number, limits, INT64) if len(zones) > 1 else limits[0]
        branches.append((ops.test("gt", seconds, limit), plus(seconds, times(minus(model, new_year), _DAY))))
    else:
        branches.append((ops.test("gt", seconds, _FAR // 2), _FAR // 2))
    return ops.case(branches, seconds)


def _day_of_year(day: Expr) -> Expr:
    return calendar.part("day_of_year", calendar.date_at(day))


def _new_year(year: int) -> int:
    """In days since 1970."""
    return (datetime.date(year, 1, 1) - datetime.date(1970, 1, 1)).days


def _model_new_years() -> list[int]:
    """By weekday, and then by whether it is a leap year."""
    found = {(_new_year(year) % 7, isleap(year)): _new_year(year) for year in _MODEL_YEARS}
    return [day for _, day in sorted(found.items())]


@functools.lru_cache(maxsize=32)
def _table(zones: tuple[_Zone, ...], *, is_local: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The offsets of one zone after another, and where each starts on that line."""
    rows = [
        (number * 2 * _FAR + start + offset * is_local, offset)
        for number, zone in enumerate(zones)
        for start, offset in zone.offsets
    ]
    return tuple(start for start, _ in rows), tuple(offset for _, offset in rows)


def _known(name: str) -> str:
    if found := _names().get(name.lower()):
        return found
    by_city = {one.rpartition("/")[2]: one for one in _names().values() if "/" in one}
    city = nearest(name.rpartition("/")[2].replace(" ", "_"), by_city, cutoff=0.8)
    meant = by_city[city] if city else nearest(name, by_city.values(), cutoff=0.8)
    hint = f"Did you mean '{meant}'?" if meant else "Use an IANA name, such as 'Europe/Oslo'."
    raise SqlError(f"unknown time zone '{name}'. {hint}")


@functools.cache
def _names() -> Mapping[str, str]:
    """By their spelling in lower case."""
    return {name.lower(): name for name in resources.files("tzdata").joinpath("zones").read_text().split()}


@functools.cache
def _all_zones() -> tuple[_Zone, ...]:
    return tuple(dict.fromkeys(map(_zone, _names().values())))


@functools.cache
def _zone(name: str) -> _Zone:
    return _read(resources.files("tzdata").joinpath("zoneinfo", *name.split("/")).read_bytes())


@functools.cache
def _read(tzif: bytes) -> _Zone:
    rules, listed = zoneinfo.ZoneInfo.from_file(io.BytesIO(tzif)), _listed_changes(tzif)
    yearly = list(_yearly_changes(rules))
    starts = [-_FAR + _DAY, *listed, _new_year(_MODEL_YEARS[0]) * _DAY - _DAY, *yearly]
    pairs = ((start, _offset(rules, start)) for start in starts)
    offsets = tuple(next(alike) for _, alike in itertools.groupby(pairs, key=lambda pair: pair[1]))
    # A day later, so that it is past the last change in local time too.
    return _Zone(offsets, max(listed, default=-_FAR) + _DAY if yearly else None)


def _listed_changes(tzif: bytes) -> list[int]:
    """From the 64-bit block of a TZif file (RFC 8536). `zoneinfo` does not tell them."""
    utc_flags, standard_flags, leaps, changes, types, letters = _TZIF_HEADER.unpack_from(tzif)
    second = _TZIF_HEADER.size + changes * 5 + types * 6 + letters + leaps * 8 + standard_flags + utc_flags
    count = _TZIF_HEADER.unpack_from(tzif, second)[3]
    return [one for one in struct.unpack_from(f">{count}q", tzif, second + _TZIF_HEADER.size) if one > -_FAR]


def _yearly_changes(rules: zoneinfo.ZoneInfo) -> Iterator[int]:
    start, end = (_new_year(year) * _DAY for year in (_MODEL_YEARS.start, _MODEL_YEARS.stop))
    for early, late in itertools.pairwise([*range(start, end, 90 * _DAY), end]):
        if (offset := _offset(rules, early)) != _offset(rules, late):
            # Clocks change on a quarter of an hour.
            steps = range(early, late + 1, 900)
            yield steps[bisect.bisect(steps, False, key=lambda at: _offset(rules, at) != offset)]


def _offset(rules: zoneinfo.ZoneInfo, seconds: int) -> int:
    moment = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(seconds=seconds)
    return int((moment.astimezone(rules).utcoffset() or datetime.timedelta()).total_seconds())
