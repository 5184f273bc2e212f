"""A comparison of contracts as text for a terminal, and as Markdown for a pull request."""

import itertools
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

from lakelogic_dagster.governance.diff.changes import Change
from lakelogic_dagster.governance.diff.comparison import ContractDiff
from lakelogic_dagster.orchestration.markdown import plain

if TYPE_CHECKING:
    from lakelogic_dagster.governance.diff.row_outcomes import OutcomeDiff

_MOST_CONTRACTS = 12
_NOTHING = "No change."
_REJECTS = "This can reject rows that pass today."
_OUTCOMES = {True: "passes", False: "fails", None: "is not there"}


def _headline(diff: ContractDiff) -> str:
    versions = " to ".join(dict.fromkeys(one.version for one in (diff.old, diff.new) if one))
    return f"{diff.name} {versions}: {diff.level if diff.level else 'no change to what it promises'}"


def _reached(change: Change) -> list[str]:
    """Every consumer, and the nearest contracts. The JSON has them all."""
    consumers, contracts = (
        [str(one) for one in change.reaches if one.kind == kind] for kind in ("consumer", "contract")
    )
    more = len(contracts) - _MOST_CONTRACTS
    return [*consumers, *contracts[:_MOST_CONTRACTS], *[f"{more:,} more further downstream"] * (more > 0)]


def as_text(diffs: list[ContractDiff], verdicts: "OutcomeDiff | None") -> Iterator[str]:
    yield from [_NOTHING] * (not diffs)
    for diff in diffs:
        yield _headline(diff)
        for change in diff.changes:
            yield f"  {change.level!s:<5}  {change.text}"
            yield from [f"         Warning: {_REJECTS}"] * change.can_reject_rows
            yield from (f"         Reaches {reached}" for reached in _reached(change))
        yield from (f"  Will not load: {fault}" for fault in diff.broken)
        if diff.problem:
            yield f"  {diff.problem}"
    if verdicts:
        yield "On the rows given:"
        yield from (f"  {line}" for line in _verdict_lines(verdicts))


def as_markdown(diffs: list[ContractDiff], verdicts: "OutcomeDiff | None") -> Iterator[str]:
    yield from ["## Contract changes", "", *[_NOTHING, ""] * (not diffs)]
    for diff in diffs:
        yield from [f"### {inert(_headline(diff))}", ""]
        if diff.problem:
            yield from [f"> **{inert(diff.problem)}**", ""]
        for fault in diff.broken:
            yield from [f"> **Will not load:** {inert(fault)}", ""]
        if diff.changes:
            yield from ["| Level | Change | Reaches |", "|---|---|---|"]
            for change in diff.changes:
                text = inert(change.text) + f" **{_REJECTS}**" * change.can_reject_rows
                reaches = "<br>".join(map(inert, _reached(change)))
                yield f"| {change.level} | {text} | {reaches} |"
            yield ""
    if verdicts:
        yield from ["### On the rows given", ""]
        yield from (f"- {inert(line)}" for line in _verdict_lines(verdicts))


def inert(text: str) -> str:
    """In a pull request, `@name` would also notify someone, and `$` start a formula."""
    return plain(text).replace("$", "\\$").replace(" @", " @\u2060").replace("“@", "“@\u2060")


def _verdict_lines(verdicts: "OutcomeDiff") -> Iterator[str]:
    yield f"Old: {verdicts.old.counts}"
    yield f"New: {verdicts.new.counts}"
    yield from ["No record changes its verdict."] * (not verdicts.shifts)
    for shift in verdicts.shifts:
        reasons = ", ".join(f"{name}: {count:,}" for name, count in shift.reasons.items())
        places = "; ".join(
            f"{PurePath(source).name} record {', '.join(str(row) for _, row in records)}"
            for source, records in itertools.groupby(shift.first_records, key=lambda record: record[0])
        )
        more = " and more" * (shift.count > len(shift.first_records))
        yield f"{shift.count:,} {shift.was} would be {shift.now} ({reasons}): {places}{more}"
    for name, was, now in verdicts.dataset_rules:
        yield f"The dataset rule {name} {_OUTCOMES[was]} in the old version, and {_OUTCOMES[now]} in the new."
    yield from (f"Gate in the new version: {gate}" for gate in verdicts.new.gates)
    if verdicts.old.gates and not verdicts.new.gates:
        yield "The old version holds this batch back, and the new one does not."
