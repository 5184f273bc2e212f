"""Cutting JSON text into records, and what one record means."""

import itertools
import json
import operator
import re
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.sources import limits
from lakelogic_dagster.sources.json import array_splitting
from lakelogic_dagster.sources.records import encodings
from lakelogic_dagster.sources.records.encodings import Encoding
from lakelogic_dagster.sources.records.flattening import Flattening
from lakelogic_dagster.sources.records.named_records import MalformedRecord, Record, has_broken_text
from lakelogic_dagster.sources.records.raw_files import RawFile
from lakelogic_dagster.sources.values.python_values import JsonNumber

# After so many objects in a row, the rest are cut at once. Each try costs a pass over the block.
_FEW, _TRIES_PER_BLOCK = 256, 3
_TOO_DEEP = f"it is nested more than {limits.JSON_DEPTH} levels deep, which is the limit"
_STRING = rb'"[^"\\\r\n]*+(?>\\.[^"\\\r\n]*+)*+"'
_AFTER_STRING = rb'(?=\s*+(?:[:}\]]|,\s*+(?:["{}\[\]0-9-]|true|false|null|NaN|Infinity)))'
# A few stray quotes, as in `"12" pizza"`, belong to their string, unless a bracket comes first.
_WITH_STRAYS = _STRING + rb'(?:(?>[^"{}\[\]\\\r\n]|\\.)*+"){1,8}?'
_LOOSE_STRING = rb"(?>(?:%s|%s)%s|%s)" % (_STRING, _WITH_STRAYS, _AFTER_STRING, _STRING)
_BRACKET = re.compile(rb'(?>[^"{}\[\]]++|%s)*+(?:([{\[])|([}\]])|("[^\r\n]*+)(?=[\r\n]))' % _LOOSE_STRING)
_SCALAR = re.compile(rb'(?>%s|[^\s,\]"{\[]++|"[^\r\n]*+)(?=[\s,\]{\["])' % _STRING)
_REST_OF_LINE = re.compile(rb"[^\r\n]++(?=[\r\n])")
# Where files were joined, each may start with a byte-order mark.
_GAP = re.compile(rb"(?>[\s,]++|\xef\xbb\xbf)*+")


def _nested(levels: int) -> bytes:
    inner = rb"|[{\[]%s[}\]]" % _nested(levels - 1) if levels else b""
    return rb'(?>[^"{}\[\]]++|%s%s)*+' % (_LOOSE_STRING, inner)


_SHALLOW_OBJECT = re.compile(rb"\{%s\}" % _nested(6))
_NEXT_OBJECT = re.compile(rb"[\s,]*+(%s)|" % _SHALLOW_OBJECT.pattern)


class _RepeatedKey(ValueError):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise _RepeatedKey
    return members


_DECODER = json.JSONDecoder(parse_float=JsonNumber, object_pairs_hook=_object)


def decoded(text: bytes, encoding: Encoding) -> Record:
    try:
        record = _DECODER.decode(text.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError:
        fault = encoding.fault
    except _RepeatedKey:
        fault = "it has a key twice"
    except RecursionError:
        fault = _TOO_DEEP
    except ValueError:
        fault = "it is not valid JSON"
    else:
        if not isinstance(record, dict):
            fault = "it is not a JSON object"
        elif text.count(b"{") + text.count(b"[") > limits.JSON_DEPTH and _is_too_deep(record):
            fault = _TOO_DEEP
        elif b"\\u" in text and has_broken_text(record):
            fault = "its text is not valid Unicode"
        else:
            return record
    return MalformedRecord(fault, encodings.shown(text.strip()))


def _is_too_deep(record: dict[str, Any]) -> bool:
    level: list[Any] = [record]
    for _ in range(limits.JSON_DEPTH):
        members = (member for one in level for member in (one.values() if isinstance(one, dict) else one))
        level = [member for member in members if isinstance(member, dict | list)]
    return bool(level)


def flattened(record: Record, text: bytes, flattening: Flattening) -> Record:
    if not flattening or isinstance(record, MalformedRecord):
        return record
    try:
        return _object(list(flattening.pairs(record)))
    except _RepeatedKey:
        return MalformedRecord(
            "source.flatten_nested gives two of its values one name", text.decode().strip()
        )


def lines_in(block: bytes) -> pa.Array:
    """The lines that are not blank."""
    lines = encodings.as_lines(block.replace(b"\r", b"\n") if b"\r" in block else block)
    if not pc.starts_with(lines, "{").false_count:
        return lines
    return lines.filter(pc.match_substring_regex(lines, r"^[ \t]*[^ \t\n]"))


def is_document(start: bytes, *, is_named_lines: bool) -> bool:
    """Whether records may span lines, as they do in an array or in indented objects."""
    lines = [line.strip() for line in start.lstrip()[: 1 << 20].splitlines() if line.strip()]
    # A comment may come first.
    lines = list(itertools.dropwhile(lambda line: not line.startswith((b"[", b"{")), lines))
    if not lines:
        return False
    first, second = lines[0], lines[1] if len(lines) > 1 else b""
    # A stray or broken first line among JSON Lines does not make them a document.
    is_above_lines = second.startswith(b"{") and not second.endswith(b",")
    if first.startswith(b"["):
        is_never_closed = is_named_lines and not lines[-1].endswith(b"]")
        return not (is_above_lines and (first.endswith(b"]") or is_never_closed))
    if first == b"{":
        return not is_above_lines
    if any(_SHALLOW_OBJECT.fullmatch(line) for line in lines[1:4]):
        return False
    text = b"\n".join(lines)
    whole = _SHALLOW_OBJECT.match(text)
    return bool(whole and (b"\n" in whole[0] or text.startswith(b"{", whole.end())))


class Wrapper(Protocol):
    """Knows the way through the objects around the arrays that are to be read."""

    @property
    def is_open(self) -> bool: ...

    def step(self, text: bytes, at: int, dropped: int) -> tuple[int, bool] | None:
        """Where the next part starts and whether that is in such an array. None to wait for more text."""


def values_in(
    blocks: Iterable[bytes], file: RawFile, wrapper: Wrapper | None = None
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """For each block: the items of top-level arrays and other top-level values, and where they end.

    With a wrapper, the items of the arrays that it leads into.
    """
    text, dropped, lines, in_array = b"", 0, 1, False
    for block in _with_line_end(blocks):
        text, at, found, tries = text + block, 0, _FoundValues(), _TRIES_PER_BLOCK
        while (gap := _GAP.match(text, at)) and (at := gap.end()) < len(text):
            if wrapper and not in_array:
                if not (step := wrapper.step(text, at, dropped)):
                    break
                at, in_array = step
            elif text[at] == ord("{") and (run := _objects_from(text, at, _FEW if tries else None)):
                found.loose += run
                at = run[-1][1]
                if tries and len(run) == _FEW:
                    tries -= 1
                    if alike := array_splitting.objects_after(text, at):
                        found.add(*alike)
                        at = alike[1][-1].as_py()
            elif text[at] == b"[]"[in_array]:
                at, in_array = at + 1, not in_array
            elif end := end_of_value(text, at, _SCALAR if in_array else _REST_OF_LINE):
                found.loose.append((text[at:end], end))
                at = end
            else:
                break
        yield found.arrays(dropped)
        text, dropped, lines = text[at:], dropped + at, lines + text.count(b"\n", 0, at)
        if len(text) > limits.RECORD_BYTES:
            raise file.error(limits.RECORD_TOO_LONG)
    if in_array and not text:
        raise file.error("its JSON is cut short: its array never closes. Repair it.")
    if text or (wrapper and wrapper.is_open):
        raise file.error(f"its JSON is cut short, or a bracket from line {lines} on never closes. Repair it.")


class _FoundValues:
    """Values and their ends, some found singly and some as arrays."""

    def __init__(self) -> None:
        self.loose: list[tuple[bytes, int]] = []
        self._texts: list[pa.Array] = []
        self._ends: list[pa.Array] = []

    def add(self, texts: pa.Array, ends: pa.Array) -> None:
        self._texts += [pa.array([text for text, _ in self.loose], pa.large_binary()), texts]
        self._ends += [pa.array([end for _, end in self.loose], pa.int64()), ends]
        self.loose = []

    def arrays(self, offset: int) -> tuple[pa.Array, pa.Array]:
        self.add(pa.array([], pa.large_binary()), pa.array([], pa.int64()))
        return pa.concat_arrays(self._texts), pc.add(pa.concat_arrays(self._ends), offset)


def _objects_from(text: bytes, at: int, most: int | None) -> list[tuple[bytes, int]]:
    run = itertools.takewhile(operator.itemgetter(1), _NEXT_OBJECT.finditer(text, at))
    return [(found[1], found.end()) for found in itertools.islice(run, most)]


def _with_line_end(blocks: Iterable[bytes]) -> Iterator[bytes]:
    yield from blocks
    yield b"\n"


def end_of_value(text: bytes, at: int, other: re.Pattern[bytes]) -> int | None:
    """None if it goes on past the text. A broken value ends where its brackets balance."""
    if text[at] == ord("]"):
        return at + 1
    if text[at] not in b"{[":
        scalar = other.match(text, at)
        return scalar.end() if scalar else None
    depth = 0
    while bracket := _BRACKET.match(text, at):
        at, depth = bracket.end(), depth + bool(bracket[1]) - bool(bracket[2])
        if not depth:
            return at
        # A string that is left open takes the rest of its line, and with it the brace that ends the item.
        if depth == 1 and bracket[3] and (rest := bracket[3].rstrip(b", \t")).endswith(b"}"):
            return bracket.start(3) + len(rest)
    return None
