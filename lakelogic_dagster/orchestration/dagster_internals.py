"""All that we use of Dagster beyond its public API, because that has nothing for it.

tests/orchestration/test_dagster_internals.py fails on a version of Dagster that changes any of it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

CODE_VERSION_TAG, DATA_VERSION_TAG = "dagster/code_version", "dagster/data_version"
_INPUT_TAGS = "dagster/input_"


class GoodAssetContext(dg.AssetExecutionContext):
    """Where a call names no asset or output, it means the good asset."""

    def __init__(self, context: dg.AssetExecutionContext, key: dg.AssetKey, metadata: dict[str, Any]) -> None:
        super().__init__(context.op_execution_context)
        self._good_key, self._good_metadata = key, metadata

    @property
    def asset_key(self) -> dg.AssetKey:
        return self._good_key

    def asset_key_for_output(self, output_name: str = "result") -> dg.AssetKey:
        return self._good_key if output_name == "result" else super().asset_key_for_output(output_name)

    def add_output_metadata(
        self, metadata: Mapping[str, Any], output_name: str | None = None, mapping_key: str | None = None
    ) -> None:
        if output_name in (None, "result"):
            self._good_metadata.update(metadata)
        else:
            super().add_output_metadata(metadata, output_name, mapping_key)

    def add_asset_metadata(
        self, metadata: Mapping[str, Any], asset_key: Any = None, partition_key: str | None = None
    ) -> None:
        # A step has one partition at most, so `partition_key` can only be that one.
        if asset_key is None:
            self._good_metadata.update(metadata)
        else:
            super().add_asset_metadata(metadata, asset_key, partition_key)


def report_check(context: dg.OpExecutionContext, result: dg.AssetCheckResult, partition: str | None) -> None:
    """From an op that is not the asset's. `log_event` takes this, though its signature does not say so."""
    assert result.asset_key and result.check_name
    evaluation: Any = dg.AssetCheckEvaluation(
        result.asset_key,
        result.check_name,
        result.passed,
        result.metadata,
        severity=result.severity,
        description=result.description,
        partition=partition,
    )
    context.log_event(evaluation)


def failed_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> dict[str | None, dict[str, Any]]:
    """The metadata of each one's failure. Dagster gives these only to a failure sensor's context."""
    ending = dg.DagsterEvent(dg.DagsterEventType.RUN_FAILURE.value, run.job_name)
    steps = {}
    for event in dg.RunFailureSensorContext("contracts", run, ending, instance).get_step_failure_events():
        failure = getattr(event.event_specific_data, "user_failure_data", None)
        steps[event.step_key] = {key: one.value for key, one in failure.metadata.items()} if failure else {}
    return steps


def last_planned_by(
    instance: dg.DagsterInstance, run: dg.DagsterRun, keys: Sequence[dg.AssetKey]
) -> set[dg.AssetKey]:
    """Those of the assets that no later run has planned."""
    entries = (record.asset_entry for record in instance.get_asset_records(keys))
    return {entry.asset_key for entry in entries if entry.last_run_id == run.run_id}


def has_unloaded_deps(asset: dg.AssetsDefinition) -> bool:
    """Whether it names an asset in `deps`, rather than taking it as an argument."""
    return asset.is_executable and any(one.dagster_type.is_nothing for one in asset.node_def.input_defs)


def version_tags(instance: dg.DagsterInstance, spec: dg.AssetSpec, partition: str | None) -> dict[str, str]:
    """For a materialization that is reported by hand and read no dependency. Else it shows as unsynced."""
    wanted = dg.AssetRecordsFilter(spec.key, asset_partitions=[partition] if partition else None)
    events = [record.asset_materialization for record in instance.fetch_materializations(wanted, 1).records]
    tags = (events[0].tags if events and events[0] else None) or {}
    code = {CODE_VERSION_TAG: spec.code_version} if spec.code_version else {}
    return {**{name: one for name, one in tags.items() if name.startswith(_INPUT_TAGS)}, **code}
