"""The files of a change log. The ledger lists those that count, so they are committed with the table."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lakelogic_dagster.locations import Location
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.ledger.ledger import Ledger, LogFile
from lakelogic_dagster.storage.ledger.manifests import DamagedError
from lakelogic_dagster.storage.tables.file_rows import FileRows
from lakelogic_dagster.storage.tables.table import Target

_NAME = re.compile(r"(\d+)-\d+\.parquet$")


def _folder(target: Target) -> Location:
    return target.own_folder / "changes"


def rows_of(target: Target, file: LogFile) -> FileRows:
    return FileRows(_folder(target) / file.name, file.size, file.rows)


def check_whole(target: Target, ledger: Ledger) -> None:
    with writing(target.place):
        present = {found[0] for file in _folder(target).files() if (found := _NAME.search(str(file)))}
    if lost := ledger.log_files.keys() - present:
        raise DamagedError(_folder(target) / min(lost))


def moved_in(target: Target, ledger: Ledger, files: Mapping[Path, LogFile], commit: int) -> Ledger:
    named = {}
    for number, (path, file) in enumerate(files.items()):
        name = f"{commit}-{number}.parquet"
        with writing(target.place):
            (_folder(target) / name).move_here(path)
        named[name] = file._replace(name=name)
    return replace(ledger, log_files={**ledger.log_files, **named})


def clear(target: Target, ledger: Ledger, commit: int) -> None:
    """After a commit: the files that it replaced, and those of earlier ones that can no longer land."""
    with contextlib.suppress(OSError):
        for file in _folder(target).files():
            if (
                (found := _NAME.search(str(file)))
                and int(found[1]) <= commit
                and found[0] not in ledger.log_files
            ):
                file.delete()
