"""From an evaluation's totals to a report: the row counts, the rules' outcomes and the trace."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from lakelogic_dagster.names import some_of
from lakelogic_dagster.plan.flow import time_partition
from lakelogic_dagster.plan.model import AbsentField
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.evaluate.evaluation import Evaluation, StageTotals
from lakelogic_dagster.runtime.report.outcomes import ConsumerOutcome
from lakelogic_dagster.runtime.report.report import Counts, Report, RuleOutcome, TraceStep
from lakelogic_dagster.sources.batch.batch import Batch
from lakelogic_dagster.sources.skipped_lines import SkippedLines


def findings(blank: Report, compiled: CompiledBatch, evaluation: Evaluation) -> Report:
    """The good and quarantined counts are the engine's. Publishing takes them from the files instead."""
    batch, plan = compiled.batch, compiled.plan
    failed: Counter[PlannedRowRule] = Counter()
    judged: Counter[PlannedRowRule] = Counter()
    schema_failures: Counter[str] = Counter()
    trace = [TraceStep("read", batch.rows, batch.rows, evaluation.seconds["read"], _detected(batch))]
    # Rows that a step removed before they were judged count as not quarantined.
    share_passed, exposed = Fraction(1), batch.rows
    for totals in evaluation.stages:
        for tally in dict.fromkeys(totals.stage.tallies):
            if tally.rule:
                failed[tally.rule] += totals.failed[tally]
                # After external logic a rule is applied again, to rows that it has mostly seen.
                judged[tally.rule] = max(
                    judged[tally.rule], totals.rows - totals.skipped[tally], failed[tally.rule]
                )
            elif totals.failed[tally]:
                schema_failures[tally.name] += totals.failed[tally]
        trace += _steps(totals, trace[-1].rows_out)
        exposed = totals.rows if totals.stage.row_count.reshapes else exposed
        exposed -= totals.removed if totals.stage.row_count.step == time_partition.STEP else 0
        if totals.quarantined:
            share_passed *= 1 - Fraction(totals.quarantined, max(exposed, totals.quarantined))
            exposed -= totals.quarantined
    rows = trace[-1].rows_out
    if plan.dataset_checks:
        trace.append(TraceStep("dataset rules", rows, rows, evaluation.seconds["dataset rules"]))
    if plan.consumer_checks:
        trace.append(TraceStep("consumers", rows, rows, evaluation.seconds["consumers"]))
    added, removed, quarantined = (
        sum(getattr(step, name) for step in trace) for name in ("added", "removed", "quarantined")
    )
    return replace(
        blank,
        inputs=tuple(one.name for one in batch.shape.inputs),
        counts=Counts(batch.rows, added, rows, quarantined, removed),
        skipped_lines=sum(
            (input_schema.skipped_lines for input_schema in batch.input_schemas), SkippedLines()
        ),
        quarantine_ratio=1 - share_passed,
        rules=tuple(RuleOutcome(rule, failed[rule], judged[rule]) for rule in failed),
        schema_failures=dict(schema_failures),
        schema_failed_rows=sum(totals.unfit for totals in evaluation.stages),
        schema_notices=(*map(_absence, () if batch.is_blank else plan.absent), *_notices(batch)),
        unknown_columns=plan.unknown_columns,
        dataset_rules=tuple(one for one in evaluation.dataset_outcomes if not one.rule.is_service_level),
        service_levels=tuple(one for one in evaluation.dataset_outcomes if one.rule.is_service_level),
        consumers=tuple(evaluation.consumer_outcomes)
        if rows
        else _without_rows(evaluation.consumer_outcomes),
        trace=tuple(trace),
    )


def _without_rows(outcomes: list[ConsumerOutcome]) -> tuple[ConsumerOutcome, ...]:
    """No rows are too few for a least count. They have no average to judge, and show no column's type."""
    judged = tuple(
        ConsumerOutcome(
            one.consumer, (), one.rules, tuple(rule for rule in one.dataset_rules if rule.value is not None)
        )
        for one in outcomes
    )
    return () if all(one.passed for one in judged) else judged


def _steps(totals: StageTotals, rows_in: int) -> Iterator[TraceStep]:
    """A stage's steps are computed together, so one of them has the time of all."""
    row_count, runner = totals.stage.row_count, f"on {totals.runner}"
    together = f"computed with {row_count.step or 'validate'}"
    left = totals.rows - totals.removed
    yield from (TraceStep(name, rows_in, rows_in, 0.0, together) for name in row_count.before)
    if row_count.step:
        change = totals.rows - rows_in if row_count.reshapes else 0
        added, removed = max(change, 0), max(-change, 0) + totals.removed
        yield TraceStep(row_count.step, rows_in, left, totals.seconds, runner, added=added, removed=removed)
        yield from (TraceStep(name, left, left, 0.0, together) for name in row_count.after)
    if row_count.splits:
        rows, seconds, detail = (left, 0.0, together) if row_count.step else (rows_in, totals.seconds, runner)
        yield TraceStep(
            "validate", rows, left - totals.quarantined, seconds, detail, quarantined=totals.quarantined
        )


def _notices(batch: Batch) -> Iterator[str]:
    return (delivery.notice for delivery in batch.deliveries if delivery.notice)


def _detected(batch: Batch) -> str:
    inputs_by_note: dict[str, list[str]] = {}
    for delivery, input_schema in zip(batch.deliveries, batch.input_schemas, strict=True):
        skipped = [f"grew after record {delivery.skipped_records:,}"] if delivery.skipped_records else []
        if notes := ", ".join([*input_schema.notes, *skipped]):
            inputs_by_note.setdefault(notes, []).append(delivery.input.name)
    count = len(batch.deliveries)
    described = [f"{some_of(names)}: {notes}" for notes, names in inputs_by_note.items()]
    return "; ".join([f"{count:,} input{'' if count == 1 else 's'}", *described, *_notices(batch)])


def _absence(field: AbsentField) -> str:
    kind = "required field" if field.required else "field"
    place = f" from {some_of(field.inputs)}" if field.inputs else ""
    nearest = f" The nearest column is '{field.nearest}'." if field.nearest else ""
    return f"The {kind} '{field.name}' is absent{place}, so it is null.{nearest}"
