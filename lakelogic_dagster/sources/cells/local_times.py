"""Timestamps without an offset, in a file whose time zone is declared."""

import datetime
import re
import zoneinfo

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.sources.values.text_columns import UNREADABLE, joined, matching, where
from lakelogic_dagster.sql.types import grammar

_HAS_NO_OFFSET = r"^[-0-9]{8,10}(?:[Tt ][0-9:.,]+)?$"
_USUAL = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}"


def with_offsets(cells: pa.Array, zone_name: str) -> tuple[pa.Array, pa.Array]:
    """The cells that change, and the hints. A time that the clocks skipped or repeated is unreadable."""
    zone = zoneinfo.ZoneInfo(zone_name)
    local = where(matching(cells, _HAS_NO_OFFSET), cells)
    # Most days have one offset, so only the cells of the other days are looked at one by one.
    days = pc.utf8_slice_codeunits(where(matching(local, _USUAL), local), 0, 10).dictionary_encode()
    offsets = pa.array([_offset_all_day(day, zone) for day in days.dictionary.to_pylist()], pa.large_string())
    usual = joined(local, offsets.take(days.indices))
    rest = where(usual.is_null(), local).dictionary_encode()
    instants = pa.array([_in_utc(cell, zone) for cell in rest.dictionary.to_pylist()], pa.large_string())
    changed = pc.coalesce(usual, instants.take(rest.indices))
    hint = f"the clocks of {zone_name} skipped this time or showed it twice: give it an offset"
    return changed, where(pc.ends_with(changed, UNREADABLE), hint)


def _offsets(moment: datetime.datetime, zone: zoneinfo.ZoneInfo) -> set[datetime.timedelta | None]:
    return {zone.utcoffset(moment.replace(fold=fold)) for fold in (0, 1)}


def _offset_all_day(written: str, zone: zoneinfo.ZoneInfo) -> str | None:
    start = grammar.read_constant(written, dt.TIMESTAMP)
    if not isinstance(start, datetime.datetime):
        return None
    if len(_offsets(start, zone) | _offsets(start.replace(hour=23, minute=59, second=59), zone)) > 1:
        return None
    offset = start.replace(tzinfo=zone).strftime("%z")
    return offset if re.fullmatch(grammar.OFFSET, offset) else None


def _in_utc(written: str, zone: zoneinfo.ZoneInfo) -> str | None:
    moment = grammar.read_constant(written, dt.TIMESTAMP)
    if not isinstance(moment, datetime.datetime):
        return None
    if len(_offsets(moment, zone)) > 1:
        return written + UNREADABLE
    try:
        return moment.replace(tzinfo=zone).astimezone(datetime.UTC).isoformat(" ")
    except OverflowError:
        return f"{written} in {zone.key}"
