"""What became of one rule, or of one consumer's contract, in a run."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from lakelogic_dagster.contract.consumers import ConsumerContract
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.storage.ledger.run_history import Comparison


@dataclass(frozen=True)
class RuleOutcome:
    rule: PlannedRowRule
    failed: int
    judged: int

    @property
    def passed(self) -> bool | None:
        """None if the rule met no row."""
        if not self.judged:
            return None
        needed = Fraction(1 if self.rule.mostly is None else self.rule.mostly)
        return Fraction(self.judged - self.failed, self.judged) >= needed

    def as_dict(self) -> dict[str, Any]:
        return {
            "name": self.rule.name,
            "count": self.failed,
            "rows_judged": self.judged,
            "passed": self.passed,
            "severity": self.rule.severity,
            "category": self.rule.category,
            "sql": self.rule.sql,
        }


@dataclass(frozen=True)
class DatasetOutcome:
    rule: PlannedDatasetRule
    # None where it is NULL, or made from personal data.
    value: bool | int | float | None
    passed: bool
    failed_rows: int | None
    detail: str
    # Of an anomaly rule: the range that its value was expected in, and each new load that the batch holds.
    expected: tuple[float | None, float | None] = (None, None)
    comparisons: tuple[Comparison, ...] = ()
    # Whether it only repeats what was found of an earlier load, and so holds nothing back.
    is_repeated: bool = False

    @property
    def may_close_gate(self) -> bool:
        return not (self.passed or self.is_repeated) and self.rule.severity == "error"

    @property
    def expected_range(self) -> dict[str, float | None]:
        return (
            dict(zip(("expected_min", "expected_max"), self.expected, strict=True))
            if self.rule.anomaly
            else {}
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "name": self.rule.name,
            "value": self.value,
            "passed": self.passed,
            "severity": self.rule.severity,
            "detail": self.detail,
            **self.expected_range,
        }


@dataclass(frozen=True)
class ConsumerOutcome:
    consumer: ConsumerContract
    # The fields that the rows lack, or have in another type, where the producer declares none.
    unmet: tuple[str, ...] = ()
    rules: tuple[RuleOutcome, ...] = ()
    dataset_rules: tuple[DatasetOutcome, ...] = ()

    @property
    def breaches(self) -> list[str]:
        return [
            *self.unmet,
            *(
                f"{one.rule.name} fails for {one.failed:,} of {one.judged:,} good rows."
                for one in self.rules
                if one.passed is False
            ),
            *(f"{one.rule.name} fails: {one.detail}." for one in self.dataset_rules if not one.passed),
        ]

    @property
    def passed(self) -> bool:
        return not self.breaches

    @property
    def is_gate(self) -> bool:
        """Unless the consumer, or each rule that failed, asks only for a warning."""
        judged: list[RuleOutcome | DatasetOutcome] = [*self.rules, *self.dataset_rules]
        is_grave = any(one.passed is False and one.rule.severity == "error" for one in judged)
        return self.consumer.severity == "error" and (is_grave or bool(self.unmet))

    @property
    def message(self) -> str:
        consumer = self.consumer
        if self.passed:
            return f"The contract of the consumer {consumer.name} holds."
        breaches = " ".join(self.breaches)
        return f"The contract of the consumer {consumer.name} is broken: {breaches}{consumer.advice}"

    def as_dict(self) -> dict[str, Any]:
        return {
            "name": self.consumer.name,
            "owner": self.consumer.owner,
            "contact": self.consumer.contact,
            "severity": self.consumer.severity,
            "passed": self.passed,
            "breaches": self.breaches,
            "row_rule_failures": [one.as_dict() for one in self.rules],
            "dataset_rules": [one.as_dict() for one in self.dataset_rules],
        }
