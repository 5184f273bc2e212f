"""A compiled plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from lakelogic_dagster.contract.consumers import ConsumerContract
from lakelogic_dagster.datatypes import DataType, Schema
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.source_shape import Labels
from lakelogic_dagster.sql.ir.expressions import Column, Expr
from lakelogic_dagster.sql.ir.relations import Relation

# The name under which a query reads the rows that it is given.
ROWS = "rows"
# The name under which it reads what the contract's external logic returned.
RETURNED = "returned"


@dataclass(frozen=True)
class Tally:
    """One thing that a stage counts: the rows that fail it, and those that it could not judge."""

    name: str
    # None for a check of the schema: a cast, a malformed record, unknown columns.
    rule: PlannedRowRule | None = None


@dataclass(frozen=True)
class RowCountChange:
    """What a stage does to the number of rows, and the steps that it computes."""

    # The one step that may change the number.
    step: str | None = None
    # Whether the query itself may, by a net change. Removed rows are flagged, and counted apart.
    reshapes: bool = False
    # Steps that only change columns, before that one and after it.
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    # Whether bad rows leave at its end. Until then they travel on, collecting reasons.
    splits: bool = False


@dataclass(frozen=True)
class Stage:
    """A part of a plan. `query` is evaluated once, and the other relations read its result."""

    row_count: RowCountChange
    query: Relation
    # One row: rows; those removed, quarantined and failing the schema; then failed and skipped per tally.
    counts: Relation
    tallies: tuple[Tally, ...]
    quarantine: Relation | None
    removed: Relation | None
    # The input of the next stage, or the good rows.
    passed: Relation
    # In the query's result: whether a row fails each tally, whether it is removed, and its record number.
    failed: tuple[Expr, ...]
    is_removed: Expr
    record: Column | None
    # By name, what else a load stages.
    side_outputs: Mapping[str, Relation]


@dataclass(frozen=True)
class SideTable:
    """A table that queries read beside the batch."""

    # What the contract calls it, and what queries do.
    name: str
    table: str
    # From a piece as it was read, to a piece of the table.
    load: Relation
    count_malformed: Relation


@dataclass(frozen=True)
class Precondition:
    """A count over side tables that must be 0."""

    count: Relation
    # With `{count}` in it.
    message: str


@dataclass(frozen=True)
class ExternalLogicInput:
    """What the contract's external logic is given."""

    # How many stages come before it. The last of those passes on rows of this schema.
    stages: int
    schema: Schema
    links: Mapping[str, tuple[Relation, Schema]]


@dataclass(frozen=True)
class DatasetCheck:
    """A dataset rule, compiled."""

    rule: PlannedDatasetRule
    # The value, then perhaps a count of failing rows.
    query: Relation
    value_is_personal: bool
    # For a `unique` rule: some of the keys that repeat.
    examples: Relation | None = None


@dataclass(frozen=True)
class ConsumerCheck:
    """One consumer's contract, over the good rows as they are published."""

    consumer: ConsumerContract
    # What the rows' columns do not offer it. Found at load where they are declared, else by a run.
    faults: tuple[Fault, ...]
    # What its rules need of a piece of the good rows. The queries below read that.
    audited: Relation
    rules: tuple[PlannedRowRule, ...]
    # One row: for each of `rules`, the rows that fail it and those that it judges.
    counts: Relation
    # Whether the counts of each piece can be added up, so that no row has to be kept for them.
    counts_by_piece: bool
    dataset_checks: tuple[DatasetCheck, ...]

    @property
    def load_faults(self) -> list[Fault]:
        """The faults as someone who changed the producer needs them: with who objects, and whom to ask."""
        whose = f" The consumer {self.consumer.name} depends on this.{self.consumer.advice}"
        return [replace(fault, message=fault.message + whose) for fault in self.faults]


@dataclass(frozen=True)
class AbsentField:
    """A declared field that the rows do not have."""

    name: str
    required: bool
    nearest: str | None
    # The inputs that lack it. Empty when a step did not put it out.
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class ColumnOrigin:
    """A column of the source, or of the link of that name."""

    column: str
    link: str | None = None


@dataclass(frozen=True)
class Plan:
    """A contract compiled for one batch: every query of a run, and the schemas of what comes out."""

    stages: tuple[Stage, ...]
    side_tables: tuple[SideTable, ...]
    preconditions: tuple[Precondition, ...]
    handoff: ExternalLogicInput | None
    good_schema: Schema
    quarantine_schema: Schema
    removed_schema: Schema
    # What the dataset rules need of the good rows, from the last stage's result.
    audited: Relation | None
    dataset_checks: tuple[DatasetCheck, ...]
    # What each good column is made from.
    lineage: dict[str, tuple[ColumnOrigin, ...]]
    # Of those, the ones whose values a good column has in full. It is worked out when asked.
    held_whole: Callable[[str], tuple[ColumnOrigin, ...]]
    labels: Labels
    # Whether any column is personal, even one that is not published.
    has_personal_data: bool
    # In lower case, the columns that may hold personal data in a row that was set aside.
    personal_columns: frozenset[str]
    needs_secret: bool
    absent: tuple[AbsentField, ...]
    unknown_columns: tuple[str, ...]
    # The source's columns, each with the type that it is cast to as it stands, if it is.
    source_types: dict[str, DataType | None]
    consumer_checks: tuple[ConsumerCheck, ...] = ()
    # The columns that follow those of a good row, and of a quarantined one, when a load stages it.
    good_tracking: Schema = field(default_factory=dict)
    quarantine_tracking: Schema = field(default_factory=dict)
    side_schemas: Mapping[str, Schema] = field(default_factory=dict)
    # Whether what becomes of a record depends on the others, deduplication aside.
    combines_rows: bool = False
    # Whether the key is published as it is, though it is personal.
    has_personal_key: bool = False

    @property
    def relations(self) -> list[Relation]:
        """Those that hold what the contract's author wrote."""
        checks = [
            *self.dataset_checks,
            *(one for each in self.consumer_checks for one in each.dataset_checks),
        ]
        counts = (check.counts for check in self.consumer_checks)
        return [*(stage.query for stage in self.stages), *(check.query for check in checks), *counts]
