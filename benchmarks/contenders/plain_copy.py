"""An engine reads the file with its types and writes it as Parquet, compressed with zstd."""

from pathlib import Path

_TYPES = ["STRING"] * 5 + ["BIGINT", "BIGINT", "DOUBLE", "DATE", "TIMESTAMP"]


def spark_session(cores: str = "*", memory: str = "4g"):
    from pyspark.sql import SparkSession

    settings = {"spark.driver.host": "127.0.0.1", "spark.driver.memory": memory, "spark.ui.enabled": "false"}
    return SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()


def _columns(source: Path) -> dict[str, str]:
    with source.open() as file:
        names = file.readline().strip().split(",")
    return dict(zip(names, _TYPES * (len(names) // len(_TYPES)), strict=True))


def _polars(source: Path, target: str, level: int | None) -> None:
    import polars as pl

    if source.suffix == ".parquet":
        pl.scan_parquet(source).sink_parquet(target, compression_level=level)
    elif source.suffix == ".jsonl":
        pl.scan_ndjson(source).sink_parquet(target, compression_level=level)
    elif source.suffix == ".json":
        pl.read_json(source).write_parquet(target, compression_level=level)
    else:
        types = {"STRING": pl.String, "BIGINT": pl.Int64, "DOUBLE": pl.Float64, "DATE": pl.Date}
        schema = {name: types.get(one, pl.Datetime("us")) for name, one in _columns(source).items()}
        pl.scan_csv(source, schema=schema).sink_parquet(target, compression_level=level)


def _duckdb(source: Path, target: str, level: int | None) -> None:
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    if source.suffix == ".csv":
        rows = connection.read_csv(source, columns=_columns(source), header=True, auto_detect=False)
    else:
        rows = (connection.read_parquet if source.suffix == ".parquet" else connection.read_json)(str(source))
    options = "COMPRESSION zstd" + (f", COMPRESSION_LEVEL {level}" if level else "")
    rows.create_view("given")
    connection.execute(f"COPY given TO ? (FORMAT parquet, {options})", [target])


def _spark(source: Path, target: str, level: int | None) -> None:
    read = spark_session().read
    if source.suffix == ".parquet":
        rows = read.parquet(str(source))
    else:
        schema = ", ".join(f"{name} {one}" for name, one in _columns(source).items())
        rows = read.csv(str(source), schema, header=True)
    options = {"parquet.compression.codec.zstd.level": level} if level else {}
    rows.write.options(**options).parquet(target, compression="zstd")


def prepare(folder: Path, source: str, engine: str, level: int | None):
    copy = {"polars": _polars, "duckdb": _duckdb, "spark": _spark}[engine]
    return lambda: copy(Path(source), str(folder / "copy.parquet"), level)
