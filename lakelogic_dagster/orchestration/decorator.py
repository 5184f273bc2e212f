"""`@contract_asset`: a contract on a function that returns a frame."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Unpack

import dagster as dg

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.orchestration.assets import contract_assets
from lakelogic_dagster.orchestration.graph.asset_graph import AssetGraph
from lakelogic_dagster.orchestration.graph.frame_function import FrameFunction
from lakelogic_dagster.orchestration.options import Choices, Options
from lakelogic_dagster.plan.loading import ContractLike, load_contract
from lakelogic_dagster.plan.project import project_around


def contract_asset(
    contract: ContractLike,
    *,
    ins: Mapping[str, dg.AssetIn] | None = None,
    deps: Iterable[Any] = (),
    partitions_def: dg.PartitionsDefinition | None = None,
    config_schema: Mapping[str, Any] | None = None,
    required_resource_keys: Collection[str] = (),
    **options: Unpack[Choices],
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """Validates the frame that a function returns, publishes its good rows and quarantines the rest.

    The function takes a context, config, resources and upstream assets as under `@asset`. The assets are
    named after the contract, and need the resource `lake`.

    Args:
        contract: A path, relative to the function's file; or a dict, or a loaded `Contract`.
        ins, deps, partitions_def, config_schema, required_resource_keys: As on `@asset`.
        options: Those of `build_contract_definitions`.
    """
    if callable(contract):
        raise LakeLogicError('name the contract, as in @contract_asset("orders.yaml").')
    chosen, after = Options.of(options), list(dg.AssetSpec("function", deps=deps).deps)

    def decorate(compute: Callable[..., Any]) -> dg.AssetsDefinition:
        if not hasattr(inspect.unwrap(compute), "__code__"):
            raise LakeLogicError(
                f"@contract_asset takes a function, not a '{type(compute).__name__}' object. "
                "Write a function that calls it, and decorate that."
            )
        function = FrameFunction(
            compute, ins or {}, after, config_schema or {}, required_resource_keys, partitions_def, options
        )
        file, _ = function.place
        is_relative = file and isinstance(contract, str | os.PathLike)
        loaded = load_contract(os.path.normpath(file.parent / contract) if is_relative else contract)  # type: ignore[union-attr, operator]
        graph = AssetGraph(project_around(loaded), chosen, functions={loaded.name: function})
        return contract_assets(graph.project.contracts[loaded.name], graph).definition

    return decorate
