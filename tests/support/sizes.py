"""Letting a few rows take the ways that are there for many."""

_THRESHOLDS = {
    "sources.parquet.decoding._DECODER_FROM_ROWS": 1,
    "storage.tables.file_rows.PIECE_ROWS": 16,
    "storage.tables.file_rows._AHEAD_BYTES": 1,
    "engines.local._HELD_BYTES": 0,
    "runtime.publish.keyed.buckets._HELD_BYTES": 2_000,
    "runtime.publish.keyed.buckets._ROWS_AT_ONCE": 20,
    "runtime.publish.keyed.buckets._MOST_WAYS": 3,
    "runtime.publish.keyed.key_search._HASHES_AT_ONCE": 8,
    "runtime.publish.keyed.local_fold._CELLS_AT_ONCE": 2_000,
    "runtime.publish.keyed.local_fold.PIECE_ROWS": 16,
}


def as_if_large(monkeypatch):
    for name, value in _THRESHOLDS.items():
        monkeypatch.setattr(f"lakelogic_dagster.{name}", value)
