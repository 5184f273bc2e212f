"""The dataset rules that judge the table as the commit would leave it, and not the batch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections import rules as written
from lakelogic_dagster.contract.sections.rules import Quality
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.checks.strategies import rules_on_table
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.plan.source_shape import Labels, RunStamp
from lakelogic_dagster.plan.writes import stored_rows, table_queries
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.evaluate.evaluation import Sinks
from lakelogic_dagster.runtime.publish.checks.duplicate_keys import in_table
from lakelogic_dagster.runtime.publish.table_write import TableWrite
from lakelogic_dagster.runtime.report.outcomes import DatasetOutcome
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.sources.batch.batch import Batch
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.storage.tables.file_queries import FileQueries
from lakelogic_dagster.storage.tables.file_rows import FilesInput


def with_unique_rules(
    contract: Contract, report: Report, write: TableWrite, labels: Labels, queries: FileQueries
) -> Report:
    """Where the table has the key as the rule saw it. Under SCD2, of the current versions."""
    if not write.keeps_other_rows:
        return report
    blurred = [name for name, one in labels.items() if one.get("masking", "hash") != "hash"]
    flag = contract.materialization.scd2.current_flag_field if contract.strategy == "scd2" else None

    def judged(
        in_batch: Sequence[DatasetOutcome], rules: Iterable[PlannedDatasetRule], blurred: Sequence[str]
    ) -> tuple[DatasetOutcome, ...]:
        outcomes = {one.rule: one for one in in_batch}
        for rule in (one for one in rules if one.unique):
            if all(matches(name, write.schema) and not matches(name, blurred) for name in rule.unique):
                names = [
                    stored_rows.spelled(name, write.schema) for name in filter(None, [*rule.unique, flag])
                ]
                schema = {name: write.schema[name] for name in names}
                relation = table_queries.surplus_rows(stored_rows.StoredRows(schema), rule.unique, flag)
                ((surplus,),) = queries.fetched(queries.across(relation, write.rows_after, schema))
                outcomes[rule] = in_table(rule, surplus, schema, flag, write, labels, queries)
        return tuple(outcomes.values())

    own = (one for one in rule_set(contract).dataset if one not in rules_on_table(contract))
    # A consumer's rules see the values as they are published.
    consumers = (
        replace(one, dataset_rules=judged(one.dataset_rules, [each.rule for each in one.dataset_rules], ()))
        for one in report.consumers
    )
    return replace(
        report, dataset_rules=judged(report.dataset_rules, own, blurred), consumers=tuple(consumers)
    )


def _as_written(rule: PlannedDatasetRule, contract: Contract) -> written.DatasetRule:
    if rule.path[:2] == ("quality", "dataset_rules"):
        return contract.quality.dataset_rules[int(rule.path[2])]
    ((_, most),) = rule.bounds
    return written.DatasetRule(name=rule.name, sql=rule.sql, must_be_between=(Decimal(0), most))


def with_rules_on_generated(
    contract: Contract,
    report: Report,
    write: TableWrite,
    labels: Labels,
    links: Mapping[str, Sequence[Input]],
    stamp: RunStamp,
    queries: FileQueries,
) -> Report:
    if not (due := rules_on_table(contract)):
        return report
    entries = tuple(_as_written(rule, contract) for rule in due)
    only_rules = Contract.model_construct(
        version=contract.version,
        dataset=contract.name,
        links=tuple(contract.all_links.values()),
        quality=Quality.model_construct(dataset_rules=entries),
    )
    table = FilesInput("the staged table", write.rows_after, write.schema, labels, "staged")
    batch = Batch([Delivery(table)], ReadOptions(has_personal_data=bool(labels)))
    compiled = CompiledBatch(only_rules, queries.engine, batch, links, replace(stamp, load=None))
    outcomes = compiled.evaluate(Sinks()).dataset_outcomes
    judged = (replace(outcome, rule=rule) for rule, outcome in zip(due, outcomes, strict=True))
    return replace(report, dataset_rules=(*report.dataset_rules, *judged))
