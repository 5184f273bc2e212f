"""Finding a contract's links, and saying which one is at fault when it cannot be read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.plan.project import ContractProject
from lakelogic_dagster.runtime.inputs import link_inputs
from lakelogic_dagster.sources.batch.input_parts import reading
from lakelogic_dagster.sources.inputs import Input, short_digest
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.storage.lake import Lake
from lakelogic_dagster.storage.planner.found_inputs import FoundInputs


@contextmanager
def naming_link(name: str) -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        raise SourceError(f"link '{name}': {error}") from None


def find_links(contract: Contract, project: ContractProject, lake: Lake) -> dict[str, FoundInputs]:
    found = {}
    for link in contract.all_links.values():
        with naming_link(link.name):
            found[link.name] = link_inputs(contract, project, lake, link.location, link.file_format)
    return found


def state_of(links: Mapping[str, Sequence[Input]]) -> str:
    """It changes whenever the rows of one may have."""
    states = []
    for name, inputs in links.items():
        upstream = inputs.upstream if isinstance(inputs, FoundInputs) else None
        with naming_link(name):
            for source in inputs:
                with reading(source, ReadOptions()):
                    states += [name, (upstream and upstream.state) or source.content.digest]
    return short_digest(*states)
