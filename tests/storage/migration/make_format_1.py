"""Build format_1.tar.gz: a small project whose lake is in stored format 1.

Commit 8c4106e is the last release that wrote that format. With it checked out in OLD, from another folder:

    PYTHONPATH=OLD python make_format_1.py /srv/shop

The project is built in that folder, which the lake then names, and which is removed afterwards.
"""

import contextlib
import os
import shutil
import sqlite3
import sys
import tarfile
from pathlib import Path

import yaml

import lakelogic_dagster
from lakelogic_dagster import DataProcessor, GateError

ARCHIVE = Path(__file__).resolve().with_name("format_1.tar.gz")
FIELDS = {
    "id": {"type": "integer", "required": True},
    "qty": {"type": "integer", "min": 1},
    "op": {"type": "string"},
    "at": {"type": "timestamp"},
}
CHANGE_FEED = {
    "load_mode": "cdc",
    "cdc_op_field": "op",
    "cdc_delete_values": ["D"],
    "cdc_timestamp_field": "at",
}
INCREMENTAL = {"load_mode": "incremental"}


def contract(name, columns="id,qty", source=None, **keys):
    fields = [{"name": column, **FIELDS[column]} for column in columns.split(",") if column]
    document = {
        "version": "1.0.0",
        "dataset": name,
        "source": {"path": f"../landing/{name}", **(source or {})},
        **({"model": {"fields": fields}} if fields else {}),
        **keys,
    }
    Path(f"contracts/{name}.yaml").write_text(yaml.safe_dump(document, sort_keys=False))


def land(path, *records, header="id,qty"):
    file = Path("landing", f"{path}.csv")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in (header, *records)))


def processor(name):
    return DataProcessor(f"contracts/{name}.yaml", engine="polars")


def run(name, **options):
    processor(name).run_source(materialize=True, **options)


def orders():
    """Good: 1 to 9. Corrected and released: 21. Discarded: 22. Active: 23. In a gated file: 31 to 33."""
    contract("orders", materialization={"strategy": "append"}, quarantine={"max_ratio": 0.5})
    contract(
        "order_copies", "", {"path": "table:orders", **INCREMENTAL}, materialization={"strategy": "append"}
    )
    totals = "SELECT qty, count(*) AS orders FROM source GROUP BY qty"
    contract("order_totals", "", {"path": "table:orders"}, transformations=[{"sql": totals}])
    land("orders/a", "1,1", "2,1", "21,0")
    run("orders")
    run("order_copies")
    land("orders/b", "3,1", "4,1", "22,0")
    land("orders/c", "5,2", "6,2", "23,0")
    run("orders")
    run("order_totals")
    land("orders/grown", "7,2")
    run("orders")
    land("orders/grown", "7,2", "8,2")
    run("orders")
    land("orders/deleted", "9,3")
    run("orders")
    Path("landing/orders/deleted.csv").unlink()
    quarantine = processor("orders").quarantine
    (corrected,), (discarded,) = (quarantine.list(source=name) for name in ("a.csv", "b.csv"))
    quarantine.replay({corrected["row_id"]: {"qty": "3"}})
    quarantine.discard("A test order", row_ids=[discarded["row_id"]])
    run("order_copies")
    run("order_totals")
    land("orders/gated", "31,1", "32,0", "33,0")
    with contextlib.suppress(GateError):
        run("orders")


def deduplicated():
    contract("visits", transformations=[{"deduplicate": {"on": ["id"], "sort_by": ["qty"], "order": "desc"}}])
    for name, records in {"a": ["1,1", "1,2", "2,1"], "b": ["3,1", "3,3"]}.items():
        land(f"visits/{name}", *records)
        run("visits")


def with_changes(name, strategy):
    """Key 1 is updated, 2 is deleted, 3 stays, and a change to 4 is in quarantine."""
    contract(name, "id,qty,op,at", CHANGE_FEED, primary_key=["id"], materialization={"strategy": strategy})
    first = [f"{key},1,I,2024-01-01 00:00:00" for key in (1, 2, 3, 4)]
    second = ["1,2,U,2024-02-01 00:00:00", "2,1,D,2024-02-01 00:00:00", "4,0,U,2024-02-01 00:00:00"]
    for file, records in {"a": first, "b": second}.items():
        land(f"{name}/{file}", *records, header="id,qty,op,at")
        run(name)


def in_two_files(name, **keys):
    contract(name, **keys)
    for file, records in {"a": ["1,1", "2,1", "8,0"], "b": ["1,2", "3,1"]}.items():
        land(f"{name}/{file}", *records)
        run(name)


def partitioned():
    contract("events", source={"partition": {"format": "%Y-%m-%d", "start_date": "2024-03-01"}})
    for day, records in {"2024-03-01": ["1,1", "8,0"], "2024-03-02": ["2,1"]}.items():
        land(f"events/{day}/a", *records)
        run("events", partition=day)


def from_database():
    source = {"type": "database", "path": "sqlite:///../shop.db", "table_name": "payments"}
    source |= {**INCREMENTAL, "watermark_field": "at"}
    contract("payments", "id,qty,at", source, materialization={"strategy": "append"})
    first = [(1, 1, "2024-01-01 10:00:00"), (2, 1, "2024-01-02 09:30:00"), (8, 0, "2024-01-02 09:40:00")]
    for rows in (first, [(3, 1, "2024-01-02 10:00:00"), (4, 1, "2024-01-02 10:00:00")]):
        with contextlib.closing(sqlite3.connect("shop.db")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS payments (id INTEGER, qty INTEGER, at TIMESTAMP)")
            database.executemany("INSERT INTO payments VALUES (?, ?, ?)", rows)
        run("payments")


def build():
    Path("contracts").mkdir()
    orders()
    deduplicated()
    with_changes("stock", "merge")
    with_changes("prices", "scd2")
    in_two_files("products", primary_key=["id"])
    in_two_files("tiers", source=INCREMENTAL, primary_key=["id"], materialization={"strategy": "scd2"})
    in_two_files("clicks", materialization={"strategy": "append"})
    contract(
        "click_copies", "", {"path": "table:clicks", **INCREMENTAL}, materialization={"strategy": "append"}
    )
    run("click_copies")
    partitioned()
    from_database()
    for table_format in ("parquet", "csv", "duckdb"):
        in_two_files(
            f"in_{table_format}",
            materialization={"strategy": "append", "format": table_format},
            quarantine={"format": table_format},
        )


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    if Path(lakelogic_dagster.__file__).with_name("operations").exists():
        raise SystemExit(f"{lakelogic_dagster.__file__} is newer than 8c4106e. Put that on PYTHONPATH.")
    # The quarantine records who decided.
    os.environ["LOGNAME"] = "shop"
    os.environ.pop("LAKELOGIC_LAKE", None)
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir()
    try:
        with contextlib.chdir(folder):
            build()
            with tarfile.open(ARCHIVE, "w:gz") as archive:
                for entry in sorted(Path().iterdir()):
                    archive.add(entry, filter=anonymous)
    finally:
        shutil.rmtree(folder)
    print(f"{ARCHIVE.name}: {ARCHIVE.stat().st_size:,} bytes, by {Path(lakelogic_dagster.__file__).parent}")
