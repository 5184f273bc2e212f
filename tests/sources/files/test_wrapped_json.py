import json
from unittest import mock

import pytest

from lakelogic_dagster import SourceError
from lakelogic_dagster.sources.records import raw_files

STOCK = {"id": "integer", "qty": "integer"}
ROWS = [{"id": 1, "qty": 5}, {"id": 2, "qty": None}]
ITEMS = ",\n".join(map(json.dumps, ROWS))
PAGE = {"id": "a}[", "tags": ["x"], "links": [{"href": "y"}], "data": {"items": ROWS}, "count": 2}


@pytest.mark.parametrize("block", [1 << 20, 7])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(PAGE),
        json.dumps(PAGE, indent=2),
        f'{{"count": 2, "items": [\n{ITEMS}\n]}}\n',
        f'{{\n"items":\n[{ITEMS}], "included": [{{"id": 7}}]}}',
        "".join(json.dumps({"items": page}) + "\n" for page in (ROWS[:1], [], ROWS[1:])),
    ],
)
def test_the_list_with_the_models_fields_is_read(read, content, block):
    with mock.patch.object(raw_files, "BLOCK_BYTES", block):
        outcome = read(content, STOCK, "in.json")
    assert (outcome.good, outcome.bad) == (ROWS, [])
    assert "items'" in outcome.trace


def test_a_long_list_with_a_broken_item(read):
    content = '{"items": [' + f"{ITEMS},\n" * 1000 + '{"id": oops}], "more": [{"x": 1}]}'
    outcome = read(content, STOCK, "in.json")
    assert (outcome.good, outcome.quarantined("row")) == (ROWS * 1000, [2001])


@pytest.mark.parametrize(
    "records",
    [
        [{"id": 9, "qty": 1, "parts": ROWS}],
        [{"id": 9, "parts": [{"qty": 1}]}],
        [{"id": 9, "parts": ROWS}] * 2,
        [{"id": 9, "parts": []}],
    ],
)
def test_a_record_with_a_list_is_no_wrapper(read, records):
    assert read("\n".join(map(json.dumps, records)), STOCK, "in.json").of("id") == [9] * len(records)


def test_without_a_model_a_document_is_one_record_however_it_is_laid_out(read):
    outcome = read(f'{{"items": [\n{ITEMS}\n]}}', None, "in.json")
    assert (outcome.good, outcome.bad) == ([{"items": ROWS}], [])


def test_an_empty_list_has_no_records(read):
    outcome = read('{"count": 0, "items": []}', STOCK, "in.json")
    assert (outcome.good, outcome.bad) == ([], [])


@pytest.mark.parametrize("items", [[], ROWS])
def test_a_wrappers_status_is_not_that_of_a_record(read, items):
    outcome = read(json.dumps({"status": "ok", "data": items}), {**STOCK, "status": "string"}, "in.json")
    assert (outcome.good, outcome.bad) == ([{**one, "status": None} for one in items], [])


def test_records_at_chooses(read):
    content = json.dumps({"new": ROWS[:1], "old": {"all": ROWS[1:]}})
    with pytest.raises(SourceError, match=r"lists new, old\.all .* source\.options\.records_at"):
        read(content, STOCK, "in.json")
    assert read(content, STOCK, "in.json", records_at="old.all").good == ROWS[1:]
    assert read(content, None, "in.json", records_at="new").good == ROWS[:1]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (f'{{"items": [\n{ITEMS}\n', {}, "cut short"),
        (f'{{"items": [\n{ITEMS}\n]', {}, "cut short"),
        (f'{{"items": [{ITEMS}]}}\n{{"error": "busy"}}', {}, "no list at 'items'"),
        (f'{{"items": [{ITEMS}]}}', {"records_at": "itmes"}, "no list at 'itmes'"),
        (f"[{ITEMS}]", {"records_at": "items"}, "no JSON object"),
        ('{"error": "busy"}', {}, "none of the contract's columns"),
        ('{"errors": [], "note": "busy"}', {}, "none of the contract's columns"),
        ('{"data": {"id": 1, "qty": 2}, "tags": []}', {}, "none of the contract's columns"),
        (f'{{"id": 9, "lines": [{ITEMS}]}}', {}, "both the object and its list 'lines'"),
    ],
)
def test_a_wrapper_that_may_hide_records_is_refused(read, content, options, message):
    with pytest.raises(SourceError, match=message):
        read(content, STOCK, "in.json", **options)
