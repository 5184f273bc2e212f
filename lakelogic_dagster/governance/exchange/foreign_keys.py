"""Foreign keys of one column or several."""

from collections.abc import Sequence

from lakelogic_dagster.authoring.drafts import sql_name
from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.entries import NotCarried


def add_reference(
    builder: ContractBuilder, columns: Sequence[str], table: str, keys: Sequence[str], origin: str
) -> None:
    if not columns or len(columns) != len(keys):
        raise NotCarried("its two sides do not have the same number of columns")
    if len(columns) == 1 and "foreign_key" not in builder.field(columns[0]):
        builder.field(columns[0])["foreign_key"] = {"contract": table, "column": keys[0]}
    else:
        rule = {"name": f"refers_to_{table}", "sql": refers_to(builder, columns, table, keys)}
        builder.add_rule("row_rules", rule, origin)


def refers_to(
    builder: ContractBuilder,
    columns: Sequence[str],
    table: str,
    keys: Sequence[str],
    among: str | None = None,
) -> str:
    """The condition, for which the table becomes a link. A key that lacks a part passes.

    `among` is a condition on the rows of that table.
    """
    link = {"name": table, "table": table}
    if link not in builder.document.get("links", []):
        builder.append("links", link)
    pairs = [(sql_name(column), sql_name(key)) for column, key in zip(columns, keys, strict=True)]
    equal = " AND ".join(f"parent.{key} = source.{column}" for column, key in pairs)
    parents = f"(SELECT * FROM {sql_name(table)} WHERE {among})" if among else sql_name(table)
    exists = f"EXISTS (SELECT 1 FROM {parents} AS parent WHERE {equal})"
    return " OR ".join([*(f"{column} IS NULL" for column, _ in pairs), exists])
