"""Loading one version: a file, a folder, or either as it is in a git revision."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lakelogic_dagster.contract.files.consumer_files import ConsumerFiles
from lakelogic_dagster.contract.files.defaults import Settings
from lakelogic_dagster.contract.files.finding import yaml_files
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import ContractError, LakeLogicError
from lakelogic_dagster.governance.catalog import Catalog
from lakelogic_dagster.governance.diff.git import Revision
from lakelogic_dagster.plan.loading import plan_faults, read_in_project
from lakelogic_dagster.plan.project import load_project, neighbours


@dataclass(frozen=True)
class ContractVersion:
    """One side of a comparison: a file or a folder, now or in a git revision."""

    path: Path
    is_file: bool
    # Those that are compared.
    contracts: list[Contract]
    # Those, and the others around them.
    catalog: Catalog
    revision: Revision | None = None

    def place_of(self, contract: Contract) -> str:
        return os.path.relpath(contract.file or "", self.path)


@contextlib.contextmanager
def both_sides(old: str, new: str) -> Iterator[tuple[ContractVersion, ContractVersion]]:
    """Each is a path, `REVISION:path`, or a revision alone, which stands for the other's path in it."""
    with tempfile.TemporaryDirectory(prefix="lakelogic-") as folder:
        paths = [Path(one) for one in (new, old) if Path(one).exists()]
        near = paths[0] if paths else Path.cwd()
        found = [
            _located(one, near, Path(folder, name).resolve()) for name, one in (("old", old), ("new", new))
        ]
        named = [path for path, _ in found if path] or [usual_folder()]
        places = [(path or named[0], revision) for path, revision in found]
        copies = [revision.copy_of(path) if revision else path for path, revision in places]
        kinds = {copy.is_file() for copy in copies if copy.exists()}
        if not kinds:
            raise LakeLogicError(f"neither version has {named[0]}. Check the path.")
        if len(kinds) > 1:
            raise LakeLogicError("one version is a file and the other a folder. Give two of a kind.")
        for (path, revision), copy, (written, _) in zip(places, copies, found, strict=True):
            if revision and written and not copy.exists():
                raise LakeLogicError(f"{revision.name} has no contracts at {path}. Check the path.")
        is_file = kinds.pop()
        first, second = (_side(copy, is_file, one) for copy, (_, one) in zip(copies, places, strict=True))
        yield first, second


def usual_folder() -> Path:
    return Path("contracts" if Path("contracts").is_dir() else ".")


def _located(written: str, near: Path, mirror: Path) -> tuple[Path | None, Revision | None]:
    if written and Path(written).exists():
        return Path(written), None
    name, _, inside = written.partition(":")
    if not (revision := Revision.find(name, near, mirror)):
        raise LakeLogicError(
            f"'{written}' is no file, no folder and no revision of a git repository here. "
            "Check the spelling; in a shallow clone, fetch the revision first."
        )
    revision.copy_contracts()
    # As in git, such a path starts at the top of the repository unless it starts with a dot.
    start = Path.cwd() if inside.partition("/")[0] in (".", "..") else revision.top
    return start / inside if inside else None, revision


def load_side(path: Path) -> ContractVersion:
    return _side(path, path.is_file(), None)


def _side(path: Path, is_file: bool, revision: Revision | None) -> ContractVersion:
    try:
        contracts = _contracts(path, may_be_absent=revision is not None)
    except ContractError as error:
        if not revision:
            raise
        top = f"{revision.copy_of(revision.top)}{os.sep}"
        faults = (replace(one, file=one.file.replace(top, f"{revision.name}:")) for one in error.faults)
        raise ContractError(faults) from None
    if revision:
        logic = [one.resolve(one.external_logic.path) for one in contracts if one.external_logic]
        revision.copy([os.path.relpath(file, revision.copy_of(revision.top)) for file in logic])
    return ContractVersion(path, is_file, contracts, Catalog([*neighbours(contracts), *contracts]), revision)


def _contracts(path: Path, *, may_be_absent: bool) -> list[Contract]:
    if may_be_absent and not (path.is_file() or yaml_files(path, recursive=True)):
        return []
    if not path.is_file():
        return list(load_project(path, hold_to_consumers=False).contracts.values())
    contract, faults = read_in_project(path, Settings())
    faults = [*faults, *plan_faults(contract)]
    contract, theirs = (contract, []) if faults else ConsumerFiles().attached(contract)
    if faults or theirs:
        raise ContractError([*faults, *theirs])
    return [contract]
