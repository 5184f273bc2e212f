"""What every place for files offers."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow as pa

from lakelogic_dagster.errors import first_line


class Location(ABC):
    """A file or a folder. It can be pickled, its text holds no secret, and a failure is an `OSError`."""

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def __truediv__(self, name: str) -> "Location": ...

    @abstractmethod
    def resolved(self) -> "Location":
        """The one spelling of this place."""

    @abstractmethod
    def contains(self, other: "Location") -> bool: ...

    @abstractmethod
    def folders(self) -> list[str]:
        """The names of the folders in this one. There are none in one that does not exist."""

    @abstractmethod
    def files(self) -> list["Location"]:
        """Those in this folder, and not below it, in order of name."""

    @abstractmethod
    def open(self) -> pa.NativeFile:
        """For reading a few parts of a file."""

    @abstractmethod
    def on_disk(self) -> AbstractContextManager[Path]:
        """For reading all of a file."""

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def create(self, content: bytes) -> None:
        """Write a file that must not exist yet, durably."""

    @abstractmethod
    def move_here(self, file: Path) -> None:
        """Make a local file this one, durably."""

    @abstractmethod
    def delete(self) -> None: ...

    def for_delta(self) -> tuple[str, dict[str, str] | None]:
        """The URI and the storage options by which `deltalake` finds this place."""
        return str(self), None

    def explain(self, error: BaseException) -> str:
        """A library's complaint about this place, fit to be shown."""
        return first_line(error)
