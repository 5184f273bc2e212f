"""Sources that are read whole, and the keys that leave them."""

import datetime

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from support.deliveries import (
    ASSET,
    DATABASE,
    INCREMENTAL,
    LANDING,
    ORDER,
    POSITIVE,
    Table,
    in_database,
    land,
    reading,
    remove,
)

from lakelogic_dagster import GateError

KINDS = ["database", "asset", "overwritten", "foreign"]
STRATEGIES = ["merge", "scd2"]


class Daily(Table):
    """A table that is given a whole snapshot a day, by one kind of source."""

    def __init__(self, kind, strategy, on_missing=None, **keys):
        sources = {
            "database": DATABASE,
            "asset": ASSET,
            "overwritten": {"path": "table:today"},
            "foreign": {"type": "table", "path": "./theirs"},
            "files": INCREMENTAL,
            "all files": LANDING,
        }
        self._kind, self._strategy, self._day = kind, strategy, 0
        keys = {"rules": POSITIVE, **({} if strategy == "append" else {"primary_key": ["id"]}), **keys}
        super().__init__(source=sources[kind], **keys)
        self.on_missing(on_missing)

    def on_missing(self, value):
        how = {"strategy": self._strategy, **({"on_missing": value} if value else {})}
        return self.edit(
            materialization=how | ({"soft_delete_column": "gone"} if value == "soft_delete" else {})
        )

    def day(self, *rows):
        self._day += 1
        records = [f"{key},{amount}" for key, amount in rows]
        schema = pa.schema({"id": pa.int64(), "amount": pa.int64()})
        frame = pa.Table.from_pylist([{"id": key, "amount": amount} for key, amount in rows], schema)
        match self._kind:
            case "asset":
                return self.run(frame)
            case "database":
                in_database(*rows)
            case "foreign":
                write_deltalake("theirs", frame, mode="overwrite")
            case "overwritten":
                land("today", *records)
                Table("today", materialization={"strategy": "overwrite"}).run()
            case _:
                land(f"2024-01-{self._day:02}", *records)
        return self.run()

    @property
    def current(self):
        if self._strategy != "scd2":
            return self.rows()
        return [row[:2] for row in self.rows("id", "amount", "is_current") if row[2]]


def day(number):
    return datetime.datetime(2024, 1, number)


@pytest.mark.parametrize("kind", KINDS)
def test_a_history_that_is_appended_from_snapshots_is_never_dropped(kind):
    history = Daily(kind, "append").day((1, 5)).day((2, 6), (1, 5)).day((1, 5))
    assert (history.rows("id"), history.problems) == ([1, 1, 1, 2], "")


def test_a_snapshot_is_appended_once():
    history = Daily("overwritten", "append").day((1, 5)).day((2, 6))
    Table("today", materialization={"strategy": "overwrite"}).run()
    assert history.run().rows("id") == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_key_that_leaves_is_reported_until_the_contract_says_what_to_do(kind, strategy):
    orders = Daily(kind, strategy)
    assert not orders.day((1, 5), (2, 6)).problems
    for _ in range(2):
        assert "on_missing" in orders.day((1, 7)).problems
        assert orders.current == [(1, 7), (2, 6)]
    assert not orders.on_missing("keep").day((1, 7)).problems
    assert (orders.on_missing("delete").day((1, 7)).current, orders.problems) == ([(1, 7)], "")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_key_that_comes_back_is_no_longer_reported(strategy):
    orders = Daily("database", strategy).day((1, 5), (2, 6)).day((1, 5)).day((1, 5), (2, 6))
    assert (orders.rows(), orders.problems) == ([(1, 5), (2, 6)], "")


def test_keys_leave_a_merge_and_come_back(engine):
    orders = Daily("database", "merge", "delete", engine=engine).day((1, 5), (2, 6), (3, 7))
    assert (orders.day((1, 5), (3, -1)).rows(), orders.held()) == ([(1, 5), (3, 7)], [3])
    assert (orders.day((2, 6)).rows(), orders.held()) == ([(2, 6)], [])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*KINDS, "files", "all files"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_quarantined_rows_key_is_not_missing(kind, strategy):
    orders = Daily(kind, strategy, "delete").day((1, 5), (2, 6), (3, 7))
    for _ in range(2):
        assert (orders.day((1, 5), (2, -1)).current, orders.problems) == ([(1, 5), (2, 6)], "")
    assert orders.day((1, 5), (3, 7)).current == [(1, 5), (3, 7)]
    assert orders.day((1, 5), (2, -1), (3, 7)).current == [(1, 5), (3, 7)]
    assert orders.day((1, 5), (2, 6), (3, 8)).current == [(1, 5), (2, 6), (3, 8)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["database", "files", "all files"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_soft_delete_marks_a_key_until_it_is_back(kind, strategy):
    orders = Daily(kind, strategy, "soft_delete").day((1, 5), (2, 6)).day((1, 5)).day((1, 5))
    assert (2, 6, True) in orders.rows("id", "amount", "gone") and not orders.problems
    orders.day((1, 5), (2, 6))
    flags = ("id", "gone", "is_current") if strategy == "scd2" else ("id", "gone")
    assert [row[:2] for row in orders.rows(*flags) if all(row[2:])] == [(1, False), (2, False)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["database", "asset", "foreign"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_empty_snapshot_closes_a_gate_until_the_next_has_rows(kind, strategy):
    orders = Daily(kind, strategy, "delete").day((1, 5), (2, 6))
    with pytest.raises(GateError, match="no rows"):
        orders.day()
    assert orders.current == [(1, 5), (2, 6)]
    assert orders.day((1, 5)).current == [(1, 5)]


def test_an_empty_snapshot_file_closes_a_gate_until_it_is_taken_away():
    orders = Daily("files", "merge", "delete").day((1, 5), (2, 6))
    land("2024-01-02"), land("2024-01-03", "1,5")
    orders.refuses("2024-01-02.csv")
    remove("2024-01-02")
    assert orders.run().rows() == [(1, 5)]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_first_snapshot_may_be_empty(strategy):
    assert Daily("database", strategy, "delete").day().day((1, 5)).current == [(1, 5)]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_key_whose_row_is_discarded_stays_the_same_from_day_to_day(strategy):
    orders = Daily("database", strategy, "delete").day((1, 5), (2, 6)).day((1, 5), (2, -1))
    orders.quarantine.discard("a typing error", all_rows=True)
    before = orders.current
    assert orders.day((1, 5), (2, -1)).current == before and orders.held() == []


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_correction_of_a_snapshots_row_outlasts_the_next_snapshots(strategy):
    orders = Daily("database", strategy, "delete").day((1, 5), (2, -1))
    orders.quarantine.replay({orders.quarantine.list()[0]["row_id"]: {"amount": 1}})
    assert orders.current == [(1, 5), (2, 1)]
    assert (orders.day((1, 6), (2, -1)).current, orders.held()) == ([(1, 6), (2, 1)], [])
    assert len(orders.rows()) == 2 + (strategy == "scd2")
    assert orders.day((1, 6)).current == [(1, 6)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_history_keeps_its_versions_and_their_keys_over_many_days(kind):
    orders, given = Daily(kind, "scd2", "delete"), set()
    for rows in ([(1, 5), (2, 6)], [(1, 7), (2, 6)], [(1, 7)], [(1, 7)], [(1, 5), (2, 6)], [(1, 5), (2, 6)]):
        now = set(orders.day(*rows).rows("_sk", "id", "amount", "effective_from"))
        assert given <= now
        given = now
    assert orders.rows("id", "_version", "amount") == [(1, 1, 5), (1, 2, 7), (1, 3, 5), (2, 1, 6), (2, 2, 6)]


def test_a_key_that_leaves_a_daily_file_ends_its_version(engine):
    orders = Daily("files", "scd2", "delete", engine=engine).day((1, 5), (2, 5)).day((2, 6))
    assert orders.rows("id", "amount", "is_current") == [(1, 5, False), (2, 5, False), (2, 6, True)]
    assert orders.rows("effective_to")[:2] == [day(2), day(2)]


@pytest.mark.parametrize("source", [LANDING, INCREMENTAL], ids=["full", "incremental"])
def test_snapshots_that_one_run_finds_are_applied_one_after_another(source):
    orders = Table(source=source, primary_key=["id"], materialization={"strategy": "scd2"})
    for number, amount in enumerate((5, 6, 5), 1):
        land(f"orders_2024-01-0{number}", f"1,{amount}")
    expected = [(1, 5, datetime.datetime(1900, 1, 1)), (2, 6, day(2)), (3, 5, day(3))]
    for _ in range(2):
        assert orders.run().rows("_version", "amount", "effective_from") == expected


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_dated_folder_is_one_snapshot_also_when_its_files_come_apart(strategy):
    orders = Daily("files", strategy, "delete")
    land("2024-01-01/a", "1,5"), land("2024-01-01/b", "2,6", "3,7")
    assert orders.run().current == [(1, 5), (2, 6), (3, 7)]
    land("2024-01-02/a", "1,5")
    orders.run()
    land("2024-01-02/b", "2,6")
    assert orders.run().current == [(1, 5), (2, 6)]
    assert orders.rows("id") == [1, 2, 3][: 2 + (strategy == "scd2")]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_files_of_a_dated_folder_that_repeat_its_date_are_one_snapshot(strategy):
    orders = Daily("files", strategy, "delete")
    land("2024-01-01/orders_2024-01-01_a", "1,5"), land("2024-01-01/orders_2024-01-01_b", "2,6")
    assert orders.run().current == [(1, 5), (2, 6)]


@pytest.mark.parametrize("kind", ["files", "all files"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_late_snapshot_takes_its_place_by_name(kind, strategy):
    orders = Daily(kind, strategy, "delete")
    land("2024-01-01", "1,5", "2,6"), land("2024-01-03", "1,5", "2,6")
    orders.run()
    land("2024-01-02", "1,9", "3,3")
    assert orders.run().current == [(1, 5), (2, 6)]
    assert len(orders.rows()) == (6 if strategy == "scd2" else 2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["files", "all files"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_one_file_that_is_exported_again_each_day(kind, strategy):
    orders = Daily(kind, strategy, "delete")
    for rows in ([(1, 5), (2, 6)], [(1, 7)], [(1, 7), (3, 3)], [(1, 5), (2, 6)]):
        land("orders", *(f"{key},{amount}" for key, amount in rows))
        assert orders.run().current == orders.run().current == rows


def test_a_key_that_is_back_in_a_file_that_grew_has_a_new_version():
    orders = Daily("files", "scd2", "delete")
    for records in (["1,5", "2,6"], ["1,5"], ["1,5", "2,6"]):
        land("orders", *records)
        orders.run()
    assert orders.current == [(1, 5), (2, 6)]


def test_a_snapshot_with_the_bytes_of_an_earlier_one_that_is_gone_is_news():
    orders = Daily("files", "merge", "delete").day((1, 5), (2, 6)).day((1, 7))
    remove("2024-01-01")
    assert orders.day((1, 5), (2, 6)).current == [(1, 5), (2, 6)]


def test_a_days_changes_with_the_bytes_of_an_archived_day_leave_that_day_in_force():
    orders = Table(source={**INCREMENTAL, "post_ingestion": {"action": "delete"}}, primary_key=["id"])
    for number, amount in enumerate((5, 6, 5), 1):
        land(f"2024-01-0{number}", f"1,{amount}")
        assert orders.run().rows() == [(1, amount)]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_key_comes_back_with_its_old_change_time(strategy):
    how = {"strategy": strategy, "on_missing": "delete"}
    source = {**DATABASE, "cdc_timestamp_field": "at"}
    orders = Table(fields={**ORDER, "at": "date"}, source=source, primary_key=["id"], materialization=how)
    both = [(1, 5, "2024-01-01"), (2, 6, "2024-01-01")]
    for rows in (both, both[:1], both, both):
        in_database(*rows, columns="id INTEGER, amount INTEGER, at TEXT")
        orders.run()
        current = orders.rows("id", "is_current" if strategy == "scd2" else "amount")
        assert [key for key, is_current in current if is_current] == [row[0] for row in rows]


def test_frames_are_merged_and_none_is_a_snapshot():
    orders = Table(primary_key=["id"])
    for key, amount in ((1, 5), (2, 6), (1, 7), (1, 5)):
        orders.run([{"id": key, "amount": amount}])
    assert (orders.rows(), orders.problems) == ([(1, 5), (2, 6)], "")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_frame_is_a_snapshot_with_on_missing(strategy):
    orders = Daily("files", strategy, "delete")
    for keys in ([1, 2], [2], [1, 2], [3]):
        orders.run([{"id": key, "amount": 5} for key in keys])
        assert orders.current == [(key, 5) for key in keys]


def test_a_row_that_leaves_a_filter_is_missing():
    orders = Daily("database", "merge", transformations=[{"filter": {"sql": "amount < 9"}}])
    assert "on_missing" in orders.day((1, 5), (2, 6)).day((1, 5), (2, 10)).problems
    assert orders.on_missing("delete").run().rows() == [(1, 5)]


def test_an_aggregate_of_a_database_loses_its_empty_groups():
    sql = "SELECT id, sum(amount) AS amount FROM source GROUP BY id"
    totals = Daily("database", "merge", "delete", sql=sql).day((1, 5), (1, 1), (2, 6))
    assert totals.day((1, 5)).rows() == [(1, 5)]


def test_a_row_that_is_inserted_behind_a_watermark_is_loaded():
    orders = Table(source={**DATABASE, "load_mode": "incremental", "watermark_field": "id"})
    for rows in ([(1, 5), (9, 5)], [(1, 5), (9, 5), (4, 5)], [(1, 5), (9, 5), (4, 5), (10, 5)]):
        in_database(*rows)
        assert orders.run().rows() == sorted(rows)


def test_a_late_update_within_an_hour_is_loaded():
    source = {**DATABASE, "load_mode": "incremental", "watermark_field": "at"}
    orders = Table(fields={**ORDER, "at": "timestamp"}, source=source, primary_key=["id"])
    for amount, at in ((5, "11:10"), (6, "11:30")):
        rows = (1, amount, f"2024-01-01 {at}:00"), (2, 5, "2024-01-01 12:00:00")
        in_database(*rows, columns="id INTEGER, amount INTEGER, at TIMESTAMP")
        assert orders.run().rows() == [(1, amount), (2, 5)]


def test_a_table_that_is_overwritten_from_a_complete_one_is_complete():
    orders = Daily("database", "merge", "delete")
    copy = reading(orders, "copy")
    last = reading(copy, primary_key=["id"])
    for rows in ([(1, 5), (2, 6)], [(1, 7)]):
        orders.day(*rows), copy.run()
        assert (last.run().rows(), last.problems) == (rows, "")


def test_a_key_that_is_back_with_another_value_keeps_its_closed_version():
    orders = Daily("files", "scd2", "delete")
    for records in (["1,5", "2,6"], ["1,5"], ["1,5", "2,7"]):
        land("orders", *records)
        orders.run()
    assert orders.rows() == [(1, 5), (2, 6), (2, 7)]
