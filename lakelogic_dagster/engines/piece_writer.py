"""Writing pieces to a folder while the next ones are computed."""

import contextlib
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.local import next_file
from lakelogic_dagster.engines.protocol import Engine, Piece

# Each holds a piece.
_MOST_WRITERS = 4


@contextlib.contextmanager
def piece_writer(engine: Engine, schema: Schema, folder: Path) -> Iterator[Callable[[Piece], None]]:
    """The files' names sort in the order of the pieces. A failure is raised later, but surely."""
    if engine.is_distributed:
        yield lambda piece: engine.write(piece, schema, folder)
        return

    writers = min(pa.cpu_count(), _MOST_WRITERS)
    pending: deque[Future[Path]] = deque()

    def written(piece: Piece) -> Path:
        engine.write(piece, schema, apart := Path(tempfile.mkdtemp(dir=folder.parent)))
        return apart

    def finish(leaving: int) -> None:
        while len(pending) > leaving:
            for file in sorted((apart := pending.popleft().result()).iterdir()):
                shutil.move(file, next_file(folder))
            apart.rmdir()

    with ThreadPoolExecutor(writers, "lakelogic") as threads:

        def write(piece: Piece) -> None:
            finish(writers - 1)
            pending.append(threads.submit(written, piece))

        yield write
        finish(0)
