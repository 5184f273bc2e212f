"""fastexcel reads a sheet, and Polars writes it as Parquet."""

import importlib.metadata
from pathlib import Path

import fastexcel


def prepare(folder: Path, source: str):
    def work():
        fastexcel.read_excel(source).load_sheet(0).to_polars().write_parquet(folder / "copy.parquet")
        return {"version": importlib.metadata.version("fastexcel")}

    return work
