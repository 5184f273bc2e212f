"""The readers' shortcuts against their definitions. These reach inside, to make blocks tiny."""

import contextlib
import csv
import functools
import io
import json
import pickle
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import contract_of

from lakelogic_dagster import SourceError, load_contract
from lakelogic_dagster.sources.csv import blocks as csv_blocks
from lakelogic_dagster.sources.csv import prescan
from lakelogic_dagster.sources.files import formats
from lakelogic_dagster.sources.json import reader
from lakelogic_dagster.sources.json import records as json_records
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records import raw_files
from lakelogic_dagster.sources.values.python_values import storable

many = settings(max_examples=max(settings().max_examples, 150))
NO_RUN = mock.Mock(**{"match.return_value": None, "fullmatch.return_value": None})
TEXTS = json.dumps(dict.fromkeys("abc", "string"))


@functools.cache
def guide_of(fields, source):
    return ReadOptions.of(load_contract(contract_of(json.loads(fields), source=json.loads(source))))


def raw(content, name):
    return formats.RawFile(name, len(content), None, functools.partial(pa.BufferReader, content))


def records(content, name="in.csv", fields=TEXTS, block=1 << 20, **source):
    """Each record's cells, or its text if it is malformed."""
    found = []
    with mock.patch.object(raw_files, "BLOCK_BYTES", block):
        file = raw(content, name)
        file, input_schema = pickle.loads(
            pickle.dumps((file, formats.inspect(file, guide_of(fields, json.dumps(source)))))
        )
        for chunk in formats.read(
            file, input_schema, [storable(datatype) for _, datatype in input_schema.columns]
        ):
            columns = [column.to_pylist() for column in chunk.columns]
            texts = chunk.texts.to_pylist() if chunk.texts else [None] * chunk.rows
            found += [text or [column[row] for column in columns] for row, text in enumerate(texts)]
    return found


def soup(*symbols):
    return st.lists(st.sampled_from(symbols), max_size=60).map(b"".join)


CSV_SOUP = soup(
    *b'x|,|,|"|""|"x"|\n|\n|\r| |\\|#|;|\xc3\xa5|\x1e|\x1f|x,y,z\n|x, "y", z\n|x,y,z,\n'.split(b"|"),
    *(b"a", b"a,b,c", b'"A",b ,c\n', b"a, b, c\n", b"\xef\xbb\xbf"),
)


@pytest.mark.slow
@many
@given(
    st.sampled_from([b"a,b,c\n", b"a\n", b"a,b,c,\n", b"a, b, c\n1, 2, 3\n", b'a,b,c\n1,"\\",",3\n']),
    st.one_of(CSV_SOUP, st.tuples(CSV_SOUP, CSV_SOUP).map(b"\xff".join)),
    st.sampled_from(
        [{}, {"quote_char": ""}, {"comment_prefix": "#"}, {"multiLine": False}, {"delimiter": "§"}]
    ),
    st.integers(4, 40),
    st.sampled_from([0, 1 << 30]),
)
def test_the_fast_ways_to_split_agree_with_the_slow_one(header, body, options, block, re2_from):
    content = (header + body).replace(b",", options.get("delimiter", ",").encode())
    options = {"delimiter": ",", "encoding": "utf-8", "skip_rows": 0, **options}
    with mock.patch.multiple(
        csv_blocks, regular_run=lambda *_: NO_RUN, prove=lambda *_: prescan.Prescan(None)
    ):
        slow = records(content, options=options)
    with mock.patch.object(prescan, "_RE2_FROM_BYTES", re2_from):
        assert records(content, options=options) == slow
        assert records(content, options=options, block=block) == slow


@many
@given(st.lists(soup(b"x", b",", b'"', b" ", b",y,"), max_size=12))
def test_every_line_is_in_exactly_one_record(lines):
    marked = b"".join(b"<%d>%s\n" % (number, line) for number, line in enumerate(lines))
    read = str(records(b"a,b,c\n" + marked))
    places = [read.index(f"<{number}>") for number in range(len(lines))]
    assert places == sorted(places) and read.count("<") == len(lines)


@many
@given(
    st.lists(st.tuples(*[st.text("xå1,;|\t\"\r\n '", max_size=5)] * 2), max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "Report\r\n\r\n", "a list\r\n"]),
)
def test_what_a_csv_writer_wrote_is_read_back(pairs, delimiter, quoting, encoding, title):
    table = [[str(number), *pair] for number, pair in enumerate(pairs)]
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows([list("abc"), *table])
    wanted = [[cell or None for cell in row] for row in table]
    assert records((title + text.getvalue()).encode(encoding)) == wanted


@many
@given(
    st.one_of(
        st.binary(max_size=80), CSV_SOUP, soup(*b'{ } [ ] " , : 1 "a" \\ \n {"a":1} \xff \0'.split(b" "))
    ),
    st.sampled_from(["in.csv", "in.json", "in.jsonl", "in.txt"]),
    st.sampled_from(["null", '{"a": "date", "x": "double"}']),
    st.sampled_from([{}, {"null_values": "x", "timezone": "UTC", "decimal_comma": True}]),
)
def test_any_bytes_are_read_or_refused(content, name, fields, options):
    with contextlib.suppress(SourceError, OSError):
        assert len(records(content, name, fields, options=options)) <= len(content)


SCALARS = st.sampled_from(
    [
        "1",
        "-0",
        "1.50",
        "1e2",
        "0.1",
        "1e400",
        "9007199254740993",
        "99999999999999999999",
        "true",
        "null",
        "NaN",
        '"x"',
        '"1,5"',
        '"\\u00e5\\n"',
        '"2024-01-02"',
    ]
)


def objects(values):
    members = st.dictionaries(st.sampled_from(["a", "b", "a_b", "å"]), values, max_size=3)
    return members.map(lambda one: "{" + ", ".join(f'"{key}": {value}' for key, value in one.items()) + "}")


VALUES = st.recursive(
    SCALARS,
    lambda inner: objects(inner) | st.lists(inner, max_size=2).map(",".join).map("[{}]".format),
    max_leaves=4,
)


@many
@given(
    st.lists(objects(VALUES) | st.sampled_from(['{"a": 1,}', '{"a":1,"a":2}', "{"]), min_size=1, max_size=6),
    st.sampled_from(["null", '{"a": "string", "b": "decimal(9,2)", "a_b": "double"}']),
    st.booleans(),
)
def test_arrow_reads_json_as_python_does(lines, fields, flatten):
    content = "\n".join(["{}", *lines * 3]).encode()
    in_python = records(content, "in.jsonl", fields, flatten_nested=flatten)
    with mock.patch.object(reader, "_FEW", 2):
        for block in (1 << 20, 100):
            assert repr(records(content, "in.jsonl", fields, block, flatten_nested=flatten)) == repr(
                in_python
            )


def test_a_block_that_had_an_earlier_shape_is_checked_again():
    content = b'{"a": -0}\n' * 400 + b'{"a": 1.5}\n' * 400
    assert repr(records(content, "in.jsonl", "null", block=1000)) == repr([[0.0]] * 400 + [[1.5]] * 400)


@pytest.mark.slow
@many
@given(st.lists(objects(VALUES), max_size=6), st.integers(4, 30))
def test_an_array_has_the_records_of_its_lines(lines, block):
    array = "[" + ",\n".join(lines) + "]"
    assert repr(records(array.encode(), "in.json", block=block)) == repr(
        records("\n".join(lines).encode(), "in.jsonl")
    )


@many
@given(
    st.lists(
        st.one_of(
            VALUES, soup(b'"', b"x", b'},{"a"', b":", b"{", b"}", b"[", b"]", b"\\", b"\n").map(bytes.decode)
        )
    ),
    st.sampled_from([",", ",\n  "]),
)
def test_cutting_many_objects_at_once_finds_those_that_cutting_singly_does(values, separator):
    content = "[" + separator.join(f'{{"a":{value}}}' for value in ["1", "2", *values, "3"]) + "]"

    def cut():
        try:
            blocks = json_records.values_in([content.encode()], raw(b"", "in.json"))
            return [(texts.to_pylist(), ends.to_pylist()) for texts, ends in blocks]
        except SourceError as error:
            return str(error)

    singly = cut()
    with mock.patch.object(json_records, "_FEW", 1):
        assert cut() == singly


@pytest.mark.parametrize(
    ("name", "parts", "encoding"),
    [
        ("in.csv", ["T\n\na,b,c\r\n1,å,3", '\r\n,,\n# 1,2,3\n4,"x\n5,6,7\ny",8', "\n9", "\n1,2,3"], "utf-8"),
        ("in.csv", ["a;b;c\n1;å;3", "\r\n\r\n4;5;6"], "utf-16-le"),
        ("in.jsonl", ['{"a": "å"}', "\r\n\n{broken", '\n{"a": 2}'], "utf-8"),
    ],
)
def test_wherever_a_file_was_cut_its_whole_records_are_kept(name, parts, encoding):
    """Each part ends with a record."""
    options = {"encoding": encoding} | ({"comment_prefix": "#"} if name == "in.csv" else {})
    read_options = guide_of(TEXTS, json.dumps({"options": options}))
    content = ("".join(parts) + "\n").encode(encoding)
    ends = [len("".join(parts[: count + 1]).encode(encoding)) for count in range(len(parts))]
    for cut in range(0, len(content), len("a".encode(encoding))):
        assert formats.records_kept(raw(content, name), cut, 9, read_options) == sum(
            end <= cut for end in ends
        ), cut
