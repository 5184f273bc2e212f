"""A query over a project's tables and quarantines."""

import datetime
import functools
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.arrow_types import from_arrow
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import TEXT, Schema
from lakelogic_dagster.engines.local import collected
from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.engines.registry import create_engine, engine_named, lacking
from lakelogic_dagster.errors import LakeLogicError, SourceError
from lakelogic_dagster.locations.temp_folders import temporary_root
from lakelogic_dagster.names import matches, suggest
from lakelogic_dagster.operations.field_lineage import TableColumns
from lakelogic_dagster.operations.open_project import OpenProject, Where
from lakelogic_dagster.operations.quarantine.privacy import HIDDEN, discreet_rows
from lakelogic_dagster.plan import quarantine_columns
from lakelogic_dagster.plan.compile.dataset_checks import columns_named
from lakelogic_dagster.plan.loading import ContractLike
from lakelogic_dagster.plan.source_shape import RECORD
from lakelogic_dagster.plan.writes.stored_rows import StoredRows
from lakelogic_dagster.sources.cells.pii_detection import personal_among
from lakelogic_dagster.sources.tables.data_files import without_delivery
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.binder.bind import bind_query
from lakelogic_dagster.sql.binder.from_clause import tie_breakers
from lakelogic_dagster.sql.binder.scope import Environment
from lakelogic_dagster.sql.errors import SqlError, UnknownColumn
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory, NamedRelation
from lakelogic_dagster.sql.ir.column_tracing import ColumnTracer
from lakelogic_dagster.sql.ir.expressions import Column, Expr
from lakelogic_dagster.sql.ir.relations import Relation, Sort
from lakelogic_dagster.storage.tables.file_queries import FileQueries
from lakelogic_dagster.storage.tables.file_rows import FileFeed, FileRows, rows_of_files
from lakelogic_dagster.storage.tables.table import Table

# The quarantine's own columns that hold no part of a record.
_WITHOUT_VALUES = {*quarantine_columns.BOOKKEEPING, *quarantine_columns.RESOLVED} - {
    quarantine_columns.RAW_COLUMN
}

_OWN = {*_WITHOUT_VALUES, *quarantine_columns.FOR_REPLAY, quarantine_columns.RAW_COLUMN}


@dataclass(frozen=True)
class ProjectTable:
    """A contract's good table or quarantine, as it is now."""

    contract: Contract
    table: Table
    is_quarantine: bool
    # Made from a field upstream that was marked as personal after its rows were stored.
    inherited: Collection[str] = ()

    @property
    def schema(self) -> Schema:
        return without_delivery(self.table.schema or {})

    @property
    def personal(self) -> set[str]:
        """The columns that may hold personal values which are not masked."""
        fields, labels = self.contract.fields, self.table.labels
        marked = {name for name, of_column in labels.items() if "pii" in of_column}
        marked.update(name for one in fields if one.is_personal for name in matches(one.name, self.schema))
        marked.update(name for one in self.inherited for name in matches(one, self.schema))
        masked = {name for name, of_column in labels.items() if "masking" in of_column}
        if not self.is_quarantine:
            return marked - masked
        # Bad rows have the source's columns too, under whatever names those had.
        plain = {name for one in fields for name in matches(one.name, self.schema)} - marked
        has_personal = marked or any(one.is_personal for one in fields)
        return set(self.schema) - plain - _WITHOUT_VALUES if has_personal else set()

    def files(self, *, show_personal: bool) -> list[FileRows]:
        files = rows_of_files(self.table, self.table.data_files)
        if show_personal or not self.is_quarantine:
            return files
        marked = [*self.inherited, *(name for name, labels in self.table.labels.items() if "pii" in labels)]
        marked += [one.name for one in self.contract.fields if one.is_personal]
        edit = functools.partial(_without_suspects, self.contract, marked, {*self.personal, *_OWN})
        return [replace(one, edits=(edit,)) for one in files]


def _without_suspects(
    contract: Contract, personal: Collection[str], left: Collection[str], rows: pa.Table
) -> pa.Table:
    """Bad rows without the cells that `quarantine list` hides, so that no expression can show them."""
    if not (names := [name for name in rows.column_names if name not in left]):
        return rows
    given = zip(
        rows.select(names).to_pylist(), rows[quarantine_columns.ERRORS_COLUMN].to_pylist(), strict=True
    )
    shown = discreet_rows(contract, list(given), personal)
    for name in names:
        is_hidden = pa.array([row[name] == HIDDEN for row in shown], pa.bool_())
        blank = pa.scalar(HIDDEN if from_arrow(rows[name].type) == TEXT else None, rows[name].type)
        rows = rows.set_column(rows.column_names.index(name), name, pc.if_else(is_hidden, blank, rows[name]))
    return rows


def _newly_personal(project: OpenProject, contract: Contract) -> set[str]:
    """A table's labels follow its upstream's only when rows are loaded."""
    found: set[str] = set()
    for name in set(contract.tables_read.values()) & set(project.project.contracts):
        producer = project.project.contracts[name]
        labels = project.targets(producer).good.open().labels
        marked = (one.name for one in producer.fields if one.is_personal and one.name not in labels)
        if upstream := [*marked, *_newly_personal(project, producer)]:
            columns = TableColumns.of(contract, project)
            found.update(
                column
                for column in columns.schema
                for origin in columns.made_from(column)
                if columns.table_of(origin) == name and matches(origin.column, upstream)
            )
    return found


@dataclass(frozen=True)
class QueryResult:
    rows: pa.Table
    # The columns in which values were replaced by `[hidden]`.
    hidden: tuple[str, ...]


def project_tables(project: OpenProject) -> dict[str, ProjectTable]:
    """Those that exist, by name."""
    tables = {name: _opened(project, *place) for name, place in _places(project).items()}
    return {name: one for name, one in tables.items() if one.table.schema is not None}


def query_project(
    contracts: "ContractLike | OpenProject", sql: str, *, show_personal: bool = False, **where: Unpack[Where]
) -> QueryResult:
    """Run a query in contract SQL over the project's tables and quarantines, by their names.

    A column that is made from a personal one is hidden, unless `show_personal` is set. It may be counted.
    """
    project, names = OpenProject.of(contracts, where), ColumnFactory()
    places, tables = _places(project), dict[str, ProjectTable]()
    for name in (name for name in places if name.lower() in map(str.lower, parser.table_names(sql))):
        tables[name] = _opened(project, *places[name])
        tables[name] = replace(tables[name], inherited=_newly_personal(project, places[name][0]))
        if tables[name].table.schema is None:
            raise SourceError(
                f"there is no table '{name}' yet. Run {places[name][0].name} with --materialize."
            )
    whole = {name: _named(one.schema, f"table{at}", names) for at, (name, one) in enumerate(tables.items())}
    unread = dict.fromkeys(places, _named({}, "unread", names))
    # All columns are there to be suggested, and only those that the query names are read.
    _bound(sql, unread | whole, names)
    schemas = {
        name: {column: one.type for column, one in columns_named([sql], table.columns).items()}
        for name, table in whole.items()
    }
    for name in (name for name, one in tables.items() if one.is_quarantine and not show_personal):
        schemas[name][quarantine_columns.ERRORS_COLUMN] = tables[name].schema[
            quarantine_columns.ERRORS_COLUMN
        ]
    read = {name: _named(schemas[name], f"table{at}", names) for at, name in enumerate(tables)}
    result = _bound(sql, unread | read, names)

    def made_from(wanted: Mapping[str, set[str]]) -> list[str]:
        columns = {
            one for name in tables for column, one in read[name].columns.items() if column in wanted[name]
        }
        tracer = ColumnTracer(result.relation)
        return [
            name
            for name, value in result.columns.items()
            if not (show_personal or columns.isdisjoint(tracer.ingredients(value, through_counts=False)))
        ]

    hidden = made_from({name: one.personal for name, one in tables.items()})
    relation = _shown(result, hidden, names)
    engine = create_engine(engine_named(where.get("engine") or "duckdb"))
    schema = {name: column.type for name, column in zip(result.columns, relation.columns, strict=True)}
    feeds = {
        f"table{at}": FileFeed(one.files(show_personal=show_personal), schemas[name])
        for at, (name, one) in enumerate(tables.items())
    }
    rows = _computed(relation, schema, feeds, engine)
    # In a bad row, a personal value may have slipped into any cell.
    suspect = made_from(
        {name: set(one.schema) if one.is_quarantine else set() for name, one in tables.items()}
    )
    for name in (name for name in suspect if name not in hidden):
        if HIDDEN in str(rows[name].to_pylist()):
            hidden.append(name)
        # The quarantine's own columns may quote a value too.
        if schema[name] != TEXT:
            continue
        if found := personal_among(set(pc.unique(rows[name].drop_null()).to_pylist())):
            cells = pc.if_else(pc.is_in(rows[name], pa.array(found, rows[name].type)), HIDDEN, rows[name])
            rows = rows.set_column(rows.column_names.index(name), name, cells)
            hidden.append(name)
    return QueryResult(rows, tuple(dict.fromkeys(hidden)))


def _places(project: OpenProject) -> dict[str, tuple[Contract, bool]]:
    contracts = project.project.contracts.values()
    quarantines = {f"{one.name}_quarantine": (one, True) for one in contracts}
    return dict(sorted((quarantines | {one.name: (one, False) for one in contracts}).items()))


def _opened(project: OpenProject, contract: Contract, is_quarantine: bool) -> ProjectTable:
    targets = project.targets(contract)
    return ProjectTable(
        contract, (targets.quarantine if is_quarantine else targets.good).open(), is_quarantine
    )


def _named(schema: Schema, scanned_as: str, names: ColumnFactory) -> NamedRelation:
    stored = StoredRows(schema, scanned_as)
    return NamedRelation(stored.scan, stored.columns, {RECORD.name: RECORD}, (RECORD.name,)).renamed(names)


def _bound(sql: str, tables: Mapping[str, NamedRelation], names: ColumnFactory) -> NamedRelation:
    now = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
    try:
        if not parser.is_query(sql):
            raise SqlError("it can only read. Write a SELECT, or leave the query out to list the tables.")
        return bind_query(sql, Environment(tables, now, names))
    except UnknownColumn as error:
        raise LakeLogicError(
            f"the query: unknown column '{error.name}'.{suggest(error.name, error.known, listed=30)}"
        ) from None
    except SqlError as error:
        raise LakeLogicError(f"the query: {error}") from None


def _shown(result: NamedRelation, hidden: list[str], names: ColumnFactory) -> Relation:
    """In one order on every engine, whether the query asks for one or not."""

    def shown(name: str, value: Column) -> Expr:
        return ops.when(ops.not_null(value), HIDDEN) if name in hidden else value

    rows = Builder(Sort(result.relation, tie_breakers(result)), names)
    return rows.select(shown(*pair) for pair in result.columns.items())


def _computed(relation: Relation, schema: Schema, feeds: Mapping[str, FileFeed], engine: Engine) -> pa.Table:
    if missing := lacking(engine.name, relation):
        raise LakeLogicError(f"{engine.name} cannot compute {', '.join(missing)}. Use another engine.")
    with tempfile.TemporaryDirectory(dir=temporary_root()) as scratch:
        queries = FileQueries(engine, Path(scratch))
        try:
            stores = {name: queries.held(engine.read(feeds[name])) for name in relation.tables}
            return collected(engine.export(list(engine.run_across(relation, stores)), schema))
        except engine.errors as error:
            # An engine may quote the value that it failed on.
            raise LakeLogicError(
                f"the query failed on {engine.name}: {type(error).__name__}. Check memory and disk."
            ) from None
