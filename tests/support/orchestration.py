"""Running definitions in process, and reading what Dagster recorded."""

from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from lakelogic_dagster import LakeResource, build_contract_definitions
from support import write

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Launch:
    result: dg.ExecuteInProcessResult
    assets: dict
    checks: dict


def definitions(*contracts, options=None, **lake):
    for contract in contracts:
        write(f"contracts/{contract['dataset']}.yaml", contract)
    return build_contract_definitions(
        "contracts", lake=LakeResource(root=str(Path("lake").absolute()), **lake), **(options or {})
    )


def launch(defs, selection=None, instance=None, partition=None, ops=None):
    """`ops` has the config of each op that is given some."""
    job = dg.define_asset_job("test", selection or dg.AssetSelection.all())
    resolved = dg.Definitions.merge(defs, dg.Definitions(jobs=[job])).resolve_job_def("test")
    config = {**QUIET, "ops": {name: {"config": one} for name, one in (ops or {}).items()}}
    result = resolved.execute_in_process(
        config, raise_on_error=False, instance=instance, partition_key=partition
    )
    assets = {
        event.asset_key.to_user_string(): {
            key: one.value for key, one in event.materialization.metadata.items()
        }
        for event in result.get_asset_materialization_events()
    }
    checks = {
        (one.asset_key.to_user_string(), one.check_name): one for one in result.get_asset_check_evaluations()
    }
    return Launch(result, assets, checks)


def failure_of(run):
    (failure,) = run.result.get_step_failure_events()
    return failure.step_failure_data.user_failure_data.description
