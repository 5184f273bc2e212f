"""Running contenders in turn, each in a process of its own, and comparing them round by round."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import venv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
WORK = Path(os.environ.get("BENCH_FOLDER") or HERE.parent / "build" / "bench")
_SETTINGS = {
    "PYTHONDONTWRITEBYTECODE": "",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "SPARK_LOCAL_IP": "127.0.0.1",
}
_HEADINGS = ("Run", "Seconds", "Ratio (quartiles)", "To", "CPU seconds", "Peak MB", "Written MB", "Rounds")


@dataclass
class Contender:
    name: str
    # A module of `contenders`, whose `prepare(source, folder, **options)` gives the work to time.
    module: str
    source: Path
    # A small file of the same kind. One run on it comes first, so that no import is timed.
    sample: Path
    options: dict[str, Any] = field(default_factory=dict)
    # For a peer, what its own environment needs.
    packages: Sequence[str] = ()
    # For one that takes too long to be in every round.
    most_rounds: int | None = None
    results: list[dict[str, Any]] = field(default_factory=list)

    def run(self) -> None:
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            arguments = [self.module, self.sample, self.source, json.dumps(self.options)]
            done = subprocess.run(
                [self._python(), HERE / "measure.py", *arguments],
                cwd=folder,
                env=os.environ | _SETTINGS,
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise SystemExit(f"{self.name} failed:\n{done.stderr[-3000:]}")
            self.results.append(json.loads(Path(folder, "result.json").read_text()))

    def _python(self) -> Path:
        if not self.packages:
            return Path(sys.executable)
        home = WORK / "peers" / self.module
        if not (home / "installed").exists():
            print(f"installing {' '.join(self.packages)}", file=sys.stderr)
            venv.create(home, clear=True, with_pip=True)
            subprocess.run([home / "bin/python", "-m", "pip", "install", "-qq", *self.packages], check=True)
            (home / "installed").touch()
        return home / "bin/python"

    def median(self, key: str) -> float:
        return statistics.median(result[key] for result in self.results)


def take_turns(contenders: Sequence[Contender], rounds: int) -> None:
    """Every other round goes backwards, so that none always follows the same one."""
    for number in range(rounds):
        for contender in contenders[:: -1 if number % 2 else 1]:
            if number < (contender.most_rounds or rounds):
                contender.run()


def agree(contenders: Sequence[Contender]) -> None:
    counts = {
        (one.name, result["good"], result["bad"])
        for one in contenders
        for result in one.results
        if "bad" in result
    }
    if len({(good, bad) for _, good, bad in counts}) > 1:
        raise SystemExit(f"The contenders do not agree on (good, bad): {sorted(counts)}")


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The median of the rounds' ratios, with their quartiles."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=False)]
    low, middle, high = statistics.quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    return f"{middle:.2f}× ({low:.2f}–{high:.2f})"


def report(title: str, pairs: Sequence[tuple[Contender, Contender]]) -> None:
    """Each contender, and the one that it is measured against."""
    print(f"\n### {title}\n\n| {' | '.join(_HEADINGS)} |\n{'|---' * len(_HEADINGS)}|")
    for one, base in pairs:
        times = [[result["seconds"] for result in side.results] for side in (one, base)]
        against = ("", "") if one is base else (ratio(*times), base.name)
        name = f"{one.name} {one.results[0].get('version', '')}".strip()
        peak = max(result["peak_bytes"] for result in one.results)
        costs = (
            f"{one.median('cpu_seconds'):.2f}",
            f"{peak / 1e6:,.0f}",
            f"{one.median('written_bytes') / 1e6:,.0f}",
        )
        # A command is a process apart, of which only the time is known.
        costs = ("", "", "") if one.module == "command" else costs
        cells = (name, f"{one.median('seconds'):.2f}", *against, *costs, str(len(one.results)))
        print(f"| {' | '.join(cells)} |", flush=True)
