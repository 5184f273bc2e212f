"""A folder of contracts as Dagster definitions."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

import dagster as dg

from lakelogic_dagster.errors import ContractError, Fault
from lakelogic_dagster.orchestration.assets import contract_assets
from lakelogic_dagster.orchestration.automation.definitions import automation_definitions
from lakelogic_dagster.orchestration.execution.upstream_wait import guarded
from lakelogic_dagster.orchestration.graph.asset_graph import (
    CHANGED_AFTERWARDS,
    AssetGraph,
    ContractAssets,
    contract_assets_in,
)
from lakelogic_dagster.orchestration.graph.external_nodes import Consumers
from lakelogic_dagster.orchestration.jobs.operations import operation_jobs
from lakelogic_dagster.orchestration.jobs.quarantine import quarantine_jobs
from lakelogic_dagster.orchestration.options import Choices, Options
from lakelogic_dagster.orchestration.reporting.overview import overview_asset
from lakelogic_dagster.orchestration.resource import LakeResource, settings_of
from lakelogic_dagster.plan.project import ContractProject, load_project

# What a project has beside its contracts' assets.
_PARTS: tuple[Callable[[Sequence[ContractAssets], AssetGraph], dg.Definitions], ...] = (
    automation_definitions,
    quarantine_jobs,
    operation_jobs,
)


def build_contract_definitions(
    contracts: str | os.PathLike[str],
    *,
    lake: LakeResource | None = None,
    assets: Sequence[dg.AssetsDefinition | dg.AssetSpec] = (),
    overview: bool = False,
    **options: Unpack[Choices],
) -> dg.Definitions:
    """The assets, checks and automation of every YAML contract in a folder and below it. No data is read.

    Args:
        assets: Yours, to put beside them. One made by `@contract_asset` joins the project.
        overview: Add an asset that tabulates every contract's counts and quarantine.
        translator: Changes any `AssetSpec`.
        key_prefix: Goes before every asset key, and the name of every op, job, schedule and sensor.
        tags: For every asset.
        op_tags, retry_policy, pool: For every contract's op.
        fold_checks: Give a contract's rules one check, `rules`, and not one each.
        sample_rows: How many quarantined rows a run shows. Default: 10.
        lake_key: The resource key of `lake`. Default: `lake`, after the key prefix.
    """
    lake, chosen = lake or LakeResource(), Options.of(options)
    chosen = replace(chosen, lake_key=options.get("lake_key", chosen.named("lake")))
    project = load_project(contracts, settings_of(lake))
    given = contract_assets_in(assets)
    decorated = [one for one in given if one.graph.functions]
    joined = _joined(project, decorated)
    graph = AssetGraph(
        joined, chosen, lake, {name: one for each in decorated for name, one in each.graph.functions.items()}
    )
    built = _assets_of(graph)
    producers = [(one.contract, one.key) for one in built]
    nodes = [
        *graph.source_nodes,
        *Consumers(chosen, producers).specs(partial(graph.translated, "consumer")),
    ]
    others = [one for one in assets if not any(one is each.definition for each in decorated)]
    own = dg.Definitions(
        assets=[
            *(one.definition for one in built),
            *nodes,
            *([overview_asset(built, graph)] if overview else []),
        ],
        resources={chosen.lake_key: lake},
        metadata=_settings_not_used(project, chosen),
    )
    yours = guarded(others, [one.keys for one in built], chosen.named("contract_gates"))
    built += [one for one in given if not one.graph.functions]
    return dg.Definitions.merge(own, yours, *(part(built, graph) for part in _PARTS))


def _joined(project: ContractProject, decorated: Sequence[ContractAssets]) -> ContractProject:
    """A decorated function's contract may lie in the folder, and is then taken as the project loaded it."""
    contracts, seen = dict(project.contracts), set[str]()
    for one in decorated:
        own = one.contract
        # The project builds it anew, which would lose the change.
        if one.definition is not one.graph.made.get(own.name):
            raise ContractError([own.fault(own.name_key, CHANGED_AFTERWARDS)])
        listed = contracts.setdefault(own.name, own)
        is_same = listed is own or (listed.file and own.file and listed.file.samefile(own.file))
        if own.name in seen or not is_same:
            other = "another function" if is_same else listed.label
            raise ContractError(
                [
                    own.fault(
                        own.name_key, f"the name '{own.name}' is also used by {other}. Rename one of the two."
                    )
                ]
            )
        seen.add(own.name)
    return replace(project, contracts=contracts)


def _assets_of(graph: AssetGraph) -> list[ContractAssets]:
    built, faults = [], list[Fault]()
    for contract in graph.project.contracts.values():
        try:
            built.append(contract_assets(contract, graph))
        except ContractError as error:
            faults += error.faults
    if faults:
        raise ContractError(dict.fromkeys(faults))
    return built


def _settings_not_used(project: ContractProject, options: Options) -> dict[str, list[str]]:
    if not (not_used := project.settings_not_used):
        return {}
    logging.getLogger("dagster.lakelogic").info("Settings that are not used: %s", "; ".join(not_used))
    return {"/".join(["lakelogic", *options.prefix, "settings_not_used"]): not_used}
