"""Keeping a reader behind a contract that is in its run by the quarantine alone.

That contract writes its good table too. Dagster does not know, so it neither orders the two steps nor stops
the reader when a gate closes.
"""

from collections.abc import Collection, Sequence

import dagster as dg

from lakelogic_dagster.orchestration.dagster_internals import failed_steps, has_unloaded_deps, last_planned_by
from lakelogic_dagster.orchestration.graph.asset_graph import contract_assets_in

# An hour in all, as nothing tells of a step that was skipped.
_PAUSE_SECONDS, _MOST_PAUSES = 5, 720
# How many runs of other partitions may have written since.
_LATER_RUNS = 100


def wait_for(
    upstream: Sequence[Sequence[dg.AssetKey]], instance: dg.DagsterInstance, run: dg.DagsterRun
) -> None:
    """`upstream` has each contract's keys, the good asset's first."""
    pairs = [keys for keys in upstream if len(keys) == 2]
    planned = _planned([key for keys in pairs for key in keys], instance, run) if pairs else ()
    for good, quarantine in pairs:
        if quarantine not in planned or good in planned:
            continue
        if any(
            one.run_id == run.run_id for one in instance.fetch_materializations(good, _LATER_RUNS).records
        ):
            continue
        name = good.to_user_string()
        # A step after a failed one never starts, and leaves no event of its own.
        if failed_steps(instance, run):
            message = f"Not run, as a step of this run failed before {name} was published."
            raise dg.Failure(message, allow_retries=False)
        # Unlike a sleep, this frees the slot that the other step may be waiting for.
        raise dg.RetryRequested(_MOST_PAUSES, _PAUSE_SECONDS) from dg.Failure(
            f"Waiting for {name}. Select it with its quarantine, and Dagster orders the steps."
        )


def guarded(
    assets: Sequence[dg.AssetsDefinition | dg.AssetSpec],
    contracts: Sequence[Sequence[dg.AssetKey]],
    name: str,
) -> dg.Definitions:
    """An asset that only names a table in `deps` runs none of our code, and so cannot be made to wait.

    A hook gives it a resource, which refuses such a run before the asset starts. `name` is for both.
    """
    quarantines = {keys[0]: keys[1] for keys in contracts if len(keys) == 2}
    named = [_only_named(one) & quarantines.keys() for one in assets]
    pairs = [
        (key, good)
        for one, tables in zip(assets, named, strict=True)
        if isinstance(one, dg.AssetsDefinition)
        for key in one.keys
        for good in tables
    ]

    @dg.resource(description="Refuses a run in which an asset could pass a contract's closed gate.")
    def guard(context: dg.InitResourceContext) -> None:
        assert context.instance and context.run
        keys = [key for reader, good in pairs for key in (reader, good, quarantines[good])]
        planned = _planned(list(dict.fromkeys(keys)), context.instance, context.run)
        for reader, good in pairs:
            if reader in planned and quarantines[good] in planned and good not in planned:
                raise dg.Failure(
                    f"{reader.to_user_string()} would not wait for the gate of {good.to_user_string()}, "
                    "which this run writes by its quarantine alone. Select both of the contract's assets.",
                    allow_retries=False,
                )

    hook = dg.success_hook(name=name, required_resource_keys={name})(lambda context: None)
    return dg.Definitions(
        assets=[
            one.with_hooks({hook}) if tables and isinstance(one, dg.AssetsDefinition) else one
            for one, tables in zip(assets, named, strict=True)
        ],
        resources={name: guard} if pairs else {},
    )


def _only_named(asset: dg.AssetsDefinition | dg.AssetSpec) -> set[dg.AssetKey]:
    if not isinstance(asset, dg.AssetsDefinition) or contract_assets_in([asset]):
        return set()
    return set(asset.dependency_keys if has_unloaded_deps(asset) else ())


def _planned(
    keys: Sequence[dg.AssetKey], instance: dg.DagsterInstance, run: dg.DagsterRun
) -> Collection[dg.AssetKey]:
    """Of a whole job or a re-execution, Dagster only tells whether it was the last to plan an asset."""
    if run.asset_selection and not run.parent_run_id:
        return run.asset_selection
    return last_planned_by(instance, run, keys)
