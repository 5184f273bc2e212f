"""Time zones give what Python's `zoneinfo` gives from the same database, on every engine."""

import datetime
import random
import zoneinfo
from importlib import resources

import pyarrow as pa
import pytest
from sql.harness import computed
from support import column, contract_of, write

from lakelogic_dagster import DataProcessor

NAMES = resources.files("tzdata").joinpath("zones").read_text().split()


def at(text):
    return datetime.datetime.fromisoformat(text)


def _rules(name):
    with resources.files("tzdata").joinpath("zoneinfo", *name.split("/")).open("rb") as file:
        return zoneinfo.ZoneInfo.from_file(file)


def _local(moment, rules):
    return moment.replace(tzinfo=datetime.UTC).astimezone(rules).replace(tzinfo=None)


def _utc(moment, rules):
    return max(moment - rules.utcoffset(moment.replace(fold=fold)) for fold in (0, 1))


def _around_a_change(rules, year):
    """In the year's second half, or anywhere in it if the clocks stay."""
    early, late = datetime.datetime(year, 7, 1), datetime.datetime(year, 12, 31)
    offset = _local(early, rules) - early
    while (late - early).total_seconds() > 1:
        middle = (early + (late - early) / 2).replace(microsecond=0)
        early, late = (middle, late) if _local(middle, rules) - middle == offset else (early, middle)
    edges = (late, late + offset, _local(late, rules))
    return [edge - datetime.timedelta(microseconds=before) for edge in edges for before in (0, 1)]


def _check(engine, cases, zone):
    moments, names = zip(*cases, strict=True)
    data = pa.table({"k": range(len(cases)), "ts": moments, "zone": names})
    there, back = f"ts AT TIME ZONE {zone}", f"to_utc_timestamp(ts, {zone})"
    rules = {name: _rules(name) for name in set(names)}

    found = computed(engine, [there, back], data)

    wrong = [
        (moment, name, local, utc)
        for (moment, name), local, utc in zip(cases, found[there], found[back], strict=True)
        if (local, utc) != (_local(moment, rules[name]), _utc(moment, rules[name]))
    ]
    assert not wrong[:5]


@pytest.mark.parametrize("name", ["Europe/Oslo", "Australia/Lord_Howe", "Africa/Casablanca"])
def test_a_constant_zone_in_any_year(engine, name):
    years = [2, 1800, *range(1890, 2130, 3), 2400, 2500, 9998]

    _check(
        engine, [(one, name) for year in years for one in _around_a_change(_rules(name), year)], f"'{name}'"
    )


@pytest.mark.slow
def test_every_zone_from_a_column(engine):
    draw = random.Random(0)
    cases = [
        (one, name)
        for name in NAMES
        for year in (draw.randint(1880, 2020), 2024, draw.randint(2030, 2120), draw.randint(2121, 9998))
        for one in _around_a_change(_rules(name), year)
    ]

    _check(engine, cases, "zone")


def test_hours_that_clocks_skip_and_repeat(engine):
    data = pa.table({"k": [1, 2], "ts": [at("2024-03-31 02:30"), at("2024-10-27 02:30")]})
    sql = "to_utc_timestamp(ts, 'Europe/Oslo')"

    assert computed(engine, [sql], data)[sql] == [at("2024-03-31 01:30"), at("2024-10-27 01:30")]


def test_a_zone_that_a_row_lacks_or_misspells_gives_null(engine):
    zones = ["europe/OSLO", "America/Los_Angeles", "Europe/Olso", "", "zz"]
    path = write("in.csv", "at,zone\n" + "".join(f"2024-06-30T22:30:00Z,{zone}\n" for zone in zones))
    step = {"derive": {"field": "month", "sql": "date_trunc('month', timezone(zone, at))"}}
    contract = contract_of({"at": "timestamp", "zone": "string", "month": "date!"}, transformations=[step])

    good, bad = DataProcessor(contract, engine=engine).run(path)

    assert column(good, "month") == [datetime.date(2024, 7, 1), datetime.date(2024, 6, 1)]
    assert column(bad, "zone") == ["Europe/Olso", None, "zz"]
