"""dbt's four generic tests and its constraints, as rules."""

import re
from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.authoring.drafts import sql_name
from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried, scalars
from lakelogic_dagster.governance.exchange.foreign_keys import add_reference, refers_to
from lakelogic_dagster.governance.exchange.sql_parts import from_source, is_in, rows_per_key

_GENERIC = ("not_null", "unique", "accepted_values", "relationships")
_EXPRESSION = re.compile(r"\w\(|^\(|\|\||'")
_ANY_FAILURE = re.compile(r"(?:!=|<>|>)\s*0|>=\s*1")
_REFERENCE = re.compile(
    r"""(?:ref|source)\(\s*(?:['"][^'"]+['"]\s*,\s*)?['"]([^'"]+)['"]\s*(?:,\s*\w+\s*=.*)?\)"""
)
# They say what dbt does with a result, and change none.
_OF_THE_RUN = ("store_failures", "store_failures_as", "tags", "meta", "schema", "database", "alias", "quote")


def name_of_test(test: object) -> str:
    if isinstance(test, Mapping):
        return str(test.get("test_name") or next(iter(test), "a test"))
    return str(test)


def carry_test(builder: ContractBuilder, test: Any, column: str | None, origin: str) -> None:
    kind = name_of_test(test)
    if kind not in _GENERIC:
        raise NotCarried("it is a macro, which only dbt can run")
    outer = Entries(test if isinstance(test, Mapping) else None)
    outer.drop("test_name")
    inner = Entries(outer.take(kind))
    parts = [
        outer.section("arguments"),
        outer.section("config"),
        inner.section("arguments"),
        inner.section("config"),
    ]
    given = Entries({key: value for part in (outer, inner, *parts) for key, value in part.rest().items()})
    if "{{" in str([given.peek(key) for key in ("values", "where", "severity", "enabled", "column_name")]):
        raise NotCarried("it has Jinja, which only dbt can render")
    if not given.flag("enabled", default=True):
        raise NotCarried("it is disabled")
    column = given.text("column_name") or column
    if not column:
        raise NotCarried("it has no column")
    if kind == "relationships" and _EXPRESSION.search(column):
        raise NotCarried(f"it is on the expression {column}, and not on a column")
    given.drop(*_OF_THE_RUN)
    is_warning = (given.text("severity") or "error").lower() == "warn"
    labels = {
        "name": given.text("name"),
        "severity": "warning" if is_warning else None,
        "description": given.text("description"),
    }
    where, limits = given.text("where"), {key: given.text(key) or "!=0" for key in ("error_if", "warn_if")}
    values = scalars(given.need("values")) if kind == "accepted_values" else []
    parent = (_table(given.name("to")), given.name("field")) if kind == "relationships" else ("", "")
    if rest := given.rest():
        raise NotCarried(f"its {', '.join(rest)} cannot be carried over")
    check = _Check(builder, kind, column, values, parent, origin)
    if is_warning or _ANY_FAILURE.fullmatch(limits["error_if"]):
        check.add(limits["warn_if" if is_warning else "error_if"], where, labels)
    else:
        check.add(limits["error_if"], where, labels)
        check.add(limits["warn_if"], where, {**labels, "severity": "warning"})


class _Check:
    def __init__(
        self,
        builder: ContractBuilder,
        kind: str,
        column: str,
        values: list[Any],
        parent: tuple[str, str],
        origin: str,
    ) -> None:
        self._builder, self._kind, self._column, self._origin = builder, kind, column, origin
        self._values, self._parent = values, parent

    def add(self, fails_if: str, where: str | None, labels: Mapping[str, Any]) -> None:
        builder, kind, column = self._builder, self._kind, self._column
        labels = {key: value for key, value in labels.items() if value}
        reference = {"contract": self._parent[0], "column": self._parent[1]}
        forms: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
            "not_null": ({"not_null": column}, {"required": True}),
            "unique": ({"unique": column}, {}),
            "accepted_values": ({kind: {"field": column, "values": self._values}}, {kind: self._values}),
            "relationships": (
                {"referential_integrity": {"field": column, **reference}},
                {"foreign_key": reference},
            ),
        }
        shorthand, constraint = forms[kind]
        if not _ANY_FAILURE.fullmatch(fails_if) or (kind == "unique" and where) or _EXPRESSION.search(column):
            sql = f"SELECT NOT (count(*) {fails_if}) {self._failures(where)}"
            builder.add_rule(
                "dataset_rules", {"name": f"{column}_{kind}", "sql": sql, **labels}, self._origin
            )
        elif kind == "unique":
            builder.add_rule("dataset_rules", shorthand | labels, self._origin)
        elif labels or where or constraint.keys() & builder.field(column).keys():
            builder.add_rule("row_rules", {**shorthand, "where": where, **labels}, self._origin)
        else:
            builder.field(column).update(constraint)
        # As text, TRUE and True would not be among the values.
        if self._values and all(isinstance(one, bool) for one in self._values) and column in builder.fields:
            builder.field(column)["type"] = builder.field(column)["type"] or "boolean"

    def _failures(self, where: str | None) -> str:
        """The rows that dbt counts: for `unique` and `accepted_values`, one for each value."""
        column = f"({self._column})" if _EXPRESSION.search(self._column) else sql_name(self._column)
        present = f"{column} IS NOT NULL"
        if self._kind == "not_null":
            return from_source(where, f"{column} IS NULL")
        if self._kind == "unique":
            return f"{rows_per_key([column], where, present)} WHERE copies > 1"
        if self._kind == "accepted_values":
            return rows_per_key([column], where, present, f"NOT {is_in(column, self._values)}")
        table, key = self._parent
        return from_source(where, f"NOT ({refers_to(self._builder, [self._column], table, [key])})")


def _table(reference: str) -> str:
    if not (found := _REFERENCE.search(reference)):
        raise NotCarried(f"'{reference}' is neither ref() nor source()")
    return found[1]


def carry_constraint(builder: ContractBuilder, constraint: Entries, column: str | None, origin: str) -> None:
    kind, name = constraint.name("type"), constraint.text("name")
    columns = [column] if column else [str(one) for one in constraint.items("columns")]
    constraint.drop("warn_unenforced", "warn_unsupported")
    if kind == "check":
        # In a database, a check that gives NULL passes.
        sql = f"({constraint.name('expression')}) IS NOT FALSE"
        builder.add_rule("row_rules", {"name": name or f"{column or 'row'}_check", "sql": sql}, origin)
    elif not columns or kind not in ("not_null", "primary_key", "unique", "foreign_key"):
        raise NotCarried("no rule here checks this")
    elif kind == "not_null":
        for one in columns:
            builder.field(one)["required"] = True
    elif kind == "primary_key":
        builder.put("primary_key", columns)
    elif kind == "unique":
        builder.add_rule("dataset_rules", {"unique": columns, "name": name}, origin)
    else:
        table, keys = _table(constraint.name("to")), [str(one) for one in constraint.items("to_columns")]
        add_reference(builder, columns, table, keys, origin)
    builder.leave_rest(constraint, origin)
