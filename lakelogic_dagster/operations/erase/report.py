"""What an erasure did."""

from dataclasses import dataclass, field

from lakelogic_dagster.operations.erase.purge import Purged


@dataclass
class EraseReport:
    """What an erasure did, or in a dry run would do. It holds none of the values."""

    field_name: str
    values: int
    dry_run: bool
    tables: dict[str, Purged] = field(default_factory=dict)
    # Landing files, archives and databases that have a value. They are not ours to change.
    sources: list[str] = field(default_factory=list)
    # What could not be looked at or changed, and what the check afterwards still found.
    not_reached: list[str] = field(default_factory=list)
    remains: list[str] = field(default_factory=list)
