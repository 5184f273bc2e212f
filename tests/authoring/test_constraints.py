"""What is read off a rule is true of the rows that pass it."""

import datetime
import itertools

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import contract_of

from lakelogic_dagster import DataProcessor, load_contract
from lakelogic_dagster.authoring.conditions.constraints import can_hold, implies, rule_condition
from lakelogic_dagster.plan.rules.rule_set import rule_set

FIELDS = {"a": "integer", "b": "integer", "x": "double", "d": "decimal(4,2)", "s": "string", "day": "date"}


def conditions(*sql):
    contract = load_contract(contract_of(FIELDS, {f"r{at}": one for at, one in enumerate(sql)}))
    return [rule_condition(rule, contract, datetime.datetime(2025, 6, 1)) for rule in rule_set(contract).rows]


@pytest.mark.parametrize(
    ("tighter", "looser"),
    [
        ("a BETWEEN 1 AND 5", "a BETWEEN 1 AND 9"),
        ("a > 0", "a IS NULL OR a >= 1"),
        ("x > 0", "x >= 0"),
        ("s IN ('a', 'b')", "s IN ('a', 'b', 'c')"),
        ("s = 'a'", "s IS DISTINCT FROM 'b'"),
        ("a > b", "b <= a"),
        ("length(s) < 5 AND s LIKE 'A%'", "s LIKE 'A%'"),
        ("length(s) <= 3", "s IS NOT NULL"),
        ("day >= current_date - 7", "day >= current_date - INTERVAL 1 MONTH"),
        ("CASE WHEN a > 0 THEN b > 5 ELSE b > 2 END", "coalesce(b, 0) > 1"),
    ],
)
def test_one_rule_is_tighter_than_another(tighter, looser):
    first, second = conditions(tighter, looser)
    assert implies(first, second)
    assert not implies(second, first)


@pytest.mark.parametrize(
    "sql", ["a > 1 AND a < 2", "d > 100", "s IS NULL AND s LIKE 'a%'", "a < b AND b < a", "length(s) < 0"]
)
def test_a_contradiction_is_found(sql):
    assert not can_hold(*conditions(sql))


_OPERANDS = st.sampled_from(["a", "b", "coalesce(a, 1)", "a + b", "0", "1", "1.5", "NULL"])
_SIGNS = st.sampled_from(["<", "<=", "=", "<>", ">", "IS DISTINCT FROM"])
_TESTS = st.recursive(
    st.builds("{} {} {}".format, _OPERANDS, _SIGNS, _OPERANDS)
    | st.builds("{} {}".format, _OPERANDS, st.sampled_from(["IS NULL", "IN (0, 2)", "NOT IN (1, NULL)"])),
    lambda inner: (
        st.builds("({}) {} ({})".format, inner, st.sampled_from(["AND", "OR"]), inner)
        | st.builds("NOT ({})".format, inner)
        | st.builds("({}) IS NULL".format, inner)
        | st.builds("CASE WHEN {} THEN {} ELSE {} END".format, inner, inner, inner)
    ),
    max_leaves=4,
)


@given(_TESTS, _TESTS)
def test_no_row_disproves_an_implication(first, second):
    values = [None, -1, 0, 1, 2, 3]
    rows = pl.DataFrame(list(itertools.product(values, values)), schema=["a", "b"], orient="row")
    result = DataProcessor(contract_of(FIELDS, {"first": first, "second": second})).run(rows)
    only_second = [one for one in result.bad["_lakelogic_errors"] if "failed: first" not in one[0]]
    one, other = conditions(first, second)
    assert not (implies(one, other) and only_second)
    assert can_hold(one, other) or result.good.is_empty()
