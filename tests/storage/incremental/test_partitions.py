import datetime
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from support import contract_of, published, quarantined, reasons, table, write

from lakelogic_dagster import (
    ContractError,
    DataProcessor,
    GateError,
    LakeLogicError,
    SourceError,
    StorageError,
)
from lakelogic_dagster.runtime import table_run

FIELDS = {"id": "integer!", "at": "timestamp"}
DAY, NEXT = "2024-03-04", "2024-03-05"


def dated(source=None, engine="polars", fields=FIELDS, partition=None, **keys):
    partition = {"format": "%Y/%m/%d", "start_date": "2024-03-01", "field": "at", **(partition or {})}
    source = {"path": "landing", "partition": partition, **(source or {})}
    Path("landing").mkdir(exist_ok=True)
    return DataProcessor(contract_of(fields, source=source, **keys), engine=engine)


def land(day, name, *ids):
    return write(
        f"landing/{day.replace('-', '/')}/{name}.csv", "id,at\n" + "".join(f"{i},{day}\n" for i in ids)
    )


def load(processor, day=DAY, **options):
    return processor.run_source(partition=day, materialize=True, **options)


def test_a_partition_that_is_run_again_replaces_its_slice_of_both_tables(engine):
    processor = dated(engine=engine)
    land(DAY, "a", 1, "x")
    write("landing/2024/03/05/a.csv", f"id,at\n2,{NEXT}T23:59:59\n3,2024-03-06\n4,\n")
    load(processor)
    assert reasons(load(processor, NEXT).bad) == [[f"Outside the partition: at is not in {NEXT}"]]
    land(DAY, "a", 5)
    load(processor)
    assert {row["id"]: row["_lakelogic_partition"] for row in table()} == {5: DAY, 2: NEXT, 4: NEXT}
    assert quarantined("_lakelogic_partition") == [NEXT]
    assert processor.last_report["partition"] == DAY


def test_a_partition_keeps_the_rows_of_its_deleted_files_until_it_is_refreshed():
    processor = dated()
    load(processor)
    land(DAY, "a", 1, "x")
    land(NEXT, "a", 2, "y")
    load(processor), load(processor, NEXT)
    shutil.rmtree("landing/2024/03/04")
    load(processor)
    assert (published("id"), quarantined("_lakelogic_partition")) == ([1, 2], [DAY, NEXT])
    load(processor, full_refresh=True)
    assert (published("id"), quarantined("_lakelogic_partition")) == ([2], [NEXT])
    assert "a.csv are dropped" in processor.last_report["notes"][0]


def test_a_late_file_joins_its_partition():
    processor = dated()
    land(DAY, "a", 1, 2, "x")
    load(processor)
    land(DAY, "late", 3)
    load(processor)
    assert (published("id"), quarantined("id")) == ([1, 2, 3], [None])


def test_a_late_file_does_not_replace_files_that_are_gone_unless_asked():
    processor, first = dated(), land(DAY, "a", 1, 2, "x")
    load(processor)
    first.unlink()
    land(DAY, "late", 3)
    load(processor)
    assert (published("id"), quarantined("id")) == ([1, 2, 3], [None])
    load(processor, full_refresh=True)
    assert (published("id"), quarantined("id")) == ([3], [])


def test_an_incremental_partition_keeps_the_rows_of_files_that_are_gone():
    processor = dated({"load_mode": "incremental", "on_rewrite": "replace"})
    land(DAY, "a", 9)
    load(processor)
    first = land(DAY, "a", 1, 2, "x")
    load(processor)
    first.unlink()
    load(processor)
    land(DAY, "late", 3, "y")
    load(processor), load(processor)
    assert (published("id"), quarantined("id")) == ([1, 2, 3], [None, None])


def test_a_partition_of_only_bad_rows_does_not_empty_its_slice():
    processor = dated()
    land(DAY, "a", 1)
    load(processor)
    land(DAY, "a", "x")
    with pytest.raises(GateError, match="empty the partition"):
        load(processor)
    assert published("id") == [1]


def test_a_date_column_picks_the_slice_of_a_source_that_holds_all(engine):
    write("landing/all.csv", f"id,at\n1,{DAY}\n2,{NEXT} 03:00\n3,{NEXT}\n4,soon\n5,\n6\n")
    partition = {"format": None, "timezone": "America/New_York"}
    processor = dated(engine=engine, fields={"id": "integer", "at": "string"}, partition=partition)
    load(processor), load(processor, NEXT)
    assert {row["id"]: row["_lakelogic_partition"] for row in table()} == {1: DAY, 2: DAY, 3: NEXT}
    assert quarantined("_lakelogic_row") == [4, 5, 6]
    assert quarantined("_lakelogic_partition") == [None] * 3
    assert processor.last_report["counts"] == {
        "source": 6,
        "added": 0,
        "good": 1,
        "quarantined": 3,
        "removed": 2,
    }


def test_a_parallel_backfill_lands_whole():
    days = [f"2024-03-0{day}" for day in range(1, 7)]
    for number, day in enumerate(days):
        land(day, "a", number, "x")
    processors = [dated() for _ in days]
    with ThreadPoolExecutor(len(days)) as threads:
        list(threads.map(load, processors, days))
    assert (published("id"), quarantined("_lakelogic_partition")) == (list(range(6)), days)


def test_a_change_time_decides_between_partitions_whatever_their_order():
    with pytest.raises(ContractError, match="partitions run in any order"):
        dated(primary_key="id", materialization={"strategy": "scd2"})
    processor = dated({"cdc_timestamp_field": "at"}, primary_key="id")
    land(DAY, "a", 1, 2)
    land(NEXT, "a", 1)
    load(processor, NEXT), load(processor)
    assert {row["id"]: row["at"].day for row in table()} == {1: 5, 2: 4}
    land(NEXT, "a", 3)
    load(processor, NEXT, full_refresh=True)
    assert {row["id"]: row["at"].day for row in table()} == {1: 4, 2: 4, 3: 5}


def test_a_key_that_holds_the_date_is_merged_within_a_slice_that_is_replaced():
    processor = dated(primary_key=["id", "at"])
    land(DAY, "a", 1, 2)
    land(NEXT, "a", 1)
    load(processor), load(processor, NEXT)
    land(DAY, "a", 3, 3)
    load(processor)
    assert published("id") == [1, 3]


def test_without_a_change_time_a_key_stays_in_one_slice():
    processor = dated(primary_key="id")
    land(DAY, "a", 1, 1, 2)
    land(NEXT, "a", 2, 3)
    load(processor)
    with pytest.raises(GateError, match=f"also in {DAY}"):
        load(processor, NEXT)
    land(DAY, "a", 1)
    load(processor), load(processor, NEXT)
    assert {row["id"]: row["at"].day for row in table()} == {1: 4, 2: 5, 3: 5}


def test_time_partitions_go_with_partition_by():
    processor = dated(materialization={"partition_by": "id"})
    land(DAY, "a", 1, 2)
    land(NEXT, "a", 1)
    load(processor), load(processor, NEXT)
    land(DAY, "a", 3)
    load(processor)
    assert published("id") == [1, 3]


def test_another_grain_needs_a_rebuild():
    land(DAY, "a", 1)
    land(NEXT, "a", 2)
    load(dated()), load(dated(), NEXT)
    monthly = dated(partition={"grain": "monthly"})
    with pytest.raises(StorageError, match=r"has daily \(UTC\) time partitions"):
        load(monthly, "2024-03")
    with pytest.raises(StorageError, match="move the table away and backfill"):
        load(monthly, "2024-03", full_refresh=True)
    assert published("_lakelogic_partition") == [DAY, NEXT]
    shutil.rmtree("lake/sample")
    load(monthly, "2024-03")
    assert (published("id"), published("_lakelogic_partition")) == ([1, 2], ["2024-03-01"] * 2)


def test_a_frame_replaces_its_partition():
    source = {"partition": {"start_date": "2024-03-01", "field": "at"}}
    processor = DataProcessor(contract_of(FIELDS, source=source))
    for number in (1, 2):
        frame = [{"id": number, "at": DAY}, {"id": 9, "at": NEXT}]
        processor.run(frame, partition=datetime.date(2024, 3, 4), materialize=True)
    assert (published("id"), quarantined("id")) == ([2], [9])


@pytest.mark.parametrize(
    ("partition", "message"),
    [
        (None, "a partition at a time"),
        ("2024-02-29", "the first is 2024-03-01 and the last 2024-03-10"),
        ("2024-03-11", "no partition 2024-03-11"),
        ("2024-03-04T06:00", "not one of the daily partitions"),
        ("monday", "Write it as in 2024-03-01"),
    ],
)
def test_only_a_partition_that_exists_is_published(partition, message):
    with pytest.raises(LakeLogicError, match=message):
        load(dated(partition={"end_date": "2024-03-10"}), partition)


def test_a_table_without_time_partitions_gets_them_by_a_rebuild():
    land(DAY, "a", 1)
    DataProcessor(contract_of(FIELDS)).run("landing", materialize=True)
    with pytest.raises(StorageError, match="has no time partitions"):
        load(dated())
    shutil.rmtree("lake/sample")
    load(dated()), load(dated())
    assert published("_lakelogic_partition") == [DAY]


def test_a_gold_partition_reads_only_its_slice_of_a_table(engine):
    for days in ([3], [4, 5, 4, None], [5]):
        at = [day and datetime.datetime(2024, 3, day, 12, tzinfo=datetime.UTC) for day in days]
        write_deltalake("lake/up", pa.table({"at": at, "n": range(len(days))}), mode="append")
    processor = dated(
        {"path": "table:up"},
        engine,
        {"day": "date", "n": "integer"},
        {"format": None},
        sql='SELECT CAST("at" AS DATE) AS day, sum(n) AS n FROM source GROUP BY 1',
    )
    load(processor, NEXT), load(processor)
    assert {row["day"].day: row["n"] for row in table()} == {4: 2, 5: 1}
    assert quarantined("_lakelogic_row") == [5]
    assert processor.last_report["counts"]["source"] == 3
    assert "1 of its files" in processor.last_report["trace"][0]["detail"]
    with pytest.raises(SourceError, match="table:up: the partition"):
        processor.run([{"at": DAY, "n": 9}], partition=DAY, materialize=True)


def test_changes_in_a_shared_source_are_merged_a_partition_at_a_time():
    write("landing/all.csv", f"id,at,op\n1,{DAY},I\n2,{DAY},I\n1,{NEXT},D\n3,{NEXT},I\n")
    source = {"load_mode": "cdc", "cdc_op_field": "op", "cdc_delete_values": "D", "cdc_timestamp_field": "at"}
    processor = dated(source, partition={"format": None}, primary_key="id")
    load(processor), load(processor, NEXT)
    assert published("id") == [2, 3]


def test_a_shared_file_that_is_gone_keeps_its_rows():
    processor, old = dated(partition={"format": None}), write("landing/a.csv", f"id,at\n1,{DAY}\n")
    load(processor)
    old.unlink()
    write("landing/b.csv", f"id,at\n2,{DAY}\n3,{NEXT}\n")
    load(processor, NEXT), load(processor, NEXT)
    load(processor)
    assert published("id") == [1, 2, 3]


def test_the_rows_of_other_partitions_do_not_dilute_the_quarantine_ratio():
    write("landing/all.csv", f"id,at\n1,{DAY}\n,{DAY}\n" + f"2,{NEXT}\n" * 8)
    processor = dated(partition={"format": None})
    processor.run_source(partition=DAY)
    assert processor.last_report["quarantine_ratio"] == 0.5


def test_the_date_is_checked_once_a_step_has_made_it():
    write("landing/2024/03/04/a.csv", f"id,stamp\n1,on {DAY}\n2,on {NEXT}\n")
    step = {"derive": {"field": "at", "sql": "substr(stamp, 4)"}}
    load(dated(transformations=[step]))
    assert (published("id"), quarantined("id")) == ([1], [2])


def test_an_empty_partition_that_must_fail_keeps_both_slices():
    processor, file = dated({"empty_behavior": "fail"}), land(DAY, "a", 1, "x")
    load(processor)
    file.unlink()
    with pytest.raises(GateError, match="no rows"):
        load(processor)
    assert (published("id"), quarantined("id")) == ([1], [None])


def test_of_two_runs_of_one_partition_the_overtaken_one_fails_cleanly(monkeypatch):
    land(DAY, "a", 1, "x")
    stage = table_run.stage

    def overtaken(*args):
        monkeypatch.setattr(table_run, "stage", stage)
        land(DAY, "late", 2)
        load(dated())
        return stage(*args)

    monkeypatch.setattr(table_run, "stage", overtaken)
    with pytest.raises(StorageError, match="another run published first"):
        load(dated())
    assert (published("id"), quarantined("id")) == ([1, 2], [None])
