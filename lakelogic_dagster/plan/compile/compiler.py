"""From a contract and what is known of its inputs to a plan."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.datatypes import NULL
from lakelogic_dagster.errors import ContractError, Fault
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.checks.strategies import rules_on_table
from lakelogic_dagster.plan.columns import good_rows
from lakelogic_dagster.plan.compile import external_logic
from lakelogic_dagster.plan.compile.assembly import assemble
from lakelogic_dagster.plan.compile.dataset_checks import audited_rows, dataset_query
from lakelogic_dagster.plan.compile.referenced_columns import columns_foreseen
from lakelogic_dagster.plan.compile.step_effects import StepEffects
from lakelogic_dagster.plan.flow import links, row_checks, time_partition
from lakelogic_dagster.plan.flow.erased_keys import remove_erased
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.flow.schema_drift import may_be_absent
from lakelogic_dagster.plan.model import ExternalLogicInput, Plan
from lakelogic_dagster.plan.quarantine_columns import SOURCE_COLUMN
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.rules.rule_set import RuleSet, rule_set
from lakelogic_dagster.plan.rules.service_levels import measured_on_batch
from lakelogic_dagster.plan.source_shape import KnownInput, KnownInputs, RunStamp
from lakelogic_dagster.plan.steps import PlannedStep, planned_steps
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.errors import SqlError, UnknownColumn
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, NamedRelation


@dataclass
class _Assumed:
    """Columns that the contract uses and that no input is known to have."""

    source: list[str] = field(default_factory=list)
    elsewhere: list[str] = field(default_factory=list)


def compile_plan(contract: Contract, seen: KnownInputs, stamp: RunStamp) -> Plan:
    return _compiled(contract, seen, stamp, with_verdicts=True)()


def check_plan(contract: Contract, seen: KnownInputs, stamp: RunStamp) -> None:
    """Raises the faults that `compile_plan` would, in less time."""
    _compiled(contract, seen, stamp, with_verdicts=False)


def _compiled(
    contract: Contract, seen: KnownInputs, stamp: RunStamp, *, with_verdicts: bool
) -> Callable[[], Plan]:
    """Raises every fault. What it returns assembles the plan, which can find no more.

    A missing column is supplied as null, if it is a field or its table is not known.
    """
    rules, assumed, earlier = rule_set(contract), _Assumed(), stamp.earlier_columns or ()
    declared = [field.name for field in contract.fields]
    is_closed = (
        bool(declared) and contract.schema_policy.unknown_fields == "quarantine" and not contract.has_steps
    )
    source_is_open = seen.source.is_open and not is_closed
    others = [seen.links.get(link.name, KnownInput()) for link in contract.all_links.values()]
    others_are_open = any(
        one.is_open for one in [*others, *([seen.returned] if contract.external_logic else [])]
    )
    if source_is_open:
        known = [source.name for source in seen.source.shape.columns]
        known.append(SOURCE_COLUMN)
        assumed.source += [name for name in columns_foreseen(contract, rules) if not matches(name, known)]
    while True:
        attempt = _Attempt(contract, rules, seen, stamp, assumed, with_verdicts)
        plan = attempt.compile()
        if plan and not rules.faults:
            return plan
        supplied = [*assumed.source, *(source.name for source in seen.source.shape.columns)]
        before = (len(assumed.source), len(assumed.elsewhere))
        for name in dict.fromkeys(attempt.missed):
            spelled = next(iter(matches(name, declared)), None)
            is_null = spelled or source_is_open or may_be_absent(name, contract, seen.source.shape, earlier)
            if is_null and not matches(name, [*supplied, *assumed.source]):
                assumed.source.append(spelled or name)
            elif others_are_open and name not in assumed.elsewhere and len(assumed.source) == before[0]:
                assumed.elsewhere.append(name)
        if before == (len(assumed.source), len(assumed.elsewhere)):
            raise ContractError([*rules.faults, *attempt.faults])


def _with_generated(good: NamedRelation, flow: Flow) -> NamedRelation:
    """To check a rule on the staged table, which also has the columns that the write fills."""
    rows = Builder(good.relation, flow.names)
    unseen = (name for name in flow.contract.generated_columns if not matches(name, good.columns))
    made = {name: rows.add_unshared(ops.null(NULL)) for name in unseen}
    return NamedRelation(rows.relation, {**good.columns, **made}, good.carried, good.position)


class _Attempt:
    """One pass over the contract. It goes on after a fault, to find the others."""

    def __init__(
        self,
        contract: Contract,
        rules: RuleSet,
        seen: KnownInputs,
        stamp: RunStamp,
        assumed: _Assumed,
        with_verdicts: bool,
    ) -> None:
        self._with_verdicts = with_verdicts
        self.faults: list[Fault] = []
        self.missed: list[str] = []
        self._contract, self._rules = contract, rules
        self._seen, self._stamp, self._assumed = seen, stamp, assumed
        self._steps = planned_steps(contract)
        self._judged: set[PlannedRowRule] = set()
        self._ended: set[str] = set()
        self._columns_are_known = True
        # The partitions' date column, until it has been applied.
        self._date_field = contract.partitioning.field if contract.partitioning else None
        self._flow = self._new_flow(seen.source, assumed.source)
        untyped = self._new_flow(KnownInput(), list(self._flow.columns)) if self._steps else self._flow
        self._step_effects = StepEffects(untyped, self._steps)

    def _new_flow(self, source: KnownInput, absent: Collection[str]) -> Flow:
        contract = self._contract
        texts = [
            *(rule.condition for rule in self._rules.rows if not rule.reference),
            *(rule.where for rule in self._rules.rows if rule.reference and rule.where),
            *links.step_sql(contract, queries=False),
        ]
        flow = Flow(contract, source, self._stamp, compares_rows=any(map(parser.compares_rows, texts)))
        for name in absent:
            flow.add_absent(name, from_source=True)
        for path, link in contract.all_links.items():
            seen = self._seen.links.get(link.name, KnownInput())
            asked = links.columns_asked_of(link, contract, self._rules) if seen.is_open else []
            with self._at(path):
                links.add_link(flow, link, seen, [*asked, *self._assumed.elsewhere])
        return flow

    @contextmanager
    def _at(self, path: KeyPath, other_columns: Collection[str] = ()) -> Iterator[None]:
        try:
            yield
        except UnknownColumn as error:
            if self._columns_are_known:
                self.missed.append(error.name)
                fields = [field.name for field in self._contract.fields]
                known = [name for name in [*error.known, *other_columns, *fields] if name != error.name]
                self.faults.append(self._contract.fault(path, str(UnknownColumn(error.name, known))))
        except SqlError as error:
            self.faults.append(self._contract.fault(path, str(error)))

    def compile(self) -> Callable[[], Plan] | None:
        flow, steps = self._flow, self._steps
        if self._contract.source.holds_all_partitions:
            self._keep_to_partition()
        first_post = next((index for index, step in enumerate(steps) if step.is_post), len(steps))
        for index, step in enumerate(steps):
            if index == first_post:
                self._pre_rules(index)
            self._step(index, step)
        handoff = self._external_logic() if self._contract.external_logic else None

        self._complete(flow.fields)
        remove_erased(flow)
        self._judge(self._rules.rows)
        self._keep_to_partition()
        good_rows.apply_schema_policy(flow)
        last = flow.finish()
        measures = [*self._rules.dataset, *measured_on_batch(self._contract)]
        audited, good = audited_rows(measures, last, flow)
        queries, on_table = {}, rules_on_table(self._contract)
        for rule in measures:
            with self._at(rule.path, last.columns):
                if rule in on_table:
                    dataset_query(rule, _with_generated(good, flow), flow)
                else:
                    queries[rule] = dataset_query(rule, good, flow)
        return None if self.faults else partial(assemble, flow, last, audited, queries, handoff)

    def _step(self, index: int, step: PlannedStep) -> None:
        flow, applied = self._flow, False
        flow.cast(self._step_effects.to_cast_before(index, flow))
        # What this step ends is checked while it is still there.
        ending = self._step_effects.ended_by(index, flow.columns)
        for_good = [name for name in ending if not self._step_effects.comes_back(name, index)]

        def is_due(rule: PlannedRowRule) -> bool:
            if rule.field:
                return rule.field in ending
            return any(
                matches(name, for_good) for name in parser.column_names(rule.sql)
            ) and row_checks.can_judge(rule, flow)

        self._judge(list(filter(is_due, self._rules.rows)) if ending else ())
        self._ended |= ending
        with self._at(step.path) if self._can_check(step) else suppress(SqlError):
            step.apply(flow)
            applied = True
        self._columns_are_known &= applied
        # A field that was ended and is made again is checked again.
        revived = self._ended.intersection(flow.columns)
        self._ended -= revived
        self._judged = {rule for rule in self._judged if rule.field not in revived}

    def _can_check(self, step: PlannedStep) -> bool:
        """Not a UNION of `*`, until the columns that the `*` stands for are known."""
        if not isinstance(step.settings, str) or not links.combines_all_columns(step.settings):
            return True
        linked = (self._seen.links.get(link.name, KnownInput()) for link in self._contract.all_links.values())
        return not any(seen.is_open for seen in (self._seen.source, *linked))

    def _complete(self, names: Collection[str]) -> None:
        """Cast these fields. One that no step took out, and that is not there, is null."""
        flow = self._flow
        for name in names:
            if name not in flow.columns and name not in self._ended:
                flow.add_absent(name)
        flow.cast({name: name for name in names if name in flow.columns})

    def _pre_rules(self, index: int) -> None:
        """Apply the rules that need nothing from this step on, and split."""
        flow, effects = self._flow, self._step_effects
        is_opaque = bool(self._contract.external_logic) or effects.has_query(index)
        later = {name for name in flow.fields if effects.comes_later(name, index)}
        absent = {name for name in flow.fields if name not in flow.columns and is_opaque} - self._ended
        ready = [name for name in flow.fields if name not in later | absent]
        flow.cast(effects.to_cast_before(index, flow))
        self._complete(ready)

        def is_pre(rule: PlannedRowRule) -> bool:
            if rule.phase or rule.field:
                return rule.phase == "pre" or rule.field in ready
            return row_checks.can_judge(rule, flow) and not effects.needs_later_steps(rule, index, absent)

        self._judge(list(filter(is_pre, self._rules.rows)))
        dated = matches(self._date_field or "", flow.columns)
        if dated and dated[0] not in later:
            self._keep_to_partition()
        flow.split()

    def _keep_to_partition(self) -> None:
        field, self._date_field = self._date_field, None
        if field and (window := self._stamp.window):
            with self._at(time_partition.PATH):
                if self._contract.source.holds_all_partitions:
                    time_partition.select(self._flow, field, window, is_open=self._seen.source.is_open)
                else:
                    time_partition.enforce(self._flow, field, window)

    def _external_logic(self) -> ExternalLogicInput | None:
        flow = self._flow
        if not any(step.is_post for step in self._steps):
            self._pre_rules(len(self._steps))
        flow.cast({name: name for name in flow.fields if name in flow.columns})
        handoff = None
        with self._at(("external_logic",)):
            handoff = external_logic.hand_off(flow, self._seen.returned, self._assumed.elsewhere)
        # What the function returns must still meet the rules that would have quarantined its input.
        again = [rule for rule in self._judged if rule.severity == "error" and rule.phase != "pre"]
        self._judged.difference_update(rule for rule in again if row_checks.can_judge(rule, flow))
        return handoff

    def _judge(self, rules: Collection[PlannedRowRule]) -> None:
        due = set(rules) - self._judged
        self._judged |= due
        table = self._flow.table if due else None
        for order, rule in enumerate(self._rules.rows):
            if table and rule in due:
                with self._at(rule.path):
                    if self._with_verdicts:
                        row_checks.judge(rule, order, self._flow, table)
                    else:
                        row_checks.check(rule, self._flow, table)
