"""A revision's contracts, copied out of git. Nothing in the repository is changed."""

import io
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lakelogic_dagster.contract.files.project_files import FILE_NAMES
from lakelogic_dagster.errors import LakeLogicError


def _git(folder: Path, *words: str, given: bytes = b"") -> bytes | None:
    """None if git refuses."""
    try:
        done = subprocess.run(["git", *words], cwd=folder, input=given, capture_output=True, check=False)
    except OSError:
        raise LakeLogicError("a revision is read with git, which cannot be run here. Install it.") from None
    return None if done.returncode else done.stdout


@dataclass(frozen=True)
class Revision:
    """The contracts of one git commit, copied to a temporary folder."""

    name: str
    commit: str
    top: Path
    # Stands for the file system's root, so that project files above the repository have their place too.
    mirror: Path

    @classmethod
    def find(cls, name: str, near: Path, mirror: Path) -> "Revision | None":
        if not name or name.startswith("-") or "\0" in name:
            return None
        folder = next(one for one in (near.resolve(), *near.resolve().parents) if one.is_dir())
        top = _git(folder, "rev-parse", "--show-toplevel")
        commit = top and _git(
            folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
        )
        if not (top and commit and commit.strip().isalnum()):
            return None
        return cls(name, commit.decode().strip(), Path(os.fsdecode(top.rstrip(b"\n"))).resolve(), mirror)

    def copy_of(self, path: Path) -> Path:
        absolute = path.resolve()
        return self.mirror / absolute.relative_to(absolute.anchor)

    def original_of(self, text: str) -> str:
        """The same text, with each place in the copy as it is in the working tree."""
        return text.replace(str(self.copy_of(self.top)), str(self.top))

    def copy_contracts(self) -> None:
        listing = _git(self.top, "ls-tree", "-r", "-z", "--name-only", "--full-tree", self.commit) or b""
        names = [os.fsdecode(name) for name in listing.split(b"\0")]
        self.copy_of(self.top).mkdir(parents=True, exist_ok=True)
        self.copy([name for name in names if name.lower().endswith((".yaml", ".yml"))])
        for file in (folder / name for folder in self.top.parents for name in FILE_NAMES):
            if file.is_file():
                shutil.copyfile(file, self.copy_of(file.parent) / file.name)

    def copy(self, names: Sequence[str]) -> None:
        """Files by their paths from the top. One that the revision lacks is left out."""
        names = [name for name in names if "\n" not in name and ".." not in Path(name).parts]
        asked = b"".join(os.fsencode(f"{self.commit}:{name}\n") for name in names)
        answers = _git(self.top, "cat-file", "--batch", "--follow-symlinks", given=asked)
        if answers is None:
            raise LakeLogicError(f"git cannot read the files of {self.name}. Fetch that revision in full.")
        stream = io.BytesIO(answers)
        for name in names:
            *_, kind, size = stream.readline().split()
            content = stream.read(int(size) + 1)[:-1] if size.isdigit() else b""
            if kind == b"blob" and size.isdigit():
                file = self.copy_of(self.top) / name.lstrip("/")
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
