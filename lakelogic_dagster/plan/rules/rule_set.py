"""All of a contract's rules, each under a name of its own."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import TypeVar

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.names import matches, unused
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule, bounds_of, dataset_rules
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule, row_rules
from lakelogic_dagster.sql.binder import parser

_Rule = TypeVar("_Rule", PlannedRowRule, PlannedDatasetRule)


@dataclass(frozen=True)
class RuleSet:
    """All the row rules and dataset rules of one contract."""

    rows: tuple[PlannedRowRule, ...]
    dataset: tuple[PlannedDatasetRule, ...]
    faults: tuple[Fault, ...]

    @property
    def all(self) -> tuple[PlannedRowRule | PlannedDatasetRule, ...]:
        return (*self.rows, *self.dataset)


def reads_generated(sql: str, contract: Contract) -> bool:
    """The change position is the source's, even where a generated column takes its name."""
    generated = [name for name in contract.generated_columns if not matches(name, contract.change_position)]
    return bool(generated) and any(matches(name, generated) for name in parser.column_names(sql))


def _on_table(rule: PlannedRowRule, contract: Contract) -> PlannedDatasetRule:
    """A row that the write generates has no record to quarantine, so those that fail are counted."""
    how, judged = contract.materialization, [f"({rule.where}\n)"] if rule.where else ["TRUE"]
    if member := contract.unknown_member:
        key = parser.quoted_name(how.scd2.surrogate_key)
        unknown = parser.quoted_text(member.surrogate_key_value)
        judged.append(f"CAST({key} AS VARCHAR) IS DISTINCT FROM {unknown}")
    value = "count_if(failed) / greatest(count(*), 1)" if rule.mostly else "count_if(failed)"
    verdicts = f"SELECT ({rule.condition}\n) IS NOT TRUE AS failed FROM source WHERE {' AND '.join(judged)}"
    return PlannedDatasetRule(
        rule.name,
        f"SELECT coalesce({value}, 0) FROM ({verdicts})",
        rule.path,
        bounds_of(("<=", 1 - (rule.mostly or 1))),
        rule.category,
        rule.severity,
        rule.description,
        rule.is_named,
    )


def rule_set(contract: Contract) -> RuleSet:
    """A default name that is taken gets a number. A given name may be given only once."""
    rows, dataset = list[PlannedRowRule](), list(dataset_rules(contract))
    for one in row_rules(contract):
        if reads_generated(one.sql, contract):
            dataset.append(_on_table(one, contract))
        else:
            rows.append(one)
    every: list[PlannedRowRule | PlannedDatasetRule] = [*rows, *dataset]
    named = [rule for rule in every if rule.is_named]
    taken = {rule.name.lower() for rule in named}

    def uniquely_named(rule: _Rule) -> _Rule:
        if rule.is_named:
            return rule
        name = unused(rule.name, taken)
        taken.add(name.lower())
        return replace(rule, name=name)

    seen: Counter[str] = Counter()
    faults = []
    for rule in named:
        seen[rule.name] += 1
        if seen[rule.name] > 1:
            message = f"another rule is already called '{rule.name}'. Give each its own name."
            faults.append(contract.fault((*rule.path[:-1], "name"), message))
    return RuleSet(tuple(map(uniquely_named, rows)), tuple(map(uniquely_named, dataset)), tuple(faults))
