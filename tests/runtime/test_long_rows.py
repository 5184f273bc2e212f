"""Pieces are bounded by their bytes too. Each piece becomes a row group, which shows its size."""

from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import contract_of

from lakelogic_dagster import DataProcessor

NOTES = {"id": "integer", "note": "string"}


def rows_per_group(table):
    footers = map(pq.read_metadata, Path("lake", table).glob("*.parquet"))
    return [one.row_group(at).num_rows for one in footers for at in range(one.num_row_groups)]


def test_rows_with_long_reasons_are_described_some_at_a_time(engine):
    codes = [f"{number:0200}" for number in range(500)]
    contract = contract_of({"id": "integer", "code": {"type": "string", "accepted_values": codes}})
    DataProcessor(contract, engine).run(pl.select(id=pl.int_range(1_000), code=pl.lit("x")), materialize=True)
    stored = pl.read_parquet("lake/sample_quarantine/*.parquet", columns=["id", "_lakelogic_row"]).sort("id")
    assert stored.rows() == [(number, number + 1) for number in range(1_000)]
    assert max(rows_per_group("sample_quarantine")) < 700


def test_a_merge_of_long_rows_holds_few_at_a_time():
    notes = pl.select(id=pl.int_range(10_000)).with_columns(note=pl.col("id").cast(str).str.pad_end(10_000))
    for start in range(0, 10_000, 1_000):
        notes.slice(start, 1_000).write_parquet(f"landing/{start}.parquet", mkdir=True)
    contract = contract_of({"id": "integer", "note": "string"}, primary_key="id")
    DataProcessor(contract).run_source("landing", materialize=True)
    assert sum(sizes := rows_per_group("sample")) == 10_000
    assert max(sizes) <= 5_000


def repeated_notes(rows, length):
    notes = pa.DictionaryArray.from_arrays([0, 1] * (rows // 2), ["a" * length, "b" * length])
    # Unlike Arrow, DuckDB does not say how many bytes the texts have.
    duckdb.from_arrow(pa.table({"id": range(rows), "note": notes})).write_parquet("notes.parquet")
    return "notes.parquet"


@pytest.mark.parametrize("on", ["polars", "duckdb"])
def test_long_texts_that_a_file_stores_once_are_read_some_at_a_time(on):
    DataProcessor(contract_of(NOTES), on).run(repeated_notes(60_000, 2_500), materialize=True)
    assert sum(sizes := rows_per_group("sample")) == 60_000
    assert max(sizes) <= 14_000


LONG = "a" * 2_500
REPEATED = {
    "in a struct": [{"text": LONG}] * 2_000,
    "in a list": [[LONG]] * 2_000,
    "among short ones": [LONG * 2 if at % 2 else str(at) for at in range(2_000)],
}


@pytest.mark.parametrize("on", ["polars", "duckdb"])
@pytest.mark.parametrize("where", REPEATED)
def test_so_are_those_that_do_not_fill_a_column(on, where):
    some = pa.array(REPEATED[where])
    pq.write_table(pa.table({"note": pa.chunked_array([some] * 30)}), "notes.parquet")
    DataProcessor({"version": "1", "dataset": "sample"}, on).run("notes.parquet", materialize=True)
    assert sum(sizes := rows_per_group("sample")) == 60_000
    assert max(sizes) <= 24_000


@pytest.mark.parametrize("on", ["polars", "duckdb"])
def test_long_bad_rows_are_described_some_at_a_time(on):
    contract = contract_of(NOTES, {"even": "id % 2 = 0"})
    DataProcessor(contract, on).run(repeated_notes(20_000, 5_000), materialize=True)
    assert sum(sizes := rows_per_group("sample_quarantine")) == 10_000
    assert max(sizes) <= 7_000


@pytest.mark.parametrize("on", ["polars", "duckdb"])
def test_long_rows_leave_a_step_over_all_rows_some_at_a_time(on):
    contract = contract_of(NOTES, transformations=[{"derive": {"field": "n", "sql": "count(*) OVER ()"}}])
    DataProcessor(contract, on).run(repeated_notes(40_000, 2_000), materialize=True)
    stored = pl.read_parquet("lake/sample/*.parquet", columns=["id", "n"]).sort("id")
    assert stored.rows() == [(number, 40_000) for number in range(40_000)]
    assert max(rows_per_group("sample")) <= 20_000


def test_rows_with_one_short_reason_each_are_not_cut_into_small_files():
    rules = {f"above_{number}": f"id > {-number} OR '{number:050}' = ''" for number in range(1, 20)}
    contract = contract_of({"id": "integer"}, {"negative": "id < 0", **rules})
    DataProcessor(contract).run(pl.select(id=pl.int_range(120_000)), materialize=True)
    assert rows_per_group("sample_quarantine") == [120_000]
