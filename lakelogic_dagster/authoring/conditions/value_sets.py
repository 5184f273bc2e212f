"""Sets of values, as spans on a line. Text lies on it as itself, and any other value as a fraction."""

import datetime
import functools
import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.sql.types.calendar import DAY

Position: TypeAlias = Fraction | str
# A place between values: an end of the line, or (0, position, 0 for just below it and 1 for just above).
Cut: TypeAlias = tuple[Any, ...]
Span: TypeAlias = tuple[Cut, Cut]

BOTTOM: Cut = (-1,)
TOP: Cut = (1,)
COMPARISONS = {">": "gt", ">=": "ge", "<": "lt", "<=": "le"}
_EPOCH = datetime.datetime(1970, 1, 1)


def position(value: Any) -> Position:
    """A moment is its microseconds since 1970, and a float the shortest digits that give it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if isinstance(value, datetime.datetime):
        return Fraction((value - _EPOCH) // datetime.timedelta(microseconds=1))
    if isinstance(value, datetime.date):
        return Fraction((value - _EPOCH.date()).days * DAY)
    return Fraction(repr(value) if isinstance(value, float) else value)


def step_of(datatype: DataType) -> Fraction | None:
    """The distance between neighbouring values, for a type that has one."""
    if datatype.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.BOOLEAN, Kind.TIMESTAMP):
        return Fraction(1, 10**datatype.scale)
    return Fraction(DAY) if datatype.kind is Kind.DATE else None


def limits_of(datatype: DataType) -> tuple[Fraction, Fraction] | None:
    if datatype.kind is Kind.INTEGER:
        return Fraction(-(2 ** (datatype.bits - 1))), Fraction(2 ** (datatype.bits - 1) - 1)
    if datatype.kind is Kind.DECIMAL:
        largest = Fraction(10**datatype.precision - 1, 10**datatype.scale)
        return -largest, largest
    return (Fraction(0), Fraction(1)) if datatype.kind is Kind.BOOLEAN else None


@dataclass(frozen=True)
class ValueSet:
    """A set of values. `spans` are in order, and neither empty nor touching."""

    spans: tuple[Span, ...] = ((BOTTOM, TOP),)
    null: bool = True

    @classmethod
    def of(cls, values: Iterable[Any]) -> "ValueSet":
        places = map(position, values)
        return cls(_merged(((0, place, 0), (0, place, 1)) for place in places), null=False)

    @classmethod
    def compared(cls, op: str, value: Any) -> "ValueSet":
        """The values x for which `x op value` is true."""
        below, above = (0, position(value), 0), (0, position(value), 1)
        spans = {
            "lt": [(BOTTOM, below)],
            "le": [(BOTTOM, above)],
            "gt": [(above, TOP)],
            "ge": [(below, TOP)],
            "eq": [(below, above)],
            "ne": [(BOTTOM, below), (above, TOP)],
        }
        return cls(tuple(spans[op]), null=False)

    @classmethod
    def between(cls, low: Any, high: Any) -> "ValueSet":
        return cls.compared("ge", low) & cls.compared("le", high)

    @classmethod
    def within(cls, bounds: Iterable[tuple[str, Any]]) -> "ValueSet":
        """The values that meet every bound, such as `(">=", 0)`."""
        ends = (cls.compared(COMPARISONS[sign], end) for sign, end in bounds)
        return functools.reduce(operator.and_, ends, cls(null=False))

    def __bool__(self) -> bool:
        return self.null or bool(self.spans)

    def __contains__(self, value: Any) -> bool:
        return self.null if value is None else bool(self & ValueSet.of([value]))

    def __invert__(self) -> "ValueSet":
        cuts = [BOTTOM, *(cut for span in self.spans for cut in span), TOP]
        gaps = zip(cuts[::2], cuts[1::2], strict=True)
        return ValueSet(tuple((low, high) for low, high in gaps if low < high), not self.null)

    def __or__(self, other: "ValueSet") -> "ValueSet":
        return ValueSet(_merged([*self.spans, *other.spans]), self.null or other.null)

    def __and__(self, other: "ValueSet") -> "ValueSet":
        return ~(~self | ~other)

    @property
    def points(self) -> list[Position] | None:
        """Its values, if it is made of single ones."""
        is_listed = all(len(low) > 1 and low[:2] == high[:2] for low, high in self.spans)
        return [low[1] for low, _ in self.spans] if is_listed else None

    def on_grid(self, step: Fraction) -> Iterator[tuple[int | None, int | None]]:
        """The first and last multiple of `step` in each span that has any. None is no end."""
        for low, high in self.spans:
            first = last = None
            if low != BOTTOM:
                first = math.floor(low[1] / step) + 1 if low[2] else math.ceil(low[1] / step)
            if high != TOP:
                last = math.floor(high[1] / step) if high[2] else math.ceil(high[1] / step) - 1
            if first is None or last is None or first <= last:
                yield first, last

    def held_by(self, datatype: DataType) -> "ValueSet":
        """Without the spans in which the type has no value."""
        step, limits = step_of(datatype), limits_of(datatype)
        if step is None:
            return self
        spans = (self & ValueSet.between(*limits) if limits else self).spans
        return ValueSet(tuple(span for span in spans if any(ValueSet((span,)).on_grid(step))), self.null)


def _merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


ANYTHING = ValueSet()
PRESENT = ValueSet(null=False)
MISSING = ValueSet((), null=True)
TRUE = ValueSet.of([True])
FALSE = ValueSet.of([False])
