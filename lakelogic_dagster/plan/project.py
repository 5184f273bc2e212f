"""A folder of contracts, checked as a whole and put in dependency order."""

import contextlib
import graphlib
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lakelogic_dagster.contract.consumers import CONSUMES, ConsumerContract
from lakelogic_dagster.contract.files.consumer_files import CONSUMERS_FOLDER, ConsumerFiles, is_consumer_file
from lakelogic_dagster.contract.files.defaults import Settings, listed_file, placeholder_values
from lakelogic_dagster.contract.files.finding import yaml_files
from lakelogic_dagster.contract.files.project_files import project_files_above
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import ContractError, Fault
from lakelogic_dagster.names import suggest
from lakelogic_dagster.plan.checks.post_ingestion import shared_landing_faults
from lakelogic_dagster.plan.checks.targets import declared_places
from lakelogic_dagster.plan.loading import consumer_faults, plan_faults, read_in_project


@dataclass(frozen=True)
class ContractProject:
    """The contracts of one folder, in dependency order."""

    # The enabled ones by name, each after those that it depends on.
    contracts: dict[str, Contract] = field(default_factory=dict)

    def downstream_of(self, names: Collection[str]) -> list[Contract]:
        """Those that read one of these tables, as a source or a link, or read one that does."""
        reached: dict[str, Contract] = {}
        for name, contract in self.contracts.items():
            if name not in names and {*names, *reached}.intersection(contract.tables_read.values()):
                reached[name] = contract
        return list(reached.values())

    @property
    def settings_not_used(self) -> list[str]:
        """Each once, with its file."""
        return list(
            dict.fromkeys(one for contract in self.contracts.values() for one in contract.settings_not_used)
        )


def load_project(
    folder: str | os.PathLike[str], settings: Settings | None = None, *, hold_to_consumers: bool = True
) -> ContractProject:
    """Raises `ContractError` with the faults of all its files.

    Without `hold_to_consumers`, a producer may be missing or lack what a consumer needs, as in a proposal.
    """
    root, settings = Path(folder), settings or Settings()
    files = [root] if root.is_file() else yaml_files(root, recursive=True)
    if not files:
        problem = "holds no .yaml contracts" if root.is_dir() else "does not exist"
        raise ContractError([Fault(str(root), None, "", f"this folder {problem}. Check the path.")])
    # A run refuses a consumer in the wrong place. A review must not overlook it.
    consumer_files = ConsumerFiles(None if hold_to_consumers or root.is_file() else root.resolve())
    everything, consumers, faults = [], [], list[Fault]()
    for file in files:
        try:
            if is_consumer_file(file):
                consumer, own = consumer_files.read(file, settings)
                consumers.append(consumer)
            else:
                contract, own = _read_producer(file, settings, consumer_files, hold_to_consumers)
                everything.append(contract)
            faults += own
        except ContractError as error:
            faults += error.faults
    enabled = [contract for contract in everything if contract.enabled]
    faults += list(_repeated_names(enabled)) or [*_shared_targets(enabled), *shared_landing_faults(enabled)]
    # With a file at fault, what it makes might be reported as unknown.
    if not faults:
        faults += [*_unlisted_files(files, settings), *_unknown_datasets(enabled, everything)]
        faults += _unserved(consumers, everything, settings) if hold_to_consumers else []
    if faults:
        raise ContractError(faults)
    return _ordered(enabled, everything)


def _read_producer(
    file: Path, settings: Settings, consumer_files: ConsumerFiles, hold_to_consumers: bool
) -> tuple[Contract, list[Fault]]:
    contract, faults = read_in_project(file, settings)
    if not contract.enabled:
        return contract, []
    if faults := [*faults, *plan_faults(contract)]:
        return contract, faults
    contract, faults = consumer_files.attached(contract)
    return contract, [*faults, *(consumer_faults(contract) if hold_to_consumers else ())]


def _unserved(
    consumers: list[ConsumerContract], everything: list[Contract], settings: Settings
) -> Iterator[Fault]:
    """The consumers that no run would be held to."""
    served = {one.file.resolve() for contract in everything for one in contract.consumers if one.file}
    producers = {contract.name: contract for contract in everything}
    for consumer in consumers:
        assert consumer.file is not None
        if consumer.file.resolve() in served:
            continue
        if not (producer := producers.get(consumer.producer)):
            # A folder that is loaded may be one part of a project, and the producer in another.
            above = project_files_above(consumer.file)
            others = _readable(above[0].path.parent, settings, recursive=True) if above else []
            if any(other.name == consumer.producer and other.enabled for other in others):
                continue
            message = f"no contract here makes '{consumer.producer}'.{suggest(consumer.producer, producers)}"
        elif not producer.enabled:
            message = f"the contract of '{producer.name}' is disabled.{consumer.advice}"
        else:
            message = (
                f"a run of {producer.label} alone would not find this file. Move it to a folder called "
                f"'{CONSUMERS_FOLDER}' beside or above that one, or put an empty _system.yaml above both."
            )
        yield consumer.fault((CONSUMES,), message)


def project_around(contract: Contract) -> ContractProject:
    """For a contract used alone: it and those upstream of it, in its project or else in its folder."""
    if not (contract.file and (contract.tables_read or contract.depends_on)):
        return ContractProject({contract.name: contract})
    root = contract.membership.root
    settings = Settings(*contract.membership.settings)
    others = _readable(root or contract.file.parent, settings, recursive=bool(root))
    by_name, found = {other.name: other for other in others}, {contract.name: contract}
    waiting = [contract]
    while waiting:
        for name in waiting.pop().tables_read.values():
            if name in by_name and name not in found:
                found[name] = by_name[name]
                waiting.append(by_name[name])
    return _ordered(list(found.values()), others)


def project_with_neighbours(contract: Contract) -> ContractProject:
    """For a contract used alone, where those downstream of it matter too."""
    every = {one.name: one for one in (*neighbours([contract]), contract)}
    return _ordered(list(every.values()), list(every.values()))


def neighbours(contracts: Sequence[Contract]) -> list[Contract]:
    """The other sound contracts of their project, or else of their folders, each with its consumers."""
    places = {
        (one.membership.root or one.file.parent, one.membership.root is not None): one.membership.settings
        for one in contracts
        if one.file
    }
    own, files = {one.file.resolve() for one in contracts if one.file}, ConsumerFiles()
    found = []
    for (folder, is_project), settings in places.items():
        for file in (file for file in yaml_files(folder, recursive=is_project) if file.resolve() not in own):
            with contextlib.suppress(ContractError):
                other, faults = _read_producer(file, Settings(*settings), files, hold_to_consumers=False)
                found += [other] if other.enabled and not faults else []
    return found


def _readable(folder: Path, settings: Settings, *, recursive: bool) -> list[Contract]:
    """Other YAML files may lie beside a contract, and their faults are not its own."""
    found = []
    for file in yaml_files(folder, recursive=recursive):
        with contextlib.suppress(ContractError):
            found.append(read_in_project(file, settings)[0])
    return found


def _unlisted_files(files: list[Path], settings: Settings) -> Iterator[Fault]:
    """An entry whose path is wrong would otherwise leave its `depends_on` and `enabled` unapplied."""
    for file in {file.parent: file for file in files}.values():
        above = project_files_above(file)
        for count, listing in enumerate(above, 1):
            values = placeholder_values(above[:count], settings)
            for index, entry in enumerate(listing.own.contracts):
                if not (path := listed_file(entry, listing, values)).is_file():
                    yield listing.document.fault(
                        ("contracts", index, "path"), f"there is no file {path}. Check the path."
                    )


def _repeated_names(contracts: list[Contract]) -> Iterator[Fault]:
    owners: dict[str, Contract] = {}
    for contract in contracts:
        for name in (contract.name, contract.quarantine_name):
            if (owner := owners.setdefault(name.lower(), contract)) is not contract:
                message = f"the name '{name}' is also used by {owner.label}. Rename one of the two."
                yield contract.fault(contract.name_key, message)
                break


def _shared_targets(contracts: list[Contract]) -> Iterator[Fault]:
    """A run replaces rows in its tables, so one that had two writers would lose the other's."""
    owners: dict[str, Contract] = {}
    for contract in contracts:
        for path, place in declared_places(contract):
            if (owner := owners.setdefault(place, contract)) is not contract:
                yield contract.fault(
                    path, f"{owner.name} and {contract.name} both write to '{place}'. Give each its own."
                )


def _meant_by(name: str, asker: Contract, everything: Sequence[Contract]) -> Contract | None:
    """A contract by its name, or by its `entity` in a list; of several, the one that lies nearest."""
    found = [one for one in everything if one.name == name]
    found = found or [one for one in everything if name in one.membership.entities and one.name != asker.name]
    return max(
        found, key=lambda one: len(os.path.commonpath([one.file or "", asker.file or ""])), default=None
    )


def _unknown_datasets(enabled: list[Contract], everything: list[Contract]) -> Iterator[Fault]:
    names = [contract.name for contract in enabled]
    disabled = {contract.name for contract in everything}.difference(names)
    for contract in enabled:
        expected = {*names, *contract.membership.expected_tables, *contract.said_to_follow}
        others = [name for name in names if name != contract.name]
        for path, table in contract.tables_read.items():
            if table not in expected:
                hint = " Its contract is disabled." if table in disabled else suggest(table, others, listed=0)
                if any(name.endswith(f".{table}") for name in names):
                    hint = (
                        " Only the last dotted part names a table, so give its contract a name without dots."
                    )
                advice = "If something else makes it, list it under 'upstream' or 'external_sources'."
                yield contract.fault(path, f"no contract here makes the table '{table}'.{hint} {advice}")
        for index, name in enumerate(contract.depends_on):
            if name not in expected and not _meant_by(name, contract, everything):
                yield contract.fault(
                    ("depends_on", index), f"there is no contract '{name}'.{suggest(name, others)}"
                )


def _ordered(contracts: list[Contract], everything: Sequence[Contract]) -> ContractProject:
    resolved = {}
    for contract in contracts:
        meant = {name: _meant_by(name, contract, everything) for name in contract.depends_on}
        names = tuple(one.name if one else name for name, one in meant.items() if one is None or one.enabled)
        resolved[contract.name] = contract.model_copy(update={"depends_on": names})
    graph = {
        name: [one for one in contract.dependencies if one in resolved] for name, contract in resolved.items()
    }
    try:
        return ContractProject(
            {name: resolved[name] for name in graphlib.TopologicalSorter(graph).static_order()}
        )
    except graphlib.CycleError as error:
        cycle = error.args[1]
        message = f"these contracts form a cycle: {' -> '.join(cycle)}. One of them must read something else."
        raise ContractError([resolved[cycle[0]].fault(("source", "path"), message)]) from None
