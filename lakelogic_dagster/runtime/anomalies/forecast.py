"""The range in which a load's figure is expected, from the loads before it. Medians do all the work."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

LOADS_TO_LEARN = 7
# So many anomalies in a row on one side are a new level, and so many on one weekday a new pattern.
LOADS_TO_SHIFT, _WEEKS_TO_SHIFT = 5, 3
# How many of the latest loads give the level, the trend and the noise, and how many weeks a weekday's effect.
_LEVEL, _TREND, _NOISE, _WEEKS = 7, 14, 56, 7
# Four in five errors of a normal distribution are within so many standard deviations.
_USUAL_SHARE, _USUAL_DEVIATIONS = 0.8, 1.28
# A trend counts if it leaves at most this share of the spread.
_TREND_GAIN = 0.7
_DEVIATIONS = 3.1
# On a log scale, so a fall by 30% and a rise by 40% are never anomalies.
_LEAST_CHANGE = 0.36


@dataclass(frozen=True)
class Point:
    """One load's figure."""

    value: float
    # The same for all loads where their weekdays say nothing.
    weekday: int = 0
    # Of a share: the rows that it is of.
    rows: int = 1


@dataclass(frozen=True)
class Expected:
    low: float
    high: float
    # Whether the figure was outside, after enough others in a row to be the new normal.
    is_new_level: bool = False

    def allows(self, value: float) -> bool:
        return self.is_new_level or self.low <= value <= self.high


@dataclass(frozen=True)
class Scale:
    """One on which a figure's noise is about the same at every level."""

    to: Callable[[float], float]
    back: Callable[[float], float]
    # Around an expected value on the scale, the distance that is never an anomaly.
    least_margin: Callable[[float, Point], float]


# Some rows are added, so that a few more or less are no great factor.
COUNTS = Scale(lambda rows: math.log(rows + 3), lambda y: max(_exp(y) - 3, 0), lambda *_: _LEAST_CHANGE)
SHARES = Scale(
    math.sqrt,
    lambda y: min(max(y, 0), 1) ** 2,
    lambda y, point: max(y * _LEAST_CHANGE / 2, 2 / math.sqrt(max(point.rows, 1))),
)
_POSITIVE = Scale(lambda value: math.log(max(value, 1e-300)), lambda y: _exp(y), lambda *_: _LEAST_CHANGE)
_ANY_NUMBER = Scale(float, float, lambda y, _: abs(y) * _LEAST_CHANGE)
_TOTALS = replace(_ANY_NUMBER, back=lambda y: max(y, 0))


def _is_running_total(points: Sequence[Point]) -> bool:
    """As the size of a young table is. It grows by an amount, and not by a factor."""
    values = [point.value for point in points]
    return len(values) == LOADS_TO_LEARN and values == sorted(values) and 0 < 1.5 * values[0] <= values[-3]


def _exp(value: float) -> float:
    return math.exp(min(value, 700))


def scale_of(points: Sequence[Point]) -> Scale:
    """For a figure of unknown kind."""
    is_positive = sum(point.value <= 0 for point in points) * _LEVEL < len(points)
    return _POSITIVE if is_positive else _ANY_NUMBER


def expected_ranges(points: Sequence[Point], scale: Scale) -> list[Expected | None]:
    """For each point, from those before it. None for those that are only learned from."""
    found: list[Expected | None] = [None] * min(len(points), LOADS_TO_LEARN)
    if scale is not SHARES and _is_running_total(points[:LOADS_TO_LEARN]):
        scale = _TOTALS
    model: _Model | None = None
    for position, point in enumerate(points[LOADS_TO_LEARN:], LOADS_TO_LEARN):
        if model is None or model.is_lost:
            model = _Model(points[position - LOADS_TO_LEARN : position], position - LOADS_TO_LEARN, scale)
        expected = model.expected(position, point)
        found.append(replace(expected, is_new_level=model.learn(position, point)))
    return found


@dataclass(frozen=True)
class _Anomaly:
    position: int
    error: float
    # The figure without its weekday's effect.
    level: float


class _Model:
    """A level with a trend, an effect for each weekday, and the size of the usual error."""

    def __init__(self, first: Sequence[Point], start: int, scale: Scale) -> None:
        self._scale = scale
        self._levels = deque(enumerate((scale.to(point.value) for point in first), start), _TREND)
        self._effects = defaultdict[int, deque[float]](lambda: deque(maxlen=_WEEKS))
        self._has_weekdays = len({point.weekday for point in first}) > 1
        errors = [y - self._level_at(position) for position, y in self._levels]
        # A weekend or a first load of all history must not pass for noise.
        most = 3 * median(map(abs, errors))
        self._errors = deque((min(abs(error), most) for error in errors), _NOISE)
        for point, error in zip(first, errors, strict=True):
            self._effects[point.weekday].append(error)
        self._levels = deque(
            (
                (at, y - self._effect(point.weekday))
                for (at, y), point in zip(self._levels, first, strict=True)
            ),
            _TREND,
        )
        self._streak: list[_Anomaly] = []
        self._weekday_streaks = defaultdict[int, list[_Anomaly]](list)
        self._were_anomalies = deque[bool](maxlen=_TREND)

    @property
    def is_lost(self) -> bool:
        """Whether it is wrong so often that it had better start again from the latest loads."""
        return sum(self._were_anomalies) >= 2 * LOADS_TO_SHIFT

    def _level_at(self, position: int) -> float:
        levels = list(self._levels)
        trend = _slope(levels, len(levels) // 2)
        if len(levels) < _TREND:
            # A weekend at the end of the first week is a step, and no slope from day to day.
            trend = min(trend, _slope(levels, 1), key=abs)
        # The fewer the loads, the better a trend must explain them.
        allowed = _spread([y for _, y in levels]) * _TREND_GAIN * len(levels) / _TREND
        if self._has_weekdays and len(levels) <= LOADS_TO_LEARN and self._scale is not _TOTALS:
            # One week can hardly tell a trend from the effects of its days.
            allowed /= 2
        if _spread([y - trend * at for at, y in levels]) > allowed:
            trend = 0
        return median(y + trend * (position - at) for at, y in levels[-_LEVEL:])

    def _effect(self, weekday: int) -> float:
        """Zero unless it stands out from the noise."""
        if not (self._has_weekdays and (seen := self._effects[weekday])):
            return 0
        effect = median(seen)
        return effect if abs(effect) > 2 * median(self._errors) / math.sqrt(len(seen)) else 0

    def _centres(self, position: int, weekday: int) -> list[float]:
        """Until a weekday has been seen a few times, it may be like any of those, or like other days."""
        level, seen = self._level_at(position), self._effects[weekday]
        if self._has_weekdays and len(seen) < _WEEKS_TO_SHIFT:
            return [level + effect for effect in (*seen, *[0] * (len(seen) < 2))]
        return [level + self._effect(weekday)]

    def _margin(self, centre: float, point: Point) -> float:
        deviation = _usual(self._errors) / _USUAL_DEVIATIONS
        # A few errors say little of the next.
        deviations = _DEVIATIONS * (1 + _LEVEL / len(self._errors) / 2)
        return max(deviations * deviation, self._scale.least_margin(centre, point))

    def expected(self, position: int, point: Point) -> Expected:
        centres = self._centres(position, point.weekday)
        margin = self._margin(max(centres, key=abs), point)
        return Expected(self._scale.back(min(centres) - margin), self._scale.back(max(centres) + margin))

    def learn(self, position: int, point: Point) -> bool:
        """Whether this is the anomaly that shows a change to have lasted."""
        y, weekday = self._scale.to(point.value), point.weekday
        centre = min(self._centres(position, weekday), key=lambda one: abs(y - one))
        level, error = self._level_at(position), y - centre
        self._were_anomalies.append(not self.expected(position, point).allows(point.value))
        if not self._were_anomalies[-1]:
            # Anomalies that keep coming between ordinary loads are noise that was underrated.
            self._errors.extend([self._margin(centre, point) / 2] * bool(self._streak))
            self._errors.append(abs(error))
            self._levels.append((position, y - self._effect(weekday)))
            self._effects[weekday].append(y - level)
            self._streak, self._weekday_streaks[weekday] = [], []
            return False
        anomaly = _Anomaly(position, error, level + error)
        self._streak = _continued(self._streak, anomaly)
        self._weekday_streaks[weekday] = same_day = _continued(self._weekday_streaks[weekday], anomaly)
        if len(self._streak) == LOADS_TO_SHIFT:
            shift, streak = median(one.error for one in self._streak), self._streak
            moved = [(at, old + shift) for at, old in self._levels]
            self._levels = deque([*moved, *((one.position, one.level) for one in streak)], _TREND)
            self._streak = []
            self._weekday_streaks.clear()
            return True
        if self._has_weekdays and len(same_day) == _WEEKS_TO_SHIFT:
            self._effects[weekday] = deque((centre - level + one.error for one in same_day), _WEEKS)
            self._streak, self._weekday_streaks[weekday] = [], []
            return True
        return False


def _slope(levels: Sequence[tuple[int, float]], apart: int) -> float:
    pairs = zip(levels, levels[apart:], strict=False)
    return median((late - early) / (end - start) for (start, early), (end, late) in pairs)


def _spread(values: Sequence[float]) -> float:
    middle = median(values)
    return _usual([abs(value - middle) for value in values])


def _usual(errors: Iterable[float]) -> float:
    ascending = sorted(errors)
    return ascending[math.ceil(_USUAL_SHARE * len(ascending)) - 1]


def _continued(streak: Sequence[_Anomaly], anomaly: _Anomaly) -> list[_Anomaly]:
    return [*streak, anomaly] if streak and (streak[0].error > 0) == (anomaly.error > 0) else [anomaly]
