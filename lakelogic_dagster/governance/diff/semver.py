"""Whether a version rose enough for a change."""

import re

from lakelogic_dagster.governance.diff.changes import ChangeLevel

_VERSION = re.compile(r"v?([0-9]{1,18})(?:\.([0-9]{1,18})(?:\.([0-9]{1,18})(?:[-+].+)?)?)?", re.IGNORECASE)


def _numbers(version: str) -> tuple[int, ...] | None:
    found = _VERSION.fullmatch(version.strip())
    return tuple(int(part or 0) for part in found.groups()) if found else None


def version_needed(old: str, level: ChangeLevel) -> str | None:
    if not (numbers := _numbers(old)):
        return None
    major, minor, patch = numbers
    rises = (numbers, (major, minor, patch + 1), (major, minor + 1, 0), (major + 1, 0, 0))
    return ".".join(map(str, rises[level]))


def version_problem(old: str, new: str, level: ChangeLevel) -> str | None:
    if old == new and level is ChangeLevel.NONE:
        return None
    if not (after := _numbers(new)):
        return f"The version '{new}' cannot be compared. Write it as in 1.2.0."
    # A contract that had no such version gets its first.
    if not (needed := version_needed(old, level)) or after >= (_numbers(needed) or ()):
        return None
    if level is ChangeLevel.NONE:
        return f"The version fell from {old} to {new}. Set it to at least {needed}."
    moved = f"is still {new}" if old == new else f"went from {old} to {new}"
    return f"The version {moved}, and a {level} change needs at least {needed}."
