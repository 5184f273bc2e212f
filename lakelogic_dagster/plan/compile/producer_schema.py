"""The columns that a producer offers, and whether they are those that a consumer needs."""

from collections.abc import Iterator
from dataclasses import dataclass

from lakelogic_dagster.contract.consumers import ConsumerContract
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.datatypes import NULL, DataType, Kind, Schema, parse_type, wider
from lakelogic_dagster.names import matches, suggest
from lakelogic_dagster.plan.source_shape import Labels
from lakelogic_dagster.plan.writes import merge, scd2

# A decimal of this many digits comes back from a double as it was.
_FLOAT_DIGITS = 15


def generated_types(contract: Contract) -> Schema:
    return scd2.generated(contract) if contract.strategy == "scd2" else merge.generated(contract)


def can_read(wanted: DataType, offered: DataType) -> bool:
    """Whether a reader of `wanted` can take every value of `offered`. A struct may have more members."""
    if wanted.kind is offered.kind and wanted.kind in (Kind.LIST, Kind.MAP):
        return can_read(wanted.element, offered.element)
    if wanted.kind is offered.kind is Kind.STRUCT:
        members = {name.lower(): member for name, member in offered.members}
        return all(
            name.lower() in members and can_read(member, members[name.lower()])
            for name, member in wanted.members
        )
    if wanted.kind is Kind.DECIMAL and offered.kind in (Kind.DECIMAL, Kind.INTEGER):
        return wanted.scale >= offered.scale and wanted.whole_digits >= offered.whole_digits
    if wanted.kind is Kind.FLOAT and offered.kind in (Kind.DECIMAL, Kind.INTEGER):
        return offered.kind is Kind.INTEGER or offered.whole_digits + offered.scale <= _FLOAT_DIGITS
    return wider(wanted, offered) == wanted


@dataclass(frozen=True)
class ProducerSchema:
    """The columns that a contract publishes, to compare with what a consumer needs."""

    contract: Contract
    # NULL where the type is not known until a run.
    columns: Schema
    labels: Labels
    # Whether there may be any other column, as the producer has no model and no input has been seen.
    is_open: bool

    def shortfalls(self, consumer: ConsumerContract) -> Iterator[tuple[KeyPath, str]]:
        for index, field in enumerate(consumer.fields):
            path = ("model", "fields", index)
            if not (found := matches(field.name, self.columns)):
                if not self.is_open:
                    yield path, self.lacks(field.name)
                continue
            offered = self.columns[found[0]]
            if field.type and offered != NULL and not can_read(parse_type(field.type), offered):
                has = f"{self.contract.name} has '{field.name}' as {offered}"
                yield (*path, "type"), f"{has}, which does not fit in the {field.type} that is needed."
            is_needed = field.required or field.nullable is False
            if is_needed and self.labels.get(found[0], {}).get("masking") == "nullify":
                yield path, f"{self.contract.name} masks '{field.name}' with nulls, and a value is needed."

    def lacks(self, name: str) -> str:
        return (
            f"{self.contract.name} does not offer the field '{name}'.{suggest(name, self.columns, listed=0)}"
        )
