"""Finding a delivery in force among the inputs, as it was when it was loaded."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.locations import LocalLocation
from lakelogic_dagster.plan.load_modes import LoadMode
from lakelogic_dagster.sources.files.finding import find_files
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.storage.ledger.ledger import Ledger, LedgerEntry
from lakelogic_dagster.storage.planner.effective_dates import dated_folder
from lakelogic_dagster.storage.planner.files import Version, is_among
from lakelogic_dagster.storage.planner.found_inputs import FoundInputs
from lakelogic_dagster.storage.planner.load_plan import LoadPlan, LoadRequest


def needs_all(request: LoadRequest, versions: Sequence[Version]) -> bool:
    """Whether the table's rows were made of all its deliveries together."""
    contract = request.contract
    combines = request.mode is LoadMode.REBUILD and not contract.applies_files_in_order
    return contract.strategy == "overwrite" or (combines and all(one[0].kind == "file" for one in versions))


def still_there(
    ledger: Ledger, found: FoundInputs, request: LoadRequest, versions: Sequence[Version]
) -> dict[int, Input]:
    """By the number of each version, its input, unless that is gone or has changed."""
    named = {
        one.version: source
        for source in found.with_passed_over
        for one in ledger.versions_of(source.name, request.partition)
    }
    inputs = {}
    for *_, last in versions:
        path = Path(last.name)
        if (
            not (source := named.get(last.version))
            and last.kind == "file"
            and path.is_absolute()
            and path.is_file()
        ):
            # A caller named it, and the contract's source does not.
            (source,) = find_files(
                LocalLocation(path), pattern=None, file_format=request.contract.source.format
            )
        # A watermark or a version took only some of the rows that its source had.
        is_whole = last.kind != "rows" or request.contract.strategy == "overwrite"
        if source and is_whole and _is_same(source, last, request):
            inputs[last.version] = (
                found.upstream.all_rows() if found.upstream and not request.partition else source
            )
    return inputs


def _is_same(source: Input, entry: LedgerEntry, request: LoadRequest) -> bool:
    try:
        return is_among(source, [entry], request.read_options)
    except SourceError:
        return False


def facts_of(version: Version, request: LoadRequest, source: Input | None = None) -> dict[str, Any]:
    """What stays true of a delivery when it is read again."""
    last = version[-1]
    same = ("kind", "snapshot", "sweeps", "upstream_state", "covers", "has_watermark", "stamp", "size")
    facts = {key: getattr(last, key) for key in same}
    if last.kind == "file":
        # Whether a file is a snapshot is for today's contract to say.
        missing = request.contract.materialization.on_missing
        own = last.snapshot or (source and dated_folder(source)) or f"#{last.number}"
        facts |= {"snapshot": own if missing else None, "sweeps": missing not in (None, "keep")}
    return facts | {"overrules": request.contract.strategy == "merge" and last.kind == "snapshot"}


def read_again(plan: LoadPlan, version: Version, source: Input) -> None:
    plan.add_again(
        version, Delivery(source, copy_of=version[-1].copy_of), **facts_of(version, plan.request, source)
    )
