"""The jobs that replay and discard quarantined rows, and tell Dagster what that did to the assets."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg
from pydantic import Field

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.names import suggest
from lakelogic_dagster.operations.quarantine.api import Quarantine
from lakelogic_dagster.operations.quarantine.selection import Filters
from lakelogic_dagster.orchestration.dagster_internals import DATA_VERSION_TAG, version_tags
from lakelogic_dagster.orchestration.errors import errors_as_failures
from lakelogic_dagster.orchestration.execution.step import written_assets
from lakelogic_dagster.orchestration.graph.asset_graph import AssetGraph, ContractAssets
from lakelogic_dagster.orchestration.graph.conditions import data_version
from lakelogic_dagster.orchestration.privacy import Privacy
from lakelogic_dagster.orchestration.reporting.metadata import quarantine_metadata
from lakelogic_dagster.orchestration.resource import LakeResource, engine_for, lake_for
from lakelogic_dagster.runtime.run_outcome import RunOutcome
from lakelogic_dagster.storage.lake import Targets


class _Rows(dg.Config):
    contract: str = Field(description="The contract's name.")
    row_ids: list[str] | None = Field(default=None, description="Values of _lakelogic_row_id.")
    rule: str | None = Field(default=None, description="A rule's name, or how a reason starts.")
    category: str | None = Field(default=None, description="A reason's category.")
    source: str | None = Field(default=None, description="The file or table that they came from, or a glob.")
    run_id: str | None = Field(default=None, description="The run that quarantined them.")
    partition: str | None = Field(default=None, description="Their partition.")
    before: str | None = Field(default=None, description="Quarantined before this date or time, in UTC.")


class _Replay(_Rows):
    corrections: str | None = Field(
        default=None, description="An edited export: a URI, or a path from the contract's file."
    )
    dry_run: bool = Field(default=False, description="Report, and write nothing.")
    force: bool = Field(
        default=False, description="Publish rows that may repeat a stored one; skip dataset rules."
    )


class _Discard(_Rows):
    reason: str = Field(description="Why. It is stored with each row.")
    all_rows: bool = Field(default=False, description="Every active row, in place of filters.")


def _filters(config: _Rows) -> Any:
    return {name: getattr(config, name) for name in Filters.__annotations__}


def replay_definitions(built: Sequence[ContractAssets], graph: AssetGraph) -> dg.Definitions:
    contracts = {one.contract.name: one.contract for one in built if one.quarantine_key}
    if not contracts:
        return dg.Definitions()
    named, keys = graph.options.named, {graph.options_of(one).lake_key for one in contracts.values()}

    @contextlib.contextmanager
    def opened(context: dg.OpExecutionContext, name: str) -> Iterator[Quarantine]:
        if not (contract := contracts.get(name)):
            message = f"no contract with a quarantine is called '{name}'.{suggest(name, contracts)}"
            raise dg.Failure(message, allow_retries=False)
        resource: LakeResource = getattr(context.resources, graph.options_of(contract).lake_key)
        with errors_as_failures(), engine_for(contract, resource) as engine:
            lake = lake_for(contract, resource)
            connect = resource.duckdb.get_connection if resource.duckdb else None
            report = functools.partial(_report, context, contract, graph, lake.targets(contract))
            yield Quarantine(contract, graph.project, lake, engine, None, context.run.run_id, connect, report)

    @dg.op(name=named("replay"), required_resource_keys=keys)
    def replay(context: dg.OpExecutionContext, config: _Replay) -> None:
        with opened(context, config.contract) as quarantine:
            given = config.corrections
            path = given if not given or "://" in given else contracts[config.contract].resolve(given)
            report = quarantine.replay(path, dry_run=config.dry_run, force=config.force, **_filters(config))
        (context.log.warning if report.held_back else context.log.info)(report.summary())

    @dg.op(name=named("discard"), required_resource_keys=keys)
    def discard(context: dg.OpExecutionContext, config: _Discard) -> None:
        with opened(context, config.contract) as quarantine:
            count = quarantine.discard(config.reason, all_rows=config.all_rows, **_filters(config))
        context.log.info(f"{config.contract}: {count:,} discarded")

    described = (
        (
            "replay_quarantine",
            replay,
            "Run quarantined rows through their contract, and publish those that pass.",
        ),
        ("discard_quarantine", discard, "Give up on quarantined rows for good, and record why."),
    )
    return dg.Definitions(
        jobs=[
            dg.GraphDefinition(named(name), description=text, node_defs=[op]).to_job()
            for name, op, text in described
        ]
    )


def _report(
    context: dg.OpExecutionContext,
    contract: Contract,
    graph: AssetGraph,
    targets: Targets,
    partition: str | None,
    outcome: RunOutcome | None,
) -> None:
    """After each commit, so that a later failure hides none."""
    good, quarantine = graph.specs(contract)
    privacy = Privacy.recalled(targets.quarantine)
    if outcome:
        written = written_assets(contract, graph, outcome, targets, privacy)
    else:
        written = {
            quarantine.key: quarantine_metadata(contract, graph, targets.quarantine.open(), privacy, None)
        }
    if good.partitions_def and partition is None:
        # Rows without a date are in no partition, and a materialization would need one.
        context.log_event(dg.AssetObservation(quarantine.key, metadata=written[quarantine.key]))
        return
    for key, metadata in written.items():
        version = data_version(targets.good if key == good.key else targets.quarantine)
        before = version_tags(context.instance, good if key == good.key else quarantine, partition)
        tags = {**before, DATA_VERSION_TAG: version.value}
        context.log_event(dg.AssetMaterialization(key, metadata=metadata, partition=partition, tags=tags))
