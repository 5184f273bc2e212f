"""What a contract's partitions, triggers and service levels add to its asset's spec."""

from collections.abc import Mapping

import dagster as dg
from dagster import AutomationCondition as When

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.orchestration.partitions import are_aligned, partition_mapping, partitions_def
from lakelogic_dagster.storage.tables.table import Target


def automated(
    spec: dg.AssetSpec, contract: Contract, upstream: Mapping[dg.AssetKey, Contract]
) -> dg.AssetSpec:
    """`upstream` has the dependencies that are contracts. A quarantine's spec takes no more than `sliced`."""
    freshness = contract.service_levels.freshness
    follows = "upstream" in contract.schedule.trigger
    return sliced(spec, contract, upstream).replace_attributes(
        automation_condition=_on_upstream_change(spec, contract, upstream) if follows else None,
        freshness_policy=dg.FreshnessPolicy.time_window(freshness.max_age) if freshness else None,
    )


def sliced(spec: dg.AssetSpec, contract: Contract, upstream: Mapping[dg.AssetKey, Contract]) -> dg.AssetSpec:
    if contract.partitioning is None:
        return spec
    deps = [
        dg.AssetDep(dep.asset_key, partition_mapping=partition_mapping(contract, upstream[dep.asset_key]))
        if dep.asset_key in upstream
        else dep
        for dep in spec.deps
    ]
    return spec.replace_attributes(partitions_def=partitions_def(contract), deps=deps)


def data_version(table: Target) -> dg.DataVersion:
    """It changes with each commit, and so not with a run that had no new input."""
    return dg.DataVersion(str(table.open().commit_id))


def _on_upstream_change(
    spec: dg.AssetSpec, contract: Contract, upstream: Mapping[dg.AssetKey, Contract]
) -> When[dg.AssetKey]:
    """Dagster's `eager()` would also follow a run that had no new input, and pass a closed gate."""
    aligned = dg.AssetSelection.assets(*(key for key, one in upstream.items() if are_aligned(contract, one)))
    has_news = When.any_deps_match(When.data_version_changed())
    # A table without our partitions does not say which of them a change is in.
    changed = has_news.allow(aligned) | (When.in_latest_time_window() & has_news.ignore(aligned))
    is_gated = When.any_deps_match(When.any_checks_match(When.check_failed(), blocking_only=True))
    # Of a dependency with partitions, any will do: an hour without files is never materialized.
    read = dg.AssetSelection.assets(*(dep.asset_key for dep in spec.deps)).materializable()
    is_ready = When.all_deps_match(~When.missing()).allow(read) & ~When.any_deps_in_progress() & ~is_gated
    # `any_deps_updated` leaves out what changed in the same run as this asset.
    follows = (changed & When.any_deps_updated()).since_last_handled() & is_ready
    starts = (When.in_latest_time_window() & When.missing() & is_ready).newly_true()
    return ((follows | starts) & ~When.in_progress()).with_label("upstream changed")
