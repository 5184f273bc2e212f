"""Whether what a contract's `schedule` waits for can ever happen."""

from collections.abc import Iterator

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import Fault


def trigger_faults(contract: Contract) -> Iterator[Fault]:
    source, trigger, path = contract.source, contract.schedule.trigger, ("schedule", "trigger")
    is_listed = source.path and not (source.is_snapshot or source.asset_key) and not _is_web(source.path)
    if "new_files" in trigger and not is_listed:
        advice = "Give a source.path to files, or choose 'upstream' or a cron."
        yield contract.fault(path, f"'new_files' watches a landing folder, and this reads none. {advice}")
    if "new_files" in trigger and source.partition and contract.partitioning and not source.partition.format:
        advice = "Give source.partition.format, or choose a cron."
        yield contract.fault(path, f"'new_files' tells a file's partition by its folder. {advice}")
    if "upstream" in trigger and source.path and not source.asset_key and not contract.dependencies:
        advice = "Add 'depends_on', or choose 'new_files' or a cron."
        yield contract.fault(path, f"'upstream' waits for other datasets, and this reads none. {advice}")


def _is_web(path: str) -> bool:
    return path.lower().startswith("https://")
