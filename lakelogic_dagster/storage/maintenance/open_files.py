"""Whether another program is still writing a file, where the system can tell."""

import os
import signal
import sys
import time
from pathlib import Path

# A network file system may refuse every lease, so a file that has long been still counts as whole.
_STILL_SECONDS = 3600


def is_being_written(file: Path) -> bool:
    """Linux refuses a file's owner a read lease while anyone has the file open for writing."""
    if sys.platform != "linux" or time.time() - file.stat().st_mtime > _STILL_SECONDS:
        return False
    import fcntl

    descriptor = os.open(file, os.O_RDONLY)
    try:
        # A writer that comes during the lease sends a signal, and the usual one would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False
