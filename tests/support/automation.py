"""Ticking schedules and sensors by hand, and running what they ask for."""

import datetime
import time
import zoneinfo

import dagster as dg

from support import contract_of
from support.orchestration import QUIET

FIELDS = {"id": "integer!", "at": "timestamp"}


def reading(name, path, **keys):
    """`partition` goes under the source."""
    source = {"path": path, "partition": keys.pop("partition", None)}
    return contract_of(keys.pop("fields", FIELDS), dataset=name, source=source, **keys)


class Daemon:
    """Keeps each sensor's cursor, and runs requests in this process."""

    def __init__(self, defs, instance=None):
        self.defs, self.instance, self.cursors = defs, instance or dg.DagsterInstance.ephemeral(), {}

    def sense(self, name):
        repository = self.defs.get_repository_def()
        cursor = self.cursors.get(name)
        with dg.build_sensor_context(
            self.instance, cursor, repository_def=repository, resources=self.defs.resources
        ) as context:
            result = repository.get_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = result.cursor
        return result

    def schedule(self, name, at):
        repository = self.defs.get_repository_def()
        schedule = repository.get_schedule_def(name)
        moment = datetime.datetime.fromisoformat(at).replace(
            tzinfo=zoneinfo.ZoneInfo(schedule.execution_timezone)
        )
        with dg.build_schedule_context(self.instance, moment, repository_def=repository) as context:
            return schedule.evaluate_tick(context).run_requests

    def execute(self, request, job=None):
        return self.defs.resolve_job_def(request.job_name or job).execute_in_process(
            QUIET,
            self.instance,
            partition_key=request.partition_key,
            tags=request.tags,
            asset_selection=request.asset_selection,
            raise_on_error=False,
        )

    def materialize(self, *names, partition=None):
        job = self.defs.resolve_implicit_global_asset_job_def()
        keys = [dg.AssetKey.from_user_string(name) for name in names]
        return job.execute_in_process(
            QUIET, self.instance, partition_key=partition, asset_selection=keys, raise_on_error=False
        )


def later(monkeypatch, seconds):
    """Move the clock that sensors go by."""
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)
