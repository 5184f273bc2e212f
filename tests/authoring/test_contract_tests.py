"""`lakelogic test`, and the same for pytest."""

import json
from pathlib import Path

import pytest
from support import contract_of, write
from typer.testing import CliRunner

from lakelogic_dagster import ContractError, contract_tests, load_contract
from lakelogic_dagster.cli.app import app


def run(contract, *flags):
    done = CliRunner().invoke(app, ["test", str(write("c.yaml", contract)), "--json", *flags])
    return done.exit_code, {one["name"]: (one["status"], one["detail"]) for one in json.loads(done.output)}


def test_each_rule_gets_a_witness_and_one_that_cannot_fail_is_reported():
    whole = [
        {"unique": "id"},
        {"row_count_between": {"min": 1, "max": 40}},
        {"name": "top", "sql": "SELECT coalesce(max(id), 0) FROM source", "must_be_less_than": 9000},
    ]
    fields = {"id": "integer!", "pin": {"type": "string", "masking": "hash"}}
    rules = {"short": "pin IS NULL OR length(pin) < 5", "idle": "id IS NULL OR id = id"}
    contract = contract_of(fields, rules, quality={"dataset_rules": whole})
    code, proofs = run(contract)
    assert code == 0 and not Path("lake").exists()
    assert proofs.pop("idle") == ("unproven", "no row was found that breaks it")
    assert proofs["good data"] == ("passed", "40 rows pass every rule")
    assert proofs["id_required"] == ("passed", "broken by id = NULL")
    assert len(proofs) == 6 and {status for status, _ in proofs.values()} == {"passed"}


def test_strict_fails_on_a_rule_that_nothing_breaks():
    steps = [{"deduplicate": {"on": ["id"]}}]
    contract = contract_of(
        {"id": "integer"}, transformations=steps, quality={"dataset_rules": [{"unique": "id"}]}
    )
    code, proofs = run(contract, "--strict")
    assert (code, proofs["id_unique"][0]) == (1, "unproven")


def test_a_contract_that_nothing_passes_fails():
    code, proofs = run(contract_of({"a": "integer"}, {"low": "a < 1", "high": "a > 1"}))
    assert code == 1 and proofs["good data"][0] == "failed" and "'low' and 'high'" in proofs["good data"][1]


STEPS = [
    {"filter": {"sql": "sku IS DISTINCT FROM 'test'"}},
    {"lookup": {"field": "price", "reference": "prices", "on": "sku", "key": "sku", "value": "price"}},
    {"derive": {"field": "total", "sql": "qty * price"}},
]
ROW = {"sku": "A", "qty": 2, "day": "2024-01-31"}


@pytest.mark.parametrize(
    ("example", "failure"),
    [
        ({"row": ROW, "expect": "good", "output": {"total": "3.00", "day": "2024-01-31"}}, None),
        ({"row": {"sku": "test"}, "expect": "removed"}, None),
        ({"row": {"sku": "A"}, "expect": "quarantined", "breaks": "qty_required"}, None),
        ({"row": {**ROW, "qty": "two"}, "expect": "quarantined", "breaks": "Type Mismatch: qty"}, None),
        ({"row": {**ROW, "qty": 0}, "expect": "good"}, "but the row is quarantined: it breaks qty_range"),
        (
            {"row": {**ROW, "qty": 0}, "expect": "quarantined", "breaks": "qty_required"},
            "it breaks qty_range",
        ),
        ({"row": ROW, "expect": "good", "output": {"total": 4}}, "expected total to be 4, but it is 3.00"),
        ({"row": {"qty": 2, "skuu": "A"}, "expect": "good"}, "Did you mean 'sku'"),
    ],
)
def test_an_example_is_held_to_its_verdict(example, failure):
    contract = contract_of(
        {
            "sku": "string",
            "qty": {"type": "integer", "required": True, "min": 1},
            "day": "date",
            "total": "decimal(8,2)",
        },
        links=[{"name": "prices", "path": "not_here.csv"}],
        transformations=STEPS,
        examples=[{**example, "links": {"prices": [{"sku": "A", "price": 1.5}]}}],
    )
    check = contract_tests(write("c.yaml", contract))[-1]
    assert str(check) == "sample: example 1"
    if failure:
        with pytest.raises(AssertionError, match=rf"c\.yaml:\d+: .*{failure}"):
            check()
    else:
        assert check() is None


def test_an_example_proves_a_rule_that_chance_does_not():
    example = {"row": {"s": "secret"}, "expect": "quarantined", "breaks": "hashed"}
    rules = {"hashed": "s IS NULL OR md5(s) <> '5ebe2294ecd0e0f08eab7690d2a6ee69'"}
    assert (
        run(contract_of({"s": "string"}, rules, examples=[example]))[1]["hashed"][1] == "broken by an example"
    )


def test_an_example_names_only_rules_that_exist():
    example = {"row": {"a": None}, "expect": "quarantined", "breaks": "a_requird"}
    with pytest.raises(ContractError, match="Did you mean 'a_required'"):
        load_contract(contract_of({"a": "integer!"}, examples=[example]))
