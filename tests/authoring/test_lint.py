"""`lakelogic lint` and `lakelogic schema`."""

import json

import jsonschema
import pytest
from support import ROOT, contract_of, write
from typer.testing import CliRunner

from lakelogic_dagster import load_contract
from lakelogic_dagster.cli.app import app
from lakelogic_dagster.contract import yaml_document
from lakelogic_dagster.contract.files.consumer_files import is_consumer_file
from lakelogic_dagster.contract.files.finding import yaml_files

FIELDS = {"a": "integer", "b": "integer", "need": "integer!", "s": "string", "day": "date"}


def lint(*flags, **contracts):
    for name, contract in contracts.items():
        write(f"contracts/{name}.yaml", contract)
    done = CliRunner().invoke(app, ["lint", "contracts", "--json", *flags])
    return done.exit_code, json.loads(done.output)


def named(findings, code):
    return [one["message"].split("'")[1] for one in findings if one["code"] == code]


@pytest.mark.parametrize(
    ("sql", "blamed"),
    [
        ("a > 0", ["a"]),
        ("a + b < need", ["a", "b"]),
        ("a IS NULL OR a > b", ["b"]),
        ("s <> 'x' OR a IS NOT NULL", ["s"]),
        ("lower(s) LIKE 'a%'", ["s"]),
        ("day + INTERVAL 3 DAY < current_date", ["day"]),
        ("need > 0", []),
        ("a IS NULL OR a > 0", []),
        ("a IS NOT NULL AND a > 0", []),
        ("coalesce(a, 0) >= 0", []),
        ("s IS DISTINCT FROM 'x' OR a IS NOT NULL", []),
        ("CASE WHEN a IS NULL THEN true ELSE a > 0 END", []),
    ],
)
def test_a_rule_that_quarantines_missing_values(sql, blamed):
    code, findings = lint(c=contract_of(FIELDS, {"r": sql}))
    assert (code, named(findings, "null-quarantined")) == (int(bool(blamed)), blamed)


@pytest.mark.parametrize(("sql", "blamed"), [("a * need", ["a"]), ("coalesce(a, 1) * need", [])])
def test_a_missing_value_is_followed_into_a_derived_column(sql, blamed):
    steps = [{"derive": {"field": "total", "sql": sql}}]
    _, findings = lint(c=contract_of(FIELDS, {"r": "total > 0"}, transformations=steps))
    assert named(findings, "null-quarantined") == blamed


@pytest.mark.parametrize(
    "keys",
    [
        {"transformations": [{"coalesce": {"field": "a", "default": 1}}]},
        {"transformations": [{"filter": "a IS NOT NULL"}]},
        {"quality": {"row_rules": [{"not_null": "a"}, {"name": "r", "sql": "a > 0"}]}},
        {"quality": {"row_rules": [{"name": "r", "sql": "a > 0", "severity": "warning"}]}},
    ],
)
def test_no_finding_where_no_missing_value_is_lost(keys):
    assert lint(c=contract_of(FIELDS, {"r": "a > 0"}) | keys) == (0, [])


@pytest.mark.parametrize(
    ("contract", "message"),
    [
        (contract_of({"a": {"type": "integer", "min": 5, "max": 1}}), "no value of 'a' can pass 'a_range'."),
        (
            contract_of(
                {"a": {"type": "date", "min": "2024-01-01"}}, {"old": "a IS NULL OR a < '2020-01-01'"}
            ),
            "'a_range' and 'old' together",
        ),
        (
            contract_of({"a": "integer!", "b": "integer!"}, {"x": "a < b", "y": "b < a"}),
            "'x' and 'y' together",
        ),
        (
            contract_of({"s": {"type": "string", "accepted_values": ["ok", "refunded"], "max_length": 4}}),
            "'refunded' is listed, but 's_max_length' refuses it",
        ),
        (
            contract_of(quality={"dataset_rules": [{"row_count_between": {"min": 9, "max": 1}}]}),
            "no value is >= 9 and <= 1",
        ),
    ],
)
def test_a_contradiction_is_reported_once(contract, message):
    code, (finding,) = lint(c=contract)
    assert (code, finding["code"]) == (1, "contradiction") and message in finding["message"]


def test_a_field_may_be_required_to_be_missing():
    assert lint(c=contract_of(FIELDS, {"retired": "a IS NULL"})) == (0, [])


def test_personal_data_is_masked_here_or_upstream_or_allowed():
    personal = {"type": "string", "pii": True}
    first = contract_of({"email": {**personal, "masking": "hash"}, "phone": personal}, dataset="first")
    second = """version: 1
source: {path: "table:first"}
model:
  fields:
    - {name: email, type: string, pii: true}
    # lint: allow unmasked-pii
    - {name: phone, type: string, pii: true}
    - {name: city, type: string, pii: true}  # lint: allow contradiction
"""
    code, findings = lint(first=first, second=second)
    assert (code, named(findings, "unmasked-pii")) == (1, ["phone", "city"])
    assert (findings[1]["file"], findings[1]["line"]) == ("contracts/second.yaml", 8)


def test_sql_that_an_engine_lacks_is_found_where_it_stands():
    steps = [{"trim": {"fields": ["s"]}}, {"derive": {"field": "p", "sql": "regexp_extract_all(s, 'a')"}}]
    rules = {"fine": "s <> ''", "split": "len(regexp_split_to_array(s, 'a')) < 9"}
    contract = contract_of({"s": "string!"}, rules, transformations=steps)
    assert lint(c=contract) == (0, [])
    for code, findings in (lint("--engine", "duckdb,spark"), lint(c=contract | {"engine": "spark"})):
        assert code == 1
        assert {one["key"] for one in findings} == {"transformations[1].derive", "quality.row_rules[1].sql"}


def test_a_load_error_hides_no_other_finding():
    lint(bad="version: 1\nmodle: {}\n", c=contract_of(FIELDS, {"r": "a > 0"}))
    done = CliRunner().invoke(app, "lint contracts")
    first, second, last = done.output.splitlines()
    assert first == "contracts/bad.yaml:2: modle: unknown key 'modle'. Did you mean 'model'? [load-error]"
    assert (done.exit_code, second.endswith("[null-quarantined]"), last) == (2, True, "2 findings.")


def schema(*flags):
    printed = json.loads(CliRunner().invoke(app, ["schema", *flags]).output)
    jsonschema.Draft202012Validator.check_schema(printed)
    return jsonschema.Draft202012Validator(printed)


SHORT_FORMS = {
    "version": 1,
    "engine": " DuckDB",
    "primary_key": "id",
    "lineage": None,
    "logic": None,
    "server": {"schema_policy": {"unknown_fields": "DROP"}},
    "quarantine": {"max_ratio": "0.10", "enabled": "yes"},
    "model": {"fields": [{"name": "id", "type": "INT", "min": 1, "accepted_values": [1, "2", None]}]},
    "transformations": [{"filter": "id > 0"}, {"rename": {"from": "a", "to": 7}}],
    "quality": {
        "row_rules": [
            {"not_null": "id", "severity": "Warning"},
            {"lifecycle_window": {"field": "at", "window": 3}},
        ],
        "dataset_rules": [{"unique": ["id"]}],
    },
    "dataset": "sample",
}


def test_the_schema_accepts_what_loads():
    load_contract(SHORT_FORMS)
    contracts, consumers, root = schema(), schema("--consumer"), ROOT
    contracts.validate(SHORT_FORMS)
    consumers.validate({"consumes": "orders", "name": "x", "model": {"fields": ["id", {"name": "total"}]}})
    for file in yaml_files(root / "contracts", recursive=True):
        (consumers if is_consumer_file(file) else contracts).validate(yaml_document.from_file(file).root)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"modle": {}},
        {"engine": "oracle"},
        {"logic": "SELECT 1"},
        {"model": {"fields": [{"name": "a", "type": "int", "requird": True}]}},
        {"model": {"fields": [{"name": "a"}]}},
        {"quality": {"row_rules": [{"not_null": {"feild": "a"}}]}},
        {"quarantine": {"max_ratio": 2}},
    ],
)
def test_the_schema_flags_what_does_not(keys):
    assert not schema().is_valid(SHORT_FORMS | keys)
