"""One timed run of one contender, in this process. It takes a job as JSON, and writes `result.json`."""

import contextlib
import json
import os
import pkgutil
import re
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_IS_LINUX = Path("/proc/self/status").exists()


def processes(root: Path = Path("/proc/self")) -> Iterator[Path]:
    """This one and those that it has running, such as Spark's JVM and its Python workers."""
    yield root
    for thread in root.glob("task/*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in thread.read_text().split():
                yield from processes(Path("/proc", child))


def peak_bytes(*, with_children: bool = True) -> int:
    ended = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * with_children
    if not _IS_LINUX:
        return max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, ended)
    # Linux's other figure for this process includes the one that started it.
    running = list(processes())[: None if with_children else 1]
    statuses = "".join((one / "status").read_text() for one in running)
    return max(sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))), ended) * 1024


def seconds_in(stat: str, *, with_ended_children: bool = False) -> float:
    """The CPU time in the `stat` file of a process or thread."""
    ticks = stat.rpartition(")")[2].split()[11 : 15 if with_ended_children else 13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def _cpu_seconds() -> float:
    _, *running = processes()
    others = sum(seconds_in((path / "stat").read_text(), with_ended_children=True) for path in running)
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + others + ended.ru_utime + ended.ru_stime


def _bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet") if file.is_file())


def _run(contender: str, folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    folder.mkdir()
    work = pkgutil.resolve_name(contender)(folder, **options)
    before, cpu_start, start = _bytes_in(folder), _cpu_seconds(), time.perf_counter()
    facts = work()
    figures = {"seconds": time.perf_counter() - start, "cpu_seconds": _cpu_seconds() - cpu_start}
    figures |= {"peak_bytes": peak_bytes(), "written_bytes": _bytes_in(folder) - before}
    return figures | (facts() if callable(facts) else facts or {})


def main(
    contender: str, options: dict[str, Any], warm_up: dict[str, Any] | None, without: str | None
) -> None:
    if without:
        pkgutil.resolve_name("benchmarks.switches:switch_off")(without)
    if warm_up is not None:
        _run(contender, Path("warm-up").absolute(), options | warm_up)
    Path("result.json").write_text(json.dumps(_run(contender, Path("timed").absolute(), options)))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
