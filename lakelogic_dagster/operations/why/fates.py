"""What can become of a row."""

from dataclasses import dataclass

PUBLISHED, QUARANTINED, FILTERED, REPLACED = "published", "quarantined", "filtered out", "replaced"
NOT_LOADED, UNDONE, DELETED, COMBINED = "not yet loaded", "undone", "deleted", "combined"


@dataclass(frozen=True)
class Fate:
    """What became of one record in one table. It holds no value of the row."""

    # One of the words above, or a quarantine's `released` or `discarded`.
    state: str
    # The file or table that it came from, and its number there, as far as those are known.
    source: str | None = None
    record: int | None = None
    detail: str = ""

    @property
    def place(self) -> str:
        name = (self.source or "").rpartition("/")[2]
        return f"{name}, record {self.record:,}" if self.record and not name.startswith("table:") else name
