"""One asset that tabulates every contract's latest counts and what its quarantine holds."""

import datetime
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import dagster as dg

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.orchestration import markdown
from lakelogic_dagster.orchestration.graph.asset_graph import AssetGraph, ContractAssets
from lakelogic_dagster.orchestration.options import identifier
from lakelogic_dagster.orchestration.reporting.metadata import active_reasons
from lakelogic_dagster.orchestration.resource import LakeResource, lake_for
from lakelogic_dagster.storage.ledger.run_history import recent_runs
from lakelogic_dagster.storage.quarantine.stats import QuarantineStats, quarantine_stats

_HEADER = ("Contract", "Active", "Oldest", "Batch", "Source", "Good", "Quarantined", "Commonest reason")
_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))


class _Line(NamedTuple):
    cells: list[str]
    stats: QuarantineStats
    is_gated: bool = False
    problem: str | None = None


def overview_asset(built: Sequence[ContractAssets], graph: AssetGraph) -> dg.AssetsDefinition:
    options, when = graph.options, dg.AutomationCondition
    draft = dg.AssetSpec(
        options.key("contracts_overview"),
        deps=[one.keys[-1] for one in built],
        description="Every contract's latest counts, and what its quarantine holds.",
        group_name="overview",
        automation_condition=when.any_deps_updated().since_last_handled() & ~when.in_progress(),
    )
    spec = graph.translated("overview", None, draft)

    @dg.multi_asset(name=identifier(spec.key.path), specs=[spec], required_resource_keys={options.lake_key})
    def overview(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        return dg.MaterializeResult(metadata=_metadata(built, getattr(context.resources, options.lake_key)))

    graph.overview = spec, functools.partial(_metadata, tuple(built))
    return overview


def _metadata(built: Sequence[ContractAssets], resource: LakeResource) -> dict[str, Any]:
    now = datetime.datetime.now(datetime.UTC)
    lines = [_line(one, resource, now) for one in built]
    lines.sort(key=lambda line: (not line.problem, not line.is_gated, -line.stats.rows, line.cells[0]))
    oldest = min((line.stats.since for line in lines if line.stats.since), default=None)
    problems = " ".join(line.problem for line in lines if line.problem)
    return {
        "contracts": markdown.table(_HEADER, (line.cells for line in lines), problems),
        "active_rows": sum(line.stats.rows for line in lines),
        "gated_contracts": sum(line.is_gated for line in lines),
        **({"active_since": dg.MetadataValue.timestamp(oldest)} if oldest else {}),
    }


def _line(one: ContractAssets, resource: LakeResource, now: datetime.datetime) -> _Line:
    """From the lake, so runs outside Dagster count. A table that cannot be read does not hide the others."""
    name = one.key.to_user_string()
    try:
        targets = lake_for(one.contract, resource).targets(one.contract)
        stats = quarantine_stats(targets.quarantine.open()) if one.quarantine_key else QuarantineStats()
        runs = recent_runs(targets.good, 1)
    except LakeLogicError as error:
        return _Line(
            [name, "", "", "unreadable", "", "", "", ""], QuarantineStats(), problem=f"{name}: {error}"
        )
    batch = ["never", "", "", ""]
    for last in runs:
        age = _age(now - last.started_at.replace(tzinfo=datetime.UTC))
        ago = f"{age} ago" if last.published else f"gated {age} ago"
        batch = [ago, *(f"{count:,}" for count in (last.source, last.good, last.quarantined))]
    reason = next((reason for reason, _ in active_reasons(stats, one.graph.rules(one.contract))), "")
    cells = [name, f"{stats.rows:,}", _age(now - stats.since) if stats.since else "", *batch, reason]
    return _Line(cells, stats, any(not last.published for last in runs))


def _age(span: datetime.timedelta) -> str:
    whole = int(span.total_seconds())
    return next((f"{whole // seconds}{unit}" for unit, seconds in _UNITS if whole >= seconds), "0m")
