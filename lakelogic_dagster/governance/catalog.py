"""What can be known of a set of contracts without data: their columns, and who reads which."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lakelogic_dagster.contract.consumers import ConsumerContract
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.errors import ContractError
from lakelogic_dagster.governance.rule_descriptions import rule_words
from lakelogic_dagster.governance.sql_redaction import discreet
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.plan.compile.compiler import compile_plan
from lakelogic_dagster.plan.compile.consumers import consumer_rules
from lakelogic_dagster.plan.compile.producer_schema import generated_types
from lakelogic_dagster.plan.loading import plan_without_data
from lakelogic_dagster.plan.model import Plan
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.rules.rule_set import RuleSet, rule_set
from lakelogic_dagster.plan.source_shape import (
    KnownInput,
    KnownInputs,
    RunStamp,
    seen_as,
)
from lakelogic_dagster.sql.binder import parser


@dataclass(frozen=True)
class Dataset:
    """A contract, with its plan over the columns of the contracts before it."""

    contract: Contract
    plan: Plan
    # The personal columns of the tables that it reads.
    personal_inputs: frozenset[str]

    @property
    def name(self) -> str:
        return self.contract.name

    @cached_property
    def columns(self) -> Schema:
        return self.plan.good_schema | generated_types(self.contract)

    @cached_property
    def rules(self) -> RuleSet:
        return rule_set(self.contract)

    @cached_property
    def personal(self) -> frozenset[str]:
        """Every name that personal data goes by, before the steps or after them."""
        published = [name for name, labels in self.plan.labels.items() if "pii" in labels]
        declared = [field.name for field in self.contract.fields if field.is_personal]
        origins = [origin.column for name in published for origin in self.plan.lineage[name]]
        return frozenset([*published, *declared, *origins, *self.personal_inputs])

    def minding(self, personal: frozenset[str]) -> "Dataset":
        """The same, for showing beside a version in which these columns are personal too."""
        return replace(self, personal_inputs=self.personal_inputs | personal)

    def sql(self, text: str) -> str:
        return discreet(text, self.personal)

    def words(self, rule: PlannedRowRule | PlannedDatasetRule) -> str | None:
        times = [name for name, datatype in self.columns.items() if datatype.is_temporal]
        return rule_words(rule, self.personal, times)

    @cached_property
    def sources(self) -> dict[str, list[tuple[str, str]]]:
        """By column, the datasets' columns that it is made from."""
        links = self.contract.all_links.values()
        tables: dict[str | None, str | None] = {link.name: link.dataset for link in links}
        tables[None] = self.contract.source.table
        return {
            name: [(table, one.column) for one in origins if (table := tables.get(one.link))]
            for name, origins in self.plan.lineage.items()
        }

    @cached_property
    def names_read(self) -> frozenset[str]:
        """As `squeezed_key` spells them. A filter, a join or a rule reads what it may not publish."""
        settings = self.contract.model_dump(include={"transformations", "links"}, exclude_defaults=True)
        return frozenset(map(squeezed_key, names_in([settings, [rule.sql for rule in self.rules.all]])))

    def columns_used_by(self, consumer: ConsumerContract) -> list[str]:
        rules = consumer_rules(consumer, self.contract).all
        in_rules = (found for rule in rules for found in self.columns_in(rule.sql))
        return list(dict.fromkeys([*(field.name for field in consumer.fields), *in_rules]))

    def columns_in(self, sql: str) -> list[str]:
        """Without a model, any name may be a column."""
        names = parser.column_names(sql)
        found = (matches(name, self.columns) or [name] * (not self.contract.fields) for name in names)
        return [name for some in found for name in some]


class Catalog:
    """A project's datasets. Each dataset is compiled when it is first asked for."""

    def __init__(self, contracts: Iterable[Contract]) -> None:
        self.contracts = {contract.name: contract for contract in contracts}
        self._compiled: dict[str, Dataset | None] = {}

    def __getitem__(self, name: str) -> Dataset:
        # Depth first without recursion, as a chain of contracts may be long.
        waiting = [] if self._compiled.get(name) else [name]
        while waiting:
            self._compiled.setdefault(current := waiting[-1], None)
            tables = self.contracts[current].tables_read.values()
            if before := [one for one in tables if one in self.contracts and one not in self._compiled]:
                waiting.append(before[0])
            else:
                self._compiled[current] = self._compiled[current] or self._compile(self.contracts[current])
                waiting.pop()
        found = self._compiled[name]
        assert found is not None
        return found

    @cached_property
    def readers(self) -> defaultdict[str, list[str]]:
        """By dataset, the contracts that read it."""
        found = defaultdict(list)
        for contract in self.contracts.values():
            for table in set(contract.tables_read.values()) - {contract.name}:
                found[table].append(contract.name)
        return found

    def _compile(self, contract: Contract) -> Dataset:
        links = {link.name: self._seen(link.dataset) for link in contract.all_links.values()}
        seen = KnownInputs(self._seen(contract.source.table), links)
        labelled = (item for one in (seen.source, *links.values()) for item in one.labels.items())
        personal = frozenset(name for name, labels in labelled if "pii" in labels)
        # A contract whose SQL no longer fits the types upstream must still be shown, and be found reached.
        with contextlib.suppress(ContractError):
            return Dataset(contract, compile_plan(contract, seen, RunStamp()), personal)
        return Dataset(contract, plan_without_data(contract), personal)

    def _seen(self, table: str | None) -> KnownInput:
        if not (upstream := self._compiled.get(table or "")):
            return KnownInput()
        return seen_as(upstream.columns, upstream.plan.labels)


def texts_in(value: Any) -> Iterator[str]:
    """The keys and the texts of plain data, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in [*value, *(value.values() if isinstance(value, Mapping) else ())]:
            yield from texts_in(inner)


def names_in(settings: Any) -> list[str]:
    """Every name that a step's or a link's settings may use for a column."""
    texts = list(texts_in(settings))
    return [
        *texts,
        *(name for text in texts if not text.isidentifier() for name in parser.column_names(text)),
    ]
