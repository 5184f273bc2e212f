"""Landing folders that are named by date, as `source.partition.format` spells them."""

import datetime
import re
from zoneinfo import ZoneInfo

from lakelogic_dagster.contract.sections.partitions import SourcePartition, TimeWindow, period_around

_CODE = re.compile("%.")


class DatedFolders:
    """A pattern of landing folders, which tells the period of a file from its path."""

    def __init__(self, partition: SourcePartition) -> None:
        self._partition, self._format = partition, partition.format or ""
        self._codes = _CODE.findall(self._format)
        digits = _CODE.sub(lambda code: f"([0-9]{{{_width(code[0])}}})", re.escape(self._format))
        self._spelling = re.compile(digits + "(?:/|$)")
        self._zone = ZoneInfo(partition.timezone)

    def glob(self) -> tuple[str, ...]:
        return tuple(_CODE.sub(lambda code: "[0-9]" * _width(code[0]), self._format).split("/"))

    def period_of(self, below: str) -> TimeWindow | None:
        """The time that a path below the landing folder stands for, if it spells one."""
        if not (found := self._spelling.match(below)):
            return None
        pairs = set(zip(self._codes, map(int, found.groups()), strict=True))
        if len(parts := dict(pairs)) < len(pairs):
            return None
        try:
            day = datetime.datetime(parts["%Y"], parts.get("%m", 1), parts.get("%d", 1), tzinfo=self._zone)
            start, grain = day.replace(hour=parts.get("%H", 0)), self._partition.folder_grain
            return (
                period_around(start, grain)
                if grain
                else TimeWindow(start, start.replace(year=start.year + 1))
            )
        except (ValueError, OverflowError):
            return None

    def setting_against(self, period: TimeWindow) -> str | None:
        """The key that keeps its files out of a run that names no partition."""
        partition, partitions = self._partition, self._partition.partitions
        if partitions and period.start < partitions.start and not partitions.has(period):
            return "start_date"
        if not (partitions.has(period) if partitions else not partition.end or period.start < partition.end):
            return "end_date"
        if partition.lookback_days is not None:
            today = period_around(datetime.datetime.now(self._zone), "daily").start
            if (today - period.end) // datetime.timedelta(days=1) >= partition.lookback_days:
                return "lookback_days"
        return None


def _width(code: str) -> int:
    return 4 if code == "%Y" else 2
