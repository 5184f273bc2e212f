"""dataframely filters a frame by a schema, and writes the failures with a flag for each rule."""

from pathlib import Path

import dataframely as dy
import polars as pl

from benchmarks.data.order_rules import ORDER_ID, STATUSES


class Orders(dy.Schema):
    order_id = dy.String(nullable=False, regex=ORDER_ID)
    email = dy.String(nullable=True, check=lambda email: email.str.contains("@", literal=True))
    status = dy.String(nullable=False, check=lambda status: status.is_in(STATUSES))
    country = dy.String(nullable=True, min_length=2, max_length=2)
    product = dy.String(nullable=True)
    customer_id = dy.Int64(nullable=False)
    quantity = dy.Int64(nullable=True, min=1, max=100)
    amount = dy.Float64(nullable=False, min=0, max=10_000)
    ordered_on = dy.Date(nullable=False)
    shipped_at = dy.Datetime(nullable=True)

    @dy.rule()
    def shipped_after_order(cls) -> pl.Expr:
        return pl.col("shipped_at") >= pl.col("ordered_on")


TYPES = Orders.create_empty().schema


def prepare(folder: Path, source: str):
    def work():
        is_csv = source.endswith(".csv")
        rows = pl.read_csv(source, schema=TYPES) if is_csv else pl.read_parquet(source)
        good, failures = Orders.filter(rows, cast=True)
        good.write_parquet(folder / "good.parquet")
        failures.write_parquet(folder / "bad.parquet")
        failures.counts()
        return {"good": len(good), "bad": len(failures), "version": dy.__version__}

    return work
