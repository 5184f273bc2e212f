"""An engine reads the file with its types and writes it as Parquet, compressed with zstd."""

from pathlib import Path

_TYPES = ["STRING"] * 5 + ["BIGINT", "BIGINT", "DOUBLE", "DATE", "TIMESTAMP"]


def spark_session():
    from pyspark.sql import SparkSession

    settings = {"spark.driver.host": "127.0.0.1", "spark.driver.memory": "4g", "spark.ui.enabled": "false"}
    return SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()


def _columns(source: Path) -> dict[str, str]:
    with source.open() as file:
        names = file.readline().strip().split(",")
    return dict(zip(names, _TYPES * (len(names) // len(_TYPES)), strict=True))


def _polars(source: Path, target: str, level: int | None = None) -> None:
    import polars as pl

    if source.suffix == ".parquet":
        pl.scan_parquet(source).sink_parquet(target, compression_level=level)
    else:
        types = {"STRING": pl.String, "BIGINT": pl.Int64, "DOUBLE": pl.Float64, "DATE": pl.Date}
        schema = {name: types.get(one, pl.Datetime("us")) for name, one in _columns(source).items()}
        pl.scan_csv(source, schema=schema).sink_parquet(target, compression_level=level)


def _duckdb(source: Path, target: str) -> None:
    import duckdb

    is_parquet = source.suffix == ".parquet"
    rows = duckdb.read_parquet(str(source)) if is_parquet else duckdb.read_csv(source, dtype=_columns(source))
    rows.write_parquet(target, compression="zstd")


def _spark(source: Path, target: str) -> None:
    read = spark_session().read
    if source.suffix == ".parquet":
        rows = read.parquet(str(source))
    else:
        schema = ", ".join(f"{name} {one}" for name, one in _columns(source).items())
        rows = read.csv(str(source), schema, header=True)
    rows.write.parquet(target, compression="zstd")


def prepare(source: Path, folder: Path, engine: str, **options):
    copy = {"polars": _polars, "duckdb": _duckdb, "spark": _spark}[engine]
    return lambda: copy(source, str(folder / "copy.parquet"), **options)
