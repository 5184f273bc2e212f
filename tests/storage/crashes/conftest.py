import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT


@pytest.fixture(scope="module")
def in_processes():
    """Makes runs at once, each in a process of its own, and gives their exit codes."""
    here = Path(__file__).parent
    paths = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    command, pipes = (
        [sys.executable, here / "forking.py"],
        {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
    )
    environment = {**os.environ, "PYTHONPATH": paths, "LAKELOGIC_MASKING_SECRET": "for the tests"}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as parent:

        def make(*jobs):
            print(json.dumps(jobs), file=parent.stdin, flush=True)
            return json.loads(parent.stdout.readline())

        yield make
