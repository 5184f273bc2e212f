import datetime
import decimal
import json

import pytest

from lakelogic_dagster import SourceError

STOCK = {"id": "integer", "qty": "integer"}
ROWS = [{"id": 1, "qty": 5}, {"id": 2, "qty": None}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize("name", ["in.json", "in.jsonl", "in.txt"])
@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.replace("\n", "\r\n \r\n").encode("utf-8-sig"),
        LINES.replace("\n", "\r").encode("utf-16"),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "[\n" + LINES.replace("\n", ",\n") + "]",
        "".join(json.dumps([row]) + "\n" for row in ROWS),
        "".join(map(json.dumps, ROWS)),
        "".join(json.dumps(row, indent=1) for row in ROWS),
    ],
)
def test_the_content_says_how_records_are_laid_out(read, name, content):
    outcome = read(content, STOCK, name)
    assert (outcome.good, outcome.bad) == (ROWS, [])


@pytest.mark.parametrize("others", [2, 200])
@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (b'{"id": 3, "qty', "not valid JSON"),
        (b'{"id": 3,}', "not valid JSON"),
        (b'{"id": 3 "qty": 4}', "not valid JSON"),
        (b'{"id": 3}{"id": 4}', "not valid JSON"),
        (b"{", "not valid JSON"),
        (b"[3]", "not a JSON object"),
        (b"null", "not a JSON object"),
        (b'{"id": 3, "id": 4}', "a key twice"),
        (b'{"note": "\\ud800"}', "not valid Unicode"),
        (b'{"note": "\xff"}', "not valid utf-8"),
    ],
)
def test_a_broken_line_is_one_record(read, line, fault, others):
    usual = '{"id": 1, "qty": 2, "note": "é"}\n'.encode() * others
    outcome = read(line + b"\n" + usual + line + b"\n" + usual, STOCK, "in.jsonl")
    assert (len(outcome.good), outcome.quarantined("row")) == (2 * others, [1, others + 2])
    assert outcome.quarantined("raw")[1] == line.decode(errors="backslashreplace")
    assert fault in outcome.reasons[1]


def test_a_broken_item_of_an_array_is_one_record(read):
    outcome = read('[{"id": 1, "s": "]}\\""}, {"id": oops}, 7, [1], {"id": 2}]', STOCK, "in.json")
    assert (outcome.of("id"), outcome.quarantined("raw")) == ([1, 2], ['{"id": oops}', "7", "[1]"])


def test_a_comment_above_an_array_is_one_record(read):
    outcome = read("// an export\n" + json.dumps(ROWS, indent=1), STOCK, "in.json")
    assert (outcome.good, outcome.quarantined("raw")) == (ROWS, ["// an export"])


@pytest.mark.parametrize("content", ['[\n{"id": 1},\n{"id"', '[\n{"id": 1},\n'])
def test_an_array_that_is_cut_short_is_refused(read, content):
    with pytest.raises(SourceError, match=r"in\.json: its JSON is cut short"):
        read(content, STOCK, "in.json")


def test_multiline_off_reads_lines_whatever_they_hold(read):
    assert len(read('[{"id": 1}]\n[{"id": 2}]', STOCK, "in.json", multiLine=False).bad) == 2


@pytest.mark.parametrize("copies", [1, 200])
def test_numbers_keep_their_digits(read, copies):
    line = '{"code": 1.50, "price": 12345678901234567.25, "big": 9007199254740993, "n": 1e2, "d": 0.10}\n'
    fields = {
        "code": "string",
        "price": "decimal(20,2)",
        "big": "integer",
        "n": "integer",
        "d": "decimal(3,2)",
    }
    exact = {"price": decimal.Decimal("12345678901234567.25"), "d": decimal.Decimal("0.10")}
    wanted = {"code": "1.50", "big": 9007199254740993, "n": 100, **exact}
    assert read(line * copies, fields, "in.jsonl").good == [wanted] * copies


@pytest.mark.parametrize("copies", [1, 200])
def test_text_is_respelled_and_a_json_number_never_is(read, copies):
    lines = '{"x": 1.234, "day": "01.02.2024"}\n' * copies + '{"x": "1.234,5", "day": "31.01.2024"}\n'
    outcome = read(lines, {"x": "double", "day": "date"}, "in.jsonl")
    assert outcome.of("x") == [1.234] * copies + [1234.5]
    assert outcome.of("day")[0] == datetime.date(2024, 2, 1)


NESTED = [
    {"id": 1, "user": {"name": "a", "geo": {"lat": 1.5}}, "meta": {"v": 1}, "tags": [{"k": 1}]},
    {"id": 2, "user": None, "meta": {"v": 2}, "tags": []},
]


@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize(
    ("asked", "fields", "rest"),
    [
        (True, None, {"meta_v": 1}),
        (["user"], None, {"meta": {"v": 1}}),
        (True, {"id": "integer", "meta": "json"}, {"meta": '{"v":1}'}),
    ],
)
def test_flatten_nested(read, asked, fields, rest, copies):
    good = read(json.dumps(NESTED * copies), fields, "in.json", {"flatten_nested": asked}).good
    assert good[-2] == {"id": 1, "user_name": "a", "user_geo_lat": 1.5, "tags": [{"k": 1}], **rest}
    assert good[-1]["user_name"] is None


def test_flattening_loses_no_value(read):
    lines = '{"a": {"b": 1}, "a_b": 2}\n{"a": {"b": 3}}\n{"a": "text"}\n'
    outcome = read(lines, None, "in.jsonl", {"flatten_nested": True})
    assert outcome.good == [{"a_b": 3, "a": None}, {"a_b": None, "a": "text"}]
    assert "one name" in outcome.reasons[0]


def test_flatten_nested_is_refused_where_there_are_no_objects(read):
    with pytest.raises(SourceError, match="flatten_nested cannot apply"):
        read("a\n1\n", None, "in.csv", {"flatten_nested": True})
    with pytest.raises(SourceError, match="json_extract"):
        read('{"a": "{\\"b\\": 1}"}', None, "in.jsonl", {"flatten_nested": ["a"]})


@pytest.mark.parametrize("copies", [1, 200])
def test_a_number_fits_a_boolean_among_text_as_it_does_alone(read, copies):
    outcome = read('{"ok": 1.0}\n' * copies + '{"ok": "no"}\n{"ok": 0.5}', {"ok": "boolean"}, "in.jsonl")
    assert (outcome.of("ok"), len(outcome.bad)) == ([True] * copies + [False], 1)


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize(
    "item", ['"12" pizza"', '"12""', '"12", thin"', '"a "b" c"', '"a" 1', '["a", b], "c": 1']
)
def test_a_stray_quote_in_an_array_costs_only_its_item(read, gap, item):
    items = [f'{{"id":{number},"s":{item if number % 2 else "null"}}}' for number in range(1, 5)]
    outcome = read(f"[{gap}{f',{gap}'.join(items)}{gap}]", STOCK, "in.json")
    assert (outcome.of("id"), outcome.quarantined("raw")) == ([2, 4], items[::2])


def test_a_string_left_open_in_an_array_costs_only_its_line(read):
    outcome = read('[\n{"id":1},\n{"id":2,"s":"a},\n{"id":3}\n]', STOCK, "in.json")
    assert (outcome.of("id"), outcome.quarantined("raw")) == ([1, 3], ['{"id":2,"s":"a}'])


@pytest.mark.parametrize("copies", [1, 200])
def test_spellings_of_a_key_in_different_records_are_one_field(read, copies):
    lines = ['{"userId": 1}', '{"user_id": 2}', '{"User_ID": "3"}', '{"user_id": 4, "userId": 5}']
    outcome = read("\n".join(lines * copies), {"user_id": "integer"}, "in.jsonl")
    assert outcome.good == [{"user_id": 1}, {"user_id": 2}, {"user_id": 3}] * copies
    assert outcome.quarantined("raw") == lines[3:] * copies
    assert "key in two ways" in outcome.reasons[0]


@pytest.mark.parametrize("copies", [1, 200])
def test_and_so_are_those_of_a_declared_member(read, copies):
    lines = '{"to": [{"zipCode": 1}]}\n' * copies + '{"to": [{"zip_code": 2}, {"ZipCode": 3}]}'
    outcome = read(lines, {"to": "array<struct<zip_code: integer>>"}, "in.jsonl")
    assert outcome.of("to")[-2:] == [[{"zip_code": 1}], [{"zip_code": 2}, {"zip_code": 3}]]


@pytest.mark.parametrize("part", [LINES, json.dumps(ROWS, indent=1) + "\n"])
def test_files_that_were_joined_may_each_have_a_mark(read, part):
    outcome = read(part.encode("utf-8-sig") * 2, STOCK, "in.json")
    assert (outcome.good, outcome.bad) == (ROWS * 2, [])


def test_an_alias_is_one_more_spelling_and_shows_where_the_records_are(read):
    fields = {"user_id": {"type": "integer", "aliases": ["uid"]}}
    assert read('{"uid": 1}\n{"userId": 2}', fields, "in.jsonl").of("user_id") == [1, 2]
    assert read('{"data": [{"uid": 1}]}', fields, "in.json").of("user_id") == [1]
    assert read("Users\nuid\n1\n", fields).of("user_id") == [1]
