"""The sensor for new landing files.

It keeps no cursor. The table says which files are still to be loaded, and the runs' tags how often those
have been tried, so a file whose run failed is never forgotten.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

import dagster as dg

from lakelogic_dagster.contract.values.durations import duration
from lakelogic_dagster.orchestration.automation.alert_events import GATES
from lakelogic_dagster.orchestration.dagster_internals import DATA_VERSION_TAG, failed_steps
from lakelogic_dagster.orchestration.errors import errors_as_failures
from lakelogic_dagster.orchestration.graph.asset_graph import ContractAssets
from lakelogic_dagster.orchestration.graph.jobs import (
    SENSOR_IS_ON,
    is_run_of,
    job_of,
    lake_in,
    lake_keys,
    unfinished_runs,
    upstream_keys,
    written_by,
)
from lakelogic_dagster.runtime.pending_files import WaitingFile, waiting_files
from lakelogic_dagster.sources.inputs import short_digest

_FILES_TAG, _SETTING_TAG = "lakelogic/files", "lakelogic/setting"
_NO_FILES = "none"
_FIRST_WAIT, _LONGEST_WAIT = 60, 3600
_PARTITIONS_AT_ONCE = 10


def landing_sensor(one: ContractAssets) -> dg.SensorDefinition:
    contract = one.contract
    name = one.graph.options.named(f"{contract.name}_new_files")

    def requests(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        with errors_as_failures():
            files = waiting_files(contract, one.graph.project, lake_in(context, one))
        outcomes = list(_outcomes(context.instance, one, files))
        if runs := [outcome for outcome in outcomes if isinstance(outcome, dg.RunRequest)]:
            return dg.SensorResult(runs)
        return dg.SensorResult(skip_reason=" ".join(map(str, dict.fromkeys(outcomes))) or "No new files.")

    return dg.SensorDefinition(
        name=f"{name}_sensor",
        evaluation_fn=requests,
        job=job_of(name, [one], f"Loads the new files of `{contract.name}`."),
        minimum_interval_seconds=int(duration(contract.schedule.poll_interval).total_seconds()),
        required_resource_keys=lake_keys([one]),
        description=f"Runs `{contract.name}` when its landing folder has files that it has not loaded.",
        default_status=SENSOR_IS_ON,
    )


def _outcomes(
    instance: dg.DagsterInstance, one: ContractAssets, files: Sequence[WaitingFile]
) -> Iterator[dg.RunRequest | str]:
    """For each partition that has files: a run, or why there is none."""
    by_partition: defaultdict[str | None, list[str]] = defaultdict(list)
    for file in files:
        by_partition[file.partition].append(f"{file.name} {file.stamp}")
    if not by_partition:
        yield from _after_withdrawal(instance, one)
        return
    setting, slices = _setting(instance, one), one.contract.partitioning
    # Whatever started them.
    runs = [run for run in unfinished_runs(instance) if is_run_of(instance, run, one)]
    busy = {run.tags.get("dagster/partition") if slices else None for run in runs}
    for partition, names in sorted(by_partition.items()):
        if partition in busy or len(busy) >= _PARTITIONS_AT_ONCE:
            yield "Files wait for a run that is under way."
        elif slices and not partition:
            yield "Some files are in no partition's folder."
        elif slices and partition and slices.window(partition).end.timestamp() > time.time():
            yield "Files wait for their partition to end."
        else:
            tags = {_FILES_TAG: short_digest(*one.key.path, partition or "", *sorted(names))}
            outcome = _attempt(instance, one, partition, tags | {_SETTING_TAG: setting})
            busy |= {partition} if isinstance(outcome, dg.RunRequest) else set()
            yield outcome


def _after_withdrawal(instance: dg.DagsterInstance, one: ContractAssets) -> Iterator[dg.RunRequest]:
    """Files that a gate held back are gone, and only a run turns its check green."""
    if one.contract.partitioning:
        return
    for record in instance.get_asset_records(one.keys[-1:]):
        run = instance.get_run_record_by_id(record.asset_entry.last_run_id or "")
        is_due = run and run.dagster_run.is_failure and run.dagster_run.tags.get(_FILES_TAG) != _NO_FILES
        if run and is_due and _was_gated(instance, one, run):
            key, tags = f"{_NO_FILES} {run.dagster_run.run_id}", {_FILES_TAG: _NO_FILES}
            yield dg.RunRequest(key, tags=tags, asset_selection=list(one.keys))


def _attempt(
    instance: dg.DagsterInstance, one: ContractAssets, partition: str | None, tags: dict[str, str]
) -> dg.RunRequest | str:
    tried = instance.get_run_records(dg.RunsFilter(tags=tags), limit=8)
    if tried:
        run = tried[0].dagster_run
        if run.is_failure and _was_gated(instance, one, tried[0]):
            return (
                f"A gate blocked these files in run {run.run_id[:8]}. They are tried again when they, the "
                "contract or its upstream tables change."
            )
        wait = min(_FIRST_WAIT * 2 ** (len(tried) - 1), _LONGEST_WAIT)
        if (left := tried[0].update_timestamp.timestamp() + wait - time.time()) > 0:
            return f"Run {run.run_id[:8]} did not load these files. They are tried again in {left:.0f} s."
    after = tried[0].dagster_run.run_id if tried else "first"
    key = " ".join([*tags.values(), after])
    return dg.RunRequest(key, tags=tags, partition_key=partition, asset_selection=list(one.keys))


def _was_gated(instance: dg.DagsterInstance, one: ContractAssets, failed: dg.RunRecord) -> bool:
    run = failed.dagster_run
    said = failed_steps(instance, run).get(one.definition.op.name, {})
    return GATES in said or GATES in written_by(instance, one, run.run_id, failed.end_time)


def _setting(instance: dg.DagsterInstance, one: ContractAssets) -> str:
    """What could give the same files another outcome: the contract, and the tables that it looks up."""
    parts = [one.definition.get_asset_spec(one.key).code_version or ""]
    for key in upstream_keys(one):
        for record in instance.fetch_materializations(key, limit=1).records:
            tags = record.asset_materialization.tags if record.asset_materialization else None
            parts.append((tags or {}).get(DATA_VERSION_TAG, record.run_id))
    return short_digest(*parts)
