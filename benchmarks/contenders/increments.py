"""An incremental source: its first load, and a load that finds one new row."""

import datetime
import time
from pathlib import Path

import pyarrow as pa
from deltalake import write_deltalake

from lakelogic_dagster import DataProcessor

_TABLE = {"path": "table:up", "load_mode": "incremental"}


def _deliver(folder: Path, kind: str, ids: range) -> None:
    if kind == "files":
        (folder / "in").mkdir(parents=True, exist_ok=True)
        for number in ids:
            (folder / "in" / f"{number}.csv").write_text(f"id,qty\n{number},1\n")
        return
    days = pa.repeat(datetime.date(2024, 3, 4), len(ids))
    rows = pa.table({"id": ids, "day": days, "name": list(map(str, ids))})
    write_deltalake(folder / "lake" / "up", rows, mode="append")


def _loading(folder: Path, kind: str, ids: range):
    _deliver(folder, kind, ids)
    sources = {"files": {"path": str(folder / "in")}, "versions": _TABLE}
    source = sources.get(kind, {**_TABLE, "watermark_field": "day"})

    def work():
        contract = {"version": "1", "dataset": "sample", "source": source}
        processor = DataProcessor(contract, engine="polars", lake=folder / "lake")
        processor.run_source(materialize=True)
        assert processor.last_report["counts"]["source"] == len(ids)

    return work


def whole(folder: Path, kind: str, count: int, kept: str | None):
    """The first round is made in `kept`, for `one_more` to go on from."""
    return _loading(Path(kept) if kept and not Path(kept).exists() else folder, kind, range(count))


def one_more(folder: Path, kind: str, count: int, kept: str | None):
    if not (kept and Path(kept).exists()):
        whole(folder, kind, count, kept)()
    new = time.time_ns()
    return _loading(Path(kept or folder), kind, range(new, new + 1))
