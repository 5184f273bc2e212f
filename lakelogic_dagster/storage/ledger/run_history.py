"""A small record of each run beside its table: counts and reasons, and no value of any row.

Nothing that a run decides depends on these records, so they may be deleted at any time.
"""

import contextlib
import datetime
import secrets

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.storage.tables.table import Target

FORMAT = 1
_FOLDER = "runs"


class Comparison(BaseModel):
    """One load's figure, and the range that an anomaly rule expected. There is none while it learns."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    # The date of the load's data, or else when it was loaded.
    time: datetime.datetime
    value: float
    low: float | None = None
    high: float | None = None
    passed: bool = True


class RunRecord(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT
    run_id: str
    started_at: datetime.datetime
    version: str
    published: bool
    source: NonNegativeInt
    added: NonNegativeInt
    good: NonNegativeInt
    quarantined: NonNegativeInt
    removed: NonNegativeInt
    # Rows by reason. A row can have several.
    reasons: dict[str, NonNegativeInt]
    failed_dataset_rules: list[str]
    breached_consumers: list[str]
    # By anomaly rule.
    comparisons: dict[str, list[Comparison]] = {}


def record_run(target: Target, record: RunRecord) -> None:
    """The run has ended by now, so it must not seem to have failed for want of this."""
    name = f"{record.started_at:%Y%m%dT%H%M%S%f}-{secrets.token_hex(4)}.json"
    with contextlib.suppress(OSError):
        (target.own_folder / _FOLDER / name).create(record.model_dump_json().encode())


def recent_runs(target: Target, most: int) -> list[RunRecord]:
    """Oldest first. A record that a crash cut short is left out."""
    folder, records = target.own_folder / _FOLDER, []
    try:
        for file in folder.files()[-most:]:
            with contextlib.suppress(ValidationError):
                records.append(RunRecord.model_validate_json(file.read_bytes()))
    except OSError as error:
        raise StorageError(f"{folder}: cannot be read: {folder.explain(error)}. Check the lake.") from None
    if any(record.format > FORMAT for record in records):
        raise StorageError(f"{folder}: a newer version of lakelogic_dagster wrote these records. Upgrade.")
    return records
