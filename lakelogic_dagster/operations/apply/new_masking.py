"""Masking the quarantined records that were stored before their field was masked.

A load masks what it reads. It keeps the text of a record whose file is gone, and reads no settled entry.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.names import matches
from lakelogic_dagster.operations.field_lineage import hashed
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.columns.masking import REDACTED
from lakelogic_dagster.plan.loading import plan_without_data
from lakelogic_dagster.sources.values.python_values import as_text
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.commit.rewrite import RowRewrite
from lakelogic_dagster.storage.erasures import masking_secret
from lakelogic_dagster.storage.ledger.ledger import Operation
from lakelogic_dagster.storage.quarantine.hidden_cells import cells_of, reading_of, with_hidden
from lakelogic_dagster.storage.tables.file_queries import FileQueries

_READ = (columns.READING_COLUMN, columns.RAW_COLUMN)


@dataclass(frozen=True)
class NewMasking:
    """An edit of a quarantine's rows. It can be pickled."""

    # By each masked field, and each column of the source that one is made from.
    methods: Mapping[str, str]
    secret: str = field(repr=False)

    @classmethod
    def of(cls, contract: Contract) -> "NewMasking | None":
        fields = [one for one in contract.fields if one.masking]
        if not fields or contract.quarantine.keep_unmasked or not contract.quarantine.enabled:
            return None
        lineage = plan_without_data(contract).lineage if contract.has_steps else {}
        methods = {
            name: str(one.masking)
            for one in fields
            for name in (
                one.name,
                *one.aliases,
                *(at.column for at in lineage.get(one.name, ()) if not at.link),
            )
        }
        needs_secret = "hash" in methods.values()
        return cls(methods, masking_secret("The contract masks by hash.") if needs_secret else "")

    def _is_clear(self, text: str | None) -> bool:
        """Whether a record that was read in this way may have such a column unmasked."""
        reading = reading_of({columns.READING_COLUMN: text})
        done = [
            *reading.get("masked", ()),
            *(n for n, one in reading.get("labels", {}).items() if "masking" in one),
        ]
        own = (name for name in reading.get("columns", self.methods) if matches(name, self.methods))
        return any(name not in done for name in own)

    def due(self, rows: pa.Table) -> pa.Array:
        readings = rows[columns.READING_COLUMN]
        clear = pa.array([one for one in readings.unique().to_pylist() if self._is_clear(one)], readings.type)
        is_legible = pc.not_equal(rows[columns.RAW_COLUMN], REDACTED).fill_null(False)
        return pc.and_(pc.is_in(readings, clear), is_legible)

    def _row(self, row: dict[str, Any]) -> dict[str, Any]:
        done = reading_of(row).get("masked", ())

        def hide(name: str, value: Any) -> str | None:
            if value is None or name in done or not (found := matches(name, self.methods)):
                return None
            is_hashed = self.methods[found[0]] == "hash"
            return min(hashed([as_text(value) or ""], self.secret)) if is_hashed else REDACTED

        record = {as_text(one) for name, one in cells_of(row, columns.RAW_COLUMN).items() if hide(name, one)}
        # A load has masked the columns of an active row.
        is_settled = row[columns.STATE_COLUMN] != columns.ACTIVE
        typed = (name for name in row if matches(name, self.methods) and (is_settled or row[name] in record))
        return with_hidden(row, hide, hides_malformed=True) | dict.fromkeys(typed)

    def __call__(self, rows: pa.Table) -> pa.Table:
        due = self.due(rows)
        masked = pa.Table.from_pylist(list(map(self._row, rows.filter(due).to_pylist())), rows.schema)
        return pa.concat_tables([rows.filter(pc.invert(due)), masked])

    def commit(self, committer: Committer, queries: FileQueries, operation: Operation) -> bool:
        """False if there is nothing to mask."""
        quarantine = committer.quarantine
        if not quarantine or columns.READING_COLUMN not in (schema := quarantine.table.schema or {}):
            return False
        read = functools.partial(quarantine.read, (*_READ, columns.STATE_COLUMN))
        files = [one for one in quarantine.table.data_files if any(map(self._changes, read([one])))]
        if files:
            rewrite = RowRewrite(committer, queries)
            rewrite.quarantine_files(files, self, schema)
            rewrite.commit(operation)
        return bool(files)

    def _changes(self, rows: pa.Table) -> bool:
        return any(self._row(row) != row for row in rows.filter(self.due(rows)).to_pylist())
