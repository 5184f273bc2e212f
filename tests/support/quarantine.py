"""A small contract whose one rule can be moved, and its tables as plain values."""

from lakelogic_dagster import DataProcessor
from support import contract_of, table, write

EXPLODED = {
    "header": "id,list",
    "transformations": [
        {"split": {"field": "list", "delimiter": "|"}},
        {"explode": {"field": "list", "output": "qty"}},
    ],
}


def ids_by(processor):
    """The active rows' ids, by record number."""
    return {row["row"]: row["row_id"] for row in processor.quarantine.list()}


class Shop:
    def __init__(self, engine="polars", fields=None, header="id,qty", lake=None, **keys):
        self._engine, self._header, self._least, self._lake = engine, header, 0, lake or {}
        self._fields = {"id": "integer", "qty": "integer", **(fields or {})}
        self._keys = {"source": {"path": "in"}, **keys}

    def with_least(self, least):
        self._least = least
        return self

    @property
    def contract(self):
        return contract_of(self._fields, {"enough": f"qty >= {self._least}"}, **self._keys)

    @property
    def processor(self):
        return DataProcessor(self.contract, self._engine, **self._lake)

    def deliver(self, name, *records):
        write(f"in/{name}.csv", "".join(f"{line}\n" for line in (self._header, *records)))
        return self

    def run(self, **options):
        processor = self.processor
        processor.run_source(materialize=True, **options)
        return processor.last_report

    @property
    def quarantine(self):
        return self.processor.quarantine

    @property
    def ids(self):
        return ids_by(self.processor)

    @property
    def good(self):
        return sorted((row["id"], row["qty"]) for row in table(self.contract["dataset"]))

    @property
    def states(self):
        return sorted(row["quarantine_state"] for row in table(f"{self.contract['dataset']}_quarantine"))
