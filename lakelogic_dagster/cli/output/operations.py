"""What `loads`, `undo`, `why` and `erase` print."""

import dataclasses
import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from lakelogic_dagster.names import counted, some_of
from lakelogic_dagster.operations.erase.report import EraseReport
from lakelogic_dagster.operations.loads import IN_FORCE, LoadHistory
from lakelogic_dagster.operations.undo import UndoReport
from lakelogic_dagster.operations.why.why import WhyReport

_MOST_ROWS = 20


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {one.name: _plain(getattr(value, one.name)) for one in dataclasses.fields(value)}
    if hasattr(value, "_asdict") or isinstance(value, dict):
        return {
            key: _plain(one) for key, one in (value if isinstance(value, dict) else value._asdict()).items()
        }
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def echo(result: object, as_json: bool, lines: Iterable[str]) -> None:
    typer.echo(json.dumps(_plain(result), indent=2) if as_json else "\n".join(lines))


def command(name: str, contracts: Path, *words: str) -> str:
    return shlex.join(["lakelogic", name, "--contract", str(contracts), *words])


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Numbers are at the right. A column without any value is left out."""
    given = list(rows)
    columns = []
    for name, cells in zip(header, zip(*given, strict=True), strict=False):
        texts = [
            "" if one is None else f"{one:,}" if isinstance(one, int) else " ".join(str(one).split())
            for one in cells
        ]
        width = max(map(len, [name, *texts]))
        pad = str.rjust if any(isinstance(one, int) for one in cells) else str.ljust
        columns += [[pad(one, width) for one in (name, *texts)]] * any(texts)
    return (("  " + "  ".join(line)).rstrip() for line in zip(*columns, strict=True))


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Each by as much of its end as tells it from the others."""
    own = set(paths)
    for parts in range(1, 20):
        ends = {one: "/".join(one.split("/")[-parts:]) for one in own}
        if len(set(ends.values())) == len(own):
            return ends
    return {one: one for one in own}


def loads(found: Sequence[LoadHistory], limit: int, contracts: Path) -> Iterator[str]:
    header = (
        "#",
        "source",
        "partition",
        "loaded (UTC)",
        "run",
        "version",
        "records",
        "good",
        "quarantined",
        "state",
    )
    for history in found:
        names = short_names(one.source for one in history.loads)
        in_force = sum(one.state == IN_FORCE for one in history.loads)
        more = f", of which the latest {limit:,}" * (len(history.loads) > limit)
        every = counted(len(history.loads), "delivery", "deliveries")
        yield f"{history.dataset}: {every}, {in_force:,} in force{more}"
        yield from table(
            header,
            (
                (
                    one.delivery,
                    names[one.source],
                    one.partition,
                    _minute(one.loaded_at),
                    one.run_id[:8],
                    one.contract_version,
                    one.records,
                    one.good,
                    one.quarantined,
                    one.state,
                )
                for one in history.loads[-limit:]
            ),
        )
        operations = {(one.kind, one.run, one.reason): one for one in history.operations}
        for one in list(operations.values())[-limit:]:
            numbers = f" of #{some_of(list(map(str, one.deliveries)))}" if one.deliveries else ""
            rows = f" of {counted(one.rows, 'row')}" if one.rows else ""
            yield (
                f"  {_minute(one.at)}: {one.kind}{numbers}{rows} by {one.user or 'someone'}"
                + f": {one.reason}" * bool(one.reason)
            )
    if any(one.loads for one in found):
        yield f"To take one back out: {command('undo', contracts)} --source NAME --reason WHY"


def _minute(instant: str) -> str:
    return instant[:16].replace("T", " ")


def undo(done: UndoReport, contracts: Path) -> Iterator[str]:
    yield from done.sentences()
    if done.dry_run:
        yield "Nothing was written. Leave out --dry-run to do it."
    elif done.downstream or done.cancel:
        folder = contracts if contracts.is_dir() or not done.downstream else contracts.parent
        days = dict.fromkeys(one.partition for one in done.deliveries)
        for words in (("--partition", day) if day else () for day in days):
            yield f"To run now: {command('run', folder, '--materialize', *words)}"


def why(found: WhyReport) -> Iterator[str]:
    yield f"{found.field_name} = {found.value or '[hidden]'}"
    for name, fates in found.tables.items():
        yield f"{name}:" if fates else f"{name}: no such row, and none in its source"
        rows = [(one.state, one.place, one.detail) for one in fates[-_MOST_ROWS:]]
        yield from list(table(("", "", ""), rows))[1:]
        yield from [f"  and {len(fates) - _MOST_ROWS:,} earlier ones, which --json lists"] * (
            len(fates) > _MOST_ROWS
        )
    yield from (note.replace("Ask for all files", "Add --all-files") for note in found.notes)


def erase(done: EraseReport) -> Iterator[str]:
    yield done.headline
    header = ("table", "good rows", "quarantined", "change log", "others' rows with a cell blanked")
    yield from table(
        header,
        (
            (name, one.good_rows, one.quarantined_rows, one.change_log_rows or None, one.changed_rows or None)
            for name, one in done.tables.items()
        ),
    )
    yield from done.findings()
    if done.dry_run:
        yield "Nothing was written. Leave out --dry-run to do it. That also destroys their old versions."
