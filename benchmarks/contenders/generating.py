"""Generating orders of eight columns, with a key, a pattern and a rule between two dates."""

from pathlib import Path

from lakelogic_dagster import DataGenerator

STATUSES = ["open", "paid", "refunded"]
FIELDS = [
    {"name": "order_id", "type": "string", "required": True},
    {"name": "customer_name", "type": "string", "required": True},
    {"name": "email", "type": "string", "required": True},
    {"name": "status", "type": "string", "accepted_values": STATUSES},
    {"name": "quantity", "type": "integer", "min": 1, "max": 9},
    {"name": "price", "type": "decimal(8,2)", "min": 0.5, "max": 500},
    {"name": "placed", "type": "date", "required": True},
    {"name": "shipped", "type": "date", "required": True},
]
RULES = [
    {"regex_match": {"field": "order_id", "pattern": "^A-[0-9]{9}$"}},
    {"name": "in_order", "sql": "shipped >= placed"},
]
CONTRACT = {
    "version": "1",
    "dataset": "orders",
    "primary_key": "order_id",
    "model": {"fields": FIELDS},
    "quality": {"row_rules": RULES},
}


def prepare(folder: Path, rows: int, invalid: float):
    def work():
        DataGenerator.from_contract(CONTRACT).generate(rows, 42, invalid)

    return work
