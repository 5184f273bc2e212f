"""LakeLogic runs the same contract, and publishes both outputs as Parquet."""

import importlib.metadata
from pathlib import Path

import pyarrow.dataset
from lakelogic import DataProcessor

from benchmarks.data import order_rules


def prepare(folder: Path, source: str, engine: str):
    contract = order_rules.contract(
        materialization={"strategy": "append", "format": "parquet", "target_path": str(folder / "good")},
        quarantine={"enabled": True, "format": "parquet", "target": str(folder / "bad")},
    )

    def work():
        processor = DataProcessor(contract=contract, engine=engine)
        good, bad = processor.run_source(source)
        processor.materialize(good, bad)
        counts = {name: pyarrow.dataset.dataset(folder / name).count_rows() for name in ("good", "bad")}
        return counts | {"version": importlib.metadata.version("lakelogic")}

    return work
