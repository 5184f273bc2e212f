import datetime
import decimal
import io
import re
import zipfile

import openpyxl
import pytest

from lakelogic_dagster import SourceError

ORDERS = {"id": "integer", "code": "string", "amount": "decimal(8,2)", "day": "date"}
TABLE = [
    ["ID", "Code", "Amount", "Day"],
    [1, "007", 0.1 + 0.2, datetime.datetime(2024, 1, 31)],
    ["2", 12, " 1,234.50", "13 Feb 2024"],
]
BOTH = [
    {"id": 1, "code": "007", "amount": decimal.Decimal("0.30"), "day": datetime.date(2024, 1, 31)},
    {"id": 2, "code": "12", "amount": decimal.Decimal("1234.50"), "day": datetime.date(2024, 2, 13)},
]


def workbook(hidden=(), epoch=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    book.epoch = epoch or book.epoch
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def edited(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result := io.BytesIO(), "w") as copy:
        assert old in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new))
    return result.getvalue()


@pytest.mark.parametrize(
    "sheets",
    [
        {"A": TABLE},
        {"A": TABLE, "epoch": datetime.datetime(1904, 1, 1)},
        {"A": [["Orders"], ["Day", "Monday"], [], *TABLE[:2], [], [" "], TABLE[2]]},
        {"A": [[], *([None, None, *row] for row in TABLE)]},
        {"Notes": [["Code", "is the shop's"]], "Empty": [], "A": TABLE},
        {"A": TABLE, "Old": TABLE[:2], "hidden": ["Old"]},
    ],
)
def test_the_table_is_found(read, sheets):
    outcome = read(workbook(**sheets), ORDERS, "in.xlsx")
    assert (outcome.good, outcome.bad) == (BOTH, [])
    assert "sheet 'A'" in outcome.trace


def test_a_wrong_stated_size_hides_no_rows(read):
    assert read(edited(workbook(A=TABLE), b'ref="A1:D3"', b'ref="A1:B2"'), ORDERS, "in.xlsx").good == BOTH


def test_a_choice_between_sheets_is_not_guessed(read):
    content = workbook(January=TABLE, February=TABLE[:2])
    with pytest.raises(SourceError, match=r"'January', 'February'.*source\.options\.sheet"):
        read(content, ORDERS, "in.xlsx")
    assert [len(read(content, ORDERS, "in.xlsx", sheet=sheet).good) for sheet in ("february", 1)] == [1, 2]
    with pytest.raises(SourceError, match="Did you mean 'January'"):
        read(content, ORDERS, "in.xlsx", sheet="Janury")


def test_cells_keep_their_types_without_a_model(read):
    cells = [1, 1.5, True, datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3, 4, 5), "007"]
    content = workbook(A=[["Title"], list("abcdefgh"), [*cells, datetime.time(9), datetime.timedelta(1, 60)]])
    assert list(read(content, None, "in.xlsx").good[0].values()) == [*cells, "09:00:00", "24:01:00"]


def test_errors_and_formulas_do_not_pass_for_empty_cells(read):
    content = workbook(A=[["n"], ["#DIV/0!"], ["=1+1"], ["=2+2"]])
    outcome = read(edited(content, b"<f>2+2</f><v />", b"<f>2+2</f><v>4</v>"), {"n": "integer"}, "in.xlsx")
    assert (outcome.of("n"), outcome.quarantined("raw")) == ([4], ['{"n":"#DIV/0!"}', "=1+1"])
    assert "no stored result" in outcome.reasons[1]


@pytest.mark.parametrize("epoch", [None, datetime.datetime(1904, 1, 1)])
def test_days_before_the_workbooks_epoch_are_days(read, epoch):
    days = [datetime.date(1890, 5, 17), datetime.date(1903, 1, 2), datetime.date(2024, 1, 2)]
    moments = [datetime.datetime.combine(day, datetime.time(6, 30)) for day in days]
    content = workbook(A=[["day", "at", "n"], *zip(days, moments, [-1, -2, -3], strict=True)], epoch=epoch)
    outcome = read(content, None, "in.xlsx")
    assert (outcome.of("day"), outcome.of("at"), outcome.of("n")) == (days, moments, [-1, -2, -3])


def test_long_integers_keep_their_digits(read):
    content = edited(workbook(A=[["id", "code"], [77, 77], [2, 2]]), b">77<", b">1234567890123456789<")
    outcome = read(content, ORDERS, "in.xlsx")
    assert (outcome.of("id"), outcome.of("code")) == ([1234567890123456789, 2], ["1234567890123456789", "2"])


def test_a_negative_zero_among_fractions_is_zero(read):
    content = edited(workbook(A=[["x"], [1.5], [77]]), b"<v>77</v>", b"<v>-0</v>")
    assert [repr(row["x"]) for row in read(content, {"x": "float"}, "in.xlsx").good] == ["1.5", "0.0"]


def test_formulas_without_results_are_found_anywhere(read):
    rows = [["id"], *([number] for number in range(3)), [3, "=A5"], ["=A2"]]
    outcome = read(workbook(A=rows), ORDERS, "in.xlsx")
    assert (outcome.of("id"), outcome.quarantined("raw")) == ([0, 1, 2], ["3\t=A5", "=A2"])


def test_a_formula_may_give_an_empty_text(read):
    content = workbook(A=[["id", "code"], [1, "=T(1)"]])
    outcome = read(edited(content, b'<c r="B2">', b'<c r="B2" t="str">'), ORDERS, "in.xlsx")
    assert (outcome.of("code"), outcome.bad) == ([None], [])


def test_a_repeated_header_may_start_with_a_number(read):
    outcome = read(workbook(A=[[2024, "id"], [5, 1], [2024, "id"], [2024, 2]]), ORDERS, "in.xlsx")
    assert (outcome.of("id"), outcome.skipped) == ([1, 2], {"repeated_headers": 1})


def test_options_apply_to_text_cells_and_not_to_numbers(read):
    rows = [["x"], ["# note"], [1.234, datetime.datetime(2024, 1, 2, 12)], ["1.234", "02/01/2024 12:00"]]
    options = {"decimal_comma": True, "date_formats": "dd/MM/yyyy HH:mm", "timezone": "Europe/Oslo"}
    options |= {"skip_rows": 1, "has_header": False, "comment_prefix": "#"}
    outcome = read(workbook(A=rows), {"n": "double", "at": "timestamp"}, "in.xlsx", **options)
    assert outcome.good == [{"n": n, "at": datetime.datetime(2024, 1, 2, 11)} for n in (1.234, 1234)]


def test_a_value_beside_the_table_is_kept(read):
    assert read(workbook(A=[["id"], [1], [2, None, "x"]]), ORDERS, "in.xlsx").of("column_2") == [None, "x"]


@pytest.mark.parametrize(
    "content", [b"id\n1\n", workbook(A=TABLE)[:-200], edited(workbook(A=TABLE), b"</sheetData>", b"")]
)
def test_a_damaged_workbook_is_named(read, content):
    with pytest.raises(SourceError, match=r"in\.xlsx: it is not a whole \.xlsx"):
        read(content, ORDERS, "in.xlsx")


def rewritten(content, change):
    """`change` gives a part's new bytes, or None to leave it out."""
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result := io.BytesIO(), "w") as copy:
        for name in source.namelist():
            if (part := change(name, source.read(name))) is not None:
                copy.writestr(name, part)
    return result.getvalue()


def test_strict_open_xml_is_read(read):
    def strict(name, part):
        usual = rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument|drawingml)/2006/"
        part = re.sub(usual, rb"http://purl.oclc.org/ooxml/\1/", part)
        part = part.replace(b"<workbook ", b'<workbook conformance="strict" ')
        return part.replace(b't="n"><v>45322</v>', b't="d"><v>2024-01-31</v>')

    outcome = read(rewritten(workbook(A=TABLE), strict), ORDERS, "in.xlsx")
    assert (outcome.good, outcome.bad) == (BOTH, [])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (workbook(A=[], B=TABLE, hidden=["B"]), {}, "hidden sheet 'B'"),
        (workbook(A=[*TABLE, TABLE[0][::-1]]), {}, "another order"),
        (workbook(A=TABLE), {"skip_rows": 3}, "skips all of it"),
        (
            rewritten(workbook(A=TABLE, B=[]), lambda name, part: None if "sheet1" in name else part),
            {},
            "one of its sheets cannot be read",
        ),
    ],
    ids=["hidden", "reordered", "skipped", "missing"],
)
def test_a_workbook_whose_rows_were_not_read_is_not_empty(read, content, options, message):
    with pytest.raises(SourceError, match=message):
        read(content, ORDERS, "in.xlsx", **options)


def test_a_workbook_without_cells_is_empty(read):
    assert "empty file" in read(workbook(A=[], B=[[" "]]), ORDERS, "in.xlsx").trace


def test_rows_that_are_no_records_are_counted(read):
    rows = [
        ["Orders"],
        *TABLE[:2],
        ["# checked"],
        TABLE[0],
        TABLE[2],
        [],
        ["Total", None, "=SUM(C2:C9)"],
        [" "],
    ]
    outcome = read(workbook(A=rows), ORDERS, "in.xlsx", comment_prefix="#", skip_footer=1)
    assert (outcome.good, outcome.bad) == (BOTH, [])
    assert outcome.skipped == {"titles": 1, "comments": 1, "footers": 1, "repeated_headers": 1}


@pytest.mark.parametrize("cells_at_once", [4, 250_000])
def test_a_later_cell_of_another_kind_changes_no_earlier_value(read, monkeypatch, cells_at_once):
    monkeypatch.setattr("lakelogic_dagster.sources.excel.reader._BATCH_CELLS", cells_at_once)
    noon, midnight = datetime.datetime(2024, 1, 31, 12), datetime.datetime(2024, 2, 1)
    cells = [[1, 1, noon, noon], [2.5, 2, midnight, midnight], ["x", 2.5, "never", None]]
    found = read(workbook(A=[["a", "b", "c", "d"], *cells]), {"a": "string"}, name="in.xlsx")
    assert [list(row.values()) for row in found.good] == [
        ["1", 1.0, "2024-01-31 12:00:00", noon],
        ["2.5", 2.0, "2024-02-01", midnight],
        ["x", 2.5, "never", None],
    ]
