import pytest
from support import contract_of, published, quarantined, write

from lakelogic_dagster import DataProcessor, GateError

FIELDS = {"id": {"type": "integer", "min": 1}}


def load(text, mode="incremental", fields=FIELDS, **keys):
    write("in/a.csv", text)
    contract = contract_of(fields, source={"path": "in", "load_mode": mode, **keys.pop("source", {})}, **keys)
    DataProcessor(contract).run_source(materialize=True)


@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_a_bad_record_of_a_merged_file_is_active_once_however_often_the_file_is_exported(mode):
    load("id\n-1\n-2\n1\n", mode, primary_key="id")
    load("id\n2\n-1\n-3\n", mode, primary_key="id")
    assert (published("id"), quarantined("id")) == ([1, 2], [-3, -2, -1])


def test_an_overwrite_takes_a_grown_file_whole():
    for text in ("id\n1\n-1\n", "id\n1\n-1\n2\n"):
        load(text, materialization={"strategy": "overwrite"})
    assert (published("id"), quarantined("id")) == ([1, 2], [-1])


def test_the_policy_append_takes_a_new_column_only_if_it_may_be_null():
    policy = {"schema_policy": {"evolution": "append"}, "source": {"on_rewrite": "append"}}
    load("id\n1\n", **policy)
    with pytest.raises(GateError, match=r"new required column 'v' \(string\)"):
        load("id,v\n2,x\n", fields={**FIELDS, "v": "string!"}, **policy)
    load("id,v\n2,x\n", fields={**FIELDS, "v": "string"}, **policy)
    assert published("v") == ["x", None]


def test_a_merge_of_a_whole_asset_replaces_its_quarantine():
    sample = DataProcessor(contract_of(FIELDS, source={"type": "asset", "path": "raw"}, primary_key="id"))
    for ids in ([1, -1, -2], [2, -1]):
        sample.run([{"id": one} for one in ids], materialize=True)
    assert (published("id"), quarantined("id")) == ([1, 2], [-1])


def test_an_asset_is_followed_by_its_watermark():
    source = {"type": "asset", "path": "raw", "load_mode": "incremental", "watermark_field": "n"}
    sample = DataProcessor(contract_of({**FIELDS, "n": "integer"}, source=source))
    rows = [{"id": one, "n": n} for one, n in [(1, 1), (-1, 2), (2, 2), (3, 2), (4, 3)]]
    for upto in (0, 3, 3, 0, 5):
        sample.run(rows[:upto], materialize=True)
    assert (published("id"), quarantined("id")) == ([1, 2, 3, 4], [-1])
