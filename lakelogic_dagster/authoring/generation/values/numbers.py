"""Numbers, moments and booleans, drawn as whole multiples of a unit."""

import datetime
import itertools
import math
from fractions import Fraction
from typing import Any, TypeAlias

import polars as pl

from lakelogic_dagster.authoring.conditions.value_sets import PRESENT, ValueSet, limits_of, position, step_of
from lakelogic_dagster.authoring.generation.values.name_hints import NameHint, usual_range
from lakelogic_dagster.authoring.generation.values.randomness import RandomSource, replaced
from lakelogic_dagster.contract.sections.testing import Distribution
from lakelogic_dagster.datatypes import BOOLEAN, DATE, FLOAT, TIMESTAMP, DataType
from lakelogic_dagster.engines.polars.lowerings import polars_type
from lakelogic_dagster.sql.types.calendar import DAY, SECOND
from lakelogic_dagster.sql.types.grammar import read_constant

Spans: TypeAlias = list[tuple[int, int]]

EDGE_SHARE = 0.02
_LARGEST = 10**37
# Fewer values than this are too few to look varied.
_VARIETY = 20
_CALENDAR = ValueSet.between(datetime.datetime.min, datetime.datetime.max)


def positions(values: pl.Series) -> pl.Series:
    """As floats on the line of `domains`."""
    moved = values.cast(pl.Datetime("us")).to_physical() if values.dtype.is_temporal() else values
    return moved.cast(pl.Float64)


def from_positions(places: pl.Series, datatype: DataType) -> pl.Series:
    """The nearest values of a type, and null where it has none."""
    if (step := step_of(datatype)) is None:
        return places.set(places.is_finite().not_(), None)
    return _typed((places / float(step)).round().cast(pl.Int128, strict=False), step, datatype)


def _typed(units: pl.Series, unit: Fraction, datatype: DataType) -> pl.Series:
    target = polars_type(datatype)
    if datatype == FLOAT:
        # Dividing by a constant would multiply by its inverse, which changes the last digit.
        return units.cast(pl.Float64) / pl.repeat(float(1 / unit), len(units), eager=True)
    if datatype.is_temporal:
        ((first, last),) = _CALENDAR.on_grid(unit)
        units = units.set(units.is_between(first, last).not_(), None)
        micros = (units.cast(pl.Int64) * int(unit)).cast(pl.Datetime("us"))
        return micros.cast(target)
    if unit == 1:
        return units.cast(pl.Int8 if datatype == BOOLEAN else target, strict=False).cast(target)
    digits = len(str(unit.denominator)) - 1
    padded = units.abs().cast(pl.String).str.zfill(digits + 1)
    sign = pl.Series(["", "-"]).gather((units < 0).cast(pl.UInt8))
    return (sign + padded.str.head(-digits) + "." + padded.str.tail(digits)).cast(target, strict=False)


def _wide(number: int) -> pl.Series:
    return pl.Series([number], dtype=pl.Int128)


def _size(spans: Spans) -> int:
    return sum(last - first + 1 for first, last in spans)


def _clipped(spans: Spans, low: int, high: int) -> Spans:
    return [(max(first, low), min(last, high)) for first, last in spans if first <= high and last >= low]


class NumberGenerator:
    """Values of a domain: mostly the usual ones for the name, and some at its ends.

    `room` is how many different ones there must be, if the domain has them.
    """

    def __init__(
        self,
        datatype: DataType,
        domain: ValueSet,
        meaning: NameHint,
        *,
        rows: int,
        room: int,
        has_edges: bool,
    ) -> None:
        self._type, self._meaning = datatype, meaning
        limits = limits_of(datatype)
        whole = _CALENDAR if datatype.is_temporal else ValueSet.between(*limits) if limits else PRESENT
        domain = domain if (domain & whole).held_by(datatype).spans else PRESENT
        wanted = max(room, _VARIETY)

        def spans_in(unit: Fraction) -> Spans:
            grid = (domain & whole & ValueSet.between(-_LARGEST * unit, _LARGEST * unit)).on_grid(unit)
            return [(first or 0, last or 0) for first, last in grid]

        def fineness(unit: Fraction) -> tuple[int, int]:
            return len(spans := spans_in(unit)), min(_size(spans), wanted)

        units = self._units()
        is_fine = fineness(units[0]) == (len(domain.spans), wanted)
        self._unit = unit = units[0] if is_fine else max(units, key=fineness)
        self._spans = spans_in(unit) or [(0, 0)]
        # The ends of the type are nobody's bounds.
        natural = [end for span in whole.on_grid(unit) for end in span]
        ends = [None if end in natural else end for span in (domain & whole).on_grid(unit) for end in span]
        self._edges = [
            end for end in ends if has_edges and end is not None and _clipped(self._spans, end, end)
        ]
        low, high = (Fraction(position(end)) / unit for end in usual_range(meaning, datatype, rows))
        self._core = self._usual(math.ceil(low), math.floor(high), wanted)
        is_bounded = None not in ends
        if is_bounded and (domain.points is not None or not (meaning.usual or datatype.is_temporal)):
            self._core = self._spans
        self.is_listed = domain.points is not None
        self.capacity = float(_size(self._core))

    def _units(self) -> list[Fraction]:
        datatype = self._type
        if datatype.is_temporal:
            return [Fraction(DAY)] if datatype == DATE else [Fraction(SECOND), Fraction(1)]
        finest = 22 if datatype == FLOAT else datatype.scale
        return [Fraction(1, 10**digits) for digits in range(min(self._meaning.digits, finest), finest + 1)]

    def _usual(self, low: int, high: int, wanted: int) -> Spans:
        """The usual range, widened until it has enough: moments into the past first, numbers upward."""
        enough = min(wanted if wanted > _VARIETY else min(wanted, (high - low) // 2 + 1), _size(self._spans))
        for down, up in ((1, 0) if self._type.is_temporal else (0, 1), (1, 1)):
            for doublings in range(130):
                more = (high - low + 1) * (2**doublings - 1)
                if _size(core := _clipped(self._spans, low - down * more, high + up * more)) >= enough:
                    return core
        return self._spans

    def _at(self, index: pl.Series) -> pl.Series:
        """The core's values, counted from its first."""
        sizes = [last - first + 1 for first, last in self._core]
        before = [0, *itertools.accumulate(sizes[:-1])]
        shifts = pl.Series(
            [first - skipped for (first, _), skipped in zip(self._core, before, strict=True)], dtype=pl.Int128
        )
        index = index.cast(pl.Int128)
        if len(sizes) == 1:
            return index + shifts
        return index + shifts.gather(
            pl.Series(before, dtype=pl.Int128).search_sorted(index, side="right") - 1
        )

    def draw(self, rng: RandomSource, count: int) -> pl.Series:
        size = _size(self._core)
        if self._meaning.is_skewed and size > 2 and not self.is_listed:
            shares = rng.shares(count)
            units = self._at((shares * shares * float(size)).cast(pl.Int128))
        else:
            units = self._at(rng.below(size, count))
        if self._edges and not self.is_listed:
            at_edge = rng.hits(EDGE_SHARE, count)
            units = replaced(
                units, at_edge, rng.pick(pl.Series(self._edges, dtype=pl.Int128), int(at_edge.sum()))
            )
        return _typed(units, self._unit, self._type)

    def small(self, rng: RandomSource, count: int) -> pl.Series:
        """As many of each order of magnitude, counted from the first value."""
        index = (rng.shares(count) * math.log(self.capacity)).exp().cast(pl.Int128)
        return _typed(self._at(index), self._unit, self._type)

    def in_turn(self, serials: pl.Series) -> pl.Series:
        """A different value for each, until there are no more. Whole numbers count up."""
        size = min(_size(self._core), 2**62)
        strides = itertools.count(1 if self._type.bits else max(int(size * 0.618), 1))
        stride = next(one for one in strides if math.gcd(one, size) == 1)
        index = serials.cast(pl.Int128) * _wide(stride) % _wide(size)
        return _typed(self._at(index), self._unit, self._type)

    def distributed(self, rng: RandomSource, count: int, shape: Distribution) -> pl.Series:
        """Cut off at the ends of the domain. Null where a draw lay beyond them."""

        def place(text: str) -> float:
            return float(position(read_constant(text, self._type)))

        unit = float(self._unit)
        if shape.uniform:
            low, high = place(shape.uniform.min) - unit / 2, place(shape.uniform.max) + unit / 2
            places = rng.shares(count) * (high - low) + low
        elif bell := shape.normal:
            spread = float(bell.stddev) * (DAY if self._type in (DATE, TIMESTAMP) else 1)
            places = rng.normal(count) * spread + place(bell.mean)
        else:
            bell = shape.lognormal
            assert bell is not None
            variance = math.log1p((float(bell.stddev) / place(bell.mean)) ** 2)
            places = (rng.normal(count) * variance**0.5 + math.log(place(bell.mean)) - variance / 2).exp()
        units = (places / unit).round().cast(pl.Int128, strict=False)
        cuts = pl.Series([cut for first, last in self._spans for cut in (first, last + 1)], dtype=pl.Int128)
        is_outside = cuts.search_sorted(units, side="right") % 2 == 0
        return _typed(units.set(is_outside, None), self._unit, self._type)

    def within(self, rng: RandomSource, low: pl.Series, high: pl.Series) -> pl.Series:
        """For each row a value between two positions, mostly near one of them. Null if there is none."""
        unit, count = float(self._unit), len(low)
        ends: Any = (self._spans[0][0] * unit, self._spans[-1][1] * unit)
        first, last = low.clip(lower_bound=ends[0]), high.clip(upper_bound=ends[1])
        lowest, highest = (first / unit - 1e-6).ceil(), (last / unit + 1e-6).floor()
        # No amount is made negative only to be less than another.
        usual = float(self._core[0][0])
        lowest = lowest.clip(lower_bound=usual).zip_with(highest >= usual, lowest)
        shares = rng.shares(count)
        gap = (shares * shares * shares * max(min(self.capacity, 1e15) / 10, 4)).floor()
        gap = gap.zip_with(gap <= highest - lowest, (shares * (highest - lowest + 1)).floor())
        from_low = low.is_finite() & (high.is_infinite() | rng.hits(0.5, count))
        units = (lowest + gap).zip_with(from_low, highest - gap).cast(pl.Int128, strict=False)
        between = from_positions(((first + last) / 2).set(first > last, None), self._type)
        return _typed(units, self._unit, self._type).zip_with(lowest <= highest, between)
