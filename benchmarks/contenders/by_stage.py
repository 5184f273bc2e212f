"""Another contender's work, one stage at a time, with the CPU time of each."""

import os
import pkgutil
import re
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path
from types import FrameType
from typing import Any

from benchmarks import switches

STAGES = ("Hash", "Parse", "Write", "Inspect", "Convert", "Compile", "Rules", "Bad rows", "Fold", "Other")
# The first that matches the calls in progress, which are listed from the outermost as `file:function`.
_PATTERNS = {
    "Hash": "locations/digests",
    "Write": r"engine\.py:write$",
    "Parse": r"(:_decoded|:batches_of|:_check_text|blocks\.py:chunk|workbooks\.py:(_load|rows)"
    r"|arrow_parser\.py:read|file_rows\.py:_read)$",
    "Compile": r"plan/(compile|loading)|:_native|engine\.py:lower|rowwise\.py:__init__",
    "Bad rows": "rejected_buffer",
    "Fold": "publish/keyed",
    "Inspect": r"formats\.py:inspect",
    "Convert": r"evaluation\.py:_read",
    "Rules": r"evaluation\.py",
}


def _stage(frame: FrameType) -> str:
    codes = (one.f_code for one, _ in traceback.walk_stack(frame))
    # A comprehension or a lambda counts as the function that has it.
    ours = [one for one in codes if "lakelogic_dagster/" in one.co_filename and one.co_name[0] != "<"]
    calls = " ".join(f"{one.co_filename}:{one.co_name}" for one in reversed(ours))
    return next((stage for stage, pattern in _PATTERNS.items() if re.search(pattern, calls)), "Other")


def prepare(folder: Path, function: str, **options: Any):
    os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    inner = pkgutil.resolve_name(f"benchmarks.{function}")(folder, **options)
    switches.switch_off("overlapping reading, computing and writing")

    def work():
        spent, done, worker = Counter[str](), threading.Event(), threading.get_ident()

        def sample() -> None:
            before = time.process_time()
            while not done.wait(0.004):
                spent[_stage(sys._current_frames()[worker])] += time.process_time() - before
                before = time.process_time()

        (sampler := threading.Thread(target=sample)).start()
        try:
            then = inner()
        finally:
            done.set()
            sampler.join()
        return (then() if then else {}) | {
            "shares": {name: one / spent.total() for name, one in spent.items()}
        }

    return work
