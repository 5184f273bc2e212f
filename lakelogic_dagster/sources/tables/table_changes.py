"""What a Delta table's log says happened between two of its versions."""

from dataclasses import dataclass, field
from typing import Any

from lakelogic_dagster.locations import Location
from lakelogic_dagster.sources.tables.delta_log import Commit, read_commit

# Every commit of ours has a transaction of this application, so two that compete cannot both land.
APPLICATION = "lakelogic_dagster"
_DELETES = ("DELETE", "TRUNCATE")


class RewrittenError(Exception):
    """The rows that are new cannot be told from the others. Its text says why, after the table's name."""


@dataclass
class TableChanges:
    """What happened to a Delta table between two versions."""

    # The `add` actions that brought rows.
    added: list[dict[str, Any]] = field(default_factory=list)
    # After the table's name: why rows were not only added, and how another tool removed some.
    why_not_added: str | None = None
    foreign_removal: str | None = None
    is_known: bool = True
    has_foreign_commits: bool = False
    is_overwritten: bool = False
    # Whether stored rows were changed in some other way than by overwriting or deleting them.
    is_updated: bool = False

    @classmethod
    def unknown(cls, why: str, *, is_overwritten: bool = False) -> "TableChanges":
        return cls(why_not_added=why, is_known=False, is_overwritten=is_overwritten)

    @property
    def only_add(self) -> bool:
        return self.why_not_added is None

    @property
    def only_add_or_delete(self) -> bool:
        return self.is_known and not (self.is_overwritten or self.is_updated)

    @property
    def are_all_ours(self) -> bool:
        return self.is_known and not self.has_foreign_commits


def changes_between(table: Location, after: int, up_to: int) -> TableChanges:
    """Compaction moves rows, and says that it changes no data."""
    changes = TableChanges()
    for version in range(after + 1, up_to + 1):
        if (commit := read_commit(table, version)) is None:
            return TableChanges.unknown(f"no longer has version {version} in its log")
        added, removed = (
            [one for one in commit.of_kind(kind) if one.get("dataChange")] for kind in ("add", "remove")
        )
        is_ours = any(one["appId"] == APPLICATION for one in commit.of_kind("txn"))
        operation = commit.info.get("operation")
        changes.has_foreign_commits |= bool(added or removed) and not is_ours
        if not removed and operation != "RESTORE":
            changes.added += added
            continue
        what = (
            f"had rows {'deleted' if operation in _DELETES else 'replaced or deleted'} in version {version}"
        )
        changes.why_not_added = changes.why_not_added or what
        overwrites = is_ours or _overwrites(commit)
        changes.is_overwritten |= overwrites
        changes.is_updated |= not overwrites and operation not in _DELETES
        if not is_ours and (overwrites or operation in _DELETES):
            changes.foreign_removal = changes.foreign_removal or what
    return changes


def _overwrites(commit: Commit) -> bool:
    parameters = commit.info.get("operationParameters") or {}
    is_partial = parameters.get("predicate") not in (None, "", "[]")
    return "REPLACE" in str(commit.info.get("operation")) or (
        parameters.get("mode") == "Overwrite" and not is_partial
    )
