"""Lengths of time as people write them: `30m`, `24h`, `2 days`, `PT1H`."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator

from lakelogic_dagster.contract.base import Name

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_UNIT = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?"
_PART = re.compile(rf"([0-9]{{1,7}}(?:\.[0-9]+)?) ?({_UNIT})(?![a-z]) ?")
# Without months and years, whose length varies.
_ISO = re.compile(r"p((?:[0-9.]+[wd])*)(?:t((?:[0-9.]+[hms])+))?")
_LONGEST = timedelta(days=36_500)


def duration(written: str) -> timedelta:
    text = written.strip().lower()
    if iso := _ISO.fullmatch(text):
        text = "".join(iso.groups(""))
    if not text or _PART.sub("", text):
        raise ValueError(f"'{written}' is not a length of time. Write it with a unit, as in 30m, 24h or 7d.")
    seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in _PART.findall(text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"'{written}' is over 100 years. Shorten it.")
    return timedelta(seconds=seconds)


def spelled(length: timedelta) -> str:
    """In its two largest units, as in `3d 4h`."""
    left, parts = int(length.total_seconds()), list[str]()
    for unit in "dhms":
        count, left = divmod(left, _SECONDS[unit])
        if count or parts:
            parts.append(f"{count:,}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"


def at_least(shortest: timedelta) -> AfterValidator:
    def check(written: str) -> str:
        if duration(written) < shortest:
            raise ValueError(f"'{written}' is too short. Give at least {spelled(shortest)}.")
        return written

    return AfterValidator(check)


# It stays as written, and `duration` gives its length.
Duration = Annotated[Name, at_least(timedelta())]
