"""`loads` and `undo`."""

import json
from pathlib import Path

import pytest
from deltalake import DeltaTable
from support import write
from support.commands import lakelogic
from support.deliveries import (
    DATABASE,
    INCREMENTAL,
    LANDING,
    POSITIVE,
    REPLACED,
    Table,
    files_of_lake,
    folder_of,
    in_database,
    land,
    reading,
    remove,
    run,
)

from lakelogic_dagster import GateError, LakeLogicError, list_loads, undo_load

TOTAL = {"fields": {"total": "integer"}, "sql": "SELECT sum(amount) AS total FROM source"}
SCD2 = {"primary_key": "id", "materialization": {"strategy": "scd2"}, "source": INCREMENTAL}


def undo(table, source=None, **how):
    return undo_load(table.contract, source=source, reason="sent in error", **how)


def three_days(table):
    for name, records in {"a": ["1,5", "2,5"], "b": ["1,900", "3,900", "4,-1"], "c": ["2,7"]}.items():
        land(name, *records)
        table.run()
    return table


def test_loads_are_listed_from_the_ledger_alone():
    table = three_days(Table(rules=POSITIVE, source=REPLACED))
    land("c", "2,8", "5,-8")
    table.run()
    undo(table, "a.csv")
    for file in Path("lake").glob("*/*.parquet"):
        file.unlink()
    (history,) = list_loads(table.contract)
    assert [
        (Path(one.source).name, one.records, one.good, one.quarantined, one.state) for one in history.loads
    ] == [
        ("a.csv", 2, 2, 0, "undone"),
        ("b.csv", 3, 2, 1, "in force"),
        ("c.csv", 1, 1, 0, "replaced"),
        ("c.csv", 2, 1, 1, "in force"),
    ]
    assert [(one.kind, one.reason, one.deliveries) for one in history.operations] == [
        ("undo", "sent in error", [1])
    ]


def test_files_of_one_run_have_their_own_counts():
    land("a", "1,5", "2,-1"), land("b", "3,5", "4,5")
    (history,) = list_loads(Table(rules=POSITIVE).run().contract)
    assert [(one.good, one.quarantined) for one in history.loads] == [(1, 1), (2, 0)]


def test_a_file_stays_out_until_its_content_changes(engine):
    table = three_days(Table(rules=POSITIVE, engine=engine))
    undo(table, "b.csv", engine=engine)
    left = ([(1, 5), (2, 5), (2, 7)], [])
    assert (table.rows(), table.held()) == left
    Path("in/b.csv").rename("in/moved.csv")
    assert (table.run().rows(), table.held(), table.problems) == (*left, "")
    land("moved", "3,9")
    assert table.run().rows() == [(1, 5), (2, 5), (2, 7), (3, 9)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "left"),
    [
        ({"primary_key": "id", "source": INCREMENTAL}, [(1, 5), (2, 7)]),
        ({"primary_key": "id"}, [(1, 5), (2, 7)]),
        (SCD2, [(1, 5), (2, 5), (2, 7)]),
        ({"transformations": [{"deduplicate": {"on": "id", "sort_by": "amount"}}]}, [(1, 5), (2, 7)]),
        ({"materialization": {"strategy": "overwrite"}}, [(1, 5), (2, 5), (2, 7)]),
        ({"materialization": {"partition_by": "id"}}, [(1, 5), (2, 5), (2, 7)]),
        ({"sql": "SELECT id, sum(amount) AS amount FROM source GROUP BY id"}, [(1, 5), (2, 12)]),
    ],
    ids=["merge", "merge in full", "scd2", "deduplicated", "overwrite", "partition_by", "aggregate"],
)
def test_what_a_delivery_replaced_comes_back(keys, left):
    table = three_days(Table(rules=POSITIVE, **keys))
    undo(table, "b.csv")
    assert (table.rows(), table.held()) == (left, [])
    assert (table.run().rows(), table.held()) == (left, [])
    assert table.run(full_refresh=True).rows() == left


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parquet", "csv", "duckdb"])
def test_in_a_table_of_one_file(kind):
    table = three_days(Table(rules=POSITIVE, materialization={"strategy": "append", "format": kind}))
    done = undo(table, "b.csv")
    assert (done.rows_before, done.rows_after) == (5, 3)
    assert reading(table.run()).run().rows() == [(1, 5), (2, 5), (2, 7)]


def test_a_delete_is_undone():
    feed = {**LANDING, "load_mode": "cdc", "cdc_op_field": "op", "cdc_delete_values": ["D"]}
    table = Table(primary_key="id", source=feed)
    for name, record in {"a": "1,5,I", "b": "1,,D"}.items():
        land(name, record, header="id,amount,op")
        table.run()
    assert (table.rows(), undo(table, "b.csv").rows_brought_back, table.rows()) == ([], 1, [(1, 5)])


def test_a_grown_file_goes_whole_and_its_replayed_rows_with_it():
    table = Table(rules=POSITIVE)
    land("a", "1,5"), land("b", "2,-1")
    (entry,) = table.run().quarantine.list()
    table.quarantine.replay({entry["row_id"]: {"amount": 2}})
    land("b", "2,-1", "3,3")
    assert table.run().rows() == [(1, 5), (2, 2), (3, 3)]
    undo(table, "b.csv")
    assert table.run().rows() == [(1, 5)]


def test_a_run_is_undone_by_the_start_of_its_id_though_later_runs_read_its_files_again():
    table = Table(primary_key="id")
    land("a", "1,5")
    table.run()
    land("b", "1,6"), land("c", "2,6")
    second = table.run().report["run_id"]
    land("d", "3,7")
    undo(table.run(), run_id=second[:8])
    assert table.run().rows() == [(1, 5), (3, 7)]


def test_the_same_command_again_takes_no_earlier_version():
    table = Table(source={**LANDING, "on_rewrite": "append"})
    for record in ("1,5", "2,6"):
        land("daily", record)
        table.run()
    undo(table, "daily.csv")
    again = undo(table, "daily.csv")
    assert (again.deliveries, len(again.already_done), table.run().rows()) == ([], 1, [(1, 5)])


def test_an_undo_can_be_cancelled():
    table = three_days(Table(rules=POSITIVE))
    undo(table, "b.csv")
    undo(table, "b.csv", cancel=True)
    assert (table.run().rows("id"), table.held()) == ([1, 1, 2, 2, 3], [4])


def test_a_restore_brings_an_undone_delivery_back_once():
    table = three_days(Table())
    before, version = table.rows(), DeltaTable("lake/sample").version()
    undo(table, "b.csv")
    DeltaTable("lake/sample").restore(version)
    assert table.run().rows() == before


def test_in_time_partitions():
    table = Table(
        rules=POSITIVE, source={**LANDING, "partition": {"format": "%Y-%m-%d", "start_date": "2024-03-01"}}
    )
    for name, record in {"2024-03-01/a": "1,5", "2024-03-01/b": "2,5", "2024-03-02/a": "3,5"}.items():
        land(name, record)
        table.run(partition=name[:10])
    with pytest.raises(LakeLogicError, match=r"could be .*03-01/a.csv.*03-02/a.csv"):
        undo(table, "a.csv")
    undo(table, "2024-03-01/a.csv")
    assert table.rows("id") == table.run(partition="2024-03-01").rows("id") == [2, 3]


def test_a_snapshot_of_a_database():
    table = Table(primary_key="id", source=DATABASE, materialization={"on_missing": "delete"})
    for rows in ([(1, 5), (2, 5)], [(1, 0)]):
        in_database(*rows)
        table.run()
    undo(table, "orders")
    assert table.rows() == table.run().rows() == [(1, 5), (2, 5)]
    in_database((1, 6), (2, 5))
    assert table.run().rows() == [(1, 6), (2, 5)]


def test_tables_downstream_are_named_and_follow():
    first = three_days(Table(rules=POSITIVE))
    merged = reading(first, "merged", "incremental", primary_key="id")
    totals = reading(merged, "totals", **TOTAL)
    run(merged, totals)
    folder, before = folder_of(first, merged, totals), files_of_lake()
    words = ("undo", "--contract", folder, "--source", "b.csv", "--reason", "test data")
    assert "merged, totals" in lakelogic(*words, "--dry-run") and files_of_lake() == before
    assert json.loads(lakelogic(*words, "--json"))["downstream"] == ["merged", "totals"]
    run(first, merged, totals)
    assert totals.rows("total") == [12]
    assert "test data" in lakelogic("loads", "--contract", folder)
    with pytest.raises(LakeLogicError, match="Undo the delivery in sample"):
        undo_load("merged.yaml", source="table:sample", reason="wrong")


def test_an_aggregate_that_needs_a_file_that_is_gone_is_left_as_it_is():
    table = three_days(Table(**TOTAL))
    remove("a")
    with pytest.raises(GateError, match=r"needs .*a\.csv"):
        undo(table, "b.csv")
    assert table.rows("total") == [1816]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--source", "bb.csv"], "Did you mean 'b.csv'? The latest are c.csv, b.csv, a.csv"),
        (["--run", "nothing"], "The latest runs are"),
        (["--delivery", "9"], "The latest are 3, 2, 1"),
        ([], "say what to undo"),
        (["--source", "b.csv", "--reason", " "], "Give a reason"),
    ],
)
def test_bad_input_changes_nothing(words, message):
    folder, before = folder_of(three_days(Table())), files_of_lake()
    assert message in lakelogic("undo", "--contract", folder, "--reason", "why", *words, exit_code=2)
    assert files_of_lake() == before


def test_an_empty_lake_is_named():
    write("c.yaml", Table().contract)
    assert "Check the lake" in lakelogic(
        "undo", "--contract", "c.yaml", "--reason", "r", "--source", "a", exit_code=2
    )


def test_what_cannot_be_had_back_is_said():
    table = three_days(Table(source=REPLACED))
    land("c", "2,8")
    remove("a")
    table.run()
    assert "earlier version of c.csv" in undo(table, "c.csv", dry_run=True).warnings[0]
    assert undo(table, "b.csv").warnings == []
    assert "a.csv is gone" in undo(table, "a.csv").warnings[0]
    with pytest.raises(LakeLogicError, match="Put back what is gone"):
        undo(table, "a.csv", cancel=True)
