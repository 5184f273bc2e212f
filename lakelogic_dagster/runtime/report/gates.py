"""The gates: what keeps a batch's good rows from being published."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.runtime.report.report import Report, percent

if TYPE_CHECKING:
    from lakelogic_dagster.storage.commit.committer import Committer


def closed_gates(
    contract: Contract, report: Report, forbidden_changes: Sequence[str] = ()
) -> tuple[str, ...]:
    return tuple(_reasons(contract, report, forbidden_changes))


def replacement_gates(contract: Contract, report: Report, publisher: "Committer") -> Iterator[str]:
    """What keeps a batch from taking the place of stored rows, beyond the gate of a plain overwrite."""
    counts, scope = report.counts, publisher.scope
    if scope.rebuilds and scope.files and not (counts.source or scope.partition):
        yield "The source has no rows, so a full refresh would empty the table."
    is_said = contract.strategy == "overwrite" and not contract.is_partitioned
    if counts.quarantined and not counts.good and publisher.replaced(counts.source) and not is_said:
        emptied = "table" if scope.is_whole else "partition"
        yield f"Every row was quarantined, so publishing would empty the {emptied}."


def _reasons(contract: Contract, report: Report, forbidden_changes: Sequence[str]) -> Iterator[str]:
    counts, policy = report.counts, contract.quarantine
    if not counts.adds_up:
        yield f"The ledger does not add up: {counts}. Rows were lost or doubled; please report this."
    if report.write_counts and report.write_counts.total != counts.good:
        yield f"The write does not add up: {counts.good:,} is not {report.write_counts}. Please report this."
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
        if not counts.good and contract.strategy == "overwrite" and not contract.is_partitioned:
            yield "Every row was quarantined, so overwriting would empty the table."
    if contract.quality.fail_pipeline_on_dataset_error:
        for outcome in report.dataset_rules:
            if not outcome.passed and outcome.rule.severity == "error":
                yield f"The dataset rule {outcome.rule.name} failed: {outcome.detail}."
    yield from (outcome.message for outcome in report.consumers if outcome.is_gate)
    if forbidden_changes and counts.source:
        yield (
            f"schema_policy.evolution '{contract.schema_policy.evolution}' does not allow "
            f"{', '.join(forbidden_changes)}. Change the contract or the policy, or rebuild the table."
        )
