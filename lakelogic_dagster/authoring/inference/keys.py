"""A likely key: an identifier that no two rows share, or two columns that are unique by more than chance."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa

from lakelogic_dagster.authoring.inference import name_hints
from lakelogic_dagster.authoring.inference.pii_names import PERSONS_IDENTIFIER, is_of_people, personal_by_name
from lakelogic_dagster.authoring.inference.profile import by_name
from lakelogic_dagster.datatypes import Kind, Schema

_BUCKETS = 256
_MOST_SINGLE, _MOST_PAIRED = 4, 6
# An identifier of something else, such as an order's customer, is often unique in a few rows by chance.
_ROWS_TO_TRUST_ANOTHER = 100
# If two independent columns would have repeated a pair this often, the chance of no repeat is 1 in 1,000.
_REPEATS_EXPECTED = 7
_REPEATS_TOLERATED = 0.01


class _Hashes:
    """The hashes of one candidate, on disk in buckets, so that counting holds one bucket at a time."""

    def __init__(self, file: Path, stack: contextlib.ExitStack) -> None:
        self._file = str(file)
        self._writer = stack.enter_context(pa.ipc.new_file(self._file, pa.schema([("hash", pa.uint64())])))

    def add(self, hashes: pl.Series) -> None:
        ordered = hashes.sort().rechunk()
        starts = pl.Series([(bucket << 64) // _BUCKETS for bucket in range(_BUCKETS)], dtype=pl.UInt64)
        cells = ordered.to_arrow()
        for start, end in itertools.pairwise([*ordered.search_sorted(starts), len(ordered)]):
            self._writer.write(pa.record_batch({"hash": cells[start:end]}))

    def repeats(self) -> int:
        self._writer.close()
        with pa.OSFile(self._file) as file:
            reader, repeats = pa.ipc.open_file(file), 0
            for bucket in range(_BUCKETS):
                parts = [reader.get_batch(at)[0] for at in range(bucket, reader.num_record_batches, _BUCKETS)]
                hashes = pa.chunked_array(parts, pa.uint64())
                repeats += len(hashes) - len(hashes.unique())
            return repeats


class KeySearch:
    """Looks for columns that no two rows share, in a fixed amount of memory."""

    def __init__(self, fields: Schema, dataset: str, scratch: Path, stack: contextlib.ExitStack) -> None:
        self._fields, self._scratch, self._stack = fields, scratch, stack
        self._subjects = {name_hints.singular(word) for word in name_hints.words_of(dataset)}
        self._is_of_people = is_of_people(dataset)
        self._candidates: dict[tuple[str, ...], _Hashes] | None = None

    def add(self, frame: pl.DataFrame) -> None:
        if frame.height < 2 and self._candidates is None:
            return
        columns = by_name(frame)
        if self._candidates is None:
            found = [
                *self._single(columns, frame.height),
                *itertools.islice(self._paired(columns), _MOST_SINGLE),
            ]
            self._candidates = {
                key: _Hashes(self._scratch / f"key{at}", self._stack) for at, key in enumerate(found)
            }
        for key in list(self._candidates):
            if any(columns[name].has_nulls() for name in key):
                del self._candidates[key]
            else:
                self._candidates[key].add(_hashes(*(columns[name] for name in key)))

    def repeats(self) -> Iterator[tuple[tuple[str, ...], int]]:
        """Each candidate, likeliest first, with the number of rows that repeat it."""
        return ((key, hashes.repeats()) for key, hashes in (self._candidates or {}).items())

    def _is_own(self, name: str) -> bool:
        own = name_hints.words_of(name)
        return name_hints.is_identifier(name) and (
            len(own) == 1 or name_hints.singular(own[-2]) in self._subjects
        )

    def _may_come_again(self, name: str) -> bool:
        """A customer who bought once in this file will buy again, and a key would merge the two sales."""
        others = {other: datatype for other, datatype in self._fields.items() if other != name}
        return (
            personal_by_name(name, self._fields[name], "") == PERSONS_IDENTIFIER
            and not self._is_of_people
            and not any(personal_by_name(other, datatype, "") for other, datatype in others.items())
            and any(name_hints.is_money(other) or datatype.is_temporal for other, datatype in others.items())
        )

    def _single(self, columns: dict[str, pl.Series], rows: int) -> list[tuple[str, ...]]:
        found = []
        for position, (name, datatype) in enumerate(self._fields.items()):
            is_whole = datatype.kind is Kind.DECIMAL and not datatype.scale
            if not (is_whole or datatype.kind in (Kind.TEXT, Kind.INTEGER)) or self._may_come_again(name):
                continue
            is_first = not position and (name_hints.is_identifier(name) or _are_codes(columns[name]))
            is_likely = self._is_own(name) or is_first
            is_possible = name_hints.is_identifier(name) and rows >= _ROWS_TO_TRUST_ANOTHER
            if (is_likely or is_possible) and columns[name].n_unique() >= rows * (1 - _REPEATS_TOLERATED):
                found.append((not self._is_own(name), position, name))
        return [(name,) for *_, name in sorted(found)[:_MOST_SINGLE]]

    def _paired(self, columns: dict[str, pl.Series]) -> Iterator[tuple[str, ...]]:
        names = [
            name
            for name, datatype in self._fields.items()
            if datatype.is_temporal
            or (datatype.kind in (Kind.TEXT, Kind.INTEGER) and not name_hints.is_measure(name))
        ][:_MOST_PAIRED]
        alike = {name: _equal_pairs(columns[name]) for name in names}
        for pair in itertools.combinations(names, 2):
            first, second = (columns[name] for name in pair)
            expected = alike[pair[0]] * alike[pair[1]] / (len(first) * (len(first) - 1) / 2)
            is_keyed = any(name_hints.is_identifier(name) or self._fields[name].is_temporal for name in pair)
            if is_keyed and expected >= _REPEATS_EXPECTED and _hashes(first, second).n_unique() == len(first):
                yield pair


def _hashes(*columns: pl.Series) -> pl.Series:
    return pl.DataFrame(columns).hash_rows()


def _equal_pairs(column: pl.Series) -> int:
    counts = column.unique_counts().cast(pl.Int64)
    return int((counts * (counts - 1)).sum()) // 2


def _are_codes(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.str.contains("^[A-Za-z0-9_-]*[0-9][A-Za-z0-9_-]*$").all()
