"""What a contract does, in sentences."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.steps import Step
from lakelogic_dagster.governance.catalog import Dataset
from lakelogic_dagster.governance.rule_descriptions import listed, share
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule

STRATEGIES = {
    "append": "Each run adds its rows.",
    "overwrite": "Each run replaces the rows.",
    "merge": "Each run updates the rows by their key.",
    "scd2": "Every version of a row is kept, with the time in which it was valid.",
}
UNDECLARED = {
    "allow": "Columns that the contract does not declare are published too, as they arrive.",
    "drop": "Columns that the contract does not declare are dropped.",
    "quarantine": "A row with a column that the contract does not declare is quarantined.",
}
# They name columns and links only, never a value.
_STEPS = {
    "rename": "Renames {pairs}.",
    "select": "Keeps only {columns}.",
    "drop": "Drops {columns}.",
    "cast": "Converts {columns} to other types.",
    "trim": "Removes spaces around {fields}.",
    "lower": "Puts {fields} in lower case.",
    "upper": "Puts {fields} in upper case.",
    "coalesce": "Fills in {field} where it is missing.",
    "map_values": "Replaces listed values of {field}.",
    "split": "Splits {field} into a list.",
    "explode": "Makes a row for each element of {field}.",
    "json_extract": "Takes {field} out of the JSON in {source}.",
    "filter": "Keeps only the rows that meet a condition.",
    "deduplicate": "Keeps one row for each {on}{by}.",
    "deduplicate_by_latest": "Keeps the latest row for each {key_columns}, by {timestamp_column}.",
    "derive": "Computes {field}.",
    "sql": "Replaces the rows by the result of a query.",
    "lookup": "Looks up {field} in {reference}, by {on}.",
    "join": "Adds {fields} from {reference}, by {on}.",
    "bucket": "Sorts {source} into bands, as {field}.",
    "date_diff": "Computes {field}, the {unit} from {from_col} to {to_col}.",
    "date_range_explode": "Makes a row for each {output} from {start_col} on.",
    "rollup": "Summarises the rows as {aggregations}.",
    "pivot": "Turns rows into columns.",
    "unpivot": "Turns columns into rows.",
}


@dataclass(frozen=True)
class ShownRule:
    name: str
    words: str | None
    notes: list[str]
    sql: str
    consequence: str


def shown_rule(
    rule: PlannedRowRule | PlannedDatasetRule, dataset: Dataset, consequence: str | None = None
) -> ShownRule:
    notes, sql = [rule.description] if rule.description else [], dataset.sql(rule.sql)
    if isinstance(rule, PlannedRowRule):
        is_required = dataset.contract.required_fields.issuperset(
            rule.reference[:1] if rule.reference else dataset.columns_in(rule.sql)
        )
        notes += ["A missing value passes."] * (rule.category == "validity" and not is_required)
        if rule.mostly is not None:
            notes.append(f"The check passes while {share(rule.mostly)} of the rows do.")
        usual = "The row is quarantined." if rule.severity == "error" else "The row is kept, and counted."
    else:
        sql = dataset.sql(rule.measure) + f"\n-- must be {rule.expectation}" * rule.gives_number
        is_gate = rule.severity == "error" and dataset.contract.quality.fail_pipeline_on_dataset_error
        usual = "The batch is blocked." if is_gate else "It is reported, and the batch is published."
    words = dataset.words(rule)
    if words and words.startswith(("the ", "no two ", "where ")):
        words = words[0].upper() + words[1:]
    return ShownRule(rule.name, words, notes, sql, consequence or usual)


def shown_row_rules(dataset: Dataset) -> list[ShownRule]:
    """The required fields make one entry, so that the other rules stand out."""
    required = [rule for rule in dataset.rules.rows if rule.field and rule.category == "completeness"]
    required = required if len(required) > 1 else []
    shown = [shown_rule(rule, dataset) for rule in dataset.rules.rows if rule not in required]
    if not required:
        return shown
    words = f"{listed([rule.field or '' for rule in required])} each have a value"
    names, sql = f"{required[0].name}, and so on", "\n".join(rule.sql for rule in required)
    return [replace(shown_rule(required[0], dataset), name=names, words=words, sql=sql), *shown]


def shown_steps(dataset: Dataset) -> Iterator[tuple[str, str | None]]:
    """Each in words, and with its SQL if it has any."""
    contract = dataset.contract
    if found := contract.extraction:
        yield f"Extracts {listed(list(found.patterns))} from the text in {found.text_column}.", None
    for step in contract.transformations:
        sql = step.sql or getattr(step.settings, "sql", None)
        yield _step_words(step), sql and dataset.sql(sql).strip()
    if logic := contract.external_logic:
        yield f"Runs the Python function {logic.entrypoint} in {place(logic.path, contract)}.", None


def _step_words(step: Step) -> str:
    settings = {} if step.sql else dict(step.settings)
    said = {
        key: listed([str(one) for one in value]) if isinstance(value, tuple | dict) else value
        for key, value in settings.items()
    }
    if step.rename:
        said["pairs"] = listed([f"{old} to {new}" for old, new in step.rename.pairs.items()])
    if step.deduplicate and not (said["on"] or said["by"]):
        return "Removes rows that are the same in every column."
    if step.rollup and not said["aggregations"]:
        return f"Keeps one row for each {said['group_by']}."
    return _STEPS.get(step.kind, f"Applies the step {step.kind}.").format_map(said)


def gates(contract: Contract) -> Iterator[str]:
    """When none of a batch is published, beside what the rules' tables say."""
    policy = contract.quarantine
    if policy.fail_on_quarantine or not policy.enabled:
        yield "any row fails"
    elif policy.max_ratio is not None:
        yield f"more than {share(policy.max_ratio)} of its rows fail"
    if contract.source.empty_behavior == "fail":
        yield "it has no rows"
    if contract.schema_policy.evolution == "strict":
        yield "it would change the table's columns"


def source_words(contract: Contract) -> str:
    source = contract.source
    if source.table:
        return f"The dataset {source.table}"
    if source.type == "database":
        return f"The database table {source.table_name}" if source.table_name else "A database query"
    return place(source.path, contract) if source.path else "Handed in by code"


def schedule_words(contract: Contract) -> str | None:
    if not (schedule := contract.schedule):
        return None
    triggers = {"new_files": "when new files arrive", "upstream": "after its inputs", "manual": "on request"}
    said = [triggers.get(one, one) for one in schedule.trigger]
    if schedule.cron:
        minute, hour, *days = schedule.cron.split()
        is_daily = minute.isdigit() and hour.isdigit() and set(days) == {"*"}
        when = f"daily at {hour:0>2}:{minute:0>2}" if is_daily else f"by the cron schedule {schedule.cron}"
        said.insert(0, f"{when} ({schedule.timezone})")
    return listed(said) or None


def place(path: str, contract: Contract) -> str:
    """Without the folders of the machine that made the page, and without a URL's query."""
    root = contract.membership.root
    if root and path.startswith(f"{root.parent}{os.sep}"):
        return os.path.relpath(path, root)
    return path.partition("?")[0] if "://" in path else path
