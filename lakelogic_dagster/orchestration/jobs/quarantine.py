"""The jobs that replay and discard quarantined rows."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg
from pydantic import Field

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import matches
from lakelogic_dagster.operations.quarantine.api import Quarantine
from lakelogic_dagster.operations.quarantine.corrections import CorrectionsLike
from lakelogic_dagster.operations.quarantine.selection import Filters
from lakelogic_dagster.orchestration.graph.asset_graph import AssetGraph, ContractAssets
from lakelogic_dagster.orchestration.jobs.job_run import JobRun, job_of
from lakelogic_dagster.orchestration.reporting.job_links import DISCARD, REPLAY
from lakelogic_dagster.orchestration.resource import engine_for, lake_for


class _Rows(dg.Config):
    contract: str = Field(description="The contract's name.")
    row_ids: list[str] | None = Field(default=None, description="Values of _lakelogic_row_id.")
    rule: str | None = Field(default=None, description="A rule's name, or how a reason starts.")
    category: str | None = Field(default=None, description="A reason's category.")
    source: str | None = Field(default=None, description="The file or table that they came from, or a glob.")
    run_id: str | None = Field(default=None, description="The run that quarantined them.")
    partition: str | None = Field(default=None, description="Their partition.")
    before: str | None = Field(default=None, description="Quarantined before this date or time, in UTC.")


class _Replay(_Rows):
    corrections: str | None = Field(
        default=None, description="An edited export: a URI, or a path from the contract's file."
    )
    values: dict[str, dict[str, str]] | None = Field(
        default=None,
        description="Corrections typed here: for each row id, its columns' new values in quotes. "
        "Dagster keeps a run's config, so correct personal fields with a file.",
    )
    dry_run: bool = Field(default=False, description="Report, and write nothing.")
    force: bool = Field(
        default=False, description="Publish rows that may repeat a stored one; skip dataset rules."
    )


class _Discard(_Rows):
    reason: str = Field(description="Why. It is stored with each row.")
    all_rows: bool = Field(default=False, description="Every active row, in place of filters.")


def _filters(config: _Rows) -> Any:
    return {name: getattr(config, name) for name in Filters.__annotations__}


def _corrections(config: _Replay, contract: Contract) -> CorrectionsLike | None:
    if config.values is None:
        given = config.corrections
        return given if not given or "://" in given else contract.resolve(given)
    if config.corrections:
        raise LakeLogicError("give corrections or values, not both.")
    _refuse_personal(config.values, contract)
    return config.values


def _refuse_personal(values: Mapping[str, Mapping[str, str]], contract: Contract) -> None:
    personal = [name for one in contract.fields if one.is_personal for name in (one.name, *one.aliases)]
    for name in (name for cells in values.values() for name in cells if matches(name, personal)):
        raise LakeLogicError(
            f"values: '{name}' is personal, and Dagster keeps a run's config. Delete this run, and give "
            "the value in a file of corrections."
        )


def quarantine_jobs(every: Sequence[ContractAssets], graph: AssetGraph) -> dg.Definitions:
    if not (built := [one for one in every if one.quarantine_key]):
        return dg.Definitions()

    @contextlib.contextmanager
    def opened(context: dg.OpExecutionContext, name: str) -> Iterator[tuple[Quarantine, Contract]]:
        with JobRun.started(context, built, graph) as run:
            contract = run.contract(name)
            resource, report = run.resource(contract), functools.partial(run.quarantine_changed, contract)
            with engine_for(contract, resource) as engine:
                lake, run_id = lake_for(contract, resource), context.run.run_id
                connect = resource.duckdb.get_connection if resource.duckdb else None
                yield (
                    Quarantine(contract, graph.project, lake, engine, None, run_id, connect, report),
                    contract,
                )

    def replay(context: dg.OpExecutionContext, config: _Replay) -> None:
        with opened(context, config.contract) as (quarantine, contract):
            given = _corrections(config, contract)
            report = quarantine.replay(given, dry_run=config.dry_run, force=config.force, **_filters(config))
        (context.log.warning if report.held_back else context.log.info)(report.summary())

    def discard(context: dg.OpExecutionContext, config: _Discard) -> None:
        with opened(context, config.contract) as (quarantine, _):
            count = quarantine.discard(config.reason, all_rows=config.all_rows, **_filters(config))
        context.log.info(f"{config.contract}: {count:,} discarded")

    described = (
        (REPLAY, replay, "Run quarantined rows through their contract, and publish those that pass."),
        (DISCARD, discard, "Give up on quarantined rows for good, and record why."),
    )
    return dg.Definitions(jobs=[job_of(names, op, text, built, graph) for names, op, text in described])
