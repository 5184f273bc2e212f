"""The rows that a stage sets aside, gathered from many pieces."""

import math
from collections.abc import Callable

from lakelogic_dagster.engines.gathering import Gathering
from lakelogic_dagster.engines.local import in_slices
from lakelogic_dagster.engines.protocol import PIECE_ROWS, Engine, Piece, Workers
from lakelogic_dagster.sql.ir.relations import Filter, Relation, Scan

# With its reasons and its record as text, such a row is several times the size of a good one.
_MOST_CELLS, _MOST_BYTES = 4 * PIECE_ROWS, 16 << 20


class RejectedBuffer:
    """Collects quarantined rows.

    They are few, and the query that describes them is long, so it runs and is written once for many.
    """

    def __init__(self, engine: Engine, rows: Relation, sink: Callable[[Piece], None]) -> None:
        self._engine, self._rows, self._sink = engine, rows, sink
        choices = (step for step in rows.walk() if isinstance(step, Filter) and isinstance(step.input, Scan))
        self._choice = next(choices, None)
        self._most_rows = math.ceil(_MOST_CELLS / len(rows.scans[0].columns))
        self._waiting, self._reasons = Gathering(self._most_rows, _MOST_BYTES), 0

    def add(self, piece: Piece, count: int, reasons: int) -> None:
        """`count` of the piece's rows are set aside, with at most so many `reasons` among them."""
        engine = self._engine
        chosen = engine.run(self._choice, piece) if self._choice else piece
        if isinstance(engine, Workers):
            self._sink(engine.run_in_workers(self._rows, chosen))
        elif count >= self._most_rows:
            self.flush()
            self._describe(chosen, reasons)
        else:
            self._waiting.add(engine.joined([chosen]))
            self._reasons += reasons
            if self._waiting.is_full:
                self.flush()

    def flush(self) -> None:
        if self._waiting:
            reasons, self._reasons = self._reasons, 0
            self._describe(self._engine.joined(self._waiting.take()), reasons)

    def _describe(self, piece: Piece, reasons: int) -> None:
        # Beside its reasons, a row has one long text, which says how it was read.
        for rows in in_slices(piece, self._rows, 1 + math.ceil(reasons / len(piece))):
            self._sink(self._engine.run(self._rows, rows))
