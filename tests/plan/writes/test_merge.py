from pathlib import Path

import pytest
from deltalake import DeltaTable
from support import column, contract_of, published, quarantined, table, write

from lakelogic_dagster import ContractError, DataProcessor, GateError

FIELDS = {"id": "integer", "v": "string"}
CHANGES = {**FIELDS, "op": "string", "at": "integer"}
CDC = {
    "path": "in",
    "load_mode": "cdc",
    "cdc_op_field": "op",
    "cdc_delete_values": ["D"],
    "cdc_timestamp_field": "at",
}


def deliver(sample, name, text):
    write(f"in/{name}.csv", text)
    sample.run_source(materialize=True)
    return {outcome: count for outcome, count in (sample.last_report["write_counts"] or {}).items() if count}


def held(*names):
    return sorted(tuple(row[name] for name in names) for row in table())


def files():
    return set(DeltaTable("lake/sample").file_uris())


def test_changes_apply_in_their_own_order_and_each_is_counted(processor):
    sample = processor(CHANGES, source=CDC, primary_key="id")
    first = "id,v,op,at\n1,late,U,10\n1,early,I,9\n2,x,I,1\n3,y,I,1\n4,z,I,1\n"
    assert deliver(sample, "a", first) == {"inserted": 4, "superseded": 1}
    second = "id,v,op,at\n1,old,U,2\n2,,D,2\n3,y,I,1\n4,,U,1\n5,new,I,\n6,,D,1\n"
    counts = {"inserted": 1, "updated": 1, "unchanged": 2, "superseded": 1, "deleted": 1}
    assert deliver(sample, "b", second) == counts
    assert held("id", "v") == [(1, "late"), (3, "y"), (4, None), (5, "new")]


def test_a_soft_delete_keeps_the_values_and_outlasts_an_older_change(processor):
    marks = {"soft_delete_column": "gone", "soft_delete_reason_column": "why"}
    sample = processor(CHANGES, source=CDC, primary_key="id", materialization=marks)
    deliver(sample, "a", "id,v,op,at\n1,a,I,1\n2,b,I,1\n2,,D,2\n2,,D,3\n3,,D,5\n")
    deliver(sample, "b", "id,v,op,at\n1,,D,2\n3,old,I,4\n")
    assert held("id", "v", "gone") == [(1, "a", True), (2, "b", True), (3, "old", True)]
    deliver(sample, "c", "id,v,op,at\n1,back,I,3\n")
    assert held("id", "gone", "why")[:2] == [(1, False, None), (2, True, "cdc_delete_signal")]


def test_a_rerun_changes_nothing_and_a_corrected_file_wins():
    keys = {"source": {"path": "in"}, "primary_key": "id", "lineage": {"enabled": True}}
    sample = DataProcessor(contract_of({**FIELDS, "tags": "array<string>"}, **keys))
    deliver(sample, "a", "id,v\n1,a\n2,b\n,x\n")
    before = files()
    assert deliver(sample, "a", "id,v\n1,a\n2,b\n,x\n") == {"unchanged": 2}
    assert (files(), quarantined("v")) == (before, ["x"])
    deliver(sample, "a", "id,v\n1,a\n2,b\n,x\n,y\n")
    assert quarantined("v") == ["x", "y"]
    assert deliver(sample, "a", "id,v\n1,fixed\n2,b\n") == {"updated": 1, "unchanged": 1}
    assert held("id", "v") == [(1, "fixed"), (2, "b")]


def test_only_files_with_a_key_of_the_batch_are_rewritten():
    sample = DataProcessor(contract_of(FIELDS, primary_key="id"))
    sample.run([{"id": 1, "v": "a"}], materialize=True)
    untouched = files()
    sample.run([{"id": 2, "v": "b"}, {"id": 3, "v": "c"}], materialize=True)
    result = sample.run([{"id": 2, "v": "x", "more": 1}, {"id": 2, "v": "y", "more": 2}], materialize=True)
    assert untouched < files()
    assert held("id", "v", "more") == [(1, "a", None), (2, "y", 2), (3, "c", None)]
    assert column(result.good, "v") == ["x", "y"]


def test_text_is_ordered_as_the_number_that_it_spells():
    sample = DataProcessor(contract_of(FIELDS, primary_key="id", source={"watermark_field": "v"}))
    sample.run([{"id": 1, "v": "10"}, {"id": 1, "v": "9"}], materialize=True)
    assert published("v") == ["10"]


def test_a_table_is_merged_once_for_each_version():
    upstream = DataProcessor(contract_of(FIELDS, dataset="raw"))
    source = {"path": "table:raw", "load_mode": "incremental"}
    sample = DataProcessor(contract_of(FIELDS, primary_key="id", source=source))
    for batch in ([{"id": 1, "v": "a"}, {"id": None, "v": "x"}], [{"id": 1, "v": "b"}]):
        upstream.run(batch, materialize=True)
        sample.run_source(materialize=True)
    sample.run_source(materialize=True)
    assert (published("v"), quarantined("v"), sample.last_report["skipped_inputs"]) == (["b"], ["x"], 1)


def test_duplicates_in_the_table_are_not_dropped():
    DataProcessor(contract_of(FIELDS)).run([{"id": 1, "v": "a"}, {"id": 1, "v": "b"}], materialize=True)
    with pytest.raises(GateError, match="several rows for 1 of"):
        DataProcessor(contract_of(FIELDS, primary_key="id")).run([{"id": 1, "v": "c"}], materialize=True)
    assert published("v") == ["a", "b"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"materialization": {"strategy": "merge"}}, "Add 'primary_key'"),
        ({"source": {"watermark_field": "v"}}, "'watermark_field' with the strategy 'append'"),
        ({"primary_key": "id", "source": {"load_mode": "cdc"}}, "needs 'cdc_op_field'"),
        ({"primary_key": "id", "source": {"watermark_field": "nowhere"}}, "needs 'nowhere'"),
        ({"primary_key": "id", "materialization": {"soft_delete_column": "gone"}}, "cdc_op_field"),
        ({"primary_key": "id", "materialization": {"scd2": {"track_columns": "v"}}}, "strategy scd2"),
        ({"primary_key": "id", "natural_key": "v"}, "must be the primary key"),
        ({"materialization": {"partition_by": "nowhere"}}, "needs 'nowhere'"),
    ],
)
def test_what_cannot_be_enforced_is_refused(keys, message):
    with pytest.raises(ContractError, match=message):
        DataProcessor(contract_of(FIELDS, **keys)).run([{"id": 1, "v": "a"}], materialize=True)
    assert not Path("lake/sample/_delta_log").exists()
