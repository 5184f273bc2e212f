"""Dates that are not written the ISO way. A column has one spelling."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.contract.values.date_formats import (
    DAY,
    MONTH,
    MONTH_NAME,
    MONTHS,
    OFFSET,
    date_pattern,
)
from lakelogic_dagster.sources.values.text_columns import has_any, joined, matching, text, where
from lakelogic_dagster.sql.types.from_text import USUAL_CLOCK

# Never a date in another spelling. It is used within patterns over whole records too.
PLAIN_CELL = r" *(?:[0-9]{4}-[-+0-9:.TZUC ]*|[0-9]{0,8}|[A-Za-z/]+) *"

_YEAR, _MONTH, _DAY = "(?P<year>[0-9]{4})", f"(?P<month>{MONTH})", f"(?P<day>{DAY})"
_NAME, _ORDINAL = rf"(?P<month>{MONTH_NAME})\.?", "(?:st|nd|rd|th)?"
_TIME = (
    r"(?:(?:,? +|T)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})"
    rf"(?:[.,](?P<fraction>[0-9]+))?)?(?:[ \x{{202f}}]?(?P<half>[AaPp][Mm]))?(?: ?(?P<offset>{OFFSET}))?)?"
)
LOOKS_LIKE_A_DATE = (
    rf"^[0-9]{{1,4}}[-/. ]+[0-9]{{1,2}}[-/. ]+[0-9]{{1,4}}|[0-9].*{MONTH_NAME}|{MONTH_NAME}.*[0-9]"
)
_PLAIN = r"^(?:[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}|[0-9]{8})(?:$|[Tt ].*[^Mm]$)"
# Times make cells distinct, and each distinct cell is slow to read. One time stands in for all usual ones.
_USUAL_TIME, _STAND_IN = f" {USUAL_CLOCK}$", " 13:14:15"
_DECLARED_TIME = date_pattern("yyyy-MM-dd HH:mm:ss").partition("\\ ")[2]
_SET_IT = "set source.options.date_formats"


def _spelling(day: str) -> str:
    return f"^{day}{_TIME}$"


_MARKS = {"/": "/", ".": r"\. ?", "-": "-"}
# Each of these may be read day first or month first.
_EITHER_WAY = {
    mark: (_spelling(gap.join((_DAY, _MONTH, _YEAR))), _spelling(gap.join((_MONTH, _DAY, _YEAR))))
    for mark, gap in _MARKS.items()
}
_ONE_WAY = {
    **{f"yyyy{mark}MM{mark}dd": _spelling(gap.join((_YEAR, _MONTH, _DAY))) for mark, gap in _MARKS.items()},
    "d MMM yyyy": _spelling(rf"{_DAY}{_ORDINAL}[-/. ]*{_NAME}[-/, ]*{_YEAR}"),
    "MMM d, yyyy": _spelling(f"{_NAME}[-/ ]*{_DAY}{_ORDINAL}[-/, ]+{_YEAR}"),
    "yyyy MMM d": _spelling(f"{_YEAR}[-/. ]{_NAME}[-/ ]{_DAY}"),
}
_NO_SUCH_DAY = r"^(?:3[01]\D+0?2|31\D+(?:0?[469]|11)|0?2\D+3[01]|(?:0?[469]|11)\D+31)\D"
_SAME_BOTH_WAYS = "^(?:" + "|".join(rf"0?{number}\D+0?{number}" for number in range(1, 13)) + r")\D"


@dataclass(frozen=True)
class DateFormat:
    """One way to write a date, with the patterns that turn it into ISO 8601."""

    patterns: tuple[str, ...]
    note: str
    hint: str
    # Set where the order of day and month is open, so that only a date like 05/05/2024 can be read.
    is_order_open: bool = False

    @classmethod
    def declared(cls, formats: tuple[str, ...]) -> "DateFormat":
        return cls(tuple(map(date_pattern, formats)), "", "it fits none of source.options.date_formats")

    def fits(self, cells: pa.Array) -> pa.Array:
        return self.respell(cells)[0].is_valid()

    def respell(self, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The cells that change, and the hints. Both are null for any other cell."""
        if not self._keeps_times or not has_any(has_time := _has_usual_time(cells)):
            return self._respell_distinct(cells)
        plain, hints = self._respell_distinct(_at_one_time(cells, has_time))
        times = pc.binary_slice(cells.cast(pa.large_binary()), -len(_STAND_IN))
        times = pc.if_else(has_time, times, None).view(pa.large_string())
        days = pc.binary_replace_slice(plain, len("2024-01-31"), 1 << 31, "")
        return pc.if_else(has_time, joined(days, times), plain), hints

    @property
    def _keeps_times(self) -> bool:
        """Whether each pattern takes any usual time as it is, or has no time."""
        return all(one.endswith((f"{_TIME}$", _DECLARED_TIME)) or ":" not in one for one in self.patterns)

    def _respell_distinct(self, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
        encoded = cells.dictionary_encode()
        distinct = encoded.dictionary
        readable = where(matching(distinct, _SAME_BOTH_WAYS), distinct) if self.is_order_open else distinct
        plain = pa.nulls(len(distinct), pa.large_string())
        for pattern in self.patterns:
            plain = pc.coalesce(plain, _as_iso(where(plain.is_null(), readable), pattern))
        is_unread = pc.and_not(plain.is_null(), matching(distinct, _PLAIN))
        hints = where(pc.and_(is_unread, matching(distinct, LOOKS_LIKE_A_DATE)), self.hint)
        return plain.take(encoded.indices), hints.take(encoded.indices)


def _has_usual_time(cells: pa.Array) -> pa.Array:
    is_long = pc.greater(pc.binary_length(cells), len(_STAND_IN) + 5).fill_null(False)
    return matching(cells, _USUAL_TIME) if has_any(is_long) else is_long


def _at_one_time(cells: pa.Array, has_time: pa.Array) -> pa.Array:
    if not has_any(has_time):
        return cells
    return pc.if_else(has_time, pc.binary_replace_slice(cells, -len(_STAND_IN), 1 << 31, _STAND_IN), cells)


def _as_iso(cells: pa.Array, pattern: str) -> pa.Array:
    found = pc.extract_regex(cells, pattern)
    parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))

    def part(name: str, default: str) -> pa.Array:
        given = parts.get(name, where(found.is_valid(), ""))
        return pc.if_else(pc.equal(given, ""), text(default), given)

    year, month = parts["year"], parts["month"]
    century = pc.if_else(pc.less(year, "69"), text("20"), text("19"))
    year = pc.if_else(pc.equal(pc.binary_length(year), 2), joined(century, year), year)
    names = pa.array([name[:3] for name in MONTHS], pa.large_string())
    named = pc.add(pc.index_in(pc.ascii_lower(pc.utf8_slice_codeunits(month, 0, 3)), names), 1)
    month = pc.coalesce(named.cast(pa.large_string()), month)
    day = joined(year, "-", pc.ascii_lpad(month, 2, "0"), "-", pc.ascii_lpad(parts["day"], 2, "0"))
    has_time = pc.not_equal(part("hour", ""), "")
    if not has_any(has_time):
        return day
    hour, half = part("hour", "0").cast(pa.int32()), pc.ascii_lower(part("half", ""))
    on_the_clock = pc.add(pc.if_else(pc.equal(hour, 12), 0, hour), pc.if_else(pc.equal(half, "pm"), 12, 0))
    hour = pc.if_else(pc.equal(half, ""), hour, pc.if_else(pc.less_equal(hour, 12), on_the_clock, None))
    fraction = pc.utf8_rtrim(joined(".", pc.utf8_slice_codeunits(part("fraction", ""), 0, 6)), ".")
    offset = pc.replace_substring_regex(part("offset", ""), "GMT|UTC", "Z")
    hours = pc.ascii_lpad(hour.cast(pa.large_string()), 2, "0")
    moment = joined(day, " ", hours, ":", part("minute", "00"), ":", part("second", "00"), fraction, offset)
    return pc.if_else(has_time, moment, day)


class DateEvidence:
    """What one column's cells say."""

    def __init__(self) -> None:
        self._cells: Counter[str] = Counter()
        self._plain = 0
        self._day_first = self._month_first = self._is_unusual = False

    def add(self, cells: pa.Array) -> None:
        cells = _at_one_time(cells, _has_usual_time(cells))
        distinct, counts = pc.value_counts(cells.drop_null()).flatten()
        is_plain = matching(distinct, _PLAIN)
        self._plain += pc.sum(counts.filter(is_plain), min_count=0).as_py()
        is_other = pc.and_not(matching(distinct, LOOKS_LIKE_A_DATE), is_plain)
        if not has_any(is_other):
            return
        self._is_unusual = True
        distinct, counts = distinct.filter(is_other), counts.filter(is_other)
        exists = pc.invert(matching(distinct, _NO_SUCH_DAY))
        found = {name: matching(distinct, pattern) for name, pattern in _ONE_WAY.items()}
        for mark, patterns in _EITHER_WAY.items():
            day_first, month_first = (pc.and_(matching(distinct, one), exists) for one in patterns)
            self._day_first |= has_any(pc.and_not(day_first, month_first))
            self._month_first |= has_any(pc.and_not(month_first, day_first))
            found[mark] = pc.or_(day_first, month_first)
        for name, flags in found.items():
            self._cells[name] += pc.sum(counts.filter(flags), min_count=0).as_py()

    @property
    def is_day_first(self) -> bool | None:
        """None where the cells point both ways, or neither."""
        return self._day_first if self._day_first != self._month_first else None

    def spelling(self) -> DateFormat | None:
        """None if the column needs none."""
        if not self._is_unusual:
            return None
        (name, most), (_, next_most) = self._cells.most_common(2)
        if not most:
            return DateFormat((), "", f"its spelling is not detected: {_SET_IT}")
        is_contested = name in _EITHER_WAY and self._day_first and self._month_first
        if is_contested or most == next_most or (most <= self._plain and name != "yyyy-MM-dd"):
            return DateFormat((), "in several spellings", f"the column has several spellings: {_SET_IT}")
        if name in _ONE_WAY:
            pattern = _ONE_WAY[name]
        elif self._day_first or self._month_first:
            pattern = _EITHER_WAY[name][self._month_first]
            name = name.join(("dd", "MM", "yyyy") if self._day_first else ("MM", "dd", "yyyy"))
        else:
            hint = f"nothing says whether the day or the month is first: {_SET_IT}"
            return DateFormat(
                _EITHER_WAY[name][:1], "in an order that is not clear", hint, is_order_open=True
            )
        return DateFormat((pattern,), f"as {name}", f"the column's dates are {name}: {_SET_IT}")
