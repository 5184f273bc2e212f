"""All of a contract's rules, each under a name of its own."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import TypeVar

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.names import matches, unused
from lakelogic_dagster.plan.dataset_rules import DatasetRule, bounds_of, dataset_rules
from lakelogic_dagster.plan.row_rules import RowRule, row_rules
from lakelogic_dagster.plan.writes.scd2 import unknown_member
from lakelogic_dagster.sql import syntax

_Rule = TypeVar("_Rule", RowRule, DatasetRule)


@dataclass(frozen=True)
class Rulebook:
    rows: tuple[RowRule, ...]
    dataset: tuple[DatasetRule, ...]
    faults: tuple[Fault, ...]

    @property
    def all(self) -> tuple[RowRule | DatasetRule, ...]:
        return (*self.rows, *self.dataset)


def reads_generated(sql: str, contract: Contract) -> bool:
    """The change position is the source's, even where a generated column takes its name."""
    generated = [name for name in contract.generated_columns if not matches(name, contract.change_position)]
    return bool(generated) and any(matches(name, generated) for name in syntax.column_names(sql))


def _on_table(rule: RowRule, contract: Contract) -> DatasetRule:
    """A row that the write generates has no record to quarantine, so those that fail are counted."""
    how, judged = contract.materialization, [f"({rule.where}\n)"] if rule.where else ["TRUE"]
    if member := unknown_member(contract):
        key, unknown = (
            syntax.quoted_name(how.scd2.surrogate_key),
            syntax.quoted_text(member.surrogate_key_value),
        )
        judged.append(f"CAST({key} AS VARCHAR) IS DISTINCT FROM {unknown}")
    value = "count_if(failed) / greatest(count(*), 1)" if rule.mostly else "count_if(failed)"
    verdicts = f"SELECT ({rule.condition}\n) IS NOT TRUE AS failed FROM source WHERE {' AND '.join(judged)}"
    return DatasetRule(
        rule.name,
        f"SELECT coalesce({value}, 0) FROM ({verdicts})",
        rule.path,
        bounds_of(("<=", 1 - (rule.mostly or 1))),
        rule.category,
        rule.severity,
        rule.description,
        rule.is_named,
    )


def rulebook(contract: Contract) -> Rulebook:
    """A default name that is taken gets a number. A given name may be given only once."""
    rows, dataset = list[RowRule](), list(dataset_rules(contract))
    for one in row_rules(contract):
        if reads_generated(one.sql, contract):
            dataset.append(_on_table(one, contract))
        else:
            rows.append(one)
    every: list[RowRule | DatasetRule] = [*rows, *dataset]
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
    return Rulebook(tuple(map(uniquely_named, rows)), tuple(map(uniquely_named, dataset)), tuple(faults))
