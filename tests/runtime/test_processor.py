import datetime
import decimal
import json
import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import column, contract_of, published, quarantined, rows, table, write

from lakelogic_dagster import DataProcessor, LakeLogicError, SourceError

POSITIVE = {"id": {"type": "integer", "min": 1}}
FRAMES = {
    "polars": lambda: pl.DataFrame({"id": [1, -1]}),
    "lazy": lambda: pl.LazyFrame({"id": [1, -1]}),
    "duckdb": lambda: duckdb.connect().sql("SELECT * FROM (VALUES (1), (-1)) AS t(id)"),
    "pandas": lambda: pd.DataFrame({"id": [1, "-1"]}),
    "arrow": lambda: pa.table({"id": pa.array([1, -1], pa.int8())}),
    "stream": lambda: pa.table({"id": [1.0, -1.0]}).to_reader(),
    "dicts": lambda: [{"id": 1}, {"id": -1}],
    "parquet": lambda: pq.write_table(pa.table({"id": [1, -1]}), "in.parquet") or "in.parquet",
    "jsonl": lambda: write("in.jsonl", '{"id": 1}\n{"id": -1}\n'),
    "glob": lambda: write("in/a.csv", "id\n1\n-1\n") and "in/*.csv",
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_input(processor, kind):
    good, bad = processor(POSITIVE).run(FRAMES[kind]())
    assert (rows(good), column(bad, "id")) == ([{"id": 1}], [-1])


def test_the_engine_is_the_argument_then_the_contracts_then_the_frames():
    def used(frame, argument=None, **keys):
        processor = DataProcessor(contract_of(POSITIVE, **keys), engine=argument)
        kind = type(processor.run(FRAMES[frame]()).good)
        return processor.engine_name, kind

    on_polars, on_duckdb = ("polars", pl.DataFrame), ("duckdb", duckdb.DuckDBPyRelation)
    assert used("duckdb", "polars", engine="duckdb") == on_polars
    assert used("polars", engine="duckdb") == on_duckdb
    assert used("duckdb") == on_duckdb
    assert used("dicts") == on_polars
    with pytest.raises(LakeLogicError, match="Did you mean 'duckdb'"):
        used("dicts", "duckbd")


def test_the_result_and_the_report(processor):
    sample = processor(POSITIVE)
    result = sample.run(write("in.csv", "id\n1\n2\n3\nx\n"))
    assert column(result.raw, "id") == ["1", "2", "3", "x"]
    assert rows(result.removed) == []
    assert [(step.step, step.rows_in, step.rows_out) for step in result.trace] == [
        ("read", 4, 4),
        ("validate", 4, 3),
    ]
    assert result.summary().splitlines() == [
        "sample: 4 source = 3 good + 1 quarantined",
        "  75.0% passed, 25.0% quarantined",
        "  1  Type Mismatch: id cannot be cast to integer",
    ]
    assert json.loads(json.dumps(sample.last_report)) == sample.last_report


def test_no_rows_still_give_typed_frames(processor):
    sample = processor(POSITIVE, {"r": "undeclared > 0"})
    good, bad = sample.run([])
    assert (rows(good), rows(bad), sample.last_report["counts"]["source"]) == ([], [], 0)


def test_every_type_survives_publishing(processor):
    values = {
        "smallint": 1,
        "int32": 2,
        "long": 2**62,
        "double": 0.1,
        "decimal(20,3)": decimal.Decimal("12345678901234567.125"),
        "boolean": True,
        "string": "é",
        "date": datetime.date(1, 1, 1),
        "timestamp": datetime.datetime(9999, 12, 31, 23, 59, 59, 999999),
        "binary": b"\xff",
        "array<integer>": [1, None],
        "struct<a: string, b: array<double>>": {"a": "x", "b": [1.5]},
    }
    record = {f"f{n}": value for n, value in enumerate(values.values())}
    result = processor(dict(zip(record, values, strict=True))).run([record], materialize=True)
    assert table() == rows(result.good) == [record]


def test_a_result_publishes_once_and_only_its_own_frames(processor):
    sample = processor(POSITIVE)
    with pytest.raises(LakeLogicError, match="no result"):
        sample.materialize()
    earlier, _ = sample.run([{"id": 9}])
    good, bad = sample.run([{"id": 1}, {"id": 0}])
    with pytest.raises(LakeLogicError, match="own frames"):
        sample.materialize(earlier, bad)
    assert table() == []
    sample.materialize(good, bad)
    sample.materialize(good, bad)
    assert (published("id"), quarantined("id")) == ([1], [0])


def test_publishing_a_result_later_skips_what_was_consumed(processor):
    sample = processor(POSITIVE, source={"path": "in"})
    write("in/a.csv", "id\n1\n-1\n")
    sample.run_source(materialize=True)
    write("in/b.csv", "id\n2\n-2\n")
    good, bad = sample.run_source()
    assert column(good, "id") == [1, 2]
    sample.materialize(good, bad)
    assert (published("id"), quarantined("id")) == ([1, 2], [-2, -1])


def test_frames_load_after_a_streamed_run(processor):
    result = processor(POSITIVE).run(write("in.csv", "id\n1\n0\n"), materialize=True)
    assert (column(result.good, "id"), column(result.bad, "id"), column(result.raw, "id")) == (
        [1],
        [0],
        ["1", "0"],
    )


def test_where_tables_go(engine, monkeypatch):
    monkeypatch.setenv("LAKELOGIC_LAKE", "lake/from_env")
    DataProcessor(contract_of(POSITIVE), engine).run([{"id": 1}], materialize=True)
    DataProcessor(contract_of(POSITIVE), engine).run(
        [{"id": 2}], materialize=True, materialize_target="lake/a b"
    )
    placed = contract_of(
        POSITIVE, materialization={"target_path": "../lake/g"}, quarantine={"target": "../lake/g_quarantine"}
    )
    DataProcessor(write("contracts/c.yaml", placed), engine).run([{"id": 3}, {"id": 0}], materialize=True)
    assert [published("id", name) for name in ("from_env/sample", "g")] == [[1], [3]]
    assert quarantined("id", "g") == [0]
    assert column(DataProcessor(contract_of(), engine, lake="lake").run_source("table:a b").good, "id") == [2]


@pytest.mark.parametrize("path", ["nowhere.csv", "nowhere/*.csv", "*.csv", "table:nothing", "cut.parquet"])
def test_a_source_that_cannot_be_read_is_named_and_nothing_is_written(processor, path, tmp_path):
    write("cut.parquet", "PAR1 cut short")
    with pytest.raises(SourceError) as caught:
        processor(POSITIVE).run_source(path, materialize=True)
    assert path in str(caught.value)
    assert not (tmp_path / "lake").exists()


def test_the_core_runs_without_importing_dagster_or_another_engine():
    script = (
        "import sys, lakelogic_dagster as ll;"
        "ll.DataProcessor({'version': '1', 'dataset': 'a'}).run([{'id': 1}], materialize=True);"
        "print([name for name in ('dagster', 'duckdb', 'pyspark') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
