"""What a contract tells a reader."""

from dataclasses import dataclass, field
from functools import cached_property

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.source import Source
from lakelogic_dagster.datatypes import TEXT, DataType, Schema
from lakelogic_dagster.names import spaced_key, squeezed_key


@dataclass(frozen=True)
class Guide:
    """By default nothing: a link is read as it is."""

    source: Source = field(default_factory=Source.model_construct)
    fields: Schema = field(default_factory=dict)
    # The source's columns that steps or rules use, each with the type that it is cast to as it stands.
    step_types: dict[str, DataType | None] = field(default_factory=dict)
    has_steps: bool = False
    has_personal_data: bool = False
    # Whether it masks by `hash` alone, so that masked records can still be told apart.
    only_hashes: bool = False

    @classmethod
    def of(cls, contract: Contract) -> "Guide":
        # Spark's workers are handed a guide, and have no use for the compiler.
        from lakelogic_dagster.plan.loading import plan_without_data

        return cls(
            contract.source,
            {one.name: one.datatype for one in contract.fields},
            plan_without_data(contract).source_types if contract.has_steps else {},
            contract.has_steps,
            any(one.is_personal for one in contract.fields),
            {one.masking for one in contract.fields if one.masking} == {"hash"},
        )

    @property
    def step_columns(self) -> tuple[str, ...]:
        return tuple(self.step_types)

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
        return {key(name): datatype for key in (squeezed_key, spaced_key) for name, datatype in types.items()}
