"""What a Parquet file's footer says of its columns' values.

The footer is decoded here, because Arrow aborts the process when asked about a column chunk that is damaged.
"""

import datetime
import re
import struct
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

if TYPE_CHECKING:
    import pyarrow.parquet as pq

# The least and the greatest value.
Ends: TypeAlias = tuple[Any, Any]

# The numbers of fields, from the format's `parquet.thrift`.
_PATH, _VALUES, _UNPACKED, _FIRST_DATA, _DICTIONARY, _STATISTICS = 3, 5, 6, 9, 11, 12
_PAGE_SIZE, _OF_DICTIONARY, _ENTRIES = 2, 7, 1
_NULL_COUNT, _GREATEST, _LEAST = 3, 5, 6
_SIZES, _TEXT_BYTES = 16, 1
_HEADER_BYTES = 64
# A struct opens, whose first field is the type BYTE_ARRAY, and whose second is a list.
_TEXT_CHUNK = re.compile(rb"\x1c(?=\x15\x0c\x19)")
_WIDTHS = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}

_EPOCH = datetime.datetime(1970, 1, 1)
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def value_ranges(
    stream: pa.NativeFile, file: "pq.ParquetFile", columns: Collection[str]
) -> list[dict[str, Ends]]:
    """For each row group and column: None twice where it has nulls, or its footer does not say.

    `file` was opened on `stream`. An instant is in UTC, without a zone.
    """
    types = {field.name: field.type for field in file.schema_arrow if field.name in columns}
    footer = _footer(stream)
    ranges: list[dict[str, Ends]] = [dict.fromkeys(columns, (None, None)) for _ in range(file.num_row_groups)]
    for leaf in (one for one in file.schema if one.path in types):
        for group, start in _chunks(footer, leaf.path, len(ranges)):
            ranges[group][leaf.path] = _ends(footer, start, leaf.physical_type, types[leaf.path])
    return ranges


def decoded_sizes(stream: pa.NativeFile, file: "pq.ParquetFile", groups: Iterable[int]) -> dict[int, int]:
    """About how many bytes these row groups have when read. Their own figures count a repeated text once."""
    footer = _footer(stream)
    sizes = {group: file.metadata.row_group(group).total_byte_size for group in groups}
    texts = sum(one.physical_type == "BYTE_ARRAY" for one in file.schema)
    starts = [found.end() for found in _TEXT_CHUNK.finditer(footer)]
    # A value may spell such a start too.
    for group in sizes if len(starts) == texts * file.num_row_groups else ():
        sizes[group] += sum(_saved(stream, footer, at) for at in starts[group * texts : (group + 1) * texts])
    return sizes


def _saved(stream: pa.NativeFile, footer: bytes, start: int) -> int:
    """The bytes that a chunk's encoding saves, by its writer's count or else by its dictionary."""
    # Beside damage: the first page may be no dictionary.
    with suppress(LookupError, TypeError, ValueError, ArithmeticError, RecursionError, OSError):
        chunk = _struct(footer, start)[0]
        size = dict(chunk.get(_SIZES, {})).get(_TEXT_BYTES, 0)
        # In a store, that would be a request for each chunk.
        if not size and not isinstance(stream, pa.PythonFile):
            page = _struct(stream.read_at(_HEADER_BYTES, chunk.get(_DICTIONARY) or chunk[_FIRST_DATA]), 0)[0]
            size = int(chunk[_VALUES]) * (page[_PAGE_SIZE] // page[_OF_DICTIONARY][_ENTRIES])
        return max(int(size - chunk[_UNPACKED]), 0)
    return 0


def _footer(stream: pa.NativeFile) -> bytes:
    end = stream.size() - 8
    size = int.from_bytes(stream.read_at(4, end), "little")
    footer: bytes = stream.read_at(size, end - size)
    return footer


def _chunks(footer: bytes, path: str, groups: int) -> Iterator[tuple[int, int]]:
    """Each row group's number, and where its chunk of the column goes on after the path."""
    # Decoding all of a footer is slow, so chunks are found by their path. A value may spell one too.
    starts = [found.end() for found in re.finditer(re.escape(_as_path(path)), footer)]
    return enumerate(starts if len(starts) == groups else ())


def _ends(footer: bytes, after_path: int, physical: str, datatype: pa.DataType) -> Ends:
    # Beside damage: Python has no date after the year 9999, and a text may be cut short within a character.
    with suppress(LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
        found = _struct(footer, after_path, _PATH)[0][_STATISTICS]
        least, greatest = (_value(found[end], physical, datatype) for end in (_LEAST, _GREATEST))
        if found[_NULL_COUNT] == 0 and least is not None and greatest is not None and least <= greatest:
            return least, greatest
    return None, None


def _value(stored: bytes, physical: str, datatype: pa.DataType) -> Any:
    if len(stored) != _WIDTHS.get(physical, len(stored)):
        return None
    if physical == "BYTE_ARRAY" and datatype in (pa.string(), pa.large_string(), pa.string_view()):
        return stored.decode()
    if physical in ("FLOAT", "DOUBLE") and pa.types.is_floating(datatype):
        return struct.unpack("<f" if physical == "FLOAT" else "<d", stored)[0]
    if physical.endswith("BYTE_ARRAY") and pa.types.is_decimal(datatype):
        return Decimal(f"{int.from_bytes(stored[:32], signed=True)}e{-datatype.scale}")
    if physical not in ("INT32", "INT64"):
        return None
    number = int.from_bytes(stored, "little", signed=not pa.types.is_unsigned_integer(datatype))
    if pa.types.is_decimal(datatype):
        return Decimal(f"{number}e{-datatype.scale}")
    if pa.types.is_date(datatype):
        return _EPOCH.date() + datetime.timedelta(days=number)
    if pa.types.is_timestamp(datatype):
        return _EPOCH + datetime.timedelta(microseconds=number * 10**6 // _TICKS_A_SECOND[datatype.unit])
    return number if pa.types.is_integer(datatype) else None


def _as_path(name: str) -> bytes:
    """The next field of a struct, a list of one text, that text's length, and the text."""
    spelled, length = name.encode(), bytearray()
    rest = len(spelled)
    while rest > 127:
        length.append(rest & 127 | 128)
        rest >>= 7
    return bytes([0x19, 0x18, *length, rest]) + spelled


# Thrift's compact protocol. Each function gives what starts at a position, and the position after it.
_TRUE, _FALSE, _BYTE, _WIDEST_INTEGER, _REAL, _BINARY, _STRUCT = 1, 2, 3, 6, 7, 8, 12
_COLLECTIONS, _LONG_LIST = (9, 10), 15


def _struct(data: bytes, at: int, number: int = 0) -> tuple[dict[int, Any], int]:
    """Or the rest of one, after the field of that number."""
    fields: dict[int, Any] = {}
    while header := data[at]:
        step, kind = header >> 4, header & 15
        number, at = (number + step, at + 1) if step else _item(data, at + 1, _WIDEST_INTEGER)
        fields[number], at = (kind == _TRUE, at) if kind <= _FALSE else _item(data, at, kind)
    return fields, at + 1


def _item(data: bytes, at: int, kind: int) -> tuple[Any, int]:
    """A footer has no maps."""
    if kind == _STRUCT:
        return _struct(data, at)
    if kind <= _BYTE:
        return data[at], at + 1
    if kind <= _WIDEST_INTEGER:
        zigzag, at = _varint(data, at)
        return (zigzag >> 1) ^ -(zigzag & 1), at
    if kind <= _BINARY:
        size, at = (8, at) if kind == _REAL else _varint(data, at)
        return data[at : at + size], at + size
    if kind not in _COLLECTIONS:
        raise TypeError(kind)
    size, kind = data[at] >> 4, data[at] & 15
    size, at = _varint(data, at + 1) if size == _LONG_LIST else (size, at + 1)
    items = []
    for _ in range(min(size, len(data))):
        item, at = _item(data, at, kind)
        items.append(item)
    return items, at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127:
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1
