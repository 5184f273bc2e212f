"""CPU seconds to read a million records, beside the engines' own readers: python benchmarks/reading.py"""

import functools
import tempfile
import time
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa

from lakelogic_dagster import load_contract
from lakelogic_dagster.sources.files import formats
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.values.python_values import storable

TYPES = {"id": "integer", "name": "string", "amount": "double", "day": "date", "at": "timestamp"}
FIELDS = [{"name": name, "type": datatype} for name, datatype in TYPES.items()]
GUIDE = ReadOptions.of(load_contract({"version": "1", "dataset": "sample", "model": {"fields": FIELDS}}))


def samples() -> dict[str, str]:
    ids = range(1_000_000)
    rows = "".join(f'{n},"Lee, {n}",{n}.25,2024-01-31,2024-01-31 10:00:00\n' for n in ids)
    times = '"day": "2024-01-31", "at": "2024-01-31 10:00:00"'
    objects = [f'{{"id": {n}, "name": "Lee, {n}", "amount": {n}.25, {times}}}' for n in ids]
    csv, lines = f"{','.join(TYPES)}\n{rows}", "\n".join(objects)
    return {
        "regular.csv": csv,
        "one_malformed.csv": csv.replace("\n500000,", "\n"),
        "european.csv": csv.replace(",", ";").replace(".25", ",25").replace("2024-01-31", "31.01.2024"),
        "regular.jsonl": lines,
        "one_malformed.jsonl": lines.replace('"id": 500000,', '"id'),
        "regular.json": f"[{','.join(objects)}]",
    }


def ours(path: Path) -> None:
    file = formats.RawFile(path.name, path.stat().st_size, None, functools.partial(pa.OSFile, str(path)))
    survey = formats.survey(file, GUIDE)
    for _ in formats.read(file, survey, [storable(datatype) for _, datatype in survey.columns]):
        pass


def polars(path: Path) -> None:
    {".csv": pl.read_csv, ".jsonl": pl.read_ndjson, ".json": pl.read_json}[path.suffix](path)


def duck(path: Path) -> None:
    (duckdb.read_csv if path.suffix == ".csv" else duckdb.read_json)(str(path)).to_arrow_table()


def best_of_two(reader, path: Path) -> float:
    times = []
    for _ in range(2):
        start = time.process_time()
        reader(path)
        times.append(time.process_time() - start)
    return min(times)


with tempfile.TemporaryDirectory() as folder:
    for name, text in samples().items():
        (path := Path(folder, name)).write_text(text)
        readers = (ours, polars, duck) if name.startswith("regular") else (ours,)
        print(name, *(f"{reader.__name__} {best_of_two(reader, path):.2f}" for reader in readers), sep="\t")
