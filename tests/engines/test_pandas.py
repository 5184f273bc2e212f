"""pandas is an adapter over Polars, so only its edge is tested: frames in and out, and the same tables."""

import datetime

import pandas as pd
import pytest
from support import arrow, column, contract_of, rows, stored, write

from lakelogic_dagster import DataProcessor, SourceError

FIELDS = {
    "id": "integer!",
    "small": "smallint",
    "share": "float",
    "amount": "decimal(8,2)",
    "paid": "boolean",
    "day": "date",
    "seen": "timestamp",
    "note": "string",
    "tags": "array<string>",
    "place": "struct<city: string, at: timestamp>",
}
RECORDS = """\
{"id": 9007199254740993, "small": 1, "share": 0.5, "amount": "1.50", "paid": true, "day": "0001-01-02"}
{"id": 2, "seen": "9999-12-31 23:59:59.999999", "note": "", "tags": ["a", null], "place": {"city": "Å"}}
{"id": 2, "place": {"at": "2024-03-10T02:30:00-05:00"}}
{"id": "x", "amount": "1.005", "tags": []}
{"id": -1}
"""
_OF_THE_RUN = ["_lakelogic_run_id", "_lakelogic_processed_at", "_lakelogic_row_id"]


def processor(engine, **keys):
    return DataProcessor(contract_of(FIELDS, **keys), engine, lake=engine)


@pytest.mark.parametrize("materialize", [False, True])
@pytest.mark.parametrize("records", [RECORDS, ""], ids=["rows", "no rows"])
def test_every_frame_of_a_result_has_the_values_that_polars_gives(records, materialize):
    file, steps = write("in.jsonl", records), [{"filter": "id <> -1"}]
    ours, theirs = (
        processor(engine, transformations=steps).run_source(file, materialize=materialize)
        for engine in ("pandas", "polars")
    )
    assert (len(ours.good), len(ours.bad), len(ours.removed)) == ((3, 1, 1) if records else (0, 0, 0))
    for name in ("good", "bad", "raw", "removed"):
        frame, expected = getattr(ours, name), getattr(theirs, name).drop(_OF_THE_RUN, strict=False)
        assert all(isinstance(dtype, pd.ArrowDtype) for dtype in frame.dtypes)
        assert rows(frame.drop(columns=_OF_THE_RUN, errors="ignore")) == rows(expected)


@pytest.mark.parametrize("strategy", ["append", "overwrite", "merge"])
def test_the_tables_are_those_that_polars_writes(strategy):
    keys = {
        "materialization": {"strategy": strategy},
        **({"primary_key": "id"} if strategy == "merge" else {}),
    }
    for day, records in enumerate([RECORDS, RECORDS.replace('"Å"', '"B"')]):
        for engine in ("pandas", "polars"):
            processor(engine, **keys).run_source(write(f"{day}.jsonl", records), materialize=True)
    for name in ("sample", "sample_quarantine"):
        assert stored(f"pandas/{name}")[1]
        assert stored(f"pandas/{name}") == stored(f"polars/{name}")


def test_a_result_is_published_later_and_its_good_rows_can_be_run_again():
    first = processor("pandas")
    good, bad = first.run_source(write("in.jsonl", RECORDS))
    first.materialize(good, bad)
    assert len(stored("pandas/sample")[1]) == 4
    assert arrow(processor("pandas").run(good).good) == arrow(good)


def test_external_logic_is_handed_a_pandas_frame():
    write("logic.py", "def run(good, **_):\n    return good.assign(id=good['id'] * 2)\n")
    contract = contract_of({"id": "integer"}, external_logic={"type": "python", "path": "logic.py"})
    assert column(DataProcessor(contract).run(pd.DataFrame({"id": [1, 2]})).good, "id") == [2, 4]


def test_a_pandas_frame_loses_nothing_and_is_not_changed():
    frame = pd.DataFrame(
        {
            "Big": pd.array([2**53 + 1, None], "Int64"),
            "share": [0.5, float("nan")],
            "kind": pd.Categorical(["a", None]),
            "mixed": [1, "x"],
            "seen": pd.to_datetime(["2024-03-10 03:30", None]).tz_localize("America/New_York"),
        },
        index=pd.Index(["p", "q"], name="key"),
    )
    before = frame.copy(deep=True)
    processor = DataProcessor(contract_of({"big": "integer"}))
    good = processor.run(frame).good
    pd.testing.assert_frame_equal(frame, before)
    assert processor.engine_name == "pandas"
    assert all(isinstance(dtype, pd.ArrowDtype) for dtype in good.dtypes)
    seen = datetime.datetime(2024, 3, 10, 7, 30)
    assert rows(good) == [
        {"big": 2**53 + 1, "key": "p", "share": 0.5, "kind": "a", "mixed": "1", "seen": seen},
        {"big": None, "key": "q", "share": None, "kind": None, "mixed": "x", "seen": None},
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.arrays.SparseArray([1.5, None]), [1.5, None]),
        (pd.Categorical([1, "a"]), ["1", "a"]),
        (pd.PeriodIndex(["2024-03", None], freq="M"), ["2024-03", None]),
        (pd.cut([1, 9], [0, 5]), ["(0.0, 5.0]", None]),
        ([1 + 2j, 0j], ["(1+2j)", "0j"]),
    ],
)
def test_pandas_types_that_arrow_lacks(values, expected):
    assert column(DataProcessor(contract_of()).run(pd.DataFrame({"x": values})).good, "x") == expected


def test_broken_text_in_a_pandas_frame_is_a_source_error():
    frame = pd.DataFrame({"a": pd.Series(["a\udc80", "b"], dtype=object)})
    with pytest.raises(SourceError, match="the column 'a' has text that is not valid Unicode"):
        DataProcessor(contract_of()).run(frame)
