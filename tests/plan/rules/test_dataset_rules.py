import pytest
from support import column

ROWS = [{"id": 1, "k": "a", "pay": 10}, {"id": 1, "k": "b", "pay": 30}, {"id": 2, "k": None, "pay": 20}]
REJECTED = {"id": -1, "k": "a", "pay": 999}


@pytest.mark.parametrize(
    ("rule", "name", "value", "passed"),
    [
        ({"unique": "id"}, "id_unique", 1, False),
        ({"unique": ["id", "k"]}, "id_k_unique", 0, True),
        ({"unique": {"field": "k", "name": "one_each"}}, "one_each", 0, True),
        ({"unique": {"columns": ["id"]}}, "id_unique", 1, False),
        ({"null_ratio": {"field": "k", "max": 0.3}}, "k_null_ratio", 1 / 3, False),
        ({"null_ratio": {"field": "id", "max": 0}}, "id_null_ratio", 0, True),
        ({"row_count_between": {"min": 3, "max": 3}}, "row_count_between", 3, True),
        ({"row_count_between": {"min": 4}}, "row_count_between", 3, False),
        ({"name": "r", "sql": "SELECT max(pay) < 31 FROM source"}, "r", True, True),
        ({"name": "r", "sql": "count(*) > 3"}, "r", False, False),
        ({"name": "r", "sql": "SELECT max(pay) > 0 FROM sample WHERE id = 9"}, "r", None, False),
        ({"name": "r", "sql": "SELECT pay > 0 FROM source"}, "r", None, False),
        ({"name": "r", "sql": "SELECT avg(pay) FROM source", "must_be_between": [20, 21]}, "r", 20, True),
        ({"name": "r", "sql": "SELECT sum(pay) FROM source", "must_be_less_than": 60}, "r", 60, False),
        ({"name": "r", "sql": "SELECT min(pay) FROM source", "must_be_greater_than": 9.5}, "r", 10, True),
    ],
)
def test_dataset_rules_judge_the_good_rows_and_remove_none(processor, rule, name, value, passed):
    sample = processor({"id": {"type": "integer", "min": 0}}, quality={"dataset_rules": [rule]})
    assert column(sample.run([*ROWS, REJECTED]).good, "pay") == [10, 30, 20]
    (outcome,) = sample.last_report["dataset_rules"]
    assert (outcome["name"], outcome["value"], outcome["passed"]) == (name, value, passed)


def test_a_key_that_no_merge_keeps_unique_is_checked(processor):
    sample = processor(primary_key=["id"], materialization={"strategy": "append"})
    sample.run(ROWS)
    assert [(one["name"], one["passed"]) for one in sample.last_report["dataset_rules"]] == [
        ("id_unique", False)
    ]


def test_a_value_made_from_personal_data_is_not_reported(processor):
    rules = [
        {"name": "top", "sql": "SELECT max(pay) FROM source", "must_be_less_than": 5},
        {"name": "many", "sql": "SELECT count(pay) FROM source", "must_be_less_than": 5},
    ]
    sample = processor({"pay": {"type": "integer", "pii": True}}, quality={"dataset_rules": rules})
    summary = sample.run([{"pay": 7654321}]).summary()
    assert [(one["value"], one["passed"]) for one in sample.last_report["dataset_rules"]] == [
        (None, False),
        (1, True),
    ]
    assert "7654321" not in summary + str(sample.last_report["dataset_rules"])
