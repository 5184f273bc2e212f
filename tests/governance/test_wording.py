"""Rules in plain words, and without personal values."""

import pytest
from support import contract_of

from lakelogic_dagster import load_contract
from lakelogic_dagster.governance.catalog import Catalog
from lakelogic_dagster.governance.sql_redaction import discreet


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("n > 0 AND n <= 9", "n is more than 0 and at most 9"),
        ("n > 0 AND m <= 9", "n is more than 0 and m is at most 9"),
        ("n > 0 AND n IS NULL", "n is more than 0 and missing"),
        ("s IS NULL OR (n = -1 AND s <> 'a')", "s is missing, or (n is -1 and s is not “a”)"),
        ("day >= CAST(t AS DATE)", "day is on or after the day of t"),
        ("day <= current_date", "day is not in the future"),
        ("n NOT BETWEEN 1 AND 2", "n is not from 1 to 2"),
        ("s NOT IN ('a', 'b')", "s is not one of “a” or “b”"),
        ("s NOT LIKE 'a%'", "s does not start with “a”"),
        ("s LIKE '%a'", "s ends with “a”"),
        ("s LIKE 'a_%'", "s matches the pattern “a_%”"),
        ("NOT s RLIKE '^a+$'", "s does not match the pattern “^a+$”"),
        ("n * (m - 1) < 5", "n times (m minus 1) is less than 5"),
        ("NOT (n > 0 AND m > 0)", None),
        ("NOT n > 0", None),
        ("s LIKE t", None),
        ("s ILIKE 'a%'", None),
        ("coalesce(n, 0) > 0", None),
        ("CAST(m AS INTEGER) = 1", None),
        ("n IN (SELECT m FROM source WHERE m > 0)", None),
        ("n IN (SELECT m FROM source)", "n is found as m in source"),
        ("n > (SELECT avg(n) FROM source)", None),
    ],
)
def test_a_rule_reads_plainly_or_not_at_all(sql, words):
    contract = load_contract(contract_of({"day": "date"}, {"rule": sql}))
    dataset = Catalog([contract])["sample"]
    assert dataset.words(dataset.rules.rows[0]) == words


@pytest.mark.parametrize(
    "sql",
    [
        "who <> 'Kim'",
        "'Kim' = lower(WHO)",
        "who NOT IN ('Kim', 'é''Kim')",
        "who NOT IN (SELECT 'Kim')",
        "who NOT LIKE 'Kim%'",
        "NOT regexp_matches(who, '^(Kim|Bo)')",
        "coalesce(who, 'Kim') <> ''",
        "CASE who WHEN 'Kim' THEN false ELSE true END",
        "SELECT count(*) = 0 FROM source WHERE source.who = 'Kim'",
        "SELECT count_if(who = 'Kim') FROM source",
        "who.name <> 'Kim'",
        "who <> $$Kim$$",
        "who <> E'Kim'",
        "who <> '' -- as Kim has",
        "who <> -4711",
        "who BETWEEN 'Kim' AND 'Kim Z'",
    ],
)
def test_what_could_be_a_personal_value_is_hidden(sql):
    shown = discreet(sql, ["who"])
    assert "Kim" not in shown and "4711" not in shown and "who" in shown.lower()


@pytest.mark.parametrize(
    "sql",
    [
        "who LIKE '%@%.%'",
        r"regexp_matches(who, '^[A-Za-z0-9]{100}\d$')",
        "length(who) = 5",
        "who >= '1900-01-01'",
        "who IS NOT NULL OR status = 'guest'",
    ],
)
def test_shapes_bounds_and_other_columns_values_are_shown(sql):
    assert discreet(sql, ["who"]) == sql
