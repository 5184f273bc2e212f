"""Run the example shop through Dagster, repair two quarantined orders, and print what became of every row."""

import functools
import json
import logging
import os
import runpy
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import dagster as dg

from lakelogic_dagster import DataProcessor

ROOT = Path(__file__).resolve().parent.parent
QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}


@functools.cache
def instance() -> dg.DagsterInstance:
    """`make demo` names a home, where the UI finds the runs."""
    return dg.DagsterInstance.get() if os.environ.get("DAGSTER_HOME") else dg.DagsterInstance.ephemeral()


def describe(name: str, good: dict[str, Any], held: int) -> str:
    tables = f"table: {good['dagster/row_count']:,} rows, quarantine: {held:,}"
    if not good["new_inputs"]:
        return f"{name}: no new input ({tables})"
    added = f" + {good['added_rows']:,} added" if good["added_rows"] else ""
    removed = f" + {good['removed_rows']:,} removed" if good["removed_rows"] else ""
    outcome = f"{good['good_rows']:,} good + {good['quarantined_rows']:,} quarantined{removed}"
    reasons = [record.data for record in good["reasons"].records[:4]] if "reasons" in good else []
    lines = [f"{name}: {good['source_rows']:,} source{added} = {outcome} ({tables})"]
    lines += [f"  Anomaly: {one}" for one in good["anomalies"]]
    return "\n".join([*lines, *(f"  {reason['rows']:>4,}  {reason['reason']}" for reason in reasons)])


def execute(job: dg.JobDefinition, config: dict[str, Any], **options: Any) -> dict[str, dict[str, Any]]:
    """The metadata of each asset that the run materialized."""
    result = job.execute_in_process({**QUIET, **config}, instance(), raise_on_error=False, **options)
    if not result.success:
        sys.exit("The run failed. `make ui` shows why.")
    checks = result.get_asset_check_evaluations()
    anomalies = [one.description for one in checks if one.check_name.endswith("anomaly") and not one.passed]
    assets = {
        event.asset_key.to_user_string(): {
            key: one.value for key, one in event.materialization.metadata.items()
        }
        for event in result.get_asset_materialization_events()
    }
    return {name: {**metadata, "anomalies": anomalies} for name, metadata in assets.items()}


def materialize(defs: dg.Definitions, specs: list[dg.AssetSpec], day: str | None = None) -> None:
    job, keys = defs.resolve_implicit_global_asset_job_def(), [spec.key for spec in specs]
    assets = execute(job, {}, asset_selection=keys, partition_key=day)
    for name, metadata in assets.items():
        if quarantine := assets.get(f"{name}_quarantine"):
            print(describe(f"{name} [{day}]" if day else name, metadata, quarantine["dagster/row_count"]))


def replay(defs: dg.Definitions) -> None:
    """Two prices came as "12.50 each". A person would export the rows, and correct them in a spreadsheet."""
    orders = DataProcessor(ROOT / "contracts/bronze/bronze_orders.yaml", lake=ROOT / "lake")
    corrections = [
        json.dumps({"_lakelogic_row_id": row["row_id"], "unit_price": row["record"]["unit_price"].split()[0]})
        for row in orders.quarantine.list(rule="Type Mismatch: unit_price")
    ]
    if corrections:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "corrections.jsonl")
            file.write_text("\n".join(corrections))
            config = {"contract": "bronze_orders", "corrections": str(file)}
            execute(defs.resolve_job_def("replay_quarantine"), {"ops": {"replay": {"config": config}}})
    released, active = (len(orders.quarantine.list(state=state)) for state in ("released", "active"))
    print(
        f"replay of bronze_orders: {len(corrections)} corrected ({released} released, {active} still active)"
    )


def show(query: str) -> None:
    print(f'\n$ lakelogic sql --contract contracts "{query}"', flush=True)
    command = [sys.executable, "-m", "lakelogic_dagster", "sql", "--contract", "contracts", query]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "LAKELOGIC_LAKE": "lake"}, check=True)


def main() -> None:
    defs = runpy.run_path(str(ROOT / "definitions.py"))["defs"]
    runnable = defs.resolve_asset_graph().materializable_asset_keys
    specs = [spec for spec in defs.resolve_all_asset_specs() if spec.key in runnable]
    bronze = [spec for spec in specs if spec.group_name == "bronze"]
    monthly = [spec for spec in specs if spec.key.path[-1].startswith("gold_monthly")]
    daily = defaultdict(list)
    for spec in (spec for spec in specs if spec.partitions_def):
        daily[spec.partitions_def].append(spec)
    materialize(defs, bronze)
    replay(defs)
    materialize(defs, [spec for spec in specs if not spec.partitions_def and spec not in bronze + monthly])
    for days, together in daily.items():
        for day in days.get_partition_keys():
            materialize(defs, together, day)
    materialize(defs, monthly)
    show("SELECT name, plan, effective_from, is_current FROM gold_account_history ORDER BY ALL")
    show("SELECT * FROM gold_monthly_revenue ORDER BY month, plan")
    print("\nRun `make ui` to see these runs in Dagster.")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main()
