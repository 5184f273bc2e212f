"""The files that programs on this machine are writing."""

from pathlib import Path

import psutil


def files_being_written() -> set[Path]:
    """Of the processes that this user may look at. Only Linux tells a reader from a writer."""
    return {
        Path(file.path)
        for process in psutil.process_iter(["open_files"], ad_value=())
        for file in process.info["open_files"]
        if getattr(file, "mode", "w") != "r"
    }
