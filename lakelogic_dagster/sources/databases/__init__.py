"""A database's table or query as an input. Each driver is imported when it is used."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

ConnectDuckDB: TypeAlias = Callable[[], contextlib.AbstractContextManager["DuckDBPyConnection"]]
