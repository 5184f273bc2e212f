"""Taking turns at a DuckDB database, which only one process may have open."""

import contextlib
import random
import shutil
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from lakelogic_dagster.errors import StorageError, first_line
from lakelogic_dagster.sources.databases import ConnectDuckDB
from lakelogic_dagster.sql.binder.parser import quoted_name

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LONGEST_WAIT = 3600.0


@dataclass
class _DatabaseLock:
    """Threads of one process take turns by its lock. The one that has it may take it again."""

    lock: threading.RLock = field(default_factory=threading.RLock)
    connection: "DuckDBPyConnection | None" = None
    is_in_transaction: bool = False


_LOCKS: dict[Path, _DatabaseLock] = {}


@dataclass(frozen=True)
class Database:
    """A DuckDB file, which runs open one at a time."""

    file: Path
    # How a `DuckDBResource` opens it. A process has a file open with one set of settings only.
    connect: ConnectDuckDB | None = field(default=None, compare=False)

    @contextlib.contextmanager
    def exclusive(self) -> Iterator["DuckDBPyConnection"]:
        """Wait until no other run has the database, and keep it until the outermost turn ends."""
        state = _LOCKS.setdefault(self.file, _DatabaseLock())
        with state.lock, contextlib.ExitStack() as stack:
            if state.connection is None:
                state.connection = self._opened(stack)
                stack.callback(setattr, state, "connection", None)
            yield state.connection

    @contextlib.contextmanager
    def session(self) -> Iterator["DuckDBPyConnection"]:
        """A turn in which DuckDB's errors become ours."""
        import duckdb

        try:
            with self.exclusive() as connection:
                yield connection
        except (duckdb.ConstraintException, duckdb.ConversionException, duckdb.TransactionException) as error:
            # These quote the row, which may be personal data.
            raise StorageError(
                f"{self.file}: the database refused the rows ({type(error).__name__}). Check the table's "
                "constraints, and that nothing else is writing to it."
            ) from None
        except duckdb.Error as error:
            raise StorageError(f"{self.file}: {first_line(error)}. Fix that and run again.") from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator["DuckDBPyConnection"]:
        """Within another, it is part of that one."""
        with self.session() as connection:
            state = _LOCKS[self.file]
            if state.is_in_transaction:
                yield connection
                return
            connection.begin()
            state.is_in_transaction = True
            with contextlib.ExitStack() as undo:
                undo.callback(connection.rollback)
                try:
                    yield connection
                finally:
                    state.is_in_transaction = False
                undo.pop_all()
            connection.commit()

    def rewrite(self) -> None:
        """DuckDB leaves deleted rows in free blocks, so only a copy of the database is without them."""
        copy = self.file.with_name(f".{self.file.name}.copy")
        with self.session() as connection:
            for leftover in (copy, copy.with_name(f"{copy.name}.wal")):
                leftover.unlink(missing_ok=True)
            ((name,),) = connection.execute("SELECT current_database()").fetchall()
            connection.execute("FORCE CHECKPOINT")
            path = str(copy).replace("'", "''")
            connection.execute(f"ATTACH '{path}' AS _lakelogic_copy")
            connection.execute(f"COPY FROM DATABASE {quoted_name(name)} TO _lakelogic_copy")
            connection.execute("DETACH _lakelogic_copy")
            # While the old file is still locked, so that no run writes to it in between.
            shutil.copymode(self.file, copy)
            copy.replace(self.file)

    def _opened(self, stack: contextlib.ExitStack) -> "DuckDBPyConnection":
        import duckdb

        deadline = time.monotonic() + LONGEST_WAIT
        while True:
            try:
                self.file.parent.mkdir(parents=True, exist_ok=True)
                connection = (
                    stack.enter_context(self.connect()) if self.connect else duckdb.connect(self.file)
                )
                break
            except duckdb.ConnectionException:
                raise StorageError(
                    f"{self.file}: this process has the database open with other settings. Close it first."
                ) from None
            except (duckdb.Error, OSError) as error:
                is_taken = any(words in str(error) for words in ("Could not set lock", "already open in"))
                if not is_taken or time.monotonic() > deadline:
                    raise StorageError(f"{self.file}: cannot be opened: {first_line(error)}.") from None
            time.sleep(random.uniform(0.05, 0.25))
        # The resource does not close its connection after an error.
        stack.callback(connection.close)
        connection.execute("SET SESSION TimeZone = 'UTC'")
        connection.execute("SET enable_progress_bar = false")
        return connection
