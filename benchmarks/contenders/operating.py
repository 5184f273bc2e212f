"""The operating commands, on a table of orders that came in many files."""

from pathlib import Path

from benchmarks.contenders.contract_run import linked_copy
from benchmarks.data import order_rules, orders
from lakelogic_dagster import DataProcessor, list_loads, plan_changes, undo_load, why

ROWS_IN_FILE = 50_000
_FILES_IN_RUN = 10


def _contract(home: Path, *more_rules: dict[str, str]) -> dict:
    contract = order_rules.contract()
    quality = contract.get("quality", {})
    rules = [*quality.get("row_rules", []), *more_rules]
    return {**contract, "source": {"path": str(home / "in")}, "quality": {**quality, "row_rules": rules}}


def build(folder: Path, home: str, files: int):
    """The last delivery has a run of its own. One more file is left for the next run."""

    def work():
        (landing := Path(home, "in")).mkdir(parents=True)
        processor = DataProcessor(_contract(Path(home)), "polars", lake=Path(home, "lake"))
        frames = orders.frames((files + 1) * ROWS_IN_FILE)
        for number, rows in enumerate(
            (one for frame in frames for one in frame.iter_slices(ROWS_IN_FILE)), 1
        ):
            rows.write_parquet(landing / f"{number:05}.parquet")
            if number <= files and (number % _FILES_IN_RUN == 0 or number >= files - 1):
                processor.run_source(materialize=True)

    return work


def command(folder: Path, home: str, name: str, file: int = 1):
    linked_copy(Path(home, "lake"), folder)
    contract = _contract(Path(home))
    edited = _contract(Path(home), {"name": "small", "sql": "amount < 999"})

    def load():
        processor = DataProcessor(contract, "polars", lake=folder)
        processor.run_source(materialize=True)
        assert processor.last_report["counts"]["source"] == ROWS_IN_FILE

    def loads():
        assert list_loads(contract, lake=folder)[0].loads

    def undo():
        done = undo_load(contract, source=f"{file:05}.parquet", reason="a benchmark", lake=folder)
        assert done.rows_after < done.rows_before

    def follow():
        found = why(contract, "order_id", f"ORD-{file * ROWS_IN_FILE - 1:08}", lake=folder)
        assert [one.state for one in found.tables["orders"]] == ["published"]

    def validate():
        DataProcessor(edited, "polars", lake=folder).run_source(dry_run=True, full_refresh=True)

    def plan():
        assert plan_changes(edited, lake=folder).differs

    if name == "loads":
        for data in folder.glob("*/*.parquet"):
            data.unlink()
    return {"load": load, "loads": loads, "undo": undo, "why": follow, "validate": validate, "plan": plan}[
        name
    ]
