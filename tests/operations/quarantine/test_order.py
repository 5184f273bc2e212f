"""An old row never overwrites a newer one, and a row's siblings are not published twice."""

import pytest
from support import published, table, write
from support.quarantine import EXPLODED, Shop

MERGE = {"primary_key": ["id"], "source": {"path": "in", "load_mode": "incremental"}}
JOIN = {"join": {"reference": "stock", "on": "id", "key": "id", "fields": ["qty"]}}
CHANGES = {"path": "in", "load_mode": "cdc", "cdc_op_field": "op", "cdc_delete_values": "D"}
SUPERSEDED = "superseded by a newer row of its key"


def ids_of(shop):
    return [row["row_id"] for row in shop.quarantine.list()]


def test_without_a_change_time_the_order_of_reading_decides(engine):
    shop = Shop(engine, **MERGE)
    shop.deliver("a", "1,1", "2,1", "3,1", "1,-1", "4,-1", "4,1").run()
    shop.deliver("b", "2,-1", "3,-1").run()
    shop.deliver("c", "3,1").run()
    report = shop.with_least(-5).quarantine.replay()
    assert shop.good == [(1, -1), (2, -1), (3, 1), (4, 1)]
    assert report.resolutions == {"published": 2, SUPERSEDED: 2}


def test_a_replay_agrees_with_the_next_full_read():
    shop = Shop(primary_key=["id"])
    shop.deliver("a", "1,-1", "2,1").deliver("b", "1,1", "2,-1").run()
    shop.with_least(-5).quarantine.replay()
    assert shop.good == [(1, 1), (2, -1)]
    assert shop.run()["write_counts"]["unchanged"] == 2


def test_a_row_that_was_replayed_earlier_can_be_the_newer_one():
    shop = Shop(**MERGE)
    shop.deliver("a", "9,9", "x,1").run()
    shop.deliver("b", "1,-2").run()
    older, newer = ids_of(shop)
    shop.quarantine.replay({newer: {"qty": 2}})
    assert shop.quarantine.replay({older: {"id": 1}}).resolutions == {SUPERSEDED: 1}
    assert shop.good == [(1, 2), (9, 9)]


@pytest.mark.slow
def test_a_row_is_placed_among_the_others_however_many_runs_lie_between():
    shop = Shop(**MERGE)
    shop.deliver("a", "1,-1", "2,-1").run()
    for number in range(20):
        shop.deliver(f"b{number:02}", f"1,{number}").run()
    assert shop.with_least(-5).quarantine.replay().resolutions == {"published": 1, SUPERSEDED: 1}
    assert shop.good == [(1, 19), (2, -1)]


def changing(at="integer", **keys):
    source = {**CHANGES, "cdc_timestamp_field": "at"}
    return Shop(fields={"at": at}, header="id,qty,op,at", primary_key=["id"], source=source, **keys)


def test_a_personal_change_time_places_a_row_like_any_other():
    shop = changing({"type": "integer", "pii": True})
    shop.deliver("a", "1,-1,U,5", "1,1,U,5", "2,-1,U,5", "2,1,D,6", "3,1,I,1", "3,-1,U,5").run()
    assert (shop.with_least(-5).quarantine.replay().held_back, shop.good) == (0, [(1, 1), (3, -1)])


def test_a_history_ends_a_replayed_version_at_its_delete_and_no_deleted_key_comes_back():
    shop = changing("date", materialization={"strategy": "scd2"})
    changes = {
        1: ["1,I", "-1,U", "1,D"],
        2: ["-1,I", "1,D"],
        3: ["1,I", "1,D", "-1,I", "1,D"],
        4: ["1,I", "-1,D"],
        5: ["1,I", "1,D", "-1,I"],
    }
    records = (f"{key},{one},2024-01-0{day}" for key in changes for day, one in enumerate(changes[key], 1))
    shop.deliver("a", *records).run()
    assert shop.with_least(-5).quarantine.replay().resolutions == {"published": 4}
    versions = sorted((row["id"], row["_version"], row["qty"], row["effective_to"].day) for row in table())
    assert versions == [
        *((1, 1, 1, 2), (1, 2, -1, 3), (2, 1, -1, 2), (3, 1, 1, 2), (3, 2, -1, 4)),
        *((4, 1, 1, 2), (5, 1, 1, 2), (5, 2, -1, 31)),
    ]


def test_change_data_is_ordered_by_time_and_no_deleted_key_comes_back():
    shop = changing()
    shop.deliver("a", "1,-1,U,5", "2,-1,U,5", "3,-1,U,5", "4,-1,U,5", "5,1,I,1", "5,-1,D,5").run()
    shop.deliver("b", "1,1,U,4", "2,1,U,5", "3,1,U,6", "4,1,D,6").run()
    shop.with_least(-5).quarantine.replay()
    assert shop.good == [(1, -1), (2, 1), (3, 1)]


def test_a_replayed_change_takes_its_place_in_a_history():
    how = {"strategy": "scd2", "scd2": {"timestamp_field": "at"}}
    shop = Shop(fields={"at": "date"}, header="id,qty,at", materialization=how, **MERGE)
    shop.deliver("a", "1,1,2024-01-01", "1,-2,2024-01-02", "1,-3,2024-01-03").run()
    shop.deliver("b", "1,3,2024-01-03").run()
    shop.with_least(-5).quarantine.replay()
    versions = sorted((row["_version"], row["qty"], row["is_current"]) for row in table())
    assert versions == [(1, 1, False), (2, -2, False), (3, 3, True)]


def test_a_deduplication_of_the_key_decides_as_it_would_have():
    steps = [{"deduplicate": {"on": ["id"], "sort_by": ["at"]}}]
    shop = Shop(fields={"at": "integer"}, header="id,qty,at", transformations=steps, **MERGE)
    shop.deliver("a", "1,1,9", "1,x,1", "2,x,9", "2,1,1").run()
    shop.quarantine.replay({key: {"qty": 7} for key in ids_of(shop)})
    assert shop.good == [(1, 1), (2, 7)]


def test_one_child_is_replayed_without_its_siblings(engine):
    shop = Shop(engine, **EXPLODED, materialization={"strategy": "overwrite"})
    shop.deliver("a", "1,1|-2|-3|-4").run()
    second, third, _ = ids_of(shop)
    shop.quarantine.discard("noise", row_ids=third)
    assert shop.with_least(-5).quarantine.replay(row_ids=second).published_rows == 1
    assert (published("qty"), shop.states) == ([-2, 1], ["active", "discarded", "released"])
    shop.run()
    assert (published("qty"), shop.states) == ([-4, -2, 1], ["discarded", "released"])


def test_a_correction_may_not_move_a_child_to_the_place_of_a_sibling():
    shop = Shop(**EXPLODED)
    shop.deliver("a", "1,1|-2|3").run()
    (child,) = ids_of(shop)
    report = shop.quarantine.replay({child: {"list": "1|3"}})
    assert (report.held_back, report.corrected, published("qty")) == (1, 0, [1, 3])
    assert shop.quarantine.replay({child: {"id": "x"}}).still_failing == 1
    shop.quarantine.replay({child: {"id": "1", "list": "1|2|3"}})
    assert published("qty") == [1, 2, 3]


def test_a_record_that_failed_before_its_explode_gives_all_its_children():
    shop = Shop(**EXPLODED)
    shop.deliver("a", "9,9", "1,1,1").run()
    shop.quarantine.replay({shop.ids[2]: {"id": 1, "list": "1|-2|3"}})
    assert (published("qty"), shop.states) == ([1, 3, 9], ["active", "released"])
    shop.with_least(-5).quarantine.replay()
    assert published("qty") == [-2, 1, 3, 9]


def joining(step, engine="polars"):
    write("stock.csv", "id,qty\n1,-1\n1,2\n2,-3\n")
    shop = Shop(engine, header="id", links=[{"name": "stock", "path": "stock.csv"}], transformations=[step])
    shop.deliver("a", "1", "2").run()
    return shop


def test_a_joined_row_is_replayed_without_the_other_matches_of_its_record(engine):
    joining(JOIN, engine).with_least(-5).quarantine.replay()
    assert published("qty") == [-3, -1, 2]


def test_of_the_rows_that_a_query_joins_only_a_records_only_one_is_replayed():
    shop = joining({"sql": "SELECT s.id, t.qty FROM source s JOIN stock t ON s.id = t.id"})
    assert (shop.with_least(-5).quarantine.replay().held_back, published("qty")) == (1, [-3, 2])


def test_a_joined_row_is_not_taken_for_another_after_its_link_has_changed():
    shop = joining(JOIN)
    write("stock.csv", "id,qty\n1,5\n1,2\n2,3\n")
    assert (shop.quarantine.replay().held_back, shop.good) == (1, [(1, 2), (2, 3)])
