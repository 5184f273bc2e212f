"""Where Spark's own function means something else, the value is still DuckDB's."""

import datetime
import decimal
import random
import struct

import pyarrow as pa
import pytest
from support import arrow, contract_of, reasons, rows, table

from lakelogic_dagster import ContractError, DataProcessor


@pytest.fixture(autouse=True)
def _as_if_large(spark, monkeypatch):
    """Spark compiles expressions for many rows. All other tests have few, and so are interpreted."""
    monkeypatch.setattr("lakelogic_dagster.engines.spark.reading.FEW_ROWS", 0)
    monkeypatch.setattr("lakelogic_dagster.engines.spark.engine._INTERPRETED_ROWS", 0)


def assert_same(data, expressions, rest="FROM source"):
    listed = ", ".join(f"{sql} AS e{position}" for position, sql in enumerate(expressions))
    contract = contract_of(sql=f"SELECT {listed} {rest}")
    expected, found = (
        arrow(DataProcessor(contract, engine).run(data).good) for engine in ("duckdb", "spark")
    )
    assert expected.num_rows == found.num_rows > 0
    differences = [
        (sql, row, left, right)
        for position, sql in enumerate(expressions)
        for row, (left, right) in enumerate(
            zip(*(map(repr, one[position].to_pylist()) for one in (expected, found)), strict=True)
        )
        if left != right
    ]
    assert not differences, "\n".join(map(str, differences[:40]))


def test_text():
    texts = [
        "",
        " a ",
        "abc",
        "bbab",
        "a\n",
        "a\r\nb",
        "Straße",
        "İΣΑΣ",
        "ᾀŉﬁ",
        "😀x😀",
        "e\u0301o",
        "a\\b",
        "{0 }'",
        '\x1f\x0b"',
        "a.b",
        "\0",
        None,
    ]
    assert_same(
        pa.table({"s": texts}),
        [
            *(
                f"{name}(s)"
                for name in (
                    "upper",
                    "lower",
                    "reverse",
                    "trim",
                    "length",
                    "strlen",
                    "md5",
                    "sha256",
                    "to_json",
                )
            ),
            *(
                f"regexp_matches(s, '{one}')"
                for one in (
                    "a$",
                    "(?m)a$",
                    "(?m)^b",
                    r"\bx\b",
                    r"^\B",
                    "(?i)σ",
                    "^.$",
                    r"\p{Greek}",
                    r"[^\W_]",
                )
            ),
            *(
                f"regexp_replace(s, '{one}', '[\\0$1]', '{flag}')"
                for one in ("b*", "", "a|😀")
                for flag in ("", "g")
            ),
            r"regexp_replace(s, '(a)(x)?', '\21\1')",
            "regexp_extract(s, '(a)|(b)', 2)",
            "s LIKE s",
            "'a\\b' LIKE s",
            "'axb' LIKE s",
            "s LIKE '_' || substring(s, 2, 1) || '%'",
            "s = '{0 }'''",
            "string_split(s, '.')",
            "strpos(s, '')",
            "strpos(s, 'x')",
            "replace(s, '', 'x')",
            "trim(s, '')",
            "ltrim(s, '😀a')",
            "substring(s, 2)",
            "substring(s, -2, 1)",
            "lpad(s, 3, 'é')",
        ],
    )


def test_floats():
    generator = random.Random(1)
    bits = [struct.unpack("d", generator.randbytes(8))[0] for _ in range(300)]
    spread = [generator.random() * 10 ** generator.randint(-7, 22) for _ in range(300)]
    edges = [
        0.0,
        -0.0,
        -0.3,
        0.5,
        -1.5,
        2.5,
        1.0,
        -1.0,
        0.49999999999999994,
        2e23,
        1e23,
        5e-324,
        1e16,
        1e15,
        1e-4,
        2.0**63,
        -(2.0**63),
        2.0**52 + 1,
        float("inf"),
        None,
    ]
    assert_same(
        pa.table({"x": edges + bits + spread}),
        [
            "CAST(x AS VARCHAR)",
            "floor(x)",
            "ceil(x)",
            "round(x)",
            "round(x, 2)",
            "CAST(x AS BIGINT)",
            "CAST(x AS DECIMAL(38, 10))",
            "x % 0.1",
            "1 / x",
            "power(1, x)",
            "isnan(x)",
            "sqrt(x)",
            "abs(x)",
        ],
    )


def test_integers_and_decimals():
    amounts = [decimal.Decimal(one) for one in ("0", "0.00000001", "-2.5", "9" * 30 + ".99999999", "1.005")]
    data = pa.table(
        {"n": [0, -1, -(2**63), 2**63 - 1, 7, None], "d": pa.array([*amounts, None], pa.decimal128(38, 8))}
    )
    assert_same(
        data,
        [
            "n + n",
            "n * n",
            "-n",
            "abs(n)",
            "n // -1",
            "n % -1",
            "-7 // n",
            "-7 % n",
            "d + d",
            "d * d",
            "d * 10",
            "d % 2",
            "1 % d",
            "abs(d)",
            "round(d, 2)",
            "CAST(d AS VARCHAR)",
            "CAST(d AS BIGINT)",
            "[1, NULL, 7][n]",
            "list_contains([7, NULL], n)",
            "array_length(CASE WHEN n > 0 THEN [n] END)",
        ],
    )


def test_times_that_the_sessions_zone_lacks():
    moments = [
        datetime.datetime(2024, 3, 10, 2, 30),
        datetime.datetime(1582, 10, 10, 0, 0, 0, 1),
        datetime.datetime(1, 1, 2),
        datetime.datetime(9999, 1, 31),
        None,
    ]
    assert_same(
        pa.table({"t": moments}),
        [
            f"CAST({sql} AS VARCHAR)"
            for sql in (
                "t",
                "date_trunc('hour', t)",
                "t + INTERVAL 1 MONTH",
                "CAST(CAST(t AS VARCHAR) AS TIMESTAMP)",
                "CAST(t AS DATE)",
            )
        ]
        + ["week(t)", "dayofyear(t)", "t = TIMESTAMP '2024-03-10 02:30:00'"],
    )


def test_json():
    documents = [
        *(
            '{"a": 1.50, "a": 2}',
            '{"a": {"b": [1e3, 1e21, 1e-7, 0.000001, -0.0, 1E400, "\\u00e9\\u001f\\/ x"]}}',
            '{"a": null}',
        ),
        *(
            '{"a": "{\\"b\\": 1}"}',
            '{"a": 123456789012345678901234567890}',
            '{"a": [true, null, {}, [],],}',
            '{"a": "\\ud83d\\ude00"}',
        ),
        *("[1, 2]", ' "s" ', "null", "12", "[]", '{"a":NaN}', '{"a":-0}', '{"a": "n1"}'),
        *(
            "{'a': 1}",
            "{1: 2}",
            "[,]",
            "[1,,]",
            "1,",
            "1 2",
            "1],[2",
            '{"a": 1} x',
            '"\\ud83d"',
            '"a\tb"',
            "01",
            "",
            " ",
            '{"a"}',
            None,
        ),
    ]
    assert_same(
        pa.table({"j": documents}),
        [
            "json_valid(j)",
            "json_extract(j, '$')",
            "json_extract(j, '$.a')",
            "j ->> '$.a'",
            "j ->> '$.a.b'",
            "j ->> '$[1]'",
            "json_array_length(j)",
            "CAST(j AS VARCHAR[])",
        ],
    )


GROUPS = pa.table(
    {
        "g": ["a", "a", "a", "a", None, None, "c"],
        "n": [3, None, 1, 3, 2, 5, None],
        "s": [None, "x", "y", "x", "z", None, None],
    }
)


def test_aggregates():
    assert_same(
        GROUPS,
        [
            "g",
            "count(DISTINCT n)",
            "sum(DISTINCT n)",
            "avg(n)",
            "median(n)",
            "round(var_pop(n), 9)",
            "count(*) FILTER (WHERE n > 1)",
            "bool_and(n > 1)",
            "first(s)",
            "last(s)",
            "any_value(s)",
            "first(s ORDER BY n DESC)",
            "last(s ORDER BY n NULLS FIRST)",
            "arg_max(s, n)",
            "list(n)",
            "list(DISTINCT n)",
            "list(s ORDER BY n DESC) FILTER (WHERE n > 2)",
            "string_agg(s, '-')",
            "string_agg(DISTINCT s, '-')",
        ],
        "FROM source GROUP BY g ORDER BY g",
    )


def test_windows():
    functions = [
        "row_number()",
        "rank()",
        "ntile(2)",
        "lag(n)",
        "lead(n, 1, n)",
        "first_value(s)",
        "first_value(s IGNORE NULLS)",
        "last_value(s)",
        "nth_value(s, 2)",
        "list(n)",
        "string_agg(s, '-')",
        "count(DISTINCT n)",
        "sum(n) FILTER (WHERE s = 'x')",
    ]
    windows = ["PARTITION BY g", "ORDER BY n DESC ROWS 1 PRECEDING"]
    assert_same(
        GROUPS,
        [f"{one} OVER ({window})" for one in functions for window in windows]
        + ["sum(n) OVER (ORDER BY n RANGE 1 PRECEDING)"],
    )


def test_subqueries():
    assert_same(
        GROUPS,
        [
            "n IN (SELECT n + 2 FROM source)",
            "n NOT IN (SELECT n FROM source WHERE n > 2)",
            "n IN (SELECT n FROM source WHERE n > 9)",
            "(SELECT max(n) FROM source)",
            "(SELECT count(*) FROM source AS other WHERE other.g = source.g)",
            "EXISTS (SELECT 1 FROM source AS other WHERE other.n > source.n + 1)",
            "(SELECT s FROM source AS other WHERE other.g = source.g ORDER BY n LIMIT 1)",
        ],
    )


@pytest.mark.parametrize("join", ["FULL JOIN", "ANTI JOIN"])
def test_joins(join):
    assert_same(GROUPS, ["a.n", "a.s"], f"FROM source AS a {join} source AS b ON a.n = b.n + 2 ORDER BY 1, 2")


def test_a_wide_contract():
    cells = {
        "integer": "7",
        "float": "1.5",
        "timestamp": "2024-03-04T05:06+01:00",
        "decimal(8,2)": "2",
        "date": "20240304",
    }
    fields = {f"f{position}": list(cells)[position % len(cells)] for position in range(30)}
    data = [{name: cells[datatype] for name, datatype in fields.items()}, dict.fromkeys(fields, "x")]
    expected, found = (DataProcessor(contract_of(fields), engine).run(data) for engine in ("duckdb", "spark"))
    assert rows(found.good) == rows(expected.good) != []
    assert reasons(found.bad) == reasons(expected.bad) != []


def test_what_spark_cannot_compute_is_refused_by_name():
    contract = contract_of(sql="SELECT sum(DISTINCT n) OVER () AS total FROM source")
    with pytest.raises(ContractError, match=r"spark.*sum\(DISTINCT"):
        DataProcessor(contract, "spark").run(GROUPS, materialize=True)
    assert table() == []
