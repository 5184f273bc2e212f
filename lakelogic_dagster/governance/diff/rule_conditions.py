"""What a rule demands, in a form that can be held against another version's."""

import datetime
import functools
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from lakelogic_dagster.authoring.conditions.constraints import implies, rule_condition
from lakelogic_dagster.authoring.conditions.value_sets import ValueSet
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.governance.catalog import Dataset
from lakelogic_dagster.governance.diff.canonical import canonical, measure_and_bounds, with_names
from lakelogic_dagster.governance.rule_descriptions import allowed_values
from lakelogic_dagster.names import squeezed_key
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr

_CLOCKS = ("current_date", "current_timestamp", "now(", "today(")
# A rule that reads the clock must compare the same way whenever it is run.
_MOMENTS = (datetime.datetime(1970, 1, 2, 12), datetime.datetime(2400, 1, 1, 12))


@dataclass(frozen=True, eq=False)
class RuleCondition:
    """What a rule demands, however it is written."""

    rule: PlannedRowRule | PlannedDatasetRule
    dataset: Dataset
    # Its SQL without what is only spelling. For a dataset rule, that of the figure which it measures.
    form: Hashable
    # As the new version calls them.
    columns: frozenset[str]
    # For a row rule, at each of `_MOMENTS`.
    conditions: tuple[Expr, ...] = ()
    # For a dataset rule with bounds.
    allowed: ValueSet | None = None

    @classmethod
    def of(
        cls,
        rule: PlannedRowRule | PlannedDatasetRule,
        dataset: Dataset,
        renamed: Mapping[str, str],
        types: Schema,
    ) -> "RuleCondition":
        sql = with_names(rule.sql, renamed)
        columns = frozenset(map(squeezed_key, parser.column_names(sql)))
        if isinstance(rule, PlannedDatasetRule) and rule.anomaly:
            measure = canonical(with_names(rule.measure, renamed))
            return cls(rule, dataset, f"{measure} {rule.expectation}", columns, (), ValueSet.within([]))
        if isinstance(rule, PlannedDatasetRule):
            form, bounds = measure_and_bounds(sql)
            return cls(rule, dataset, form, columns, (), ValueSet.within([*bounds, *rule.bounds]))
        now = replace(rule, sql=sql, condition=with_names(rule.condition, renamed))
        reads_clock = any(word in sql.lower() for word in _CLOCKS)
        first = rule_condition(now, dataset.contract, _MOMENTS[0], types)
        second = rule_condition(now, dataset.contract, _MOMENTS[1], types) if reads_clock else first
        return cls(rule, dataset, canonical(now.condition), columns, (first, second))

    @property
    def is_on_rows(self) -> bool:
        return isinstance(self.rule, PlannedRowRule)

    @property
    def is_enforced(self) -> bool:
        return self.rule.severity == "error"

    @property
    def allowed_values(self) -> Collection[str] | None:
        """If it is no more than a list of them, and none is personal."""
        return allowed_values(self.dataset.sql(self.rule.sql))

    def follows_from(self, others: Sequence["RuleCondition"]) -> bool:
        """True only where that is proven."""
        alike = [other for other in others if other.is_on_rows == self.is_on_rows]
        if self.allowed is not None:
            spans = [one.allowed for one in alike if one.form == self.form and one.allowed is not None]
            return bool(spans) and not functools.reduce(ValueSet.__and__, spans) & ~self.allowed
        if any(other.form == self.form for other in alike):
            return True
        near = [other for other in alike if other.columns & self.columns]
        pairs = {
            (ops.all_of(*(other.conditions[at] for other in near)), own)
            for at, own in enumerate(self.conditions)
        }
        return all(implies(given, own) for given, own in pairs)

    def __str__(self) -> str:
        rule, dataset = self.rule, self.dataset
        bounds = (
            f" must be {rule.expectation}"
            if isinstance(rule, PlannedDatasetRule) and rule.gives_number
            else ""
        )
        return dataset.words(rule) or " ".join(dataset.sql(rule.sql).split()) + bounds
