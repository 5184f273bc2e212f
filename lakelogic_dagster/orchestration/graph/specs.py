"""A contract's assets, described from the contract alone."""

import hashlib
import inspect
import re
from collections.abc import Iterable
from pathlib import Path

import dagster as dg

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.orchestration import markdown
from lakelogic_dagster.orchestration.errors import without_beta_warnings
from lakelogic_dagster.orchestration.graph.column_schema import column_schema
from lakelogic_dagster.orchestration.graph.frame_function import FrameFunction
from lakelogic_dagster.orchestration.options import Options, slug
from lakelogic_dagster.plan.checks.targets import destinations
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.rules.rule_set import RuleSet

_OWNER = re.compile(r"team:\w+|[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}")
_MOST_RULES = 40


def owners_of(*written: str | None) -> list[str]:
    """Dagster takes only an address or a team, so any other name is given as a team's."""
    spelled = (
        one if _OWNER.fullmatch(one) else f"team:{slug(one.removeprefix('team:'))}" for one in written if one
    )
    return list(dict.fromkeys(spelled))


def code_references(files: Iterable[tuple[str, Path | None, int | None]]) -> dict[str, object]:
    """Metadata that links to each file that there is, by its label and line."""
    with without_beta_warnings():
        links = [
            dg.LocalFileCodeReference(file_path=str(file), line_number=line, label=label)
            for label, file, line in files
            if file
        ]
        return (
            {"dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[*links])}
            if links
            else {}
        )


def rule_code(rule: PlannedRowRule | PlannedDatasetRule) -> str:
    if isinstance(rule, PlannedDatasetRule) and rule.gives_number:
        return f"{markdown.code(rule.measure)} must be {rule.expectation}"
    return markdown.code(rule.sql)


def table_spec(
    contract: Contract,
    rules: RuleSet,
    options: Options,
    deps: Iterable[dg.AssetDep],
    default_engine: str | None,
    function: FrameFunction | None,
) -> dg.AssetSpec:
    info = contract.info
    files = [("contract", contract.file, 1), *([("function", *function.place)] if function else [])]
    metadata = {"contract_version": contract.version, **contract.descriptive_keys(), **code_references(files)}
    if contract.fields:
        declared = {one.name: one.datatype for one in contract.fields}
        metadata["dagster/column_schema"] = column_schema(contract, rules, declared, {})
    documented = inspect.getdoc(function.function) if function else None
    summary = (
        info.description or documented or info.title or f"The rows that pass the contract {contract.name}."
    )
    return dg.AssetSpec(
        options.key(contract.name),
        deps=deps,
        description=markdown.plain(summary) + _rule_list(rules),
        metadata=metadata,
        group_name=slug(contract.layer) if contract.layer else None,
        owners=owners_of(info.owner),
        kinds=_kinds(contract, destinations(contract)[0].format, default_engine),
        code_version=_code_version(contract, function),
        partitions_def=function.partitions_def if function else None,
    )


def quarantine_spec(
    contract: Contract, options: Options, table: dg.AssetSpec, default_engine: str | None
) -> dg.AssetSpec:
    kept = ("contract_version", "dagster/code_references")
    return table.replace_attributes(
        key=options.key(contract.quarantine_name),
        description=markdown.plain(f"The rows that fail the contract {contract.name}, each with its reasons.")
        + "\n\nThe metadata below, also under Events, says why they failed and since when.",
        metadata={key: value for key, value in table.metadata.items() if key in kept},
        kinds=_kinds(contract, destinations(contract)[1].format, default_engine),
    )


def _kinds(contract: Contract, table_format: str, default_engine: str | None) -> set[str]:
    engine = contract.engine or default_engine
    return {"deltalake" if table_format == "delta" else table_format, *([engine] if engine else [])}


def _code_version(contract: Contract, function: FrameFunction | None) -> str:
    """Of what the contract says, so that a comment, or a new version of this package, leaves it as it is."""
    said = contract.model_dump_json(exclude_unset=True, warnings=False)
    return hashlib.sha256((said + (function.text if function else "")).encode()).hexdigest()[:12]


def _rule_list(rules: RuleSet) -> str:
    """Required fields share a line, which leaves room for the rules that say more."""
    required = {one.name: one.field for one in rules.rows if one.field and one.category == "completeness"}
    lines = [f"- Required: {markdown.plain(', '.join(required.values()))}"] if required else []
    others = [one for one in rules.all if one.name not in required]
    for rule in others[:_MOST_RULES]:
        softly = "" if rule.severity == "error" else f" ({rule.severity})"
        lines.append(f"- {markdown.plain(rule.name)}: {rule_code(rule)}{softly}")
    if (more := len(others) - _MOST_RULES) > 0:
        lines.append(f"- and {more:,} more")
    return "\n".join(["\n\nRules:\n", *lines]) if lines else ""
