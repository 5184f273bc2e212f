"""JSON documents that wrap their records in an object, as `{"count": 2, "items": [...]}` does."""

import contextlib
import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.names import some_of, squeezed_key
from lakelogic_dagster.sources.json import records
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records import headers
from lakelogic_dagster.sources.records.encodings import Encoding, text_of
from lakelogic_dagster.sources.records.flattening import Flattening
from lakelogic_dagster.sources.records.raw_files import RawFile

_STRING = rb'"(?>[^"\\\r\n]++|\\.)*+"'
_KEY = re.compile(rb"(%s)\s*+:\s*+(?=\S)" % _STRING)
_SCALAR = re.compile(rb'%s|[^\s,{}\[\]"]++(?=[\s,}])' % _STRING)
_LONGEST_KEY = 1 << 16
# What an API calls its list of records, what it says beside that, and its lists of other things.
_LISTS = {"data", "items", "records", "results", "rows", "value", "values", "entries", "objects", "hits"}
_ENVELOPE = {
    "status",
    "count",
    "total",
    "page",
    "message",
    "code",
    "type",
    "kind",
    "object",
    "success",
    "version",
}
_NO_RECORDS = {"errors", "warnings", "messages"}
_OPTION = "source.options.records_at"


class _Walk(ABC):
    """The way through the objects around lists. A path is its keys, with dots between them."""

    def __init__(self) -> None:
        # For each open object, what its members' paths start with.
        self._open: list[str] = []

    @property
    def is_open(self) -> bool:
        return bool(self._open)

    @abstractmethod
    def _enters(self, path: str, opening: bytes, offset: int) -> bool:
        """Whether to go into a member's value. It is asked of every member, perhaps twice."""

    @abstractmethod
    def _closed(self, offset: int) -> None:
        """An outermost object ends."""

    @abstractmethod
    def _broken(self) -> None: ...

    def step(self, text: bytes, at: int, dropped: int) -> tuple[int, bool] | None:
        if text.startswith(b"}" if self._open else b"{", at):
            self._open = self._open[:-1] if self._open else [""]
            if not self._open:
                self._closed(dropped + at)
            return at + 1, False
        if not self._open or not (key := _KEY.match(text, at)):
            if not self._open or text[at] != ord('"') or len(text) - at > _LONGEST_KEY:
                self._broken()
            return None
        path, at = self._open[-1] + _name(key[1]), key.end()
        opening = text[at : at + 1]
        if not self._enters(path, opening, dropped + at):
            end = records.end_of_value(text, at, _SCALAR)
            return (end, False) if end else None
        self._open += [f"{path}."] * (opening == b"{")
        return at + 1, opening == b"["


def _last(path: str) -> str:
    return squeezed_key(path.rpartition(".")[2])


def _name(key: bytes) -> str:
    with contextlib.suppress(ValueError):
        return str(json.loads(key))
    return key.decode(errors="replace")


class ToRecords(_Walk):
    """Into the list at a path, which each of the file's objects must have."""

    def __init__(self, path: str, file: RawFile) -> None:
        super().__init__()
        self._path, self._file, self._has_list = path, file, False

    def _enters(self, path: str, opening: bytes, offset: int) -> bool:
        is_list = path == self._path and opening == b"["
        self._has_list |= is_list
        return is_list or (opening == b"{" and self._path.startswith(f"{path}."))

    def _closed(self, offset: int) -> None:
        if not self._has_list:
            raise self._file.error(f"it has an object with no list at '{self._path}'. Check {_OPTION}.")
        self._has_list = False

    def _broken(self) -> None:
        raise self._file.error(
            f"what stands around its list '{self._path}' is no JSON object. Repair it, or check {_OPTION}."
        )


class _Outline(_Walk):
    """Into all of the first object, to learn its keys and those of each list's first items."""

    def __init__(self, encoding: Encoding, flattening: Flattening) -> None:
        super().__init__()
        self._encoding, self._flattening = encoding, flattening
        self._starts: dict[int, str] = {}
        self.keys: set[str] = set()
        # The last parts of those.
        self.names: set[str] = set()
        self.items: dict[str, int] = {}
        self.item_keys: defaultdict[str, set[str]] = defaultdict(set)
        self.end: int | None = None
        # Whether something is met that is not a part of the object.
        self.is_stopped = False

    def _enters(self, path: str, opening: bytes, offset: int) -> bool:
        self.keys.add(path.replace(".", "_"))
        self.names.add(_last(path))
        if opening == b"[":
            self._starts[offset] = path
            self.items.setdefault(path, 0)
        return opening in (b"{", b"[")

    def _closed(self, offset: int) -> None:
        self.end = offset

    def _broken(self) -> None:
        self.is_stopped = True

    def step(self, text: bytes, at: int, dropped: int) -> tuple[int, bool] | None:
        self.is_stopped |= self.end is not None
        return None if self.is_stopped else super().step(text, at, dropped)

    def see(self, texts: pa.Array, ends: pa.Array) -> None:
        """The items that were cut since the last call."""
        if not len(texts):
            return
        firsts = [pc.less_equal(ends, start).true_count for start in self._starts]
        for path, first, last in zip(self._starts.values(), firsts, [*firsts[1:], len(texts)], strict=True):
            for text in texts[first:last][: headers.SAMPLE_ROWS - self.items[path]].to_pylist():
                self.items[path] += 1
                record = records.decoded(text, self._encoding)
                if isinstance(flat := records.flattened(record, text, self._flattening), dict):
                    self.item_keys[path].update(flat)
        self._starts = dict([self._starts.popitem()])


@dataclass(frozen=True)
class FirstObject:
    """Looks at a JSON document's first object, to find the list that has the records."""

    records_at: str | None = None
    spans_lines: bool = False


def first_object(
    file: RawFile, encoding: Encoding, read_options: ReadOptions, start: bytes, kind: str
) -> FirstObject:
    """What a file's first object says of its layout. `start` is the first block of its text."""
    if not (first_line := re.match(rb"\s*+\{[^\r\n]*+", start)):
        return FirstObject()
    if first_line[0].endswith(b"}") and b"[" not in first_line[0]:
        return FirstObject()
    outline = _Outline(encoding, Flattening.of(read_options))
    # What is wrong with it is reported when it is read.
    with contextlib.suppress(SourceError):
        for texts, ends in records.values_in(text_of(file, encoding), file, outline):
            outline.see(texts, ends)
            if outline.is_stopped:
                break
    if outline.end is None and (kind == "jsonl" or not outline.item_keys):
        return FirstObject()
    is_alone = kind != "jsonl" and not (outline.end and outline.is_stopped)
    spans_lines = outline.end is None or first_line.end() < min(outline.end, len(start))
    return FirstObject(_records_at(outline, file, read_options, is_alone=is_alone), spans_lines)


def _records_at(outline: _Outline, file: RawFile, read_options: ReadOptions, *, is_alone: bool) -> str | None:
    """A record may have lists too. So an object is a wrapper only if a list has all its fields, and more."""
    known = headers.known_names(read_options)
    own = known.intersection(map(squeezed_key, outline.keys))
    lists = sorted(outline.items, key=lambda path: _last(path) not in _LISTS)
    envelope = (
        _ENVELOPE - set(map(squeezed_key, read_options.required))
        if lists and _last(lists[0]) in _LISTS
        else set()
    )
    own -= envelope if is_alone else set()
    if not known or (own and not is_alone):
        return None
    if (
        is_alone
        and not any(outline.items.values())
        and known.isdisjoint(outline.names - envelope)
        and not own
    ):
        return next((path for path in lists if _last(path) not in _NO_RECORDS), None)
    named = {path: known.intersection(map(squeezed_key, keys)) for path, keys in outline.item_keys.items()}
    counts = {path: len(names) for path, names in named.items() if names > own}
    likely = [path for path, count in counts.items() if count * 2 > max(counts.values())]
    if len(likely) > 1:
        which = "its lists" if read_options.has_personal_data else f"the lists {some_of(likely)}"
        raise file.error(f"nothing says which of {which} to read. Set {_OPTION}.")
    has_required = not own.isdisjoint(map(squeezed_key, read_options.required))
    if likely and own and (has_required or _last(likely[0]) not in _LISTS):
        raise file.error(
            f"both the object and its list '{likely[0]}' have fields of the contract. If the list has the "
            f"records, set {_OPTION}. If the object is one, declare the list as a field."
        )
    return next(iter(likely), None)
