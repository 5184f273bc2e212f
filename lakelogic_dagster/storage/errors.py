"""Turning a library's complaint about storage into an error of ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from lakelogic_dagster.errors import StorageError, first_line
from lakelogic_dagster.locations import Location


class CommitConflictError(StorageError):
    """Another run has committed since the table was opened."""

    def __init__(self, table: object) -> None:
        super().__init__(table)

    def __str__(self) -> str:
        return f"{self.args[0]}: another run published first, so this one loaded nothing. Run again."


@contextmanager
def writing(table: Location | Path, engine_errors: tuple[type[BaseException], ...] = ()) -> Iterator[None]:
    from deltalake.exceptions import DeltaError

    # Arrow gives the last for a damaged name in a footer.
    errors: tuple[type[BaseException], ...] = (DeltaError, OSError, pa.ArrowException, UnicodeDecodeError)
    try:
        yield
    except errors + engine_errors as error:
        detail = first_line(error) if isinstance(table, Path) else table.explain(error)
        raise StorageError(f"{table}: cannot be written: {detail}. Fix that and run again.") from None
