"""One timed run of one contender, in this process: measure.py MODULE SAMPLE SOURCE OPTIONS"""

import importlib
import json
import re
import resource
import sys
import time
from pathlib import Path


def peak_bytes() -> int:
    # Linux's other figure includes the process that started this one.
    status = Path("/proc/self/status")
    if status.exists():
        return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet") if file.is_file())


module, sample, source, options = sys.argv[1:]
prepare = importlib.import_module(f"contenders.{module}").prepare
for name, file in (("warm-up", sample), ("timed", source)):
    (folder := Path(name).absolute()).mkdir()
    work = prepare(Path(file), folder, **json.loads(options))
    before, start, cpu_start = bytes_in(folder), time.perf_counter(), time.process_time()
    found = work() or {}
    times = {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu_start}
figures = times | {"peak_bytes": peak_bytes(), "written_bytes": bytes_in(folder) - before}
Path("result.json").write_text(json.dumps(found | figures))
