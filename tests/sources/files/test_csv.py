import bz2
import datetime
import gzip

import pyarrow as pa
import pytest
from support import contract_of, write

from lakelogic_dagster import ContractError, DataProcessor, SourceError

ORDERS = {"id": "integer!", "name": "string", "amount": "double", "day": "date"}
ITEMS = {"id": "integer", "item": "string"}
CLEAN = 'id,name,amount,day\n1,Åsa,1234.5,2024-01-31\n2,"Bo, ""B""",12.5,2024-02-01\n'
BOTH = [
    {"id": 1, "name": "Åsa", "amount": 1234.5, "day": datetime.date(2024, 1, 31)},
    {"id": 2, "name": 'Bo, "B"', "amount": 12.5, "day": datetime.date(2024, 2, 1)},
]


def separated(by):
    return CLEAN.replace(",", by).replace(f"Bo{by}", "Bo,")


SAVED = {
    "semicolons": (separated(";"), "separator ';'"),
    "tabs": (separated("\t"), "separator '\\t'"),
    "pipes": (separated("|"), "separator '|'"),
    "double pipes": (separated("||"), "separator '||'"),
    "tildes": (separated("~"), "separator '~'"),
    "spaced": (separated(", "), "a space after each separator"),
    "trailing": (CLEAN.replace("\n", ",\n"), "a separator at each line's end"),
    "trailing in rows only": (CLEAN.replace("\n", ",\n").replace("day,", "day"), "each line's end"),
    "three trailing": (CLEAN.replace("\n", ",,,\n"), "each line's end"),
    "spaced and trailing": (separated(", ").replace("\n", ", \n"), "each line's end"),
    "sep line": ("sep=;\r\n" + separated(";"), "a sep= line"),
    "titles": ('Orders, "January\nid,77\n,,,\n' + CLEAN, "2 title lines skipped"),
    "old Mac": (CLEAN.replace("\n", "\r"), "csv"),
    "no last line end": (CLEAN.rstrip(), "csv"),
    "blank lines": (CLEAN.replace("\n", "\r\n \n,,,\n,\n\n"), "csv"),
    "backslashes": (CLEAN.replace('""B""', '\\"B\\"'), "backslash"),
    "UTF-8 mark": (CLEAN.encode("utf-8-sig"), "byte-order mark"),
    "UTF-16": (CLEAN.encode("utf-16"), "utf-16-le"),
    "UTF-32": (CLEAN.encode("utf-32"), "utf-32-le"),
    "gzip": (gzip.compress(CLEAN.encode(), mtime=0), "gzip"),
    "bzip2": (bz2.compress(CLEAN.encode()), "bz2"),
    "zstd": (pa.compress(CLEAN.encode("utf-16"), "zstd", asbytes=True), "zstd"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_gives_the_same_rows_however_it_was_saved(read, form):
    content, note = SAVED[form]
    outcome = read(content, ORDERS)
    assert (outcome.good, outcome.bad) == (BOTH, [])
    assert note in outcome.trace


@pytest.mark.parametrize("form", sorted(set(SAVED) - {"double pipes", "tildes"}))
def test_and_without_a_model(read, form):
    assert read(SAVED[form][0]).good == BOTH


def test_every_engine_gets_the_same_cells_and_records(read, engine):
    content = "id;name;amount;day\n1;Åsa;1.234,50;31.01.2024\n2;x\n3;Bo;1,5 kr;01.02.24\n"
    outcome = read(content.encode("cp1252"), ORDERS, engine=engine, encoding="cp1252")
    assert outcome.good == BOTH[:1]
    assert outcome.quarantined("raw") == ["2;x", '{"id":"3","name":"Bo","amount":"1,5 kr","day":"01.02.24"}']
    assert "date_formats" in outcome.reasons[1]


@pytest.mark.parametrize("name", ["in.txt", "in", "IN.CSV", "in.tsv", "in.csv.gz"])
def test_the_name_does_not_decide_the_dialect(read, name):
    assert read(CLEAN, ORDERS, name).good == BOTH


@pytest.mark.parametrize(
    ("lines", "items", "raw"),
    [
        ("1,a\n2,b,c\n3\n4,d", ["a", "d"], ["2,b,c", "3"]),
        ("1,a\n2,b,\n3,c", ["a", "c"], ["2,b,"]),
        ('1,"a\n2,b\n3,c', ["b", "c"], ['1,"a']),
        ('1,"a\n2,b\n3,"c"\n4,"d\ne"', ["b", "c", "d\ne"], ['1,"a']),
        ('1,"a\n2,b\n3,c",x\n4,d', ["b", "d"], ['1,"a', '3,c",x']),
        ('1,"a\nb",c\n2,d', ["d"], ['1,"a\nb",c']),
        ('1,"a"b\n2,c', ["c"], ['1,"a"b']),
        ('1,12" a\n2,9"\n3, "x"', ['12" a', '9"', ' "x"'], []),
        ('1,"a\r\n\r\n,\nb"  \n2,""', ["a\r\n\r\n,\nb", None], []),
        ('1,"C:\\"\n2,"a ""b"""', ["C:\\", 'a "b"'], []),
        ("1,a\0b\n2,\ufeffc", ["a\0b", "\ufeffc"], []),
    ],
)
def test_records(read, lines, items, raw):
    outcome = read(f"id,item\n{lines}\n", ITEMS)
    assert (outcome.of("item"), outcome.quarantined("raw")) == (items, raw)
    assert all(reason.startswith("Malformed record: ") for reason in outcome.reasons)


def test_a_short_record_is_not_hidden_by_trailing_separators(read):
    outcome = read("id,item,\n1,a,\n2,\n3,,\n4,d\n5,e,\n", ITEMS)
    assert (outcome.of("id"), outcome.quarantined("row")) == ([1, 3, 4, 5], [2])


def test_a_quoted_empty_cell_is_a_record_in_a_file_of_one_column(read):
    assert read('item\na\n""\n\nb\n', {"item": "string"}).of("item") == ["a", None, "b"]


def test_a_fault_does_not_quote_the_record(read):
    assert "secret" not in str(read('id,item\n1,secret,x\n2,"secret\n', ITEMS).reasons)


def test_a_bad_byte_among_utf8_costs_its_record(read):
    outcome = read("id,item\n1,Åsa\n".encode() + b"2,caf\xe9\n3,x\n", ITEMS)
    assert (outcome.of("item"), outcome.quarantined("raw")) == (["Åsa", "x"], ["2,caf\\xe9"])
    assert "source.options.encoding" in outcome.reasons[0]


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Łukasz", "cp1250"), ("Åsa", "cp1252"), ("Москва", "cp1251"), ("東京都の天気", "shift_jis")],
)
def test_a_code_page_is_never_guessed(read, word, encoding):
    content = f"id,item\n1,{word}\n".encode(encoding)
    assert "source.options.encoding" in read(content, ITEMS).reasons[0]
    assert read(content, ITEMS, encoding=encoding).of("item") == [word]


@pytest.mark.parametrize("content", ["", "\n \r\n", "\ufeff", ",,\n", gzip.compress(b"", mtime=0)])
def test_an_empty_file_has_no_records(read, content):
    outcome = read(content, ITEMS)
    assert (outcome.good, outcome.bad) == ([], [])
    assert "empty file" in outcome.trace


@pytest.mark.parametrize(
    ("content", "columns", "good", "bad"),
    [
        ("id,qty\n1,4,x\n2,5,y\n", None, 0, 2),
        ("name\nSmith, Jo\nDoe, Al\nCher\n", ["name"], 1, 2),
        (",a\n0,5\n1,6\n", ["column_1", "a"], 2, 0),
        ("a,b\nx,y,z\nq,r,s\n", None, 0, 2),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"], 2, 0),
        ("a,b\nx;y;z,1\nq;r;s,2\n", ["a", "b"], 2, 0),
    ],
)
def test_without_a_model_a_header_is_not_taken_for_a_title(read, content, columns, good, bad):
    outcome = read(content)
    assert (len(outcome.good), len(outcome.bad)) == (good, bad)
    assert all(list(row) == columns for row in outcome.good)


@pytest.mark.parametrize(
    ("content", "options", "items"),
    [
        ('id§item\n1§a,b\n2§"§"\n3§¢\n', {"delimiter": "§"}, ["a,b", "§", "¢"]),
        ("id\titem\n1\ta\n", {"sep": "\\t"}, ["a"]),
        ("id,item\nx\n\nid,item\n1,a\n", {"skip_rows": 3}, ["a"]),
        ("1,a\n2,b\n", {"has_header": False}, ["a", "b"]),
        ("1;a\n2;b\n", {"header": "false"}, ["a", "b"]),
        ("id,item\n1,'a,''b'\n", {"quote_char": "'"}, ["a,'b"]),
        ("'id','item'\n1,'a,b'\n", {}, ["a,b"]),
        ('id,item\n1,"a\n2,"b"\n', {"quote_char": ""}, ['"a', '"b"']),
        ("id,item\n-,-\n2, n.a. \n3,--\n", {"null_values": ["-", "n.a."]}, [None, None, "--"]),
        ('# a,"b\nid,item\n#1,a\n2,"b\n#c"\n', {"comment_prefix": "#"}, ["b\n#c"]),
        ('id,item\n1,"a\nb"\n', {"multiLine": "true"}, ["a\nb"]),
    ],
)
def test_options(read, content, options, items):
    outcome = read(content, ITEMS, **options)
    assert (outcome.of("item"), outcome.bad) == (items, [])


def test_options_override_detection(read):
    assert read('id,item\n1,"a\n2,b"\n', ITEMS, multiLine=False).of("item") == ['b"']
    assert "not valid utf-8" in read(b"id,item\n1,\xe9\n", ITEMS, encoding="UTF8").reasons[0]
    for content, options in (("id;item\n1;a\n", {"delimiter": ","}), ("A\nid,item\n", {"skip_rows": 0})):
        with pytest.raises(SourceError, match="none of the contract's columns"):
            read(content, ITEMS, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delimiter": "comma"}, "cannot separate"),
        ({"delimiter": ";", "sep": ","}, "one option"),
        ({"delimiter": '"'}, "quote character"),
        ({"quote_char": "<>"}, "cannot quote"),
        ({"encoding": "base64"}, "not an encoding"),
        ({"timezone": "Europe/Olso"}, "Europe/Oslo"),
        ({"date_formats": "dd/mm/yyyy"}, "MM is the month"),
        ({"date_formats": ["%d/%m/%Y %Q"]}, "%Q"),
        ({"date_formats": ["dd/MM/yyyy hh:mm"]}, "AM or PM"),
        ({"date_formats": ["epoch_millis", "epoch_seconds"]}, "epoch_seconds first"),
        ({"skip_rows": -1}, "skip_rows"),
        ({"delimeter": ";"}, "Did you mean 'delimiter'"),
    ],
)
def test_an_option_that_cannot_work_is_refused_at_load(options, message):
    with pytest.raises(ContractError, match=message):
        DataProcessor(contract_of(ITEMS, source={"options": options}))


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("in.csv", "id,item\n", {"sheet": "A"}, "'sheet' .* cannot apply"),
        ("in.jsonl", "{}", {"delimiter": ";"}, "'delimiter' .* cannot apply"),
        ("in.csv", "id".encode("utf-16"), {"encoding": "cp1252"}, "byte-order mark says"),
        ("in.csv", CLEAN.encode("utf-16-le"), {}, "not text.*source.options.encoding"),
        ("in.csv", CLEAN.encode("utf-16-le"), {"encoding": "utf-16"}, "to utf-16-le or utf-16-be"),
        ("in.csv", "id,item\n1,a\n", {"skip_rows": 2}, "skips all of it"),
        ("in.csv", '"id,item\n1,a\n', {}, "header has a quote"),
        ("in.csv", "город,id\n".encode("cp1251"), {}, "source.options.encoding"),
        ("in.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, "cannot be read"),
        ("in.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", {}, "Save it as .xlsx"),
        ("in.md", "id,item\n", {}, "source.format"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(read, name, content, options, message):
    with pytest.raises(SourceError, match=f"{name}: .*{message}"):
        read(content, ITEMS, name, **options)


def test_each_file_of_a_glob_is_looked_at_on_its_own(read):
    write("in/a.csv", 'id,amount\n1,"1,234"\n2,0.5\n')
    write("in/b.csv", "amount;id\n1,234;3\n0,5;4\n")
    write("in/c.jsonl", '{"id": 5, "amount": 1.234}')
    amounts = read(None, {"id": "integer", "amount": "double"}, "in/*").of("amount")
    assert amounts == [1234, 0.5, 1.234, 0.5, 1.234]


@pytest.mark.parametrize(
    ("content", "ids", "malformed"),
    [
        ("id,name\n" + "7,a\n" * 80 + "id,name,amount,day\n8,b,1,2024-01-31\n", [7] * 80, 2),
        ("Export\n\nid,name\n7,a\nid,name,amount,day\n", [7], 1),
        ("id,old,new\n1,a,b\n2,c,d\n3,name,amount\n4,e,f\n", [1, 2, 3, 4], 0),
        ("id,old,new\n3,name,amount\n4,e,f\n", [3, 4], 0),
        ("Name,Daily export\nMade,2024-02-01\n" + CLEAN, [1, 2], 0),
        ("Name,Daily export,,\nMade,2024-02-01,,\n" + CLEAN, [1, 2], 0),
    ],
)
def test_records_are_not_titles_of_a_later_row_with_more_names(read, content, ids, malformed):
    outcome = read(content, ORDERS)
    assert (outcome.of("id"), len(outcome.bad)) == (ids, malformed)


def test_without_a_model_a_long_first_record_is_not_the_header(read):
    outcome = read("id,v\nx,y,z\n1,2\n3,4\n5,6\n7,8\n")
    assert (outcome.of("id"), outcome.quarantined("raw")) == ([1, 3, 5, 7], ["x,y,z"])


@pytest.mark.parametrize(("count", "line_end"), [(50, "\n"), (50, "\r\n"), (20_000, "\n")])
def test_an_open_quote_does_not_swallow_records_up_to_an_inch_mark(read, count, line_end):
    content = ('id,item\n1,"ink\n' + "2,abc\n" * count + '3,pipe 12"\n4,x\n').replace("\n", line_end)
    outcome = read(content, ITEMS)
    assert (outcome.of("id"), outcome.quarantined("raw")) == ([2] * count + [3, 4], ['1,"ink'])
    assert read(content, ITEMS, multiLine=True).of("id") == [1, 4]


@pytest.mark.parametrize("cell", ["a,b\n" * 49 + "c", "a,b\nprose\n" * 100 + "c"])
def test_a_cell_of_many_lines_is_one_cell(read, cell):
    assert read(f'id,item\n1,"{cell}"\n2,x\n', ITEMS).of("item") == [cell, "x"]
