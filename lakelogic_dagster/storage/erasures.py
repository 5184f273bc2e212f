"""The record of each erasure: keyed hashes by table, and never a value.

It is not in the ledger, so that it outlasts a restore and a full refresh. A copy at the top of the lake
outlasts the table too, and reaches contracts that are written later.
"""

import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import PurePath
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import LakeLogicError, StorageError
from lakelogic_dagster.locations import Location
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.source_shape import SECRET_VARIABLE
from lakelogic_dagster.sources.erasures import ErasedValues, Erasures
from lakelogic_dagster.sources.inputs import short_digest
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.lake import Targets
from lakelogic_dagster.storage.staging import staging_for
from lakelogic_dagster.storage.tables.table import OWN_FOLDER

FORMAT = 1
# In place of a table's name: for any contract that has a personal field of the column's name.
ANY_TABLE = "*"
_FOLDER = "erasures"


def masking_secret(why: str) -> str:
    if not (secret := os.environ.get(SECRET_VARIABLE)):
        raise LakeLogicError(
            f"{why} Set ${SECRET_VARIABLE} to a long random text, the same for every run and every erasure."
        )
    return secret


def _folders(targets: Targets) -> list[Location]:
    root = targets.lake.root
    return [
        targets.good.own_folder / _FOLDER,
        *[root / OWN_FOLDER / _FOLDER] * root.contains(targets.good.place),
    ]


def record(targets: Targets, name: str, values: Sequence[ErasedValues], secret: str) -> None:
    """Each file is whole or absent, since a run that cannot read one must stop."""
    listed = [{**asdict(one), "hashes": sorted(one.hashes)} for one in values]
    text = json.dumps(
        {"format": FORMAT, "secret": short_digest(_FOLDER, secret), "table": name, "values": listed}
    )
    file_name = f"{short_digest(name)}-{short_digest(text)}.json"
    for folder in _folders(targets)[name == ANY_TABLE :]:
        with staging_for(targets.good) as staging, writing(folder):
            (file := staging.scratch / uuid.uuid4().hex).write_text(text, "utf-8")
            (folder / file_name).move_here(file)


def _records(targets: Targets, names: Sequence[str]) -> Iterator[tuple[Location, Mapping[str, Any]]]:
    own, *shared = _folders(targets)
    starts = tuple(f"{short_digest(name)}-" for name in names)
    with writing(own):
        files = [
            *own.files(),
            *(
                one
                for folder in shared
                for one in folder.files()
                if PurePath(str(one)).name.startswith(starts)
            ),
        ]
        for file in {PurePath(str(one)).name: one for one in files}.values():
            try:
                found = json.loads(file.read_bytes())
            except ValueError:
                raise StorageError(f"{file}: this record of an erasure is damaged. Restore it.") from None
            if found["format"] > FORMAT:
                raise StorageError(f"{file}: a newer version of lakelogic_dagster wrote this. Upgrade.")
            yield file, found


def _renamed(values: ErasedValues, contract: Contract) -> ErasedValues:
    def field_of(name: str) -> str:
        return next((one.name for one in contract.fields if matches(name, one.aliases)), name)

    return replace(
        values, columns=tuple(map(field_of, values.columns)), blanks=tuple(map(field_of, values.blanks))
    )


def record_new_names(contract: Contract, targets: Targets) -> None:
    """So that an erasure outlasts the alias that led to it."""
    found = erasures_of(contract, targets)
    if found and (renamed := [new for one in found.values if (new := _renamed(one, contract)) != one]):
        record(targets, contract.name, renamed, found.secret)


def erasures_of(contract: Contract, targets: Targets) -> Erasures | None:
    """A column that has become a field's alias counts under both names."""
    personal = [name for one in contract.fields if one.is_personal for name in (one.name, *one.aliases)]
    merged: dict[ErasedValues, frozenset[str]] = {}
    secret = ""
    for file, found in _records(targets, [contract.name, ANY_TABLE]):
        values = [
            ErasedValues(**{**each, **{key: tuple(each[key]) for key in ("columns", "blanks")}})
            for each in found["values"]
        ]
        if found["table"] == ANY_TABLE and not any(
            matches(name, personal) for one in values for name in one.columns
        ):
            continue
        secret = masking_secret(
            f"{contract.name}: people have been erased from it, and only the secret tells their rows."
        )
        if found["secret"] != short_digest(_FOLDER, secret):
            raise LakeLogicError(
                f"{file}: this erasure was recorded with another ${SECRET_VARIABLE}, so a load could bring "
                "those rows back. Put that secret back."
            )
        for one in (*values, *(_renamed(one, contract) for one in values)):
            key = replace(one, hashes=frozenset())
            merged[key] = merged.get(key, frozenset()).union(one.hashes)
    return (
        Erasures([replace(key, hashes=hashes) for key, hashes in merged.items()], secret) if merged else None
    )
