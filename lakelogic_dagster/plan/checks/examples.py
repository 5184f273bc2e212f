"""Whether a contract's distributions and examples fit the rest of it."""

from collections.abc import Iterator
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.fields import FieldDefinition
from lakelogic_dagster.contract.sections.testing import Distribution
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.names import suggest
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.sql.types.grammar import read_constant

# How the reasons begin that are not a rule's.
SCHEMA_REASONS = ("Type Mismatch", "Unknown fields present", "Date range too long")


def testing_faults(contract: Contract) -> Iterator[Fault]:
    for index, field in enumerate(contract.fields):
        if field.distribution and (problem := _problem(field.distribution, field, contract)):
            yield contract.fault(("model", "fields", index, "distribution"), problem)
    rules = [rule.name for rule in rule_set(contract).rows] if contract.examples else []
    links = [link.name for link in contract.all_links.values()]
    for index, example in enumerate(contract.examples):
        for name in example.breaks or ():
            if name not in rules and not name.startswith(SCHEMA_REASONS):
                message = f"there is no row rule '{name}'.{suggest(name, rules)}"
                yield contract.fault(("examples", index, "breaks"), message)
        for name in (name for name in example.links if name not in links):
            message = f"there is no link '{name}'.{suggest(name, links)}"
            yield contract.fault(("examples", index, "links", name), message)


def _problem(wanted: Distribution, field: FieldDefinition, contract: Contract) -> str | None:
    datatype = field.datatype
    values: list[Any] = [read_constant(text, datatype) for text in wanted.values]
    if wanted.null_ratio and field.name in contract.required_fields:
        return f"'{field.name}' is required, so it has no nulls. Remove 'null_ratio'."
    if values and wanted.weights is None and not (datatype.is_number or datatype.is_temporal):
        return f"values of type {datatype} lie on no scale. Give 'weights'."
    for text, value in zip(wanted.values, values, strict=True):
        if value is None:
            return f"'{text}' is not a value of type {datatype}. Correct it."
    if wanted.uniform and values[0] > values[1]:
        return "'min' is above 'max'. Swap them."
    if wanted.lognormal and (datatype.is_temporal or values[0] <= 0):
        return "'lognormal' is for numbers with a mean above 0. Use 'normal'."
    return None
