"""The columns of a project that hold one field's values, under any name."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import DataType, Schema
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import matches, some_of, squeezed_key, suggest
from lakelogic_dagster.operations.open_project import OpenProject
from lakelogic_dagster.plan.loading import plan_without_data
from lakelogic_dagster.plan.model import ColumnOrigin
from lakelogic_dagster.plan.source_shape import Labels, is_own_column

# Two tables that have one of these need not mean the same thing by it.
_GENERIC = ("id", "key", "pk", "code", "name", "number", "no", "nr", "ref", "value", "uuid")
# A table's name, and one of its columns.
Place = tuple[str, str]


@dataclass
class TableColumns:
    """A contract's columns, as it declares them and as its table has them."""

    contract: Contract
    schema: Schema
    labels: Labels

    @classmethod
    def of(cls, contract: Contract, project: OpenProject) -> "TableColumns":
        plan, table = plan_without_data(contract), project.targets(contract).good.open()
        every = {**plan.good_schema, **(table.schema or {})}
        return cls(
            contract,
            {name: one for name, one in every.items() if not is_own_column(name)},
            {**plan.labels, **table.labels},
        )

    def _planned(self, name: str) -> str | None:
        """None for a column that no step mentions, which passes through."""
        plan = plan_without_data(self.contract)
        absent = [one.name for one in plan.absent]
        return next(
            (one for one in matches(name, plan.lineage) if plan.lineage[one] or one not in absent), None
        )

    def holds(self, name: str) -> tuple[ColumnOrigin, ...]:
        """The columns whose values it has in full."""
        found = self._planned(name) if self.contract.has_steps else None
        return plan_without_data(self.contract).held_whole(found) if found else (ColumnOrigin(name),)

    def made_from(self, name: str) -> tuple[ColumnOrigin, ...]:
        found = self._planned(name) if self.contract.has_steps else None
        return plan_without_data(self.contract).lineage[found] if found else (ColumnOrigin(name),)

    def table_of(self, origin: ColumnOrigin) -> str | None:
        links = (one.dataset for one in self.contract.all_links.values() if one.name == origin.link)
        return next(links, None) if origin.link else self.contract.source.table


class FieldLineage:
    """A project's columns, joined wherever one holds the values of another."""

    def __init__(self, project: OpenProject) -> None:
        self._selected = [one.name for one in project.selected]
        self.tables = {name: TableColumns.of(one, project) for name, one in project.project.contracts.items()}

    def _parents(self, place: Place) -> Iterator[Place]:
        table = self.tables[place[0]]
        for origin in table.holds(place[1]):
            # What a link supplies describes someone else than the row does.
            if not origin.link and (name := table.table_of(origin)) in self.tables:
                yield from ((name, one) for one in matches(origin.column, self.tables[name].schema)[:1])

    def _referred(self, place: Place) -> Iterator[Place]:
        for one in self.tables[place[0]].contract.fields:
            if (
                (key := one.foreign_key)
                and one.name == place[1]
                and (name := key.contract.rpartition(".")[2]) in self.tables
            ):
                yield from ((name, column) for column in matches(key.column, self.tables[name].schema)[:1])

    def related(self, start: Collection[Place], *, only_downstream: bool = False) -> set[Place]:
        """Through sources and foreign keys, or only down through sources."""
        every = [(name, column) for name, table in self.tables.items() for column in table.schema]
        edges = [(child, parent) for child in every for parent in self._parents(child)]
        if not only_downstream:
            edges += [(child, parent) for child in every for parent in self._referred(child)]
            edges += [(parent, child) for child, parent in edges]
        found = set(start)
        while more := {reached for reached, known in edges if known in found} - found:
            found |= more
        return found

    def places(self, written: str, *, must_be_one: bool) -> set[Place]:
        """The columns that `FIELD` or `TABLE.FIELD` means."""
        name, _, column = written.rpartition(".")
        tables, column = ([name], column) if name in self.tables else (self._selected, written)
        start = [(one, found) for one in tables for found in self._named(self.tables[one], column)]
        if not start:
            known = list(dict.fromkeys(one for name in tables for one in self.tables[name].schema))
            hint = suggest(column, known, listed=0)
            raise LakeLogicError(f"there is no field '{written}'.{hint} The fields are {some_of(known, 30)}.")
        is_personal = all("pii" in self.tables[name].labels.get(one, {}) for name, one in start)
        is_generic = squeezed_key(column) in _GENERIC and not is_personal
        if must_be_one and is_generic and not self.related(start[:1]).issuperset(start):
            choices = some_of([".".join(one) for one in start], 30)
            raise LakeLogicError(
                f"'{written}' could be {choices}, which may not be the same thing. Choose one."
            )
        return self.related(start)

    @staticmethod
    def _named(table: TableColumns, column: str) -> Sequence[str]:
        aliased = [one.name for one in table.contract.fields if matches(column, one.aliases)]
        return matches(column, table.schema)[:1] or aliased

    def type_of(self, place: Place) -> DataType:
        return self.tables[place[0]].schema[place[1]]

    def labels_of(self, place: Place) -> Mapping[str, str]:
        return self.tables[place[0]].labels.get(place[1], {})


def hashed(values: Iterable[str], secret: str) -> set[str]:
    """As `masking: hash` stores them."""
    return {hashlib.sha256(f"{secret}{one}".encode()).hexdigest() for one in values}


def spellings(values: Iterable[str]) -> set[str]:
    """A hash depends on the letter case, which steps often change."""
    return {form for one in values for form in (one, one.lower(), one.upper(), one.title(), one.capitalize())}
