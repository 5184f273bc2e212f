"""From the staged good rows to the files of a commit, where the write is keyed or partitioned."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.partitions import PARTITION_COLUMN
from lakelogic_dagster.datatypes import NULL, Schema
from lakelogic_dagster.engines.protocol import Engine, Piece
from lakelogic_dagster.errors import ContractError, StorageError
from lakelogic_dagster.names import matches, some_of, suggest
from lakelogic_dagster.plan import keyed, merge, scd2
from lakelogic_dagster.plan.model import ROWS, Plan
from lakelogic_dagster.plan.partitions import Partitioning
from lakelogic_dagster.plan.shape import RunStamp
from lakelogic_dagster.plan.strategies import PARTITION_KINDS, unfit_defaults
from lakelogic_dagster.runtime.publish.table_rules import judged_on_table
from lakelogic_dagster.runtime.report.report import Report, WriteCounts
from lakelogic_dagster.sources.delta import DataFile
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.locations import LocalLocation
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.relations import Relation
from lakelogic_dagster.storage.commit.committer import Committer, Rewrite
from lakelogic_dagster.storage.guard import writing
from lakelogic_dagster.storage.staging import Staging
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.rows import FileFeed, FileRows
from lakelogic_dagster.storage.tables.table import Partition

_OBSTACLES = {
    "ambiguous": "The table has several rows for {:,} of the batch's keys, and a merge would drop some. "
    "Remove the duplicates, or rebuild the table.",
    "undated": "In {:,} of the rows the change time is not a date or a timestamp. "
    "Give that field the type timestamp, so that such rows are quarantined.",
    "foreign": "{:,} of the table's rows were not written as versions. Rebuild the table.",
    "supplied": "{:,} of the rows have a value in a column that SCD2 generates. "
    "Rename that column, or the generated one under materialization.scd2.",
}


def table_columns(contract: Contract, good: Schema) -> Schema:
    """Those of the good rows, and what the write adds to them."""
    columns = dict(good)
    unseen = dict.fromkeys(contract.materialization.partition_by, NULL)
    generated = (scd2 if contract.strategy == "scd2" else merge).generated(contract)
    for written, datatype in {**unseen, **generated}.items():
        if columns.get(name := keyed.spelled(written, columns), NULL) == NULL:
            columns[name] = datatype
    return columns


class Rewriter:
    def __init__(
        self, contract: Contract, engine: Engine, publisher: Committer, staging: Staging, stamp: RunStamp
    ) -> None:
        self._contract, self._engine, self._table = contract, engine, publisher.table
        self._rivals = publisher.scope.rival_files
        self._staging, self._stamp = staging, stamp
        # Why the result may not be published.
        self.obstacles: list[str] = []

    def run(
        self, plan: Plan, schema: Schema, report: Report, links: Mapping[str, Sequence[Input]]
    ) -> tuple[Rewrite | None, Report]:
        """There is no rewrite where the staged files go into the table as they are."""
        contract, table = self._contract, self._table
        if not (contract.is_keyed or table.partition_by):
            return None, report
        if not report.counts.good:
            return Rewrite(), replace(report, write_counts=WriteCounts() if contract.is_keyed else None)
        self._check_columns(plan.good_schema, schema)
        files, removed = parquet.files_in(self._staging.good), []
        try:
            with writing(table.path, self._engine.errors):
                if contract.is_keyed:
                    stored = self._stored(table.data_files)
                    self._check_other_slices(_staged(files), schema)
                    files, replaced, counts = self._matched(stored, _staged(files), schema)
                    removed = [table.files[index] for index in replaced]
                    after = [*(one for one in stored if one.index not in replaced), *_staged(files)]
                    report = replace(report, write_counts=counts)
                    report = judged_on_table(
                        contract, self._engine, report, after, schema, plan.labels, links, self._stamp
                    )
                added = self._split(files, schema) if table.partition_by else {file: {} for file in files}
        except SqlError as error:
            raise ContractError([contract.fault(("materialization",), str(error))]) from None
        return Rewrite(added, removed), report

    def _check_columns(self, good: Schema, schema: Schema) -> None:
        contract, how = self._contract, self._contract.materialization
        named = {
            ("materialization", "partition_by"): contract.without_generated(how.partition_by),
            ("materialization", "scd2", "track_columns"): how.scd2.track_columns,
            ("primary_key",): contract.business_key if contract.is_keyed else (),
            ("source",): (contract.change_time_field, contract.source.cdc_op_field),
        }
        faults = [
            contract.fault(path, f"the write needs '{name}', which the good rows lack.{suggest(name, good)}")
            for path, names in named.items()
            for name in names
            if name and not matches(name, good)
        ]
        for name in how.partition_by:
            if (datatype := schema[keyed.spelled(name, schema)]).kind not in PARTITION_KINDS:
                message = f"'{name}' is {datatype}. Partition by text, an integer, a boolean or a date."
                faults.append(contract.fault(("materialization", "partition_by"), message))
        faults += [contract.fault(*fault) for fault in unfit_defaults(contract, schema, is_complete=True)]
        if faults:
            raise ContractError(faults)
        if (
            contract.strategy == "scd2"
            and self._table.files
            and scd2.FIRST_SEEN not in (self._table.schema or {})
        ):
            raise StorageError(
                f"{self._table.path}: the table was not written by the strategy scd2. Rebuild it."
            )

    def _stored(self, files: Sequence[DataFile]) -> list[FileRows]:
        table = self._table
        return [
            FileRows(table.file(one.name), one.size, one.count_rows(table.path), index, one.partition)
            for index, one in enumerate(files)
        ]

    def _sharing_keys(
        self, stored: Sequence[FileRows], staged: Sequence[FileRows], schema: Schema
    ) -> set[int]:
        names = (keyed.spelled(one, schema) for one in self._contract.business_key)
        key = {name: schema[name] for name in names}
        pieces = (
            self._across(keyed.affected_files(keyed.Rows(key)), [*stored, *staged], key) if stored else ()
        )
        return {index for piece in pieces for (index,) in self._engine.fetch(piece)}

    def _check_other_slices(self, staged: Sequence[FileRows], schema: Schema) -> None:
        if shared := self._sharing_keys(self._stored(self._rivals), staged, schema):
            others = sorted({str(self._rivals[at].partition[PARTITION_COLUMN]) for at in shared})
            self.obstacles.append(
                f"A key of this partition is also in {some_of(others)}, and nothing says which row is the "
                "latest. If the row has moved, run that partition again first. If keys recur, name a change "
                "time in source.cdc_timestamp_field, and rebuild the table."
            )

    def _matched(
        self, stored: Sequence[FileRows], staged: Sequence[FileRows], schema: Schema
    ) -> tuple[list[Path], set[int], WriteCounts]:
        """The new files, the positions of those that they replace, and what became of the staged rows."""
        contract, engine, folder = self._contract, self._engine, self._folder()
        affected = self._sharing_keys(stored, staged, schema)
        write = (scd2.scd2 if contract.strategy == "scd2" else merge.merge)(contract, schema, self._stamp)
        counts: Counter[str] = Counter()
        for piece in self._across(write.query, [*(stored[at] for at in sorted(affected)), *staged], schema):
            (row,) = engine.fetch(engine.run(write.counts, piece))
            counts.update(dict(zip(write.counted, row, strict=True)))
            engine.write(engine.run(write.kept, piece), schema, folder)
        self.obstacles += [text.format(counts[name]) for name, text in _OBSTACLES.items() if counts[name]]
        self._expect(counts["kept"], parquet.files_in(folder))
        if not counts["changes"]:
            folder, affected = self._folder(), set()
        if (member := scd2.unknown_member(contract)) and not self._has(
            member.surrogate_key_value, stored, schema
        ):
            for piece in engine.run_across(scd2.unknown_row(contract, member, schema), {}):
                engine.write(piece, schema, folder)
        outcomes = WriteCounts(**{outcome.name: counts[outcome.name] for outcome in fields(WriteCounts)})
        return parquet.files_in(folder), affected, outcomes

    def _has(self, surrogate: str, stored: Sequence[FileRows], schema: Schema) -> bool:
        name = keyed.spelled(self._contract.materialization.scd2.surrogate_key, schema)
        column = {name: schema[name]}
        pieces = self._across(scd2.count_of(surrogate, keyed.Rows(column)), stored, column) if stored else ()
        return any(count for piece in pieces for (count,) in self._engine.fetch(piece))

    def _split(self, files: Sequence[Path], schema: Schema) -> dict[Path, Partition]:
        engine, by = self._engine, [keyed.spelled(name, schema) for name in self._table.partition_by]
        partitioning = Partitioning(schema, by)
        added: dict[Path, Partition] = {}
        for read in engine.read(FileFeed(_staged(files), schema)) if files else ():
            piece = engine.run(partitioning.query, read)
            for values in sorted(engine.fetch(engine.run(partitioning.values, piece)), key=repr):
                engine.write(
                    engine.run(partitioning.rows_of(values), piece), schema, folder := self._folder()
                )
                added |= {file: dict(zip(by, values, strict=True)) for file in parquet.files_in(folder)}
        self._expect(parquet.count_rows(files), list(added))
        self.obstacles += [
            f"The partition column '{name}' holds empty text, which Delta would read back as null. "
            "Replace it in a step, or quarantine such rows with a rule."
            for name in by
            if any(partition[name] == "" for partition in added.values())
        ]
        return added

    def _across(self, relation: Relation, files: Sequence[FileRows], schema: Schema) -> Iterator[Piece]:
        store = self._engine.store(self._staging.scratch)
        for piece in self._engine.read(FileFeed(files, schema)):
            store.add(piece)
        return self._engine.run_across(relation, {ROWS: store})

    def _expect(self, rows: int, files: Sequence[Path]) -> None:
        if (written := parquet.count_rows(files)) != rows:
            self.obstacles.append(
                f"The write does not add up: {written:,} rows of {rows:,} were written. Please report this."
            )

    def _folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self._staging.scratch))
        folder.chmod(self._staging.scratch.stat().st_mode)
        return folder


def _staged(files: Sequence[Path]) -> list[FileRows]:
    return [
        FileRows(LocalLocation(file.absolute()), file.stat().st_size, parquet.count_rows([file]))
        for file in files
    ]
