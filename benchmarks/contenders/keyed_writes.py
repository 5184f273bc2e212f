"""Customers, loaded by key. Whenever some are delivered again, their tier has changed."""

import shutil
from pathlib import Path

import polars as pl
from deltalake import DeltaTable

from benchmarks.contenders.contract_run import linked_copy
from benchmarks.contenders.plain_copy import spark_session
from benchmarks.measure import peak_bytes
from lakelogic_dagster import DataProcessor

_FILE_ROWS = 100_000


def _deliver(folder: Path, rows: int, day: int, every: int = 1, name_length: int = 0) -> Path:
    key = pl.col("id")
    name = pl.concat_str(pl.lit("customer "), key.hash()).str.pad_end(name_length, ".")
    step = _FILE_ROWS // (10 if name_length else 1)
    for start in range(0, rows, step):
        pl.select(id=pl.int_range(start, min(start + step, rows), every)).with_columns(
            name=name,
            tier=pl.lit(str(day)),
            score=key * 0.37,
            born=pl.date(1990, 1, 1),
            at=pl.datetime(2024, 1, day, time_zone="UTC"),
        ).write_parquet(folder / f"day-{day}" / f"{start}.parquet", mkdir=True)
    return folder / f"day-{day}"


def _load(source: Path, lake: Path, strategy: str, engine: str = "polars") -> None:
    keyed = {"primary_key": "id", "source": {"watermark_field": "at"}} if strategy != "append" else {}
    contract = {"version": "1", "dataset": "customers", "materialization": {"strategy": strategy}, **keyed}
    DataProcessor(contract, engine, lake=lake).run_source(source, materialize=True)


def load(
    folder: Path,
    strategy: str,
    rows: int,
    every: int = 1,
    onto: str | None = None,
    keep_in: str | None = None,
    name_length: int = 0,
):
    source, lake = _deliver(folder, rows, 2 if onto else 1, every, name_length), folder / "lake"
    if onto:
        linked_copy(onto, lake)

    def keep():
        if keep_in:
            shutil.rmtree(keep_in, ignore_errors=True)
            linked_copy(lake, keep_in)
        return {}

    def work():
        _load(source, lake, strategy)
        return keep

    return work


def plain_merge(folder: Path, strategy: str, rows: int, every: int, onto: str | None, keep_in: None = None):
    lake = folder / "lake"
    if onto:
        linked_copy(onto, lake)
    else:
        _load(_deliver(folder, rows, 1), lake, strategy)
    source = _deliver(folder, rows, 2, every)

    def work():
        changes = pl.read_parquet(source).to_arrow()
        merger = DeltaTable(lake / "customers").merge(changes, "s.id = t.id", "s", "t")
        values = {name: f's."{name}"' for name in changes.column_names}
        counts = merger.when_matched_update(values).when_not_matched_insert(values).execute()
        assert counts["num_target_rows_updated"] == len(changes)

    return work


def spark_merge(folder: Path, rows: int):
    """The JVM is both the driver and the executor here, and has a small heap."""
    spark_session(cores="1", memory="512m").conf.set("spark.sql.shuffle.partitions", 8)
    _load(_deliver(folder, rows, 1), folder / "lake", "merge", "spark")
    source = _deliver(folder, rows, 2)

    def work():
        _load(source, folder / "lake", "merge", "spark")
        return {"peak_bytes": peak_bytes(with_children=False)}

    return work
