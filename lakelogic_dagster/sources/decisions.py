"""What was decided in quarantine about an input's records, to be applied whenever they are read."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.sources.values.raw_records import Identity


class Cell(NamedTuple):
    """A corrected cell: as the reader would give it, as it was written, and advice if it cannot be read."""

    value: Any
    written: str | None = None
    hint: str | None = None


@dataclass(frozen=True)
class Decision:
    """The correction or discard that applies to one record."""

    # The entry's own texts, which a new entry for the record takes over.
    raw: str | None = None
    reading: str | None = None
    correction: str | None = None
    cells: Mapping[str, Cell] = field(default_factory=dict)
    # Which of the record's rows to take out. The empty part is all of it.
    left_out: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Decisions:
    """Corrections and discards. Those of one input. It can be pickled."""

    # For records that are known by their content, and for those among equal ones, by their number too.
    by_content: Mapping[tuple[Identity, int | None], Decision] = field(default_factory=dict)
    by_number: Mapping[int, Decision] = field(default_factory=dict)
    is_replay: bool = False
    # In a replay, the columns that only other inputs of the records' batch had.
    others: Schema = field(default_factory=dict)
    # Each set of columns, as squeezed keys, that some of the contents hold as hashes under this secret.
    hashed: frozenset[frozenset[str]] = frozenset()
    secret: str = field(default="", repr=False)

    @property
    def all(self) -> list[Decision]:
        return [*self.by_content.values(), *self.by_number.values()]

    def of(self, number: int, content: Identity) -> Decision | None:
        forms = [content, *(self._masked(content, names) for names in sorted(self.hashed, key=sorted))]
        found = (self.by_content.get((form, row)) for row in (number, None) for form in forms)
        return self.by_number.get(number) or next(filter(None, found), None)

    def _masked(self, content: Identity, names: frozenset[str]) -> Identity:
        def hashed(text: str) -> str:
            return hashlib.sha256((self.secret + text).encode(errors="replace")).hexdigest()

        return frozenset((name, hashed(text) if name in names else text) for name, text in content)


def malformed(text: str) -> Identity:
    """The content of a record that has no cells."""
    return frozenset({("\0", text)})
