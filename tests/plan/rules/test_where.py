import pytest
from support import column, contract_of, write

from lakelogic_dagster import ContractError, DataProcessor, load_contract

FIELDS = {"id": "integer", "kind": "string", "total": "integer"}
ROWS = [
    {"id": 1, "kind": "sale", "total": 5},
    {"id": 2, "kind": "sale", "total": -5},
    {"id": 3, "kind": "refund", "total": -5},
    {"id": 4, "kind": None, "total": -5},
]


def test_only_the_chosen_rows_are_judged_and_count_for_mostly(processor):
    rule = {"range": {"field": "total", "min": 0}, "where": "kind = 'sale' -- not refunds", "mostly": 0.7}
    checker = processor(FIELDS, quality={"row_rules": [rule]})
    assert column(checker.run(ROWS).bad, "id") == [2]
    (outcome,) = checker.last_report["row_rule_failures"]
    assert (outcome["count"], outcome["rows_judged"], outcome["passed"]) == (1, 2, False)


def test_a_reference_can_be_narrowed_and_the_condition_may_compare_rows():
    write("known.csv", "id\n1\n")
    rule = {
        "referential_integrity": {"field": "id", "reference": "known", "key": "id"},
        "where": "id < (SELECT max(id) FROM source) - 1",
    }
    contract = contract_of(
        FIELDS, links=[{"name": "known", "path": "known.csv"}], quality={"row_rules": [rule]}
    )
    assert column(DataProcessor(contract).run(ROWS).bad, "id") == [2]


def test_a_condition_that_is_no_condition_is_refused():
    with pytest.raises(ContractError, match="true or false"):
        load_contract(contract_of(FIELDS, quality={"row_rules": [{"not_null": "id", "where": "total + 1"}]}))
