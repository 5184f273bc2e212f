"""What the schedules and sensors share: jobs of contracts, their names, and what their runs recorded."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from lakelogic_dagster.orchestration.dagster_internals import last_planned_by
from lakelogic_dagster.orchestration.graph.asset_graph import ContractAssets
from lakelogic_dagster.orchestration.resource import lake_for
from lakelogic_dagster.storage.lake import Lake

# A declaration that waited to be switched on would be a declaration ignored.
SENSOR_IS_ON = dg.DefaultSensorStatus.RUNNING
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]
# A run whose process was killed can stay "started" for ever.
_PRESUMED_DEAD_AFTER = 6 * 3600
# How many runs of other partitions may write between a step and the end of its run.
_LATER_RUNS = 30


def job_of(name: str, members: Sequence[ContractAssets], description: str) -> Any:
    """Dagster does not export the type of a job that is still to be resolved."""
    return dg.define_asset_job(name, dg.AssetSelection.assets(*keys_of(members)), description=description)


def keys_of(members: Sequence[ContractAssets]) -> list[dg.AssetKey]:
    return [key for one in members for key in one.keys]


def upstream_keys(one: ContractAssets) -> list[dg.AssetKey]:
    return sorted(dep.asset_key for dep in one.definition.get_asset_spec(one.key).deps)


def lake_keys(built: Sequence[ContractAssets]) -> set[str]:
    return {one.graph.options.lake_key for one in built}


def lake_in(context: dg.SensorEvaluationContext, one: ContractAssets) -> Lake:
    return lake_for(one.contract, getattr(context.resources, one.graph.options.lake_key))


def unfinished_runs(instance: dg.DagsterInstance, job: str | None = None) -> list[dg.DagsterRun]:
    return [
        record.dagster_run
        for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED, job_name=job))
        if record.dagster_run.status == dg.DagsterRunStatus.QUEUED
        or time.time() - record.update_timestamp.timestamp() < _PRESUMED_DEAD_AFTER
    ]


def is_run_of(instance: dg.DagsterInstance, run: dg.DagsterRun, one: ContractAssets) -> bool:
    """Of a job that is run whole, Dagster only tells whether it was the last to plan an asset."""
    if run.asset_selection:
        return not run.asset_selection.isdisjoint(one.keys)
    return bool(last_planned_by(instance, run, one.keys))


def written_by(
    instance: dg.DagsterInstance, one: ContractAssets, run_id: str, ended: float | None
) -> Mapping[str, object]:
    """The metadata that a run gave the contract's last asset, if it got so far."""
    before = dg.AssetRecordsFilter(one.keys[-1], before_timestamp=ended)
    for record in instance.fetch_materializations(before, _LATER_RUNS).records:
        if record.run_id == run_id and record.asset_materialization:
            return record.asset_materialization.metadata
    return {}
