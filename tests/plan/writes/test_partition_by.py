import datetime
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from support import contract_of, published, table, write

from lakelogic_dagster import DataProcessor, GateError, StorageError

FIELDS = {"id": "integer", "region": "string"}
ODD = ["n/e", None, "a=b %20 é", "..", " "]


def partitioned(strategy, fields=FIELDS, by="region"):
    how = {"strategy": strategy, "partition_by": by}
    return DataProcessor(contract_of(fields, primary_key="id", materialization=how))


def regions():
    """As the log has them."""
    rows = pa.table(DeltaTable("lake/sample").scan()).to_pylist()
    assert sorted(rows, key=repr) == sorted(table(), key=repr)
    return {row["id"]: row["region"] for row in rows}


def test_a_merge_moves_a_row_between_partitions_of_any_name(processor):
    sample = processor(FIELDS, primary_key="id", materialization={"partition_by": "region"})
    sample.run([{"id": at, "region": region} for at, region in enumerate(ODD)], materialize=True)
    before = set(DeltaTable("lake/sample").file_uris())
    sample.run([{"id": 0, "region": None}], materialize=True)
    assert regions() == {**dict(enumerate(ODD)), 0: None}
    assert len(before - set(DeltaTable("lake/sample").file_uris())) == 1


@pytest.mark.parametrize(("strategy", "ids"), [("append", [1, 2]), ("overwrite", [2]), ("scd2", [1, 2])])
def test_every_strategy_partitions(strategy, ids):
    for number in (1, 2):
        partitioned(strategy).run([{"id": number, "region": "n"}], materialize=True)
    assert (published("id"), DeltaTable("lake/sample").metadata().partition_columns) == (ids, ["region"])


def test_typed_partitions_survive_compaction_and_widening():
    fields, by = {"id": "integer", "day": "date", "ok": "boolean", "n": "integer"}, ["day", "ok", "n"]
    values = {"day": datetime.date(2024, 2, 29), "ok": True, "n": -1}
    for number in (1, 2):
        partitioned("merge", fields, by).run([{"id": number, **values}], materialize=True)
    DeltaTable("lake/sample").optimize.compact()
    partitioned("merge", {**fields, "id": "long"}, by).run([{"id": 2**40, **values}], materialize=True)
    partitioned("merge", {**fields, "id": "long"}, by).run([{"id": 1, **values, "n": 7}], materialize=True)
    assert sorted(table(), key=lambda row: row["id"]) == [
        {"id": 1, **values, "n": 7},
        {"id": 2, **values},
        {"id": 2**40, **values},
    ]


def test_empty_text_is_not_turned_into_null():
    with pytest.raises(GateError, match="'region' holds empty text"):
        partitioned("append").run([{"id": 1, "region": ""}], materialize=True)


def test_a_table_keeps_its_partitioning():
    partitioned("append").run([{"id": 1, "region": "n"}], materialize=True)
    with pytest.raises(StorageError, match=r"partitions by \[region\]"):
        partitioned("append", by="id").run([{"id": 2, "region": "n"}], materialize=True)


@pytest.fixture(params=["append", "merge", "scd2"])
def after_an_empty_run(request):
    how = {"strategy": request.param, "partition_by": "the_region"}
    sample = DataProcessor(contract_of(primary_key="id", source={"path": "in"}, materialization=how))
    Path("in").mkdir()
    sample.run_source(materialize=True)
    return sample


def test_the_first_rows_may_spell_a_partition_column_in_another_case(after_an_empty_run):
    write("in/a.csv", "id,The_Region\n1,2\n")
    after_an_empty_run.run_source(materialize=True)
    assert published("the_region") == [2]


def test_another_spelling_of_a_partition_column_leaves_the_table_readable(after_an_empty_run):
    write("in/a.csv", "id,TheRegion\n1,n\n")
    with pytest.raises(StorageError, match="spell it otherwise"):
        after_an_empty_run.run_source(materialize=True)
    assert table() == []
