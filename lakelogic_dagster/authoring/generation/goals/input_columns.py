"""The columns that a contract reads, with a type for each, found without data."""

import functools
import re
from collections.abc import Mapping

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.authoring.conditions.constraints import CASTS
from lakelogic_dagster.authoring.generation.goals.goals import PlanGoals
from lakelogic_dagster.authoring.generation.goals.terms import variable_behind
from lakelogic_dagster.authoring.generation.values.name_hints import meaning_of
from lakelogic_dagster.authoring.generation.values.nested_values import NestedValues
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import FLOAT, NULL, TEXT, DataType, Kind, Schema
from lakelogic_dagster.errors import ContractError
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.compile.compiler import compile_plan
from lakelogic_dagster.plan.model import ColumnOrigin, Plan
from lakelogic_dagster.plan.source_shape import (
    KnownInput,
    KnownInputs,
    RunStamp,
    seen_as,
)
from lakelogic_dagster.sql.ir.expressions import Call, Column


def input_schema(contract: Contract, upstream: Schema, links: Mapping[str, KnownInput]) -> Schema:
    """`upstream` has the columns of the table that it reads, if that is known."""

    def planned(schema: Schema) -> Plan:
        return compile_plan(contract, KnownInputs(seen_as(schema), links), RunStamp())

    declared = {field.name: field.datatype for field in contract.fields}
    known = {next(iter(matches(name, declared)), name): one for name, one in upstream.items() if one != NULL}
    first = planned(known)
    steering = [
        *contract.change_position,
        contract.source.cdc_op_field,
        *contract.materialization.partition_by,
    ]
    absent = tuple(one.name for one in first.absent) if contract.has_steps else tuple(declared)
    wanted = [
        *(name for name in contract.without_generated(absent) if not name.startswith("_lakelogic_")),
        *steering,
    ]
    more = [name for name in wanted if name and (name in declared or not matches(name, first.good_schema))]
    untyped = {name: known.get(name, NULL) for name in [*first.source_types, *more]}
    plan = planned(untyped)
    # A field that no step lets through is not read.
    origins = {origin for made_from in plan.lineage.values() for origin in made_from}
    untyped = {
        name: one
        for name, one in untyped.items()
        if name in first.source_types or ColumnOrigin(name) in origins
    }

    uses = _uses(contract, planned(untyped), untyped) if NULL in untyped.values() else {}
    cast_by_step = [name for step in contract.transformations if step.cast for name in step.cast.columns]

    def type_of(name: str) -> DataType:
        if matches(name, cast_by_step):
            return TEXT
        return plan.source_types.get(name) or _likeliest(name, uses.get(name, []), declared.get(name))

    place = {name: at for at, name in enumerate(declared)}
    for pairs in (step.rename.pairs for step in reversed(contract.transformations) if step.rename):
        place |= {old: place[new] for old, new in pairs.items() if new in place}
    names = sorted(untyped, key=lambda name: -1 if name in known else place.get(name, len(place)))
    schema = {name: known.get(name) or type_of(name) for name in names}

    def compiles(schema: Schema) -> bool:
        try:
            planned(schema)
        except ContractError:
            return False
        return True

    nested = {name: one for name in names if name not in known and (one := _nested(contract, name))}
    for guess in ({**schema, **nested}, schema)[not nested :]:
        if compiles(guess):
            return guess
    # The guesses do not go together. Text is read as whatever each use needs, unless that takes a member.
    as_text = {name: known.get(name, TEXT) for name in names}
    if compiles(as_text):
        return as_text
    return {name: one if compiles({**untyped, name: one}) else NULL for name, one in schema.items()}


def _nested(contract: Contract, name: str, first_step: int = 0) -> DataType | None:
    """The struct that has the members which steps take of a column, as in `lines.data` or `line.item`."""

    def along(path: list[str], leaf: DataType) -> DataType:
        return dt.struct_of({path[0]: along(path[1:], leaf)}) if path else leaf

    declared, found = {one.name: one.datatype for one in contract.fields}, []
    for at, step in list(enumerate(contract.transformations, 1))[first_step:]:
        if step.explode and (path := step.explode.field.split("."))[0] == name:
            element = _nested(contract, step.explode.output or path[-1], at)
            found += [along(path[1:], dt.list_of(element or TEXT))] * bool(element or path[1:])
        elif step.derive and not matches(name, [one.name for one in contract.all_links.values()]):
            for use in re.finditer(rf"(?<![\w.]){re.escape(name)}\.([\w.]+)", step.derive.sql):
                is_copied = use[0] == step.derive.sql.strip()
                found.append(
                    along(use[1].split("."), declared.get(step.derive.field, TEXT) if is_copied else TEXT)
                )
    return functools.reduce(dt.holding_both, found) if found else None


def _uses(contract: Contract, plan: Plan, schema: Schema) -> dict[str, list[DataType]]:
    """The types that each column is cast to, as it stands."""
    columns = {name: Column(datatype, f"v{at}") for at, (name, datatype) in enumerate(schema.items())}
    parts = NestedValues()
    reading = PlanGoals(contract, plan, seen_as(schema), columns, parts, None)
    found: dict[Column | None, list[DataType]] = {}
    for value in reading.everything():
        for part in value.walk():
            if isinstance(part, Call) and part.op in CASTS and part.args[0].type == NULL:
                found.setdefault(variable_behind(part), []).append(part.type)
    for taken in parts.columns:
        is_list = taken.kind == "element" and not taken.detail
        found.setdefault(taken.whole, []).append(dt.list_of(TEXT) if is_list else TEXT)
    return {name: found.get(column, []) for name, column in columns.items()}


def _likeliest(name: str, uses: list[DataType], declared: DataType | None) -> DataType:
    """What a use says of a column without a type is only a hint: any sum makes it a float."""
    named = meaning_of(name).type
    if TEXT in uses or not uses:
        return TEXT if uses else declared or named
    use = uses[0]
    if declared and (declared in uses or declared.is_number == use.is_number):
        return declared
    if (named.is_temporal and (use.is_temporal or use.is_number)) or (named.is_number and use.is_number):
        return named
    if use.kind is Kind.LIST and use.element == NULL:
        return dt.list_of(TEXT)
    return FLOAT if use.kind is Kind.DECIMAL else use
