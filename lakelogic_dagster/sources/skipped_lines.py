"""The lines of a file that have text and are no records."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass

from lakelogic_dagster.names import counted

_NAMES = ("title line", "comment line", "footer line", "repeated header")


@dataclass(frozen=True)
class SkippedLines:
    titles: int = 0
    comments: int = 0
    footers: int = 0
    repeated_headers: int = 0

    def __add__(self, other: "SkippedLines") -> "SkippedLines":
        return SkippedLines(*map(operator.add, self._counts, other._counts))

    @property
    def _counts(self) -> tuple[int, ...]:
        return self.titles, self.comments, self.footers, self.repeated_headers

    def notes(self) -> Iterator[str]:
        for count, name in zip(self._counts, _NAMES, strict=True):
            if count:
                yield f"{counted(count, name)} skipped"
