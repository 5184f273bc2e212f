"""The files of a folder that may be contracts."""

import os
from pathlib import Path

from lakelogic_dagster.contract.files.project_files import FILE_NAMES


def yaml_files(folder: Path, *, recursive: bool) -> list[Path]:
    """Without the project's own files, and without anything hidden."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if recursive and not name.startswith(".")]
        found += [
            Path(parent, name)
            for name in names
            if name.lower().endswith((".yaml", ".yml")) and name not in FILE_NAMES and name[0] != "."
        ]
    return sorted(found)
