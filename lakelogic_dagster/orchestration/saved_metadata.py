"""What a run leaves beside a table for the runs that have no batch of their own to show.

Dagster shows only an asset's latest events, and has no public way to read a check's last result. Nothing but
the UI depends on these notes, and they hold no value of any row.
"""

import contextlib
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.locations import Location
from lakelogic_dagster.sources.inputs import short_digest
from lakelogic_dagster.storage.staging import staging_for
from lakelogic_dagster.storage.tables.table import Target


class SavedMetadata(BaseModel):
    """A small JSON file beside a table, which only the UI depends on."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    kind: ClassVar[str]

    format: Literal[1] = 1

    @classmethod
    def recalled(cls, table: Target, partition: str | None = None) -> Self:
        """A blank one, if it is missing or damaged."""
        try:
            return cls.model_validate_json(cls._place(table, partition).read_bytes())
        except (OSError, ValidationError):
            return cls()

    def keep(self, table: Target, partition: str | None = None) -> None:
        """The run has published by now, so it must not fail for want of this."""
        with contextlib.suppress(OSError, StorageError), staging_for(table) as staging:
            (file := staging.scratch / self.kind).write_text(self.model_dump_json(), "utf-8")
            self._place(table, partition).move_here(file)

    @classmethod
    def _place(cls, table: Target, partition: str | None) -> Location:
        ending = f"-{short_digest(partition)}" if partition else ""
        return table.own_folder / "dagster" / f"{cls.kind}{ending}.json"
