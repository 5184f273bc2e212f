"""What one run leaves in memory."""

from dataclasses import dataclass, field

from lakelogic_dagster.engines.protocol import Piece
from lakelogic_dagster.plan.model import Plan
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.storage.commit.written_rows import WrittenRows


@dataclass
class KeptRows:
    """A run's rows, as the engine holds them."""

    raw: list[Piece] = field(default_factory=list)
    good: list[Piece] = field(default_factory=list)
    bad: list[Piece] = field(default_factory=list)
    removed: list[Piece] = field(default_factory=list)


@dataclass(frozen=True)
class RunOutcome:
    """A run's report, and the way to its rows."""

    report: Report
    compiled: CompiledBatch
    kept: KeptRows | None = None
    written: WrittenRows = field(default_factory=WrittenRows)

    @property
    def plan(self) -> Plan:
        return self.compiled.plan
