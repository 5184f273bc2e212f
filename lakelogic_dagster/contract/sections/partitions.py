"""Time partitions: the slices that a contract is run in, and the dated folders that its files land in."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self, TypeAlias
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, model_validator

from lakelogic_dagster.contract.base import AnyCase, Count, Name, Section, Text
from lakelogic_dagster.contract.sections.source_options import ZoneName
from lakelogic_dagster.errors import LakeLogicError

# In both tables of a partitioned contract: the key of the partition that a row was loaded for.
PARTITION_COLUMN = "_lakelogic_partition"

Grain: TypeAlias = Literal["hourly", "daily", "monthly"]

# Coarsest first, each with the part of a time that it spells.
FOLDER_CODES = {"%Y": "year", "%m": "month", "%d": "day", "%H": "hour"}
_GRAINS: tuple[Grain, ...] = ("monthly", "daily", "hourly")
_MOMENT = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d)(?:[-T ](\d\d)(?::(\d\d)(?::00)?)?([+-]\d\d:?\d\d)?)?)?")


@dataclass(frozen=True)
class TimeWindow:
    """One partition: from `start` up to, but without, `end`. Both have a time zone."""

    start: datetime.datetime
    end: datetime.datetime

    @property
    def in_utc(self) -> tuple[datetime.datetime, datetime.datetime]:
        """Without a zone, as engines hold timestamps."""
        return _utc(self.start).replace(tzinfo=None), _utc(self.end).replace(tzinfo=None)


PartitionLike: TypeAlias = TimeWindow | datetime.date | str


@dataclass(frozen=True)
class TimePartitions:
    grain: Grain
    start: datetime.datetime
    # Where the last partition ends.
    end: datetime.datetime | None
    timezone: str
    field: str | None
    # Whether Dagster keeps the checks' results for each partition.
    checks: bool = False

    def key(self, window: TimeWindow) -> str:
        """As Dagster spells it. The second of an hour that the clocks repeat has its offset."""
        start = window.start.astimezone(ZoneInfo(self.timezone))
        clock = "" if self.grain != "hourly" else "-%H:%M%z" if start.fold else "-%H:%M"
        return start.strftime("%Y-%m-%d" + clock)

    def around(self, moment: datetime.datetime) -> TimeWindow:
        """The period that holds a moment, whether or not it is between the start and the end."""
        return period_around(_utc(moment).astimezone(ZoneInfo(self.timezone)), self.grain)

    def has(self, window: TimeWindow) -> bool:
        start = _utc(window.start)
        return _utc(self.start) <= start and (self.end is None or start < _utc(self.end))

    def window(self, partition: PartitionLike, *, may_be_outside: bool = False) -> TimeWindow:
        """The partition that a key, its first moment or a window stands for."""
        zone = ZoneInfo(self.timezone)
        given = partition.start if isinstance(partition, TimeWindow) else partition
        start = _moment(given if isinstance(given, str) else given.isoformat(), zone)
        window = start and self.around(start)
        is_whole = not isinstance(partition, TimeWindow) or (window and window.in_utc == partition.in_utc)
        if not (start and window and is_whole and _utc(window.start) == _utc(start)):
            shown = f"{given} to {partition.end}" if isinstance(partition, TimeWindow) else given
            raise LakeLogicError(
                f"'{shown}' is not one of the {self.grain} partitions. "
                f"Write it as in {self.key(self.around(self.start))}."
            )
        if not (may_be_outside or self.has(window)):
            last = self.end and self.around(_utc(self.end) - datetime.timedelta(seconds=1))
            raise LakeLogicError(
                f"there is no partition {self.key(window)}: the first is {self.key(self.around(self.start))}"
                + (f" and the last {self.key(last)}." if last else ".")
            )
        return window

    def between(
        self, first: PartitionLike, last: PartitionLike, *, clips: bool = False
    ) -> Iterator[TimeWindow]:
        """With `clips`, the range may reach beyond the first and the last partition."""
        window, final = (self.window(one, may_be_outside=clips) for one in (first, last))
        end = _utc(final.end)
        if _utc(window.start) >= end:
            raise LakeLogicError(f"the partition {first} comes after {last}. Give the earlier one first.")
        while _utc(window.start) < end:
            if self.has(window):
                yield window
            window = self.around(window.end)


def period_around(local: datetime.datetime, grain: Grain) -> TimeWindow:
    start = local.replace(minute=0, second=0, microsecond=0)
    if grain == "hourly":
        return TimeWindow(start, (_utc(start) + datetime.timedelta(hours=1)).astimezone(local.tzinfo))
    start = start.replace(hour=0, fold=0, day=start.day if grain == "daily" else 1)
    following = start + datetime.timedelta(days=1 if grain == "daily" else 31)
    return TimeWindow(start, following if grain == "daily" else following.replace(day=1))


def _utc(moment: datetime.datetime) -> datetime.datetime:
    """Times of one zone are compared by the clock, which repeats an hour."""
    return moment.astimezone(datetime.UTC)


def _moment(written: str, zone: ZoneInfo) -> datetime.datetime | None:
    if not (found := _MOMENT.fullmatch(written.strip())):
        return None
    year, month, day, hour, minute, offset = found.groups()
    try:
        moment = datetime.datetime.fromisoformat(
            f"{year}-{month}-{day or '01'}T{hour or '00'}:{minute or '00'}{offset or ''}"
        )
    except ValueError:
        return None
    if not 1000 < moment.year < 9999:
        return None
    return moment.astimezone(zone) if offset else moment.replace(tzinfo=zone)


def _folder_format(written: str) -> str:
    codes = set(re.findall("%.?", written))
    if unknown := sorted(codes - set(FOLDER_CODES)):
        raise ValueError(f"'{unknown[0]}' is not supported here. Use {', '.join(FOLDER_CODES)}.")
    if not codes or codes != set(list(FOLDER_CODES)[: len(codes)]):
        raise ValueError(f"'{written}' does not spell a date. Write it as in %Y/%m/%d, from the year down.")
    if re.search(r"[*?\[\\]", written) or {"", ".", ".."} & set(written.strip("/").split("/")):
        raise ValueError(f"'{written}' must name folders below source.path, without wildcards.")
    return written.strip("/")


class SourcePartition(Section):
    format: Annotated[Name, AfterValidator(_folder_format)] | None = None
    file_pattern: Text | None = None
    lookback_days: Count | None = None
    start_date: Name | None = None
    end_date: Name | None = None
    field: Name | None = None
    grain: AnyCase[Grain] | None = None
    timezone: ZoneName = "UTC"
    checks: bool | None = None

    @model_validator(mode="after")
    def _can_be_enforced(self) -> Self:
        for needed, keys in (
            ("start_date", ("field", "grain", "checks")),
            ("format", ("file_pattern", "lookback_days")),
        ):
            for key in keys:
                if getattr(self, key) is not None and not getattr(self, needed):
                    raise ValueError(f"'{key}' has no effect without '{needed}'. Add that, or remove it.")
        if not (self.format or self.start_date):
            raise ValueError("give 'format' to find dated folders, or 'start_date' to run in partitions.")
        start, end = self._bound("start_date"), self.end
        if start and end and _utc(end) <= _utc(start):
            raise ValueError("'end_date' is before 'start_date'. Swap them.")
        if partitions := self.partitions:
            self._check_grain(partitions)
        return self

    def _check_grain(self, partitions: TimePartitions) -> None:
        grain, start, folders = partitions.grain, partitions.start, self.folder_grain
        if self.format and (not folders or _GRAINS.index(grain) > _GRAINS.index(folders)):
            raise ValueError(f"the folders '{self.format}' are too coarse for {grain} partitions.")
        if partitions.around(start).start != start:
            first = partitions.key(partitions.around(start))
            raise ValueError(
                f"no {grain} partition starts at {self.start_date}. Set 'start_date' to {first}."
            )
        offsets = {(start + datetime.timedelta(days=days)).utcoffset() for days in range(0, 366, 30)}
        if self.format and grain == "hourly" and len(offsets) > 1:
            raise ValueError(
                f"the clocks of {self.timezone} repeat an hour, so two partitions would share a folder. "
                "Name the folders in UTC, or set 'grain: daily'."
            )

    def _bound(self, key: str) -> datetime.datetime | None:
        if (written := getattr(self, key)) is None:
            return None
        if moment := _moment(written, ZoneInfo(self.timezone)):
            return moment
        raise ValueError(f"'{key}' is '{written}', which is not a date. Write it as in 2024-03-04.")

    @property
    def folder_grain(self) -> Grain | None:
        depth = sum(code in (self.format or "") for code in FOLDER_CODES)
        return _GRAINS[depth - 2] if depth > 1 else None

    @property
    def end(self) -> datetime.datetime | None:
        """The first moment after `end_date`."""
        if not (last := self._bound("end_date")):
            return None
        parts = len(re.findall(r"\d+", self.end_date or ""))
        return period_around(last, _GRAINS[min(parts, 4) - 2]).end

    @cached_property
    def partitions(self) -> TimePartitions | None:
        if not (start := self._bound("start_date")):
            return None
        grain, end = self.grain or self.folder_grain or "daily", self.end
        end = end and period_around(end - datetime.timedelta(seconds=1), grain).end
        return TimePartitions(grain, start, end, self.timezone, self.field, bool(self.checks))
