"""What an edited contract means for a stored table, in words."""

from collections.abc import Iterator
from pathlib import PurePath

from lakelogic_dagster.names import counted, some_of
from lakelogic_dagster.operations.apply.changes import TablePlan

NOTHING_CHANGES = "The stored tables are as these contracts would make them."


def sentences(table: TablePlan, *, dry_run: bool) -> Iterator[str]:
    found = table.differences
    stored = f"{table.stored_rows:,} stored {'row' if table.stored_rows == 1 else 'rows'}"

    def verb(would: str, did: str) -> str:
        return f"would {would}" if dry_run or table.gates else did

    for reason, rows in found.quarantined.items():
        yield f"“{reason}” {verb('quarantine', 'quarantined')} {rows:,} of {stored}."
    for reason, rows in found.released.items():
        yield f"{counted(rows, 'row')} that failed “{reason}” {verb('leave', 'left')} the quarantine."
    if found.row_change:
        after = counted(table.stored_rows + found.row_change, "row")
        yield f"The table {verb('go', 'went')} from {table.stored_rows:,} to {after}."
    if found.swaps_rows:
        yield f"Other rows {verb('take', 'took')} the place of some that a step now removes."
    for old, new in table.renamed_columns.items():
        yield f"The column “{old}” {verb('become', 'became')} “{new}”, with its values."
    for label, names in (
        ("New", found.added_columns),
        ("Removed", found.removed_columns),
        ("Changed", found.changed_columns),
    ):
        yield from [f"{label} columns: {some_of(names, 20)}."] * bool(names)
    if table.newly_masked:
        yield f"Its old versions keep {some_of(table.newly_masked)} unmasked until they are vacuumed."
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
