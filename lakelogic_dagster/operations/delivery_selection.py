"""Which deliveries a person means by a file's name, a run's id or a number."""

from collections.abc import Mapping
from pathlib import Path

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import some_of, suggest
from lakelogic_dagster.operations.open_project import OpenProject
from lakelogic_dagster.storage.ledger.ledger import Ledger, LedgerEntry

_SEE = "`lakelogic loads` lists them."
# A delivery, and the name of its table.
Candidate = tuple[str, LedgerEntry]


def chosen_deliveries(
    project: OpenProject,
    ledgers: Mapping[str, Ledger],
    source: str | None,
    run_id: str | None,
    number: int | None,
) -> dict[str, list[LedgerEntry]]:
    """By table, those in force or undone already. Where several filters are given, all must hold."""
    if not (source or run_id or number is not None):
        raise LakeLogicError(f"say what to undo: a source, a run or a delivery's number. {_SEE}")
    found = [
        (name, one)
        for name, ledger in ledgers.items()
        for one in sorted(ledger.entries.values())
        if one.parent is None
    ]
    if not found:
        raise LakeLogicError(f"nothing has been loaded into {some_of(list(ledgers))}. Check the lake.")
    if run_id:
        found = _of_run(found, run_id)
    if source:
        found = _of_source(found, source, is_latest=not run_id and number is None)
    if number is not None:
        found = _numbered(found, number)
    own = [(name, one) for name, one in found if not _upstream(project, name, one)]
    if not own:
        name, entry = found[0]
        raise LakeLogicError(
            f"{name} follows {entry.name}, so its rows would come back with the next run. Undo the delivery "
            f"in {_upstream(project, name, entry)}, and {name} follows."
        )
    if not (standing := [(name, one) for name, one in own if one.ended is None or one.is_undone]):
        raise LakeLogicError(
            f"{own[0][1].name} has been replaced since, so none of those rows is stored. {_SEE}"
        )
    return {name: [one for other, one in standing if other == name] for name, _ in standing}


def _upstream(project: OpenProject, name: str, entry: LedgerEntry) -> str | None:
    """The table that this one only mirrors."""
    contract = project.project.contracts[name]
    producer = project.project.contracts.get(contract.source.table or "")
    if producer is None or entry.name != f"table:{producer.name}" or entry.has_watermark:
        return None
    is_complete = contract.strategy == "overwrite" or project.ledger(producer).facts.is_complete
    return (
        producer.name if is_complete and (contract.strategy != "scd2" or entry.kind != "snapshot") else None
    )


def _of_run(found: list[Candidate], run_id: str) -> list[Candidate]:
    """Its first characters are enough."""
    runs = list(dict.fromkeys(one.loading_run for _, one in reversed(found)))
    meant = [run_id] if run_id in runs else [one for one in runs if one.startswith(run_id)]
    if len(meant) > 1:
        raise LakeLogicError(f"the run '{run_id}' could be {some_of(meant)}. Give more of its id.")
    if not meant:
        raise LakeLogicError(
            f"no delivery was loaded by a run '{run_id}'. The latest runs are {some_of(runs)}."
        )
    return [(name, one) for name, one in found if one.loading_run == meant[0]]


def _of_source(found: list[Candidate], source: str, *, is_latest: bool) -> list[Candidate]:
    """The end of its path is enough."""
    given, names = source.replace("\\", "/").removeprefix("./"), {one.name for _, one in found}
    meant = names & {source, str(Path(source).resolve())}
    meant = meant or {name for name in names if name.replace("\\", "/").endswith((f"/{given}", f":{given}"))}
    places = sorted({f"{entry.name} in {table}" for table, entry in found if entry.name in meant})
    if len(places) > 1:
        raise LakeLogicError(
            f"'{source}' could be {some_of(places, 10)}. Give more of its path, or one contract's file."
        )
    if not places:
        files = list(dict.fromkeys(one.name.rpartition("/")[2] for _, one in reversed(found)))
        hint = suggest(given.rpartition("/")[2], files, listed=0)
        raise LakeLogicError(
            f"'{source}' has not been loaded.{hint} The latest are {some_of(files, 10)}. {_SEE}"
        )
    own = [(name, one) for name, one in found if one.name in meant]
    latest = max((one for _, one in own), key=lambda one: (one.loading_commit, one.number))
    if is_latest and latest.kind != "file" and len(parts := {one.partition for _, one in own}) > 1:
        raise LakeLogicError(
            f"'{source}' was loaded into {len(parts):,} partitions. Give a run or a delivery's number. {_SEE}"
        )
    return [(name, one) for name, one in own if one.version == latest.version or not is_latest]


def _numbered(found: list[Candidate], number: int) -> list[Candidate]:
    own = [(name, one) for name, one in found if one.number == number]
    if len(own) > 1:
        raise LakeLogicError(
            f"{some_of([name for name, _ in own])} each have a delivery {number}. Give one contract's file."
        )
    if not own:
        numbers = [str(one.number) for _, one in reversed(found)]
        raise LakeLogicError(f"there is no delivery {number}. The latest are {some_of(numbers)}. {_SEE}")
    return own
