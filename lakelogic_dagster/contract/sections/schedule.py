"""The `schedule` section: what starts a contract's runs."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, model_validator

from lakelogic_dagster.contract.base import AnyCase, Name, OneOrMore, Section, as_typed
from lakelogic_dagster.contract.sections.source_options import ZoneName
from lakelogic_dagster.contract.values.cron import checked_cron
from lakelogic_dagster.contract.values.durations import at_least
from lakelogic_dagster.names import nearest

# `manual` starts nothing. It is how a contract leaves its project's schedule.
Trigger = Literal["new_files", "upstream", "manual"]


class Schedule(Section):
    cron: Annotated[Name, AfterValidator(checked_cron)] | None = None
    timezone: ZoneName = "UTC"
    trigger: OneOrMore[AnyCase[Trigger]] = ()
    # How often to look for new files.
    poll_interval: Annotated[Name, at_least(timedelta(seconds=1))] = "30s"

    @model_validator(mode="after")
    def _manual_is_alone(self) -> Self:
        if "manual" in self.trigger and (self.cron or len(set(self.trigger)) > 1):
            raise ValueError("'manual' means that nothing starts a run. Remove it, or the others.")
        return self


def spelled_out(written: object) -> Any:
    """A schedule may be just its cron or its trigger."""
    text = as_typed(written)
    if not isinstance(text, str):
        return written
    return {"trigger" if nearest(text, get_args(Trigger), cutoff=0.7) else "cron": text}


WrittenSchedule = Annotated[Schedule, BeforeValidator(spelled_out)]
