"""From a document to a contract, with every fault that the models find."""

import re
import typing
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from lakelogic_dagster.contract.base import NOT_SUPPORTED, Section
from lakelogic_dagster.contract.consumers import CONSUMES
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.yaml_document import Document, Items, KeyPath, Keys
from lakelogic_dagster.errors import ContractError, Fault
from lakelogic_dagster.names import nearest, spaced_key, suggest

_Section = TypeVar("_Section", bound=Section)

_DATASET_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_EXPECTED = {
    "string_type": "text",
    "string_too_short": "text that is not empty",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "tuple_type": "a list",
    "model_type": "keys and values",
    "dict_type": "keys and values",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "decimal_type": "a number",
    "decimal_parsing": "a number",
}


def read_contract(document: Document) -> tuple[Contract, list[Fault]]:
    """The contract without its faulty parts, and their faults.

    What is left is still checked, so that one attempt reports everything.
    """
    if CONSUMES in document.root:
        message = (
            "this is a consumer's contract, which is checked when its producer runs. Give the producer's."
        )
        raise ContractError([document.fault((CONSUMES,), message)])
    contract, own = read_section(Contract, document, stand_ins={"version": "0"})
    contract._document = document
    faults = [*document.faults, *own]
    return contract, [*faults, *_naming_faults(contract, named=not faults)]


def read_section(
    model: type[_Section], document: Document, stand_ins: Mapping[str, object] | None = None
) -> tuple[_Section, list[Fault]]:
    """`stand_ins` take the place of required keys that are missing or at fault."""
    faults: list[Fault] = []
    damaged: list[object] = []
    given: Mapping[str, Any] = document.root
    while True:
        try:
            return model.model_validate(given), faults
        except ValidationError as error:
            found = error.errors()
            problems = [problem for problem in found if not _is_echo(problem, found)]
            faults += [
                document.fault(problem["loc"], _explain(problem, model))
                for problem in problems
                if not _follows_from(damaged, document.root, problem)
            ]
            damaged += _take_out(document.root, problems)
            written = {key: value for key, value in document.root.items() if value is not None}
            given = {**(stand_ins or {}), **written}


def _is_echo(problem: ErrorDetails, problems: list[ErrorDetails]) -> bool:
    """A key is not missing when it is only misspelt."""
    if problem["type"] != "missing":
        return False
    *parent, missing = problem["loc"]
    extras = [
        str(other["loc"][-1])
        for other in problems
        if other["type"] == "extra_forbidden" and list(other["loc"][:-1]) == parent
    ]
    return any(nearest(extra, [str(missing)]) for extra in extras)


def _follows_from(damaged: list[object], root: Keys, problem: ErrorDetails) -> bool:
    """Whether the problem is only that an earlier round took something out of this mapping."""
    place = problem["loc"][:-1] if problem["type"] == "missing" else problem["loc"]
    node: Any = root
    for holder, part in _trail(root, place):
        node = holder[part]
    return any(node is mapping for mapping in damaged)


def _trail(root: Keys, path: KeyPath) -> Iterator[tuple[Any, Any]]:
    node: Any = root
    for part in path:
        in_keys = isinstance(node, Keys) and part in node
        if not (in_keys or (isinstance(node, Items) and isinstance(part, int) and part < len(node))):
            return
        yield node, part
        node = node[part]


def _take_out(root: Keys, problems: list[ErrorDetails]) -> list[object]:
    """Remove what the problems point at, and return the mappings that lost something."""
    trails = [list(_trail(root, problem["loc"])) for problem in problems]
    doomed = {(id(trail[-1][0]), trail[-1][1]): trail for trail in trails if trail}
    ends = [trail[-1] for trail in doomed.values()]
    for holder, part in sorted(ends, key=lambda end: -end[1] if isinstance(end[1], int) else 0):
        del holder[part]
        if isinstance(holder, Items):
            del holder.places[part]
    return [holder for trail in doomed.values() for holder, _ in trail[-2:] if holder is not root]


def _explain(problem: ErrorDetails, model: type[Section]) -> str:
    kind, path, given = problem["type"], problem["loc"], problem["input"]
    if kind == "extra_forbidden":
        return _explain_key(path, model)
    if kind == "missing":
        return f"'{path[-1]}' is missing. Add it."
    if kind == "value_error":
        return str(problem["ctx"]["error"])
    shown = "a list" if isinstance(given, list) else "a mapping" if isinstance(given, dict) else repr(given)
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        return f"{shown} is not a choice here.{suggest(str(given), choices)}"
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, found {'nothing' if given is None else shown}."
    return f"{problem['msg'].replace('Input', 'the value').replace('Tuple', 'the list')}, found {shown}."


def _explain_key(path: KeyPath, section: type[Section]) -> str:
    for part in path[:-1]:
        if isinstance(part, str) and part in section.model_fields:
            section = next(_sections_in(section.model_fields[part].annotation), section)
    key = str(path[-1])
    if key in section.unsupported:
        return f"'{key}' {NOT_SUPPORTED}, and a contract is never run with a key ignored. Remove it."
    known = [field.alias or name for name, field in section.model_fields.items()]
    hint = suggest(key, [*known, *sorted(section.unsupported)], listed=0) or suggest(key, known, listed=30)
    return f"unknown key '{key}'.{hint}"


def _sections_in(annotation: object) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _sections_in(argument)


def _naming_faults(contract: Contract, *, named: bool) -> Iterator[Fault]:
    if not contract.name:
        if named:
            yield contract.fault((), "the contract has no name. Add 'dataset'.")
    elif not _DATASET_NAME.fullmatch(contract.name):
        yield contract.fault(
            contract.name_key,
            f"'{contract.name}' cannot name a table. Set 'dataset' to letters, digits and '_'.",
        )
    seen: dict[str, str] = {}
    for index, field in enumerate(contract.fields):
        key = spaced_key(field.name)
        if key in seen:
            message = (
                f"'{field.name}' matches the same column as the field '{seen[key]}'. Rename or remove one."
            )
            yield contract.fault(("model", "fields", index, "name"), message)
        seen[key] = field.name
