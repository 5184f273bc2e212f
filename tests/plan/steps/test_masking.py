import hashlib
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import column, contract_of, published, rows, write

from lakelogic_dagster import ContractError, GateError, LakeLogicError, load_contract

SECRET = "it's a secret"


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", SECRET)


def hashed(text):
    return hashlib.sha256((SECRET + text).encode()).hexdigest()


def masked(method, **keys):
    return {"type": "string", "masking": method, **keys}


@pytest.mark.parametrize(
    ("method", "wanted"),
    [
        ("hash", [hashed("kim@example.com"), hashed("5550101234"), hashed("é")]),
        ("partial", ["k***@example.com", "***1234", "***"]),
        ("redact", ["[REDACTED]"] * 3),
        ("nullify", [None] * 3),
    ],
)
def test_methods(processor, method, wanted):
    good = (
        processor({"v": masked(method)})
        .run([{"v": v} for v in ("kim@example.com", "5550101234", "é", None)])
        .good
    )
    assert column(good, "v") == [*wanted, None]


@pytest.mark.parametrize("method", ["hash", "redact"])
def test_no_form_of_a_masked_value_is_stored_or_set_aside(processor, method):
    steps = [
        {"filter": "id <> 3"},
        {"rename": {"from": "Mail", "to": "address"}},
        {"derive": {"field": "email", "sql": "lower(address)"}},
        {"drop": {"columns": ["address"]}},
    ]
    fields = {"id": "integer!", "email": masked(method), "born": {"type": "date", "masking": "nullify"}}
    sample = processor(fields, {"known": "email LIKE 'kim@%'"}, transformations=steps)
    lines = [
        "1,KIM@X.ORG,1971-01-01",
        "2,LEE@X.ORG,1971-01-02",
        "3,MAX@X.ORG,1971-01-03",
        ",NOA@X.ORG,1971-13-04",
        "5,PAT@X.ORG,1971,1",
    ]
    result = sample.run(write("in.csv", "\n".join(["id,Mail,born", *lines])), materialize=True)
    assert tuple(sample.last_report["counts"].values()) == (5, 0, 1, 3, 1)
    stored = [pq.read_table(file).to_pylist() for file in Path("lake").rglob("*.parquet")]
    shown = repr([stored, rows(result.removed), sample.last_report]).lower()
    assert "x.org" not in shown
    assert "1971-" not in shown and "(1971" not in shown


def test_the_quarantine_can_keep_real_values(processor):
    sample = processor({"v": masked("redact", max_length=1)}, quarantine={"keep_unmasked": True})
    good, bad = sample.run([{"v": "a"}, {"v": "bb"}])
    assert (column(good, "v"), column(bad, "v"), column(bad, "_lakelogic_raw")) == (
        ["[REDACTED]"],
        ["bb"],
        ['{"v":"bb"}'],
    )


def test_a_value_is_hashed_once_and_keys_still_match(processor):
    processor({"id": masked("hash")}, dataset="people").run([{"id": "kim", "city": "Oslo"}], materialize=True)
    copy = processor(
        {"key": masked("hash")}, dataset="copy", transformations=[{"rename": {"from": "id", "to": "key"}}]
    )
    copy.run_source("table:people", materialize=True)
    assert published("key", "copy") == [hashed("kim")]

    orders = processor(
        {"buyer": masked("hash", foreign_key={"contract": "copy", "column": "key"})},
        links=[{"name": "people", "table": "people"}],
        transformations=[
            {"lookup": {"field": "city", "reference": "people", "on": "buyer", "key": "id", "value": "city"}}
        ],
    )
    good, bad = orders.run([{"buyer": "kim"}, {"buyer": "lee"}])
    assert (rows(good), column(bad, "buyer")) == ([{"buyer": hashed("kim"), "city": "Oslo"}], [hashed("lee")])


def test_new_masking_applies_at_once_and_the_plain_values_are_reported(processor):
    processor({"v": "string"}).run([{"v": "a"}], materialize=True)
    edited = processor({"v": masked("hash")})
    edited.run([{"v": "b"}], materialize=True)
    assert set(published("v")) == {"a", hashed("b")}
    assert "masking have changed" in edited.last_report["up_to_date"]["problems"][0]


def test_a_key_is_never_stored_in_two_forms(processor):
    processor({"v": "string"}, primary_key=["v"]).run([{"v": "a"}], materialize=True)
    with pytest.raises(GateError, match="masking of 'v'"):
        processor({"v": masked("hash")}, primary_key=["v"]).run([{"v": "b"}], materialize=True)


def test_hashing_without_a_secret_is_refused(processor, monkeypatch):
    monkeypatch.delenv("LAKELOGIC_MASKING_SECRET")
    with pytest.raises(LakeLogicError, match="LAKELOGIC_MASKING_SECRET"):
        processor({"v": masked("hash")}).run([{"v": "a"}])


@pytest.mark.parametrize(
    ("keys", "mentions"),
    [
        ({"fields": {"v": {"type": "integer", "masking": "hash"}}}, "only be masked by 'nullify'"),
        ({"fields": {"v": masked("redact")}, "primary_key": ["v"]}, "Use 'hash'"),
    ],
)
def test_masking_that_would_break_a_field_is_refused(keys, mentions):
    with pytest.raises(ContractError, match=mentions):
        load_contract(contract_of(**keys))


@pytest.mark.parametrize(
    "steps",
    [
        [{"rename": {"from": "email", "to": "contact"}}],
        [{"sql": "SELECT id, 'to: ' || upper(email) AS contact FROM source"}],
        [{"unpivot": {"id_vars": ["id"], "value_vars": ["email"]}}],
        [{"rollup": {"group_by": ["id"], "keys": ["email"]}}],
        [
            {"derive": {"field": "key", "sql": "replace(email, '.', '')"}},
            {"deduplicate": {"on": ["key"]}},
            {"drop": {"columns": ["key"]}},
        ],
    ],
)
def test_masking_follows_a_value_to_other_columns(processor, steps):
    rule = {"name": "small", "sql": "id < 3", "phase": "post"}
    sample = processor({"email": masked("hash")}, quality={"row_rules": [rule]}, transformations=steps)
    result = sample.run(
        [{"id": n, "email": f"{name}@x.org"} for n, name in enumerate(["kim", "kim", "kit", "lee"])]
    )
    assert rows(result.good) and rows(result.bad)
    assert "@" not in repr([rows(result.good), rows(result.bad), rows(result.removed)])


def test_a_part_of_a_masked_value_can_be_published(processor):
    steps = [{"derive": {"field": "domain", "sql": "split_part(email, '@', 2)"}}]
    good = processor({"email": masked("redact")}, transformations=steps).run([{"email": "kim@x.org"}]).good
    assert rows(good) == [{"email": "[REDACTED]", "domain": "x.org"}]


def test_a_mix_of_hashed_and_plain_values_is_hashed_once(processor):
    processor({"email": masked("hash")}, dataset="people").run(
        [{"email": "kim"}, {"email": None}], materialize=True
    )
    steps = [{"coalesce": {"field": "email", "default": "admin"}}]
    good = processor({"email": masked("hash")}, transformations=steps).run_source("table:people").good
    assert column(good, "email") == [hashed("kim"), hashed("admin")]
