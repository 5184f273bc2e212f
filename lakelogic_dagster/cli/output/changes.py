"""What `plan` and `apply` print: text for a terminal, and Markdown for a pull request."""

from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from lakelogic_dagster.cli.output.diff import inert
from lakelogic_dagster.cli.output.operations import command
from lakelogic_dagster.names import counted, some_of
from lakelogic_dagster.operations.apply.changes import ChangeReport, TablePlan

_NOTHING = "The stored tables are as these contracts would make them."
_MOST_CELLS = 8


def _sentences(table: TablePlan, *, is_done: bool) -> Iterator[str]:
    found, stored = (
        table.differences,
        f"{table.stored_rows:,} stored {'row' if table.stored_rows == 1 else 'rows'}",
    )

    def verb(would: str, did: str) -> str:
        return did if is_done else f"would {would}"

    for reason, rows in found.quarantined.items():
        yield f"“{reason}” {verb('quarantine', 'quarantined')} {rows:,} of {stored}."
    for reason, rows in found.released.items():
        yield f"{counted(rows, 'row')} that failed “{reason}” {verb('leave', 'left')} the quarantine."
    if found.row_change:
        after = counted(table.stored_rows + found.row_change, "row")
        yield f"The table {verb('go', 'went')} from {table.stored_rows:,} to {after}."
    for old, new in table.renamed_columns.items():
        yield f"The column “{old}” {verb('become', 'became')} “{new}”, with its values."
    for label, names in (
        ("New", found.added_columns),
        ("Removed", found.removed_columns),
        ("Changed", found.changed_columns),
    ):
        yield from [f"{label} columns: {some_of(names, 20)}."] * bool(names)
    if not table.differs:
        yield f"The contract has changed, but no stored row {verb('change', 'did')}."
    if table.from_stored_rows:
        yield f"Stored rows stand in for {some_of([PurePath(one).name for one in table.from_stored_rows])}."
    reached = [
        f"{counted(len(names), noun)} ({some_of(names)})"
        for noun, names in (("table", table.downstream), ("consumer", table.consumers))
        if names
    ]
    if reached:
        yield f"Downstream, this reaches {' and '.join(reached)}."
    yield from (f"Not applied, as a gate closes: {gate}" for gate in table.gates)
    for why in dict.fromkeys(one.why for one in table.not_applied):
        names = [PurePath(one.source).name for one in table.not_applied if one.why == why]
        yield f"Not applied to {some_of(names, 20)}: {why}. Its rows stay. Put it back, or undo it."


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
        yield from (f"  {one}" for one in _sentences(table, is_done=not report.dry_run and not table.gates))
        yield from (f"  For example, {one}" for one in _examples(table))
    if report.followed:
        yield f"Loaded again to follow: {', '.join(report.followed)}."
    if not report.tables:
        yield _NOTHING
    elif report.dry_run:
        yield f"Nothing was written. To do it: {command('apply', contracts)}"


def as_markdown(report: ChangeReport) -> Iterator[str]:
    yield "### What this changes in the stored tables\n"
    for table in report.tables:
        yield f"**{inert(table.dataset)}**\n"
        yield from (f"- {inert(one)}" for one in _sentences(table, is_done=False))
        if examples := list(_examples(table, inert)):
            yield from (
                "- Examples of the rows that would be quarantined:",
                *(f"  - {one}" for one in examples),
            )
        yield ""
    yield "After merging, run `lakelogic apply`." if report.tables else _NOTHING
