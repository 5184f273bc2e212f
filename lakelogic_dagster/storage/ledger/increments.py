"""What is new in a table or a database since it was last loaded."""

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.plan.increments import needs_all_rows, uses_watermark
from lakelogic_dagster.sources.delta import TableInput
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.sources.table_log import RewrittenError
from lakelogic_dagster.storage.ledger.loads import LoadLog
from lakelogic_dagster.storage.ledger.watermarks import Watermark


def has_watermark(contract: Contract, source: Input) -> bool:
    """A frame stands for the asset that a contract reads. A file that is handed in stays a file."""
    is_asset = bool(contract.source.asset_key) and not source.is_stored
    return (source.is_snapshot or is_asset) and uses_watermark(contract)


def all_rows(contract: Contract, source: Input, guide: Guide) -> Delivery:
    return Watermark(contract, guide).first(source) if has_watermark(contract, source) else Delivery(source)


def increment(
    contract: Contract, source: Input, log: LoadLog, guide: Guide, *, has_rows: bool
) -> tuple[Delivery | None, bool]:
    """The rows to take, and whether they are all that the source has. Raises `RewrittenError`."""
    last = next(reversed(log.versions_of(source.name)), None)
    if last is None:
        if has_rows and log.is_empty and contract.strategy == "append":
            raise SourceError(
                f"{source.name}: the table has rows, and no record of which were taken from here, so "
                "appending could double them. Rebuild it by a full refresh."
            )
        return all_rows(contract, source, guide), True
    if isinstance(source, TableInput) and source.is_covered_by(last.digest):
        return None, False
    if uses_watermark(contract):
        if not last.has_watermark:
            raise RewrittenError("was loaded without a watermark")
        delivery = Watermark(contract, guide).after(
            source, log.mark_of(last), lambda: log.loaded_rows_of(source.name), last.content
        )
        return delivery, bool(delivery and delivery.is_whole)
    assert isinstance(source, TableInput)
    if (appended := source.appended_since(last.digest)) is None:
        return None, False
    is_whole = contract.strategy == "overwrite" or (contract.is_keyed and needs_all_rows(contract))
    return Delivery(source if is_whole else appended), is_whole
