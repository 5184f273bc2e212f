"""Dataset rules on columns that the write generates, judged on the table as the commit would leave it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.rules import Quality
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.plan.shape import Labels, RunStamp
from lakelogic_dagster.plan.strategies import rules_on_table
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.evaluate.evaluation import Sinks
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.sources.batch import Batch
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.storage.tables.rows import FileRows, FilesInput


def judged_on_table(
    contract: Contract,
    engine: Engine,
    report: Report,
    files: Sequence[FileRows],
    schema: Schema,
    labels: Labels,
    links: Mapping[str, Sequence[Input]],
    stamp: RunStamp,
) -> Report:
    due = rules_on_table(contract)
    if not due:
        return report
    # A rule's path has its position among the contract's own.
    entries = tuple(contract.quality.dataset_rules[int(rule.path[2])] for rule in due)
    only_rules = Contract.model_construct(
        version=contract.version,
        dataset=contract.name,
        links=tuple(contract.all_links.values()),
        quality=Quality.model_construct(dataset_rules=entries),
    )
    batch = Batch(
        [Delivery(FilesInput("the staged table", files, schema, labels, "staged"))],
        Guide(has_personal_data=bool(labels)),
    )
    outcomes = CompiledBatch(only_rules, engine, batch, links, stamp).evaluate(Sinks()).dataset_outcomes
    judged = (replace(outcome, rule=rule) for rule, outcome in zip(due, outcomes, strict=True))
    return replace(report, dataset_rules=(*report.dataset_rules, *judged))
