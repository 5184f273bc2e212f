import pytest
from support import table, write
from support.quarantine import Shop

DAY, NEXT = "2024-03-04", "2024-03-05"
PARTITION = {"start_date": "2024-03-01", "field": "day"}


def slices():
    return sorted((row["id"], row["_lakelogic_partition"]) for row in table())


def test_replayed_rows_are_added_to_their_slices_and_outlast_a_backfill():
    shop = Shop(
        fields={"day": "date"}, source={"path": "in", "partition": {**PARTITION, "format": "%Y-%m-%d"}}
    )
    write(f"in/{DAY}/a.csv", f"id,qty,day\n1,1,{DAY}\n2,-1,{DAY}\n3,1,{NEXT}\n")
    write(f"in/{NEXT}/a.csv", f"id,qty,day\n4,1,{NEXT}\n5,-1,{NEXT}\n")
    for day in (DAY, NEXT):
        shop.run(partition=day)
    assert len(shop.quarantine.list(partition=NEXT)) == 1
    report = shop.with_least(-5).quarantine.replay()
    assert (report.released, list(report.reasons)) == (2, [f"Outside the partition: day is not in {DAY}"])
    shop.quarantine.replay({shop.ids[3]: {"day": DAY}})
    for day in (DAY, NEXT, None):
        assert (slices(), shop.ids) == ([(1, DAY), (2, DAY), (3, DAY), (4, NEXT), (5, NEXT)], {})
        day and shop.run(partition=day)


@pytest.mark.parametrize("path", ["in", "table:up"])
def test_a_corrected_date_takes_a_row_to_its_partition(path):
    records = (f"1,1,{DAY}", "2,1,soon", f"3,-1,{DAY}", f"4,1,{NEXT}", f"5,-1,{DAY}")
    up = Shop(header="id,qty,day", dataset="up").with_least(-5).deliver("a", *records)
    if path != "in":
        up.run()
    shop = Shop(fields={"day": "date"}, source={"path": path, "partition": PARTITION})
    for day in (DAY, NEXT):
        shop.run(partition=day)
    ids = shop.ids
    moved = {ids[2]: {"day": NEXT}, ids[3]: {"qty": 1, "day": NEXT}, ids[5]: {"qty": 1, "day": "2020-01-01"}}
    assert "in none of the contract's partitions" in shop.quarantine.replay(moved).summary()
    for day in (DAY, NEXT, None):
        assert (slices(), list(shop.ids)) == ([(1, DAY), (2, NEXT), (3, NEXT), (4, NEXT)], [5])
        day and shop.run(partition=day)
