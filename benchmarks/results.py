"""The figures of a section, and the file in which the latest of each are kept."""

import importlib.metadata
import json
import os
import platform
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from benchmarks.timing import Contender

FILE = Path(__file__).with_name("results.json")
_LIBRARIES = ("polars", "duckdb", "pyarrow", "deltalake", "pyspark", "dagster")

Figures: TypeAlias = dict[str, Any]


def stored() -> dict[str, Figures]:
    return json.loads(FILE.read_text())


def store(section: str, figures: Figures) -> None:
    FILE.write_text(json.dumps(stored() | {section: figures}, indent=1, sort_keys=True) + "\n")


def machine() -> str:
    described = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    model = re.search(r"model name\s*: (.*)", described)
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _LIBRARIES)
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores of {processor}; Python {platform.python_version()}, {versions}"


def figures_of(run: Contender, bases: Sequence[Contender]) -> Figures:
    def median(key: str) -> float:
        return statistics.median(result[key] for result in run.results)

    return {
        "name": f"{run.name} {run.results[0].get('version', '')}".strip(),
        "rounds": len(run.results),
        "seconds": round(median("seconds"), 3),
        "cpu_seconds": round(median("cpu_seconds"), 3),
        "peak_mb": round(max(result["peak_bytes"] for result in run.results) / 1e6),
        "written_mb": round(median("written_bytes") / 1e6),
        "beside": [
            {"name": base.name, **{key: _ratio(run, base, key) for key in ("seconds", "cpu_seconds")}}
            for base in bases
        ],
    }


def _ratio(run: Contender, base: Contender, key: str) -> list[float]:
    """The quartiles of the rounds' ratios."""
    ratios = [one[key] / other[key] for one, other in zip(run.results, base.results, strict=False)]
    quartiles = statistics.quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    return [round(one, 3) for one in quartiles]
