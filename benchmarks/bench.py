"""What a contract run costs beside a plain copy and the peers: bench.py [SECTION ...] [--rows N] [--rounds N]

Prints tables in Markdown. The data and the peers' environments are kept in build/bench, or in $BENCH_FOLDER.
"""

import argparse
import itertools
import os
import platform
from pathlib import Path

import order_rules
import orders
from timing import WORK, Contender, agree, report, take_turns

from lakelogic_dagster import DataProcessor

FORMATS = ("parquet", "csv")
# What takes a quarter of a minute or more is in this many rounds.
SLOW_ROUNDS = 3


def files(kind: str, rows: int, **shape: int) -> tuple[Path, Path]:
    """The file to time, and a sample of the same kind."""
    label = "".join(f"-{key}-{value}" for key, value in shape.items())
    return tuple(
        orders.write(WORK / f"orders-{count}{label}.{kind}", count, **shape) for count in (rows, 1_000)
    )


def ours(name: str, engine: str, data: tuple[Path, Path], **options: object) -> Contender:
    return Contender(name, "ours", *data, {"engine": engine, **options})


def copy(engine: str, data: tuple[Path, Path]) -> Contender:
    return Contender(f"{engine} copy", "plain_copy", *data, {"engine": engine})


def fastest(copies: list[Contender]) -> Contender:
    return min(copies, key=lambda one: one.median("seconds"))


def engines(rows: int, rounds: int) -> None:
    for kind in FORMATS:
        data = files(kind, rows)
        copies = [copy(engine, data) for engine in ("polars", "duckdb")]
        polars, duckdb = (ours(f"ours, {engine}", engine, data) for engine in ("polars", "duckdb"))
        # A run compresses less hard than the engines do by default, so this shows what that is worth.
        light = [
            Contender("polars copy, zstd level 1", "plain_copy", *data, {"engine": "polars", "level": 1})
        ]
        light = light if kind == "parquet" else []
        take_turns([copies[0], polars, *light, copies[1], duckdb], rounds)
        agree([polars, duckdb])
        best = fastest(copies)
        report(f"From {kind}", [*((one, best) for one in (*copies, *light, polars)), (duckdb, copies[1])])


def peers(rows: int, rounds: int) -> None:
    for kind in FORMATS:
        data = files(kind, rows)
        polars = ours("ours, polars", "polars", data)
        others = [
            Contender("dataframely", "peer_dataframely", *data, {}, ["dataframely"]),
            Contender("pandera", "peer_pandera", *data, {}, ["pandera[polars]"]),
            *(
                Contender(f"LakeLogic, {one},", "peer_lakelogic", *data, {"engine": one}, ["lakelogic"], most)
                # Its slower engine takes a minute a round, and no target is about it.
                for one, most in (("duckdb", None), ("polars", 1))
            ),
            Contender(
                "Great Expectations (only reports)",
                "peer_great_expectations",
                *data,
                packages=["great_expectations", "pyarrow"],
                most_rounds=SLOW_ROUNDS,
            ),
        ]
        take_turns([polars, *others], rounds)
        agree([polars, *others])
        report(f"The peers, from {kind}", [(one, polars) for one in (polars, *others)])


def spark(rows: int, rounds: int) -> None:
    for kind in FORMATS:
        data = files(kind, rows)
        plain, checked = copy("spark", data), ours("ours, spark", "spark", data)
        take_turns([plain, checked], rounds)
        (polars := ours("ours, polars", "polars", data)).run()
        agree([checked, polars])
        report(f"Spark, from {kind}", [(plain, plain), (checked, plain)])


def shapes(rows: int, rounds: int) -> None:
    clean = ours("clean CSV", "polars", files("csv", rows))
    quoted = ours("quoted text", "polars", files("csv", rows, quoted=True))
    malformed = ours("1 in 10,000 malformed", "polars", files("csv", rows, malformed_one_in=10_000))
    half, wide = files("parquet", rows, bad_one_in=2), files("parquet", rows // 20, copies=20)
    pairs = [
        (ours("half the rows bad", "polars", half), copy("polars", half)),
        (ours("200 columns, 400 rules", "polars", wide, copies=20), copy("polars", wide)),
    ]
    take_turns([clean, quoted, malformed, *(one for pair in pairs for one in pair)], rounds)
    agree([clean, quoted])
    report("Other shapes, on Polars", [(clean, clean), (quoted, clean), (malformed, clean), *pairs])


def scale(rows: int, rounds: int) -> None:
    pairs = []
    for kind, engine in itertools.product(FORMATS, ("polars", "duckdb")):
        small, large = (
            ours(f"{n:,} rows, {kind}, {engine}", engine, files(kind, n)) for n in (rows, 10 * rows)
        )
        take_turns([small, large], min(rounds, SLOW_ROUNDS if kind == "parquet" else 1))
        pairs += [(small, small), (large, small)]
    large, few = files("parquet", 10 * rows), files("parquet", 10_000)
    lake = WORK / f"lake-{10 * rows}"
    DataProcessor(order_rules.contract(), lake=lake).run_source(large[0], materialize=True)
    empty = ours("10,000 rows onto none", "polars", few)
    full = ours(f"10,000 rows onto {10 * rows:,}", "polars", few, onto=str(lake))
    take_turns([empty, full], rounds)
    report("Scale", [*pairs, (empty, empty), (full, empty)])


def startup(rows: int, rounds: int) -> None:
    data = files("csv", 6)
    run = ["-m", "lakelogic_dagster", "run", "--contract", "orders.yaml"]
    script = ["-m", "contenders.in_dagster", str(data[0])]
    polars, *commands = (
        Contender(name, "command", *data, {"arguments": arguments})
        for name, arguments in (
            ("import polars", ["-c", "import polars"]),
            ("lakelogic run", run),
            ("lakelogic run --materialize", [*run, "--materialize"]),
        )
    )
    bare, contract = (
        Contender(name, "in_dagster", *data, {"is_bare": name == "bare assets"})
        for name in ("bare assets", "a contract")
    )
    cold_bare, cold = (
        Contender(f"{name}, whole process", "command", *data, {"arguments": [*script, kind]})
        for name, kind in (("bare assets", "bare"), ("a contract", "contract"))
    )
    take_turns([polars, *commands, bare, contract, cold_bare, cold], rounds)
    in_dagster = [(bare, bare), (contract, bare), (cold_bare, cold_bare), (cold, cold_bare)]
    report("Six rows", [*((one, polars) for one in (polars, *commands)), *in_dagster])


SECTIONS = {section.__name__: section for section in (engines, peers, spark, shapes, scale, startup)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"Default: all of {', '.join(SECTIONS)}.")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=11)
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(f"{given.rows:,} rows; {machine}")
    for name in given.sections or SECTIONS:
        SECTIONS[name](given.rows, given.rounds)
