"""The values that are drawn, and what contracts say of each beside their rules."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from lakelogic_dagster.authoring.conditions.constraints import CASTS
from lakelogic_dagster.authoring.generation.goals.terms import by_names, date_layout, variable_behind
from lakelogic_dagster.authoring.generation.values.nested_values import NestedValues
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.testing import Distribution
from lakelogic_dagster.datatypes import NULL, TEXT, DataType
from lakelogic_dagster.errors import ContractError
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr, Literal

NULL_SHARE = 0.05
_MOST_MENTIONS = 100


@dataclass
class Variable:
    """A column of the input, or a part of one that a step takes out."""

    column: Column
    name: str
    # The type that it is read as, if it is text that something casts.
    meant: DataType | None = None
    # The constants that the contract compares it with.
    mentions: tuple[Any, ...] = ()
    distribution: Distribution | None = None
    null_share: float = NULL_SHARE
    # What its text must match to be found by the step that takes it out.
    pattern: str | None = None
    # How it spells a date, if a format reads it.
    layout: tuple[Call, ...] = ()
    # The present moment, if a rule compares the variable with it.
    now: datetime.datetime | None = None
    # Whether values on a bound are safe. The clock moves its bounds, and a sum goes beyond them.
    has_edges: bool = True


def variables_of(
    inputs: Mapping[str, Column], parts: NestedValues, uses: Iterable[Expr]
) -> dict[Column, Variable]:
    found = {column: Variable(column, name) for name, column in inputs.items()}
    for part, column in parts.columns.items():
        name = part.name or found[part.whole].name.removesuffix("s")
        found[column] = Variable(column, name, pattern=part.pattern)
        found[part.whole].null_share = 0
    for call in dict.fromkeys(part for use in uses for part in use.walk() if isinstance(part, Call)):
        first, last = call.args[0], call.args[-1]
        if (layout := date_layout(call)) and (text := variable_behind(layout[0].args[0])) and text in found:
            found[text].layout = layout
        if not (behind := variable_behind(first)) or not (variable := found.get(behind)):
            continue
        if call.op in CASTS and first.type == TEXT and call.type != NULL and not variable.meant:
            variable.meant = call.type
            parts.unquoted.update([] if call.type.is_temporal else [behind])
        elif (
            call.op in ("eq", "ne", "same", "is_in") and isinstance(last, Literal) and last.value is not None
        ):
            listed = last.value if call.op == "is_in" else (last.value,)
            variable.mentions = tuple(dict.fromkeys([*variable.mentions, *listed]))[:_MOST_MENTIONS]
    return found


def describe(
    variables: Mapping[Column, Variable], contract: Contract, columns: Mapping[str, Expr], *, is_own: bool
) -> None:
    """Give each variable what a contract says of the field that it becomes."""

    def behind(name: str | None) -> list[Variable]:
        found = map(variable_behind, by_names([name], columns) if name else ())
        return [variables[column] for column in found if column and column in variables]

    names = {variable.name for variable in variables.values()}
    for name, value in columns.items() if is_own else ():
        # The name after a rename or an extraction says more than the one before.
        for variable in behind(name) if name not in names and not value.contains("case") else ():
            variable.name = variable.name if variable.name in columns else name
    for variable in behind(contract.source.cdc_op_field):
        variable.mentions = (*contract.source.cdc_delete_values[:1], "I", "U")
    for ratio in filter(None, (entry.null_ratio for entry in contract.quality.dataset_rules)):
        for variable in behind(ratio.field):
            variable.null_share = min(variable.null_share, float(ratio.max) / 2)
    for index, field in enumerate(contract.fields):
        if not (shape := field.distribution):
            continue
        if is_own and not behind(field.name):
            message = f"'{field.name}' is computed by a step, not drawn. Describe what it is made from."
            raise ContractError([contract.fault(("model", "fields", index, "distribution"), message)])
        for variable in behind(field.name):
            variable.distribution = shape if list(shape.values) else None
            variable.null_share = variable.null_share if shape.null_ratio is None else float(shape.null_ratio)
