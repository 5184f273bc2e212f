import json
from pathlib import Path

from support import ROOT, write


def before(block, monkeypatch):
    lines = [
        f"ORD-{n:06};buyer{n}@example.com;{'shipped' if n % 3 else 'open'};{n},50;"
        f"{n % 20 + 1:02}.01.2024;{f'{n % 20 + 3:02}.01.2024' if n % 3 else ''}"
        for n in range(300)
    ]
    write("exports/orders_2024-01.csv", "\n".join(["order_id;contact;status;total;placed;shipped", *lines]))
    expectations = [
        {"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": 0}},
        {"type": "expect_column_kl_divergence_to_be_less_than", "kwargs": {"column": "amount"}},
    ]
    write("suite.json", json.dumps({"name": "orders", "expectations": expectations}))


def after(names):
    assert Path("drafts/orders.yaml").read_text() in (ROOT / "docs/guides/drafting.md").read_text()
    assert len(names["good"]) == 300
