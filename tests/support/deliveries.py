"""A contract that is run day after day, and its two tables as sorted tuples."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from lakelogic_dagster import DataProcessor, GateError
from support import contract_of, table, write

ORDER = {"id": "integer!", "amount": "integer"}
POSITIVE = {"positive": "amount > 0"}
LANDING = {"type": "landing", "path": "in"}
REPLACED = {**LANDING, "on_rewrite": "replace"}
INCREMENTAL = {**LANDING, "load_mode": "incremental"}
DATABASE = {"type": "database", "path": "sqlite:///shop.db", "table_name": "orders"}
ASSET = {"type": "asset", "path": "raw"}


def land(name, *records, header="id,amount", folder="in"):
    return write(f"{folder}/{name}.csv", "".join(f"{line}\n" for line in (header, *records)))


def remove(name, folder="in"):
    Path(folder, f"{name}.csv").unlink()


def in_database(*rows, columns="id INTEGER, amount INTEGER"):
    with contextlib.closing(sqlite3.connect("shop.db")) as database, database:
        database.executescript(f"DROP TABLE IF EXISTS orders; CREATE TABLE orders ({columns})")
        for row in rows:
            database.execute(f"INSERT INTO orders VALUES ({','.join('?' * len(row))})", row)


def files_of_lake():
    return {path: path.read_bytes() for path in Path("lake").rglob("*") if path.is_file()}


def _tuples(rows, names):
    found = [tuple(row[name] for name in names) for row in rows]
    found.sort(key=lambda row: [(value is None, value) for value in row])
    return found if len(names) > 1 else [value for (value,) in found]


class Table:
    """It takes what `contract_of` takes. With one column, rows are plain values."""

    def __init__(self, name="sample", fields=ORDER, rules=None, engine="polars", source=LANDING, **keys):
        self.name, self._engine, self.report = name, engine, None
        self._keys = {"fields": fields, "rules": rules, "source": source, "dataset": name, **keys}

    def edit(self, **keys):
        self._keys = {name: value for name, value in (self._keys | keys).items() if value is not None}
        return self

    @property
    def contract(self):
        return contract_of(**self._keys)

    @property
    def processor(self):
        return DataProcessor(self.contract, self._engine)

    @property
    def quarantine(self):
        return self.processor.quarantine

    def run(self, data=None, **options):
        processor, options = self.processor, {"materialize": not options.get("dry_run"), **options}
        try:
            processor.run_source(**options) if data is None else processor.run(data, **options)
        finally:
            self.report = processor.last_report
        return self

    def refuses(self, match, data=None, **options):
        with pytest.raises(GateError, match=match):
            self.run(data, **options)
        return self

    def rows(self, *names):
        return _tuples(table(self.name), names or ("id", "amount"))

    def held(self, *names):
        active = [row for row in table(f"{self.name}_quarantine") if row["quarantine_state"] == "active"]
        return _tuples(active, names or ("id",))

    @property
    def problems(self):
        """What `up_to_date` said in the last run."""
        return " ".join(self.report["up_to_date"]["problems"])

    @property
    def rules_passed(self):
        return [rule["passed"] for rule in self.report["dataset_rules"]]


def folder_of(*tables):
    """Their contracts as a project. Paths in them are relative to the folder that the test runs in."""
    for one in tables:
        write(f"{one.name}.yaml", one.contract)
    return "."


def reading(upstream, name="next", load_mode="full", **keys):
    return Table(name, source={"path": f"table:{upstream.name}", "load_mode": load_mode}, **keys)


def run(*tables, **options):
    for one in tables:
        one.run(**options)
