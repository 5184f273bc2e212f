from pathlib import Path

import pytest
from support import contract_of, published, quarantined, table, write
from support.quarantine import Shop, ids_by

from lakelogic_dagster import DataProcessor, GateError, LakeLogicError

STRATEGIES = {
    "append": {},
    "overwrite": {"materialization": {"strategy": "overwrite"}},
    "merge": {"primary_key": ["id"]},
    "incremental scd2": {
        "primary_key": ["id"],
        "materialization": {"strategy": "scd2"},
        "source": {"path": "in", "load_mode": "incremental"},
    },
}


def test_rows_that_now_pass_are_released_and_the_rest_get_fresh_reasons():
    shop = Shop()
    shop.deliver("a", "1,5", "2,-1", "3,x", "4,-50", "5,1,1").run()
    before = shop.ids
    report = shop.with_least(-10).quarantine.replay()
    assert (report.selected, report.released, report.still_failing, report.published_rows) == (4, 1, 3, 1)
    assert shop.good == [(1, 5), (2, -1)]
    entries = {row["_lakelogic_row"]: row for row in table("sample_quarantine")}
    assert [entries[row]["quarantine_state"] for row in (2, 3, 4, 5)] == ["released", *["active"] * 3]
    assert entries[2]["quarantine_reprocessed"] and entries[2]["_lakelogic_resolved_by"] == report.run_id
    assert entries[4]["_lakelogic_errors"] == ["Rule failed: enough (qty >= -10)"]
    assert entries[5]["_lakelogic_errors"][0].startswith("Malformed record: ")
    assert entries[5]["_lakelogic_raw"] == "5,1,1"
    assert shop.ids == {row: before[row] for row in (3, 4, 5)}


def test_decisions_outlast_a_full_read_of_a_changed_file(engine):
    shop = Shop(engine, **STRATEGIES["overwrite"])
    shop.deliver("a", "1,5", "2,x", "3,-1", "4,4,4").run()
    shop.quarantine.replay({shop.ids[2]: {"qty": "7"}, shop.ids[4]: {"id": 4, "qty": 4}})
    shop.quarantine.discard("a test order", all_rows=True)
    report = shop.deliver("a", "9,9", "4,4,4", "3,-1", "2,x", "1,5").with_least(-10).run()
    assert (shop.good, shop.states) == (
        [(1, 5), (2, 7), (4, 4), (9, 9)],
        ["discarded", "released", "released"],
    )
    assert report["counts"] == {"source": 5, "added": 0, "good": 4, "quarantined": 0, "removed": 1}
    assert [step["step"] for step in report["trace"] if step["removed"]] == ["discarded"]


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_row_is_published_once_however_its_input_is_read_again(strategy):
    shop = Shop(**STRATEGIES[strategy])
    shop.deliver("a", "1,5", "2,x", "3,-1", "4,-2").run()
    shop.quarantine.discard("a test order", row_ids=shop.ids[4])
    corrections = {shop.ids[2]: {"qty": 7}}
    shop.quarantine.replay(corrections)
    shop.with_least(-10).quarantine.replay()
    assert shop.quarantine.replay(corrections).not_active == 1
    expected = [(1, 5), (2, 7), (3, -1)]
    for again in ({}, {"full_refresh": True}):
        shop.run(**again)
        assert (shop.good, shop.states) == (expected, ["discarded", "released", "released"])
    shop.deliver("a", "1,5", "2,x", "3,-1", "4,-2", "5,5").run()
    assert (shop.good, shop.states) == ([*expected, (5, 5)], ["discarded", "released", "released"])


def test_a_released_row_that_fails_again_is_active_again_with_its_correction():
    shop = Shop(**STRATEGIES["overwrite"])
    shop.deliver("a", "1,50", "2,x").run()
    shop.quarantine.replay({shop.ids[2]: {"qty": "7"}})
    shop.with_least(10).run()
    assert (shop.good, shop.states, quarantined("qty")) == ([(1, 50)], ["active"], [7])
    assert quarantined("_lakelogic_raw") == ['{"id":"2","qty":"x"}']
    shop.with_least(0).run()
    shop.run()
    assert (shop.good, shop.states) == ([(1, 50), (2, 7)], ["released"])


def test_a_correction_that_is_not_enough_is_kept_for_the_next():
    shop = Shop()
    shop.deliver("a", "1,1", "y,x").run()
    assert shop.quarantine.replay({shop.ids[2]: {"id": "2"}}).reasons == {
        "Type Mismatch: qty cannot be cast to integer": 1
    }
    shop.quarantine.replay({shop.ids[2]: {"qty": "3"}})
    assert shop.good == [(1, 1), (2, 3)]


def test_equal_records_can_have_different_fates():
    shop = Shop(**STRATEGIES["overwrite"])
    shop.deliver("a", "1,1", "2,x", "2,x", "2,x").run()
    shop.quarantine.replay({shop.ids[2]: {"qty": "7"}})
    shop.quarantine.discard("sent twice", row_ids=shop.ids[3])
    for _ in range(2):
        shop.run()
        assert (shop.good, list(shop.ids)) == ([(1, 1), (2, 7)], [4])


def test_an_equal_record_in_a_new_delivery_is_a_new_record():
    shop = Shop(source={"path": "in", "on_rewrite": "append"})
    shop.deliver("a", "1,1", "2,x").run()
    shop.quarantine.discard("noise", all_rows=True)
    shop.deliver("a", "2,x", "3,3").run()
    assert shop.states == ["active", "discarded"]


@pytest.mark.parametrize("strategy", ["append", "overwrite"])
def test_rows_of_a_gated_run_are_published_with_their_input(strategy):
    shop = Shop(quarantine={"fail_on_quarantine": True}, **STRATEGIES[strategy])
    with pytest.raises(GateError):
        shop.deliver("a", "1,1", "2,x", "3,x").run()
    report = shop.quarantine.replay({shop.ids[2]: {"qty": 2}})
    assert (report.held_back, report.corrected, shop.good) == (1, 1, [])
    assert "did not publish. Run it again" in report.summary()
    shop.quarantine.discard("noise", row_ids=shop.ids[3])
    shop.run()
    assert (shop.good, shop.states) == ([(1, 1), (2, 2)], ["discarded", "released"])


def test_a_row_that_is_in_the_table_is_not_added_again_after_a_gated_overwrite():
    shop = Shop(quarantine={"max_ratio": 0.1}, **STRATEGIES["overwrite"])
    shop.deliver("a", "1,1", "2,20").run()
    with pytest.raises(GateError):
        shop.with_least(10).run()
    assert shop.with_least(0).quarantine.replay().held_back == 1
    assert shop.good == [(1, 1), (2, 20)]


def test_a_filter_releases_the_row_that_it_removes():
    shop = Shop(transformations=[{"filter": {"sql": "qty < 100"}}])
    shop.deliver("a", "1,1", "2,x").run()
    report = shop.quarantine.replay({shop.ids[2]: {"qty": 500}})
    assert (report.resolutions, shop.good) == ({"removed by the step filter": 1}, [(1, 1)])


def test_a_duplicate_of_a_published_row_competes_with_it_as_in_a_fresh_run():
    shop = Shop(transformations=[{"deduplicate": {"on": ["id"]}}])
    shop.deliver("a", "1,1", "1,x", "2,x", "2,y").run()
    report = shop.quarantine.replay({key: {"qty": row} for row, key in shop.ids.items()})
    assert (report.held_back, shop.good) == (0, [(1, 2), (2, 4)])
    assert report.resolutions == {"published": 2, "superseded by a newer row of its key": 1}


def test_rows_that_an_aggregate_made_are_refreshed_by_running_again():
    shop = Shop(sql="SELECT id, sum(qty::INT) - 5 AS qty FROM source GROUP BY id", **STRATEGIES["overwrite"])
    shop.deliver("a", "1,1", "1,2", "2,9", "3,1").run()
    first = next(row["row_id"] for row in shop.quarantine.list())
    assert "A query made them of other rows. Run the contract again" in shop.quarantine.replay().summary()
    with pytest.raises(LakeLogicError, match="an aggregate made this row"):
        shop.quarantine.replay({first: {"qty": 1}})
    shop.quarantine.discard("known", row_ids=first)
    shop.deliver("b", "4,9").run()
    assert shop.states == ["active", "discarded"]


def test_a_closed_gate_leaves_both_tables_as_they_were():
    rules = [{"name": "small", "sql": "max(qty) < 100"}, {"row_count_between": {"min": 2}}]
    quality = {"dataset_rules": rules, "fail_pipeline_on_dataset_error": True}
    shop = Shop(quality=quality, quarantine={"max_ratio": 0.5})
    shop.deliver("a", "1,1", "2,2", "3,x", "4,x").run()
    before = table("sample_quarantine")
    with pytest.raises(GateError, match="The dataset rule small failed"):
        shop.quarantine.replay({shop.ids[3]: {"qty": 500}})
    assert table("sample_quarantine") == before
    assert shop.quarantine.replay({shop.ids[3]: {"qty": 3}, shop.ids[4]: {}}).released == 1
    assert shop.quarantine.replay({shop.ids[4]: {"qty": 500}}, force=True).released == 1


def test_a_dry_run_reports_and_writes_nothing():
    shop = Shop()
    shop.deliver("a", "1,1", "2,x").run()
    before = table("sample_quarantine")
    assert shop.quarantine.replay({shop.ids[2]: {"qty": 2}}, dry_run=True).released == 1
    assert (shop.good, table("sample_quarantine")) == ([(1, 1)], before)


def test_a_correction_follows_a_row_through_versions_of_a_table():
    lineage = {"enabled": True}
    up = Shop(dataset="up", lineage=lineage, **STRATEGIES["overwrite"]).with_least(-10)
    up.deliver("a", "1,1", "2,-2").run()
    down = Shop(source={"path": "table:up"})
    down.run()
    down.quarantine.export("fix.csv")
    up.deliver("a", "3,3", "1,1", "2,-2").run()
    down.run()
    write("fix.csv", Path("fix.csv").read_text("utf-8").replace(',"-2",', ',"2",'))
    assert down.quarantine.replay("fix.csv").released == 1
    up.deliver("a", "2,-2", "4,4").run()
    down.run()
    assert (down.good, down.states) == ([(2, 2), (4, 4)], ["released"])


def test_a_frame_is_replayed_from_the_quarantine_alone():
    processor = DataProcessor(contract_of({"id": "integer!", "tags": "array<string>"}))
    processor.run([{"id": 1, "tags": ["a"]}, {"tags": ["b", None]}], materialize=True)
    processor.quarantine.replay({ids_by(processor)[2]: {"id": 2}})
    assert (published("id"), published("tags")) == ([1, 2], [["a"], ["b", None]])


@pytest.mark.parametrize(
    "targets",
    [
        {"format": "parquet", "target_path": "out/good.parquet"},
        {"format": "csv", "target_path": "out/good.csv"},
        {"format": "duckdb", "target_path": "out/shop.duckdb"},
    ],
    ids=lambda targets: targets["format"],
)
def test_replay_in_other_table_formats(targets):
    held = {"format": targets["format"], "target": targets["target_path"].replace("good", "bad")}
    shop = Shop(materialization={**targets, "strategy": "overwrite"}, quarantine=held)
    shop.deliver("a", "1,1", "2,x", "3,x").run()
    assert shop.quarantine.replay({shop.ids[2]: {"qty": 2}}).published_rows == 1
    shop.quarantine.discard("noise", all_rows=True)
    assert shop.run()["counts"] == {"source": 3, "added": 0, "good": 2, "quarantined": 0, "removed": 1}
    assert [row["state"] for row in shop.quarantine.list(state="all")] == ["released", "discarded"]
