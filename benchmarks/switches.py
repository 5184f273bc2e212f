"""Each speed shortcut, and how to take the plain way in its place. The product has no such switches."""

import contextlib
import functools
import pkgutil
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_PACKAGE = "lakelogic_dagster"
_NO_TEXT = "^$."


def _never(*args: object) -> bool:
    return False


def _same(given: object, *args: object) -> object:
    return given


def _one_by_one(work: Callable[[Any], Any], items: Any, threads: int) -> Any:
    return ((item, work(item)) for item in items)


@contextlib.contextmanager
def _writing_at_once(engine: Any, schema: Any, folder: Any) -> Iterator[Callable[[Any], None]]:
    yield lambda piece: engine.write(piece, schema, folder)


def _except_for(operation: str) -> Callable[[Any], Any]:
    usual = _named("engines.polars.partial_evaluation:shortcut_for")
    return lambda value: None if getattr(value, "op", None) == operation else usual(value)


def _no_gathering() -> Callable[..., None]:
    return lambda self, piece, count, reasons: self._sink(self._engine.run(self._rows, piece))


def _without_lowering(operation: str) -> dict[str, Any]:
    lowerings = _named("engines.polars.lowerings:LOWERINGS")
    return {
        "engines.polars.partial_evaluation:shortcut_for": _except_for(operation),
        "engines.polars.lowerings:LOWERINGS": {op: one for op, one in lowerings.items() if op != operation},
    }


def _picking_by_lookup() -> dict[str, Any]:
    lowerings = _named("engines.polars.lowerings")

    def pick(call: Any, index: Any, _: Any) -> Any:
        choices = dict(enumerate(call.constant(1)))
        return index.replace_strict(choices, return_dtype=lowerings.polars_type(call.type))

    return {"engines.polars.lowerings:LOWERINGS": lowerings.LOWERINGS | {"pick": pick}}


def _spelling_in_steps() -> dict[str, Any]:
    usual = _named("engines.duckdb.dialect:_LOWERINGS")
    lowerings = {op: one for op, one in usual.items() if op != "time_text"}
    return {"engines.duckdb.dialect:_DuckDBWriter.lowerings": lowerings}


def _literals_in_python() -> Callable[..., Any]:
    one_by_one = _named("sources.values.row_hashes:_one_by_one")
    return lambda column, datatype: one_by_one(column)


def _no_fixed_spellings() -> dict[str, Any]:
    return {"sources.cells.typed_cells:spellings_of": lambda *args: ()}


def _sheet_again(file: Any, input_schema: Any) -> Iterator[Any]:
    reader = _named("sources.excel.reader")
    with contextlib.ExitStack() as stack:
        yield from reader._batches(reader.Workbook(file, stack), input_schema.table, Counter())


# By name: what to put in the place of what.
SHORTCUTS: Mapping[str, Callable[[], Mapping[str, Any]]] = {
    "overlapping reading, computing and writing": lambda: {
        "engines.pipelining:one_ahead": _same,
        "engines.piece_writer:piece_writer": _writing_at_once,
        "engines.pipelining:with_results": _one_by_one,
    },
    "cutting a large row group into parts": lambda: {"sources.parquet.reader:_FEW_PARTS": 1},
    "Polars' Parquet decoder": lambda: {"sources.parquet.decoding:parts_to_decode": _never},
    "gathering bad rows from many pieces": lambda: {
        "runtime.evaluate.rejected_buffer:RejectedBuffer.add": _no_gathering()
    },
    "DuckDB's own text for dates and times": _spelling_in_steps,
    "describing bad rows in the task that writes them": lambda: {
        "engines.spark.engine:SparkEngine.run_in_workers": _named("engines.spark.engine:SparkEngine.run")
    },
    "taking from a list of constants by position": _picking_by_lookup,
    "one offset for each day of local times": lambda: {
        "sources.cells.local_times:_offset_all_day": lambda *args: None
    },
    "spelling rows for their hashes in Arrow": lambda: {
        "sources.values.row_hashes:_literals": _literals_in_python()
    },
    "Polars' JSON encoder for `_lakelogic_raw`": lambda: _without_lowering("json_record"),
    "one list for rows with the same reasons": lambda: {
        "engines.polars.partial_evaluation:shortcut_for": _except_for("list_present")
    },
    "parsing timestamps by the first one's layout": lambda: {
        "engines.polars.partial_evaluation:shortcut_for": _except_for("parse_iso_timestamp")
    },
    "unchecked casts of usual spellings": lambda: {"sources.cells.typed_cells:_USUAL_UP_TO_COLUMNS": -1},
    "running the grammar only on unusual cells": lambda: {"sql.lowering.rewrites:is_rare": _never},
    "Arrow's CSV parser for regular records": lambda: {
        "sources.csv.prescan:regular_run": lambda *args: re.compile(b""),
        "sources.csv.prescan:_suits_re2": _never,
    },
    "RE2 for finding regular records": lambda: {"sources.csv.prescan:_suits_re2": _never},
    "listing the irregular lines of a block": lambda: {"sources.csv.prescan:_doubts": lambda *args: None},
    "checking CSV blocks ahead in threads": lambda: {
        "sources.csv.blocks:Splitter.proving_ahead": lambda self, texts: texts
    },
    "reading CSV in ranges": lambda: {"sources.csv.byte_ranges:ranges": lambda *args: []},
    "Arrow's JSON parser for regular records": lambda: {"sources.json.reader:_FEW": sys.maxsize},
    "cutting a JSON array at once": lambda: {"sources.json.records:_TRIES_PER_BLOCK": 0},
    "proving a column's one spelling": _no_fixed_spellings,
    "that, or one stand-in for all usual times": lambda: {
        **_no_fixed_spellings(),
        "sources.cells.date_formats:_USUAL_TIME": _NO_TEXT,
    },
    "that, or passing over bare decimal commas": lambda: {
        **_no_fixed_spellings(),
        "sources.cells.number_formats:_BARE_WITH_COMMA": _NO_TEXT,
    },
    "keeping a sheet's rows after inspecting them": lambda: {
        "sources.excel.reader:_batches_again": _sheet_again
    },
    "a sheet's columns in Arrow": lambda: {"sources.excel.columns:packed": lambda cells: None},
    "a query without windows for lone keys": lambda: {"plan.writes.fold:KeyedWrite.for_lone_rows": None},
    "reading stored files ahead": lambda: {"storage.tables.file_rows:_begun": _same},
    "ranking only the duplicates that a load touches": lambda: {
        "runtime.publish.keyed.losers:_MOST_HASHES": -1
    },
    "leaving out the columns that a query does not read": lambda: {
        "sql.lowering.unused_columns:without_unused": _same
    },
    "casting a list's items in passes": lambda: {"sql.lowering.split_list_maps:_SHORT": sys.maxsize},
    "keeping unchanged columns out of DuckDB": lambda: {"engines.duckdb.rowwise:can_run": _never},
    "combining flags in Arrow": lambda: {"engines.duckdb.arrow_ops:is_plumbing": _never},
    "libyaml": lambda: {"contract.yaml_document:_QuickLoader": pkgutil.resolve_name("yaml:BaseLoader")},
    "validating, counting and writing in one pass": lambda: {
        "runtime.evaluate.evaluation:Evaluation._fused_write": _never
    },
    "interpreting queries over few rows": lambda: {"engines.spark.engine:_INTERPRETED_ROWS": 0},
    "merging a query's layers": lambda: {"engines.spark.sql.merge_projections:merged": _same},
    "batches of a known size for Python": lambda: {
        "engines.spark.workspace:Workspace.batches_of": lambda *args: contextlib.nullcontext()
    },
}


def _named(name: str) -> Any:
    return pkgutil.resolve_name(f"{_PACKAGE}.{name}")


def replacements(shortcut: str) -> list[tuple[Any, str, Any]]:
    """Each module or class, its attribute, and the stand-in. It fails if the code no longer has one."""
    found = []
    for name, stand_in in SHORTCUTS[shortcut]().items():
        usual, (module, _, path) = _named(name), name.partition(":")
        *classes, attribute = path.split(".")
        owner = functools.reduce(getattr, classes, _named(module))
        # Other modules may have imported it by now.
        loaded = (one for key, one in sys.modules.items() if key.startswith(_PACKAGE) and attribute[0] != "_")
        owners = {owner, *(one for one in loaded if vars(one).get(attribute) is usual)}
        found += [(one, attribute, stand_in) for one in owners]
    return found


def switch_off(shortcut: str) -> None:
    for owner, attribute, stand_in in replacements(shortcut):
        setattr(owner, attribute, stand_in)
