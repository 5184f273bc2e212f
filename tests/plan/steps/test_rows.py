import datetime
import json

import pytest
from support import column, contract_of, reasons, rows, write

from lakelogic_dagster import ContractError, DataProcessor


def ledger(processor):
    return tuple(processor.last_report["counts"].values())


def test_a_filter_removes_no_mistyped_row_and_that_row_gets_every_reason(processor):
    sample = processor({"id": "integer!", "k": "integer"}, transformations=[{"filter": {"sql": "k > 9"}}])
    result = sample.run(write("in.csv", "id,k\n1,10\n,9\n,abc\nx,1\n5,\n6,1,1\n"))
    assert column(result.good, "id") == [1]
    assert [[reason.split()[0] for reason in row] for row in reasons(result.bad)] == [
        ["Type", "Rule"],
        ["Type"],
        ["Malformed"],
    ]
    assert [(row["_lakelogic_row"], row["_lakelogic_removed_by"]) for row in rows(result.removed)] == [
        (2, "filter"),
        (5, "filter"),
    ]


@pytest.mark.parametrize(
    ("step", "kept"),
    [
        ({"deduplicate": {"on": ["id"], "sort_by": ["rev"]}}, "cef"),
        ({"deduplicate": {"by": "id", "sort_by": ["rev"], "order": "asc"}}, "bef"),
        ({"deduplicate": {"by": ["id"]}}, "def"),
        ({"deduplicate_by_latest": {"key_columns": ["id"], "timestamp_column": "rev"}}, "cef"),
    ],
)
def test_deduplication(processor, step, kept):
    sample = processor({"id": "integer", "rev": "integer"}, transformations=[step])
    good, bad = sample.run(write("in.csv", "id,rev,v\n1,10,a\n01,9,b\n1,10,c\n1,,d\n,1,e\n,1,f\n1,x,g\n"))
    assert ("".join(column(good, "v")), column(bad, "v")) == (kept, ["g"])
    assert ledger(sample) == (7, 0, 3, 1, 3)


@pytest.mark.parametrize(
    ("declared", "step", "values", "bad"),
    [
        ("integer", {"explode": {"field": "n"}}, [1, 2], 1),
        ("integer", {"derive": {"field": "n", "sql": "n[2]"}}, [2], 0),
        ("string", {"derive": {"field": "n", "sql": "n[2]"}}, ["2"], 0),
    ],
)
def test_a_field_that_is_a_list_on_its_way_is_cast_once_it_is_a_value(declared, step, values, bad):
    steps = [{"split": {"field": "n", "delimiter": "|"}}, step]
    result = DataProcessor(contract_of({"n": declared}, transformations=steps)).run([{"n": "1|2|x"}])
    assert column(result.good, "n") == values
    assert reasons(result.bad) == [["Type Mismatch: n cannot be cast to integer"]] * bad


def test_deduplication_of_whole_rows(processor):
    good = (
        processor(transformations=[{"deduplicate": {}}])
        .run([{"a": [1], "b": None}] * 2 + [{"a": [2], "b": "x"}])
        .good
    )
    assert column(good, "a") == [[1], [2]]


def test_a_loss_and_a_gain_never_cancel_out(processor):
    sample = processor({"tag": "integer"}, transformations=[{"explode": {"field": "tags", "output": "tag"}}])
    result = sample.run([{"id": 1, "tags": ["1", "x", "x"]}, {"id": 2, "tags": []}, {"id": 3, "tags": None}])
    assert ledger(sample) == (3, 2, 1, 2, 2)
    assert column(result.removed, "id") == [2, 3]
    assert len(set(column(result.bad, "_lakelogic_row_id"))) == 2
    assert "  explode: 3 in, 3 out (2 added, 2 removed)" in result.summary().splitlines()


def test_each_step_is_a_line_of_the_trace(processor):
    steps = [
        {"trim": {"fields": ["v"]}},
        {"filter": "v <> 'a'"},
        {"filter": "v <> 'b'"},
        {"sql": "SELECT count(*) AS n FROM source"},
    ]
    result = processor(transformations=steps).run(
        [{"v": value} for value in [" a", "b", "c", "d"]], materialize=True
    )
    lines = [(step.step, step.rows_in, step.rows_out) for step in result.trace if step.step != "validate"]
    assert lines == [
        ("read", 4, 4),
        ("trim", 4, 4),
        ("filter", 4, 3),
        ("filter_2", 3, 2),
        ("sql", 2, 1),
        ("write", 1, 1),
    ]
    assert [(row["v"], row["_lakelogic_removed_by"]) for row in rows(result.removed)] == [
        ("a", "filter"),
        ("b", "filter_2"),
    ]


@pytest.mark.parametrize(
    ("interval", "end", "days"),
    [
        ("1d", "2024-02-01", ["01-31", "02-01"]),
        ("2w", "2024-02-27", ["01-31", "02-14"]),
        ("1mo", "2024-04-29", ["01-31", "02-29", "03-31"]),
    ],
)
def test_date_ranges(processor, interval, end, days):
    step = {"date_range_explode": {"output": "day", "start_col": "s", "end_col": "e", "interval": interval}}
    result = processor(transformations=[step]).run(
        [{"s": "2024-01-31", "e": end}, {"s": "2024-01-31", "e": "2024-01-30"}, {"s": None, "e": end}]
    )
    assert [day.strftime("%m-%d") for day in column(result.good, "day")] == days
    assert len(rows(result.removed)) == 2


def test_an_open_range_ends_today_and_an_endless_one_is_quarantined(processor):
    sample = processor(
        transformations=[{"date_range_explode": {"output": "day", "start_col": "s", "end_col": "e"}}]
    )
    start = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(days=2)
    good, bad = sample.run([{"s": start, "e": None}, {"s": start, "e": datetime.date.max}])
    assert str(column(good, "day")[-1]) == sample.last_report["started_at"][:10]
    assert "Date range too long" in reasons(bad)[0][0]


@pytest.mark.parametrize(
    ("nulls", "wanted"),
    [
        (False, [(1, "A", 1.0), (1, "b", 2.5)]),
        (True, [(1, "A", 1.0), (1, "b", 2.5), (2, "A", None), (2, "b", None)]),
    ],
)
def test_unpivot(processor, nulls, wanted):
    step = {"unpivot": {"value_vars": ["a", "b"], "include_nulls": nulls, "value_aliases": {"a": "A"}}}
    result = processor(transformations=[step]).run([{"id": 1, "a": 1, "b": 2.5}, {"id": 2}])
    assert [tuple(row.values()) for row in rows(result.good)] == wanted
    assert column(result.removed, "id") == ([] if nulls else [2])


def test_rollup_lists_its_keys(processor):
    step = {"rollup": {"group_by": ["g"], "aggregations": {"qty": "sum(qty) -- all"}, "keys": "id"}}
    good = (
        processor({"qty": "integer"}, transformations=[step])
        .run(write("in.csv", "g,id,qty\nx,b,1\nx,a,2\nx,a,3\n,c,4\n"))
        .good
    )
    assert [tuple(row.values()) for row in rows(good)] == [(6, "x", ["a", "b"], 2), (4, None, ["c"], 1)]


def test_pivot(processor):
    pivot = {
        "id_vars": ["id"],
        "pivot_col": "q",
        "value_cols": ["n", "s"],
        "values": [1, 2],
        "aggs": {"n": "sum"},
        "fill_value": 0,
    }
    data = [{"id": 1, "q": q, "n": 5, "s": s} for q, s in [(1, None), (1, "x"), (1, "y"), (3, "z")]]
    assert rows(processor(transformations=[{"pivot": pivot}]).run(data).good) == [
        {"id": 1, "n_1": 15, "n_2": 0, "s_1": "x", "s_2": "0"}
    ]
    named = {**pivot, "name_template": "{pivot_alias}.{value_alias}", "value_aliases": {"1": "q1"}}
    assert list(rows(processor(transformations=[{"pivot": named}]).run(data).good)[0]) == [
        "id",
        "q1.n",
        "2.n",
        "q1.s",
        "2.s",
    ]


@pytest.mark.parametrize(
    "later",
    [
        {"trim": {"fields": ["rev"]}},
        {"coalesce": {"field": "rev", "default": 0}},
        {"cast": {"columns": {"rev": "int"}}},
    ],
)
def test_a_later_step_that_mends_nothing_does_not_hide_a_mismatch(processor, later):
    sample = processor(
        {"id": "integer", "rev": "integer"}, transformations=[{"deduplicate": {"on": "id"}}, later]
    )
    assert column(sample.run(write("in.csv", "id,rev\n1,5\n1,x\n")).good, "rev") == [5]
    assert ledger(sample) == (2, 0, 1, 1, 0)


def test_a_column_is_sorted_by_the_type_of_the_field_that_it_becomes(processor):
    steps = [{"deduplicate": {"on": "id", "sort_by": "NR"}}, {"rename": {"from": "NR", "to": "rev"}}]
    good, bad = processor({"id": "integer", "rev": "integer"}, transformations=steps).run(
        write("in.csv", "id,NR\n1,10\n1,9\n1,x\n")
    )
    assert (column(good, "rev"), reasons(bad)) == ([10], [["Type Mismatch: rev cannot be cast to integer"]])


def test_a_rule_is_applied_before_the_step_that_ends_its_column(processor):
    steps = [
        {"drop": {"columns": ["note"]}},
        {"derive": {"field": "twice", "sql": "qty * 2"}},
        {"rollup": {"aggregations": {"total": "sum(twice)"}}},
    ]
    sample = processor(None, {"noted": "note <> ''", "small": "twice < 10"}, transformations=steps)
    good, bad = sample.run([{"qty": 1, "note": "a"}, {"qty": 2, "note": ""}, {"qty": 9, "note": "c"}])
    assert (rows(good), column(bad, "qty")) == ([{"total": 2}], [2, 9])


INVOICES = [
    {"id": 1, "lines": {"has_more": False, "data": [{"amount": 5}, {"amount": 7}]}},
    {"id": 2, "lines": {"has_more": False, "data": []}},
    {"id": 3},
]


@pytest.mark.parametrize("is_text", [False, True], ids=["struct", "JSON text"])
def test_explode_follows_a_path(engine, is_text):
    data = [
        {**row, "lines": json.dumps(row["lines"])} if is_text and "lines" in row else row for row in INVOICES
    ]
    data += [{"id": 4, "lines": "{broken"}] * is_text
    fields = {"id": "integer", "data": "struct<amount: integer>"}
    contract = contract_of(fields, transformations=[{"explode": {"field": "lines.data"}}])

    result = DataProcessor(contract, engine=engine).run(data)

    assert column(result.good, "data") == [{"amount": 5}, {"amount": 7}]
    assert (column(result.removed, "id"), column(result.bad, "id")) == ([2, 3], [4] * is_text)


@pytest.mark.parametrize(
    ("field", "said"),
    [
        ("lines", "Did you mean 'lines.data'"),
        ("lines.dat", "no member 'dat'. Did you mean 'data'"),
        ("line.data", "unknown column 'line'. Did you mean 'lines'"),
        ("lines.id", "Name their column with 'output'"),
    ],
)
def test_explode_says_what_is_wrong_with_a_path(field, said):
    with pytest.raises(ContractError, match=said):
        DataProcessor(contract_of(transformations=[{"explode": {"field": field}}])).run(INVOICES)


def test_a_filter_by_text_that_is_not_of_the_fields_type_gets_remedies_that_work():
    path = write("in.csv", "booked,n\n2024-03-04,1\nTotal,1\n")

    def run(sql, **options):
        steps, source = [{"filter": {"sql": sql}}], {"type": "landing", "path": str(path), "options": options}
        return DataProcessor(
            contract_of({"booked": "date"}, transformations=steps, source=source)
        ).run_source()

    with pytest.raises(ContractError, match=r"'Total' is not a value of type date.*skip_footer.*null_values"):
        run("booked <> 'Total'")
    for result in (run("true", skip_footer=1), run("booked IS NOT NULL", null_values=["Total"])):
        assert (len(result.good), len(result.bad)) == (1, 0)
