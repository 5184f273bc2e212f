"""Finding and reading the files in which consumers say what they depend on."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path

from lakelogic_dagster.contract import yaml_document
from lakelogic_dagster.contract.consumers import CONSUMES, ConsumerContract
from lakelogic_dagster.contract.files.defaults import Settings, placeholder_values
from lakelogic_dagster.contract.files.finding import yaml_files
from lakelogic_dagster.contract.files.placeholders import fill_in, filled
from lakelogic_dagster.contract.files.project_files import project_files_above
from lakelogic_dagster.contract.files.reader import read_section
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.yaml_document import Document
from lakelogic_dagster.errors import ContractError, Fault
from lakelogic_dagster.names import spaced_key

CONSUMERS_FOLDER = "consumers"
_KEY_AND_VALUE = re.compile(rf"""^["']?{CONSUMES}["']?\s*:\s*(.*)""", re.MULTILINE)


def is_consumer_file(file: Path) -> bool:
    return _consumed_by(file) is not None


def read_consumer(file: Path, settings: Settings) -> tuple[ConsumerContract, list[Fault]]:
    """It gets its project's placeholders, but not the defaults, which are for producers."""
    written = yaml_document.from_file(file)
    above = project_files_above(file)
    elsewhere = {name for one in above for values in one.own.environments.values() for name in values}
    fill_in(written, placeholder_values(above, settings), elsewhere, "Set it in _system.yaml.")
    consumer, own = read_section(ConsumerContract, written, stand_ins={CONSUMES: "?"})
    consumer._document = written
    faults = [*written.faults, *own]
    return consumer, faults or list(_own_faults(consumer, written))


class ConsumerFiles:
    """Looks through each folder, and reads each file, once."""

    def __init__(self, also_below: Path | None = None) -> None:
        self._also_below = also_below
        self._in = functools.cache(_consumer_files_in)
        self._read: dict[Path, tuple[ConsumerContract, list[Fault]]] = {}

    def read(self, file: Path, settings: Settings) -> tuple[ConsumerContract, list[Fault]]:
        if (key := file.resolve()) not in self._read:
            self._read[key] = read_consumer(key, settings)
        return self._read[key]

    def attached(self, producer: Contract) -> tuple[Contract, list[Fault]]:
        """The producer with its consumers, and the faults of their files."""
        settings = Settings(*producer.membership.settings)
        found: dict[str, ConsumerContract] = {}
        faults: list[Fault] = []
        for file, named in self._near(producer).items():
            if "{" in named:
                named = filled(named, placeholder_values(project_files_above(file), settings))
            if not re.search(rf"(?<![\w-]){re.escape(producer.name)}(?![\w.-])", named, re.IGNORECASE):
                continue
            try:
                consumer, own = self.read(file, settings)
            except ContractError as error:
                faults += error.faults
                continue
            faults += own
            if consumer.producer.lower() != producer.name.lower():
                continue
            if (first := found.setdefault(consumer.name.lower(), consumer)) is not consumer:
                message = f"{first.label} is also '{consumer.name}' consuming {producer.name}. Rename one."
                faults.append(consumer.fault(("name",), message))
        return producer.with_consumer_files(tuple(found.values())) if found else producer, faults

    def _near(self, producer: Contract) -> dict[Path, str]:
        """Anywhere in its project. Without one: beside it, or in a `consumers` folder beside or above it."""
        if producer.file is None:
            return {}
        if producer.membership.root:
            return self._in(producer.membership.root, True)
        folders = producer.file.resolve().parents
        found = dict(self._in(folders[0], False))
        found |= self._in(self._also_below, True) if self._also_below else {}
        for folder in folders:
            found |= self._in(folder / CONSUMERS_FOLDER, True)
        return found


def _consumer_files_in(folder: Path, recursive: bool) -> dict[Path, str]:
    named = {file: _consumed_by(file) for file in yaml_files(folder, recursive=recursive)}
    return {file: text for file, text in named.items() if text is not None}


def _consumed_by(file: Path) -> str | None:
    """What a file has under `consumes`, also where a fault elsewhere makes it no YAML."""
    text = ""
    with contextlib.suppress(OSError):
        # Without its zeros, UTF-16 reads as ASCII does.
        text = file.read_bytes().replace(b"\0", b"").decode("ascii", "ignore")
    if CONSUMES not in text:
        return None
    try:
        root = yaml_document.from_file(file).root
    except ContractError:
        found = _KEY_AND_VALUE.search(text)
        return found[1] if found else None
    return str(root[CONSUMES]) if CONSUMES in root else None


def _own_faults(consumer: ConsumerContract, written: Document) -> Iterator[Fault]:
    if not consumer.contact:
        yield written.fault((), "a breach must say whom to contact. Add 'owner'.")
    for key in ("owner", "contact", "description"):
        if key in written.root and getattr(consumer.info, key):
            yield written.fault((key,), f"'{key}' is also given under 'info'. Keep one.")
    if sum(map(bool, (consumer.given_name, consumer.dataset, consumer.info.table_name))) > 1:
        yield written.fault(("name",), "the consumer is named twice. Keep 'name'.")
    names = [spaced_key(field.name) for field in consumer.fields]
    for index, name in enumerate(names):
        if name in names[:index]:
            yield written.fault(("model", "fields", index), "this field is listed twice. Merge the two.")
