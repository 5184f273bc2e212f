"""pandera, on Polars, collects every failure with its row. The rows are then split by those."""

import importlib.metadata
from pathlib import Path

import pandera.polars as pa
import polars as pl

from benchmarks.data.order_rules import ORDER_ID, STATUSES

SCHEMA = pa.DataFrameSchema(
    {
        "order_id": pa.Column(pl.String, pa.Check.str_matches(ORDER_ID)),
        "email": pa.Column(pl.String, pa.Check.str_contains("@"), nullable=True),
        "status": pa.Column(pl.String, pa.Check.isin(STATUSES)),
        "country": pa.Column(pl.String, pa.Check.str_length(2, 2), nullable=True),
        "product": pa.Column(pl.String, nullable=True),
        "customer_id": pa.Column(pl.Int64),
        "quantity": pa.Column(pl.Int64, pa.Check.in_range(1, 100), nullable=True),
        "amount": pa.Column(pl.Float64, pa.Check.in_range(0, 10_000)),
        "ordered_on": pa.Column(pl.Date),
        "shipped_at": pa.Column(pl.Datetime("us"), nullable=True),
    },
    checks=pa.Check(lambda data: data.lazyframe.select(pl.col("shipped_at") >= pl.col("ordered_on"))),
)


def prepare(folder: Path, source: str):
    types = {name: column.dtype.type for name, column in SCHEMA.columns.items()}

    def work():
        rows = pl.read_csv(source, schema=types) if source.endswith(".csv") else pl.read_parquet(source)
        failures = pl.DataFrame(schema={"index": pl.Int64, "check": pl.String})
        try:
            SCHEMA.validate(rows, lazy=True)
        except pa.errors.SchemaErrors as errors:
            failures = errors.failure_cases
        reasons = failures.group_by(pl.col("index").cast(pl.UInt32)).agg("check")
        numbered = rows.with_row_index()
        good, bad = numbered.join(reasons, "index", how="anti").drop("index"), numbered.join(reasons, "index")
        good.write_parquet(folder / "good.parquet")
        bad.write_parquet(folder / "bad.parquet")
        return {"good": len(good), "bad": len(bad), "version": importlib.metadata.version("pandera")}

    return work
