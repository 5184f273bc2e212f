"""Where a large CSV column has only usual spellings, its cast checks none. One other cell must undo that."""

import datetime
from decimal import Decimal

import pytest
from support import arrow, contract_of, reasons, rows, write

from lakelogic_dagster import DataProcessor
from lakelogic_dagster.sql.types import from_text

USUAL = {
    "smallint": "7",
    "integer": "-7",
    "double": "7.5",
    "decimal(6,2)": "7.5",
    "date": "2024-03-04",
    "timestamp": "2024-03-04 10:00:00",
}
# Each in a column of its own. An engine's own parser would take most of these.
MISMATCHES = [
    *(("smallint", "32768"), ("integer", "9223372036854775808"), ("double", "1e999")),
    *(("date", "2024-02-30"), ("timestamp", "2023-02-29T10:00:00Z")),
    *(("integer", "42.7"), ("integer", "0x1F"), ("integer", "1_000"), ("double", "inf"), ("double", "1.5f")),
    *(("decimal(6,2)", "1.005"), ("date", "24-03-04"), ("date", "2024-03-04 10:00:00")),
    ("timestamp", "2024-03-04 23:59:60"),
]
VALUES = [
    *(("integer", '"007"', 7), ("integer", " 42.0", 42), ("integer", "NA", None), ("integer", '""', None)),
    *(("double", "+.5e1", 5.0), ("decimal(6,2)", "1.500", Decimal("1.50"))),
    ("date", "20240304", datetime.date(2024, 3, 4)),
    ("timestamp", "2024-03-04T10:00:00.5Z", datetime.datetime(2024, 3, 4, 10, 0, 0, 500_000)),
    ("timestamp", "2024-03-04 10:00:00+01:00", datetime.datetime(2024, 3, 4, 9)),
]


def csv(cases, usual_rows):
    header = ",".join(f"c{at}" for at in range(len(cases)))
    usual = ",".join(USUAL[case[0]] for case in cases)
    last = ",".join(case[1] for case in cases)
    return f"{header},filler\n" + f"{usual},{'x' * 2000}\n" * usual_rows + f"{last},last\n"


def run(engine, cases, source):
    fields = {f"c{at}": case[0] for at, case in enumerate(cases)}
    return DataProcessor(contract_of(fields), engine).run_source(source)


@pytest.mark.parametrize("usual_rows", [200, 6_000])
def test_a_last_cell_that_does_not_fit_is_a_mismatch(engine, usual_rows):
    good, bad = run(engine, MISMATCHES, write("in.csv", csv(MISMATCHES, usual_rows)))
    expected = [f"Type Mismatch: c{at} cannot be cast to {case[0]}" for at, case in enumerate(MISMATCHES)]
    (found,) = reasons(bad)
    assert (arrow(good).num_rows, [one.split(" (")[0] for one in found]) == (usual_rows, expected)


def test_a_last_cell_that_fits_has_its_value(engine):
    good, _ = run(engine, VALUES, write("in.csv", csv(VALUES, 200)))
    assert list(rows(good)[-1].values()) == [*(value for _, _, value in VALUES), "last"]


def test_one_file_with_another_spelling_is_enough():
    write("landing/1.csv", csv([("integer", "1")], 200))
    write("landing/2.csv", csv([("integer", "42.7")], 1))
    assert reasons(run("duckdb", [("integer",)], "landing").bad) == [
        ["Type Mismatch: c0 cannot be cast to integer"]
    ]


def test_only_the_columns_with_another_spelling_are_checked(monkeypatch):
    cases = [("date", "2024-03-05"), ("timestamp", "2024-03-04 10:00"), ("decimal(6,2)", "1.5")]
    checked, real = [], from_text._if_usual
    sample = DataProcessor(contract_of({f"c{at}": case[0] for at, case in enumerate(cases)}))
    monkeypatch.setattr(from_text, "_if_usual", lambda text, to: checked.append(str(to)) or real(text, to))
    sample.run_source(write("in.csv", csv(cases, 200)))
    assert checked == ["timestamp"]


@pytest.mark.parametrize("first", [0, 3, 8, 19])
def test_timestamps_of_many_layouts_have_their_values_whichever_comes_first(engine, first):
    fractions = {"": 0, ".12": 120_000, ".123": 123_000, ".12345": 123_450, ".123456": 123_456}
    cells = {
        f"2024-03-04{middle}10:00:00{fraction}{zone}": datetime.datetime(2024, 3, 4, 10, 0, 0, micros)
        for fraction, micros in fractions.items()
        for middle in " T"
        for zone in ("", "Z")
    }
    texts = [*list(cells)[first:], *list(cells)[:first]]
    impossible = texts[0].replace("03-04", "02-30")
    source = write("in.csv", "".join(f"{text},x\n" for text in ["c0", "", *texts, impossible]))
    good, bad = run(engine, [("timestamp",)], source)
    assert [row["c0"] for row in rows(good)] == [None, *(cells[text] for text in texts)]
    assert reasons(bad) == [["Type Mismatch: c0 cannot be cast to timestamp"]]
