"""What `plan` and `apply` print: text for a terminal, and Markdown for a pull request."""

from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from lakelogic_dagster.cli.output.diff import inert
from lakelogic_dagster.cli.output.operations import command
from lakelogic_dagster.operations.apply.changes import ChangeReport, TablePlan
from lakelogic_dagster.operations.apply.sentences import NOTHING_CHANGES, sentences

_MOST_CELLS = 8


def _examples(table: TablePlan, cell: Callable[[str], str] = str) -> Iterator[str]:
    for row in table.differences.examples:
        record = row["record"]
        cells = (
            [f"{name}={value}"[:60] for name, value in record.items()][:_MOST_CELLS]
            if isinstance(record, dict)
            else []
        )
        place = PurePath(row["source"] or "").name
        yield cell(" ".join(f"{place}: {', '.join(cells)}".split()))


def as_text(report: ChangeReport, contracts: Path) -> Iterator[str]:
    for table in report.tables:
        yield f"{table.dataset}:"
        yield from (f"  {one}" for one in sentences(table, dry_run=report.dry_run))
        yield from (f"  For example, {one}" for one in _examples(table))
    if report.followed:
        yield f"Loaded again to follow: {', '.join(report.followed)}."
    if report.to_run:
        folder = contracts if contracts.is_dir() else contracts.parent
        yield f"These follow on their next run: {', '.join(report.to_run)}."
        yield f"To run now: {command('run', folder, '--materialize')}"
    if not report.tables:
        yield NOTHING_CHANGES
    elif report.dry_run:
        yield f"Nothing was written. To do it: {command('apply', contracts)}"


def as_markdown(report: ChangeReport) -> Iterator[str]:
    yield "### What this changes in the stored tables\n"
    for table in report.tables:
        yield f"**{inert(table.dataset)}**\n"
        yield from (f"- {inert(one)}" for one in sentences(table, dry_run=True))
        if examples := list(_examples(table, inert)):
            yield from (
                "- Examples of the rows that would be quarantined:",
                *(f"  - {one}" for one in examples),
            )
        yield ""
    yield "After merging, run `lakelogic apply`." if report.tables else NOTHING_CHANGES
