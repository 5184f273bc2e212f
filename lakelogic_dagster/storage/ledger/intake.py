"""What a run takes from its inputs, and what that replaces."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.names import some_of
from lakelogic_dagster.plan.increments import uses_watermark
from lakelogic_dagster.plan.post_ingestion import clean_up_of
from lakelogic_dagster.sources.files import RemoteFile
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Content, Delivery, Input
from lakelogic_dagster.sources.portions import reading
from lakelogic_dagster.sources.table_log import DeletedError, RewrittenError
from lakelogic_dagster.storage.ledger.increments import all_rows, has_watermark, increment
from lakelogic_dagster.storage.ledger.loads import LoadLog

_DOWNLOADS_AT_ONCE = 8
REFRESH = "Run with full_refresh"


@dataclass(frozen=True)
class Intake:
    deliveries: tuple[Delivery, ...] = ()
    # Whether they take the place of the good rows, and of the active ones in quarantine: in a partition,
    # of that slice.
    replaces_good: bool = False
    replaces_quarantined: bool = False
    # Whether what was consumed before no longer counts.
    forgets: bool = False
    notices: tuple[str, ...] = ()


def _of_gone(gone: Sequence[str]) -> tuple[str, ...]:
    return (f"The rows of {some_of(gone)} are dropped: the source no longer has that.",) if gone else ()


@dataclass(frozen=True)
class Chooser:
    contract: Contract
    log: LoadLog
    guide: Guide
    # Whether the table, or the partition's slice of it, has rows.
    has_rows: bool

    def everything(self, inputs: Sequence[Input], dropped: Sequence[str]) -> Intake:
        """For a full refresh, which may drop other partitions."""
        notices = _of_gone(self.log.absent_from(inputs))
        if dropped:
            notices += (f"The table starts afresh, without {some_of(dropped)}. Backfill it.",)
        return Intake(self._whole(inputs), True, True, forgets=True, notices=notices)

    def of_partition(self, inputs: Sequence[Input]) -> Intake:
        contract, source, gone = self.contract, self.contract.source, self.log.absent_from(inputs)
        is_incremental = source.load_mode != "full" and not source.holds_all_partitions
        if is_incremental and (gone or not contract.has_slices or clean_up_of(contract)):
            return Intake(self._new(inputs))
        if gone and not contract.has_slices:
            return Intake(self._again(inputs))
        # A late file must not take the place of those that have been cleared away since.
        has_new = source.holds_all_partitions or not all(map(self.log.knows_name, inputs))
        mirrors_files = contract.strategy == "overwrite" and not source.is_snapshot
        if gone and has_new and self.has_rows and not mirrors_files:
            advice = "" if source.holds_all_partitions else ", or set load_mode: incremental to add to it"
            raise SourceError(
                f"{some_of(gone)}: the partition {self.log.partition} was loaded from this, which is not "
                f"among the inputs now, so replacing it could lose rows. "
                f"{REFRESH} to do so all the same{advice}."
            )
        notices = _of_gone(gone) if self.has_rows else ()
        return Intake(self._whole(inputs), contract.has_slices, True, forgets=True, notices=notices)

    def of_table(self, inputs: Sequence[Input]) -> Intake:
        contract = self.contract
        overwrites = contract.strategy == "overwrite"
        if len(inputs) > 1 and any(has_watermark(contract, one) for one in inputs):
            raise SourceError(
                f"{contract.source.path}: it gave several frames, and a watermark follows one. Join them."
            )
        if contract.takes_inputs_once and len(inputs) == 1 and self._has_increments(inputs[0]):
            with reading(inputs[0], self.guide):
                return self._of_increment(inputs[0])
        deliveries = self._new(inputs) if contract.takes_inputs_once else self._again(inputs)
        if overwrites:
            # The new records of a file that grew must not take the place of its others.
            deliveries = tuple(Delivery(one.input) if one.skipped_records else one for one in deliveries)
        is_whole_asset = bool(contract.source.asset_key) and not contract.takes_inputs_once
        is_all_there_is = any(
            one.input.is_snapshot or (is_whole_asset and not one.input.is_stored) for one in deliveries
        )
        forgets = overwrites and not contract.takes_inputs_once
        return Intake(deliveries, overwrites, overwrites or is_all_there_is, forgets)

    def _has_increments(self, source: Input) -> bool:
        return source.has_versions or has_watermark(self.contract, source)

    def _of_increment(self, source: Input) -> Intake:
        contract, overwrites = self.contract, self.contract.strategy == "overwrite"
        try:
            delivery, is_whole = increment(contract, source, self.log, self.guide, has_rows=self.has_rows)
        except RewrittenError as why:
            if isinstance(why, DeletedError) and contract.strategy == "append":
                raise SourceError(
                    f"{source.name} {why}, so rebuilding would drop them here too. {REFRESH} to do so. To "
                    "follow such deletes, set the strategy overwrite; to ignore them, add watermark_field."
                ) from None
            return self._of_rewritten(source, f"{source.name} {why}")
        # The first load of a table leaves alone what other inputs have put in quarantine.
        replaces = overwrites or (is_whole and (contract.is_keyed or not self.log.absent_from([source])))
        return Intake((delivery,) if delivery else (), overwrites, replaces)

    def _of_rewritten(self, source: Input, why: str) -> Intake:
        """Its new rows are not known. A merge can take all again; what was appended must make way."""
        contract = self.contract
        if contract.strategy != "append":
            notices = (f"{why}, so it is read in full.",) if contract.is_keyed else ()
            return Intake(self._whole([source]), not contract.is_keyed, True, notices=notices)
        others = self.log.absent_from([source])
        if others or uses_watermark(contract):
            rebuilding = (
                f"drop the rows of {some_of(others)}" if others else "drop those that it no longer has"
            )
            raise SourceError(
                f"{why}, so appending could double rows, and rebuilding would {rebuilding}. "
                f"{REFRESH} to rebuild the table all the same."
            )
        if not any(chunk.rows for chunk in source.chunks(source.survey(self.guide))):
            return Intake()
        notice = f"{why}, so the table is rebuilt from all of its rows."
        return Intake(self._whole([source]), True, True, forgets=True, notices=(notice,))

    def _whole(self, inputs: Sequence[Input]) -> tuple[Delivery, ...]:
        self._download(inputs)
        deliveries = []
        for source in inputs:
            with reading(source, self.guide):
                deliveries.append(all_rows(self.contract, source, self.guide))
        return tuple(deliveries)

    def _again(self, inputs: Sequence[Input]) -> tuple[Delivery, ...]:
        deliveries = self._whole(inputs)
        for source in inputs if self.contract.is_keyed else ():
            with reading(source, self.guide):
                self.log.note_full_read(source, self.guide)
        return deliveries

    def _new(self, inputs: Sequence[Input]) -> tuple[Delivery, ...]:
        unknown = [source for source in inputs if not self.log.knows_stamp(source)]
        self._download(unknown)
        found = []
        for source in unknown:
            with reading(source, self.guide):
                found.append(self.log.pending(source, self.guide))
        return tuple(filter(None, found))

    def _download(self, inputs: Sequence[Input]) -> None:
        """Several at a time, since a small file costs little but the wait for it."""

        def fetch(source: Input) -> Content:
            with reading(source, self.guide):
                return source.content

        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
            list(threads.map(fetch, (source for source in inputs if isinstance(source, RemoteFile))))
