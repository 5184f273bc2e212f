"""The gates: what keeps a batch's good rows from being published."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.runtime.report.report import Report, percent

# A few rows say nothing of how many there are, or of what share of them is missing.
OF_WHOLE_BATCHES = ("row_count_between", "null_ratio", "anomaly", "service_levels")


def closed_gates(
    contract: Contract, report: Report, forbidden_changes: Sequence[str] = (), *, follows_table: bool = False
) -> tuple[str, ...]:
    """With `follows_table` the source is a complete table, which may well be left with no row to publish."""
    return tuple(_reasons(contract, report, forbidden_changes, follows_table))


def _reasons(
    contract: Contract, report: Report, forbidden_changes: Sequence[str], follows_table: bool
) -> Iterator[str]:
    counts, policy = report.counts, contract.quarantine
    if not counts.adds_up:
        yield f"The row counts do not add up: {counts}. Rows were lost or doubled; please report this."
    if (
        not counts.source
        and not (report.skipped_inputs and not report.inputs)
        and contract.source.empty_behavior == "fail"
    ):
        yield "The source has no rows, and source.empty_behavior is 'fail'."
    if counts.quarantined:
        failed = f"{counts.quarantined:,} {'row' if counts.quarantined == 1 else 'rows'} failed"
        if not policy.enabled:
            yield f"{failed}, and with quarantine.enabled false they have nowhere to go."
        if policy.fail_on_quarantine:
            yield f"{failed}, and quarantine.fail_on_quarantine is set."
        if policy.max_ratio is not None and report.quarantine_ratio > Fraction(policy.max_ratio):
            share, most = percent(report.quarantine_ratio), percent(policy.max_ratio)
            yield f"{share} of the rows were quarantined, and quarantine.max_ratio allows {most}."
        is_all = not counts.good and not (follows_table and counts.removed)
        if is_all and contract.strategy == "overwrite" and not contract.is_partitioned:
            yield "Every row was quarantined, so overwriting would empty the table."
    if contract.quality.fail_pipeline_on_dataset_error:
        for outcome in report.dataset_rules:
            if outcome.may_close_gate:
                yield f"The dataset rule {outcome.rule.name} failed: {outcome.detail}."
    yield from (outcome.message for outcome in report.consumers if outcome.is_gate)
    if forbidden_changes and counts.source:
        yield (
            f"schema_policy.evolution '{contract.schema_policy.evolution}' does not allow "
            f"{', '.join(forbidden_changes)}. Change the contract or the policy, or rebuild the table."
        )
