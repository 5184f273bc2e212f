"""Masking the quarantined records that were stored before their field was masked.

A load masks what it reads. It keeps the text of a record whose file is gone, and reads no settled entry.
"""

import functools
from collections.abc import Iterator, Sequence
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

    # For each masked field: its method, and its names with the columns of the source that it is made from.
    fields: Sequence[tuple[str, Sequence[str]]]
    secret: str = field(repr=False)

    @classmethod
    def of(cls, contract: Contract) -> "NewMasking | None":
        masked = [one for one in contract.fields if one.masking]
        if not masked or contract.quarantine.keep_unmasked or not contract.quarantine.enabled:
            return None
        lineage = plan_without_data(contract).lineage if contract.has_steps else {}
        # A load leaves these as they are too.
        steering = [*contract.business_key, *contract.change_position]

        def made_from(name: str) -> Iterator[str]:
            origins = (one.column for one in lineage.get(name, ()) if not one.link)
            return (one for one in origins if not matches(one, steering))

        fields = [(str(one.masking), [one.name, *one.aliases, *made_from(one.name)]) for one in masked]
        needs_secret = any(one.masking == "hash" for one in masked)
        return cls(fields, masking_secret("The contract masks by hash.") if needs_secret else "")

    def _methods(self, text: str | None) -> dict[str, str]:
        """By column, for the fields that were not masked when a record was read in this way."""
        reading = reading_of({columns.READING_COLUMN: text})
        upstream = (name for name, labels in reading.get("labels", {}).items() if "masking" in labels)
        done = [*reading.get("masked", ()), *upstream]
        clear = (one for one in self.fields if not any(matches(name, done) for name in one[1]))
        return {name: method for method, names in clear for name in names}

    def due(self, rows: pa.Table) -> pa.Array:
        readings = rows[columns.READING_COLUMN]
        clear = pa.array([one for one in readings.unique().to_pylist() if self._methods(one)], readings.type)
        is_legible = pc.not_equal(rows[columns.RAW_COLUMN], REDACTED).fill_null(False)
        return pc.and_(pc.is_in(readings, clear), is_legible)

    def _row(self, row: dict[str, Any]) -> dict[str, Any]:
        methods = self._methods(row[columns.READING_COLUMN])

        def hide(name: str, value: Any) -> str | None:
            if value is None or not (found := matches(name, methods)):
                return None
            is_hashed = methods[found[0]] == "hash"
            return min(hashed([as_text(value) or ""], self.secret)) if is_hashed else REDACTED

        record = {as_text(one) for name, one in cells_of(row, columns.RAW_COLUMN).items() if hide(name, one)}
        # A load has masked the columns of an active row.
        is_settled = row[columns.STATE_COLUMN] != columns.ACTIVE
        typed = (name for name in row if matches(name, methods) and (is_settled or row[name] in record))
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
