"""Each test of a dbt package, imported, passes one small table and fails another."""

import pytest
import yaml
from support import write

from lakelogic_dagster import DataProcessor

COLUMNS = {"g": "text", "s": "text", "a": None, "b": "int", "t": "timestamp"}
ROWS = [
    {"g": "x", "s": "ab", "a": "9", "b": 1, "t": "2999-01-01"},
    {"g": "x", "s": "cd", "a": "10", "b": 2, "t": "2999-01-02"},
    {"g": "y", "s": None, "a": "11", "b": 3, "t": "2999-01-03"},
]
# The column, the test, and the change to the last row that makes it fail.
CASES = """
dbt_utils:
  - [null, expression_is_true: {expression: b < 4 AND s <> 'no'}, {b: 4}]
  - [b, expression_is_true: {arguments: {expression: "< 4"}, config: {where: g = 'y'}}, {b: 4}]
  - [b, expression_is_true: {expression: "= 1", config: {error_if: ">2", warn_if: ">2"}}, null]
  - [a, accepted_range: {min_value: 8, max_value: 12, inclusive: false}, {a: "12"}]
  - [t, accepted_range: {min_value: current_date}, {t: "2001-01-01"}]
  - [s, not_accepted_values: {values: [zz]}, {s: zz}]
  - [s, not_empty_string: {}, {s: " "}]
  - [b, not_null_proportion: {at_least: 0.9}, {b: null}]
  - [b, at_least_one: {group_by_columns: [g]}, {b: null}]
  - [g, not_constant: {}, {g: x}]
  - [null, unique_combination_of_columns: {combination_of_columns: [g, b]}, {g: x, b: 1}]
  - [null, recency: {field: t, datepart: month, interval: 1, group_by_columns: [g]}, {t: "2001-01-01"}]
  - [a, sequential_values: {}, {a: "12"}]
  - [t, sequential_values: {datepart: day, group_by_columns: [g]}, {g: x, t: "2999-01-04"}]
  - [null, mutually_exclusive_ranges: {lower_bound_column: b,
      upper_bound_column: (b + 1), gaps: not_allowed}, {b: 4}]
dbt_expectations:
  - [b, expect_column_values_to_not_be_null: {row_condition: g = 'y'}, {b: null}]
  - [s, expect_column_values_to_be_null: {row_condition: g = 'y'}, {s: ef}]
  - [s, expect_column_values_to_be_unique: {}, {s: ab}]
  - [b, expect_column_values_to_be_in_set: {value_set: [1, 2, 3], quote_values: false}, {b: 4}]
  - [s, expect_column_values_to_not_be_in_set: {value_set: [zz]}, {s: zz}]
  - [a, expect_column_values_to_be_between: {min_value: 9, max_value: 11}, {a: "100"}]
  - [t, expect_column_values_to_be_between: {min_value: "'2999-01-01'"}, {t: "2001-01-01"}]
  - [s, expect_column_value_lengths_to_equal: {value: 2}, {s: abc}]
  - [s, expect_column_values_to_match_regex: {regex: "^[A-D]+$", flags: i}, {s: ef}]
  - [s, expect_column_values_to_not_match_regex_list: {regex_list: [x, y], match_on: all}, {s: x}]
  - [s, expect_column_values_to_match_like_pattern_list: {like_pattern_list: [a%, c_]}, {s: cde}]
  - [a, expect_column_values_to_be_increasing: {sort_column: b}, {a: "10"}]
  - [a, expect_column_max_to_be_between: {min_value: 11, max_value: 11}, {a: "2"}]
  - [b, expect_column_mean_to_be_between: {max_value: 3, group_by: [g]}, {b: 4}]
  - [b, expect_column_quantile_values_to_be_between: {quantile: 0.5, min_value: 2}, {b: 0}]
  - [b, expect_column_proportion_of_unique_values_to_be_between: {min_value: 0.9}, {b: 1}]
  - [g, expect_column_distinct_count_to_be_greater_than: {value: 1}, {g: x}]
  - [g, expect_column_distinct_values_to_equal_set: {value_set: [x, y]}, {g: x}]
  - [null, expect_column_pair_values_A_to_be_greater_than_B: {column_A: a,
      column_B: b, or_equal: true}, {b: 12}]
  - [null, expect_compound_columns_to_be_unique: {column_list: [g, s]}, {g: x, s: ab}]
  - [null, expect_table_row_count_to_equal: {value: 2, row_condition: g = 'x'}, {g: x}]
  - [a, expect_column_values_to_be_of_type: {column_type: bigint}, {a: "1.5"}]
  - [null, expect_table_columns_to_match_set: {column_list: [g, s, a, b, t]}, {more: 1}]
"""


def model(tests, **keys):
    """`tests` are pairs of a column, or None, and a test."""
    columns = [
        {"name": name, "data_type": datatype, "tests": [test for on, test in tests if on == name]}
        for name, datatype in COLUMNS.items()
    ]
    return {
        "models": [{"name": "m", "columns": columns, "tests": [test for on, test in tests if not on], **keys}]
    }


def holds(rows):
    processor = DataProcessor("c.yaml")
    processor.run(rows)
    report = processor.last_report
    return not report["counts"]["quarantined"] and all(one["passed"] for one in report["dataset_rules"])


@pytest.mark.parametrize(
    ("column", "test", "change"),
    [
        pytest.param(
            column, {f"{package}.{name}": given}, change, id=name, marks=[pytest.mark.slow] * (at % 4 > 0)
        )
        for package, cases in yaml.safe_load(CASES).items()
        for at, (column, test, change) in enumerate(cases)
        for name, given in test.items()
    ],
)
def test_it_passes_and_fails_as_in_dbt(imported, column, test, change):
    assert "Not carried over" not in imported(model([(column, test)])).screen
    assert holds(ROWS)
    assert not holds([*ROWS[:-1], ROWS[-1] | change] if change else ROWS * 2)


@pytest.mark.parametrize(
    ("low", "high", "values"),
    [
        ("low", "high", ["8", "9", "10"]),
        ("start_date", "end_date", ["2024-01-08", "2024-01-09", "2024-01-10"]),
    ],
)
def test_columns_without_a_type_are_not_compared_as_text(imported, low, high, values):
    pair = {"column_A": high, "column_B": low}
    ranges = {"lower_bound_column": low, "upper_bound_column": high}
    tests = [
        {"dbt_expectations.expect_column_pair_values_A_to_be_greater_than_B": pair},
        {"dbt_utils.mutually_exclusive_ranges": ranges},
    ]
    columns = [
        {"name": low, "tests": ["dbt_expectations.expect_column_values_to_be_increasing"]},
        {"name": high},
    ]
    imported({"models": [{"name": "m", "columns": columns, "tests": tests}]})
    assert holds([{low: values[at], high: values[at + 1]} for at in (0, 1)])
    assert not holds([{low: values[2], high: values[1]}])


def test_a_relationship_with_conditions_on_both_sides(imported):
    given = {"to": "ref('p')", "field": "id", "from_condition": "g = 'x'", "to_condition": "active"}
    imported(model([("b", {"dbt_utils.relationships_where": given})]))
    parent = DataProcessor(write("p.yaml", {"version": "1.0.0", "dataset": "p"}))
    parent.run(
        [{"id": 1, "active": True}, {"id": 2, "active": True}, {"id": 3, "active": False}], materialize=True
    )

    assert holds(ROWS) and not holds([ROWS[-1] | {"g": "x"}])


def test_recency_and_elementary(imported):
    volume = {
        "time_bucket": {"period": "day", "count": 1},
        "anomaly_direction": "drop",
        "config": {"severity": "warn"},
    }
    tests = [
        {"dbt_utils.recency": {"field": "t", "datepart": "hour", "interval": 6}},
        {"elementary.volume_anomalies": volume},
        {"elementary.volume_anomalies": {"where_expression": "g = 'x'"}},
        "elementary.freshness_anomalies",
        {"elementary.dimension_anomalies": {"dimensions": ["g"]}},
        {"dbt_utils.accepted_range": {"column_name": "b", "min_value": "{{ var('least') }}"}},
        {"dbt_utils.expression_is_true": {"expression": "nvl3(b)"}},
    ]

    result = imported(
        model([(None, test) for test in tests], config={"elementary": {"timestamp_column": "t"}})
    )

    assert result.contract["service_levels"]["freshness"] == {"threshold": "6h", "field": "t"}
    assert [(one["anomaly"], one.get("severity")) for one in result.contract["quality"]["dataset_rules"]] == [
        ({"of": "good_rows", "direction": "down"}, "warning"),
        ({"of": {"sql": "SELECT count(*) FROM source WHERE g = 'x'"}}, None),
        (
            {"of": {"sql": "SELECT epoch(current_timestamp) - epoch(max(t)) FROM source"}, "direction": "up"},
            None,
        ),
    ]
    assert result.lists("time_bucket", "elementary.dimension_anomalies", "Jinja", "nvl3")
