"""A whole Python process, from its start to its exit."""

import json
import os
import subprocess
import sys
from pathlib import Path

import order_rules


def prepare(source: Path, folder: Path, arguments: list[str]):
    (folder / "orders.yaml").write_text(
        json.dumps(order_rules.contract(source={"path": str(source)}), indent=1)
    )

    paths = [str(Path(order_rules.__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}

    def work():
        subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=settings, check=True, capture_output=True
        )

    return work
