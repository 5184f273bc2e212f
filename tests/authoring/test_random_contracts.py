"""Random contracts that some row passes: they are written around one."""

import datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import contract_of

from lakelogic_dagster import DataGenerator, DataProcessor

VALUES = {
    "integer": st.integers(-(10**6), 10**6),
    "double": st.decimals(-1000, 1000, places=1),
    "decimal(9,3)": st.decimals(-1000, 1000, places=3),
    "date": st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)),
    "timestamp": st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)),
    "string": st.text("abcXYZ019-é", min_size=2, max_size=9),
    "boolean": st.booleans(),
}
NAMES = ["amount", "code", "created_at", "email", "id", "quantity", "status", "x"]
GAPS = st.sampled_from([0, 1, 7, 400])


def literal(value):
    return f"({value})" if isinstance(value, int | Decimal) else f"'{value}'"


def moved(value, gap):
    return value + (datetime.timedelta(days=gap) if isinstance(value, datetime.date) else gap)


@st.composite
def truths(draw, types, row):
    """A condition that the row meets."""
    name = draw(st.sampled_from(list(row)))
    value, low, high = row[name], draw(GAPS), draw(GAPS)
    if isinstance(value, bool):
        return name if value else f"NOT {name}"
    options = [f"{name} IN ({literal(value)}, {literal(draw(VALUES[types[name]]))})", f"{name} IS NOT NULL"]
    if isinstance(value, str):
        options += [
            f"{name} LIKE '{value[0]}%'",
            f"{name} LIKE '%{value[-1]}'",
            f"{name} NOT LIKE '% %'",
            f"length({name}) BETWEEN {len(value) - low} AND {len(value) + high}",
            f"regexp_matches({name}, '^[a-cX-Z0-9é-]{{{len(value)},}}$')",
        ]
        return draw(st.sampled_from(options))
    options += [
        f"{name} BETWEEN {literal(moved(value, -low))} AND {literal(moved(value, high))}",
        f"{name} > {literal(moved(value, -low - 1))}",
        f"{name} <> {literal(moved(value, 1))}",
    ]
    for other in (other for other in row if other != name and types[other] == types[name]):
        options += [f"{name} {'<' if value < row[other] else '>='} {other}"] * 2
        if not isinstance(value, datetime.date):
            options.append(f"{name} + {other} <= {literal(value + row[other] + high + 1)}")
    return draw(st.sampled_from(options))


@st.composite
def contracts(draw):
    kinds = st.sampled_from(draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=3)))
    types = draw(st.dictionaries(st.sampled_from(NAMES), kinds, min_size=2, max_size=5))
    row = {name: draw(VALUES[datatype]) for name, datatype in types.items()}
    true = truths(types, row)
    rule = (
        true
        | st.builds("({}) AND ({})".format, true, true)
        | st.builds("NOT ({}) OR ({})".format, true, true)
    )
    rules = {f"rule_{at}": sql for at, sql in enumerate(draw(st.lists(rule, min_size=1, max_size=5)))}
    fields = {name: datatype + draw(st.sampled_from(["", "!"])) for name, datatype in types.items()}
    return contract_of(fields | {"serial": "integer"}, rules, primary_key="serial")


@pytest.mark.slow
@given(contracts(), st.integers(0, 1000), st.sampled_from([0, 0, 0.25]))
def test_generated_rows_pass(contract, seed, invalid_ratio):
    frame = DataGenerator.from_contract(contract).generate(40, seed, invalid_ratio)
    good, bad = DataProcessor(contract).run(frame)
    assert (good.height, bad.height) == (40 - 40 * invalid_ratio, 40 * invalid_ratio)
    assert good["serial"].n_unique() == good.height
