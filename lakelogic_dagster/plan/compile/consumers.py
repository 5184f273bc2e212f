"""Consumers' contracts, as queries over the good rows as they are published: masked, without deletes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from lakelogic_dagster.contract.consumers import ConsumerContract, UsedField
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.fields import FieldDefinition, Model
from lakelogic_dagster.contract.sections.rules import Quality
from lakelogic_dagster.datatypes import BOOLEAN, NULL
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.plan.compile.dataset_checks import columns_named, summary_query
from lakelogic_dagster.plan.compile.producer_schema import ProducerSchema, generated_types
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.flow.row_checks import as_test
from lakelogic_dagster.plan.model import ROWS, ConsumerCheck, DatasetCheck
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.rules.rule_set import RuleSet, reads_generated, rule_set
from lakelogic_dagster.plan.source_shape import Labels
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.binder.bind import bind_row_expression
from lakelogic_dagster.sql.binder.scope import Environment
from lakelogic_dagster.sql.errors import SqlError, UnknownColumn
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, NamedRelation
from lakelogic_dagster.sql.ir.column_tracing import ColumnTracer
from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Expr
from lakelogic_dagster.sql.ir.relations import Relation, Scan
from lakelogic_dagster.sql.types.to_text import to_text


def consumer_rules(consumer: ConsumerContract, producer: Contract) -> RuleSet:
    """They are read as a producer's are, with the producer's type for a field that names none."""
    types = {field.name: field.type for field in producer.fields}

    def typed(field: UsedField) -> FieldDefinition:
        offered = next((types[name] for name in matches(field.name, types)), "string")
        return FieldDefinition.model_construct(**{**dict(field), "type": field.type or offered})

    same = Contract.model_construct(
        version=producer.version,
        model=Model.model_construct(fields=tuple(map(typed, consumer.fields))),
        quality=Quality.model_construct(**dict(consumer.quality)),
    )
    same._document = consumer._document
    return rule_set(same)


def consumer_checks(flow: Flow, published: Mapping[str, Column], labels: Labels) -> tuple[ConsumerCheck, ...]:
    contract = flow.contract
    if not (consumers := contract.consumers):
        return ()
    has_data = any(one.has_columns for one in flow.shape.inputs)
    # A column that the producer only mentions is assumed to be there, but it is not promised.
    assumed = {name for name in flow.absent if name not in flow.fields} if contract.fields else set()
    columns = {name: column.type for name, column in published.items() if name not in assumed}
    offer = ProducerSchema(
        contract, columns | generated_types(contract), labels, not (contract.fields or has_data)
    )
    return tuple(_Binder(consumer, offer, published, flow).check() for consumer in consumers)


class _Binder:
    """Compiles one consumer's contract against the producer's columns."""

    def __init__(
        self, consumer: ConsumerContract, offer: ProducerSchema, published: Mapping[str, Column], flow: Flow
    ) -> None:
        self._consumer, self._offer, self._producer, self._names = consumer, offer, flow.contract, flow.names
        self._rules = consumer_rules(consumer, flow.contract)
        self._problems = list(offer.shortfalls(consumer))
        texts = [rule.sql for rule in self._rules.all]
        rows = Builder(Scan(ROWS, tuple(published.values())), flow.names)
        source = flow.contract.source
        for name in matches(source.cdc_op_field, published) if source.cdc_op_field else ():
            deletes = ops.is_in(to_text(published[name]), source.cdc_delete_values)
            rows.filter(ops.not_(ops.is_true(deletes)))
        offered = {name: column for name, column in published.items() if name in offer.columns}
        values: dict[str, Expr] = dict(columns_named(texts, offered))
        for name in (name for sql in texts for name in parser.column_names(sql) if offer.is_open):
            if not matches(name, values):
                values[name] = ops.null(NULL)
        self._audited = rows.select([*values.values()] or [ops.TRUE])
        columns = dict(zip(values, self._audited.columns, strict=False))
        self._table = NamedRelation(Scan(ROWS, self._audited.columns), columns)
        tables = {"source": self._table, flow.contract.name: self._table}
        self._environment = Environment(tables, flow.stamp.now, flow.names)

    def check(self) -> ConsumerCheck:
        rows = Builder(self._table.relation, self._names)
        tallies: dict[PlannedRowRule, tuple[Aggregate, Aggregate]] = {}
        for rule in self._rules.rows:
            with self._at(rule):
                if not self._is_filled_by_write(rule):
                    failed = ops.count_if(rows.add(ops.not_(ops.is_true(self._condition(rule)))))
                    chosen = rule.where and ops.count_if(rows.add(ops.is_true(self._test(rule.where))))
                    tallies[rule] = (failed, chosen or ops.COUNT_ROWS)
        by_piece = rows.relation.is_rowwise
        wanted = [one for pair in tallies.values() for one in pair] or [ops.COUNT_ROWS]
        counted = rows.group([], wanted)
        counts = rows.select(counted[one] for one in wanted)
        checks = []
        for whole in self._rules.dataset:
            with self._at(whole):
                if not self._is_kept_unique(whole):
                    self._refuse_generated(whole)
                    query = summary_query(whole, self._environment)
                    checks.append(DatasetCheck(whole, query, self._is_personal(query)))
        consumer = self._consumer
        faults = [consumer.fault(path, message) for path, message in self._problems]
        return ConsumerCheck(
            consumer,
            (*self._rules.faults, *faults),
            self._audited,
            tuple(tallies),
            counts,
            by_piece,
            tuple(checks),
        )

    @contextmanager
    def _at(self, rule: PlannedRowRule | PlannedDatasetRule) -> Iterator[None]:
        try:
            yield
        except UnknownColumn as error:
            if (message := self._offer.lacks(error.name)) not in dict(self._problems).values():
                self._problems.append((rule.path, message))
        except SqlError as error:
            self._problems.append((rule.path, str(error)))

    def _condition(self, rule: PlannedRowRule) -> Expr:
        self._refuse_generated(rule)
        if rule.reference:
            raise SqlError(
                "a consumer's rules see this one table. Put a reference in the producer's contract."
            )
        if rule.phase == "pre":
            raise SqlError("a consumer's rules see the rows as they are published. Remove 'phase'.")
        return self._test(rule.condition)

    def _test(self, sql: str) -> Expr:
        return as_test(bind_row_expression(sql, self._table, self._environment))

    def _refuse_generated(self, rule: PlannedRowRule | PlannedDatasetRule) -> None:
        if reads_generated(rule.sql, self._producer):
            raise SqlError(
                "a consumer's rules are checked before the write, which makes a column that this one reads. "
                "Put it among the producer's dataset rules."
            )

    def _is_filled_by_write(self, rule: PlannedRowRule) -> bool:
        is_presence = rule.field is not None and rule.category == "completeness"
        return is_presence and self._producer.strategy == "scd2" and reads_generated(rule.sql, self._producer)

    def _is_kept_unique(self, rule: PlannedDatasetRule) -> bool:
        """A batch may repeat a key that the merge then publishes once."""
        if rule.path[-1] != "unique" or self._producer.strategy != "merge":
            return False
        unique = self._consumer.quality.dataset_rules[int(rule.path[2])].unique
        names = unique.names if unique else ()
        is_offered = all(matches(name, self._offer.columns) for name in names)
        return is_offered and set(map(squeezed_key, self._producer.business_key)) <= set(
            map(squeezed_key, names)
        )

    def _is_personal(self, query: Relation) -> bool:
        value, labels = query.columns[0], self._offer.labels
        personal = {column for name, column in self._table.columns.items() if "pii" in labels.get(name, {})}
        revealed = ColumnTracer(query).ingredients(value, through_counts=False)
        return value.type != BOOLEAN and not personal.isdisjoint(revealed)
