"""One asset that tabulates every contract's latest counts and what its quarantine holds."""

import datetime
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import dagster as dg

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.orchestration import markdown
from lakelogic_dagster.orchestration.layout import ContractAssets, Layout
from lakelogic_dagster.orchestration.metadata import reasons_held
from lakelogic_dagster.orchestration.options import identifier
from lakelogic_dagster.orchestration.resource import LakeResource, lake_for
from lakelogic_dagster.storage.ledger.run_history import recent_runs
from lakelogic_dagster.storage.quarantine.stats import Held, held_in

_HEADER = ("Contract", "Active", "Oldest", "Batch", "Source", "Good", "Quarantined", "Commonest reason")
_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))


class _Line(NamedTuple):
    cells: list[str]
    held: Held
    is_gated: bool = False
    problem: str | None = None


def overview_asset(built: Sequence[ContractAssets], layout: Layout) -> dg.AssetsDefinition:
    options, when = layout.options, dg.AutomationCondition
    draft = dg.AssetSpec(
        options.key("contracts_overview"),
        deps=[one.keys[-1] for one in built],
        description="Every contract's latest counts, and what its quarantine holds.",
        group_name="overview",
        automation_condition=when.any_deps_updated().since_last_handled() & ~when.in_progress(),
    )
    spec = layout.translated("overview", None, draft)

    @dg.multi_asset(name=identifier(spec.key.path), specs=[spec], required_resource_keys={options.lake_key})
    def overview(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        return dg.MaterializeResult(metadata=_metadata(built, getattr(context.resources, options.lake_key)))

    layout.overview = spec, functools.partial(_metadata, tuple(built))
    return overview


def _metadata(built: Sequence[ContractAssets], resource: LakeResource) -> dict[str, Any]:
    now = datetime.datetime.now(datetime.UTC)
    lines = [_line(one, resource, now) for one in built]
    lines.sort(key=lambda line: (not line.problem, not line.is_gated, -line.held.rows, line.cells[0]))
    oldest = min((line.held.since for line in lines if line.held.since), default=None)
    problems = " ".join(line.problem for line in lines if line.problem)
    return {
        "contracts": markdown.table(_HEADER, (line.cells for line in lines), problems),
        "active_rows": sum(line.held.rows for line in lines),
        "gated_contracts": sum(line.is_gated for line in lines),
        **({"active_since": dg.MetadataValue.timestamp(oldest)} if oldest else {}),
    }


def _line(one: ContractAssets, resource: LakeResource, now: datetime.datetime) -> _Line:
    """From the lake, so runs outside Dagster count. A table that cannot be read does not hide the others."""
    name = one.key.to_user_string()
    try:
        targets = lake_for(one.contract, resource).targets(one.contract)
        held = held_in(targets.quarantine.open()) if one.quarantine_key else Held()
        runs = recent_runs(targets.good, 1)
    except LakeLogicError as error:
        return _Line([name, "", "", "unreadable", "", "", "", ""], Held(), problem=f"{name}: {error}")
    batch = ["never", "", "", ""]
    for last in runs:
        age = _age(now - last.started_at.replace(tzinfo=datetime.UTC))
        ago = f"{age} ago" if last.published else f"gated {age} ago"
        batch = [ago, *(f"{count:,}" for count in (last.source, last.good, last.quarantined))]
    reason = next((reason for reason, _ in reasons_held(held, one.layout.rules(one.contract))), "")
    cells = [name, f"{held.rows:,}", _age(now - held.since) if held.since else "", *batch, reason]
    return _Line(cells, held, any(not last.published for last in runs))


def _age(span: datetime.timedelta) -> str:
    whole = int(span.total_seconds())
    return next((f"{whole // seconds}{unit}" for unit, seconds in _UNITS if whole >= seconds), "0m")
