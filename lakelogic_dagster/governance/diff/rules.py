"""Changes to rules, by what they demand and not by how they are written."""

from collections.abc import Callable, Iterator, Sequence

from lakelogic_dagster.datatypes import FLOAT, NULL
from lakelogic_dagster.governance.catalog import Dataset
from lakelogic_dagster.governance.diff.canonical import held_to_numbers
from lakelogic_dagster.governance.diff.changes import Change, ChangeLevel
from lakelogic_dagster.governance.diff.fields import ColumnDiff
from lakelogic_dagster.governance.diff.impact import Dependents
from lakelogic_dagster.governance.diff.rule_conditions import RuleCondition
from lakelogic_dagster.governance.diff.settings import shown
from lakelogic_dagster.governance.rule_descriptions import listed, share
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule


class RuleDiff:
    """Compares the rules of two versions."""

    def __init__(self, old: Dataset, new: Dataset, columns: ColumnDiff, audience: Dependents) -> None:
        self._old, self._new, self._columns, self._audience = old, new, columns, audience
        known = {name: one for name, one in (old.columns | new.columns).items() if one != NULL}
        # Where no version gives a type, 0.5 and 1 would each cast the column to their own.
        numbers = (name for one in (*old.rules.rows, *new.rules.rows) for name in held_to_numbers(one.sql))
        known |= {name.lower(): FLOAT for name in numbers if not matches(name, known)}
        self._types = {name: one for name, one in known.items() if name not in columns.renamed}
        self._before, self._after = self._demands(old), self._demands(new)
        # Where a field is required throughout, it is no matter whether a rule lets a missing value pass.
        required = [one for one in self._after if _is_presence(one)]
        self._given = [one for one in self._before if _is_presence(one) and one.follows_from(required)]

    def _demands(self, dataset: Dataset) -> list[RuleCondition]:
        renamed = self._columns.renamed if dataset is self._old else {}
        return [RuleCondition.of(rule, dataset, renamed, self._types) for rule in dataset.rules.all]

    def _follows(self, demand: RuleCondition, other: RuleCondition) -> bool:
        return demand.follows_from([other, *(() if _is_presence(demand) else self._given)])

    def changes(self) -> Iterator[Change]:
        def is_same(old: RuleCondition, new: RuleCondition) -> bool:
            is_near = old.columns == new.columns or old.form == new.form
            return is_near and self._follows(old, new) and self._follows(new, old)

        def is_comparable(old: RuleCondition, new: RuleCondition) -> bool:
            return self._follows(old, new) or self._follows(new, old)

        pairings: list[Callable[[RuleCondition, RuleCondition], bool]] = [
            lambda old, new: old.rule.name == new.rule.name and is_same(old, new),
            is_same,
            lambda old, new: old.rule.name == new.rule.name and is_comparable(old, new),
            lambda old, new: (
                old.columns == new.columns and _kind(old) == _kind(new) and is_comparable(old, new)
            ),
        ]
        removed, added = list(self._before), list(self._after)
        for belong in pairings:
            for old in list(removed):
                if new := next((one for one in added if belong(old, one)), None):
                    removed.remove(old)
                    added.remove(new)
                    yield from self._altered(old, new, added)
        gone, fresh = (set(map(squeezed_key, one)) for one in (self._columns.removed, self._columns.added))
        for old in removed:
            if not (_field_of(old) in gone or _comes_with_key(old)):
                namesake = next((one for one in added if one.rule.name == old.rule.name), old)
                text = f"The rule {old.rule.name} was removed: {old}.{_values_changed(old, namesake)}"
                yield self._weakened(old, text, added)
        for new in added:
            if not ((_field_of(new) in fresh and _is_presence(new)) or _comes_with_key(new)):
                text = (
                    f"The rule {new.rule.name} was added{'' if new.is_enforced else ', as a warning'}: {new}."
                )
                if _is_presence(new) and _field_of(new):
                    text = f"The field {listed(self._names(new))} is now required."
                yield self._strengthened(new, ChangeLevel.MINOR, text)

    def _altered(
        self, old: RuleCondition, new: RuleCondition, added: Sequence[RuleCondition]
    ) -> Iterator[Change]:
        name, key = new.rule.name, _key(new)
        both = f"{new}. Before: {old}.{_values_changed(old, new)}"
        if not self._follows(old, new):
            yield self._weakened(old, f"The rule {name} was loosened: {both}", [new, *added])
        elif not self._follows(new, old):
            level = ChangeLevel.PATCH if new.columns <= old.columns else ChangeLevel.MINOR
            yield self._strengthened(new, level, f"The rule {name} was tightened: {both}")
        if old.is_enforced and not new.is_enforced:
            yield self._weakened(old, f"The rule {name} now only warns: {new}.")
        elif new.is_enforced and not old.is_enforced:
            yield self._strengthened(new, ChangeLevel.MINOR, f"The rule {name} no longer only warns: {new}.")
        if old.rule.name != name and (old.rule.is_named or new.rule.is_named):
            yield Change(ChangeLevel.PATCH, key, f"The rule {old.rule.name} is now called {name}.")
        before, after = (getattr(one.rule, "mostly", None) for one in (old, new))
        if before != after:
            needed = f"{share(after)} of the rows do" if after is not None else "every row does"
            yield Change(ChangeLevel.PATCH, key, f"The check of the rule {name} now passes when {needed}.")
        for label in ("description", "category", "severity", "phase"):
            was, now = (" ".join((getattr(one.rule, label, None) or "").split()) for one in (old, new))
            is_told = label == "severity" and old.is_enforced != new.is_enforced
            if was != now and not is_told and not (label == "category" and _kind(old) != _kind(new)):
                text = f"The {label} of the rule {name} {f'is now {shown(now)}' if now else 'was removed'}."
                yield Change(ChangeLevel.PATCH, key, text, can_reject_rows=label == "phase")

    def _strengthened(self, new: RuleCondition, level: ChangeLevel, text: str) -> Change:
        gates = new.is_on_rows or self._new.contract.quality.fail_pipeline_on_dataset_error
        held = new.follows_from([one for one in self._before if one.is_enforced])
        can_reject = new.is_enforced and gates and not held
        return Change(level, _key(new), text, self._names(new), can_reject_rows=can_reject)

    def _weakened(self, old: RuleCondition, text: str, added: Sequence[RuleCondition] = ()) -> Change:
        remaining = [one for one in self._after if one.is_enforced or not old.is_enforced]
        columns, key = self._names(old), _key(old)
        lost = [name for name in columns if _is_presence(old) and not self._is_required(name, remaining)]
        if lost:
            subject = f"fields {listed(lost)} are" if len(lost) > 1 else f"field {listed(lost)} is"
            return Change(ChangeLevel.MAJOR, key, f"The {subject} no longer required.", tuple(lost))
        if (successors := [one for one in added if one in remaining]) and old.follows_from(successors):
            return Change(ChangeLevel.PATCH, key, f"{text} New rules ensure what it did.")
        relying = self._audience.relying_on(columns, lambda rule: self._needs(rule, old, remaining))
        if self._audience.is_declared and not relying:
            return Change(
                ChangeLevel.MINOR, key, f"{text} No declared consumer relies on it.", columns, not columns
            )
        whom = f" Relied on by {listed(relying)}." if relying else ""
        return Change(ChangeLevel.MAJOR, key, text + whom, columns, not columns)

    def _is_required(self, name: str, demands: Sequence[RuleCondition]) -> bool:
        column = squeezed_key(self._columns.renamed.get(name, name))
        return any(column in one.columns and _is_presence(one) for one in demands)

    def _needs(
        self,
        rule: PlannedRowRule | PlannedDatasetRule,
        old: RuleCondition,
        remaining: Sequence[RuleCondition],
    ) -> bool:
        """Whether a consumer's rule may have held thanks to this one."""
        theirs = RuleCondition.of(rule, self._old, self._columns.renamed, self._types)
        if theirs.follows_from(remaining):
            return False
        if _is_presence(theirs):
            return theirs.follows_from([old])
        return bool(theirs.columns & old.columns) or not (theirs.columns or old.columns)

    def _names(self, demand: RuleCondition) -> tuple[str, ...]:
        old_names = {new: old for old, new in self._columns.renamed.items()}
        return tuple(old_names.get(name, name) for name in demand.dataset.columns_in(demand.rule.sql))


def _values_changed(old: RuleCondition, new: RuleCondition) -> str:
    """Two long lists are hard to tell apart, and one that is too long is only counted."""
    before, after = old.allowed_values, new.allowed_values
    if before is None or after is None:
        return ""
    changes = {
        "No longer allowed": [one for one in before if one not in after],
        "Newly allowed": [one for one in after if one not in before],
    }
    return "".join(f" {words}: {listed(values)}." for words, values in changes.items() if values)


def _is_presence(demand: RuleCondition) -> bool:
    rule = demand.rule
    is_shorthand = isinstance(rule, PlannedRowRule) and (
        rule.field or rule.path[-1] in ("not_null", "primary_key")
    )
    return bool(is_shorthand) and demand.is_enforced and rule.sql.endswith('" IS NOT NULL')


def _kind(demand: RuleCondition) -> object:
    """Which shorthand it is."""
    last = demand.rule.path[-1]
    return {"min": "range", "max": "range", "allowed_values": "accepted_values"}.get(str(last), str(last))


def _field_of(demand: RuleCondition) -> str | None:
    field = demand.rule.field if isinstance(demand.rule, PlannedRowRule) else None
    return field and squeezed_key(field)


def _comes_with_key(demand: RuleCondition) -> bool:
    return demand.rule.path == ("primary_key",)


def _key(demand: RuleCondition) -> str:
    return f"quality.{'row_rules' if demand.is_on_rows else 'dataset_rules'}.{demand.rule.name}"
