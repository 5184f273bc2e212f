"""Payments against the rate of their currency, and by local month."""

from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.contenders.plain_copy import spark_session
from lakelogic_dagster import DataProcessor

_YEAR = 365 * 86_400 * 10**6
_START = 54 * _YEAR
ZONES = ["Europe/Oslo", "America/New_York", "Asia/Tokyo", "Australia/Sydney"]
QUERIES = {
    "as_of": """SELECT p.id, p.amount * r.rate AS converted FROM source p
        ASOF LEFT JOIN rates r ON p.currency = r.currency AND p.paid >= r.since""",
    "utc": "SELECT id, date_trunc('month', paid) AS month FROM source",
    "one_zone": "SELECT id, date_trunc('month', paid AT TIME ZONE 'Europe/Oslo') AS month FROM source",
    "own_zone": "SELECT id, date_trunc('month', paid AT TIME ZONE zone) AS month FROM source",
}


def _write(folder: Path, rows: int, currencies: int) -> None:
    """There is one rate for every fifty payments."""
    draw, rates = np.random.default_rng(0), max(rows // 50, 1)

    def moments(count: int) -> pa.Array:
        return pa.array(_START + draw.integers(_YEAR, size=count), pa.timestamp("us", "UTC"))

    payments = {
        "id": np.arange(rows),
        "currency": draw.integers(currencies, size=rows),
        "paid": moments(rows),
        "amount": draw.integers(1000, size=rows),
        "zone": pa.array(ZONES).take(draw.integers(len(ZONES), size=rows)),
    }
    pq.write_table(pa.table(payments), folder / "source.parquet", row_group_size=250_000)
    listed = {
        "currency": draw.integers(currencies, size=rates),
        "since": moments(rates),
        "rate": np.arange(rates),
    }
    pq.write_table(pa.table(listed), folder / "rates.parquet")


def contract(folder: Path, query: str, engine: str, rows: int, currencies: int = 100):
    if engine == "spark":
        spark_session()
    _write(folder, rows, currencies)
    written = {
        "version": "1",
        "dataset": "payments",
        "source": {"type": "landing", "path": str(folder / "source.parquet")},
        "links": [{"name": "rates", "path": str(folder / "rates.parquet")}] * (query == "as_of"),
        "transformations": [{"sql": QUERIES[query]}],
    }
    processor = DataProcessor(written, engine=engine, lake=folder / "lake")

    def work():
        processor.run_source(materialize=True)
        return {"good": processor.last_report["counts"]["good"]}

    return work


def by_duckdb(folder: Path, rows: int, currencies: int = 100):
    _write(folder, rows, currencies)
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("source", "rates"):
        connection.read_parquet(str(folder / f"{name}.parquet")).create_view(name)
    return lambda: connection.sql(QUERIES["as_of"]).write_parquet(
        str(folder / "out.parquet"), compression="zstd"
    )
