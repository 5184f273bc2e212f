"""`lakelogic diff`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import typer

from lakelogic_dagster.cli.output import diff as diff_text
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.governance.diff.changes import ChangeLevel
from lakelogic_dagster.governance.diff.comparison import ContractDiff, compare_sides
from lakelogic_dagster.governance.diff.loading import ContractVersion, both_sides
from lakelogic_dagster.governance.diff.semver import version_needed

if TYPE_CHECKING:
    from lakelogic_dagster.governance.diff.row_outcomes import OutcomeDiff


def diff_contracts(
    old: str, new: str, *, source: str | None, engine: str | None, as_json: bool, as_markdown: bool
) -> None:
    if as_json and as_markdown:
        raise LakeLogicError("--json and --markdown are two forms of one report. Choose one.")
    if engine and source is None:
        raise LakeLogicError("--engine says what runs --source. Give both.")
    with both_sides(old, new) as sides:
        every = compare_sides(*sides)
        diffs = [diff for diff in every if diff.is_notable]
        verdicts = None if source is None else _verdicts(source, diffs or every, sides, engine)
    if as_json:
        typer.echo(json.dumps(_as_dict(diffs, verdicts), indent=2))
    else:
        typer.echo("\n".join((diff_text.as_markdown if as_markdown else diff_text.as_text)(diffs, verdicts)))
    if not all(diff.passed for diff in diffs):
        raise typer.Exit(1)


def _verdicts(
    source: str, diffs: list[ContractDiff], sides: tuple[ContractVersion, ContractVersion], engine: str | None
) -> "OutcomeDiff":
    # Only this option needs an engine.
    from lakelogic_dagster.governance.diff.row_outcomes import verdicts_on

    pairs = [(diff.old, diff.new) for diff in diffs if diff.old and diff.new]
    if len(pairs) != 1:
        raise LakeLogicError(
            f"--source is the data of one contract in two versions, and here there are {len(pairs)}. "
            "Compare that contract's file alone."
        )
    return verdicts_on(source, *pairs[0], tuple(side.revision for side in sides), engine)


def _as_dict(diffs: list[ContractDiff], verdicts: "OutcomeDiff | None") -> dict[str, Any]:
    return {
        "level": str(max((diff.level for diff in diffs), default=ChangeLevel.NONE)),
        "passed": all(diff.passed for diff in diffs),
        "changes": [
            {
                "contract": diff.name,
                "level": str(change.level),
                "key": change.key,
                "description": change.text,
                "columns": change.columns,
                "can_reject_rows": change.can_reject_rows,
                "reaches": [asdict(reached) for reached in change.reaches],
            }
            for diff in diffs
            for change in diff.changes
        ],
        "contracts": [
            {
                "name": diff.name,
                "level": str(diff.level),
                "old_version": diff.old and diff.old.version,
                "new_version": diff.new and diff.new.version,
                "version_needed": diff.old and diff.new and version_needed(diff.old.version, diff.level),
                "problem": diff.problem,
                "broken_consumers": diff.broken,
            }
            for diff in diffs
        ],
        "verdicts": verdicts and _verdicts_as_dict(verdicts),
    }


def _verdicts_as_dict(verdicts: "OutcomeDiff") -> dict[str, Any]:
    runs = {"old": verdicts.old, "new": verdicts.new}
    return {
        **{side: {"counts": asdict(run.counts), "gates": run.gates} for side, run in runs.items()},
        "changed": [
            {
                **asdict(shift),
                "first_records": [{"source": source, "row": row} for source, row in shift.first_records],
            }
            for shift in verdicts.shifts
        ],
        "dataset_rules": [
            {"name": name, "old_passed": was, "new_passed": now} for name, was, now in verdicts.dataset_rules
        ],
    }
