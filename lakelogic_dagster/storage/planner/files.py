"""What to do with each file or frame: load it, pass it by, or put it in the place of an earlier version."""

import copy
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.locations import LocalLocation
from lakelogic_dagster.locations.digests import Content
from lakelogic_dagster.names import some_of
from lakelogic_dagster.plan.checks.post_ingestion import clean_up_of
from lakelogic_dagster.plan.fingerprint import reads_file_names
from lakelogic_dagster.plan.load_modes import LoadMode
from lakelogic_dagster.plan.source_shape import SECRET_VARIABLE
from lakelogic_dagster.sources.batch.input_parts import reading
from lakelogic_dagster.sources.files.file_inputs import FileInput, RemoteFile
from lakelogic_dagster.sources.files.finding import find_files
from lakelogic_dagster.sources.files.pii_folders import was_hidden_otherwise
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.storage.ledger.ledger import Ledger, LedgerEntry
from lakelogic_dagster.storage.planner import effective_dates
from lakelogic_dagster.storage.planner.found_inputs import FoundInputs
from lakelogic_dagster.storage.planner.load_plan import REFRESH, LoadPlan, LoadRequest, Rewrite

_DOWNLOADS_AT_ONCE = 8
_HIDDEN_OTHERWISE = (
    f"Loaded files are recorded under a keyed hash of a personal folder name, and ${SECRET_VARIABLE} or the "
    f"personal fields have changed, so they cannot be told from new ones. Put that back. {REFRESH} otherwise."
)
# The deliveries of one version of a file: its first, and one for each time that it grew.
Version = list[LedgerEntry]


def names_recur(contract: Contract) -> bool:
    """Where loaded files are taken away, a file with an old name is a new delivery."""
    return clean_up_of(contract) is not None


def standing(
    ledger: Ledger, contract: Contract, source: Input, partition: str | None = None
) -> list[LedgerEntry]:
    """The deliveries of a file that it would be nothing new beside, if it had their content."""
    loaded = [one for one in ledger.history_of(source.name, partition) if not one.is_lost]
    if contract.strategy == "append":
        return [one for one in loaded if one.ended is None]
    # Where rows replace earlier ones, earlier content undoes what came between.
    takes_each_once = (
        contract.strategy == "overwrite" and contract.takes_inputs_once and not names_recur(contract)
    )
    return loaded if takes_each_once else loaded[-1:]


def is_among(source: Input, entries: Sequence[LedgerEntry], read_options: ReadOptions) -> bool:
    """A file whose stamp is known is not read."""
    if source.stamp is not None and any(one.stamp == source.stamp for one in entries):
        return True
    with reading(source, read_options):
        return any(source.has_content(one.content) for one in entries)


def download(inputs: Iterable[Input], read_options: ReadOptions) -> None:
    """Several at a time, since a small file costs little but the wait for it."""

    def fetch(source: Input) -> Content:
        with reading(source, read_options):
            return source.content

    if remote := [source for source in inputs if isinstance(source, RemoteFile)]:
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
            list(threads.map(fetch, remote))


def undecided_rewrite(name: str) -> str:
    return (
        f"{name} was rewritten after it was loaded, and may not keep all of its records. Set "
        "source.on_rewrite to replace if that is a correction, or to append if each delivery has this name."
    )


def passed_over(ledger: Ledger, found: FoundInputs, request: LoadRequest) -> Iterator[str]:
    unseen: dict[str, list[str]] = {}
    for source, setting in found.passed_over:
        history = [one for one in ledger.history_of(source.name) if not one.is_lost]
        if not (history and is_among(source, history[-1:], request.read_options)):
            unseen.setdefault(setting, []).append(source.name)
    for setting, names in unseen.items():
        backfill = "Run its partition, raise" if request.partition else "Raise"
        advice = "Move that date back" if setting == "start_date" else f"{backfill} that"
        yield (
            f"{some_of(names)} is not loaded, as source.partition.{setting} leaves its folder out. {advice}, "
            "or take the file away."
        )


def plan_files(ledger: Ledger, found: FoundInputs, request: LoadRequest) -> LoadPlan:
    contract = request.contract
    if request.mode is not LoadMode.REBUILD or contract.applies_files_in_order:
        return _FilePlanner(ledger, found, request, found, rereads=request.rereads).plan
    news = _FilePlanner(ledger, found, request, found, rereads=False).plan
    loaded = [
        one for one in ledger.of_partition(request.partition) if one.kind == "file" and one.parent is None
    ]
    is_stale = any(one.basis != request.basis or one.fingerprint != request.fingerprint for one in loaded)
    is_frame = any(not one.is_stored for one in found)
    if is_frame or news.gates or not (news.read or is_stale or request.rereads):
        return news
    older = [one for one, _ in found.passed_over if ledger.versions_of(one.name, request.partition)]
    older += () if found.is_listing else _still_there({one.name for one in loaded}, found, contract)
    inputs = sorted([*found, *older], key=lambda one: one.name.split("/"))
    plan = _FilePlanner(ledger, found, request, inputs, rereads=True).plan
    dropped = {one.number for one in plan.drop}
    if not (gone := sorted({one.name for one in loaded if one.number not in dropped and one.records})):
        return plan
    needs = (
        f"The contract compares or combines rows, so it needs {some_of(gone)}, which is gone or was "
        "rewritten. Put that back, or load the files into a table of their own and read that table here. "
        f"{REFRESH} to go on without it."
    )
    if news.read:
        news.gates.append(needs)
    elif is_stale:
        news.problems.append(needs)
    return news


def _still_there(names: set[str], found: FoundInputs, contract: Contract) -> Iterator[Input]:
    """The local files among these that the caller did not name this time."""
    for path in map(Path, sorted(names - {one.name for one in found})):
        if path.is_absolute() and path.is_file():
            yield from find_files(LocalLocation(path), pattern=None, file_format=contract.source.format)


class _FilePlanner:
    def __init__(
        self,
        ledger: Ledger,
        found: FoundInputs,
        request: LoadRequest,
        inputs: Sequence[Input],
        *,
        rereads: bool,
    ) -> None:
        self.plan, self._ledger, self._found, self._request = (
            LoadPlan(ledger, request),
            ledger,
            found,
            request,
        )
        self._contract, self._read_options = request.contract, request.read_options
        self._appends = request.contract.strategy == "append"
        self._known = {one.name: self._versions_of(one) for one in inputs}
        remote = (one for one in inputs if isinstance(one, RemoteFile))
        download((one for one in remote if rereads or not self._is_stamped(one)), self._read_options)
        self._same = {one.name: self._unchanged(one) for one in inputs}
        if any(not self._known[one.name] for one in inputs):
            self._follow_moves(inputs)
            if not request.full_refresh and any(
                was_hidden_otherwise(one.name, self._read_options) for one in ledger.in_force
            ):
                self.plan.gates.append(_HIDDEN_OTHERWISE)
        self._rereads = rereads and not self._has_stuck_rows()
        self._originals: dict[tuple[str, ...], str] = {}
        self._epoch = max((one.epoch for one in ledger.in_force), default=0) + found.is_handed_in
        is_one_at_a_time = request.mode is LoadMode.REBUILD and self._contract.applies_files_in_order
        for source in inputs:
            if is_one_at_a_time and self.plan.read and self._starts_another(source):
                self.plan.has_more = True
                break
            if not self._is_settled(source):
                with reading(source, self._read_options):
                    self._decide(source)

    def _versions_of(self, source: Input) -> list[LedgerEntry]:
        """It may have been loaded before a column in its folders was personal."""
        known = self._ledger.versions_of(source.name, self._request.partition)
        if known or not isinstance(source, FileInput) or source.path == source.name:
            return known
        return self._ledger.versions_of(source.path, self._request.partition)

    def _is_settled(self, source: Input) -> bool:
        """As most files in a folder are, which keeps a load from growing with the folder."""
        match self._same[source.name]:
            case [one] if not (self._rereads or one.copy_of or one.is_due):
                is_same = one.stamp == source.stamp and one.name == source.name
                return is_same and one.name not in self._request.to_read_again
        return False

    def _is_stamped(self, source: Input) -> bool:
        return source.stamp is not None and any(one.stamp == source.stamp for one in self._known[source.name])

    def _starts_another(self, source: Input) -> bool:
        folder = effective_dates.dated_folder(source)
        is_apart = folder is None or folder != effective_dates.dated_folder(self.plan.read[0].delivery.input)
        return is_apart and not self._same[source.name]

    def _unchanged(self, source: Input) -> Version:
        """Where rows replace earlier ones, a file that goes back to earlier content is news."""
        known = self._known[source.name]
        if len(known) == 1 and source.stamp is not None and known[0].stamp == source.stamp:
            return known
        for last in reversed(known if self._appends or not source.is_stored else known[-1:]):
            if is_among(source, [last], self._read_options):
                return [one for one in known if one.version == last.version]
        return []

    def _has_stuck_rows(self) -> bool:
        """Whether reading a file again would double rows that are mixed with those of one that is gone."""
        present = {one.number for known in self._known.values() for one in known}
        untied = (one for one in self._ledger.of_partition(self._request.partition) if one.is_untied)
        return self._appends and any(one.number not in present for one in untied)

    def _follow_moves(self, inputs: Sequence[Input]) -> None:
        """A new name for bytes that are no longer under their old one. To a history, it is news."""
        if self._contract.applies_files_in_order or names_recur(self._contract):
            return
        new = {
            _bytes_of(one.name, self._content(one).digest): one
            for one in reversed(inputs)
            if one.is_stored and not self._known[one.name]
        }
        digests = {digest for digest, *_ in new}
        alike = [one for one in self._ledger.of_partition(self._request.partition) if one.digest in digests]
        staying = {one.number for same in self._same.values() for one in same} if alike else set()
        for last in sorted(alike, key=lambda one: one.copy_of is not None):
            key = _bytes_of(last.name, last.digest)
            history = self._ledger.versions_of(last.name, last.partition)
            version = [one for one in history if one.version == last.version]
            if key not in new or version[-1:] != [last] or last.number in staying or self._may_be_there(last):
                continue
            self._known = {
                name: [one for one in known if one not in version] for name, known in self._known.items()
            }
            name = new.pop(key).name
            self._known[name] = self._same[name] = version

    def _content(self, source: Input) -> Content:
        with reading(source, self._read_options):
            return source.content

    def _may_be_there(self, entry: LedgerEntry) -> bool:
        """For one that is not among the inputs as it was."""
        if any(entry in known for known in self._known.values()):
            return False
        return Path(entry.name).exists() if Path(entry.name).is_absolute() else not self._found.is_listing

    def _original_of(self, source: Input) -> str | None:
        """The delivery that has these bytes under another name. Without one, this is that from now on."""
        if not (self._appends and source.is_stored) or self._contract.source.on_copy == "load":
            return None
        same = self._same[source.name]
        digest = same[-1].digest if same else source.content.digest
        key = _bytes_of(source.name, digest)
        loaded = self._loaded_originals.get(key) if digest in self._digests else None
        original = loaded or self._originals.setdefault(key, source.name)
        return None if original == source.name else original

    @functools.cached_property
    def _digests(self) -> set[str]:
        return {one.digest for one in self._ledger.in_force}

    @functools.cached_property
    def _loaded_originals(self) -> dict[tuple[str, ...], str]:
        changing = {
            known[-1].version for name, known in self._known.items() if known and not self._same[name]
        }
        names = {one.version: name for name, same in self._same.items() for one in same}
        roots = (one for one in self._ledger.of_partition(self._request.partition) if one.parent is None)
        return {
            _bytes_of(one.name, one.digest): names.get(version, one.name)
            for version, one in {one.version: one for one in roots}.items()
            if one.kind == "file" and one.copy_of is None and version not in changing
        }

    def _decide(self, source: Input) -> None:
        known, same = self._known[source.name], self._same[source.name]
        if same:
            self._keep(source, same)
        elif not (known and source.is_stored):
            self._add(source, is_new=True)
        else:
            self._changed(source, known, [one for one in known if one.version == known[-1].version])

    def _keep(self, source: Input, version: Version) -> None:
        last = version[-1]
        has_moved = last.name != source.name
        original = self._original_of(source) if last.copy_of else None
        is_promoted = last.copy_of is not None and original is None
        is_renamed = has_moved and self._ledger.relative(source.name) != last.relative_name
        # Under a merge, a file's name decides which rows win.
        name_matters = is_renamed and (not self._appends or reads_file_names(self._contract))
        is_due = any(one.is_due or one.name in self._request.to_read_again for one in version)
        if self._rereads or is_promoted or name_matters or is_due:
            self._replace(source, version, original)
        elif has_moved:
            named = {"name": source.name, "relative_name": self._ledger.relative(source.name)}
            self.plan.update += [one._replace(**named) for one in version[:-1]]  # type: ignore[arg-type]
            self.plan.update.append(last._replace(stamp=source.stamp, **named))  # type: ignore[arg-type]
        elif last.stamp != source.stamp:
            self.plan.update.append(last._replace(stamp=source.stamp))

    def _changed(self, source: Input, known: Sequence[LedgerEntry], version: Version) -> None:
        last, contract, original = version[-1], self._contract, self._original_of(source)
        if any(one.size > source.content.size for one in known):
            # Another run may have loaded it after it changed, and since it was found here.
            source.check_unchanged()
        kept = source.records_kept_from(last.content, last.records, self._read_options)
        is_whole_again = self._rereads or original or last.copy_of or any(one.is_due for one in version)
        if kept == last.records and not (is_whole_again or self._request.mode is LoadMode.REBUILD):
            place = {
                "head": last.version,
                "epoch": last.epoch,
                "snapshot": last.snapshot,
                "sweeps": last.sweeps,
            }
            self.plan.add(Delivery(source, kept), is_new=True, names=[last.name], **place)
            return
        is_rerun = contract.has_slices and self._request.rereads
        policy = contract.source.on_rewrite or ("replace" if is_rerun else None)
        is_unpublished = last.copy_of and len(self._ledger.with_replays(version)) == len(version)
        is_proven = source.name in self._request.known_to_keep or any(one.is_due for one in version)
        if kept is not None or policy == "replace" or is_unpublished or is_proven:
            self._replace(source, version, original)
        elif self._request.mode is LoadMode.REBUILD and not contract.applies_files_in_order and not policy:
            self.plan.gates.append(
                f"{source.name} was rewritten, and the contract compares or combines rows. Set source."
                "on_rewrite to replace if that is a correction. If each delivery has this name, append them "
                "to a table of their own and read that table here."
            )
        elif not self._appends:
            self._add(source, names=[last.name])
            self.plan.repeated += known
        elif names_recur(contract) or (policy and (last.is_untied or self._request.mode is LoadMode.REBUILD)):
            self._add(source, is_new=True)
        elif last.is_untied:
            self.plan.gates.append(undecided_rewrite(source.name))
        else:
            entry = self._add(source, is_new=True) if policy else self._replace(source, version, original)
            earlier = tuple(self._ledger.with_replays(version))
            self.plan.rewrites.append(Rewrite(source.name, entry.number, earlier, may_be_added=bool(policy)))

    def _replace(self, source: Input, version: Version, original: str | None) -> LedgerEntry:
        if not source.has_content(version[-1].content):
            self.plan.notes.append(f"{source.name} has changed, so it replaces its earlier rows.")
        return self.plan.add_again(version, Delivery(source, copy_of=original), **self._as_snapshot(source))

    def _add(self, source: Input, **how: Any) -> LedgerEntry:
        delivery = Delivery(source, copy_of=self._original_of(source))
        return self.plan.add(delivery, epoch=self._epoch, **how, **self._as_snapshot(source))

    def _as_snapshot(self, source: Input) -> dict[str, Any]:
        """With `on_missing`, each file or dated folder is a whole snapshot."""
        if (missing := self._contract.materialization.on_missing) is None:
            return {}
        alone = f"#{self.plan.first_number + len(self.plan.read)}"
        return {"snapshot": effective_dates.dated_folder(source) or alone, "sweeps": missing != "keep"}


def without_undone(ledger: Ledger, found: FoundInputs, request: LoadRequest) -> FoundInputs:
    """What was undone stays out until its content changes, also under another name."""
    if not (undone := [one for one in ledger.entries.values() if one.is_undone]):
        return found
    files = [one for one in undone if one.kind == "file" and one.copy_of is None]

    def stays_out(source: Input) -> bool:
        history = [one for one in ledger.history_of(source.name, request.partition) if not one.is_lost]
        if is_among(source, [one for one in history if one.is_undone], request.read_options):
            return True
        if not files or any(one.ended is None for one in history) or not isinstance(source, FileInput):
            return False
        alike = [one for one in files if _bytes_of(one.name, "") == _bytes_of(source.name, "")]
        return is_among(source, alike, request.read_options)

    rest = copy.copy(found)
    rest[:] = itertools.filterfalse(stays_out, found)
    return rest


def _bytes_of(name: str, digest: str) -> tuple[str, ...]:
    """With the columns in its folders, which make the same bytes other rows."""
    folders = name.replace("\\", "/").split("/")[:-1] if "=" in name else ()
    return digest, *(part for part in folders if "=" in part)
