"""A fold on one machine, where only the rows that share a key go through its windows.

A new row that is alone with its key gets the same query without them, and a stored row of another key is only
copied. The result has the rows, and the order, that the whole query would give.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import duckdb
import polars as pl

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.gathering import gathered
from lakelogic_dagster.engines.pipelining import reading_threads, with_results
from lakelogic_dagster.engines.protocol import PIECE_ROWS, Engine, Piece, Store
from lakelogic_dagster.plan.model import ROWS
from lakelogic_dagster.plan.source_shape import RECORD
from lakelogic_dagster.plan.writes import deduplication
from lakelogic_dagster.plan.writes.change_log_columns import IS_LOST, as_read
from lakelogic_dagster.plan.writes.fold import KeyedWrite
from lakelogic_dagster.plan.writes.stored_rows import StoredRows
from lakelogic_dagster.runtime.publish.keyed.buckets import Buckets, by_key
from lakelogic_dagster.runtime.publish.keyed.key_search import on_polars, shared_keys
from lakelogic_dagster.runtime.publish.keyed.losers import Losers
from lakelogic_dagster.sql.ir.expressions import Column
from lakelogic_dagster.sql.ir.relations import Relation
from lakelogic_dagster.sql.lowering.unused_columns import scanned_columns, without_unused
from lakelogic_dagster.storage.tables.delivery_numbers import DeliveryNumbers
from lakelogic_dagster.storage.tables.file_queries import FileQueries
from lakelogic_dagster.storage.tables.file_rows import FileFeed, FileRows, rows_in_a_piece, rows_of_paths

ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, duckdb.Error)
# How much a thread has in the query at once.
_CELLS_AT_ONCE, _MOST_THREADS = 2_000_000, 4


def _chosen(files: Sequence[FileRows], masks: Iterable[pl.Series]) -> list[FileRows]:
    """Each file stays in the list, so that its rows keep their numbers."""
    return [replace(file, chosen=mask.rechunk().to_arrow()) for file, mask in zip(files, masks, strict=True)]


class LocalFold:
    """Call `search`, `compare` and `write` in turn."""

    def __init__(
        self, write: KeyedWrite, schema: Schema, queries: FileQueries, look: Callable[[Engine, Piece], None]
    ) -> None:
        """`look` is shown each result of the query."""
        self._write, self._schema, self._look = write, schema, look
        self._queries, self._position = on_polars(queries), write.placed.columns[0].name
        self._engine, self._losers = self._queries.engine, dict[str, Store]()
        self._rows = StoredRows(as_read(schema))
        self._lost = without_unused(deduplication.lost_rows(self._rows, [RECORD]))
        # For each stored file that loses a row, by its place in the list, the rows that stay.
        self.staying: dict[int, pl.Series] = {}
        # How many more rows `write` writes than the query keeps.
        self.uncounted_rows = 0

    def search(
        self,
        key: Schema,
        stored: Sequence[FileRows],
        logged: Sequence[FileRows],
        new: Sequence[FileRows],
        changed: DeliveryNumbers | None,
        reranked: pl.Series | None,
    ) -> None:
        """`changed` are the deliveries whose keys are folded again. Without it, all are."""
        keys = shared_keys(key, stored, logged, new, changed or DeliveryNumbers(()), reranked, self._queries)
        earlier = keys.earlier if changed is not None else [one | True for one in keys.earlier]
        self._stored, self._in_stored = stored, earlier[: len(stored)]
        self._logged = [one for one in _chosen(logged, earlier[len(stored) :]) if one.chosen_records]
        self.has_lone_rows = not all(one.all() for one in keys.new) and bool(self._write.for_lone_rows)
        self._new, self._in_new = new, keys.new if self.has_lone_rows else [one | True for one in keys.new]

    def compare(
        self,
        as_logged: Callable[[Sequence[FileRows]], Sequence[FileRows]] | None,
        losers: Losers | None,
    ) -> None:
        """With `as_logged`, the stored rows stand for the log's."""
        queries, masks = self._queries, self._in_stored
        self._losers = dict(losers.of(self._logged)) if losers else {}
        own = [one for one in _chosen(self._stored, masks) if one.chosen_records]
        if any(mask.any() and not mask.all() for mask in masks):
            own = rows_of_paths(queries.rewritten(own, self._schema))
        earlier = [*own, *(as_logged(own) if as_logged else self._logged)]
        new = _chosen(self._new, self._in_new)
        self._first_new, stored_rows = (sum(one.records for one in files) for files in (earlier, own))
        files, position = [*earlier, *new], pl.col(self._position)
        count = sum(one.chosen_records for one in files)
        at_once = min(PIECE_ROWS, *map(rows_in_a_piece, (earlier, new)))
        width = max(len(step.columns) for step in self._write.unsorted.walk())
        parts = math.ceil(count / min(at_once, _CELLS_AT_ONCE / width))
        stays, folder = pl.repeat(False, stored_rows, eager=True), queries.folder()
        self._results = Buckets(position // at_once, folder)
        key = pl.struct(one.name for one in self._write.key if isinstance(one, Column))
        buckets = by_key(self._read(files, self._write.unsorted), key, parts, folder) if count else ()
        for _, piece in with_results(self._folded, buckets, min(reading_threads(), _MOST_THREADS)):
            self._look(self._engine, piece)
            kept = self._engine.run(self._write.placed, piece)
            stays = stays.scatter(of_stored := kept.filter(position < stored_rows)[self._position], True)
            self.uncounted_rows -= len(of_stored)
            self._results.add(kept.filter(position >= stored_rows))
        for at, mask in enumerate(masks):
            of_file, stays = stays.head(count := int(mask.sum())), stays.slice(count)
            if not of_file.all():
                self.staying[at] = (mask | True).scatter(mask.arg_true().filter(~of_file), False)
                self.uncounted_rows += int(self.staying[at].sum())

    def _read(self, files: Sequence[FileRows], query: Relation, before: int = 0) -> Iterator[pl.DataFrame]:
        scanned = scanned_columns(query, ROWS) | (
            scanned_columns(self._lost, ROWS) if self._losers else set()
        )
        return self._queries.read(scanned, files, as_read(self._schema), before)

    def _with_losses(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self._losers:
            return rows
        given = {**self._losers, ROWS: self._queries.held([rows], scanned_columns(self._lost, ROWS))}
        lost = pl.concat(self._queries.across(self._lost, (), {}, given)).to_series()
        return rows.with_columns(pl.col(RECORD.name).is_in(lost.implode()).alias(self._rows[IS_LOST].name))

    def _folded(self, rows: pl.DataFrame) -> Piece:
        return self._engine.run(self._write.unsorted, self._with_losses(rows))

    def write(self) -> list[Path]:
        """The files that take the place of those in `staying`."""
        return self._queries.written(self._gathered(), self._schema)

    def _gathered(self) -> Iterator[pl.DataFrame]:
        """Small pieces share a file."""
        pieces = itertools.chain(self._rest_of_stored(), self._from_log())
        named = (self._engine.export([piece], self._schema) for piece in pieces if len(piece))
        return map(pl.concat, gathered(named, PIECE_ROWS // 2))

    def _rest_of_stored(self) -> Iterator[pl.DataFrame]:
        files = _chosen([self._stored[at] for at in self.staying], self.staying.values())
        for piece in self._engine.read(FileFeed(files, self._schema)) if files else ():
            yield piece[:, : len(self._schema)]

    def _from_log(self) -> Iterator[pl.DataFrame]:
        """The results of `compare`, with the lone rows in their places among them."""
        position = self._position
        compared = (pl.concat(some).sort(position) for some in self._results.emptied())
        ahead = next(compared, None)
        for lone in self._lone_rows():
            parts = []
            while ahead is not None:
                count = ahead[position].search_sorted(lone[position][-1])
                parts += [ahead.head(count)] * bool(count)
                if count < len(ahead):
                    ahead = ahead.slice(count)
                    break
                ahead = next(compared, None)
                if parts and parts[-1][position][-1] < lone[position][0]:
                    yield from (one.drop(position) for one in parts)
                    parts = []
            yield (pl.concat([*parts, lone]).sort(position) if parts else lone).drop(position)
        yield from (one.drop(position) for one in itertools.chain([] if ahead is None else [ahead], compared))

    def _lone_rows(self) -> Iterator[pl.DataFrame]:
        engine, query = self._engine, self._write.for_lone_rows
        if not self.has_lone_rows:
            return
        assert query is not None
        files = _chosen(self._new, (~one for one in self._in_new))
        for piece in self._read(files, query, self._first_new):
            self._look(engine, result := engine.run(query, self._with_losses(piece)))
            if len(kept := engine.run(self._write.placed, result)):
                yield kept
