"""Dataset rules as queries over the few columns of the good rows that they read."""

from collections.abc import Iterable, Mapping, Sequence

from lakelogic_dagster.datatypes import BOOLEAN, NULL, TEXT
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.columns.rejected_rows import source_name
from lakelogic_dagster.plan.compile.duplicate_examples import repeated_keys
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.flow.stages import FinishedStage
from lakelogic_dagster.plan.model import ROWS
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.binder.bind import bind_summary
from lakelogic_dagster.sql.binder.scope import Environment
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, NamedRelation
from lakelogic_dagster.sql.ir.column_tracing import ColumnTracer
from lakelogic_dagster.sql.ir.expressions import Column
from lakelogic_dagster.sql.ir.relations import Project, Relation, Scan, Sort
from lakelogic_dagster.sql.types.coercion import as_condition, as_number


def columns_named(texts: Sequence[str], columns: Mapping[str, Column]) -> dict[str, Column]:
    """Those that any of this SQL may read."""
    wanted = {found for sql in texts for name in parser.column_names(sql) for found in matches(name, columns)}
    everything = any(map(parser.selects_all, texts))
    return {name: column for name, column in columns.items() if everything or name in wanted}


def audited_rows(
    rules: Iterable[PlannedDatasetRule], stage: FinishedStage, flow: Flow
) -> tuple[Relation, NamedRelation]:
    """The query that sets those columns aside, and the table that the rules see."""
    columns = columns_named([rule.sql for rule in rules], stage.columns)
    carried = {name: stage.carried[name] for name in stage.position}
    rows = stage.passing(flow.names)
    kept = rows.keep([*columns.values(), *carried.values()] or [rows.add(ops.TRUE)])
    return kept, NamedRelation(Scan(ROWS, kept.columns), columns, carried, tuple(carried))


def examples_query(
    rule: PlannedDatasetRule, audited: Relation, stage: FinishedStage, flow: Flow
) -> Relation | None:
    """For a `unique` rule, to be run if it fails."""
    key = [stage.columns[found] for name in rule.unique for found in matches(name, stage.columns)[:1]]
    if not key:
        return None
    rows = Builder(Scan(ROWS, audited.columns), flow.names)
    return repeated_keys(rows, key, source_name(stage, flow.shape))


def dataset_query(rule: PlannedDatasetRule, good: NamedRelation, flow: Flow) -> Project:
    query = summary_query(rule, flow.environment(good))
    if rule.anomaly:
        revealed = set(ColumnTracer(query).ingredients(query.columns[0], through_counts=False))
        for field in flow.contract.fields:
            if field.is_personal and good.columns.get(field.name) in revealed:
                raise SqlError(
                    f"its figure is kept and shown, so it cannot be made from '{field.name}', which is "
                    "personal. It may count that field's values."
                )
    return query


def summary_query(rule: PlannedDatasetRule, environment: Environment) -> Project:
    result = bind_summary(rule.sql, environment)
    value, *others = result.columns.values()
    if others and not rule.counts_failures:
        raise SqlError(f"a dataset rule's query gives one column, not {len(result.columns)}.")
    if rule.anomaly and not (value.type.is_number or value.type in (NULL, TEXT)):
        raise SqlError(f"an anomaly rule follows a number, and this is of type {value.type}.")
    if not rule.gives_number and value.type not in (BOOLEAN, NULL):
        raise SqlError(
            f"the query gives a value of type {value.type}, and nothing says when that fails. Compare it in "
            "the SQL, or add must_be_between, must_be_less_than or must_be_greater_than."
        )
    if rule.bounds and value.type == BOOLEAN:
        raise SqlError("the query gives true or false, so it takes no must_be_* key. Remove that.")
    # Two rows are enough to tell that there is more than one.
    rows = Builder(Sort(result.relation, (), limit=2), environment.names)
    return rows.select([as_number(value) if rule.gives_number else as_condition(value), *others])
