"""Another contender's work, with figures that only Linux gives."""

import contextlib
import functools
import os
import pkgutil
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.measure import processes, seconds_in


def _bytes_read() -> int:
    return int(re.findall(r"rchar: (\d+)", Path("/proc/self/io").read_text())[0])


def _seconds_by_thread() -> dict[str, float]:
    found = {}
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found[thread.name] = seconds_in((thread / "stat").read_text())
    return found


def _seconds_by_part_of_spark() -> Counter[str]:
    _, *others = processes()
    found = Counter({"Python driver": time.process_time()})
    for process in others:
        if "(java)" not in (stat := (process / "stat").read_text()):
            found["Python workers"] += seconds_in(stat, with_ended_children=True)
            continue
        found["JVM's planning and the rest"] += seconds_in(stat)
        for thread in (one.read_text() for one in process.glob("task/*/stat")):
            for name, part in (("Compiler", "JVM's compilers"), ("Executor task", "JVM's tasks")):
                if name in thread:
                    found[part] += seconds_in(thread)
                    found["JVM's planning and the rest"] -= seconds_in(thread)
    return found


def _growth(figure: str, so_far: Callable[[], Any], folder: Path, function: str, **options: Any):
    inner = pkgutil.resolve_name(f"benchmarks.{function}")(folder, **options)

    def work():
        before = so_far()
        inner()
        return {figure: so_far() - before}

    return work


parts_of_spark = functools.partial(_growth, "parts", _seconds_by_part_of_spark)
# By this process alone, from files and sockets.
bytes_read = functools.partial(_growth, "read_bytes", _bytes_read)


def busiest_thread(folder: Path, function: str, threads: int, **options: Any):
    """With pools of so many threads, whatever the machine has."""
    os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(threads)
    inner = pkgutil.resolve_name(f"benchmarks.{function}")(folder, **options)

    def work():
        before, latest = _seconds_by_thread(), {}
        (running := threading.Thread(target=inner)).start()
        # A thread's figure goes when it ends.
        while running.is_alive():
            latest |= _seconds_by_thread()
            time.sleep(0.05)
        del latest[str(threading.get_native_id())]
        spent = [seconds - before.get(thread, 0) for thread, seconds in latest.items()]
        return {"busiest_share": max(spent) / (sum(spent) or 1)}

    return work
