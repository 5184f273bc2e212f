"""Tables without a transaction log: one Parquet, CSV or DuckDB file."""
