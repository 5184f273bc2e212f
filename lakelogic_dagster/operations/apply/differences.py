"""How the rows of a load differ from the stored ones that it replaces."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.locations import LocalLocation
from lakelogic_dagster.operations.apply.from_stored import summary_of
from lakelogic_dagster.operations.quarantine import views
from lakelogic_dagster.operations.quarantine.privacy import discreet_text
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.contract_summary import ContractSummary
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN, is_own_column
from lakelogic_dagster.runtime.table_operation import PreparedLoad
from lakelogic_dagster.sources.tables.data_files import without_delivery
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.quarantine import edits
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry, reason_name
from lakelogic_dagster.storage.quarantine.table import own_columns
from lakelogic_dagster.storage.tables.delivery_numbers import DeliveryNumbers
from lakelogic_dagster.storage.tables.file_rows import FileFeed, FileRows, rows_of_files

_EXAMPLES, _BUCKETS = 3, 8191
# Reads these columns of the quarantined rows before a load, or after it.
_Side = Callable[[Sequence[str]], Iterator[pa.Table]]
_STATE = (columns.STATE_COLUMN, columns.REPROCESSED_COLUMN, DELIVERY_COLUMN)


@dataclass
class Differences:
    """The rows that enter and leave a table, and the columns that change. It is false if there are none."""

    # Rows by reason: those that go to quarantine, and those that leave it. A row can have several.
    quarantined: dict[str, int] = field(default_factory=dict)
    released: dict[str, int] = field(default_factory=dict)
    quarantined_rows: int = 0
    released_rows: int = 0
    # By how many rows the table grows, whether by rules, steps or keys.
    row_change: int = 0
    # Whether an edited filter or deduplication lets other rows take the place of some.
    swaps_rows: bool = False
    added_columns: list[str] = field(default_factory=list)
    removed_columns: list[str] = field(default_factory=list)
    # Those with another type or other values.
    changed_columns: list[str] = field(default_factory=list)
    # A few of the rows that go to quarantine, as `quarantine list` shows them.
    examples: list[dict[str, Any]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def add(self, prepared: PreparedLoad) -> None:
        with writing(prepared.committer.scope.table.path):
            self._add_columns(prepared, self._add_rows(prepared))

    def leave_out(self, renamed: Mapping[str, str]) -> None:
        for names in (self.added_columns, self.removed_columns, self.changed_columns):
            names[:] = [one for one in names if one not in renamed and one not in renamed.values()]

    def _add_rows(self, prepared: PreparedLoad) -> int | None:
        """Returns how many rows leave the table, or None if none comes or goes.

        A quarantined record is the same one if it has the same id, or else the same text.
        """
        staged = [LocalLocation(path) for path in prepared.staged.bad]
        sides: list[_Side] = [
            functools.partial(_replaced, prepared),
            lambda names: (own_columns(one, names) for one in staged),
        ]
        # Most rows stay, so little more than their ids is read.
        changed = _unmatched(_ids(sides[0]), _ids(sides[1]), "id")
        wanted = [columns.ERRORS_COLUMN, *[columns.RAW_COLUMN] * all(map(len, changed))]
        old, new = (
            _with_details(rows, side(wanted)) if len(rows) else rows
            for rows, side in zip(changed, sides, strict=True)
        )
        if len(old) and len(new):
            old, new = _unmatched(old, new, "raw")
        for counts, rows in ((self.quarantined, new), (self.released, old)):
            errors = (
                rows["errors"].explode(empty_as_null=True)
                if len(rows)
                else pl.Series("errors", [], pl.String)
            )
            for error, count in errors.drop_nulls().value_counts(sort=True).iter_rows():
                name = discreet_text(reason_name(error))
                counts[name] = counts.get(name, 0) + count
        self.quarantined_rows += len(new)
        self.released_rows += len(old)
        shown = new["id"].head(_EXAMPLES - len(self.examples))
        for place in staged if len(shown) else ():
            rows = own_columns(place, QuarantineEntry.COLUMNS)
            is_wanted = pl.Series(rows[columns.ID_COLUMN]).hash().is_in(shown.implode()).to_arrow()
            entries = list(map(QuarantineEntry.of, rows.filter(is_wanted).to_pylist()))
            self.examples += views.listed(prepared.plan.request.contract, entries)
            if len(self.examples) >= _EXAMPLES:
                break
        change = (
            sum(one.records for one in prepared.load.write.rows_after) - prepared.committer.scope.table.rows
        )
        self.row_change += change
        return max(len(new), len(old) - change) if len(old) or len(new) or change else None

    def _add_columns(self, prepared: PreparedLoad, leaving: int | None) -> None:
        table = prepared.committer.scope.table
        write = prepared.load.write
        contract = prepared.plan.request.contract
        before, after = (
            {name: one for name, one in schema.items() if not is_own_column(name)}
            for schema in (without_delivery(table.schema or {}), write.schema)
        )
        shared = {name: one for name, one in after.items() if before.get(name) == one}
        changed = [name for name in after if name in before and name not in shared]
        if not write.forbidden:
            other = _other_values(prepared, shared, leaving)
            if _only_chooses_rows(prepared):
                self.swaps_rows |= bool(other)
            else:
                changed += other
        for names, found in (
            (self.added_columns, [name for name in after if name not in before]),
            (self.removed_columns, [name for name in before if name not in after]),
            (self.changed_columns, changed),
        ):
            names += [name for name in found if name not in (*names, *contract.lineage.columns)]


def _replaced(prepared: PreparedLoad, names: Sequence[str]) -> Iterator[pa.Table]:
    plan, quarantine = prepared.plan, prepared.committer.quarantine
    numbers = DeliveryNumbers(one.number for one in (*plan.drop, *plan.superseded))
    if quarantine:
        for rows in quarantine.read(
            (*names, *_STATE), list(filter(numbers.may_be_in, quarantine.table.data_files))
        ):
            yield rows.filter(pc.and_(numbers.marks(rows), edits.has_state(rows, columns.ACTIVE)))


def _ids(side: _Side) -> pl.DataFrame:
    found = (pl.Series(rows[columns.ID_COLUMN]).hash() for rows in side([columns.ID_COLUMN]))
    return pl.DataFrame({"id": pl.concat([pl.Series([], dtype=pl.UInt64), *found])}).with_row_index()


def _unmatched(old: pl.DataFrame, new: pl.DataFrame, key: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of each that are left when those with equal keys are paired off."""

    def surplus(own: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
        rows, others = own.sort(key, maintain_order=True), other[key].sort()
        equal = others.search_sorted(rows[key], "right") - others.search_sorted(rows[key], "left")
        earlier = pl.int_range(len(rows), eager=True) - rows[key].search_sorted(rows[key], "left")
        return rows.filter(earlier >= equal).sort("index")

    return surplus(old, new), surplus(new, old)


def _with_details(chosen: pl.DataFrame, tables: Iterator[pa.Table]) -> pl.DataFrame:
    """With the reasons of these rows, and a digest of their text if that is read."""
    found, start, index = [], 0, chosen["index"]
    for table in tables:
        own = index.filter(index.is_between(start, start + len(table), "left")) - start
        rows = pl.DataFrame(table.take(own.to_arrow()))
        errors = pl.col(columns.ERRORS_COLUMN).cast(pl.List(pl.Categorical))
        found.append(
            rows.select(
                errors=errors, raw=pl.col(columns.RAW_COLUMN).hash() if columns.RAW_COLUMN in rows else None
            )
        )
        start += len(table)
    return chosen.hstack(pl.concat(found))


def _only_chooses_rows(prepared: PreparedLoad) -> bool:
    plan = prepared.plan
    earlier = [summary_of(plan.ledger, mark) for mark in {one.fingerprint for one in plan.drop}]
    return bool(earlier) and all(one and one.differs_only_in_rows(plan.request.contract) for one in earlier)


def _other_values(prepared: PreparedLoad, shared: Schema, leaving: int | None) -> list[str]:
    """Where rows come or go, a column counts if the edit writes it, or loses more values than rows go."""
    scope, plan, write = prepared.committer.scope, prepared.plan, prepared.load.write
    contract, reached, is_edited = plan.request.contract, set[str](), False
    now = ContractSummary.of(contract, prepared.staged.schema, prepared.staged.labels, ())
    for mark in {one.fingerprint for one in plan.drop}:
        earlier = summary_of(plan.ledger, mark)
        is_edited |= (
            earlier is None
            or earlier.differs_beyond_rules(now)
            or plan.follows_table
            or bool(contract.external_logic)
        )
        reached.update(earlier.columns_reached(contract, now, shared) if earlier else ())
    names = list(shared) * (is_edited or (contract.is_keyed and leaving is None))
    if not names:
        return []
    removed = {one.name for one in write.result.removed}
    kept = len(scope.table.data_files) - len(removed)
    sides = rows_of_files(scope.table, write.result.removed), write.rows_after[kept:]
    before, after = (_value_counts(files, {name: shared[name] for name in names}) for files in sides)
    both = pl.concat([before, after.with_columns(-pl.col("count"))]).group_by("column", "bucket").sum()
    count = pl.col("count")
    totals = both.group_by("column").agg(lost=count.clip(0).sum(), other=count.abs().sum())
    changed = {
        names[at]
        for at, lost, other in totals.iter_rows()
        if (other if leaving is None or names[at] in reached else lost > leaving)
    }
    return [name for name in names if name in changed]


def _value_counts(files: Sequence[FileRows], schema: Schema) -> pl.DataFrame:
    """Of each column, by a short hash of the values, so that they take little memory."""
    found = pl.DataFrame(schema={"column": pl.Int32, "bucket": pl.UInt64, "count": pl.Int64})
    for rows in FileFeed(files, schema).tables():
        counts = (
            (values.hash() % _BUCKETS)
            .rename("bucket")
            .value_counts()
            .select(pl.lit(at, pl.Int32).alias("column"), "bucket", pl.col("count").cast(pl.Int64))
            for at, values in enumerate(pl.DataFrame(rows.select(range(len(schema)))))
        )
        found = pl.concat([found, *counts]).group_by("column", "bucket").sum()
    return found
