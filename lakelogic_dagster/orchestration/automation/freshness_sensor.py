"""Noticing that a table has gone stale, also while nothing runs."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from lakelogic_dagster.engines.registry import DEFAULT_ENGINE, create_engine
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.orchestration.graph.asset_graph import ContractAssets
from lakelogic_dagster.orchestration.graph.jobs import SENSOR_IS_ON, lake_in, lake_keys
from lakelogic_dagster.orchestration.reporting.service_levels import check_fields
from lakelogic_dagster.runtime.evaluate.service_levels import table_freshness
from lakelogic_dagster.runtime.report.report import DatasetOutcome

# Dagster ends a sensor's tick after 60 seconds. What is left waits for the next.
_SECONDS_A_TICK = 25
# In the cursor, beside the tables: the one at which the last tick ran out of time.
_NEXT = ""


def freshness_changes(
    context: dg.SensorEvaluationContext, built: Sequence[ContractAssets], seen: dict[str, Any]
) -> Iterator[tuple[ContractAssets, DatasetOutcome, bool]]:
    """Each table that was judged anew, and whether it had been stale. `seen` is for the sensor's cursor.

    Rows are read only when the table or its contract has changed, or when its newest row has run out.
    """
    stop = time.monotonic() + _SECONDS_A_TICK
    watched = {one.key.to_user_string(): one for one in built if one.contract.service_levels.freshness}
    names, first = list(watched), seen.pop(_NEXT, None)
    start = names.index(first) if first in watched else 0
    for turn, name in enumerate([*names[start:], *names[:start]]):
        if turn and time.monotonic() > stop:
            seen[_NEXT] = name
            return
        last = seen.get(name, {})
        try:
            seen[name], outcome = _judged(context, watched[name], last)
        except LakeLogicError as error:
            context.log.error(f"The freshness of {name} cannot be checked: {error}")
            continue
        was_stale = last.get("stale", False)
        if outcome and (was_stale == outcome.passed or (was_stale and last["state"] != seen[name]["state"])):
            yield watched[name], outcome, was_stale


def _judged(
    context: dg.SensorEvaluationContext, one: ContractAssets, last: dict[str, Any]
) -> tuple[dict[str, Any], DatasetOutcome | None]:
    """What to remember of the table, and its freshness if that was due."""
    level, target = one.contract.service_levels.freshness, lake_in(context, one).targets(one.contract).good
    assert level is not None
    commit_id, max_age = target.open().commit_id, level.max_age.total_seconds()
    state = [commit_id, level.threshold, level.field]
    if last.get("state") == state and time.time() <= (last["until"] or float("inf")):
        return last, None
    # A table that was never written has its time from when it was first watched.
    if commit_id is None and last.get("state") != state:
        return {"state": state, "stale": False, "until": time.time() + max_age}, None
    outcome = table_freshness(one.contract, create_engine(DEFAULT_ENGINE), target)
    # Where the age is not known, because it is personal data or could not be read, look again soon.
    left = 300 if outcome.value is None else max_age - outcome.value
    until = None if not outcome.passed and outcome.value is not None else time.time() + left
    return {"state": state, "stale": not outcome.passed, "until": until}, outcome


def freshness_sensor(name: str, built: Sequence[ContractAssets]) -> dg.SensorDefinition:
    def results(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        seen = json.loads(context.cursor or "{}").get("tables", {})
        changes = freshness_changes(context, built, seen)
        events = [dg.AssetCheckEvaluation(**check_fields(outcome, one.key)) for one, outcome, _ in changes]
        return dg.SensorResult(asset_events=events, cursor=json.dumps({"format": 1, "tables": seen}))

    return dg.SensorDefinition(
        name=name,
        evaluation_fn=results,
        minimum_interval_seconds=60,
        required_resource_keys=lake_keys(built),
        description="Fails a table's freshness check when it goes stale between runs. It starts no run.",
        default_status=SENSOR_IS_ON,
    )
