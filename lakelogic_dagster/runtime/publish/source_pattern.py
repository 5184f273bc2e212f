"""Which files a contract would read, told from their names."""

from collections.abc import Callable
from functools import partial

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.source import Source, table_named_by
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.locations import locate
from lakelogic_dagster.plan.project import neighbours
from lakelogic_dagster.sources.files.finding import would_find
from lakelogic_dagster.storage.lake import Lake

Reach = Callable[[str], bool]


def source_reach(contract: Contract, lake: Lake) -> Reach:
    return _reach(contract, contract.source.path, contract.source, lake)


def other_readers(contract: Contract, lake: Lake) -> list[tuple[str, Reach]]:
    """Its own links, and the sources and links of the contracts around it, each with a name."""
    others = [other for other in neighbours([contract]) if other.name != contract.name]
    links = [
        (f"the link {link.name} of {one.name}", _reach(one, link.location, Source(), lake))
        for one in (contract, *others)
        for link in one.links
    ]
    return [*((other.name, source_reach(other, lake)) for other in others), *links]


def _reach(contract: Contract, path: str | None, source: Source, lake: Lake) -> Reach:
    if not path or source.is_snapshot or table_named_by(path):
        return lambda _: False
    try:
        place = locate(path, contract.resolve("."), lake.storage_options, LakeLogicError)
    except LakeLogicError:
        # A web address, or a path that only its own run can tell.
        return lambda _: False
    is_dated = bool(source.partition and source.partition.format)
    is_recursive = is_dated or source.options.recursiveFileLookup is not False
    return partial(would_find, place, pattern=source.file_pattern, is_recursive=is_recursive)
