"""What holds for all the cells of a file's columns of numbers and dates, as far as they have been seen."""

from collections.abc import Mapping

import pyarrow.compute as pc

from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.sources.cells import normalizing
from lakelogic_dagster.sources.inputs import Chunk
from lakelogic_dagster.sql.types.from_text import usual_spelling

# The usual spellings make a record's pattern long. It pays for a large file, if RE2 has room for it.
_USUAL_FROM_BYTES, _USUAL_UP_TO_COLUMNS = 1 << 18, 150


class TypedCells:
    """Whether all the cells seen so far of each column have the usual spelling of its type."""

    def __init__(self, typed: Mapping[int, DataType], file_bytes: int) -> None:
        self._typed = typed
        # As in a survey.
        self.is_plain = True
        self.usual = (
            dict(typed) if file_bytes >= _USUAL_FROM_BYTES and len(typed) <= _USUAL_UP_TO_COLUMNS else {}
        )

    @property
    def patterns(self) -> dict[int, str]:
        """By position. Records whose cells all match change nothing, and so need not be seen."""
        plain = {at: normalizing.plain_cell(one) for at, one in self._typed.items() if self.is_plain}
        return plain | {at: f"(?:{usual_spelling(one)})?" for at, one in self.usual.items()}

    def see(self, chunk: Chunk) -> None:
        def is_usual(at: int) -> bool:
            fits = pc.match_substring_regex(chunk.columns[at], f"^{usual_spelling(self._typed[at])}$")
            return bool(pc.all(fits, min_count=0).as_py())

        self.usual = {at: one for at, one in self.usual.items() if is_usual(at)}
        others = {at: one for at, one in self._typed.items() if at not in self.usual}
        self.is_plain = self.is_plain and normalizing.is_plain(chunk, others)
