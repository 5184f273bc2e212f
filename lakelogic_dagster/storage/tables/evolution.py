"""What a table's schema becomes when a batch is written to it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.contract.outputs import Evolution
from lakelogic_dagster.datatypes import FLOAT, NULL, TEXT, DataType, Kind, Schema
from lakelogic_dagster.sources.delta import Labels


@dataclass(frozen=True)
class Outcome:
    schema: Schema
    # The changes that the policy does not allow, each in words.
    forbidden: tuple[str, ...] = ()


def settled(datatype: DataType) -> DataType:
    """A column in which no value shows a type is stored as text."""
    members = tuple((name, settled(member)) for name, member in datatype.members)
    return (
        DataType(datatype.kind, members=members)
        if datatype.is_nested
        else TEXT
        if datatype == NULL
        else datatype
    )


def evolve(
    table: Schema | None,
    batch: Schema,
    policy: Evolution,
    *,
    declared: Collection[str],
    required: Collection[str],
    overwrites: bool,
    fits_float: Callable[[str], bool],
) -> Outcome:
    """`table` is None if there is no table, or no row in it whose columns would bind the batch.

    `fits_float` says whether a float holds each integer that the table and the batch have in a column.
    """
    if table is None or (overwrites and policy == "overwrite"):
        return Outcome({name: settled(datatype) for name, datatype in batch.items()})
    schema, forbidden = dict(table), []
    spelling = {name.lower(): name for name in table}
    for name, new in batch.items():
        if name.lower() not in spelling:
            schema[name] = settled(new)
            forbidden += [f"the new column '{name}' ({schema[name]})"] if policy == "strict" else []
            if policy == "append" and name in required and not overwrites:
                forbidden.append(f"the new required column '{name}' ({schema[name]}), which stored rows lack")
            continue
        old = table[spelling[name.lower()]]
        holds_both = _holding(old, new, is_declared=name in declared)
        if not holds_both and {old.kind, new.kind} == {Kind.INTEGER, Kind.FLOAT} and fits_float(name):
            holds_both = FLOAT
        if holds_both == old and (policy != "strict" or name not in declared or new == old):
            continue
        if holds_both and policy not in ("strict", "append"):
            schema[spelling[name.lower()]] = settled(holds_both)
        else:
            forbidden.append(f"'{name}' changing from {old} to {new}")
    if policy == "strict":
        present = {name.lower() for name in batch}
        forbidden += [f"the column '{name}' going missing" for name in table if name.lower() not in present]
    return Outcome(schema, tuple(forbidden))


def _holding(old: DataType, new: DataType, *, is_declared: bool) -> DataType | None:
    # An undeclared column's type is only what its values were in one batch.
    if not is_declared and old == TEXT:
        return TEXT
    return dt.wider(old, new)


def remasked(table: Schema, held: Labels, batch: Schema, given: Labels) -> dict[str, str]:
    """The columns whose stored values are masked in another way than the batch's, with that in words."""
    spelling = {name.lower(): name for name in table}
    changes = {}
    for name in (name for name in batch if name.lower() in spelling):
        old = held.get(stored := spelling[name.lower()], {}).get("masking", "none")
        if (new := given.get(name, {}).get("masking", "none")) != old:
            changes[stored] = f"the masking of '{name}' changing from {old} to {new}"
    return changes


def relabelled(table: Schema, staying: Labels, given: Labels) -> Labels:
    """A label lasts as long as the rows that it was given for."""
    of_batch = {name.lower(): labels for name, labels in given.items()}
    merged = {name: {**staying.get(name, {}), **of_batch.get(name.lower(), {})} for name in table}
    return {name: labels for name, labels in merged.items() if labels}


def accommodate(table: Schema | None, batch: Schema) -> Schema:
    """The quarantine takes any batch: where two types have nothing in common, the column becomes text."""
    schema = dict(table or {})
    spelling = {name.lower(): name for name in schema}
    for written, new in batch.items():
        name = spelling.get(written.lower(), written)
        schema[name] = settled(dt.holding_both(schema.get(name, NULL), new))
    return schema
