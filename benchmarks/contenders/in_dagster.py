"""One Dagster run of the contract's assets, or of bare assets with as many checks.

As a script, it is a process that loads its definitions and runs them once, as Dagster's own processes do.
"""

import sys
from pathlib import Path

import dagster as dg

from benchmarks.data import order_rules

# The twelve rules, `schema`, `reconciliation`, `gate` and `up_to_date`.
CHECKS = 16


def _bare() -> dg.AssetsDefinition:
    specs = [dg.AssetSpec("orders"), dg.AssetSpec("orders_quarantine")]
    checks = [dg.AssetCheckSpec(f"check_{number}", asset="orders") for number in range(CHECKS)]

    @dg.multi_asset(specs=specs, check_specs=checks, can_subset=True)
    def bare():
        yield from (dg.MaterializeResult(asset_key=one.key) for one in specs)
        yield from (
            dg.AssetCheckResult(asset_key="orders", check_name=one.name, passed=True) for one in checks
        )

    return bare


def _with_contract(source: str, folder: Path) -> tuple[dg.AssetsDefinition, dict[str, object]]:
    from lakelogic_dagster import LakeResource, build_contract_assets

    assets = build_contract_assets(order_rules.contract(source={"type": "landing", "path": source}))
    return assets, {"lake": LakeResource(root=str(folder / "lake"))}


def prepare(folder: Path, source: str, is_bare: bool):
    assets, resources = (_bare(), {}) if is_bare else _with_contract(source, folder)
    defs = dg.Definitions([assets], resources=resources, jobs=[dg.define_asset_job("all")])
    # On disk, Dagster's event log takes seconds on both sides, and varies by more than a contract costs.
    instance = dg.DagsterInstance.ephemeral(str(folder), settings={"telemetry": {"enabled": False}})

    def work():
        result = defs.resolve_job_def("all").execute_in_process(instance=instance)
        assert len(result.get_asset_check_evaluations()) == CHECKS

    return work


if __name__ == "__main__":
    prepare(Path.cwd(), sys.argv[1], is_bare=sys.argv[2] == "bare")()
