"""Checking a cron expression, so that a contract's schedule is known to be good without Dagster.

`cronsim` parses it. What Dagster's own cron refuses or reads in another way is refused as well.
"""

import datetime
import re

from cronsim import CronSim, CronSimError

WORDS = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 0", "monthly": "0 0 1 * *"}
_RANGES = {"minute": "0 to 59", "hour": "0 to 23", "day": "1 to 31", "month": "1 to 12", "weekday": "0 to 7"}
# Dagster has the last day and the nth weekday only on their own, and no other use of `l` or `#`.
_SHARED = re.compile(r"l|\w+#.|(?:(?:\*|(?:[0-9]+|[a-z]{3})(?:-\w+)?)(?:/[0-9]+)?(?:,|$))+")


def checked_cron(written: str) -> str:
    """In five parts and lower case. Raises `ValueError` with what is wrong."""
    text = " ".join(written.lower().split())
    texts = WORDS.get(text.lstrip("@"), text).split()
    if len(texts) != len(_RANGES):
        raise ValueError(
            f"'{written}' is not a schedule. Write cron, as in '0 6 * * *', or one of: {', '.join(WORDS)}."
        )
    texts[2::2] = ["*" if one == "?" else one for one in texts[2::2]]
    if problem := next(filter(None, map(_problem, _RANGES, texts)), None) or (
        not _parsed(day=texts[2], month=texts[3]) and "that month has no such day"
    ):
        raise ValueError(
            f"'{written}' is not a valid cron schedule: {problem}. "
            "Its parts are minute, hour, day, month and weekday."
        )
    return " ".join(texts)


def _problem(name: str, text: str) -> str | None:
    if not _SHARED.fullmatch(text):
        return f"the {name} cannot be '{text}'"
    for item in text.split(","):
        # Sunday ends a week as well as starting one.
        usual = re.sub(r"^(?!0+-|sun-)(\w+)-(?:sun|0+)\b", r"\1-7", item) if name == "weekday" else item
        if not (parsed := _parsed(**{name: usual})):
            advice = ". A range runs upwards, and a step is at least 1" * bool(re.search("[-/]", item))
            return f"the {name} is from {_RANGES[name]}, not {item}{advice}"
        if re.search("[-/]", item) and len(getattr(parsed, f"{name}s")) == 1:
            return f"{item} is only one {name}, so write that number"
    return None


def _parsed(**parts: str) -> CronSim | None:
    """The parts that are not given are `*`."""
    try:
        return CronSim(" ".join(parts.get(name, "*") for name in _RANGES), datetime.datetime.min)
    except CronSimError:
        return None
