"""Calling a decorated function as `@asset` would, though its op has two assets."""

import asyncio
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from lakelogic_dagster.orchestration.dagster_internals import GoodAssetContext
from lakelogic_dagster.orchestration.graph.frame_function import FrameFunction

_RESULTS = (dg.Output, dg.MaterializeResult)
_EVENTS = (dg.AssetMaterialization, dg.AssetObservation, dg.ExpectationResult)


@dataclass
class Returned:
    """A function's frame, and what it says of the good asset."""

    frame: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)
    tags: Mapping[str, str] | None = None


def call(
    function: FrameFunction, context: dg.AssetExecutionContext, key: dg.AssetKey, given: Mapping[str, Any]
) -> Returned:
    returned = Returned()
    result = function.call(GoodAssetContext(context, key, returned.metadata), given)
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
