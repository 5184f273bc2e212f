"""What more cores and more machines could not speed up."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import results
from benchmarks.data import orders
from benchmarks.sections.on_orders import FORMATS, Orders
from benchmarks.sections.profiles import workloads
from benchmarks.timing import WORK, Contender

_THREADS, _FILES = 16, 4
_SPARK_PARTS = (
    "Python workers",
    "JVM's tasks",
    "JVM's compilers",
    "JVM's planning and the rest",
    "Python driver",
)


def _watched(run: Contender, figure: str, **options: int) -> Contender:
    options = {**run.options, "function": run.function, **options}
    return replace(run, function=f"contenders.watched:{figure}", options=options)


class Threads:
    def measure(self, scale: float, rounds: int | None, only: str | None) -> results.Figures:
        cores = os.cpu_count() or 1
        lines = [
            [
                "Run",
                "Seconds",
                "Share with one core at work",
                f"Busiest of {_THREADS} threads",
                "Peak MB with those",
            ]
        ]
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            for run in workloads(round(2_000_000 * scale), Path(scratch)):
                plain, wide = run.run(), _watched(run, "busiest_thread", threads=_THREADS).run()
                # Amdahl's law, solved for the serial part.
                serial = (cores - plain["cpu_seconds"] / plain["seconds"]) / max(cores - 1, 1)
                shares = (f"{one:.0%}" for one in (serial, wide["busiest_share"]))
                lines.append(
                    [run.name, f"{plain['seconds']:.2f}", *shares, f"{wide['peak_bytes'] / 1e6:,.0f}"]
                )
        return {
            "machine": results.machine(),
            "tables": [{"title": "The serial share of a run", "rows": lines}],
        }


class SparkProfile:
    def measure(self, scale: float, rounds: int | None, only: str | None) -> results.Figures:
        rows = round(5_000_000 * scale)
        runs = [
            Orders.of(kind, rows).contract(f"{shown}, on Spark", "spark") for kind, shown in FORMATS.items()
        ]
        wide = Orders.of("parquet", round(30_000 * scale), copies=20)
        runs.append(wide.contract("200 columns, on Spark", "spark", copies=20))
        lines = [["Run", "CPU seconds", *_SPARK_PARTS]]
        for run in runs:
            total = sum((parts := _watched(run, "parts_of_spark").run()["parts"]).values())
            lines.append(
                [run.name, f"{total:.1f}", *(f"{parts.get(one, 0) / total:.0%}" for one in _SPARK_PARTS)]
            )
        return {"machine": results.machine(), "tables": [{"title": "Shares of the CPU time", "rows": lines}]}


class SparkDriver:
    def measure(self, scale: float, rounds: int | None, only: str | None) -> results.Figures:
        rows, lines = round(1_000_000 * scale), [["Files", "MB", "MB read by the driver"]]
        for kind, shown in FORMATS.items():
            # A CSV row is five times as large.
            count = rows if kind == "parquet" else rows // 5
            with tempfile.TemporaryDirectory(dir=WORK) as folder:
                files = [orders.write(Path(folder, f"{at}.{kind}"), count + at) for at in range(_FILES)]
                run = Orders(Path(folder), Orders.of(kind, 1_000).file).contract(shown, "spark")
                sizes = (
                    sum(one.stat().st_size for one in files),
                    _watched(run, "bytes_read").run()["read_bytes"],
                )
            lines.append([f"{_FILES} of {shown}", *(f"{size / 1e6:.1f}" for size in sizes)])
        return {"machine": results.machine(), "tables": [{"title": "A first load on Spark", "rows": lines}]}
