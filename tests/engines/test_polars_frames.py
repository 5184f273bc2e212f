import polars as pl
from support import column, contract_of

from lakelogic_dagster import DataProcessor


def test_polars_integers_that_arrow_lacks():
    frame = pl.DataFrame({"n": pl.Series([1, 2**100], dtype=pl.Int128)})
    good, bad = DataProcessor(contract_of({"n": "integer"})).run(frame)
    assert (column(good, "n"), column(bad, "_lakelogic_raw")) == ([1], [f'{{"n":"{2**100}"}}'])
