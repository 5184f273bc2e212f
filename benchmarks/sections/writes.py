"""Loading into a table that already has rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.section import Table
from benchmarks.sections.on_orders import Orders
from benchmarks.timing import Contender

_STRATEGIES = ("append", "merge", "scd2")


def strategies(rows: int, scratch: Path) -> Iterator[Table]:
    def load(strategy: str, function: str = "load", **options: Any) -> Contender:
        name = f"`{strategy}`" if function == "load" else "deltalake's own merge, without validation"
        small = {"rows": 10, "onto": None, "keep_in": None}
        options = {"strategy": strategy, "rows": rows, **options}
        return Contender(name, f"contenders.keyed_writes:{function}", options, small)

    append, *keyed = (load(one, keep_in=scratch / one) for one in _STRATEGIES)
    yield Table(f"The first load of {rows:,} rows", [[append], *([one, append] for one in keyed)])
    for every in (10, 100):
        plain = load("append", "plain_merge", onto=scratch / "append", every=every)
        keyed = [load(one, onto=scratch / one, every=every) for one in _STRATEGIES[1:]]
        title = f"Then one key in {every} again, some in every file"
        yield Table(title, [[plain], *([one, plain] for one in keyed)])


def keyed_growth(rows: int, scratch: Path) -> Iterator[Table]:
    for strategy in _STRATEGIES[1:]:
        lines = []
        for count, length in ((rows, 0), (10 * rows, 0), (rows // 4, 3_000)):
            lake, small = scratch / f"{strategy}-{count}", {"rows": 10, "onto": None, "keep_in": None}
            for name, options in (
                (f"The first load of {count:,} rows{' of 3 KB' * bool(length)}", {"keep_in": lake}),
                ("Then one key in 10 again", {"onto": lake, "every": 10}),
            ):
                options |= {"strategy": strategy, "rows": count, "name_length": length}
                lines.append([Contender(name, "contenders.keyed_writes:load", options, small)])
        yield Table(f"`{strategy}` at ten times the rows, and with long rows", lines)


def iceberg(rows: int, scratch: Path) -> Iterator[Table]:
    for count in (rows, max(rows // 500, 1)):
        orders = Orders.of("parquet", count)
        delta, other = (orders.contract(name, table_format=name.lower()) for name in ("Delta", "Iceberg"))
        yield Table(f"Appending {count:,} rows to a new table", [[delta], [other, delta]])


def spark_merge(rows: int, scratch: Path) -> Iterator[Table]:
    small, large = (
        Contender(f"{count:,} rows into as many", "contenders.keyed_writes:spark_merge", {"rows": count})
        for count in (rows // 10, rows)
    )
    yield Table("A merge on Spark, with the peak memory of its Python driver alone", [[small], [large]])


def increments(files: int, scratch: Path) -> Iterator[Table]:
    lines = []
    for kind, count, what in (
        ("files", files, "CSV files of one row"),
        ("versions", 20 * files, "rows of a table, by version"),
        ("watermark", 20 * files, "rows that all tie with the watermark"),
    ):
        # The second of these goes on where the first one's first round ended.
        options = {"kind": kind, "count": count, "kept": scratch / kind}
        whole = Contender(
            f"{count:,} {what}", "contenders.increments:whole", options, {"count": 1, "kept": None}
        )
        more = Contender(
            "Then one more", "contenders.increments:one_more", options, {"count": 1, "kept": None}
        )
        lines += [[whole], [more, whole]]
    yield Table("Loading everything, and then only what is new", lines)


def ageing(loads: int, scratch: Path) -> Iterator[Table]:
    # A span has its share of compactions and checkpoints. The old table grows by one in each round.
    span, young = max(loads // 10, 1), max(loads // 50, 1)

    def run(name: str, function: str, **options: Any) -> Contender:
        return Contender(
            name, f"contenders.small_loads:{function}", options, {"age": 1, "count": 1, "kept": None}
        )

    for title, function, count in (
        (f"{span:,} loads of 20 rows", "loads", span),
        ("Correcting nine deliveries, one after another", "corrections", 9),
    ):
        new = run(f"After {young:,} loads", function, age=young, count=count)
        old = run(
            f"After {loads - span:,} loads or more", function, age=loads - span, count=count, kept=scratch
        )
        yield Table(title, [[new], [old, new]])
