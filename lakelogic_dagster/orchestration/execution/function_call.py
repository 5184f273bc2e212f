"""Calling a decorated function as `@asset` would, though its op has two assets."""

import asyncio
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from lakelogic_dagster.orchestration.graph.frame_function import FrameFunction

_RESULTS = (dg.Output, dg.MaterializeResult)
_EVENTS = (dg.AssetMaterialization, dg.AssetObservation, dg.ExpectationResult)


@dataclass
class Returned:
    """A function's frame, and what it says of the good asset."""

    frame: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)
    tags: Mapping[str, str] | None = None


class _GoodAssetContext(dg.AssetExecutionContext):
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


def call(
    function: FrameFunction, context: dg.AssetExecutionContext, key: dg.AssetKey, given: Mapping[str, Any]
) -> Returned:
    returned = Returned()
    result = function.call(_GoodAssetContext(context, key, returned.metadata), given)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    if inspect.isgenerator(result):
        result = _yielded(list(result), context)
    if isinstance(result, _RESULTS):
        if result.data_version or getattr(result, "check_results", None):
            raise _refusal(
                "The contract gives the data version and the checks. Leave them out of the result."
            )
        returned.metadata.update(result.metadata or {})
        returned.tags, result = result.tags, result.value
    returned.frame = result
    return returned


def _yielded(items: list[Any], context: dg.AssetExecutionContext) -> Any:
    """Rows, or one result, among any of Dagster's events."""
    rest = []
    for item in items:
        if isinstance(item, _EVENTS):
            context.log_event(item)
        else:
            rest.append(item)
    if all(isinstance(item, Mapping) for item in rest):
        return rest
    if len(rest) > 1:
        raise _refusal("Yield one result, or each row as a dict. Join several frames into one.")
    return rest[0]


def _refusal(message: str) -> dg.Failure:
    return dg.Failure(message, allow_retries=False)
