"""The jobs that undo a load, apply edited contracts, and erase a person."""

from collections.abc import Iterable, Sequence

import dagster as dg
from pydantic import Field

from lakelogic_dagster.operations.apply.changes import apply_changes
from lakelogic_dagster.operations.apply.sentences import NOTHING_CHANGES, sentences
from lakelogic_dagster.operations.erase.erase import erase as erase_values
from lakelogic_dagster.operations.erase.erase import values_in_file
from lakelogic_dagster.operations.quarantine.privacy import discreet_text
from lakelogic_dagster.operations.undo import undo_load
from lakelogic_dagster.orchestration.graph.asset_graph import AssetGraph, ContractAssets
from lakelogic_dagster.orchestration.jobs.job_run import JobRun, job_of
from lakelogic_dagster.orchestration.reporting.job_links import APPLY, ERASE, UNDO

_REASON = "Why. It is recorded, with who and when."


class _Operation(dg.Config):
    dry_run: bool = Field(default=False, description="Say what it would do, and write nothing.")


class _Undo(_Operation):
    contract: str = Field(description="The contract's name.")
    reason: str = Field(description=_REASON)
    source: str | None = Field(default=None, description="A file's name, or the end of its path.")
    run_id: str | None = Field(default=None, description="A run's id, or its start: all that it loaded.")
    delivery: int | None = Field(default=None, description="A delivery's number, from latest_loads.")
    cancel: bool = Field(default=False, description="Take an undo back, so that the next run loads it again.")


class _Apply(_Operation):
    contract: str | None = Field(
        default=None, description="A contract's name: it and those downstream. Default: every contract."
    )
    reason: str = Field(default="", description=_REASON)


class _Erase(_Operation):
    field: str = Field(description="The field that identifies the people. It may be written TABLE.FIELD.")
    values_file: str = Field(
        description="A path or URI of a file with one value on each line. "
        "Dagster keeps a run's config, so the values do not go here."
    )
    reason: str = Field(description="The request's reference, without any personal value.")


def _tell(context: dg.OpExecutionContext, lines: Iterable[str], *, has_failed: bool = False) -> None:
    text = "\n".join(map(discreet_text, lines))
    if has_failed:
        raise dg.Failure(text, allow_retries=False)
    context.log.info(text)


def operation_jobs(built: Sequence[ContractAssets], graph: AssetGraph) -> dg.Definitions:
    every = [one.contract for one in built]

    def undo(context: dg.OpExecutionContext, config: _Undo) -> None:
        with JobRun.started(context, built, graph) as run:
            (project,) = run.projects([run.contract(config.contract)])
            done = undo_load(project, **config.model_dump(exclude={"contract"}))
        _tell(context, done.sentences())

    def apply(context: dg.OpExecutionContext, config: _Apply) -> None:
        with JobRun.started(context, built, graph) as run:
            name = config.contract
            chosen = [run.contract(name), *graph.project.downstream_of([name])] if name else every
            tables = []
            for project in run.projects(chosen):
                tables += apply_changes(project, reason=config.reason, dry_run=config.dry_run).tables
                # The command line may have applied it already, which left the check as it was.
                for one in () if config.dry_run else project.selected:
                    if project.targets(one).good.open().schema is not None:
                        run.changed.setdefault((one.name, None), [])
        lines = [
            f"{table.dataset}: {line}"
            for table in tables
            for line in sentences(table, dry_run=config.dry_run)
        ]
        is_blocked = not config.dry_run and any(table.is_blocked for table in tables)
        _tell(context, lines or [NOTHING_CHANGES], has_failed=is_blocked)

    def erase(context: dg.OpExecutionContext, config: _Erase) -> None:
        with JobRun.started(context, built, graph) as run:
            for project in run.projects(every):
                values = values_in_file(config.values_file, project.lake)
                done = erase_values(
                    project, config.field, values, reason=config.reason, dry_run=config.dry_run
                )
                counts = (
                    f"{name}: {one.good_rows:,} good, {one.quarantined_rows:,} quarantined"
                    for name, one in done.tables.items()
                )
                _tell(context, [done.headline, *counts, *done.findings()], has_failed=bool(done.remains))

    described = (
        (UNDO, undo, "Take a delivery out of a table and its quarantine."),
        (APPLY, apply, "Bring stored rows in line with edited contracts, upstream first."),
        (ERASE, erase, "Remove people from every table, quarantine and old version, for good."),
    )
    return dg.Definitions(
        jobs=[job_of(names, op, text, built, graph) for names, op, text in described] if built else []
    )
