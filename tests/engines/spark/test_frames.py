"""Spark frames, in and out."""

import datetime
import decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import column, contract_of, rows

from lakelogic_dagster import DataProcessor, SourceError

EVERY_TYPE = """
SELECT 1Y AS tiny, 1.5F AS single, 1.25BD AS exact, NULL AS nothing,
  TIMESTAMP'2024-03-10 02:30:00Z' AS instant, TIMESTAMP_NTZ'2024-03-10 02:30:00' AS naive,
  map('k', 1) AS pairs, array(named_struct('a.b', X'00')) AS `a {b}.c`,
  parse_json('{"a":1}') AS variant, INTERVAL 1 YEAR AS months, CAST('x' AS VARCHAR(3)) AS short, 'y' AS short
"""


def test_a_spark_frame_of_any_types_is_read_alike_by_every_engine(spark, processor):
    moment = datetime.datetime(2024, 3, 10, 2, 30)
    assert rows(processor().run(spark.sql(EVERY_TYPE)).good) == [
        {
            "tiny": 1,
            "single": 1.5,
            "exact": decimal.Decimal("1.25"),
            "nothing": None,
            "instant": moment,
            "naive": moment,
            "pairs": [("k", 1)],
            "a {b}.c": [{"a.b": b"\0"}],
            "variant": '{"a":1}',
            "months": "INTERVAL '1' YEAR",
            "short": "x",
            "short_2": "y",
        }
    ]


def test_a_spark_frame_stays_on_the_executors_and_keeps_its_order(spark, monkeypatch):
    frame = spark.range(0, 60_000, 1, 4).where("id NOT BETWEEN 15000 AND 29999")
    collected = []
    for name in ("collect", "toArrow"):
        method = getattr(type(frame), name)
        monkeypatch.setattr(
            type(frame), name, lambda self, method=method: collected.append(method(self)) or collected[-1]
        )
    processor = DataProcessor(contract_of({"id": "integer"}, {"odd": "id % 29000 <> 1"}))
    result = processor.run(frame, materialize=True)
    assert processor.engine_name == "spark"
    assert 0 < max(map(len, collected)) < 10
    assert column(result.bad, "_lakelogic_row") == [2, 43_002]
    assert column(result.good, "id") == [n for n in column(frame, "id") if n % 29000 != 1]


def test_a_spark_frame_whose_query_fails_is_a_source_error(spark, processor):
    with pytest.raises(SourceError, match="its query failed"):
        processor().run(spark.range(2).selectExpr("1 / id AS x"))


def test_a_failing_query_does_not_quote_personal_data(spark):
    frame = spark.range(1).selectExpr("CAST(concat('ada', id) AS INT) AS x")
    with pytest.raises(SourceError, match="its query failed") as caught:
        DataProcessor(contract_of({"x": {"type": "integer", "pii": True}})).run(frame)
    assert "ada0" not in str(caught.value)


def test_an_empty_spark_frame_keeps_its_columns(spark):
    good, bad = DataProcessor(contract_of()).run(spark.range(2).where("id < 0"))
    assert (good.columns, good.count(), bad.count()) == (["id"], 0, 0)


def test_one_large_file_is_validated_by_several_tasks_in_its_order(spark):
    pq.write_table(pa.table({"id": pa.arange(0, 510_000)}), "large.parquet")
    good = DataProcessor(contract_of({"id": "integer"}), "spark").run("large.parquet").good
    assert good.selectExpr("spark_partition_id()").distinct().count() > 1
    assert good.toArrow()["id"].combine_chunks() == pa.arange(0, 510_000)


@pytest.mark.parametrize(("group_rows", "padding"), [(1_000, 0), (70_000, 800)], ids=["many", "one"])
def test_tasks_share_a_parquet_file_however_many_row_groups_it_has(spark, group_rows, padding):
    Path("year=2024").mkdir()
    rows = pa.table({"id": pa.arange(0, 70_000), "padding": pa.repeat("x" * padding, 70_000)})
    pq.write_table(rows, "year=2024/large.parquet", row_group_size=group_rows)
    good, bad = DataProcessor(contract_of({"id": "integer"}, {"r": "id % 9999 > 0"}), "spark").run(
        "*/*.parquet"
    )
    assert good.selectExpr("spark_partition_id()", "year").distinct().count() == 2
    assert good.toArrow()["id"].to_pylist() == [number for number in range(70_000) if number % 9999]
    assert bad.toArrow()["_lakelogic_row"].to_pylist() == list(range(1, 70_000, 9999))
