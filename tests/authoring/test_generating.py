"""Generated rows, judged by a run that knows nothing of the generator."""

import datetime
import re
from decimal import Decimal

import polars as pl
import pytest
from support import contract_of, write
from typer.testing import CliRunner

from lakelogic_dagster import ContractError, DataGenerator, DataProcessor, LakeLogicError
from lakelogic_dagster.cli.app import app

ORDERS = contract_of(
    {
        "id": "string!",
        "email": {"type": "string", "required": True, "masking": "redact"},
        "total": "decimal(8,2)!",
        "status": {"type": "string", "accepted_values": ["open", "paid", "refunded"]},
        "reason": "string",
        "placed": "date!",
        "shipped": "date",
        "quantity": {"type": "integer", "min": 1, "max": 900},
    },
    {
        "id_format": "id IS NULL OR regexp_matches(id, '^A-[0-9]{7}$')",
        "in_order": "shipped IS NULL OR placed IS NULL OR shipped >= placed",
        "band": "total IS NULL OR total BETWEEN 0.5 AND 20",
        "refund_reason": "status IS DISTINCT FROM 'refunded' OR reason IS NOT NULL",
    },
    primary_key=["id"],
)


def generate(contract, rows=200, seed=1, invalid_ratio=0.0, **more):
    return DataGenerator.from_contract(contract).generate(rows, seed, invalid_ratio, **more)


def passing(contract, rows=200):
    """The input and the good rows, having checked that nothing was refused."""
    frame, processor = generate(contract, rows), DataProcessor(contract)
    good = processor.run(frame).good
    report = processor.last_report
    assert (frame.height, report["counts"]["quarantined"]) == (rows, 0)
    assert good.height and not any(rule["count"] for rule in report["row_rule_failures"])
    assert all(rule["passed"] for rule in report["dataset_rules"])
    return frame, good


def test_every_engine_quarantines_exactly_the_share_asked_for(engine):
    frame = generate(ORDERS, 400, invalid_ratio=0.25)
    processor = DataProcessor(ORDERS, engine=engine)
    processor.run(frame)
    assert processor.last_report["counts"]["quarantined"] == 100
    assert all(rule["count"] == 10 for rule in processor.last_report["row_rule_failures"])


def test_each_bad_row_breaks_the_one_rule_that_it_is_said_to():
    frame = generate(ORDERS, invalid_ratio=0.3, explain=True)
    bad = DataProcessor(ORDERS).run(frame).bad
    assert bad.height == 60 == (frame["_lakelogic_breaks"].list.len() == 1).sum()
    for (name,), (reason,) in bad.select("_lakelogic_breaks", "_lakelogic_errors").rows():
        assert reason.startswith(f"Rule failed: {name} ")


def test_values_are_varied_with_bounds_and_nulls_among_them():
    frame, _ = passing(ORDERS, 2000)
    assert frame["id"].n_unique() == 2000 and frame["email"].n_unique() > 1900
    assert (frame["quantity"].min(), frame["quantity"].max()) == (1, 900)
    assert (frame["total"].min(), frame["total"].max()) == (Decimal("0.50"), Decimal("20.00"))
    assert set(frame["status"]) == {"open", "paid", "refunded", None}
    assert 0 < frame["shipped"].null_count() < 400 and (frame["shipped"] > frame["placed"]).any()


def test_other_values_follow_a_category_so_that_its_shares_stay():
    fields = {
        "status": {"type": "string", "required": True, "distribution": {"weights": {"paid": 9, "void": 1}}},
        "is_open": "boolean!",
        "closed": "date",
        "amount": "double!",
        **dict.fromkeys(["refund", "debit", "credit"], "double"),
    }
    rules = {
        "refund": "refund IS NULL OR (status = 'void' AND refund <= amount)",
        "open": "is_open = (closed IS NULL)",
        "one_side": "(debit IS NULL) <> (credit IS NULL)",
    }
    frame, _ = passing(contract_of(fields, rules), 1000)
    assert 70 < (frame["status"] == "void").sum() < 130 and frame["refund"].min() >= 0
    assert 400 < frame["is_open"].sum() < 600 and 300 < frame["debit"].null_count() < 700


def test_values_are_believable_together():
    fields = dict.fromkeys(["created_at", "updated_at", "gone", "back"], "timestamp!")
    fields |= dict.fromkeys(["email", "iban", "gender", "day"], "string!")
    rules = {
        "short": "back > gone AND back < gone + INTERVAL 3 HOUR",
        "ours": "email LIKE '%@corp.example'",
        "german": "starts_with(iban, 'DE')",
        "day": "strptime(day, '%d.%m.%Y') < DATE '2000-01-01'",
    }
    frame, _ = passing(contract_of(fields, rules))
    assert (frame["updated_at"] >= frame["created_at"]).all() and frame["back"].n_unique() > 180
    assert set(frame["gender"]) == {"female", "male", "other"}
    for name, pattern in {"email": r"[a-z]+\.\w+@.*", "iban": r"DE\d{20}", "day": r".{6}19\d\d"}.items():
        assert frame[name].str.contains(f"^{pattern}$").all()


def test_date_ranges_are_short_and_their_rules_are_broken():
    step = {"date_range_explode": {"output": "night", "start_col": "arrives", "end_col": "leaves"}}
    fields = {"arrives": "date!", "leaves": "date!", "night": "date"}
    contract = contract_of(fields, {"in_order": "leaves > arrives"}, transformations=[step])
    processor = DataProcessor(contract)
    good, bad = processor.run(generate(contract, 30, invalid_ratio=0.2))
    assert bad.height == 6 and 24 * 2 <= good.height <= 24 * 14
    assert all(rule["count"] for rule in processor.last_report["row_rule_failures"])


def test_the_seed_decides():
    first, again, other = (generate(ORDERS, 50, seed, 0.2) for seed in (7, 7, 8))
    assert first.equals(again) and not first.equals(other)


def test_no_value_reaches_a_real_person():
    fields = {"email": "string!", "work_email": {"type": "string", "required": True, "max_length": 16}}
    fields |= dict.fromkeys(["contact", "phone", "mobile", "ip_address", "website"], "string!")
    rules = {"a": "contact LIKE '%@%.%'", "b": r"regexp_matches(mobile, '^\+49[0-9]{10}$')"}
    frame = generate(contract_of(fields, rules), invalid_ratio=0.5)
    for text in (text for column in frame for text in column.drop_nulls() if "@" in text or "//" in text):
        assert re.search(r"[@/.](example\.(com|org|net)|\w+\.test)(/|$)", text)
    assert frame["phone"].drop_nulls().str.contains(r"55501\d\d$").all()
    assert frame["ip_address"].drop_nulls().str.contains(r"^(192\.0\.2|198\.51\.100|203\.0\.113)\.").all()
    assert frame["mobile"].drop_nulls().str.contains(r"^\+490000|55501\d\d$").all()


@pytest.mark.parametrize(
    ("fields", "sql"),
    [
        ({"n": "integer!", "price": "decimal(8,2)!", "total": "decimal(12,2)!"}, "total = n * price"),
        ({"net": "double!", "tax": "double!"}, "tax / net BETWEEN 0.19 AND 0.21"),
        ({"a": "timestamp!", "b": "timestamp!"}, "b BETWEEN a AND a + INTERVAL 2 HOUR AND year(a) = 2001"),
        ({"born": "date!"}, "born <= current_date - INTERVAL 90 YEAR"),
        ({"s": "string!"}, "length(s) = 14 AND regexp_matches(s, '^[A-Z]+$')"),
        ({"s": "string!"}, r"regexp_full_match(s, '(?i)(ab|\p{Greek}{2})+[^\w\s]\d?')"),
        ({"s": "string!"}, "CAST(s AS INTEGER) BETWEEN 5000 AND 5050"),
        ({"s": "string!"}, "left(s, 2) = 'AB' AND ends_with(s, 'z')"),
        ({"k": "string!", "n": "integer"}, "CASE k WHEN 'a' THEN n % 97 = 3 ELSE n IS NULL END"),
        ({"ids": "array<integer>!", "box": "struct<k: integer>!"}, "list_contains(ids, 7) AND box.k < -5"),
        ({"s": "string!"}, "split_part(s, '-', 2) = 'EU' AND position('@' IN s) > 1"),
        ({"s": "string!"}, "length(regexp_replace(s, '[^0-9]', '', 'g')) = 10"),
        ({"s": "string!"}, "starts_with(md5(s), 'a')"),
        ({"s": "string!"}, "count(*) OVER (PARTITION BY s) = 1"),
    ],
)
def test_free_sql_is_met_and_broken(fields, sql):
    contract = contract_of(fields, {"the_rule": sql})
    processor = DataProcessor(contract)
    assert processor.run(generate(contract, 60, invalid_ratio=0.25)).bad.height == 15
    assert processor.last_report["row_rule_failures"][-1]["count"]


def test_every_type_comes_out_as_declared():
    types = ["smallint", "int32", "decimal(38,10)", "decimal(3,3)", "double", "boolean", "date", "timestamp"]
    types += ["binary", "json", "array<date>", "array<struct<x: double>>", "struct<a: array<string>>"]
    frame, good = passing(contract_of({f"c{at}": one for at, one in enumerate(types)}))
    assert frame.equals(good) and all(column.to_list().count(column.to_list()[0]) < 150 for column in frame)


def test_rows_under_rules_on_the_clock_pass():
    rules = [{"not_future": ["at", "day"]}, {"lifecycle_window": {"field": "at", "window": "90m"}}]
    frame, _ = passing(contract_of({"at": "timestamp!", "day": "date"}, quality={"row_rules": rules}))
    assert frame["at"].n_unique() > 100


def test_keys_use_all_the_values_that_there_are():
    fields = {
        "a": {"type": "integer", "min": 1, "max": 10},
        "b": {"type": "string", "accepted_values": [*"xyz"]},
    }
    frame, _ = passing(contract_of(fields, primary_key=["a", "b"]), 30)
    assert frame.n_unique() == 30
    with pytest.raises(ContractError, match="'primary_key' needs 11 different values, and only 10"):
        generate(contract_of(fields, primary_key="a"), 11)


def test_dataset_rules_pass():
    rules = [
        {"unique": "country"},
        {"null_ratio": {"field": "note", "max": 0}},
        {"name": "mean", "sql": "SELECT avg(amount) FROM source", "must_be_between": [1000, 1100]},
        {"name": "none", "sql": "SELECT count(*) = 0 FROM source WHERE note = 'x' OR id < 5"},
        {"name": "distinct", "sql": "count(DISTINCT id) = count(*)"},
        {"name": "few", "sql": "count(DISTINCT note) = 3"},
    ]
    passing(
        contract_of(
            {"id": "integer", "country": "string", "note": "string", "amount": "double"},
            quality={"dataset_rules": rules},
        )
    )


def test_a_field_has_its_own_distribution():
    fields = {
        "plan": {"type": "string", "distribution": {"weights": {"a": 9, "b": 1}, "null_ratio": 0.5}},
        "height": {"type": "double", "min": 160, "distribution": {"normal": {"mean": 170, "stddev": 3}}},
        "spend": {"type": "decimal(8,2)", "distribution": {"lognormal": {"mean": 50, "stddev": 30}}},
        "day": {"type": "date", "distribution": {"uniform": {"min": "2020-01-01", "max": "2020-01-03"}}},
    }
    frame, _ = passing(contract_of(fields), 4000)
    assert frame["plan"].null_count() == pytest.approx(2000, rel=0.1)
    assert (frame["plan"] == "b").sum() == pytest.approx(200, rel=0.25)
    assert (frame["height"].mean(), frame["height"].std()) == pytest.approx((170, 3), abs=0.2)
    assert frame["spend"].mean() == pytest.approx(50, abs=2) and frame["spend"].median() < 46
    assert set(frame["day"].drop_nulls()) == {datetime.date(2020, 1, day) for day in (1, 2, 3)}


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (
            {"type": "integer", "distribution": {"weights": {"many": 1}}},
            "'many' is not a value of type integer",
        ),
        ({"type": "string", "distribution": {"normal": {"mean": 1, "stddev": 1}}}, "Give 'weights'"),
        ({"type": "date", "required": True, "distribution": {"null_ratio": 0.1}}, "is required"),
    ],
)
def test_a_distribution_that_does_not_fit_is_refused_at_load(field, message):
    with pytest.raises(ContractError, match=message):
        DataProcessor(contract_of({"x": field}))


def test_what_cannot_be_met_is_named():
    with pytest.raises(ContractError, match="no row can pass 'low' and 'high' together"):
        generate(
            contract_of({"a": "integer", "b": "string"}, {"low": "a < 3", "ok": "b <> ''", "high": "a > 5"})
        )
    with pytest.raises(ContractError, match="too few rows were found that pass 'never'"):
        generate(contract_of({"s": "string!"}, {"never": "md5(s) = 'x'"}), 10)


def test_a_warning_is_broken_by_rows_that_are_kept():
    rules = [{"name": "soft", "sql": "b > 3", "severity": "warning"}]
    contract = contract_of({"a": "integer!", "b": "integer"}, quality={"row_rules": rules})
    processor = DataProcessor(contract)
    good, bad = processor.run(generate(contract, 100, invalid_ratio=0.1))
    assert bad.height == 10 == (good["b"] <= 3).sum()


def test_without_rules_bad_rows_are_type_mismatches():
    contract = contract_of({"note": "string", "day": "date"})
    assert DataProcessor(contract).run(generate(contract, 10, invalid_ratio=0.25)).bad.height == 3
    with pytest.raises(ContractError, match="add a rule"):
        generate(contract_of({"note": "string"}), 10, invalid_ratio=0.5)


@pytest.mark.parametrize(("rows", "ratio", "bad"), [(0, 0.5, 0), (1, 0, 0), (1, 1, 1), (3, 1, 3)])
def test_tiny_batches(rows, ratio, bad):
    frame = generate(ORDERS, rows, invalid_ratio=ratio)
    assert (frame.shape, DataProcessor(ORDERS).run(frame).bad.height) == ((rows, 8), bad)


@pytest.mark.parametrize("arguments", [(-1, 0, 0), (1.5, 0, 0), (5, None, 0), (5, 0, 1.2)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(LakeLogicError, match="is not"):
        generate(ORDERS, *arguments)


def test_the_input_is_what_the_steps_expect():
    steps = [
        {"rename": {"from": "ID_NR", "to": "id"}},
        {"trim": {"fields": ["unit"]}},
        {"cast": {"columns": {"qty": "integer"}}},
        {"map_values": {"field": "paid", "mapping": {"ja": "true", "nein": "false"}}},
        {"map_values": {"field": "size", "mapping": {"S": "small"}}},
        {"json_extract": {"field": "fee", "source": "payload", "path": "$.order.fee"}},
        {"split": {"field": "tags", "delimiter": "|", "output": "parts"}},
        {"explode": {"field": "parts", "output": "tag"}},
        {"derive": {"field": "total", "sql": "qty * price"}},
        {"filter": {"sql": "total > 2000"}},
    ]
    fields = {
        "id": "integer!",
        "paid": "boolean!",
        "size": {"type": "string", "accepted_values": ["small", "large"]},
        "total": "double!",
        "unit": {"type": "string", "max_length": 4},
    }
    fields |= {
        "fee": {"type": "double", "min": 700},
        "tag": {"type": "string", "accepted_values": ["a", "b"]},
    }
    frame, good = passing(contract_of(fields, transformations=steps))
    assert set(frame.columns) == {"ID_NR", "unit", "qty", "paid", "size", "payload", "tags", "price"}
    assert frame["qty"].dtype == pl.String and {"ja", "nein"} <= set(frame["paid"])
    assert frame["unit"].str.starts_with(" ").any() and good["fee"].min() >= 700
    assert good.height > frame.height and "S" in frame["size"]


def test_rules_on_aggregates_are_met():
    sql = "SELECT shop, count(*) AS n, sum(amount) AS total FROM source GROUP BY shop"
    fields = {"shop": "string!", "n": {"type": "integer", "min": 3}, "total": "double!"}
    frame, _ = passing(contract_of(fields, sql=sql), 60)
    assert set(frame.columns) == {"shop", "amount"}


def test_rows_find_their_match_in_a_linked_file():
    write("prices.csv", "sku,price\nA,1.5\nB,20\n")
    step = {"lookup": {"field": "listed", "reference": "prices", "on": "sku", "key": "sku", "value": "price"}}
    contract = contract_of(
        {"sku": "string!", "paid": "double!", "listed": "double!"},
        {"same": "paid = listed"},
        links=[{"name": "prices", "path": "prices.csv"}],
        transformations=[step],
    )
    assert set(passing(contract)[0].rows()) == {("A", 1.5), ("B", 20)}


def test_a_key_into_its_own_rows():
    boss = {"type": "integer", "foreign_key": {"contract": "sample", "column": "id"}}
    write_all = {"strategy": "overwrite"}
    frame, _ = passing(
        contract_of({"id": "integer!", "boss": boss}, primary_key="id", materialization=write_all)
    )
    assert frame["boss"].n_unique() > 3


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl", "json", "ndjson"])
def test_the_command_writes_a_file_that_the_contract_reads(ending):
    options = {
        "delimiter": ";",
        "decimal_comma": True,
        "encoding": "utf-16",
        "skip_rows": 2,
        "skip_footer": 1,
    }
    wrapped = {"records_at": "data.items"}
    options = {"csv": options, "json": wrapped, "ndjson": wrapped}.get(ending)
    write("orders.yaml", ORDERS | ({"source": {"options": options}} if options else {}))
    words = f"generate --contract orders.yaml --output out.{ending} --rows 50 --invalid-ratio 0.2"
    done = CliRunner().invoke(app, words)
    assert (done.exit_code, done.output) == (0, f"Wrote 50 rows to out.{ending}.\n")
    assert [len(rows) for rows in DataProcessor("orders.yaml").run(f"out.{ending}")] == [40, 10]
