"""Dataset rules as queries over the few columns of the good rows that they read."""

from collections.abc import Iterable, Mapping, Sequence

from lakelogic_dagster.datatypes import BOOLEAN, NULL
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.dataset_rules import DatasetRule
from lakelogic_dagster.plan.flow import Flow
from lakelogic_dagster.plan.model import ROWS
from lakelogic_dagster.plan.repeated_keys import repeated_keys
from lakelogic_dagster.plan.set_aside import source_name
from lakelogic_dagster.plan.stages import Judged
from lakelogic_dagster.sql import ops, syntax
from lakelogic_dagster.sql.binding import bind_summary
from lakelogic_dagster.sql.builder import Builder, Table
from lakelogic_dagster.sql.coercion import as_condition, as_number
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.expressions import Column
from lakelogic_dagster.sql.relations import Project, Relation, Scan, Sort
from lakelogic_dagster.sql.scope import Environment


def columns_named(texts: Sequence[str], columns: Mapping[str, Column]) -> dict[str, Column]:
    """Those that any of this SQL may read."""
    wanted = {found for sql in texts for name in syntax.column_names(sql) for found in matches(name, columns)}
    everything = any(map(syntax.selects_all, texts))
    return {name: column for name, column in columns.items() if everything or name in wanted}


def audited_rows(rules: Iterable[DatasetRule], stage: Judged, flow: Flow) -> tuple[Relation, Table]:
    """The query that sets those columns aside, and the table that the rules see."""
    columns = columns_named([rule.sql for rule in rules], stage.columns)
    carried = {name: stage.carried[name] for name in stage.position}
    rows = stage.passing(flow.names)
    kept = rows.keep([*columns.values(), *carried.values()] or [rows.add(ops.TRUE)])
    return kept, Table(Scan(ROWS, kept.columns), columns, carried, tuple(carried))


def examples_query(rule: DatasetRule, audited: Relation, stage: Judged, flow: Flow) -> Relation | None:
    """For a `unique` rule, to be run if it fails."""
    key = [stage.columns[found] for name in rule.unique for found in matches(name, stage.columns)[:1]]
    if not key:
        return None
    rows = Builder(Scan(ROWS, audited.columns), flow.names)
    return repeated_keys(rows, key, source_name(stage, flow.shape))


def dataset_query(rule: DatasetRule, good: Table, flow: Flow) -> Project:
    return summary_query(rule, flow.environment(good))


def summary_query(rule: DatasetRule, environment: Environment) -> Project:
    result = bind_summary(rule.sql, environment)
    value, *others = result.columns.values()
    if others and not rule.counts_failures:
        raise SqlError(f"a dataset rule's query gives one column, not {len(result.columns)}.")
    if not rule.bounds and value.type not in (BOOLEAN, NULL):
        raise SqlError(
            f"the query gives a value of type {value.type}, and nothing says when that fails. Compare it in "
            "the SQL, or add must_be_between, must_be_less_than or must_be_greater_than."
        )
    if rule.bounds and value.type == BOOLEAN:
        raise SqlError("the query gives true or false, so it takes no must_be_* key. Remove that.")
    # Two rows are enough to tell that there is more than one.
    rows = Builder(Sort(result.relation, (), limit=2), environment.names)
    return rows.select([as_number(value) if rule.bounds else as_condition(value), *others])
