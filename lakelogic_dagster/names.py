"""How a name that someone typed finds the name that they meant."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence

_GAPS = re.compile(r"[\s_-]+")


def spaced_key(name: str) -> str:
    """The same for `Order ID`, `order-id` and `order_id`."""
    return _GAPS.sub("_", name.strip().lower())


def squeezed_key(name: str) -> str:
    """The same for `OrderID` too. A leading underscore counts, so `_id` is not `id`."""
    key = spaced_key(name)
    return key[:1] + key[1:].replace("_", "")


def matches(name: str, known: Collection[str]) -> list[str]:
    """The known names that `name` stands for, by the strictest comparison that finds any."""
    if name in known:
        return [name]
    for key in (str.lower, spaced_key, squeezed_key):
        wanted = key(name)
        if found := [other for other in known if key(other) == wanted]:
            return found
    return []


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {other.lower(): other for other in known}
    found = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def suggest(name: str, known: Iterable[str], *, listed: int = 14) -> str:
    """A sentence to append to an error: the nearest name, else the choices if they are few."""
    choices = list(known)
    if found := nearest(name, choices):
        return f" Did you mean '{found}'?"
    return f" Choose from: {', '.join(choices)}." if 0 < len(choices) <= listed else ""


def unused(name: str, taken: Collection[str]) -> str:
    """`name`, numbered from 2 if `taken` (in lower case) has it."""
    candidate, number = name, 1
    while candidate.lower() in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def some_of(names: Sequence[str], most: int = 5) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def rounded(number: float) -> str:
    """To four digits, or to a whole number where it has more."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"
