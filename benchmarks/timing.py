"""Running contenders in turn, each in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
WORK = Path(os.environ.get("BENCH_FOLDER") or ROOT / "build" / "bench")
_SETTINGS = {
    "PYTHONPATH": str(ROOT),
    "PYTHONDONTWRITEBYTECODE": "",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "SPARK_LOCAL_IP": "127.0.0.1",
}


@dataclass(eq=False)
class Contender:
    name: str
    # A function below `benchmarks`, as in "contenders.contract_run:orders", and what to give it.
    function: str
    options: Mapping[str, Any] = field(default_factory=dict)
    # What differs in a small run that comes first, so that no import is timed. None for no such run.
    warm_up: Mapping[str, Any] | None = None
    # For a peer, what its own environment needs.
    packages: Sequence[str] = ()
    # For one that takes too long to be in every round.
    most_rounds: int | None = None
    # A key of `switches.SHORTCUTS`.
    without: str | None = None
    results: list[dict[str, Any]] = field(default_factory=list, init=False)

    def run(self) -> dict[str, Any]:
        job = {"options": self.options, "warm_up": self.warm_up, "without": self.without}
        text = json.dumps({"contender": f"benchmarks.{self.function}", **job}, default=os.fspath)
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            done = subprocess.run(
                [self._python(), "-m", "benchmarks.measure", text],
                cwd=folder,
                env=os.environ | _SETTINGS,
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise SystemExit(f"{self.name} failed:\n{done.stderr[-3000:]}")
            return json.loads(Path(folder, "result.json").read_text())

    def _python(self) -> Path:
        if not self.packages:
            return Path(sys.executable)
        home = WORK / "peers" / self.packages[0].partition("[")[0]
        if not (home / "installed").exists():
            print(f"installing {' '.join(self.packages)}", file=sys.stderr)
            venv.create(home, clear=True, with_pip=True)
            subprocess.run([home / "bin/python", "-m", "pip", "install", "-qq", *self.packages], check=True)
            (home / "installed").touch()
        return home / "bin/python"


def take_turns(contenders: Sequence[Contender], rounds: int) -> None:
    """Every other round goes backwards, so that none always follows the same one."""
    for number in range(rounds):
        for contender in contenders[:: -1 if number % 2 else 1]:
            if number < (contender.most_rounds or rounds):
                contender.results.append(contender.run())
    _check_agreement(contenders)


def _check_agreement(contenders: Sequence[Contender]) -> None:
    """Those that were given the same file must find the same in it."""
    for fact in ("good", "bad", "digest"):
        first: dict[object, tuple[str, object]] = {}
        for one in contenders:
            for found in (result[fact] for result in one.results if fact in result):
                name, expected = first.setdefault(one.options.get("source", one), (one.name, found))
                if found != expected:
                    raise SystemExit(f"'{fact}' is {found} for {one.name}, and {expected} for {name}")
