"""Tests of a contract: that good data passes, that each rule can fail, and that its examples hold."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from lakelogic_dagster.authoring.generation.dataset_rules import (
    counts_allowed,
    only_counts_rows,
    unusual_batches,
)
from lakelogic_dagster.authoring.generation.goals.goals import Goal
from lakelogic_dagster.authoring.generation.goals.terms import variables_in
from lakelogic_dagster.authoring.generation.good_rows import GoodRowGenerator
from lakelogic_dagster.authoring.generation.project_tables import GeneratedTables
from lakelogic_dagster.authoring.generation.rule_breaking import RuleBreaker, tasks_for
from lakelogic_dagster.authoring.selection import contracts_at
from lakelogic_dagster.authoring.testing.examples import differences
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.testing import Example
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.errors import ContractError, LakeLogicError
from lakelogic_dagster.names import counted
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.rules.rule_set import rule_set

_ROWS = 300
_VICTIMS = 6
_MOST_ROWS = 200_000


@dataclass(frozen=True)
class Verdict:
    """The result of one test of a contract."""

    # A rule is unproven if nothing was found that breaks it.
    status: Literal["passed", "unproven", "failed"]
    detail: str


@dataclass(frozen=True)
class ContractTest:
    """One test of a contract. Calling it raises `AssertionError` if it fails."""

    dataset: str
    name: str
    # The file and line of what it tests.
    place: str
    _prove: Callable[[], Verdict]
    _is_strict: bool

    def __str__(self) -> str:
        return f"{self.dataset}: {self.name}"

    def __call__(self) -> None:
        proof = self.prove()
        if self.is_failure(proof):
            raise AssertionError(f"{self.place}: {self}: {proof.detail}")

    def prove(self) -> Verdict:
        try:
            return self._prove()
        except LakeLogicError as error:
            return Verdict("failed", str(error))

    def is_failure(self, proof: Verdict) -> bool:
        return proof.status == "failed" or (self._is_strict and proof.status == "unproven")


def contract_tests(
    path: str | os.PathLike[str],
    *,
    strict: bool = False,
    seed: int = 0,
    links: Mapping[str, Any] | None = None,
) -> list[ContractTest]:
    """The tests of a contract or a folder of them, to hand to `pytest.mark.parametrize`. None has run yet.

    With `strict`, a rule that nothing breaks is a failure. `links` is as for `DataGenerator`.
    """
    contracts, project = contracts_at(path)
    world = GeneratedTables(project, _ROWS, seed, links or {})
    return [test for one in contracts for test in _Prover(world, world.contracts[one.name]).tests(strict)]


class _Prover:
    def __init__(self, world: GeneratedTables, contract: Contract) -> None:
        self._world, self._contract, self._rules = world, contract, rule_set(contract)

    def tests(self, strict: bool) -> Iterator[ContractTest]:
        contract = self._contract

        def test(name: str, path: KeyPath, prove: Callable[[], Verdict]) -> ContractTest:
            fault = contract.fault(path, "")
            return ContractTest(contract.name, name, f"{fault.file}:{fault.line}", prove, strict)

        if self._rules.all or self._world.columns_of(contract):
            yield test("good data", (), self._good_data)
        for rule in self._rules.all:
            # No single batch can break an anomaly rule.
            if not (isinstance(rule, PlannedDatasetRule) and rule.anomaly):
                yield test(rule.name, rule.path, functools.partial(self._rule, rule))
        for index, example in enumerate(contract.examples):
            name = f"example '{example.name}'" if example.name else f"example {index + 1}"
            yield test(name, ("examples", index), functools.partial(self._example, example))

    @functools.cached_property
    def _batch(self) -> tuple[GoodRowGenerator, pl.DataFrame] | LakeLogicError:
        try:
            return self._world.batch(self._contract)
        except LakeLogicError as error:
            return error

    def _good_data(self) -> Verdict:
        if isinstance(self._batch, LakeLogicError):
            return Verdict("failed", str(self._batch))
        filler, rows = self._batch
        verdicts = filler.generation_plan.trial.run(filler.generation_plan.frame(rows), keep_good=True)
        for outcome in (one for one in verdicts.dataset if not one.passed):
            return Verdict(
                "unproven", f"'{outcome.rule.name}' fails for {rows.height:,} rows: {outcome.detail}"
            )
        if verdicts.good.is_empty():
            return Verdict("unproven", "no row that was made gets through the steps")
        return Verdict("passed", f"{rows.height:,} rows pass every rule")

    def _rule(self, rule: PlannedRowRule | PlannedDatasetRule) -> Verdict:
        if isinstance(self._batch, LakeLogicError):
            return Verdict("unproven", "there is no good data to start from")
        filler, rows = self._batch
        if isinstance(rule, PlannedDatasetRule):
            return self._dataset_rule(rule, filler, rows)
        if rule.name in self._witnesses:
            return Verdict("passed", self._witnesses[rule.name])
        for goal in (
            goal for goal in filler.generation_plan.goals if goal.name == rule.name and goal.is_grouped
        ):
            for batch in unusual_batches(filler, rows, goal.holds, is_estimate=False):
                if rule.name in filler.judge(batch).broken:
                    return Verdict("passed", f"broken by a batch of {counted(batch.height, 'row')}")
        for example in self._contract.examples:
            if rule.name in (example.breaks or ()) and self._example(example).status == "passed":
                return Verdict("passed", "broken by an example")
        return Verdict("unproven", "no row was found that breaks it")

    @functools.cached_property
    def _witnesses(self) -> dict[str, str]:
        assert not isinstance(self._batch, LakeLogicError)
        filler, good = self._batch
        breaker, found = RuleBreaker(filler), {}
        goals = [goal for goal in breaker.goals if goal.tally and goal.tally.rule]
        at_once = max(good.height // _VICTIMS, 1)
        for some in (goals[at : at + at_once] for at in range(0, len(goals), at_once)):
            order = pl.int_range(good.height, eager=True).reverse()
            tasks = tasks_for([min(_VICTIMS, good.height)] * len(some), good.height, order)
            rows, left = breaker.spoil(good, some, tasks, exactly=False)
            for at, goal in enumerate(some):
                if (broken := rows.filter((tasks == at) & (left != at))).height:
                    company = "" if goal.name in breaker.seen_alone else ", never alone"
                    found[goal.name] = f"broken by {_values(filler, goal, broken)}{company}"
        return dict.fromkeys(breaker.seen, "broken along with other rules") | found

    def _dataset_rule(
        self, rule: PlannedDatasetRule, filler: GoodRowGenerator, rows: pl.DataFrame
    ) -> Verdict:
        if rule not in (check.rule for check in filler.generation_plan.plan.dataset_checks):
            return Verdict("unproven", "it reads columns that only a write makes")
        condition, distinct = filler.generation_plan.reading.dataset_rule(rule, rows.height)
        for batch in itertools.chain(
            unusual_batches(filler, rows, condition, is_estimate=not distinct), self._too_many(rule)
        ):
            for outcome in filler.judge(batch).dataset:
                if outcome.rule == rule and not outcome.passed:
                    return Verdict(
                        "passed", f"broken by a batch of {counted(batch.height, 'row')}: {outcome.detail}"
                    )
        return Verdict("unproven", "no batch was found that breaks it")

    def _too_many(self, rule: PlannedDatasetRule) -> Iterator[pl.DataFrame]:
        if only_counts_rows(rule) and (most := counts_allowed([rule])[1]) is not None and most < _MOST_ROWS:
            with contextlib.suppress(ContractError):
                yield self._world.filler(self._contract, most + 1).fill()

    def _example(self, example: Example) -> Verdict:
        trial = self._world.trial(self._contract, {name: list(rows) for name, rows in example.links.items()})
        found = list(differences(example, trial, self._world.columns_of(self._contract)))
        return (
            Verdict("failed", " ".join(found))
            if found
            else Verdict("passed", f"{example.expect}, as expected")
        )


def _values(filler: GoodRowGenerator, goal: Goal, rows: pl.DataFrame) -> str:
    generation_plan = filler.generation_plan
    names = {column: one.name for column, one in generation_plan.variables.items()}
    names |= {column: name for name, column in generation_plan.inputs.items()}
    # A value may have come from a link's real rows.
    contract = generation_plan.contract
    hidden = {field.name for field in contract.fields if field.is_personal and contract.all_links}

    def shown(name: str, value: object) -> str:
        if value is None or name in hidden:
            return f"{name} = NULL" if value is None else f"a value of {name}"
        text = repr(value) if isinstance(value, str) else str(value)
        return f"{name} = {text if len(text) < 50 else text[:47] + '...'}"

    return ", ".join(shown(names[one], rows[one.name].to_list()[0]) for one in variables_in(goal.broken))
