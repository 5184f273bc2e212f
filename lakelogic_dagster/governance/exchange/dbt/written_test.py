"""One test of a `schema.yml`, with its arguments wherever a version of dbt puts them."""

import re
from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.authoring.drafts import sql_name
from lakelogic_dagster.authoring.generation.values.name_hints import meaning_of
from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried, is_number, scalars
from lakelogic_dagster.governance.exchange.sql_parts import all_of, literal

EXPRESSION = re.compile(r"\w\(|^\(|\|\||'")
ANY_FAILURE = re.compile(r"(?:!=|<>|>)\s*0|>=\s*1")
_REFERENCE = re.compile(
    r"""(?:ref|source)\(\s*(?:['"][^'"]+['"]\s*,\s*)?['"]([^'"]+)['"]\s*(?:,\s*\w+\s*=.*)?\)"""
)
# They say what dbt does with a result, or how it quotes names, and change no result.
_OF_THE_RUN = (
    *("store_failures", "store_failures_as", "tags", "meta", "schema", "database", "alias", "limit"),
    *("quote", "quote_columns"),
)


def name_of_test(test: object) -> str:
    if isinstance(test, Mapping):
        return str(test.get("test_name") or next(iter(test), "a test"))
    return str(test)


def table_named(reference: str) -> str:
    if not (found := _REFERENCE.search(reference)):
        raise NotCarried(f"'{reference}' is neither ref() nor source()")
    return found[1]


def column_sql(written: object) -> str:
    """dbt lets an expression stand for a column."""
    text = str(written)
    return f"({text})" if EXPRESSION.search(text) else sql_name(text)


class WrittenTest:
    """What every test may say. Its own arguments are left in `given`."""

    def __init__(self, builder: ContractBuilder, test: Any, column: str | None, origin: str) -> None:
        self.builder, self.origin, self.kind = builder, origin, name_of_test(test)
        outer = Entries(test if isinstance(test, Mapping) else None)
        outer.drop("test_name")
        inner = Entries(outer.take(self.kind))
        parts = [one.section(key) for one in (outer, inner) for key in ("arguments", "config")]
        self.given = given = Entries(
            {key: value for part in (outer, inner, *parts) for key, value in part.rest().items()}
        )
        given.drop(*_OF_THE_RUN)
        is_warning = (given.peek("severity") and str(given.peek("severity")).lower()) == "warn"
        self.labels: dict[str, Any] = {"name": given.text("name"), "description": given.text("description")}
        if re.search(r"\{[{%]", str([given.peek(key) for key in given.names()])):
            raise NotCarried("it has Jinja, which only dbt can render")
        if not given.flag("enabled", default=True):
            raise NotCarried("it is disabled")
        given.drop("severity")
        self.own_column = given.text("column_name") or column
        self.where = all_of([given.text("where"), given.text("row_condition"), given.text("condition")])
        error_if, warn_if = (given.text(key) or "!=0" for key in ("error_if", "warn_if"))
        # For each severity that it has, the counts of failures at which it fails.
        self.limits: dict[str | None, str] = {} if is_warning else {None: error_if}
        if is_warning or not ANY_FAILURE.fullmatch(error_if):
            self.limits["warning"] = warn_if

    @property
    def column(self) -> str:
        if not self.own_column:
            raise NotCarried("it has no column")
        return self.own_column

    @property
    def sql(self) -> str:
        return column_sql(self.column)

    def columns(self, *keys: str) -> list[str]:
        return [column_sql(one) for one in scalars(self.given.items(*keys))]

    def operand(self, key: str) -> str | None:
        """A number, or SQL that the macro pastes in."""
        value = self.given.take(key)
        if isinstance(value, list | Mapping):
            raise NotCarried(f"its {key} is not a single value")
        return (
            None
            if value is None
            else str(value)
            if is_number(value) or isinstance(value, str)
            else literal(value)
        )

    def assume_type(self, column: str, datatype: str) -> None:
        """As text, 10 would be less than 9."""
        if not EXPRESSION.search(column) and not self.builder.sampled_type(column):
            field = self.builder.field(column)
            if not field["type"]:
                field["type"] = datatype
                self.builder.field_comments[field["name"]] = "the type is assumed from its tests"

    def assume_ordered(self, *columns: str) -> None:
        """For columns that are compared by size: one's type, else times if a name says so, else numbers."""
        plain = [name for name in columns if not EXPRESSION.search(name)]
        known = (self.builder.field(name)["type"] or self.builder.sampled_type(name) for name in plain)
        are_times = any(meaning_of(name).type.is_temporal for name in plain)
        datatype = next(filter(None, known), "timestamp" if are_times else "double")
        for name in plain:
            self.assume_type(name, str(datatype))

    def require_all_taken(self) -> None:
        if rest := self.given.rest():
            raise NotCarried(f"its {', '.join(rest)} cannot be carried over")
