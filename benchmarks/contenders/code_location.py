"""Loading a code location: of contracts, or of bare assets and checks with the same keys and dependencies."""

import json
from collections.abc import Iterator
from pathlib import Path

import dagster as dg
import yaml

# Dagster has no public way to do what its code server does for the UI.
from dagster._core.remote_representation.external_data import RepositorySnap

from lakelogic_dagster import build_contract_definitions

# Twenty rules, and the four that every contract has.
_CHECKS = 24


def _contract(number: int) -> dict[str, object]:
    """Ten rules come from fields and ten are SQL. No two contracts share a column or an expression."""
    key, code, qty, price, day, note, status, *others = (
        f"{name}_{number}" for name in ("id", "code", "qty", "price", "day", "note", "status", "a", "b", "c")
    )
    fields = [
        {"name": key, "type": "integer", "required": True},
        {"name": code, "type": "string", "required": True, "max_length": 12},
        {"name": qty, "type": "integer", "required": True, "min": 0, "max": 1000},
        {"name": price, "type": "decimal(10,2)", "min": 0},
        {"name": day, "type": "date", "required": True},
        {"name": note, "type": "string", "pii": True, "max_length": 200},
        {"name": status, "type": "string", "required": True, "accepted_values": ["new", "paid", "sent"]},
    ]
    conditions = [
        f"{qty} * {price} < 100000",
        f"{code} LIKE 'SKU-%'",
        f"{day} >= DATE '2020-01-01'",
        f"{status} <> 'paid' OR {price} > 0",
        f"length(trim({note})) > 0",
        f"{key} > 0",
        f"{price} BETWEEN 0 AND 5000",
        # These read columns that the model does not declare.
        *(f"{name} IS NOT NULL" for name in others),
    ]
    rules = [{"name": f"rule_{index}", "sql": sql} for index, sql in enumerate(conditions)]
    path = f"table:dataset_{number - 1}" if number % 4 else f"landing/{number}/*.csv"
    return {
        "version": "1.0.0",
        "dataset": f"dataset_{number}",
        "source": {"path": path},
        "model": {"fields": fields},
        "quality": {"row_rules": rules},
    }


def _bare(shapes: list[tuple[str, list[list[str]], list[str]]]) -> Iterator[dg.AssetsDefinition]:
    for name, deps, checks in shapes:
        yield dg.multi_asset(
            name=name,
            specs=[dg.AssetSpec(key, deps=deps) for key in (name, f"{name}_quarantine")],
            check_specs=[dg.AssetCheckSpec(check, asset=name) for check in checks],
            can_subset=True,
        )(lambda: None)


def writing(folder: Path, project: str, contracts: int):
    def work():
        for number in range(contracts):
            text = yaml.safe_dump(_contract(number), sort_keys=False)
            Path(project, f"dataset_{number}.yaml").write_text(text)
        shapes = [
            (one.op.name, [key.path for key in one.dependency_keys], [key.name for key in one.check_keys])
            for one in build_contract_definitions(project).assets
            if isinstance(one, dg.AssetsDefinition)
        ]
        assert {len(checks) for _, _, checks in shapes} == {_CHECKS}
        Path(project, "shapes.json").write_text(json.dumps(shapes))

    return work


def loading(folder: Path, project: str, is_bare: bool = False, serializes: bool = True):
    shapes = json.loads(Path(project, "shapes.json").read_text())

    def work():
        defs = dg.Definitions(list(_bare(shapes))) if is_bare else build_contract_definitions(project)
        repository = defs.get_repository_def()
        repository.load_all_definitions()
        if serializes:
            dg.serialize_value(RepositorySnap.from_def(repository, defer_snapshots=True))
        return {"good": len(repository.asset_graph.asset_check_keys)}

    return work
