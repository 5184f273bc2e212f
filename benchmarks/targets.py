"""The ratios that the project aims for, beside the stored results."""

import re
from typing import NamedTuple

from benchmarks.results import Figures

# The stages of a profile that are single calls of a library, which no run can do without.
_NEEDED = ("Hash", "Parse", "Write")
_NEEDED_ON_SPARK = ("Python workers",)
_MOST_MB = 700


class _Target(NamedTuple):
    # As in the profile, where that has it.
    name: str
    section: str
    # The table's place in its section, and patterns for the names of the run and of its baselines.
    table: int
    run: str
    beside: str
    ratio: float | None


_TARGETS = [
    _Target("Parquet", "engines", 0, "Contract on Polars", "Polars copy", 1.2),
    _Target("Parquet", "engines", 0, "Contract on Polars", "Polars copy, zstd level 1", None),
    _Target("CSV", "engines", 1, "Contract on Polars", "DuckDB copy", 1.0),
    _Target("CSV", "engines", 1, "Contract on Polars", "DuckDB copy, zstd level 1", None),
    _Target("Parquet, on DuckDB", "engines", 0, "Contract on DuckDB", "DuckDB copy", 1.25),
    _Target("CSV, on DuckDB", "engines", 1, "Contract on DuckDB", "DuckDB copy", 1.25),
    _Target("Parquet, on Spark", "spark", 0, "Contract on Spark", "Spark copy", 1.3),
    _Target("CSV, on Spark", "spark", 1, "Contract on Spark", "Spark copy", 1.3),
    _Target("200 columns, on Spark", "spark-wide", 0, "Contract on Spark", "Spark copy", 3.0),
    _Target("Merge of 10%", "strategies", 1, "`merge`", ".*", 1.0),
    _Target("First merge", "strategies", 0, "`merge`", ".*", 2.0),
    _Target("First SCD2", "strategies", 0, "`scd2`", ".*", 4.0),
    _Target("Half bad", "shapes", 1, "Contract", "Polars copy", 2.0),
    _Target("200 columns", "shapes", 2, "Contract", "Polars copy", 1.6),
    _Target("JSON Lines", "formats", 1, "Contract on JSON Lines", ".*", 1.3),
    _Target("Nested JSON Lines", "formats", 1, "Contract on nested JSON Lines", ".*", 1.3),
    _Target("Decimal commas", "formats", 0, "With decimal.*", ".*", 1.3),
    _Target("Excel", "formats", 2, "Contract", ".*", 1.5),
    _Target("A month of a project", "project", 0, "Three contracts", ".*", None),
]


def _shares(profile: Figures, stages: tuple[str, ...]) -> dict[str, float]:
    headings, *lines = profile["tables"][0]["rows"]
    return {
        line[0]: sum(float(line[headings.index(one)].rstrip("%")) for one in stages) / 100 for line in lines
    }


def summary(stored: dict[str, Figures]) -> Figures:
    """Of several baselines, the faster counts."""
    needed = _shares(stored["profile"], _NEEDED) | _shares(stored["spark-profile"], _NEEDED_ON_SPARK)
    rows = [
        [
            "Run",
            "Beside",
            "Time ratio",
            "Target",
            "Met",
            "CPU ratio",
            "Floor",
            "Peak MB",
            f"Under {_MOST_MB} MB",
        ]
    ]
    for target in _TARGETS:
        runs = stored[target.section]["tables"][target.table]["runs"]
        (run,) = (one for one in runs if re.fullmatch(target.run, one["name"]))
        bases = (one for one in run["beside"] if re.fullmatch(target.beside, one["name"]))
        base = max(bases, key=lambda one: one["seconds"][1])
        time, cpu = round(base["seconds"][1], 2), base["cpu_seconds"][1]
        floor = f"{cpu * needed[target.name]:.1f}×" if target.name in needed else ""
        aim = [f"{target.ratio:g}×", "yes" if time <= target.ratio else "no"] if target.ratio else ["", ""]
        # A JVM takes the heap that it is given.
        is_under = "" if target.section.startswith("spark") else "yes" if run["peak_mb"] < _MOST_MB else "no"
        memory = f"{run['peak_mb']:,}", is_under
        rows.append([target.name, base["name"], f"**{time:.2f}×**", *aim, f"{cpu:.2f}×", floor, *memory])
    return {"tables": [{"title": "Each workload beside its baseline", "rows": rows}]}
