"""Whether a file's new version keeps every record of its last. That is gone, but its rows are stored."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from lakelogic_dagster.datatypes import INT64, Schema
from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN
from lakelogic_dagster.plan.writes import stored_rows, table_queries
from lakelogic_dagster.runtime.publish.staged_write import StagedWrite
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.ledger import change_log
from lakelogic_dagster.storage.planner.load_plan import LoadPlan, Rewrite
from lakelogic_dagster.storage.quarantine import edits
from lakelogic_dagster.storage.quarantine.table import OWN
from lakelogic_dagster.storage.tables.delivery_numbers import DeliveryNumbers
from lakelogic_dagster.storage.tables.file_queries import FileQueries
from lakelogic_dagster.storage.tables.file_rows import FileRows, rows_of_files
from lakelogic_dagster.storage.tables.schema_evolution import accommodate

_OF_QUARANTINE = (columns.RAW_COLUMN, columns.PART_COLUMN)


def keeps_every_record(
    rewrite: Rewrite, committer: Committer, plan: LoadPlan, staged: StagedWrite, queries: FileQueries
) -> bool:
    scope, table, quarantine = committer.scope, committer.scope.table, committer.quarantine
    if staged.records[rewrite.number - plan.first_number] < max(one.records for one in rewrite.earlier):
        return False
    earlier, new = DeliveryNumbers(one.number for one in rewrite.earlier), DeliveryNumbers([rewrite.number])

    def keeps(
        old: Sequence[FileRows], now: Sequence[FileRows], schema: Schema, compared: Sequence[str]
    ) -> bool:
        schema = {**schema, DELIVERY_COLUMN: INT64}
        files = [
            *(replace(one, index=0, edits=(*one.edits, earlier.only)) for one in old),
            *(replace(one, edits=(new.only,)) for one in now),
        ]
        relation = table_queries.rows_lost(stored_rows.StoredRows(schema), compared)
        return not (old and queries.fetched(queries.across(relation, files, schema))[0][0])

    with writing(table.path, queries.engine.errors):
        if scope.has_claims and not scope.is_adopted:
            logged = (one for one in plan.ledger.log_files.values() if one.kind == "rows")
            good = [
                change_log.rows_of(table.target, one)
                for one in logged
                if earlier.any_within(one.first, one.last)
            ]
        else:
            good = rows_of_files(table, filter(earlier.may_be_in, scope.files))
        schema = accommodate(table.schema, staged.schema)
        # A column that the new version lacks was its source's too.
        compared = [
            name
            for name in stored_rows.content_columns(plan.request.contract, schema)
            if name in staged.of_source or name not in staged.schema
        ]
        if (good and not staged.tells_records_apart) or not keeps(
            good, staged.accepted.rows, {name: schema[name] for name in compared}, compared
        ):
            return False
        bad = (
            rows_of_files(quarantine.table, filter(earlier.may_be_in, quarantine.table.data_files))
            if quarantine
            else []
        )
        own = {
            name: OWN[name] for name in (*_OF_QUARANTINE, columns.STATE_COLUMN, columns.REPROCESSED_COLUMN)
        }
        return keeps(
            [replace(one, edits=(_open_rows,)) for one in bad], staged.quarantined.rows, own, _OF_QUARANTINE
        )


def _open_rows(rows: pa.Table) -> pa.Table:
    return rows.filter(edits.is_open(rows))
