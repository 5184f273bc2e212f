"""One Dagster run of the contract's assets, or of bare assets with as many checks."""

from pathlib import Path

import dagster as dg
import order_rules

from lakelogic_dagster import LakeResource, build_contract_assets


def _bare(like: dg.AssetsDefinition) -> dg.AssetsDefinition:
    checks = [dg.AssetCheckSpec(key.name, asset=key.asset_key) for key in like.check_keys]

    @dg.multi_asset(specs=[dg.AssetSpec(key) for key in like.keys], check_specs=checks, can_subset=True)
    def bare():
        yield from (dg.MaterializeResult(asset_key=key) for key in like.keys)
        yield from (
            dg.AssetCheckResult(asset_key=one.asset_key, check_name=one.name, passed=True) for one in checks
        )

    return bare


def prepare(source: Path, folder: Path, is_bare: bool):
    assets = build_contract_assets(order_rules.contract(source={"type": "landing", "path": str(source)}))
    resources = {"lake": LakeResource(root=str(folder / "lake"))}
    defs = dg.Definitions(
        [_bare(assets) if is_bare else assets], resources=resources, jobs=[dg.define_asset_job("all")]
    )
    # On disk, Dagster's event log takes seconds on both sides, and varies by more than a contract costs.
    instance = dg.DagsterInstance.ephemeral(str(folder), settings={"telemetry": {"enabled": False}})

    def work():
        defs.resolve_job_def("all").execute_in_process(instance=instance)

    return work
