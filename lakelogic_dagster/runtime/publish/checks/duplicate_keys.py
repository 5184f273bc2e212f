"""The keys that a table would have twice, and the deliveries that brought them."""

from lakelogic_dagster.datatypes import INT64, Schema
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.compile.duplicate_examples import repeated_keys
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN, Labels
from lakelogic_dagster.plan.writes.stored_rows import StoredRows
from lakelogic_dagster.runtime.publish.table_write import TableWrite
from lakelogic_dagster.runtime.report.duplicate_keys import unique_outcome
from lakelogic_dagster.runtime.report.outcomes import DatasetOutcome
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory
from lakelogic_dagster.storage.tables.file_queries import FileQueries


def in_table(
    rule: PlannedDatasetRule,
    surplus: int,
    columns: Schema,
    only_where: str | None,
    write: TableWrite,
    labels: Labels,
    queries: FileQueries,
) -> DatasetOutcome:
    """Only an appended table says which delivery a row is of."""
    if not surplus:
        return unique_outcome(rule, 0)
    schema = {**columns, DELIVERY_COLUMN: INT64}
    table = StoredRows(schema)
    rows = Builder(table.scan, ColumnFactory())
    rows.filter(ops.is_true(table[only_where]) if only_where else ops.TRUE)
    relation = repeated_keys(rows, [table[name] for name in rule.unique], table[DELIVERY_COLUMN])
    examples = queries.fetched(queries.across(relation, write.rows_after, schema))
    names = {number: one.name for number, one in write.ledger.entries.items()}
    is_personal = any(matches(name, [*labels, *write.private]) for name in rule.unique)
    return unique_outcome(
        rule, surplus, examples, is_personal=is_personal, name_of=lambda number: names.get(number, "")
    )
