"""A quarantined row's record and reasons, which Polars makes in quicker ways than the other engines."""

import datetime
import itertools
import json

import pyarrow as pa
import pytest
from support import arrow, reasons

_NOON = datetime.datetime(2024, 3, 4, 12)
_LATE, _EARLY = '"infinity"', '"-infinity"'
SPELLINGS = {
    "floats": (
        pa.float64(),
        {
            **{1.5: "1.5", 100.0: "100.0", 0.1 + 0.2: "0.30000000000000004", -0.0: "0.0", 1e-4: "0.0001"},
            **{9e-5: "9e-05", 1e15: "1000000000000000.0", 1e16: "1e+16", -1.25e300: "-1.25e+300"},
            **{float("inf"): '"inf"', float("nan"): '"nan"', -float("nan"): '"nan"'},
        },
    ),
    "timestamps": (
        pa.timestamp("us"),
        {
            _NOON.replace(microsecond=micros): f'"2024-03-04 12:00:00{fraction}"'
            for micros, fraction in {
                **{0: "", 500_000: ".5", 120_000: ".12", 123_000: ".123", 123_400: ".1234"},
                **{1: ".000001", 10: ".00001", 123_456: ".123456"},
            }.items()
        }
        | {datetime.datetime(1, 1, 1, 0, 0, 0, 999_000): '"0001-01-01 00:00:00.999"'}
        | {datetime.datetime(1969, 12, 31, 23, 59, 59, 900_000): '"1969-12-31 23:59:59.9"'},
    ),
    "dates": (pa.date32(), {day: f'"{day}"' for day in (datetime.date.min, _NOON.date(), datetime.date.max)}),
    "days beyond the era": (
        pa.date32(),
        {2_932_897: '"10000-01-01"', -719_163: '"0000-12-31"', -721_354: '"-0005-01-01"'},
    ),
    "times beyond the era": (
        pa.timestamp("us"),
        {
            253_402_300_800_000_000: '"10000-01-01 00:00:00"',
            -62_135_596_800_500_000: '"0000-12-31 23:59:59.5"',
            -721_354 * 86_400_000_000 + 1: '"-0005-01-01 00:00:00.000001"',
        },
    ),
    "endless days": (pa.date32(), {2**31 - 1: _LATE, 2**31 - 2: _LATE, 1 - 2**31: _EARLY, -(2**31): _EARLY}),
    "endless times": (pa.timestamp("us"), {2**63 - 1: _LATE, 2**63 - 2: _LATE, 1 - 2**63: _EARLY}),
    "texts": (
        pa.string(),
        {
            text: json.dumps(text, ensure_ascii=False)
            for text in (
                "",
                'a"b\\c/',
                "\b\f\n\r\t\x00\x1f\x7f",
                "é\u2028😀",
                "null",
                "line\n",
                "\0",
                "\\u001F",
            )
        },
    ),
    "integers": (pa.int64(), {number: str(number) for number in (0, -(2**63), 2**63 - 1)}),
    "booleans": (pa.bool_(), {True: "true", False: "false"}),
}


def records(processor, table):
    bad = processor({"id": "integer"}, {"never": "id < 0"}).run(table).bad
    return arrow(bad)["_lakelogic_raw"].to_pylist()


@pytest.mark.parametrize("kind", SPELLINGS)
def test_a_record_spells_each_value_in_one_way(processor, kind):
    datatype, spellings = SPELLINGS[kind]
    values = pa.array([*spellings, None], datatype)
    found = records(processor, pa.table({"id": range(len(values)), "v": values}))
    assert found == [f'{{"id":{at},"v":{text}}}' for at, text in enumerate([*spellings.values(), "null"])]


def test_a_record_has_its_columns_names_as_they_were_written(processor):
    record = {"ID": 1, "^a.*$": 2, "*": 3, 'say "x"\\': 4, "two\nlines": 5, "é": 6, "place": 7, "literal": 8}
    found = records(processor, pa.Table.from_pylist([record]))
    assert found == [json.dumps(record, ensure_ascii=False, separators=(",", ":"))]


def test_rows_that_fail_in_many_ways_each_have_their_own_reasons(processor):
    names = "abcdefg"
    patterns = list(itertools.product((1, 0), repeat=len(names)))
    given = [*patterns[::-3], *patterns, *patterns[::5]]
    sample = processor(dict.fromkeys(names, "integer"), {name: f"{name} > 0" for name in names})
    bad = sample.run([dict(zip(names, values, strict=True)) for values in given]).bad
    assert reasons(bad) == [
        [f"Rule failed: {name} ({name} > 0)" for name, value in zip(names, values, strict=True) if not value]
        for values in given
        if not all(values)
    ]


def test_a_record_with_a_rare_spelling_keeps_its_masked_values(processor, monkeypatch):
    monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", "a long random text, the same for every run")
    masks = {"a": "hash", "b": "partial", "c": "hash"}
    fields = {name: {"type": "string", "pii": True, "masking": mask} for name, mask in masks.items()}
    given = {name: [f"{name}nn@example.com"] * 2 for name in masks}
    rare = {"at": [_NOON, _NOON.replace(microsecond=500_000)], "size": [1.5, 1e300]}
    bad = arrow(processor(fields, {"never": "false"}).run(pa.table(given | rare)).bad).to_pylist()
    assert [json.loads(row["_lakelogic_raw"]) for row in bad] == [
        {name: row[name] for name in masks} | {"at": f"2024-03-04 12:00:00{fraction}", "size": row["size"]}
        for row, fraction in zip(bad, ("", ".5"), strict=True)
    ]
