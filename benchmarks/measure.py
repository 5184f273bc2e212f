"""One timed run of one contender, in this process: measure.py MODULE SAMPLE SOURCE OPTIONS"""

import contextlib
import importlib
import json
import os
import re
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path


def processes(root: Path = Path("/proc/self")) -> Iterator[Path]:
    """This one and those that it has running, such as Spark's JVM and its Python workers."""
    yield root
    for thread in root.glob("task/*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in thread.read_text().split():
                yield from processes(Path("/proc", child))


def peak_bytes() -> int:
    # Linux's other figure includes the process that started this one.
    if Path("/proc/self/status").exists():
        statuses = "".join((one / "status").read_text() for one in processes())
        return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def cpu_seconds() -> float:
    _, *started = processes()
    ticks = (
        int(one) for path in started for one in (path / "stat").read_text().rpartition(")")[2].split()[11:15]
    )
    return time.process_time() + sum(ticks) / os.sysconf("SC_CLK_TCK")


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet") if file.is_file())


module, sample, source, options = sys.argv[1:]
prepare = importlib.import_module(f"contenders.{module}").prepare
for name, file in (("warm-up", sample), ("timed", source)):
    (folder := Path(name).absolute()).mkdir()
    work = prepare(Path(file), folder, **json.loads(options))
    before, start, cpu_start = bytes_in(folder), time.perf_counter(), cpu_seconds()
    found = work() or {}
    times = {"seconds": time.perf_counter() - start, "cpu_seconds": cpu_seconds() - cpu_start}
figures = times | {"peak_bytes": peak_bytes(), "written_bytes": bytes_in(folder) - before}
Path("result.json").write_text(json.dumps(found | figures))
