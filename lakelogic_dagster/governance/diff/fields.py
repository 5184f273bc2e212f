"""Changes to the columns that are published. Their constraints are compared as rules."""

from collections.abc import Iterator

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.fields import FieldDefinition
from lakelogic_dagster.datatypes import NULL, TEXT, Schema
from lakelogic_dagster.governance.catalog import Dataset
from lakelogic_dagster.governance.diff.changes import Change, ChangeLevel
from lakelogic_dagster.governance.diff.settings import FIELD_KEYS, changed_settings
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.plan.compile.producer_schema import can_read
from lakelogic_dagster.sql.binder import parser

_AS_RULES = {"required", "nullable", "foreign_key", "accepted_values", "allowed_values", "min", "max"}
_ELSEWHERE = {"name", "type", "max_length", "rules", *_AS_RULES}


class ColumnDiff:
    """The columns of two versions, and which is which."""

    def __init__(self, old: Dataset, new: Dataset) -> None:
        self._old, self._new = old, new
        self._before, self._after = _promised(old, new.contract), _promised(new, old.contract)
        self._old_fields = {field.name: field for field in old.contract.fields}
        self._new_fields = {field.name: field for field in new.contract.fields}
        gone = [name for name in self._before if name not in self._after]
        self.added = [name for name in self._after if name not in self._before]
        self.renamed: dict[str, str] = {}
        for is_same in (self._is_respelled, self._has_same_origin, self._has_same_place):
            for name in (name for name in gone if name not in self.renamed):
                if len(found := [other for other in self.added if is_same(name, other)]) == 1:
                    self.renamed[name] = found[0]
                    self.added.remove(found[0])
        self.removed = [name for name in gone if name not in self.renamed]

    def _is_respelled(self, name: str, other: str) -> bool:
        return squeezed_key(name) == squeezed_key(other)

    def _has_same_origin(self, name: str, other: str) -> bool:
        origins = {one.column for one in self._old.plan.lineage.get(name, ())} or {name}
        return origins == ({one.column for one in self._new.plan.lineage.get(other, ())} or {other})

    def _has_same_place(self, name: str, other: str) -> bool:
        is_alike = self._before[name] == self._after[other]
        return is_alike and list(self._before).index(name) == list(self._after).index(other)

    def changes(self) -> Iterator[Change]:
        for name in self.removed:
            kind = "field" if name in self._old_fields else "column"
            yield Change(ChangeLevel.MAJOR, _key(name), f"The {kind} {name} was removed.", (name,))
        for name, other in self.renamed.items():
            text = f"The field {name} was renamed to {other}."
            needs = other in self._new.contract.required_fields and not self._has_same_origin(name, other)
            can_reject = needs and not self._is_respelled(name, other)
            yield Change(ChangeLevel.MAJOR, _key(name), text, (name,), can_reject_rows=can_reject)
        for name in self.added:
            yield self._addition(name)
        kept = {name: self.renamed.get(name, name) for name in self._before if name not in self.removed}
        for name, other in kept.items():
            yield from self._alterations(name, other)
        order = [other for name, other in kept.items() if name in self._old_fields]
        if [name for name in order if name in self._new_fields] != [
            x for x in self._new_fields if x in order
        ]:
            yield self._reordering()

    def _reordering(self) -> Change:
        text = "The fields are in another order"
        if self._new.contract.source.options.is_headed:
            return Change(ChangeLevel.NONE, "model.fields", f"{text}.")
        text += ", which names the columns of a file without a header."
        return Change(ChangeLevel.MINOR, "model.fields", text, is_total=True, can_reject_rows=True)

    def _addition(self, name: str) -> Change:
        if not (field := self._new_fields.get(name)):
            return Change(ChangeLevel.MINOR, _key(name), f"The column {name} was added.")
        is_required = name in self._new.contract.required_fields
        traits = [field.type, *["required"] * is_required, *["personal data"] * field.is_personal]
        # The source may have the column already, with values that are not of this type.
        can_reject = is_required or field.datatype != TEXT
        text = f"The field {name} was added ({', '.join(traits)})."
        return Change(ChangeLevel.MINOR, _key(name), text, can_reject_rows=can_reject)

    def _alterations(self, name: str, other: str) -> Iterator[Change]:
        before, after = self._before[name], self._after[other]
        old, new = self._old_fields.get(name), self._new_fields.get(other)
        if old and not new:
            text = f"The field {name} is no longer declared, so its type is not promised."
            yield Change(ChangeLevel.MAJOR, _key(name), text, (name,))
        elif before != after and NULL not in (before, after):
            text = f"The type of {name} changed from {before} to {after}."
            can_reject = new is not None and after != TEXT and not can_read(after, before)
            yield Change(ChangeLevel.MAJOR, f"{_key(name)}.type", text, (name,), can_reject_rows=can_reject)
        elif new and not old:
            text = f"The column {name} is now declared, as {new.type}."
            yield Change(ChangeLevel.MINOR, _key(name), text, (name,), can_reject_rows=before == NULL)
        if new:
            was = _described(old or FieldDefinition(name=name, type=new.type))
            is_personal = name in self._old.personal or other in self._new.personal
            yield from changed_settings(was, _described(new), FIELD_KEYS, field=name, is_personal=is_personal)


def _promised(dataset: Dataset, other: Contract) -> Schema:
    """Its fields, and the columns that it makes. One that only passes through is its source's to promise,
    unless either version chooses whether it does."""
    declared = {field.name for field in dataset.contract.fields}

    def passes_through(name: str) -> bool:
        origins = dataset.plan.lineage.get(name, ())
        is_copy = [(origin.column, origin.link) for origin in origins] == [(name, None)]
        return is_copy and not (_chooses(other, name) or _chooses(dataset.contract, name))

    return {
        name: one for name, one in dataset.columns.items() if name in declared or not passes_through(name)
    }


def _chooses(contract: Contract, name: str) -> bool:
    return bool(contract.fields and contract.schema_policy.unknown_fields != "allow") or any(
        step.select
        or step.rollup
        or (step.drop and matches(name, step.drop.columns))
        or (step.sql and not parser.selects_all(step.sql))
        for step in contract.transformations
    )


def _described(field: FieldDefinition) -> dict[str, object]:
    return field.model_dump(mode="json", by_alias=True, exclude=_ELSEWHERE)


def _key(name: str) -> str:
    return f"model.fields.{name}"
