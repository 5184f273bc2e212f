"""Links, and the rows that external logic returns, as tables that queries can read."""

from collections.abc import Iterable, Iterator

from sqlglot import exp

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.links import Link
from lakelogic_dagster.contract.sections.steps import JoinStep, LookupStep
from lakelogic_dagster.datatypes import FLOAT, NULL
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.flow.flow import Flow, find_column
from lakelogic_dagster.plan.model import ROWS, ColumnOrigin, SideTable
from lakelogic_dagster.plan.rules.rule_set import RuleSet
from lakelogic_dagster.plan.source_shape import FAULT, KnownInput, SourceColumn
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.binder.bind import bind_query, bind_row_expression
from lakelogic_dagster.sql.binder.scope import Environment
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, NamedRelation
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.ir.relations import Scan
from lakelogic_dagster.sql.types.coercion import as_condition
from lakelogic_dagster.sql.types.field_casts import fit


def side_table(flow: Flow, name: str, table: str, seen: KnownInput, assumed: Iterable[str]) -> NamedRelation:
    """`assumed` names the columns that it is taken to have, where its own are not known."""
    values = {one.name: _value(one) for one in seen.shape.columns}
    for column in assumed if seen.is_open else ():
        if not matches(column, values):
            values[column] = ops.null(NULL)
    read = Builder(Scan(ROWS, seen.shape.physical), flow.names)
    inferred = [one for one in seen.shape.columns if one.inferred]
    load = read.select([*values.values(), ops.TRUE, *(one.as_written for one in inferred)])
    columns = dict(zip(values, load.columns, strict=False))
    texts = load.columns[len(values) + 1 :]
    flow.link_texts.update((columns[one.name], text) for one, text in zip(inferred, texts, strict=True))
    malformed = read.select(read.group([], [ops.count_if(ops.not_null(FAULT))]).values())
    flow.side_tables.append(SideTable(name, table, load, malformed))
    return NamedRelation(Scan(table, load.columns), columns)


def _value(source: SourceColumn) -> Expr:
    if source.column.type == FLOAT:
        return ops.when(ops.not_(ops.test("is_nan", source.column)), source.column)
    return fit(source.column, source.inferred) if source.inferred else source.column


def add_link(flow: Flow, link: Link, seen: KnownInput, assumed: Iterable[str]) -> None:
    """The filter sees all its columns, and the query those that are kept."""
    if link.name.lower() in ("source", flow.contract.name.lower(), *map(str.lower, flow.links)):
        raise SqlError(f"the name '{link.name}' is taken, by the batch or by another link. Choose another.")
    own = [*link.columns, *parser.column_names(link.filter or "")]
    table = side_table(flow, link.name, f"link_{len(flow.side_tables)}", seen, [*own, *assumed])
    flow.links[link.name] = table
    for name, column in table.columns.items():
        for form in {column, flow.link_texts.get(column, column)}:
            flow.column_lineage.enter(form, ColumnOrigin(name, link.name), seen.labels)

    def alone(table: NamedRelation) -> Environment:
        return Environment({link.name: table}, flow.stamp.now, flow.names)

    if link.filter:
        rows = Builder(table.relation, flow.names)
        rows.filter(as_condition(bind_row_expression(link.filter, table, alone(table))))
        table = NamedRelation(rows.relation, table.columns)
    if link.columns:
        table = NamedRelation(
            table.relation, {name: table.columns[find_column(name, table.columns)] for name in link.columns}
        )
    flow.links[link.name] = bind_query(_query_of(link), alone(table)) if link.query else table


def _query_of(link: Link) -> str:
    return (link.query or "").replace("{link}", parser.quoted_name(link.name))


def columns_asked_of(link: Link, contract: Contract, rules: RuleSet) -> list[str]:
    """The columns that the contract plainly takes from a link, for checking it without data."""
    if link.query:
        return list(_taken_by(_query_of(link), link.name))
    texts = [*(rule.sql for rule in rules.all), *step_sql(contract, queries=True)]
    asked = [name for sql in texts for name in _taken_by(sql, link.name)]
    for step in (step.settings for step in contract.transformations):
        if isinstance(step, LookupStep | JoinStep) and step.reference.lower() == link.name.lower():
            asked += [step.key, *([step.value] if isinstance(step, LookupStep) else step.fields)]
    return asked


def step_sql(contract: Contract, *, queries: bool) -> list[str]:
    """The SQL of the steps that work on a row, and perhaps of those that are a query."""
    steps = contract.transformations
    on_a_row = [holder.sql for step in steps if (holder := step.filter or step.derive)]
    return [*on_a_row, *(step.sql for step in steps if step.sql and queries)]


def combines_all_columns(sql: str) -> bool:
    try:
        return parser.selects_all(sql) and parser.parse(sql).find(exp.SetOperation) is not None
    except SqlError:
        return False


def _taken_by(sql: str, link: str) -> Iterator[str]:
    try:
        tables = [
            table for table in parser.parse(sql).find_all(exp.Table) if table.name.lower() == link.lower()
        ]
    except SqlError:
        return
    for table in tables:
        if (select := table.parent_select) is None:
            continue
        joins = select.args.get("joins") or []
        yield from (key.name for join in joins for key in join.args.get("using") or [])
        aliases = {item.alias.lower() for item in select.expressions}
        for column in select.find_all(exp.Column):
            is_alone = not joins and not column.table and column.parent_select is select
            is_its_own = column.table.lower() == table.alias_or_name.lower()
            if not column.is_star and (is_its_own or (is_alone and column.name.lower() not in aliases)):
                yield column.name
