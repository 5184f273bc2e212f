"""What people have changed in quarantined records."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.names import matches
from lakelogic_dagster.sources.values.python_values import as_json
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry
from lakelogic_dagster.storage.quarantine.hidden_cells import WITHHELD

Record: TypeAlias = tuple[str, int | None]


@dataclass(frozen=True)
class Corrections:
    """The changes that people have made to quarantined records."""

    # The active rows that they name, and how many others they name.
    ids: frozenset[str] = frozenset()
    settled: int = 0
    changes: Mapping[Record, Mapping[str, Any]] = field(default_factory=dict)

    def applied(self, contract: Contract, entry: QuarantineEntry) -> tuple[QuarantineEntry, dict[str, Any]]:
        """The entry as it is to be stored, and the new values of its masked cells."""
        if not (changes := self.changes.get(entry.record)):
            return entry, {}
        fields = [
            one.name for one in contract.fields if one.masking and not contract.quarantine.keep_unmasked
        ]
        masked = [*entry.reading.masked, *fields]
        unstored = {name: one for name, one in changes.items() if one is not None and matches(name, masked)}
        stored = {**entry.correction, **changes, **dict.fromkeys(unstored, WITHHELD)}
        return replace(entry, correction_text=as_json(stored)), unstored
