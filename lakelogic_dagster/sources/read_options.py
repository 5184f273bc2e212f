"""What a contract tells a reader."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.source import Source
from lakelogic_dagster.datatypes import TEXT, DataType, Schema
from lakelogic_dagster.names import spaced_key, squeezed_key
from lakelogic_dagster.sources.erasures import Erasures


@dataclass(frozen=True)
class ReadOptions:
    """What a contract tells the readers. By default nothing: a link is read as it is."""

    source: Source = field(default_factory=Source.model_construct)
    fields: Schema = field(default_factory=dict)
    # The source's columns that steps or rules use, each with the type that it is cast to as it stands.
    step_types: dict[str, DataType | None] = field(default_factory=dict)
    has_steps: bool = False
    has_personal_data: bool = False
    # Whether it masks by `hash` alone, so that masked records can still be told apart.
    only_hashes: bool = False
    # Further names of fields, each with its field.
    aliases: dict[str, str] = field(default_factory=dict)
    # The source's columns that are personal, or that a personal one is made from.
    personal: tuple[str, ...] = ()
    keeps_unknown: bool = False
    required: frozenset[str] = frozenset()
    # What has been erased from the table that the records are for.
    erasures: Erasures | None = None

    @classmethod
    def of(cls, contract: Contract) -> "ReadOptions":
        # Spark's workers are handed read options, and have no use for the compiler.
        from lakelogic_dagster.plan.loading import plan_without_data

        plan = plan_without_data(contract) if contract.has_steps else None
        personal = [one.name for one in contract.fields if one.is_personal]
        if plan:
            unmade = () if contract.external_logic else (one.name for one in plan.absent)
            origins = (one for name in personal for one in plan.lineage.get(name, ()) if not one.link)
            personal = [*{*plan.source_types, *unmade}.intersection(personal), *(o.column for o in origins)]
        return cls(
            contract.source,
            {one.name: one.datatype for one in contract.fields},
            plan.source_types if plan else {},
            contract.has_steps,
            any(one.is_personal for one in contract.fields),
            {one.masking for one in contract.fields if one.masking} == {"hash"},
            {alias: one.name for one in contract.fields for alias in one.aliases},
            tuple(sorted(set(personal))),
            contract.schema_policy.unknown_fields == "allow",
            contract.required_fields,
        )

    @property
    def step_columns(self) -> tuple[str, ...]:
        return tuple(self.step_types)

    @property
    def column_names(self) -> tuple[str, ...]:
        """Every name by which the contract knows a column of the source."""
        return (*self.fields, *self.aliases, *self.step_types)

    def field_of(self, column: str) -> str | None:
        """The field that a column matches, by its name or an alias."""
        by_spacing, by_letters = self._fields_by_key
        return by_spacing.get(spaced_key(column)) or by_letters.get(squeezed_key(column))

    def is_spelled_as_field(self, column: str) -> bool:
        """With its gaps where a field or an alias has them."""
        return spaced_key(column) in self._fields_by_key[0]

    @cached_property
    def _fields_by_key(self) -> tuple[dict[str, str], dict[str, str]]:
        named = {**self.aliases, **{name: name for name in self.fields}}
        by_letters = defaultdict[str, set[str]](set)
        for name, own in named.items():
            by_letters[squeezed_key(name)].add(own)
        return (
            {spaced_key(name): own for name, own in named.items()},
            {key: min(found) for key, found in by_letters.items() if len(found) == 1},
        )

    def declared_type(self, column: str) -> DataType | None:
        """Text for a field that a step works on before its cast, which must see it as it was written."""
        return self._types.get(spaced_key(column)) or self._types.get(squeezed_key(column))

    @cached_property
    def _types(self) -> dict[str, DataType]:
        used = {
            name: datatype or (TEXT if name in self.fields else None)
            for name, datatype in self.step_types.items()
        }
        types = {**self.fields, **{name: datatype for name, datatype in used.items() if datatype}}
        types |= {alias: types[name] for alias, name in self.aliases.items()}
        return {key(name): datatype for key in (squeezed_key, spaced_key) for name, datatype in types.items()}
