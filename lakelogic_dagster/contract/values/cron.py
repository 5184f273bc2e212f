"""Checking a cron expression, so that a contract's schedule is known to be good without Dagster."""

import re
from typing import NamedTuple

WORDS = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 0", "monthly": "0 0 1 * *"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_DAYS_IN = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_ITEM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>[0-9]+))?")


class _Part(NamedTuple):
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()


_PARTS = (
    _Part("minute", 0, 59),
    _Part("hour", 0, 23),
    _Part("day", 1, 31),
    _Part("month", 1, 12, _MONTHS),
    _Part("weekday", 0, 7, _WEEKDAYS),
)


def checked_cron(written: str) -> str:
    """In five parts and lower case. Raises `ValueError` with what is wrong."""
    text = " ".join(written.lower().split())
    texts = WORDS.get(text.lstrip("@"), text).split()
    if len(texts) != len(_PARTS):
        raise ValueError(
            f"'{written}' is not a schedule. Write cron, as in '0 6 * * *', or one of: {', '.join(WORDS)}."
        )
    texts[2::2] = ["*" if one == "?" else one for one in texts[2::2]]
    try:
        _, _, days, months, _ = (_values(one, part) for one, part in zip(texts, _PARTS, strict=True))
        if min(days) > max(_DAYS_IN[month - 1] for month in months):
            raise ValueError("that month has no such day")
    except ValueError as error:
        raise ValueError(
            f"'{written}' is not a valid cron schedule: {error}. "
            "Its parts are minute, hour, day, month and weekday."
        ) from None
    return " ".join(texts)


def _values(text: str, part: _Part) -> set[int]:
    if part.name == "day" and text == "l":
        # The last day, which every month has.
        return {28}
    if part.name == "weekday" and (nth := re.fullmatch(r"(\w+)#[1-5]", text)):
        return {_number(nth[1], part)}
    return {value for item in text.split(",") for value in _span(item, part)}


def _span(item: str, part: _Part) -> range:
    found = _ITEM.fullmatch(item)
    if not found:
        raise ValueError(f"the {part.name} cannot be '{item}'")
    step = int(found["step"] or 1)
    if not 1 <= step <= part.high - part.low:
        raise ValueError(f"a step of the {part.name} is from 1 to {part.high - part.low}, not {step}")
    first = _number(found["first"], part) if found["first"] else part.low
    is_single = found["first"] and not found["step"]
    last = _number(found["last"], part) if found["last"] else first if is_single else part.high
    # Sunday ends a week as well as starting one.
    last = 7 if part.name == "weekday" and last == 0 < first else last
    if last < first:
        raise ValueError(f"the range {item} runs backwards, so write it as two with a comma between")
    # Crons differ on what these mean.
    if (found["last"] or found["step"]) and last - first < step:
        raise ValueError(f"{item} is only one {part.name}, so write that number")
    return range(first, last + 1, step)


def _number(text: str, part: _Part) -> int:
    if text in part.names:
        return part.low + part.names.index(text)
    if not (text.isascii() and text.isdigit() and part.low <= int(text) <= part.high):
        raise ValueError(f"the {part.name} is from {part.low} to {part.high}, not {text}")
    return int(text)
