"""A whole Python process, from its start to its exit."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.data import order_rules


def prepare(folder: Path, source: str, arguments: list[str]):
    (folder / "orders.yaml").write_text(json.dumps(order_rules.contract(source={"path": source}), indent=1))

    def work():
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    return work
