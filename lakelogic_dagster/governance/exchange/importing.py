"""Recognising another tool's file, and drafting a contract for each dataset in it."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lakelogic_dagster.authoring.drafts import ContractDraft, table_name
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.dbt import importer
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried, read_file
from lakelogic_dagster.governance.exchange.gx import importer as gx_suite
from lakelogic_dagster.governance.exchange.odcs import importer as odcs_import
from lakelogic_dagster.names import suggest, unused


@dataclass
class _ForeignFile:
    what: str
    # By dataset, what fills its outline.
    datasets: dict[str, Callable[[ContractBuilder], None]] = field(default_factory=dict)
    # Keys of the file that belong to no dataset.
    rest: dict[str, Any] = field(default_factory=dict)

    def add(self, name: object, carry: Callable[[ContractBuilder], None]) -> None:
        self.datasets[unused(table_name(str(name)), {one.lower() for one in self.datasets})] = carry


def import_file(
    file: Path, *, dataset: str | None = None, every: bool = False, sample: ContractDraft | None = None
) -> list[ContractDraft]:
    """`dataset` picks one of several, or names the only one. Without it: `every` dataset, or the first."""
    try:
        found = _recognised(file, read_file(file))
        chosen = _chosen(file, found, dataset, every)
        if sample and len(chosen) > 1:
            raise NotCarried(
                "--source is the data of one dataset, and it has several. Pick one with --dataset"
            )
        drafts = []
        for name, own_name in chosen.items():
            builder = ContractBuilder(name, sample)
            found.datasets[own_name](builder)
            builder.leave_rest(Entries(found.rest), "the file")
            if others := [other for other in found.datasets if other not in chosen.values()]:
                advice = "a contract is for one. Pick it with --dataset, or give a folder as --output"
                builder.leave_out(f"the file's other datasets ({', '.join(others)})", advice)
            drafts.append(builder.draft(f"Imported from {file.name}, {found.what}."))
    except NotCarried as reason:
        raise LakeLogicError(f"{file}: {reason}.") from None
    return drafts


def _chosen(file: Path, found: _ForeignFile, dataset: str | None, every: bool) -> dict[str, str]:
    """The name in the file, by the name to give."""
    names = list(found.datasets)
    if dataset is None:
        return {name: name for name in (names if every else names[:1])}
    if dataset in names or len(names) == 1:
        return {dataset: dataset if dataset in names else names[0]}
    raise LakeLogicError(f"{file}: it has no dataset '{dataset}'.{suggest(dataset, names, listed=50)}")


def _recognised(file: Path, written: object) -> _ForeignFile:
    keys = written if isinstance(written, Mapping) else {}
    if isinstance(keys.get("expectations"), list):
        found = _ForeignFile("a Great Expectations suite")
        name = keys.get("expectation_suite_name") or keys.get("name") or file.stem
        found.add(str(name).replace(".", "_"), functools.partial(gx_suite.carry_suite, written=keys))
        return found
    if keys.get("kind") == "DataContract" or "apiVersion" in keys:
        return _odcs(keys)
    if any(isinstance(keys.get(kind), list) for kind in importer.KINDS):
        found, entries = _ForeignFile("a dbt schema"), Entries(keys)
        for table in importer.tables_in(entries):
            found.add(Entries(table).name("name"), functools.partial(importer.carry_table, written=table))
        if not found.datasets:
            raise NotCarried("it has no model, seed, snapshot or source table to make a contract of")
        found.rest = entries.rest()
        return found
    raise NotCarried(
        "it is not a Great Expectations suite (with 'expectations'), an ODCS contract (with 'apiVersion') or "
        "a dbt schema.yml (with a list of 'models' or 'sources'). Give one of those"
    )


def _odcs(written: Mapping[str, Any]) -> _ForeignFile:
    version = str(written.get("apiVersion"))
    if (
        not version.removeprefix("v").startswith("3.")
        or written.get("kind", "DataContract") != "DataContract"
    ):
        raise NotCarried(
            f"it is a {written.get('kind')} of apiVersion {version}. Give an ODCS 3 DataContract"
        )
    found = _ForeignFile(f"ODCS {version}")
    for one in Entries(written).items("schema"):
        name = Entries(one, "an object of its schema").name("name", "physicalName")
        found.add(name, functools.partial(odcs_import.carry_object, file=written, written=one))
    if not found.datasets:
        raise NotCarried("its schema has no object, so there is no dataset to make a contract of. Add one")
    return found
