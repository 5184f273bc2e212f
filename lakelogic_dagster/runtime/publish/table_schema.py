"""The columns that a table has once a batch is written to it."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import INT64, NULL, DataType, Schema
from lakelogic_dagster.errors import ContractError, StorageError
from lakelogic_dagster.locations import LocalLocation, Location
from lakelogic_dagster.names import matches, squeezed_key, suggest
from lakelogic_dagster.plan.checks.strategies import PARTITION_KINDS, personal_partitions, unfit_defaults
from lakelogic_dagster.plan.fingerprint import fingerprint
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN, Labels
from lakelogic_dagster.plan.writes import change_log_columns, merge, scd2, stored_rows
from lakelogic_dagster.sources.tables.data_files import without_delivery
from lakelogic_dagster.storage.commit.scope import TableScope
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.ledger import change_log
from lakelogic_dagster.storage.tables import parquet, schema_evolution
from lakelogic_dagster.storage.tables.narrowest_types import shown_types


def earlier_columns(contract: Contract, scope: TableScope) -> frozenset[str] | None:
    """Those that the source has had. Where the ledger does not say, the table may."""
    recorded = scope.ledger.facts.source_columns
    if recorded or scope.rebuilds or not scope.table.files:
        return frozenset(recorded)
    if contract.schema_policy.unknown_fields != "allow":
        return None
    made = [field.name for field in contract.fields if contract.has_steps]
    return frozenset(squeezed_key(name) for name in scope.table.schema or () if not matches(name, made))


def is_foreign(scope: TableScope) -> bool:
    """Whether another tool made the table."""
    is_first = scope.table.schema is not None and not scope.stored.chain and scope.stored.format > 1
    return not scope.rebuilds and (is_first or scope.ledger.facts.is_foreign)


def _at_best(datatype: DataType) -> DataType:
    """What the values of a batch may show, before they are read."""
    members = tuple((name, _at_best(member)) for name, member in datatype.members)
    return dt.INT54 if datatype == INT64 else dataclasses.replace(datatype, members=members)


class TableSchema:
    """Works out a table's columns after a batch is written to it."""

    def __init__(self, contract: Contract, scope: TableScope, *, replaces_all: bool) -> None:
        self._contract, self._scope, self._table = contract, scope, scope.table
        self.overwrites = replaces_all and scope.is_whole

    @property
    def current(self) -> Schema | None:
        """As users see it."""
        schema = self._table.schema and without_delivery(self._table.schema)
        if schema is None or self._scope.restored_to is None:
            return schema
        # The log has the columns that the restore took back.
        with writing(self._table.path):
            for file in (one for one in self._scope.ledger.log_files.values() if one.kind == "rows"):
                logged = parquet.schema_at(change_log.rows_of(self._table.target, file).place)
                schema = schema_evolution.accommodate(
                    schema, {k: v for k, v in logged.items() if k not in change_log_columns.LOGGED}
                )
        return schema

    @property
    def binding(self) -> Schema | None:
        """The table's columns, unless the batch is free to bring its own."""
        is_free = self.overwrites and self._contract.schema_policy.evolution == "overwrite"
        has_rows = self._table.files or self._scope.ledger.log_files
        return self.current if has_rows and not (is_free or self._scope.rebuilds) else None

    def evolve(
        self, good: Schema, labels: Labels, staged: Sequence[Path] = ()
    ) -> schema_evolution.EvolvedSchema:
        table, contract = self._table, self._contract

        # Even an empty table has fixed the spelling of its partition columns.
        is_fixed = table.schema is not None and not self._scope.rebuilds
        fixed = {name.lower(): name for name in table.partition_by if is_fixed}
        held_as, columns = table.target.held_as, self._with_generated(good)
        batch = {fixed.get(name.lower(), name): held_as(datatype) for name, datatype in columns.items()}
        declared = {field.name: field.datatype for field in contract.fields} | self._with_generated({})
        outcome = schema_evolution.evolve(
            self.binding,
            batch,
            contract.schema_policy.evolution,
            declared={name: held_as(datatype) for name, datatype in declared.items()},
            required=contract.required_fields,
            overwrites=self.overwrites,
            shown=functools.partial(self._shown, staged),
            is_loose=self._is_loose,
        )
        # A key in two forms would be two keys.
        keys = [*(contract.business_key if contract.is_keyed else ()), *table.partition_by]
        remasked = [words for name, words in self.remasked(batch, labels).items() if matches(name, keys)]
        return schema_evolution.EvolvedSchema(outcome.schema, (*outcome.forbidden, *remasked))

    def _is_loose(self) -> bool:
        """Not in a table that another tool made, or where it is an edited step that changes a type."""
        ledger, contract = self._scope.ledger, self._contract
        if is_foreign(self._scope):
            return False
        marks = {one.fingerprint for one in ledger.in_force} - {None} if contract.has_steps else ()
        return self.overwrites or not marks or marks == {fingerprint(contract)}

    def _shown(
        self, staged: Sequence[Path], column: str, old: DataType, new: DataType
    ) -> tuple[DataType, DataType]:
        """Each side is read only until it shows all that its type could hold."""

        def of(files: Iterable[Location], own: DataType, other: DataType) -> DataType:
            found, widest = NULL, dt.holding_both(own, other)
            for datatype in shown_types(files, column):
                if (found := dt.holding_both(found, datatype)) == own or (
                    found != NULL and dt.holding_both(found, other) == widest != other
                ):
                    break
            return found

        table = self._table
        logged = (one for one in self._scope.ledger.log_files.values() if one.kind == "rows")
        stored = [
            *map(table.file, table.files),
            *(change_log.rows_of(table.target, one).place for one in logged),
        ]
        with writing(table.path):
            # A partition column's values need not be in the files.
            held = (
                old
                if matches(column, table.partition_by)
                else of(() if self.overwrites else stored, old, new)
            )
            return held, of(map(LocalLocation, staged), new, held) if staged else _at_best(new)

    def respelled(self, schema: Schema) -> list[str]:
        """The columns whose stored values would not be as one run gives them, in a table of this schema."""
        old = {} if self.overwrites else self.binding or {}
        return [name for name in old if name in schema and schema_evolution.respells(old[name], schema[name])]

    def remasked(self, batch: Schema, labels: Labels) -> dict[str, str]:
        if self.overwrites or not self._table.files:
            return {}
        return schema_evolution.remasked(self._table.schema or {}, self._table.labels, batch, labels)

    def _with_generated(self, good: Schema) -> Schema:
        contract, columns = self._contract, dict(good)
        unseen = dict.fromkeys(contract.materialization.partition_by, NULL)
        generated = (scd2 if contract.strategy == "scd2" else merge).generated(contract)
        for written, datatype in {**unseen, **generated}.items():
            if columns.get(name := stored_rows.spelled(written, columns), NULL) == NULL:
                columns[name] = datatype
        return columns

    def as_stored(self, schema: Schema) -> Schema:
        """An appended table has each row's delivery too, which keeps its place among the columns."""
        if self._contract.strategy != "append" or not schema:
            return schema
        held = [] if self.binding is None else list(self._table.schema or {})
        at = held.index(DELIVERY_COLUMN) if DELIVERY_COLUMN in held else len(schema)
        columns = list(schema.items())
        return dict([*columns[:at], (DELIVERY_COLUMN, INT64), *columns[at:]])

    def check(self, good: Schema, labels: Labels, schema: Schema) -> None:
        """That the good rows have what a keyed or partitioned write needs."""
        contract, how = self._contract, self._contract.materialization
        named = {
            ("materialization", "partition_by"): contract.without_generated(how.partition_by),
            ("materialization", "scd2", "track_columns"): how.scd2.track_columns,
            ("primary_key",): contract.business_key if contract.is_keyed else (),
            ("source",): (*contract.change_position, contract.source.cdc_op_field)
            if contract.is_keyed
            else (),
        }
        faults = [
            contract.fault(path, f"the write needs '{name}', which the good rows lack.{suggest(name, good)}")
            for path, names in named.items()
            for name in names
            if name and not matches(name, good)
        ]
        for name in how.partition_by:
            if (datatype := schema[stored_rows.spelled(name, schema)]).kind not in PARTITION_KINDS:
                message = f"'{name}' is {datatype}. Partition by text, an integer, a boolean or a date."
                faults.append(contract.fault(("materialization", "partition_by"), message))
        faults += [contract.fault(*fault) for fault in unfit_defaults(contract, schema, is_complete=True)]
        readable = [name for name, found in labels.items() if "pii" in found and "masking" not in found]
        faults += [contract.fault(*fault) for fault in personal_partitions(contract, readable)]
        if faults:
            raise ContractError(faults)
        has_no_versions = (
            self._table.files and not self.overwrites and scd2.FIRST_SEEN not in (self._table.schema or {})
        )
        if contract.strategy == "scd2" and has_no_versions:
            raise StorageError(
                f"{self._table.path}: the table was not written by the strategy scd2. Rebuild it."
            )
