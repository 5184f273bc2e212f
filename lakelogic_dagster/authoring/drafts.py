"""A first contract, inferred or imported, for a person to read, edit and keep."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlglot.dialects.duckdb import DuckDB

from lakelogic_dagster.authoring.yaml_text import bare, to_yaml
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.sql.binder.parser import quoted_name

_KEYWORDS = {word for words in DuckDB.Tokenizer.KEYWORDS for word in words.lower().split()}
_KEYWORDS |= {word.lower() for word in DuckDB.Parser.NO_PAREN_FUNCTION_PARSERS}


@dataclass(frozen=True)
class LocalPath:
    """A path that is written relative to wherever the draft is saved, between fixed text."""

    path: Path
    prefix: str = ""
    # How a table's folder is told from a table's name.
    needs_slash: bool = False

    def seen_from(self, folder: Path) -> str:
        folder = folder.resolve()
        shares_a_folder = len(Path(os.path.commonpath([folder, self.path])).parts) > 1
        written = Path(os.path.relpath(self.path, folder) if shares_a_folder else self.path).as_posix()
        return self.prefix + (f"./{written}" if self.needs_slash and "/" not in written else written)


class ContractDraft:
    """A first contract.

    `notes` has what its reader should know. They are in the text too, as a comment at the top.
    """

    def __init__(self, document: Mapping[str, Any], heading: str, notes: Sequence[str] = ()) -> None:
        self.document, self._heading, self.notes = document, heading, tuple(notes)

    @property
    def dataset(self) -> str:
        written = bare(self.document)
        return str(written.get("info", {}).get("table_name") or written["dataset"])

    def to_dict(self) -> dict[str, Any]:
        """As `DataProcessor` and `load_contract` take it."""
        return dict(bare(self._placed(Path.cwd())))

    def to_yaml(self) -> str:
        return self._text(Path.cwd())

    def show(self) -> None:
        print(self.to_yaml(), end="")

    def save(self, path: str | os.PathLike[str]) -> Path:
        """A different file that is there already is kept beside it, with the ending `.bak`."""
        file = Path(path).expanduser()
        save_text(self._text(file.parent), file)
        return file

    def __repr__(self) -> str:
        return f"<ContractDraft of {self.dataset}>"

    def _text(self, folder: Path) -> str:
        return to_yaml(self._placed(folder), self._heading)

    def _placed(self, folder: Path) -> Mapping[str, Any]:
        source = self.document.get("source")
        if not isinstance(source, Mapping) or not isinstance(path := source.get("path"), LocalPath):
            return self.document
        return {**self.document, "source": {**source, "path": path.seen_from(folder)}}


def save_text(text: str, file: Path) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.is_file() and (earlier := file.read_bytes()) not in (b"", text.encode()):
            copies = (file.with_name(f"{file.name}.bak{number or ''}") for number in itertools.count())
            next(copy for copy in copies if not copy.exists()).write_bytes(earlier)
        file.write_bytes(text.encode())
    except OSError as error:
        raise LakeLogicError(f"{file}: cannot be written ({error.strerror}). Choose another path.") from None


def identifier(text: str, default: str = "") -> str:
    """Text as the name of a dataset or a rule."""
    return re.sub("[^a-z0-9]+", "_", text.lower()).strip("_") or default


def table_name(text: str) -> str:
    """As it is, if it can name a table."""
    return text if re.fullmatch("[A-Za-z0-9_][A-Za-z0-9_-]*", text) else identifier(text, "dataset")


def sql_name(name: str) -> str:
    """In quotes only where it has to be."""
    is_plain = re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _KEYWORDS
    return name if is_plain else quoted_name(name)
