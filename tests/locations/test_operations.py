"""The operating commands on a lake in an object store."""

import re
import urllib.request

from support.deliveries import POSITIVE, Table, land

from lakelogic_dagster import apply_changes, erase, list_loads, plan_changes, undo_load, why

KIM = "kim@example.com"
FIELDS = {"id": "integer", "email": {"type": "string", "pii": True}, "amount": "integer"}


def objects(store):
    """Each one's name, by the store's own listing."""
    query = "&restype=container&comp=list" if "?" in store.direct_url else ""
    with urllib.request.urlopen(store.direct_url.format("") + query) as answer:
        return re.findall(r"<(?:Key|Name)>(lake/.*?)<", answer.read().decode())


def test_a_week_of_operating(store, monkeypatch):
    monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", "for the tests")
    table = Table(
        fields=FIELDS, rules=POSITIVE, primary_key="id", source={"path": "in", "load_mode": "incremental"}
    )
    where = {"lake": f"{store.uri}/lake", "storage_options": store.options}
    days = {"a": [f"1,{KIM},5", "2,lee@example.com,900", f"3,{KIM},-1"], "b": ["2,lee@example.com,1", "4,,1"]}
    for name, records in days.items():
        land(name, *records, header="id,email,amount")
        store.processor(table.contract).run_source(materialize=True)

    undo_load(table.contract, source="b.csv", reason="sent in error", **where)
    assert [one.state for one in list_loads(table.contract, **where)[0].loads] == ["in force", "undone"]
    assert store.ids() == ([1, 2], [3])
    assert [one.state for one in why(table.contract, "id", "3", **where).tables["sample"]] == ["quarantined"]

    table.edit(rules={**POSITIVE, "small": "amount < 100"})
    assert plan_changes(table.contract, **where).differs and store.ids() == ([1, 2], [3])
    apply_changes(table.contract, **where)
    assert store.ids() == ([1], [2, 3])

    earlier = {name for name in objects(store) if re.fullmatch(r"lake/sample/[^/]*\.parquet", name)}
    assert erase(table.contract, "email", KIM, reason="request 17", **where).remains == []
    assert store.ids() == ([], [2])
    assert earlier and earlier.isdisjoint(objects(store))
