import datetime
import json
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from support import contract_of, published, write

from lakelogic_dagster import DataProcessor, StorageError


def publish(**row):
    DataProcessor(contract_of({"id": "integer"})).run([row], materialize=True)


def test_a_constraint_that_another_writer_set_is_not_passed_by():
    publish(id=1)
    DeltaTable("lake/sample").alter.add_constraint({"positive": "id > 0"})
    with pytest.raises(StorageError, match="CHECK constraints"):
        publish(id=-1)
    assert published("id") == [1]


def test_a_null_is_not_written_to_a_column_that_forbids_it():
    write_deltalake("lake/sample", pa.table([[1]], schema=pa.schema([pa.field("id", pa.int64(), False)])))
    with pytest.raises(StorageError, match="NOT NULL"):
        publish(id=None)


def test_a_table_that_would_forget_what_was_consumed_is_refused():
    publish(id=1)
    DeltaTable("lake/sample").alter.set_table_properties(
        {"delta.setTransactionRetentionDuration": "interval 1 days"}
    )
    with pytest.raises(StorageError, match="expiring transactions"):
        publish(id=2)


def test_what_was_consumed_survives_compaction_and_vacuum(tmp_path):
    loader = DataProcessor(contract_of({"id": "integer"}))
    for number in (1, 2, 3):
        (tmp_path / f"{number}.csv").write_text(f"id\n{number}\n")
        loader.run_source("*.csv", materialize=True)
        table = DeltaTable("lake/sample")
        table.optimize.compact()
        table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    assert published("id") == [1, 2, 3]


MOMENT = datetime.datetime(2024, 3, 4, 5, 6, 7)
THEIRS = pa.schema(
    {
        "id": pa.int64(),
        "tiny": pa.int8(),
        "single": pa.float32(),
        "local": pa.timestamp("us"),
        "tags": pa.map_(pa.string(), pa.float32()),
        "inner": pa.struct({"tiny": pa.list_(pa.int8()), "local": pa.timestamp("us")}),
    }
)


def their_rows(*ids):
    full = {"tiny": 1, "single": 0.1, "local": MOMENT, "tags": [("a", 0.5), ("b", None)]}
    full["inner"] = {"tiny": [1, None], "local": MOMENT}
    return pa.Table.from_pylist([{"id": one, **(full if one % 2 else {})} for one in ids], THEIRS)


def assert_holds(*ids):
    found = DeltaTable("lake/sample")
    assert pa.schema(found.schema().to_arrow()).types[:4] == THEIRS.types[:4]
    scanned = pa.RecordBatchReader.from_stream(found.scan()).read_all().select(THEIRS.names)
    assert sorted(scanned.to_pylist(), key=lambda row: row["id"]) == their_rows(*ids).to_pylist()
    assert pl.read_delta("lake/sample").height == len(ids)
    assert pl.scan_delta("lake/sample").filter(pl.col("local") == MOMENT).collect().height


@pytest.mark.parametrize("strategy", ["append", "merge", "overwrite"])
def test_types_that_are_not_ours_are_written_as_the_table_has_them(strategy, engine):
    write_deltalake("lake/sample", their_rows(1, 2))
    keys = {"primary_key": ["id"]} if strategy == "merge" else {}
    loader = DataProcessor(contract_of(materialization={"strategy": strategy}, **keys), engine)
    loader.run(their_rows(2, 3), materialize=True)
    assert_holds(*{"append": (1, 2, 2, 3), "merge": (1, 2, 3), "overwrite": (2, 3)}[strategy])


def test_compaction_keeps_types_that_are_not_ours():
    for one in (1, 2, 3):
        write_deltalake("lake/sample", their_rows(one), mode="append")
    DataProcessor(contract_of()).compact()
    assert len(DeltaTable("lake/sample").file_uris()) == 1
    assert_holds(1, 2, 3)


def test_widening_one_column_leaves_the_types_of_the_others():
    write_deltalake("lake/sample", their_rows(1).set_column(0, "id", pa.array([1], pa.int32())))
    DataProcessor(contract_of()).run(their_rows(2**40 + 1), materialize=True)
    assert_holds(1, 2**40 + 1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("tiny", pa.array([300], pa.int16())),
        ("single", pa.array([0.123456789012])),
        ("tags", pa.array([[{"key": "a", "value": 0.123456789012}]])),
    ],
)
def test_a_value_that_the_tables_type_would_change_is_refused(name, values):
    write_deltalake("lake/sample", their_rows(1))
    with pytest.raises(StorageError, match=f"a value of '{name}' does not fit"):
        DataProcessor(contract_of()).run(pa.table({"id": [3], name: values}), materialize=True)
    assert DeltaTable("lake/sample").version() == 0
    assert_holds(1)


@pytest.mark.parametrize("is_member", [False, True])
def test_an_invariant_is_not_passed_by(is_member):
    rule = json.dumps({"expression": {"expression": "id > 0"}})
    field = pa.field("id", pa.int64(), metadata={"delta.invariants": rule})
    DeltaTable.create("lake/sample", pa.schema({"inner": pa.struct([field])} if is_member else [field]))
    with pytest.raises(StorageError, match="invariants"):
        publish(id=-1)


@pytest.mark.parametrize(
    ("how", "refresh"), [({"strategy": "overwrite"}, False), ({}, True), ({"partition_by": ["kind"]}, True)]
)
def test_a_table_stays_the_same_table_when_its_rows_are_replaced(how, refresh):
    def identity():
        found = DeltaTable("lake/sample")
        held, comment = found.metadata(), found.schema().fields[0].metadata
        return held.id, held.name, held.description, held.configuration, found.protocol(), comment

    fields = [pa.field("id", pa.int64(), metadata={"comment": "The key"}), ("kind", pa.string())]
    feed = {"delta.enableChangeDataFeed": "true"}
    rows = pa.table([[1], ["a"]], schema=pa.schema(fields))
    write_deltalake("lake/sample", rows, name="theirs", description="Theirs.", configuration=feed)
    before = identity()
    write("a.csv", "id,kind,more\n2,b,x\n3,c d,y\n")
    loader = DataProcessor(contract_of({"id": "integer"}, source={"path": "a.csv"}, materialization=how))
    loader.run_source(materialize=True, full_refresh=refresh)
    loader.run_source(materialize=True)
    assert identity() == before
    assert published("kind") == ["b", "c d"]
    assert DeltaTable("lake/sample").metadata().partition_columns == how.get("partition_by", [])


def test_a_change_data_feed_follows_a_merge_and_a_compaction():
    feed = {"delta.enableChangeDataFeed": "true"}
    rows = pa.table({"id": [1], "kind": ["a b"], "n": [1]})
    write_deltalake("lake/sample", rows, partition_by=["kind"], configuration=feed)
    loader = DataProcessor(contract_of(primary_key=["id"], materialization={"partition_by": ["kind"]}))
    for one in (1, 2):
        loader.run([{"id": one, "kind": "a b", "n": 2}], materialize=True)
    loader.compact()
    changes = pa.table(DeltaTable("lake/sample").load_cdf(starting_version=1).read_all()).to_pylist()
    assert sorted((one["_change_type"], one["id"], one["kind"], one["n"]) for one in changes) == [
        ("delete", 1, "a b", 1),
        ("insert", 1, "a b", 2),
        ("insert", 2, "a b", 2),
    ]
    lines = [line for file in Path("lake/sample/_delta_log").glob("*.json") for line in file.open()]
    removed = [action["remove"] for action in map(json.loads, lines) if "remove" in action]
    assert [(one["size"] > 0, one["partitionValues"]) for one in removed] == [(True, {"kind": "a b"})] * 3


def test_a_column_that_is_no_longer_masked_does_not_pass_for_masked(monkeypatch):
    monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", "secret")
    for keys in ({"masking": "hash"}, {"pii": True}):
        DataProcessor(contract_of({"name": {"type": "string", **keys}})).run(
            [{"name": "Kim"}], materialize=True
        )
    hashed = {"name": {"type": "string", "masking": "hash"}}
    DataProcessor(contract_of(hashed, dataset="next", source={"path": "table:sample"})).run_source(
        materialize=True
    )
    assert "Kim" not in published("name", of="next")
