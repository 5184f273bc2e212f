"""Personal values that could get out by another name, a folder, a hash or a plan."""

import hashlib
import io
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import column, rows, stored
from support.deliveries import DATABASE, LANDING, POSITIVE, Table, files_of_lake, in_database, land, reading

from lakelogic_dagster import ContractError, LakeLogicError

SECRET = "a-long-and-random-text"
REDACTED, PERSONAL = {"type": "string", "masking": "redact"}, {"type": "string", "pii": True}


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", SECRET)


def lake_as_text():
    return " ".join(
        repr(pq.read_table(io.BytesIO(content)).to_pylist() if content[:4] == b"PAR1" else (path, content))
        for path, content in files_of_lake().items()
    )


def labels(name):
    return {one["name"]: json.dumps(one["metadata"]) for one in stored(f"lake/{name}")[0]["fields"]}


def derived(field, sql):
    return {"derive": {"field": field, "sql": sql}}


def test_what_a_masked_field_is_made_from_is_masked(processor):
    steps = [
        derived("email", "lower(contact) || '@' || host"),
        derived("copy", "contact"),
        derived("n", "length(host)"),
    ]
    given = [{"id": 1, "contact": "Kim", "host": "example.com"}]
    (row,) = rows(processor({"id": "integer", "email": REDACTED}, transformations=steps).run(given).good)
    assert row == {"id": 1, "n": 11, **dict.fromkeys(["email", "contact", "host", "copy"], "[REDACTED]")}


def test_a_document_that_a_masked_field_is_taken_from_is_masked():
    steps = [
        {"json_extract": {"field": name, "source": "body", "path": f"$.{name}"}} for name in ("email", "plan")
    ]
    given = [{"body": '{"email": "kim@example.com", "plan": "pro"}'}]
    good, _ = Table(fields={"email": REDACTED}, transformations=steps).processor.run(given)
    assert rows(good) == [{"email": "[REDACTED]", "body": "[REDACTED]", "plan": "pro"}]


def test_a_key_that_a_masked_field_is_made_from_still_tells_rows_apart():
    land("a", "kim", "lee", header="login")
    steps = [derived("email", "login || '@example.com'")]
    people = Table(
        fields={"login": "string", "email": REDACTED}, primary_key=["login"], transformations=steps
    )
    hashes = [hashlib.sha256(f"{SECRET}{name}".encode()).hexdigest() for name in ("kim", "lee")]
    assert people.run().rows("login") == sorted(hashes)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT max(contact) AS contact, lower(max(contact)) AS email FROM source",
        "SELECT replace(contact, ' ', '') AS tidy, lower(contact) AS email FROM source",
    ],
)
def test_no_copy_of_a_masked_fields_source_is_published(sql):
    land("a", "kim@example.com", header="contact")
    assert Table(fields={"email": REDACTED}, sql=sql).run().rows("email") == ["[REDACTED]"]
    assert "kim@" not in lake_as_text()


def test_both_images_of_a_change_are_masked():
    feed = {**LANDING, "cdc_op_field": "op", "cdc_delete_values": "d"}
    land("a", "1,u,kim@example.com,lee@example.com", header="id,op,row_before_email,row_after_email")
    steps = [{"rename": {"from": "row_after_email", "to": "email"}}]
    people = Table(
        fields={"id": "integer", "email": REDACTED}, source=feed, primary_key=["id"], transformations=steps
    )
    assert people.run().rows("id") == [1]
    assert "example.com" not in lake_as_text()


@pytest.mark.parametrize(
    ("sql", "message"), [("'user' || id", "though it is required"), ("_lakelogic_source", "file's name")]
)
def test_a_masked_field_whose_source_cannot_be_masked_is_refused(sql, message):
    with pytest.raises(ContractError, match=message):
        _ = Table(
            fields={"id": "integer!", "email": REDACTED}, transformations=[derived("email", sql)]
        ).processor


def test_a_renamed_personal_folder_is_not_quoted():
    land("part", "1,5", folder="in/mail=kim@example.com")
    assert "kim@" not in json.dumps(Table(fields=IN_FOLDERS).refuses("'mail'").report)


def test_a_label_follows_its_column_under_any_name():
    land("a", "1,kim@example.com", header="id,contact")
    people = Table(
        fields={"id": "integer", "email": PERSONAL}, transformations=[derived("email", "lower(contact)")]
    )
    renamed = reading(
        people, "renamed", fields=None, transformations=[{"rename": {"from": "email", "to": "mail"}}]
    )
    aliased = reading(renamed, "aliased", fields={"address": {"type": "string", "aliases": ["mail"]}})
    for table in (people, renamed, aliased):
        table.run()
    assert [name for name, found in labels("aliased").items() if "pii" in found] == ["address", "contact"]


IN_FOLDERS = {"id": "integer!", "amount": "integer", "email": REDACTED}


def test_a_masked_folder_name_is_recorded_nowhere(engine):
    orders = Table(fields=IN_FOLDERS, rules=POSITIVE, engine=engine, lineage={"enabled": True})
    for name in ("kim", "lee"):
        land("part", "1,5", "2,-1", folder=f"in/email={name}@example.com")
        orders.run()
        assert "example.com" not in json.dumps(orders.report) + lake_as_text()
    assert (orders.run().rows("id"), orders.held()) == ([1, 1], [2, 2])


def test_a_row_from_a_masked_folder_is_replayed_with_its_own_value():
    fields = {**IN_FOLDERS, "email": {"type": "string", "masking": "partial"}}
    orders = Table(fields=fields, rules=POSITIVE)
    for name in ("kim", "lee"):
        land("part", "2,-1", folder=f"in/email={name}@example.com")
    orders.run().edit(rules=None).quarantine.replay()
    assert orders.rows("email") == ["k***@example.com", "l***@example.com"]


def test_a_folder_that_becomes_personal_is_not_loaded_twice(monkeypatch):
    land("part", "1,5", folder="in/email=kim@example.com")
    orders = Table(fields={**IN_FOLDERS, "email": "string"}).run()
    assert orders.edit(fields={**IN_FOLDERS, "email": PERSONAL}).run().rows("id") == [1]
    monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", "another")
    assert orders.refuses("cannot be told from new ones").rows("id") == [1]
    monkeypatch.delenv("LAKELOGIC_MASKING_SECRET")
    with pytest.raises(LakeLogicError, match="'email' is in a folder's name"):
        orders.run()


def test_a_file_in_a_personal_folder_is_cleaned_up():
    file = land("part", "1,5", folder="in/email=kim@example.com")
    orders = Table(fields=IN_FOLDERS, source={**LANDING, "post_ingestion": {"action": "delete"}}).run()
    assert (orders.rows("id"), file.exists()) == ([1], False)


def test_a_table_is_not_partitioned_by_a_personal_column():
    land("a", "1,kim@example.com", header="id,email")
    for name, steps in (("email", []), ("host", [derived("host", "split_part(email, '@', 2)")])):
        with pytest.raises(ContractError, match=f"'{name}' is personal"):
            Table(
                fields={"email": PERSONAL}, transformations=steps, materialization={"partition_by": [name]}
            ).run()
    assert "example.com" not in lake_as_text()


def test_a_surrogate_key_of_a_personal_key_is_personal_and_keyed(monkeypatch):
    land("2024-03-04", "kim@example.com", header="email")
    keys = []
    for name in ("first", "second"):
        monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", name)
        people = Table(name, {"email": PERSONAL}, primary_key=["email"], materialization={"strategy": "scd2"})
        keys += people.run().rows("_sk")
    assert keys[0] != keys[1]
    assert "pii" in labels("first")["_sk"]
    assert keys[0] not in next(Path("lake/first/_delta_log").glob("*.json")).read_text()


def test_no_hash_of_a_value_that_the_table_lacks_is_stored_without_the_secret(monkeypatch):
    monkeypatch.delenv("LAKELOGIC_MASKING_SECRET")
    land("a", "1,kim@example.com", header="id,email")
    in_database((1, "kim@example.com"), columns="id INTEGER, email TEXT")
    steps = [{"deduplicate": {"on": ["email"]}}, {"drop": {"columns": ["email"]}}]
    marked = {**DATABASE, "load_mode": "incremental", "watermark_field": "id"}
    for people in (
        Table(fields={"id": "integer", "email": PERSONAL}, transformations=steps),
        Table(fields={"id": "integer", "email": REDACTED}, source=marked),
    ):
        with pytest.raises(LakeLogicError, match="LAKELOGIC_MASKING_SECRET"):
            people.run()


def test_the_secret_is_in_none_of_sparks_plans(spark, monkeypatch):
    plans, sql = [], type(spark).sql

    def explained(*args, **keys):
        frame = sql(*args, **keys)
        plans.append(frame._jdf.queryExecution().toString())
        return frame

    monkeypatch.setattr(type(spark), "sql", explained)
    steps = [derived("copies", "[email, email]")]
    people = Table(
        fields={"email": {"type": "string", "masking": "hash"}}, engine="spark", transformations=steps
    )
    good, _ = people.processor.run([{"email": "kim"}])
    digest = hashlib.sha256(f"{SECRET}kim".encode()).hexdigest()
    assert (column(good, "email"), column(good, "copies")) == ([digest], [[digest, digest]])
    assert any("sha2" in plan for plan in plans)
    assert not any(SECRET in plan for plan in plans)


def test_the_secret_is_not_in_the_plan_that_masks_bad_rows(spark, monkeypatch):
    frames = type(spark.range(0))
    plans, map_in_arrow = [], frames.mapInArrow

    def explained(*args):
        plans.append((frame := map_in_arrow(*args))._jdf.queryExecution().toString())
        return frame

    monkeypatch.setattr(frames, "mapInArrow", explained)
    people = Table(fields={"id": "integer!", "email": {"type": "string", "masking": "hash"}}, engine="spark")
    _, bad = people.processor.run([{"id": None, "email": "kim"}])
    assert column(bad, "email") == [hashlib.sha256(f"{SECRET}kim".encode()).hexdigest()]
    assert plans
    assert not any(SECRET in plan for plan in plans)
