import json
import shutil
from pathlib import Path

import pytest
from deltalake import DeltaTable
from support import published, table
from support.quarantine import Shop, ids_by

FIELDS = {"email": {"type": "string", "pii": True, "masking": "hash"}}
ANN, BOB = "ann@example.com", "bob@example.com"


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", "a long random text")


def shop_of(**keys):
    shop = Shop("polars", FIELDS, "id,qty,email", **keys)
    shop.deliver("a", f"1,1,{ANN}", f"2,-1,{ANN}").run()
    return shop


def stored_text():
    return json.dumps([*table(), *table("sample_quarantine")], default=str)


def test_a_masked_row_is_read_again_from_its_file_even_if_that_has_grown():
    shop = shop_of().deliver("a", f"1,1,{ANN}", f"2,-1,{ANN}", f"3,3,{BOB}")
    assert shop.quarantine.replay({shop.ids[2]: {"qty": 2}}).released == 1
    assert (shop.good, len(set(published("email")))) == ([(1, 1), (2, 2)], 1)
    assert "example.com" not in stored_text()


@pytest.mark.parametrize(
    "change", [Path.unlink, lambda file: file.write_text(f"id,qty,email\n1,1,{ANN}\n2,-1,{BOB}\n")]
)
def test_without_its_source_a_masked_row_needs_its_value_as_a_correction(change):
    shop = shop_of().with_least(-5)
    change(Path("in/a.csv"))
    assert "a.csv is gone or has changed. Give their masked values" in shop.quarantine.replay().summary()
    shop.quarantine.replay({shop.ids[2]: {"email": ANN}})
    assert (len(shop.good), len(set(published("email")))) == (2, 1)
    assert "example.com" not in stored_text()


def test_decisions_on_hashed_records_outlast_a_rewritten_file():
    shop = Shop("polars", FIELDS, "id,qty,email", materialization={"strategy": "overwrite"})
    shop.deliver("a", f"1,1,{ANN}", f"2,x,{ANN}", f"3,-1,{ANN}", "4,-1,").run()
    shop.quarantine.replay({shop.ids[2]: {"qty": 2}})
    shop.quarantine.discard("noise", all_rows=True)
    shop.deliver("a", "4,-1,", f"3,-1,{ANN}", f"2,x,{BOB}", f"2,x,{ANN}", f"1,1,{ANN}").with_least(-5).run()
    assert (shop.good, list(shop.ids)) == ([(1, 1), (2, 2)], [3])
    assert len(set(published("email"))) == 1


def redacting(**source):
    fields = {"email": {**FIELDS["email"], "masking": "partial"}}
    return Shop(fields=fields, source={"path": "table:up", **source}).with_least(5)


def test_decisions_on_masked_rows_outlast_appends_to_their_table():
    up, down = Shop(header="id,qty,email", dataset="up"), redacting()
    up.deliver("a", f"1,9,{ANN}", f"2,1,{ANN}", f"3,1,{BOB}").run()
    down.run()
    up.deliver("b", f"4,9,{BOB}").run()
    assert down.quarantine.replay({down.ids[2]: {"qty": 7}}).released == 1
    down.quarantine.discard("noise", all_rows=True)
    down.run()
    assert (down.good, down.states) == ([(1, 9), (2, 7), (4, 9)], ["discarded", "released"])


def test_a_masked_row_is_read_again_from_the_version_of_its_table_until_a_vacuum():
    up = Shop(header="id,qty,email", dataset="up", materialization={"strategy": "overwrite"})
    up.deliver("a", f"1,9,{ANN}", f"2,1,{ANN}").run()
    down = redacting()
    down.run()
    up.deliver("a", f"1,9,{BOB}", f"2,1,{BOB}").run()
    assert down.with_least(0).quarantine.replay(dry_run=True).released == 1
    shutil.copytree("lake/up", "kept")
    DeltaTable("lake/up").vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "is gone or has changed" in down.quarantine.replay().summary()
    shutil.copytree("kept", "lake/up", dirs_exist_ok=True)
    down.quarantine.replay()
    assert published("email") == ["a***@example.com"] * 2


def test_a_full_refresh_says_that_it_cannot_apply_a_masked_correction():
    shop = shop_of()
    shop.quarantine.replay({shop.ids[2]: {"qty": 2, "email": BOB}})
    assert "a masked value is not stored" in shop.run(full_refresh=True)["schema_notices"][0]


def test_a_masked_correction_that_the_next_run_would_undo_is_refused():
    shop = shop_of(materialization={"strategy": "overwrite"})
    report = shop.quarantine.replay({shop.ids[2]: {"qty": 2, "email": BOB}})
    assert (report.corrected, shop.good) == (0, [(1, 1)])
    assert "the next run would undo it" in report.summary()
    shop.quarantine.replay({shop.ids[2]: {"qty": 2}})
    shop.deliver("a", f"1,1,{ANN}", f"2,-1,{ANN}", f"3,3,{BOB}").run()
    assert shop.good == [(1, 1), (2, 2), (3, 3)]


def test_an_unchanged_export_corrects_no_masked_value():
    shop = shop_of().with_least(-5)
    shop.quarantine.export("rows.csv")
    report = shop.quarantine.replay("rows.csv")
    assert (report.released, report.corrected, len(set(published("email")))) == (1, 0, 1)


def test_a_masked_frame_cannot_be_read_again():
    processor = Shop(fields=FIELDS).processor
    processor.run([{"id": 1, "qty": -1, "email": ANN}], materialize=True)
    report = processor.quarantine.replay({ids_by(processor)[1]: {"qty": 1}})
    assert "<frame> cannot be read again" in report.summary()


def test_a_value_that_was_hashed_upstream_is_not_hashed_again():
    Shop(fields=FIELDS, header="id,qty,email", dataset="up").deliver("a", f"1,1,{ANN}", f"2,9,{ANN}").run()
    down = Shop(fields=FIELDS, source={"path": "table:up"}).with_least(5)
    down.run()
    down.with_least(0).quarantine.replay()
    assert published("email") == published("email", of="up")


@pytest.mark.parametrize("steps", [[], [{"rename": {"from": "mail", "to": "email"}}]])
def test_a_list_shows_no_personal_value(steps):
    header = "id,qty,mail,note" if steps else "id,qty,email,note"
    shop = Shop(fields={"email": {"type": "string", "pii": True}}, header=header, transformations=steps)
    shop.deliver("a", f"1,-1,{ANN},cc {BOB}", f"2,{ANN}", "3,3,,").run()
    listed = shop.quarantine.list()
    assert len(listed) == 2
    assert "example.com" not in json.dumps(listed)
    assert listed[0]["record"]["qty"] == ("[hidden]" if steps else "-1")


@pytest.mark.parametrize(
    ("record", "shown"),
    [
        ("1,Zbigniew,7,new,hi", ["1", "[hidden]", "[hidden]", "new", "hi"]),
        ("1,1,new,Zbigniew,hi", ["1", "1", "[hidden]", "[hidden]", "hi"]),
        ("1,1,a long note,new,Zbigniew", ["1", "1", "[hidden]", "[hidden]", "[hidden]"]),
        (f"1,-1,hi,new,{ANN}", ["1", "-1", "[hidden]", "new", "[hidden]"]),
    ],
)
def test_a_list_shows_no_personal_value_from_another_cell(record, shown):
    fields = {
        "name": {"type": "string", "pii": True, "max_length": 8},
        "state": {"type": "string", "accepted_values": ["new"]},
        "note": "string",
    }
    shop = Shop(fields=fields, header="id,qty,Name,State,note")
    shop.deliver("a", record).run()
    assert list(shop.quarantine.list()[0]["record"].values()) == shown


def test_a_list_shows_no_personal_value_that_names_a_column():
    shop = Shop(header=f"id,qty,{ANN}", schema_policy={"unknown_fields": "quarantine"})
    shop.deliver("a", "1,1,x").run()
    (row,) = shop.quarantine.list()
    assert row["errors"] == ["Unknown fields present: [hidden]"] and ANN not in json.dumps(row)
