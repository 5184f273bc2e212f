"""When a delivery's rows became true: at the date in its name or folder, else at its load."""

import contextlib
import datetime
import re
from dataclasses import replace

from lakelogic_dagster.sources.files.file_inputs import FileInput
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.values.row_hashes import EPOCH, MICROSECOND
from lakelogic_dagster.storage.ledger.ledger import THIS_COMMIT
from lakelogic_dagster.storage.planner.load_plan import LoadPlan

# Year first, as only such dates sort by name. A time may follow.
_DATE = re.compile(
    r"(?<![0-9])((?:19|20)[0-9]{2})(?:[-_./]|/month=)?([01][0-9])(?:[-_./]|/day=)?([0-3][0-9])"
    r"(?:(?:[-_T /]|/hour=)?([0-2][0-9])(?:[-_:.]?([0-5][0-9])(?:[-_:.]?([0-5][0-9]))?)?)?(?![0-9])"
)
# In microseconds: between the files of one run, which leaves room for a late one.
_STEP = 1_000


def _date_in(path: str) -> tuple[datetime.datetime, int] | None:
    """The last one, and where it ends."""
    for found in reversed(list(_DATE.finditer(path))):
        year, month, day, hour, minute, second = (int(part or 0) for part in found.groups())
        # Two digits after a date may only count its files.
        has_time = found[5] or re.search("T|/", found[0][found.end(3) - found.start() :])
        with contextlib.suppress(ValueError):
            return datetime.datetime(
                year, month, day, *(hour, minute, second) if has_time else ()
            ), found.end()
    return None


def date_named(path: str) -> datetime.datetime | None:
    return found[0] if (found := _date_in(path)) else None


def dated_folder(source: Input) -> str | None:
    """The folder that has a date, whatever dates the names of its files have."""
    folder = source.below.rpartition("/")[0] + "/" if isinstance(source, FileInput) else ""
    found = _date_in(folder)
    return folder[: folder.index("/", found[1])] if found else None


def date_deliveries(plan: LoadPlan) -> None:
    """Dates never fall from one delivery to the next, so that they agree with the order of the names."""
    ledger = plan.applied()
    new = {
        one.entry.number: one
        for one in plan.read
        if one.entry.commit == THIS_COMMIT and one.entry.parent is None
    }
    ordered = [one for one in ledger.in_order(ledger.in_force) if one.parent is None] if new else []
    ceilings: dict[int, int | None] = {}
    ceiling = None
    for entry in reversed(ordered):
        ceilings[entry.number], ceiling = ceiling, ceiling if entry.number in new else entry.date
    floor, snapshot, dates = ledger.facts.adopted_at or 0, None, {}
    for entry in ordered:
        date, ceiling = entry.date, ceilings[entry.number]
        if read := new.get(entry.number):
            source = read.delivery.input
            named = _date_in(source.below) if isinstance(source, FileInput) else None
            date = (named[0] - EPOCH) // MICROSECOND if named else date
            if entry.snapshot is not None and entry.snapshot == snapshot:
                date = floor
            elif date < floor or (date == floor and not named):
                date = floor + _STEP
            if ceiling is not None and (date > ceiling or (date == ceiling and not named)):
                date = (max(floor, ceiling - 1_000 * _STEP) + ceiling) // 2
            dates[entry.number] = date
        floor, snapshot = max(floor, date), entry.snapshot
    plan.read = [
        replace(one, entry=one.entry._replace(date=dates.get(one.entry.number, one.entry.date)))
        for one in plan.read
    ]
