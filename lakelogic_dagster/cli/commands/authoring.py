"""The commands that make test data and check contracts."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from lakelogic_dagster.cli.exit_codes import exit_codes
from lakelogic_dagster.errors import LakeLogicError

commands = typer.Typer()

_Contracts = Annotated[Path, typer.Argument(help="A contract, or a folder of them.")]
_Seed = Annotated[int, typer.Option(help="The same seed gives the same rows.")]
_Links = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=FILE", help="Rows to use for a link or a linked table. It can be repeated."),
]
_AsJson = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]


@commands.command()
def generate(
    contract: Annotated[Path, typer.Option(help="A contract, or a folder of them.")],
    output: Annotated[
        Path,
        typer.Option(help="A .csv, .parquet, .jsonl or .json file. For a folder of contracts, a folder."),
    ],
    rows: Annotated[int, typer.Option(help="How many rows.")] = 1000,
    seed: _Seed = 0,
    invalid_ratio: Annotated[float, typer.Option(help="The share of rows that are to be quarantined.")] = 0.0,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add a column with the rules that each row breaks.")
    ] = False,
    link: _Links = None,
) -> None:
    """Write test data that a contract accepts, and if wanted some that it does not."""
    from lakelogic_dagster.cli.generate import write_rows

    with exit_codes():
        write_rows(contract, output, rows, seed, invalid_ratio, explain=explain, links=_links(link))


@commands.command("test")
def prove(
    path: _Contracts,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if nothing breaks some rule.")] = False,
    seed: _Seed = 0,
    link: _Links = None,
    as_json: _AsJson = False,
) -> None:
    """Show that good data passes, that each rule can fail, and that the examples hold. Writes nothing."""
    from lakelogic_dagster.authoring.testing.contract_tests import contract_tests

    results, has_failed, dataset = [], False, None
    with exit_codes():
        tests = contract_tests(path, strict=strict, seed=seed, links=_links(link))
    for test in tests:
        proof = test.prove()
        has_failed |= test.is_failure(proof)
        results.append({"dataset": test.dataset, "name": test.name, "place": test.place, **vars(proof)})
        if not as_json:
            heading, dataset = f"{test.dataset}\n" * (test.dataset != dataset), test.dataset
            place = f" ({test.place})" * (
                proof.status != "passed" and not proof.detail.startswith(test.place.rpartition(":")[0])
            )
            typer.echo(f"{heading}  {proof.status:<8}  {test.name}: {proof.detail}{place}")
    counts = Counter(result["status"] for result in results)
    summary = ", ".join(f"{counts[status]} {status}" for status in ("passed", "unproven", "failed"))
    typer.echo(json.dumps(results, indent=2) if as_json else summary)
    raise typer.Exit(int(has_failed))


@commands.command()
def lint(
    path: _Contracts,
    engine: Annotated[
        str | None,
        typer.Option(help="Engines to check the SQL for, beside each contract's own: spark,duckdb."),
    ] = None,
    as_json: _AsJson = False,
) -> None:
    """Find faults and likely mistakes, without data. Exits 1 on findings, 2 if a contract does not load."""
    from lakelogic_dagster.authoring.lint import findings
    from lakelogic_dagster.engines.registry import engine_named

    with exit_codes():
        found = findings.lint(path, [engine_named(name) for name in engine.split(",")] if engine else [])
    if as_json:
        typer.echo(json.dumps([one.as_dict() for one in found], indent=2))
    else:
        typer.echo("\n".join([*map(str, found), f"{len(found) or 'No'} finding{'s' * (len(found) != 1)}."]))
    raise typer.Exit(2 if any(one.code == findings.LOAD_ERROR for one in found) else int(bool(found)))


@commands.command()
def schema(
    consumer: Annotated[bool, typer.Option("--consumer", help="That of a consumer's file.")] = False,
) -> None:
    """Print the JSON Schema of a contract, for completion and checking in editors."""
    from lakelogic_dagster.authoring.json_schema import contract_schema

    typer.echo(json.dumps(contract_schema(consumer=consumer), indent=2))


def _links(pairs: list[str] | None) -> dict[str, str]:
    for pair in (pair for pair in pairs or () if "=" not in pair):
        raise LakeLogicError(f"--link {pair} names no file. Write it as in --link customers=customers.csv.")
    return {name: file for name, _, file in (pair.partition("=") for pair in pairs or ())}
