"""What a failed `unique` rule says."""

import pytest
from support import contract_of, write

from lakelogic_dagster import DataProcessor


def said(engine="polars", materialize=True, **field):
    contract = contract_of(
        {"key": {"type": "string", **field}},
        source={"path": "in"},
        quality={"dataset_rules": [{"unique": "key"}]},
    )
    processor = DataProcessor(contract, engine)
    processor.run_source(materialize=materialize)
    return processor.last_report["dataset_rules"][0]["detail"]


def test_it_names_the_commonest_keys_and_their_files(engine):
    write("in/a.csv", "key,n\nA,1\nB,1\nB,2\nC,1\nD,1\nD,2\n,1\n,2\n")
    assert said(engine).endswith("such as 'B' (2 rows from a.csv); 'D' (2 rows from a.csv)")
    write("in/b.csv", "key\nD\nA\nC\nE\n")
    in_batch, in_table = said(engine, materialize=False), said(engine)
    assert (in_batch, in_table) == (
        in_table,
        "5 rows repeat the key of another, such as 'D' (3 rows from a.csv and b.csv); "
        "'A' (2 rows from a.csv and b.csv); 'B' (2 rows from a.csv)",
    )


@pytest.mark.parametrize(("value", "field"), [("Zbigniew", {"pii": True}), ("kim@example.com", {})])
def test_it_names_no_personal_key(value, field):
    write("in/a.csv", f"key\n{value}\n{value}\n")
    assert said(**field).endswith("such as a personal value (2 rows from a.csv)")
    write("in/b.csv", f"key\n{value}\n")
    assert said(**field).endswith("such as a personal value (3 rows from a.csv and b.csv)")
