"""`lakelogic compare`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import typer

from lakelogic_dagster.engines.registry import ENGINE_NAMES, create_engine, engine_named
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.operations.compare import Comparison, compare
from lakelogic_dagster.plan.loading import load_contract
from lakelogic_dagster.plan.project import project_around
from lakelogic_dagster.runtime.inputs import find_inputs
from lakelogic_dagster.runtime.links import find_links
from lakelogic_dagster.runtime.run import Run
from lakelogic_dagster.storage.lake import Lake


def compare_engines(path: Path, source: str | None, listed: str, *, as_json: bool) -> None:
    names = list(dict.fromkeys(engine_named(name) for name in listed.split(",")))
    if len(names) < 2:
        raise LakeLogicError(
            f"--engines needs two or more of {', '.join(ENGINE_NAMES)}, with commas between."
        )
    contract = load_contract(path)
    project = project_around(contract)
    engines = [create_engine(name) for name in names]
    lake = Lake.at()
    inputs = find_inputs(contract, project, lake, source)
    run = Run(contract, engines[0], inputs, find_links(contract, project, lake))
    comparison = compare(run, engines)
    if as_json:
        typer.echo(json.dumps({"agree": comparison.agree, **asdict(comparison)}, indent=2, default=str))
    else:
        typer.echo("\n".join(_lines(comparison)))
    if not comparison.agree:
        raise typer.Exit(1)


def _lines(comparison: Comparison) -> Iterator[str]:
    verdict = "agree on rows, values and reasons" if comparison.agree else "differ"
    yield f"{comparison.dataset}: the engines {verdict}"
    yield from (f"  {engine}: {counts}" for engine, counts in comparison.counts.items())
    for figure in comparison.figures:
        yield f"{figure.name}: {', '.join(f'{value} on {engine}' for engine, value in figure.values.items())}"
    for found in comparison.rows:
        columns = f" (other values in {', '.join(found.columns)})" if found.columns else ""
        yield f"{found.table} rows on {found.engine} but not on {found.missing_on}: {found.count:,}{columns}"
        yield from (f"  {json.dumps(row, default=str)}" for row in found.rows)
        if found.count > len(found.rows):
            yield f"  and {found.count - len(found.rows):,} more"
