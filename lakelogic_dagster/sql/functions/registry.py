"""The table of functions: each one's names, the types that it takes, and its definition."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import Kind
from lakelogic_dagster.names import suggest
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir import expressions, ops
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.types import coercion

_Definition = TypeVar("_Definition", bound=Callable[..., Expr])


def _as_list(value: Expr) -> Expr:
    if value.type == dt.NULL:
        return ops.unknown(dt.list_of(dt.NULL), value)
    if value.type.kind is not Kind.LIST:
        raise SqlError(f"a value of type {value.type} is not a list.")
    return value


def _as_map(value: Expr) -> Expr:
    if value.type == dt.NULL:
        return ops.unknown(dt.map_of(dt.NULL), value)
    if value.type.kind is not Kind.MAP:
        raise SqlError(f"a value of type {value.type} is not a map. Declare it as one, or add a CAST.")
    return value


def _as_value(value: Expr) -> Expr:
    return coercion.unify([value])[0]


def _constant(datatype: dt.DataType) -> Callable[[Expr], Any]:
    def read(value: Expr) -> Any:
        converted = coercion.cast(value, datatype)
        if not isinstance(converted, expressions.Literal) or converted.value is None:
            raise SqlError(f"it must be a constant of type {datatype}, not a column or a computed value.")
        return converted.value

    return read


# What a signature may ask for. A constant reaches the definition as a Python value.
_PARAMETERS: dict[str, Callable[[Expr], Any]] = {
    "text": lambda value: coercion.cast(value, dt.TEXT),
    "integer": lambda value: coercion.cast(value, dt.INT64),
    "float": lambda value: coercion.cast(value, dt.FLOAT),
    "boolean": coercion.as_condition,
    "number": coercion.as_number,
    "instant": coercion.as_instant,
    "list": _as_list,
    "map": _as_map,
    "value": _as_value,
    "any": lambda value: value,
    "lambda": lambda body: body,
    "'text'": _constant(dt.TEXT),
    "'integer'": _constant(dt.INT64),
    "'float'": _constant(dt.FLOAT),
}
# The result's type follows these arguments, so without their type it has none.
_TYPE_GIVING = ("number", "instant", "list", "map")


@dataclass(frozen=True)
class Function:
    """An entry in the table of SQL functions."""

    signature: str
    aliases: tuple[str, ...]
    kind: Literal["scalar", "aggregate", "window"]
    definition: Callable[..., Expr]
    # For the manual: its heading there, and what the signature does not say.
    topic: str
    note: str

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    def parameters(self, count: int) -> list[str]:
        """What each of `count` arguments must be. `?` marks an optional one, `...` one that repeats."""
        written = [part for part in self.signature.partition("(")[2].rstrip(")").split(", ") if part]
        repeats = bool(written) and written[-1].endswith("...")
        required = sum("?" not in part for part in written)
        if count < required or (count > len(written) and not repeats):
            raise SqlError(f"{self.name}() cannot take {count} arguments. It is written {self.signature}.")
        return [written[min(position, len(written) - 1)].rstrip("?.") for position in range(count)]

    def apply(self, args: Sequence[Expr], *context: object) -> Expr:
        pairs = list(zip(self.parameters(len(args)), args, strict=True))
        converted = []
        for position, (parameter, value) in enumerate(pairs, 1):
            try:
                converted.append(_PARAMETERS[parameter](value))
            except SqlError as error:
                raise SqlError(f"argument {position} of {self.name}(): {error}") from None
        result = self.definition(*context, *converted)
        untyped = any(value.type == dt.NULL and parameter in _TYPE_GIVING for parameter, value in pairs)
        return ops.unknown(dt.NULL, result) if untyped else result


NOT_ON_SPARK = "Not on Spark."
FUNCTIONS: dict[str, Function] = {}


@dataclass(frozen=True)
class Topic:
    """A decorator that enters functions in the table."""

    title: str
    kind: Literal["scalar", "aggregate", "window"] = "scalar"

    def __call__(self, signature: str, *aliases: str, note: str = "") -> Callable[[_Definition], _Definition]:
        def register(definition: _Definition) -> _Definition:
            entry = Function(signature, aliases, self.kind, definition, self.title, note)
            FUNCTIONS.update(dict.fromkeys((entry.name, *aliases), entry))
            return definition

        return register

    def primitive(self, signature: str, *aliases: str, op: str, returns: dt.DataType, note: str = "") -> None:
        """A function that is one operation on its arguments."""
        self(signature, *aliases, note=note)(lambda *args: ops.call(op, returns, *args))


def find(name: str) -> Function:
    if name.lower() not in FUNCTIONS:
        # Only for a slip of the keys: a function that merely looks alike does something else.
        hint = suggest(name, difflib.get_close_matches(name.lower(), FUNCTIONS, cutoff=0.8))
        raise SqlError(
            f"unknown function '{name}'.{hint} It is not in the table of functions "
            "(docs/reference/sql.md), so contract SQL lacks it on Polars, DuckDB, Spark and pandas alike."
        )
    return FUNCTIONS[name.lower()]


def apply(name: str, *args: Expr) -> Expr:
    return find(name).apply(args)
