"""What a table lacks of one fresh run over its deliveries, that only a person can put right."""

from collections import Counter
from collections.abc import Iterator, Sequence

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.names import matches, some_of, squeezed_key
from lakelogic_dagster.plan.load_modes import compares_rows
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.storage.ledger.ledger import Ledger, LedgerEntry
from lakelogic_dagster.storage.planner.load_plan import REFRESH

HOW_TO_APPLY = "Run `lakelogic plan` to see how, and `lakelogic apply` to mend it."


def _standing(contract: Contract, ledger: Ledger) -> tuple[list[LedgerEntry], list[LedgerEntry]]:
    """The deliveries that the table may have rows of, and those of the latest snapshot."""
    loads = [one for one in ledger.in_force if one.parent is None]
    snapshots = ledger.in_order(one for one in loads if one.snapshot)
    latest = [one for one in snapshots if one.snapshot == snapshots[-1].snapshot]
    if contract.strategy == "merge" and latest and not ledger.facts.missing_keys:
        # No row is left of what came before the latest snapshot.
        order = ledger.in_order(loads)
        loads = order[order.index(latest[0]) :]
    return loads, latest


def stale_deliveries(contract: Contract, fingerprint: str, ledger: Ledger) -> list[LedgerEntry]:
    """Those that today's contract might load otherwise."""
    aliases = list(_late_aliases(contract, ledger.facts.source_columns))
    loads, _ = _standing(contract, ledger)
    return [one for one in loads if aliases or one.fingerprint not in (None, fingerprint)]


def problems_of(contract: Contract, fingerprint: str, ledger: Ledger) -> Iterator[str]:
    loads, latest = _standing(contract, ledger)
    yield from _of_changed_contract([one for one in loads if one.fingerprint not in (None, fingerprint)])
    if contract.is_keyed and latest and ledger.facts.missing_keys:
        yield from _of_missing_keys(contract, latest, ledger.facts.missing_keys)
    waiting = (one for one in ledger.entries.values() if one.is_lost or (one.is_due and one.ended is None))
    if lost := sorted({one.name for one in waiting if one.kind == "file"}):
        advice = "Run its partition, put" if contract.is_partitioned else "Put"
        yield (
            f"A restore took back rows of {some_of(lost)}, which is not loaded again. {advice} it back if it "
            "is gone, or run a full refresh."
        )
    yield from _of_late_aliases(contract, ledger.facts.source_columns)
    yield from _of_separate_frames(contract, loads)
    if len(loads) > 1:
        yield from _of_blurred_keys(contract)
    if stale := ledger.facts.stale_partitions:
        yield f"{contract.source.path} has changed in {some_of(stale)} since that was run. Run it again."
    if ledger.facts.problem:
        yield f"{ledger.facts.problem} {REFRESH}."


def _of_changed_contract(stale: Sequence[LedgerEntry]) -> Iterator[str]:
    if names := sorted({one.name for one in stale if one.records}):
        yield (
            f"The contract's types, steps, rules or masking have changed since the load of {some_of(names)}, "
            f"so stored rows may differ from what it gives now. {HOW_TO_APPLY}"
        )


def _late_aliases(contract: Contract, loaded: Sequence[str]) -> Iterator[tuple[str, str]]:
    for field in contract.fields:
        for alias in field.aliases:
            if squeezed_key(alias) in loaded and squeezed_key(alias) != squeezed_key(field.name):
                yield alias, field.name


def _of_late_aliases(contract: Contract, loaded: Sequence[str]) -> Iterator[str]:
    for alias, name in _late_aliases(contract, loaded):
        yield (
            f"Rows were loaded before '{alias}' was an alias of '{name}', so they may lack that field. "
            f"{HOW_TO_APPLY}"
        )


def _of_separate_frames(contract: Contract, loads: Sequence[LedgerEntry]) -> Iterator[str]:
    """A frame cannot be read again, so steps that need all rows have seen each run's alone."""
    if contract.applies_files_in_order:
        return
    runs = {(one.partition, one.run) for one in loads if one.basis is not None and one.records}
    counts = Counter(partition for partition, _ in runs)
    if any(one.kind == "rows" and counts[one.partition] > 1 for one in loads) and compares_rows(contract):
        yield (
            "The steps compare or combine rows, and have seen each frame alone. Append the frames to a table "
            f"of their own and read that table here. {REFRESH} with all the rows to start again."
        )


def _of_blurred_keys(contract: Contract) -> Iterator[str]:
    blurred = [one.name for one in contract.fields if one.masking not in (None, "hash")]
    keys = (name for rule in rule_set(contract).dataset for name in rule.unique or ()) if blurred else ()
    if names := sorted({name for name in keys if matches(name, blurred)}):
        yield (
            f"The rule unique cannot compare {some_of(names)} across deliveries, as its stored values are "
            "masked. Set its masking to hash and run a full refresh, or remove the rule."
        )


def _of_missing_keys(contract: Contract, latest: Sequence[LedgerEntry], count: int) -> Iterator[str]:
    keys = "1 key of the table is" if count == 1 else f"{count:,} keys of the table are"
    missing = f"{keys} no longer in {latest[-1].name}"
    if any(one.is_unsure for one in latest):
        yield (
            f"{missing}, but that has quarantined rows whose keys cannot be read, so none was deleted. "
            "Repair those rows in the source."
        )
    elif not contract.materialization.on_missing:
        yield f"{missing}, and kept. Set materialization.on_missing to keep, delete or soft_delete."
