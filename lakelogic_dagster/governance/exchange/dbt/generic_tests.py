"""dbt's four generic tests and its constraints, as rules."""

from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.dbt.written_test import (
    ANY_FAILURE,
    EXPRESSION,
    WrittenTest,
    column_sql,
    table_named,
)
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried, scalars
from lakelogic_dagster.governance.exchange.foreign_keys import add_reference, refers_to
from lakelogic_dagster.governance.exchange.sql_parts import from_source, is_in, rows_per_key

GENERIC = ("not_null", "unique", "accepted_values", "relationships")


def carry_generic_test(test: WrittenTest, kind: str) -> None:
    given = test.given
    if kind == "relationships" and EXPRESSION.search(test.column):
        raise NotCarried(f"it is on the expression {test.column}, and not on a column")
    values = scalars(given.need("values", "value_set")) if kind == "accepted_values" else []
    parent = (table_named(given.name("to")), given.name("field")) if kind == "relationships" else ("", "")
    test.require_all_taken()
    check = _Check(test.builder, kind, test.column, values, parent, test.origin)
    for severity, fails_if in test.limits.items():
        check.add(fails_if, test.where, {"name": None, "severity": severity, **test.labels})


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
        if not ANY_FAILURE.fullmatch(fails_if) or (kind == "unique" and where) or EXPRESSION.search(column):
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
        column = column_sql(self._column)
        present = f"{column} IS NOT NULL"
        if self._kind == "not_null":
            return from_source(where, f"{column} IS NULL")
        if self._kind == "unique":
            return f"{rows_per_key([column], where, present)} WHERE copies > 1"
        if self._kind == "accepted_values":
            return rows_per_key([column], where, present, f"NOT {is_in(column, self._values)}")
        table, key = self._parent
        return from_source(where, f"NOT ({refers_to(self._builder, [self._column], table, [key])})")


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
        table, keys = table_named(constraint.name("to")), [str(one) for one in constraint.items("to_columns")]
        add_reference(builder, columns, table, keys, origin)
    builder.leave_rest(constraint, origin)
