import pytest
from support import column, contract_of, reasons

from lakelogic_dagster import DataProcessor


@pytest.mark.parametrize("wrapped", [lambda one: one, lambda one: [one], lambda one: {"k": one}])
def test_bytes_that_are_no_text_do_not_become_text(wrapped):
    def run(*values):
        return DataProcessor(contract_of(), engine="polars").run([{"v": wrapped(one)} for one in values])

    good, bad = run("a", b"b", b"\xff")
    assert column(good, "v") == [wrapped("a"), wrapped("b")]
    assert reasons(bad) == [["Malformed record: it has bytes that are not valid UTF-8 in a column of text"]]
    assert column(run(b"b", b"\xff").good, "v") == [wrapped(b"b"), wrapped(b"\xff")]


def test_spellings_of_a_key_in_different_dicts_are_one_field():
    good, bad = DataProcessor(contract_of({"user_id": "integer"})).run([{"user_id": 1}, {"userId": 2}])
    assert (column(good, "user_id"), len(bad)) == ([1, 2], 0)
