"""Judging service levels: row counts and availability on the batch, freshness on the table."""

from __future__ import annotations

import datetime
import time
from dataclasses import replace
from fractions import Fraction

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.fields import FieldDefinition, Model
from lakelogic_dagster.contract.sections.service_levels import ServiceLevels
from lakelogic_dagster.contract.values.durations import spelled
from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.service_levels import service_levels
from lakelogic_dagster.plan.source_shape import RunStamp
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.evaluate.evaluation import Sinks
from lakelogic_dagster.runtime.report.report import DatasetOutcome, Report, percent
from lakelogic_dagster.sources.batch.batch import Batch
from lakelogic_dagster.sources.inputs import Delivery
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.ledger import manifests
from lakelogic_dagster.storage.tables.file_rows import FileRows, FilesInput
from lakelogic_dagster.storage.tables.table import Table, Target

# These nearly always show that a table is fresh, and spare reading the rest.
_LATEST_FILES = 16


def with_service_levels(
    contract: Contract, engine: Engine, report: Report, table: Target | None = None
) -> Report:
    """Call it after the commit. Without a table, freshness is that of the batch's good rows."""
    measured = {outcome.rule.name: outcome for outcome in report.service_levels}
    outcomes = []
    for key, rule in service_levels(contract).items():
        if key == "freshness" and table:
            outcomes.append(table_freshness(contract, engine, table))
        elif key == "freshness" and key in measured:
            outcomes.append(_aged(contract, measured[key]))
        elif key == "row_count" and (report.inputs or (report.partition and not report.skipped_inputs)):
            outcomes.append(_counted(contract, rule, report))
        elif key == "availability" and key in measured and report.counts.good:
            outcomes.append(_available(measured[key]))
    return replace(report, service_levels=tuple(outcomes))


def table_freshness(contract: Contract, engine: Engine, target: Target) -> DatasetOutcome:
    """Its value is the age in seconds, if there is one and it may be shown."""

    level, rule = contract.service_levels.freshness, service_levels(contract)["freshness"]
    assert level is not None
    try:
        table = target.open()
        if not table.data_files:
            return _unmet(rule, "the table has no rows")
        if level.field:
            return _newest_row(contract, engine, table, level.field, rule)
        loaded_at = manifests.read(table).facts.loaded_at
    except LakeLogicError as error:
        # A run has committed by now, and must not be taken for one that failed.
        return _unmet(rule, f"the table cannot be read: {str(error).rstrip('.')}")
    if loaded_at is None:
        return _unmet(rule, "no run has loaded rows into the table")
    age = time.time() - datetime.datetime.fromisoformat(loaded_at).timestamp()
    return _aged(contract, DatasetOutcome(rule, age, rule.accepts(age), None, ""))


def _newest_row(
    contract: Contract, engine: Engine, table: Table, field: str, rule: PlannedDatasetRule
) -> DatasetOutcome:

    columns = table.schema or {}
    schema = {name: columns[name] for name in matches(field, columns)[:1]}
    if not schema:
        return _unmet(rule, f"the table has no column {field}")
    declared = (one for one in contract.fields if matches(one.name, schema))
    bare = [FieldDefinition.model_construct(name=one.name, type=one.type) for one in declared]
    only_freshness = Contract.model_construct(
        version=contract.version,
        dataset=contract.name,
        model=Model.model_construct(fields=tuple(bare)),
        service_levels=ServiceLevels.model_construct(freshness=contract.service_levels.freshness),
    )
    labels = {name: table.labels[name] for name in schema if name in table.labels}
    every = tuple(table.data_files)
    for chosen in [every[-_LATEST_FILES:], every] if len(every) > _LATEST_FILES else [every]:
        with writing(table.path):
            files = [
                FileRows(table.file(one.name), one.size, one.count_rows(table.path), None, one.partition)
                for one in chosen
            ]
        rows = FilesInput(str(table.target), files, schema, labels, "stored")
        batch = Batch([Delivery(rows)], ReadOptions(has_personal_data=bool(labels)))
        (outcome,) = (
            CompiledBatch(only_freshness, engine, batch, {}, RunStamp()).evaluate(Sinks()).dataset_outcomes
        )
        if outcome.passed:
            break
    return _aged(contract, outcome)


def _unmet(rule: PlannedDatasetRule, detail: str) -> DatasetOutcome:
    return DatasetOutcome(rule, None, False, None, detail)


def _aged(contract: Contract, outcome: DatasetOutcome) -> DatasetOutcome:
    level = contract.service_levels.freshness
    assert level is not None
    if outcome.value is None:
        # Either there is no time, or it is personal data.
        found = "some row" if outcome.passed else "no row"
        return replace(outcome, detail=f"{found} has a {level.field} within the last {level.threshold}")
    age = max(0, round(outcome.value))
    subject = f"the newest {level.field}" if level.field else "the last load of rows"
    detail = f"{subject} is {spelled(datetime.timedelta(seconds=age))} old, and may be {level.threshold}"
    return replace(outcome, value=age, detail=detail)


def _counted(contract: Contract, rule: PlannedDatasetRule, report: Report) -> DatasetOutcome:
    level = contract.service_levels.row_count
    assert level is not None
    rows = getattr(report.counts, level.counted)
    detail = f"the batch has {rows:,} {level.counted} rows, and must have {rule.expectation}"
    return DatasetOutcome(rule, rows, rule.accepts(rows), None, detail)


def _available(outcome: DatasetOutcome) -> DatasetOutcome:
    found, needed = percent(Fraction(outcome.value or 0)), percent(outcome.rule.bounds[0][1])
    return replace(outcome, detail=f"{found} of the good rows have a value, and {needed} must")
