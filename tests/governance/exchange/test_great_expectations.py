import pytest
from support import column, write

from lakelogic_dagster import DataProcessor, load_contract

DATA = "id,a,b,code,day\n1,1,1,x1,2024-01-31\n2,10,9,y2,2024-02-01\n3,,2,,\n4,3,,x1,2024-13-01\n5,,,zz,\n"


def expect(kind, column=None, **kwargs):
    return {"expectation_type": f"expect_{kind}", "kwargs": kwargs | ({"column": column} if column else {})}


def suite(*expectations, **keys):
    return {"expectation_suite_name": "shop.orders", "expectations": list(expectations), **keys}


def compared(name, operator, parameter):
    return {"type": "comparison", "column": {"name": name}, "operator": operator, "parameter": parameter}


PAIR = {"column_A": "a", "column_B": "b"}
# Each with the rows that break it, and whether it passes.
OF_ROWS = [
    (expect("column_values_to_not_be_null", "a", mostly=0.6), 2, True),
    (expect("column_values_to_be_null", "a"), 3, False),
    (expect("column_values_to_be_in_set", "a", value_set=[1, 3], mostly=0.7), 1, False),
    (expect("column_values_to_be_in_set", "a", value_set=[]), 3, False),
    (expect("column_values_to_be_in_set", "a", value_set=[1, 3, float("nan")]), 1, False),
    (expect("column_values_to_be_between", "a", min_value=2, max_value=float("inf")), 1, False),
    (expect("column_values_to_not_be_in_set", "code", value_set=["x1", "it's", None]), 2, False),
    (expect("column_values_to_be_between", "a", min_value=1, max_value=10, strict_min=True), 1, False),
    (expect("column_value_lengths_to_equal", "code", value=2), 0, True),
    (expect("column_values_to_match_regex", "code", regex=r"\d\Z"), 1, False),
    (expect("column_values_to_match_regex_list", "code", regex_list=["x", "2"], match_on="all"), 4, False),
    (
        expect("column_values_to_not_match_like_pattern_list", "code", like_pattern_list=["x_", "%2"]),
        3,
        False,
    ),
    (expect("column_values_to_match_strftime_format", "day", strftime_format="%Y-%m-%d"), 1, False),
    (expect("column_values_to_be_increasing", "a"), 1, False),
    (
        expect("column_values_to_be_decreasing", "id", row_condition="b > 1", condition_parser="pandas"),
        1,
        False,
    ),
    (expect("column_value_z_scores_to_be_less_than", "a", threshold=1, double_sided=True), 1, False),
    (expect("column_pair_values_a_to_be_greater_than_b", **PAIR), 3, False),
    (expect("column_pair_values_to_be_equal", **PAIR, ignore_row_if="either_value_is_missing"), 1, False),
    (expect("column_pair_values_to_be_in_set", **PAIR, value_pairs_set=[[1, 1], [None, 2]]), 2, False),
    (
        expect("multicolumn_sum_to_equal", column_list=["a", "b"], sum_total=2, ignore_row_if="never"),
        4,
        False,
    ),
    (expect("select_column_values_to_be_unique_within_record", column_list=["id", "a", "b"]), 2, False),
]
OF_ALL = [
    (expect("column_min_to_be_between", "a", min_value=1, strict_min=True), False),
    (expect("column_max_to_be_between", "a", min_value=10), True),
    (expect("column_mean_to_be_between", "b", min_value=4, max_value=4), True),
    (
        expect("column_proportion_of_unique_values_to_be_between", "code", min_value=0.75, max_value=0.75),
        True,
    ),
    (expect("column_distinct_values_to_contain_set", "code", value_set=["x1", "none"]), False),
    (expect("column_distinct_values_to_equal_set", "code", value_set=["x1", "y2", "zz"]), True),
    (expect("column_most_common_value_to_be_in_set", "code", value_set=["x1"]), True),
    (expect("column_most_common_value_to_be_in_set", "a", value_set=[1]), False),
    (expect("column_values_to_be_unique", "a"), True),
    (expect("column_values_to_be_unique", "code", mostly=0.6), False),
    (expect("compound_columns_to_be_unique", column_list=["code", "day"]), True),
    (expect("table_row_count_to_be_between", max_value=5, strict_max=True), False),
    (expect("table_row_count_to_equal", value=4, row_condition=compared("a", "!=", 1)), True),
    *(
        (
            expect(
                "column_quantile_values_to_be_between",
                "a",
                quantile_ranges={"quantiles": [0.875], "value_ranges": [[value, value]]},
                allow_relative_error=way,
            ),
            True,
        )
        for way, value in ((False, 10), ("lower", 3), ("midpoint", 6.5), ("linear", 8.25))
    ),
]


# Each dataset rule is a query of its own, which takes Spark seconds.
@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_each_kind_of_expectation_gives_that_tools_verdict(imported, engine):
    cases = [case[0] for case in (*OF_ROWS, *OF_ALL)]
    # In the shape of 1.x, whose warnings keep every row for the aggregates.
    listed = [
        {"type": one["expectation_type"], "kwargs": one["kwargs"], "severity": "warning"} for one in cases
    ]
    assert "Not carried" not in imported({"name": "orders", "expectations": listed}).screen
    processor = DataProcessor("c.yaml", engine)
    processor.run_source(write("data.csv", DATA))
    report = processor.last_report
    assert [(one["count"], one["passed"]) for one in report["row_rule_failures"]] == [
        case[1:] for case in OF_ROWS
    ]
    assert [one["passed"] for one in report["dataset_rules"]] == [passed for _, passed in OF_ALL]


@pytest.mark.parametrize(
    ("condition", "parser", "chosen"),
    [
        ('a != 1 & code == "x1" | `b` in [2]', "pandas", [3, 4]),
        ("~(a > 1) and b.notnull()", "pandas", [1, 3]),
        ('1 < a <= 3 or code.str.startswith("z")', "pandas", [4, 5]),
        ('col("a")>=3', "great_expectations__experimental__", [2, 4]),
        ('col("code").notNull()', "great_expectations", [1, 2, 4, 5]),
        ('a IS NULL AND code = "zz"', "Spark", [5]),
        ({"type": "pass_through", "pass_through_filter": "a == 10"}, None, [2]),
        (
            {"type": "or", "conditions": [compared("a", "NOT_IN", [1, 3, 10]), compared("b", ">", 5)]},
            None,
            [2, 3, 5],
        ),
    ],
)
def test_row_conditions(imported, condition, parser, chosen):
    imported(
        suite(expect("column_values_to_be_null", "id", row_condition=condition, condition_parser=parser))
    )
    assert column(DataProcessor("c.yaml").run_source(write("data.csv", DATA)).bad, "id") == chosen


def test_columns_without_a_type_are_still_compared_as_numbers(imported):
    pair = expect(
        "column_pair_values_a_to_be_greater_than_b", **PAIR, ignore_row_if="either_value_is_missing"
    )
    imported(suite(pair, expect("column_to_exist", "id")))
    assert column(DataProcessor("c.yaml").run_source(write("data.csv", DATA)).bad, "id") == ["1"]


def test_fields_come_from_the_suite_and_else_from_the_data(imported):
    given = suite(
        expect("table_columns_to_match_ordered_list", column_list=["id", "a", "b", "code", "day"]),
        expect("table_column_count_to_equal", value=5),
        expect(
            "column_values_to_be_in_type_list", "id", type_list=["INTEGER", "int64", "LongType", "DECIMAL"]
        ),
        expect("column_values_to_not_be_null", "id"),
        expect("column_values_to_be_between", "a", min_value=0),
    )
    result = imported(given)
    assert [field["type"] for field in result.fields.values()] == ["integer", "double", *["string"] * 3]
    assert result.fields["id"]["required"] and result.lists("the order of columns")
    assert len(DataProcessor("c.yaml").run_source(write("wider.csv", "id,more\n1,2\n")).bad) == 1
    result = imported(given, "--source", write("data.csv", DATA))
    assert [field["type"] for field in result.fields.values()] == [*["integer"] * 3, *["string"] * 2]
    assert len(DataProcessor("c.yaml").run_source().good) == 5


def test_the_facts_in_meta(imported):
    meta = {
        "contract_version": "2.1.0",
        "owner": "orders-team@example.com",
        "producer": "checkout",
        "consumers": ["finance", {"name": "forecast", "contact": "ml-team@example.com"}],
        "sla": {"freshness_hours": 24, "min_daily_row_count": 5000, "uptime": "99%"},
        "changelog": [{"version": "2.1.0", "date": "2024-08-01", "change": "Added a range"}, "1.0.0: First"],
    }
    result = imported(suite(meta=meta))
    contract = load_contract("c.yaml")
    assert (contract.name, contract.version, contract.info.owner) == ("shop_orders", "2.1.0", meta["owner"])
    assert contract.metadata == {"producer": "checkout"}
    assert [(one.name, one.owner) for one in contract.downstream] == [
        ("finance", None),
        ("forecast", "ml-team@example.com"),
    ]
    assert [(one.version, one.changes) for one in contract.changelog] == [
        ("2.1.0", ("Added a range",)),
        ("1.0.0", ("First",)),
    ]
    assert result.contract["service_levels"] == {"freshness": "24h", "row_count": {"min_rows": 5000}}
    assert result.lists("uptime")


@pytest.mark.parametrize(
    "meta",
    [
        {"sla_freshness_hours": 2, "min_rows_per_day": 1, "maxDailyRows": 9},
        {"freshness": "< 2h", "daily_row_count": [1, 9]},
        {"slo": {"max_latency_minutes": 5, "freshness": {"hours": 2}}, "expected_rows": {"min": 1, "max": 9}},
    ],
)
def test_facts_in_other_spellings(imported, meta):
    meta = meta | {"changelog": "v1.1.0 (2024-08-01) - More", "max_bad_rows": 3}
    meta["consumers"] = [{"name": "bi", "columns": ["a", "unchecked"]}]
    result = imported(suite(expect("column_to_exist", "a"), meta=meta))
    assert result.contract["service_levels"] == {
        "freshness": "2h",
        "row_count": {"min_rows": 1, "max_rows": 9},
    }
    assert result.contract["changelog"] == [{"version": "1.1.0", "date": "2024-08-01", "changes": "More"}]
    assert result.contract["downstream"][0]["columns_used"] == ["a", "unchecked"]
    assert "which no run checks: max_bad_rows." in result.screen


def test_nothing_is_dropped_quietly(imported, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    result = imported(
        suite(
            expect("column_kl_divergence_to_be_less_than", "a", threshold=0.1),
            expect("column_values_to_match_regex", "looks_ahead", regex="(?=a)"),
            expect("column_values_to_be_in_set", "from_environment", value_set=["${TOKEN}"]),
            expect("column_max_to_be_between", "later", max_value={"$PARAMETER": "of_yesterday"}),
            expect("column_max_to_be_between", "given", max_value={"$PARAMETER": "cap"}),
            expect("column_values_to_be_between", "unbounded"),
            expect("column_values_to_be_null", "a", new_argument=1),
            expect("column_values_to_be_null", "a", row_condition="a > @limit", condition_parser="pandas"),
            expect("column_values_to_be_in_type_list", "either", type_list=["int", "str"]),
            "nonsense",
            evaluation_parameters={"cap": 9},
            meta={"sla": {"freshness": "soon"}},
        )
    )
    assert result.lists("kl_divergence", "looks_ahead", "from_environment", "of_yesterday", "unbounded")
    assert result.lists("new_argument", "@limit", "either", "an expectation", "soon")
    assert result.contract["quality"] == {
        "dataset_rules": [{"name": "given_max", "sql": "SELECT max(given) <= 9 FROM source"}]
    }


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.json", '{"expectations": [', "not valid JSON"),
        ("a.yaml", "- a list", "is not a Great Expectations suite"),
        ("a.yaml", "version: 1.0.0\ndataset: ours", "is not a Great Expectations suite"),
        ("a.yaml", "kind: DataContract\napiVersion: v2.2.2", "ODCS 3"),
        ("a.yaml", "kind: DataContract\napiVersion: v3.1.0\nschema: []", "has no object"),
        ("a.yaml", "models: []", "has no model"),
    ],
)
def test_a_file_is_refused_with_its_reason(command, name, content, reason):
    done = command("import", write(name, content), "--output", "c.yaml")
    assert done.exit_code == 2 and reason in done.stderr
