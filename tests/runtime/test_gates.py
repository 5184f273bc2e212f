import pytest
from support import published, quarantined, table, write

from lakelogic_dagster import GateError

POSITIVE = {"id": {"type": "integer", "min": 1}}
DUPLICATES = {"fail_pipeline_on_dataset_error": True, "dataset_rules": [{"unique": "id"}]}


def ids(*values):
    return [{"id": value} for value in values]


@pytest.mark.parametrize(
    ("keys", "batch", "mentions", "held"),
    [
        ({"quarantine": {"max_ratio": 0.3}}, (2, 3, 0), "33.3%", [0]),
        ({"quarantine": {"fail_on_quarantine": True}}, (2, 0), "fail_on_quarantine", [0]),
        ({"quarantine": {"enabled": False}}, (2, 0), "quarantine.enabled", []),
        ({"quality": DUPLICATES}, (2, 2, 0), "id_unique", [0]),
        ({"materialization": {"strategy": "overwrite"}}, (0,), "Every row", [0]),
        ({"source": {"empty_behavior": "fail"}}, (), "empty_behavior", []),
    ],
)
def test_a_gate_writes_the_quarantine_and_leaves_the_table(processor, keys, batch, mentions, held):
    sample = processor(POSITIVE, **keys)
    sample.run(ids(1), materialize=True)
    sample.run(ids(*batch))
    assert mentions in sample.last_report["gates"][0]
    with pytest.raises(GateError, match=mentions):
        sample.materialize()
    assert (published("id"), quarantined("id"), sample.last_report["published"]) == ([1], held, False)


def test_a_ratio_at_the_limit_and_a_warning_close_no_gate(processor):
    quality = {**DUPLICATES, "dataset_rules": [{"unique": "id", "severity": "warning"}]}
    processor(POSITIVE, quarantine={"max_ratio": 0.3}, quality=quality).run(
        ids(*[1] * 7, 0, 0, 0), materialize=True
    )
    assert published("id") == [1] * 7


def test_the_ratio_counts_rows_that_an_aggregate_made_among_their_own_kind(processor):
    sample = processor(
        {"n": {"type": "integer", "min": 2}}, sql="SELECT id, count(*) AS n FROM source GROUP BY id"
    )
    sample.run(ids(*[1] * 99, 2))
    assert sample.last_report["quarantine_ratio"] == 0.5


def test_files_that_are_all_loaded_are_not_an_empty_source(processor):
    write("in/a.csv", "id\n1\n")
    for _ in range(2):
        processor(POSITIVE, source={"path": "in", "empty_behavior": "fail"}).run_source(materialize=True)
    assert published("id") == [1]


@pytest.mark.parametrize(
    ("policy", "second", "outcome"),
    [
        ("allow", {"a": "long", "b": "string"}, [{"a": 1, "b": None}, {"a": 2, "b": "2"}]),
        ("append", {"a": "int32", "b": "string"}, [{"a": 1, "b": None}, {"a": 2, "b": "2"}]),
        ("compatible", {"a": "smallint"}, [{"a": 1}, {"a": 2}]),
        ("merge", {"b": "string"}, [{"a": 1, "b": None}, {"a": None, "b": "2"}]),
        ("append", {"a": "long"}, "'a' changing from int32 to integer"),
        ("allow", {"a": "string"}, "'a' changing from int32 to string"),
        ("overwrite", {"a": "string"}, "'a' changing from int32 to string"),
        ("strict", {"a": "int32", "b": "string"}, "new column 'b'"),
        ("strict", {"b": "string"}, "'a' going missing"),
    ],
)
def test_evolution(processor, policy, second, outcome):
    processor({"a": "int32"}).run([{"a": 1}], materialize=True)
    sample = processor(second, schema_policy={"evolution": policy})
    if isinstance(outcome, str):
        with pytest.raises(GateError, match=outcome):
            sample.run([dict.fromkeys(second, 2)], materialize=True)
        outcome = [{"a": 1}]
    else:
        sample.run([dict.fromkeys(second, 2)], materialize=True)
    assert sorted(table(), key=lambda row: row["a"] or 9) == outcome


def test_an_overwrite_may_bring_a_new_schema(processor):
    keys = {"materialization": {"strategy": "overwrite"}, "schema_policy": {"evolution": "overwrite"}}
    processor({"a": "integer", "b": "integer"}, **keys).run([{"a": 1, "b": 1}], materialize=True)
    processor({"a": "string"}, **keys).run([{"a": "x"}], materialize=True)
    assert table() == [{"a": "x"}]


def test_the_quarantine_takes_rows_whose_types_have_changed(processor):
    processor({"v": {"type": "integer", "min": 1}}).run([{"v": 0}], materialize=True)
    processor({"v": {"type": "date", "min": "2024-01-01"}}).run([{"v": "2020-01-01"}], materialize=True)
    assert quarantined("v") == ["0", "2020-01-01"]
