import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakelogic_dagster import SourceError


def save(name, **columns):
    pq.write_table(pa.table(columns), name)


def test_the_schema_may_vary_across_files(read, engine):
    save("a.parquet", id=pa.array([1], pa.int16()), qty=[2], info=[{"a": 1}])
    save("b.parquet", info=[{"b": "x"}], QTY=[2.5], id=[2**40], note=["new"])
    save("c.parquet", id=["3"], qty=pa.nulls(1))
    outcome = read(None, {"id": "integer", "qty": "integer"}, "*.parquet", engine=engine)
    assert outcome.good == [
        {"id": 1, "qty": 2, "info": {"a": 1, "b": None}, "note": None},
        {"id": 3, "qty": None, "info": None, "note": None},
    ]
    assert [(row["id"], row["note"]) for row in outcome.bad] == [(2**40, "new")]


def test_flatten_nested(read):
    save("in.parquet", user=[{"name": "a", "geo": {"lat": 1.5}}, None])
    assert read(None, None, "in.parquet", {"flatten_nested": True}).good == [
        {"user_name": "a", "user_geo_lat": 1.5},
        {"user_name": None, "user_geo_lat": None},
    ]


def test_options_apply(read):
    noon = datetime.datetime(2024, 1, 2, 12)
    zoned = pa.array([noon], pa.timestamp("ns", "Asia/Tokyo"))
    save("in.parquet", local=[noon], zoned=zoned, day=["31/01/2024"], n=[-999], m=[5])
    (row,) = read(None, {"day": "date"}, "in.parquet", timezone="Europe/Oslo", null_values=[-999]).good
    day = datetime.date(2024, 1, 31)
    assert row == {"local": noon.replace(hour=11), "zoned": noon, "day": day, "n": None, "m": 5}


def test_the_content_tells_the_format(read):
    save("part-0", id=[1])
    assert read(None, None, "part-0").of("id") == [1]
    assert read("PAR1,b\n1,2\n").of("PAR1") == [1]
    with pytest.raises(SourceError, match=r"it is parquet, and source\.format says csv"):
        read(None, None, "part-0", {"format": "csv"})


def test_a_narrow_float_is_read_by_its_shortest_digits(read):
    narrow = pa.array([19.99, float("nan"), float("inf")], pa.float32())
    save("in.parquet", price=narrow, code=narrow)
    outcome = read(None, {"price": "decimal(6,2)", "code": "string"}, "in.parquet")
    assert (list(map(str, outcome.of("price"))), outcome.of("code")[0]) == (["19.99", "None"], "19.99")
