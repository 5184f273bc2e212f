"""A table's columns as Dagster shows them: types, constraints, tags and lineage."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import DataType, Schema
from lakelogic_dagster.operations.quarantine.privacy import discreet_name
from lakelogic_dagster.orchestration import markdown
from lakelogic_dagster.orchestration.privacy import Privacy
from lakelogic_dagster.plan.model import ColumnOrigin, Plan
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.rules.rule_set import RuleSet
from lakelogic_dagster.plan.source_shape import Labels
from lakelogic_dagster.sources.cells.pii_detection import is_personal_text
from lakelogic_dagster.sql.binder.parser import quoted_name


def column_schema(contract: Contract, rules: RuleSet, schema: Schema, labels: Labels) -> dg.TableSchema:
    fields = {field.name: field for field in contract.fields}
    is_unique = contract.business_key if contract.strategy == "merge" else ()
    constraints: dict[str | None, list[str]] = {}
    for rule in rules.rows:
        if rule.category != "completeness" and rule.severity == "error":
            constraints.setdefault(rule.field, []).append(_without_subject(rule))
    columns = []
    for name, datatype in schema.items():
        field, tags = fields.get(name), _tags(contract, name, labels)
        is_always_there = name in contract.required_fields and tags.get("masking") != "nullify"
        kept = dg.TableColumnConstraints(
            nullable=not is_always_there, unique=is_unique == (name,), other=constraints.get(name)
        )
        meaning = field.description if field else None
        columns.append(dg.TableColumn(discreet_name(name), _spelled(datatype), meaning, kept, tags))
    return dg.TableSchema(columns)


def _spelled(datatype: DataType) -> str:
    """The keys of an undeclared JSON object, which may be addresses, are members of its type."""
    return str(datatype.kind) if datatype.is_nested and is_personal_text(str(datatype)) else str(datatype)


def _without_subject(rule: PlannedRowRule) -> str:
    """The UI has room for little, and the column's name is beside it."""
    subject = quoted_name(rule.field or "")
    return (
        rule.sql.removeprefix(f"{subject} ")
        .replace(f" AND {subject} <", ", <")
        .replace(f"length({subject})", "length")
    )


def quarantine_columns(contract: Contract, schema: Schema, privacy: Privacy) -> dg.TableSchema:
    """A quarantined row may break any constraint."""
    descriptions = {field.name: field.description for field in contract.fields}
    has_personal_data = privacy.has_personal_data or any(field.is_personal for field in contract.fields)
    columns = []
    for name, datatype in schema.items():
        tags = _tags(contract, name, privacy.labels)
        if has_personal_data and name in ("_lakelogic_raw", "_lakelogic_correction"):
            tags["pii"] = "true"
        if contract.quarantine.keep_unmasked:
            tags.pop("masking", None)
        columns.append(
            dg.TableColumn(discreet_name(name), _spelled(datatype), descriptions.get(name), tags=tags)
        )
    return dg.TableSchema(columns)


def _tags(contract: Contract, name: str, labels: Labels) -> dict[str, str]:
    field = next((field for field in contract.fields if field.name == name), None)
    declared = (
        {
            "pii": field.is_personal and "true",
            "masking": field.masking,
            "classification": field.classification,
        }
        if field
        else {}
    )
    return {**{tag: text for tag, text in declared.items() if text}, **labels.get(name, {})}


def column_lineage(
    contract: Contract, plan: Plan, key_of: Callable[[str, Contract], dg.AssetKey]
) -> dict[str, Any]:
    datasets: dict[str | None, str | None] = {link.name: link.dataset for link in contract.all_links.values()}
    datasets[None] = contract.source.table
    keys = {link: key_of(dataset, contract) for link, dataset in datasets.items() if dataset}
    if contract.source.asset_key:
        keys[None] = dg.AssetKey(contract.source.asset_key)

    def upstream(origins: tuple[ColumnOrigin, ...]) -> list[dg.TableColumnDep]:
        pairs = dict.fromkeys((keys[one.link], one.column) for one in origins if one.link in keys)
        return [dg.TableColumnDep(key, column) for key, column in pairs]

    def shown(one: ColumnOrigin) -> str:
        return f"{keys[one.link].path[-1] if one.link in keys else one.link or 'source'}.{one.column}"

    lineage = {name: origins for name, origins in plan.lineage.items() if not is_personal_text(name)}
    deps = {name: found for name, origins in lineage.items() if (found := upstream(origins))}
    metadata: dict[str, Any] = {"dagster/column_lineage": dg.TableColumnLineage(deps)}
    # The open-source UI does not draw it, so it is a table too, of the columns that do not just pass through.
    made = [
        (name, ", ".join(dict.fromkeys(map(shown, origins))))
        for name, origins in lineage.items()
        if origins not in ((), (ColumnOrigin(name),))
    ]
    if made:
        metadata["column_lineage"] = markdown.table(["Column", "Made from"], made)
    return metadata
