"""What is expected of a series of loads. The benchmark measures how often that is right."""

import itertools

import pytest

from lakelogic_dagster.runtime.anomalies.forecast import COUNTS, SHARES, Point, expected_ranges, scale_of

USUAL = [1000, 1040, 970, 1010, 990, 1060, 950]
WEEK = [1000, 1040, 970, 1010, 990, 400, 300]


def alarms(values, scale=COUNTS, *, daily=False, rows=1):
    """The positions that were anomalies when they came."""
    points = [Point(value, at % 7 * daily, rows) for at, value in enumerate(values)]
    found = (expected_ranges(points[: at + 1], scale or scale_of(points))[-1] for at in range(len(points)))
    return [at for at, expected in enumerate(found) if expected and not expected.allows(values[at])]


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ([*USUAL, 500, 1000, 2000, 1000, 0], [7, 9, 11]),
        ([*USUAL, 500, 500, 500, 500, 1000, 1000], [7, 8, 9, 10]),
        ([*USUAL, *[3000] * 8, 1000], [7, 8, 9, 10, 15]),
        ([90_000, *USUAL[1:], 1000, 500], [8]),
        ([round(100 * 1.1**at) for at in range(30)] + [900], [30]),
        ([20] * 8 + [22, 17, 10, 40], [10, 11]),
    ],
    ids=["single", "repeated", "lasting", "a large first load", "trend", "constant"],
)
def test_anomalies_in_a_series(values, found):
    assert alarms(values) == found


def test_a_weekend_is_usual_only_on_a_weekend():
    assert alarms([*WEEK * 3, 400, *WEEK[1:5], 1000, 300], daily=True) == [21, 26]


def test_a_week_that_falls_from_monday_to_sunday_is_no_trend():
    assert alarms([1149, 1100, 997, 1056, 874, 526, 432] * 6, daily=True) == []


def test_a_rule_that_is_wrong_again_and_again_starts_afresh():
    assert max(alarms([1400, 1150, 950, 780, 640, 525, 430] * 8, daily=True)) < 28


@pytest.mark.parametrize("daily", [False, True])
@pytest.mark.parametrize("start", range(7))
def test_a_running_total_may_grow_but_not_halve(start, daily):
    totals = list(itertools.accumulate((WEEK * 4)[start : start + 20]))

    assert alarms([*totals, totals[-1] // 2], daily=daily) == [20]


def test_a_weekday_that_changes_for_good_stops_alarming():
    assert alarms(USUAL * 4 + [*USUAL[:6], 200] * 5, daily=True) == [34, 41]


def test_a_share_allows_for_chance_in_few_rows():
    assert alarms([0] * 8 + [0.05, 0.5], SHARES, rows=20) == [9]
    assert alarms([0.02, 0.021, 0.019] * 3 + [0.04], SHARES, rows=100_000) == [9]


def test_a_figure_may_be_negative_zero_or_huge():
    assert alarms([-one for one in (*USUAL, 1000, 400)], None) == [8]
    assert alarms([0] * 8 + [3], None) == [8]
    assert alarms([1e305, 1.1e305] * 4 + [0, -1], None) == [8, 9]
