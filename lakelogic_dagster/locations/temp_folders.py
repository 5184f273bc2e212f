"""Folders for one run's files. Those of a run that was killed are removed by a later one."""

import contextlib
import os
import shutil
import tempfile
import threading
import uuid
import weakref
from pathlib import Path

import filelock

_PREFIX = "lakelogic-staging-"
_LOCK = "in-use.lock"
_FILES = "files"


class TempFolder:
    """A private temporary folder.

    Lasts until it is closed or let go. Without a parent it is in `$TMPDIR`, for this user only.
    """

    def __init__(self, parent: Path | None = None) -> None:
        folder = Path(parent or tempfile.gettempdir(), _PREFIX + uuid.uuid4().hex)
        mode = 0o777 if parent else 0o700
        created = [above for above in folder.parents if not above.exists()]
        lock = filelock.FileLock(folder / _LOCK, thread_local=False)
        self.close = weakref.finalize(self, _remove, folder, lock, created, os.getpid())
        self.path = folder / _FILES
        clear_abandoned(folder.parent)
        # A run that is leaving may remove the empty folders between two of our steps.
        with contextlib.suppress(FileNotFoundError):
            folder.mkdir(mode, parents=True)
        folder.mkdir(mode, parents=True, exist_ok=True)
        lock.acquire()
        self.path.mkdir()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


_OF_PROCESS: dict[tuple[int, str], TempFolder] = {}
_MAKING = threading.Lock()


def temporary_root() -> Path:
    """For this process's many temporary folders, which share one lock."""
    key = (os.getpid(), tempfile.gettempdir())
    with _MAKING:
        if key not in _OF_PROCESS or not _OF_PROCESS[key].path.exists():
            _OF_PROCESS[key] = TempFolder()
        return _OF_PROCESS[key].path


def _remove(folder: Path, lock: filelock.BaseFileLock, created: list[Path], owner: int) -> None:
    if os.getpid() != owner:
        return
    shutil.rmtree(folder / _FILES, ignore_errors=True)
    lock.release()
    shutil.rmtree(folder, ignore_errors=True)
    for above in created:
        with contextlib.suppress(OSError):
            above.rmdir()


def clear_abandoned(parent: Path) -> None:
    """The system releases a killed run's lock. A folder that has files has had its lock taken."""
    for folder in (files.parent for files in parent.glob(f"{_PREFIX}*/{_FILES}")):
        with (
            contextlib.suppress(filelock.Timeout, OSError),
            filelock.FileLock(folder / _LOCK, blocking=False),
        ):
            shutil.rmtree(folder)
