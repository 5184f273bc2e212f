import datetime
import json
import random
import sqlite3
from pathlib import Path

import openpyxl
import polars as pl
import pyarrow as pa
import pytest
import yaml
from support import column, contract_of, rows, write
from typer.testing import CliRunner

from lakelogic_dagster import ContractError, DataProcessor, SourceError, infer_contract
from lakelogic_dagster.cli.app import app


def csv(separator=",", **columns):
    lines = [columns, *zip(*columns.values(), strict=True)]
    return "".join(separator.join(map(str, line)) + "\n" for line in lines)


def drafted(content, name="data.csv", **keys):
    """The draft as a plain reader of YAML has it, and its run on the same data."""
    infer_contract(write(name, content), **keys).save("draft.yaml")
    return yaml.safe_load(Path("draft.yaml").read_text()), DataProcessor("draft.yaml").run_source()


def types(draft):
    return {field["name"]: field["type"] for field in draft["model"]["fields"]}


def marked(draft, key):
    return [field["name"] for field in draft["model"]["fields"] if field.get(key)]


def orders(month, count=300):
    draw = random.Random(month)
    placed = [datetime.date(2024, month, draw.randint(1, 28)) for _ in range(count)]
    return {
        "order_id": [f"ORD-{month * 1000 + n:06}" for n in range(count)],
        "status": draw.choices(["open", "paid", "NO"], k=count),
        "quantity": draw.choices(range(1, 5 * month), k=count),
        "total": [f"{draw.uniform(5, 100 * month):.2f}" for _ in range(count)],
        "period": [f"2024-{month:02}"] * count,
        "placed": placed,
        "shipped": [draw.choice(["", day + datetime.timedelta(draw.randint(0, 4))]) for day in placed],
    }


def test_a_draft_holds_next_month_and_catches_what_is_wrong():
    infer_contract(write("orders_2024-01.csv", csv(**orders(1)))).save("contracts/orders.yaml")
    later = orders(9)
    faults = {"order_id": "17", "status": "lost", "quantity": 0, "total": "-1.00", "shipped": "2020-01-01"}
    for at, (name, value) in enumerate(faults.items()):
        later[name][at] = value
    bad = DataProcessor("contracts/orders.yaml").run_source(write("later.csv", csv(**later))).bad
    assert sorted(column(bad, "_lakelogic_row")) == [1, 2, 3, 4, 5]


def test_what_held_by_chance_or_may_name_people_is_no_rule():
    cells = {
        "sprint": ["S8", "S9"],
        "priority": ["P1", "P2"],
        "who": ["Kwame Xu", "Ngozi van Berg"],
        "status": ["In Progress", "On Hold"],
        "placed": ["2024-01-01", "2024-01-02"],
        "offer_ends": ["2024-02-15"] * 2,
    }
    rules = drafted(csv(**{name: two * 20 for name, two in cells.items()}))[0]["quality"]["row_rules"]
    assert rules == [
        {"regex_match": {"field": "sprint", "pattern": "^S[0-9]+$"}},
        *({"accepted_values": {"field": name, "values": cells[name]}} for name in ("priority", "status")),
    ]


def test_personal_data_by_name_alone():
    personal = (
        "phone_home E-Mail-Adresse name_first billing_name sales_rep assigned_to custno user_id_hash ip_src"
    )
    others = "ship_to_country file_name store_phone_main email_subject driver_rating valid_to passengers"
    draft = infer_contract([dict.fromkeys(f"{personal} {others}".split(), "x")]).to_dict()
    assert marked(draft, "pii") == personal.replace("-", "_").split()


def test_a_count_or_a_measure_is_not_personal_by_its_name():
    personal = "customer_id customer created_by assigned_user birth_year dob ssn sex"
    counts = "births Debts_Owed_By RT_user emails phones staff people email_ name"
    numbers = dict.fromkeys(f"{personal} {counts}".split(), 7) | {"Metacritic_User": 7.1, "driver": 0.5}
    assert marked(infer_contract([numbers]).to_dict(), "pii") == personal.split()


def test_an_unsigned_key():
    assert infer_contract(pa.table({"id": pa.array([1, 2], pa.uint64())})).to_dict()["primary_key"] == ["id"]


def test_the_text_of_a_draft(capsys):
    draft = infer_contract(write("landing/orders_2024-01.csv", csv(**orders(1))))
    text = draft.save("contracts/orders.yaml").read_text()
    for part in (
        "dataset: orders\n",
        "path: ../landing/orders_2024-01.csv\n",
        '- {name: total, type: "decimal(18,2)", required: true}\n',
        "primary_key: [order_id]\n",
        '# All 300 values have this form.\n    - regex_match: {field: order_id, pattern: "^ORD-[0-9]{6}$"}\n',
        "sql: shipped IS NULL OR shipped >= placed\n",
    ):
        assert part in text
    draft.show()
    assert capsys.readouterr().out == text.replace("../", "")
    assert "quality" not in infer_contract("landing", suggest_rules=False).to_dict()


def test_types():
    cases = {
        "whole": (["1", "-2", "+3", "NA"], "integer"),
        "ratio": (["1", "2.5", "1e3", ".5"], "double"),
        "unit_price": (["10", "20", "0", ""], "double"),
        "zeros": (["1", "2", "3", "04"], "string"),
        "zip": (["10001", "10002", "10003", "10004"], "string"),
        "huge": (["1", "2", "3", "1" * 25], "string"),
        "fine": (["1", "2", "3", "0.123456789012345678"], "double"),
        "finer": (["1", "2", "3", "10.123456789012345678"], "decimal(38,18)"),
        "part": (["1", "2", "3", "12E3"], "string"),
        "open": (["true", "FALSE", "", "True"], "boolean"),
        "country": (["NO", "NO", "NO", "NO"], "string"),
        "day": (["2024-01-31", "2024-2-3", "", "2024-12-01"], "date"),
        "no_day": (["2024-02-30", "2024-02-31", "2024-01-01", ""], "string"),
        "load_date": (["20240131", "20240201", "20240202", ""], "date"),
        "moment": (["2024-01-31", "2024-01-31T10:00:00+02:00", "", ""], "timestamp"),
        "nothing": (["", "", "", ""], "string"),
    }
    draft, result = drafted(csv(**{name: cells for name, (cells, _) in cases.items()}))
    assert types(draft) == {name: expected for name, (_, expected) in cases.items()}
    assert marked(draft, "required") == ["ratio", "zeros", "zip", "huge", "fine", "finer", "part", "country"]
    assert len(result.good) == 4


def test_outliers_do_not_decide_a_type_and_are_all_that_is_quarantined():
    numbers = list(range(1000))
    draft, result = drafted(
        csv(
            weight=[*numbers[1:], "oops"],
            invoice_no=[*numbers[5:], *["C1"] * 5],
            mixed=[*numbers[50:], *["many"] * 50],
            fare=[-1, *numbers[1:]],
        )
    )
    assert types(draft) == {"weight": "integer", "invoice_no": "string", "mixed": "string", "fare": "double"}
    assert column(result.bad, "_lakelogic_row") == [1000]
    assert [rule.get("severity") for rule in draft["quality"]["row_rules"] if "fare" in str(rule)] == [
        "warning"
    ]


def test_evidence_comes_from_every_row_of_a_large_source():
    size = 260_000
    frame = pl.select(id=pl.int_range(size), order_no=pl.int_range(size), part=pl.lit("12"), size=pl.lit(1))
    last = pl.DataFrame({"id": [0], "order_no": [size], "part": ["012"], "size": [None]}, schema=frame.schema)
    draft = infer_contract(pl.concat([frame, last])).to_dict()
    assert (draft["primary_key"], types(draft)["part"]) == (["order_no"], "string")
    assert "size" not in marked(draft, "required")


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ({"order_id": [n // 3 for n in range(90)], "line": [n % 3 for n in range(90)]}, ["order_id", "line"]),
        ({"note": ["a"] * 30, "product_id": range(30)}, None),
        ({"weight": range(300)}, None),
        ({"customer_id": range(300), "total": range(300)}, None),
        ({"customer_id": range(30), "last_name": ["a"] * 30, "balance": range(30)}, ["customer_id"]),
        ({"id": [1, 2, ""], "note": ["a", "b", "c"]}, None),
        ({"id": [*range(200), 0]}, None),
    ],
)
def test_keys(columns, key):
    assert drafted(csv(**columns))[0].get("primary_key") == key


def test_a_document_is_drafted_from_the_records_that_it_wraps():
    draft, result = drafted(json.dumps({"count": 2, "data": {"items": [{"n": 1}, {"n": 2}]}}), "data.json")
    assert (draft["source"]["options"], column(result.good, "n")) == ({"records_at": "data.items"}, [1, 2])


def test_amounts_are_numbers():
    draft, result = drafted(csv(";", paid=["$1,200.50", "($3.00)", "n/a"], mixed=["$1", "€2", "£3"]))
    assert (column(result.good, "paid"), types(draft)["mixed"]) == ([1200.5, -3, None], "string")


def test_the_dialect_is_pinned_so_that_a_less_telling_file_is_read_alike():
    title = "Export\r\n\r\nof today\r\n\r\n"
    cells = {"Größe": ["1.234,5", "-", "2,5"], "Made On": ["31.01.2024 9:05", "01.02.2024 10:00", ""]}
    source = write("data.csv", (title + csv(";", **cells, Due=["03.04.2024"] * 3)).encode("cp1252"))
    CliRunner().invoke(app, ["infer", str(source), "--encoding", "cp1252", "--output", "draft.yaml"])
    draft, result = yaml.safe_load(Path("draft.yaml").read_text()), DataProcessor("draft.yaml").run_source()
    assert draft["source"]["options"] == {
        "delimiter": ";",
        "encoding": "cp1252",
        "skip_rows": 4,
        "decimal_comma": True,
        "null_values": ["-"],
        "date_formats": ["dd.MM.yyyy HH:mm", "dd.MM.yyyy"],
    }
    assert column(result.good, "größe") == [1234.5, None, 2.5]
    later = write(
        "later.csv", f"{title}Größe;Made On;Due\n1,234;03.04.2024 10:00;03.04.2024\n".encode("cp1252")
    )
    assert rows(DataProcessor("draft.yaml").run_source(later).good) == [
        {"größe": 1.234, "made_on": datetime.datetime(2024, 4, 3, 10), "due": datetime.date(2024, 4, 3)}
    ]


def test_what_the_file_does_not_decide_stays_text_until_an_option_does():
    content = csv(
        ";", day=["03/04/2024", "05/04/2024"], size=["1,234", "2,345"], mark=["-", "a"], n=["-", "1"]
    )
    draft, result = drafted(content)
    assert set(types(draft).values()) == {"string"} and len(result.good) == 2
    assert all(
        f"source.options.{key}" in Path("draft.yaml").read_text() for key in ("date_formats", "decimal_comma")
    )
    told = infer_contract(
        {"path": "data.csv", "options": {"date_formats": "MM/dd/yyyy", "decimal_comma": False}}
    )
    first = rows(DataProcessor(told.to_dict()).run_source().good)[0]
    assert (first["day"], first["size"]) == (datetime.date(2024, 3, 4), 1234)


def test_only_what_all_files_share_is_pinned():
    write("in/a.csv", "day,size\n01/31/2024,1.5\n")
    write("in/b.csv", "day;size\n31/01/2024;2,5\n")
    draft = infer_contract("in/*.csv").to_dict()
    assert draft["source"] == {"type": "landing", "path": "in/*.csv"}
    assert column(DataProcessor(draft).run_source().good, "size") == [1.5, 2.5]
    assert types(draft)["day"] == "date"


def test_columns_that_no_field_can_match_are_named_and_left_undeclared():
    draft, result = drafted("id,,,a,a,quarantine_state,${HOME}\n1,2,2,3,4,5,6\n")
    assert list(types(draft)) == ["id"] and len(result.good) == 1
    assert Path("draft.yaml").read_text().count("is not declared") == 6


def test_awkward_names_and_separators():
    draft, result = drafted("OrderID||^a.*$||Unit Price\n1||x||2\n")
    assert rows(result.good) == [{"order_id": 1, "a": "x", "unit_price": 2}]
    assert draft["source"]["options"] == {"delimiter": "||"}


def test_punctuation_leaves_a_fields_name_and_the_column_still_matches():
    headers = ["Price ($)", "Price (€)", "price", "% of total", "Item #", "Owner's e-mail?", "@", "नाम.1"]
    draft, result = drafted(csv(";", **{name: [number] for number, name in enumerate(headers)}))
    names = ["price_2", "price_3", "price", "pct_of_total", "item_no", "owners_e_mail", "column_7", "नाम_1"]
    assert rows(result.good) == [dict(zip(names, range(8), strict=True))]
    assert marked(draft, "aliases") == [name for name in names if name != "price"]


def test_a_first_row_of_data_is_no_header_and_years_are():
    draft, result = drafted("kim@example.com,Oslo\nlee@example.com,Rome\n")
    assert (list(types(draft)), len(result.good)) == (["column_1", "column_2"], 2)
    assert "kim" not in Path("draft.yaml").read_text()
    assert len(drafted("Maria Example,Oslo\nJohn Sample,Rome\nAnna Test,Bern\n")[1].good) == 3
    assert len(drafted("7,2024-01-01,a\n8,2024-01-02,b\n")[1].good) == 2
    assert list(types(drafted("land,2023,2024\nNO,1,2\n")[0])) == ["land", "2023", "2024"]


def test_personal_data_is_marked_and_never_quoted():
    personal = {
        "a": ["kim@example.com", "lee@example.com"],
        "b": ["+47 912 34 567", "(202) 555-0143"],
        "c": ["4111111111111111", "5555555555554444"],
        "d": ["DE89370400440532013000", "GB82 WEST 1234 5698 7654 32"],
        "e": ["192.0.2.17", "2001:db8::1"],
        "f": ["Maria Example", "John Sample"],
        "g": ["left at door", "write to kim@example.com today"],
        "h": ["07700900123", "07700900456"],
        "customerId": ["771234", "771235"],
        "name": ["Kwame Xu", "Ngozi Berg"],
        "last_name": ["Zzyzx", "Qwerty"],
        "date_of_birth": ["1971-03-04", "1982-05-06"],
    }
    others = {
        "product_name": ["Lamp", "Desk"],
        "passenger_count": ["1", "2"],
        "month": ["Jan", "Feb"],
        "vendor_id": ["1", "2"],
        "email_verified": ["true", "false"],
        "app_version": ["1.2.3.4", "1.2.3.5"],
        "parcel": ["4111111111111112", "4111111111111113"],
    }
    content = csv(**{name: cells * 20 for name, cells in (personal | others).items()})
    for detect_pii in (True, False):
        draft, result = drafted(content, detect_pii=detect_pii)
        assert marked(draft, "pii") == (list(personal) if detect_pii else []) and len(result.good) == 40
        text = Path("draft.yaml").read_text()
        assert not [cell for cells in personal.values() for cell in cells if cell in text]


def test_json_with_nested_and_mixed_values():
    records = [
        {
            "n": n,
            "at": "2024-01-31T10:00:00Z",
            "tags": [],
            "who": {"mail": "k@example.com"},
            "by": {"k@example.com": 1},
        }
        for n in [*range(199), "many"]
    ]
    draft, result = drafted("\n".join(map(json.dumps, records)) + "\n{broken", "data.jsonl")
    expected = {"n": "integer", "at": "timestamp", "tags": "array<string>", "who": "struct<mail: string>"}
    assert types(draft) == {**expected, "by": "map<string, integer>"}
    assert marked(draft, "pii") == ["who", "by"] and len(result.bad) == 2
    assert "example.com" not in Path("draft.yaml").read_text()


def test_a_workbook_with_a_title():
    book = openpyxl.Workbook()
    for row in (["Report"], [], ["Item No", "Sold On", "Weight"], ["007", datetime.date(2024, 1, 31), 1.5]):
        book.active.append(row)
    book.save("book.xlsx")
    draft = infer_contract("book.xlsx").to_dict()
    assert types(draft) == {"item_no": "string", "sold_on": "date", "weight": "double"}
    assert len(DataProcessor(draft).run_source().good) == 1


def test_a_frame_of_each_engine(engine):
    data = [{"id": n, "day": "2024-01-31", "spelled": "31/01/2024"} for n in range(3)]
    frame = DataProcessor(contract_of(), engine).run(data).good
    draft = infer_contract(frame, "things").to_dict()
    assert types(draft) == {"id": "integer", "day": "date", "spelled": "string"}
    assert draft["primary_key"] == ["id"] and "source" not in draft


def test_streams_tables_and_databases():
    table = pa.table({"id": [1, 2], "secret": ["a", "b"]})
    DataProcessor(contract_of({"secret": {"type": "string", "pii": True}})).run(table, materialize=True)
    with sqlite3.connect("shop.db") as connection:
        connection.executescript("CREATE TABLE t (id, secret); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    connection.close()
    assert types(infer_contract(table.to_reader(1)).to_dict()) == {"id": "integer", "secret": "string"}
    for source in ("table:sample", "lake/sample", {"path": "sqlite:///shop.db", "table_name": "t"}):
        draft = infer_contract(source)
        assert column(DataProcessor(draft.save("contracts/draft.yaml")).run_source().good, "id") == [1, 2]
        assert marked(draft.to_dict(), "pii") == ([] if isinstance(source, dict) else ["secret"])


def test_refusals():
    with pytest.raises(SourceError, match="no columns"):
        infer_contract(write("empty.csv", ""))
    with pytest.raises(SourceError, match="no such file"):
        infer_contract("absent.csv")
    with pytest.raises(ContractError, match="cannot name a table"):
        infer_contract([{"a": 1}], "my orders")


def test_the_command_keeps_an_edited_contract_and_its_source():
    write("data.csv", "day\n03/04/2024\n")
    write("c.yaml", "edited by hand")
    run = CliRunner().invoke
    done = run(app, ["infer", "data.csv", "--output", "c.yaml"])
    assert done.exit_code == 0 and "date_formats" in done.stdout
    assert Path("c.yaml.bak").read_text() == "edited by hand"
    shown = run(app, ["infer", "data.csv", "--option", "date_formats=dd/MM/yyyy", "--dataset", "days"]).stdout
    assert types(yaml.safe_load(shown)) == {"day": "date"}
    for wrong in (["--output", "data.csv"], ["--option", "delimeter=;"], ["--option", "sheet"]):
        assert run(app, ["infer", "data.csv", *wrong]).exit_code == 2
