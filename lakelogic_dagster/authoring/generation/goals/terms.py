"""Expressions over the values that are drawn, and computing them."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from lakelogic_dagster.authoring.conditions.constraints import CASTS
from lakelogic_dagster.authoring.conditions.evaluation import compute
from lakelogic_dagster.datatypes import NULL, DataType
from lakelogic_dagster.engines.polars.engine import PolarsEngine
from lakelogic_dagster.engines.polars.lowerings import polars_type
from lakelogic_dagster.names import matches
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr, Literal, node

# They change how text is spelled, and not what it says.
RESPELLINGS = ("trim", "ltrim", "rtrim", "lower", "upper")
_UNSEEN = Column(NULL, "")


@dataclass(frozen=True, eq=False)
class Pairs:
    """Distinct keys, none of them null, and a value for each."""

    keys: pl.Series
    values: pl.Series


@node
class LinkLookup(Expr):
    """What a link holds for a key, and NULL if it lacks the key."""

    key: Expr
    pairs: Pairs

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.key,)

    def map(self, change: Callable[[Expr], Expr]) -> Expr:
        return self.but(key=change(self.key))


def opaque(datatype: DataType, label: Expr, *made_from: Expr) -> Expr:
    """A value that only a run can compute, as it depends on other rows."""
    return Call(datatype, "opaque", (label, _UNSEEN, *made_from))


def is_computable(value: Expr) -> bool:
    return not value.contains("opaque")


@functools.lru_cache(maxsize=16384)
def variables_in(value: Expr) -> tuple[Column, ...]:
    return tuple(part for part in value.walk() if isinstance(part, Column) and part != _UNSEEN)


def by_names(names: Iterable[str], columns: Mapping[str, Expr]) -> tuple[Expr, ...]:
    """Nothing, unless all are there."""
    found = [matches(name, columns) for name in names]
    return tuple(columns[one[0]] for one in found) if all(found) else ()


def connected(columns: Iterable[Column], conditions: Sequence[Expr]) -> set[Column]:
    """These variables, and those that a change of them can reach through conditions that they share."""
    reached, read = set(columns), [set(variables_in(one)) for one in conditions]
    while more := reached.union(*(one for one in read if one & reached)) - reached:
        reached |= more
    return reached


def variable_behind(value: Expr) -> Column | None:
    """The variable that a value is, but for casts, respellings and stand-ins for some of its values."""
    while isinstance(value, Call):
        if value.op in (*CASTS, *RESPELLINGS, "coalesce", "finite"):
            value = value.args[0]
        elif value.op == "case" and (results := [*value.args[1::2], value.args[-1]]):
            value = next((one for one in reversed(results) if one.contains(Column)), results[0])
        else:
            return None
    return value if isinstance(value, Column) else None


def date_layout(value: Expr) -> tuple[Call, ...]:
    """For a date that is read from text by a format: the groups that hold its year, month and day."""
    if not isinstance(value, Call) or value.op != "parse_iso_date":
        return ()
    pieces = value.args[0].children[::2]
    bare = [one.args[0] if isinstance(one, Call) and one.op == "zero_pad" else one for one in pieces]
    groups = tuple(one for one in bare if isinstance(one, Call) and one.op == "regex_group")
    return groups if len(groups) == len(pieces) == 3 else ()


def substituted(
    value: Expr, parts: Mapping[Expr, Expr], then: Callable[[Expr], Expr] = lambda one: one
) -> Expr:
    done = dict(parts)

    def visit(part: Expr) -> Expr:
        if part not in done:
            done[part] = then(part.map(visit))
        return done[part]

    return visit(value)


class Calculator:
    """Computes expressions over drawn rows."""

    def __init__(self) -> None:
        self.engine = PolarsEngine()

    def one(self, value: Expr, rows: pl.DataFrame) -> pl.Series:
        if isinstance(value, Literal) and not value.type.is_nested:
            return pl.Series([value.value], dtype=polars_type(value.type)).new_from_index(0, rows.height)
        return rows[value.name] if isinstance(value, Column) else self.each([value], rows)[0]

    def each(self, values: Sequence[Expr], rows: pl.DataFrame) -> list[pl.Series]:
        found = (part for value in values if value.contains(LinkLookup) for part in value.walk())
        columns: dict[Expr, Expr] = {}
        for lookup in dict.fromkeys(part for part in found if isinstance(part, LinkLookup)):
            keys, pairs = self.one(lookup.key, rows), lookup.pairs
            numbers = pl.int_range(len(pairs.keys), eager=True)
            places = keys.replace_strict(pairs.keys, numbers, default=None, return_dtype=pl.Int64)
            columns[lookup] = Column(lookup.type, name := f"lookup{len(columns)}_{rows.width}")
            rows = rows.with_columns(pairs.values.gather(places).alias(name))
        return compute(self.engine, [substituted(one, columns) if columns else one for one in values], rows)
