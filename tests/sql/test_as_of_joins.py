"""ASOF JOIN against a search of every pair."""

import operator
import random

import pyarrow as pa
import pytest
from sql.harness import queried, row_list
from support import contract_of, published, write

from lakelogic_dagster import DataProcessor

SIGNS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


def _nearest(row, others, sign):
    candidates = [
        other
        for other in others
        if None not in (row["key"], row["a"], other["b"])
        and other["key"] == row["key"]
        and other["k"] % 3
        and SIGNS[sign](row["a"], other["b"])
    ]
    return min(candidates, key=lambda one: (abs(row["a"] - one["b"]), -one["k"]), default={"k": None})["k"]


@pytest.mark.parametrize("sign", SIGNS)
def test_the_nearest_row_matches_and_the_later_of_two_alike(engine, sign):
    draw, times = random.Random(sign), [None, *range(12)]
    rows = [
        {"k": k, "key": draw.choice(["x", "y", None]), "a": draw.choice(times), "b": draw.choice(times)}
        for k in range(60)
    ]
    on = f"l.key = r.key AND l.a {sign} r.b AND r.k % 3 > 0"

    found = queried(
        engine,
        f"SELECT l.k, r.k AS other FROM source l ASOF LEFT JOIN source r ON {on}",
        pa.Table.from_pylist(rows),
    )

    assert row_list(found) == [[row["k"], _nearest(row, rows, sign)] for row in rows]


def test_a_join_with_a_link_reads_only_the_new_file_and_counts_the_rows_without_a_match(engine):
    write("rates.csv", "day,rate\n2024-01-01,10\n2024-02-01,11\n")
    contract = contract_of(
        {"id": "integer", "day": "date", "rate": "integer"},
        sql="SELECT id, day, rate FROM source ASOF JOIN rates USING (day)",
        source={"type": "landing", "path": "in/*.csv"},
        links=[{"name": "rates", "path": "rates.csv"}],
    )
    processor = DataProcessor(contract, engine=engine)
    for name, lines in (("a", "1,2024-1-31\n"), ("b", "2,2024-02-01\n3,2023-12-31\n")):
        write(f"in/{name}.csv", f"id,day\n{lines}")
        processor.run_source(materialize=True)

    assert published("rate") == [10, 11]
    assert processor.last_report["counts"] == {
        "source": 2,
        "added": 0,
        "good": 1,
        "quarantined": 0,
        "removed": 1,
    }
