"""Finding inputs where only the ledger can say what a name means."""

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.locations import Location
from lakelogic_dagster.plan.checks.post_ingestion import clean_up_of
from lakelogic_dagster.sources.batch.input_parts import reading
from lakelogic_dagster.sources.files.finding import NotInStore, Parts, find_files
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.storage.lake import Lake
from lakelogic_dagster.storage.ledger import manifests
from lakelogic_dagster.storage.ledger.ledger import Ledger
from lakelogic_dagster.storage.planner.found_inputs import FoundInputs


def _ledger(contract: Contract, lake: Lake) -> Ledger:

    table = lake.targets(contract).good.open()
    try:
        return manifests.read(table)
    except manifests.DamagedError:
        # The run reports that, unless it is the full refresh that mends it.
        return manifests.blank(table)


def landed_files(
    place: Location, file_format: str | None, owner: Contract | None, lake: Lake, below: Parts = ()
) -> list[Input]:
    """In a store, a folder goes with its last file. One that has given files is empty, and not mistyped."""
    pattern = owner.source.file_pattern if owner else None
    is_recursive = not owner or owner.source.options.recursiveFileLookup is not False
    try:
        return find_files(
            place, pattern=pattern, file_format=file_format, is_recursive=is_recursive, below=below
        )
    except NotInStore as absent:
        names = [one.name for one in _ledger(owner, lake).entries.values()] if owner else []
        was_folder = any(name.startswith(f"{absent.place}/") for name in names)
        if was_folder or (owner and clean_up_of(owner) and str(absent.place) in names):
            return []
        raise


def web_input(
    url: str, file_format: str | None, owner: Contract | None, lake: Lake, *, is_own: bool
) -> FoundInputs:
    """`is_own` says that the URL is the contract's. The later of two is the newer, whatever their names."""
    from lakelogic_dagster.sources.files.web_files import WebFile

    file = WebFile(url, file_format)
    if owner and file.name != file.address:
        # A delivery without a stamp was named without its query. A file that may be that one keeps the name.
        history, read_options = _ledger(owner, lake).history_of(file.address), ReadOptions.of(owner)
        with reading(file, read_options):
            if (is_own and history and history[-1].stamp is None) or any(
                file.has_query_of(one.stamp)
                if one.stamp
                else file.has_content(one.content) or file.records_in_place(one.content, read_options)
                for one in history
            ):
                file.name = file.address
    return FoundInputs.handed_in([file])
