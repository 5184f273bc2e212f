"""What a replay did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from lakelogic_dagster.runtime.report.report import Report

PUBLISHED = "published"


@dataclass
class ReplayReport:
    """Counts rows of the quarantine: `selected = released + still_failing + held_back`."""

    dataset: str
    run_id: str
    dry_run: bool = False
    # The released rows by their resolution, and those that were held back by why.
    resolutions: Counter[str] = field(default_factory=Counter)
    obstacles: Counter[str] = field(default_factory=Counter)
    still_failing: int = 0
    # Rows per fresh reason. A row can have several.
    reasons: Counter[str] = field(default_factory=Counter)
    # Records whose stored correction changed, and rows that the corrections name but that are not active.
    corrected: int = 0
    not_active: int = 0
    # The ledger of the records that were judged, for each partition.
    batches: list[Report] = field(default_factory=list, repr=False)

    @property
    def published_rows(self) -> int:
        return sum(batch.counts.good for batch in self.batches)

    @property
    def released(self) -> int:
        return self.resolutions.total()

    @property
    def held_back(self) -> int:
        return self.obstacles.total()

    @property
    def selected(self) -> int:
        return self.released + self.still_failing + self.held_back

    def as_dict(self) -> dict[str, Any]:
        counts = (
            "selected",
            "released",
            "still_failing",
            "held_back",
            "corrected",
            "not_active",
            "published_rows",
        )
        return {
            "dataset": self.dataset,
            "run_id": self.run_id,
            "dry_run": self.dry_run,
            "counts": {name: getattr(self, name) for name in counts},
            **{
                name: dict(getattr(self, name).most_common())
                for name in ("resolutions", "reasons", "obstacles")
            },
            "batches": [batch.as_dict() for batch in self.batches],
        }

    def summary(self) -> str:
        held = f" + {self.held_back:,} held back" if self.held_back else ""
        outcome = f"{self.released:,} released + {self.still_failing:,} still failing{held}"
        lines = [f"{self.dataset}: {self.selected:,} selected = {outcome}"]
        kinds = (("released", self.resolutions), ("failing", self.reasons), ("held back", self.obstacles))
        width = len(f"{max(count for _, found in kinds for count in [0, *found.values()]):,}")
        lines += [
            f"  {n:>{width},}  {kind}: {text}" for kind, found in kinds for text, n in found.most_common()
        ]
        notes = (
            (self.corrected, f"Corrected records: {self.corrected:,}."),
            (
                self.not_active,
                f"The corrections of rows that are not active were left out: {self.not_active:,}.",
            ),
            (self.dry_run, "This was a dry run: nothing was written."),
        )
        return "\n".join([*lines, *(f"  {note}" for is_due, note in notes if is_due)])
