"""Where contract SQL departs from DuckDB on purpose, and what it refuses."""

import datetime
import itertools
import math
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from sql.harness import ORDERS, computed, queried
from support import column, contract_of, write

from lakelogic_dagster import ContractError, DataProcessor

ROW = pa.table(
    {"k": [1], "big": [2**63 - 1], "zero": [0], "word": ["ORD-1\n"], "digits": ["٤٢"], "half": ["42.7"]}
)

CANNOT_BE_DONE = (
    *("k / zero", "k // zero", "k % zero", "1.5 % zero", "1e0 % zero", "big + k", "-big - 2", "big * big"),
    *("abs(-big - 1)", "(-big - 1) // -1", "-(-9223372036854775808)", "1e308 * big", "big * 1.5 * big * big"),
    *("sqrt(-k)", "ln(zero)", "log(1, k)", "power(zero, -1)", "power(-k, 0.5)", "exp(big)"),
    *("CAST(half AS BIGINT)", "CAST(big AS INTEGER)", "CAST(big AS DECIMAL(5,2))", "CAST(word AS DATE)"),
    *("word->>'a'", "json_array_length(word)", "strptime(word, '%Y')", "make_date(2023, 2, 28 + k)"),
    *("DATE '2024-01-01' + big", "now() + INTERVAL (big) DAY", "to_timestamp(big)", "[1][big]", "range(big)"),
    *("repeat(word, big)", "word::JSON", "word::UUID", "big::TINYINT", "(SELECT unnest([1, 2]))"),
)
DEFINED_HERE = {
    "zero <> 0 AND k % zero = 0": False,
    "coalesce(k / zero, -1)": -1,
    "half > 42": True,
    "half * 10": 427,
    "abs(" * 30 + "k" + ")" * 30: 1,
    "CAST('2024-03-04 12:00+02:00' || '' AS TIMESTAMP)": datetime.datetime(2024, 3, 4, 10),
    "regexp_matches(word, '^ORD-[0-9]$')": False,
    r"regexp_matches(digits, '\d')": False,
    r"regexp_matches('é' || k, '^\w')": False,
    "round(-441.465e0 * k, 2)": -441.47,
    "0.05 * 0.10 * k": Decimal("0.005"),
    "k * 3 / 10 <= 0.3": True,
    "CAST(-0e0 * k AS VARCHAR)": "0.0",
    "current_date = now()::DATE AND now() = current_timestamp": True,
    '`k` + "K"': 2,
}


def test_what_cannot_be_done_is_null_at_that_operation(engine):
    assert computed(engine, CANNOT_BE_DONE, ROW) == {sql: [None] for sql in CANNOT_BE_DONE}


@pytest.mark.parametrize("copies", [1, 3])
def test_meanings_that_are_our_own(engine, copies):
    found = computed(engine, list(DEFINED_HERE), pa.concat_tables([ROW] * copies))

    assert found == {sql: [value] * copies for sql, value in DEFINED_HERE.items()}


def test_nan_in_a_list_is_the_greatest_float(engine):
    data = pa.table({"k": [1, 2], "x": [[math.nan], [math.nan]], "y": [2.5, None]})

    found = computed(engine, ["greatest(x[1], y)", "least(x[1], y)", "x[1] > y"], data)

    assert list(found.values()) == [["NaN", "NaN"], [2.5, "NaN"], [True, None]]


def test_a_sum_of_floats_does_not_depend_on_their_order(engine):
    floats = [1e15, 0.1, -1e15, 0.2, 1e-9]
    orders = list(itertools.permutations(floats))
    data = pa.table({"g": [n for n in range(len(orders)) for _ in floats], "x": [*itertools.chain(*orders)]})

    totals = queried(engine, "SELECT DISTINCT sum(x) AS total, avg(x) AS mean FROM source GROUP BY g", data)

    assert len({sum(order) for order in orders}) > 1
    assert totals.to_pylist() == [{"total": math.fsum(floats), "mean": math.fsum(floats) / 5}]


def test_a_sum_of_long_decimals_is_exact_or_null(engine):
    most, long = Decimal("9" * 20 + "." + "9" * 18), Decimal("12345678901234.000000000000000001")
    values = [[most, most], [most, most, most.copy_negate()], [long, Decimal("-0.5"), None], [None]]
    groups = [n for n, listed in enumerate(values) for _ in listed]
    data = pa.table({"g": groups, "x": pa.array(itertools.chain(*values), pa.decimal128(38, 18))})

    totals = queried(engine, "SELECT sum(x) AS total FROM source GROUP BY g ORDER BY g", data)

    assert totals["total"].to_pylist() == [None, most, Decimal("12345678901233.500000000000000001"), None]


def test_source_order_settles_ties(engine):
    sql = """
        SELECT k, row_number() OVER (ORDER BY n > 0 DESC) AS place,
            first(k) OVER (PARTITION BY shop) AS earliest
        FROM source WHERE n IS NOT NULL ORDER BY n > 0 DESC LIMIT 4
    """

    assert queried(engine, sql).to_pydict() == {
        "k": [1, 2, 5, 6],
        "place": [1, 2, 3, 4],
        "earliest": [1, 2, 2, 1],
    }


def test_text_in_sql_stays_text(engine):
    texts = ["'); DROP TABLE rows; --", "{rows} {0} $x %s", "\\' \"`", "a\nb /* c"]
    quoted = ["'" + text.replace("'", "''") + "' || k" for text in texts]

    assert list(computed(engine, quoted, ROW).values()) == [[f"{text}1"] for text in texts]


@pytest.mark.parametrize(
    ("rule", "runner"),
    [("replace(name, 'a', 'b') <> ''", "polars"), ("md5(name) <> ''", "polars and duckdb")],
)
def test_the_trace_says_when_polars_borrows_an_operation(rule, runner):
    result = DataProcessor(contract_of(rules={"r": rule}), engine="polars").run(ORDERS)

    assert f"on {runner}" in [step.detail for step in result.trace]


def test_each_row_of_an_unnest_has_its_own_quarantine_entry(processor):
    sql = "SELECT k, unnest(sizes) AS size FROM source"

    _, bad = processor(rules={"small": "size IS DISTINCT FROM 7"}, sql=sql).run(ORDERS)

    assert column(bad, "_lakelogic_row") == [6, 6]
    assert len(set(column(bad, "_lakelogic_row_id"))) == 2


def test_a_borrowed_operation_stays_with_its_row():
    data = pa.table({"k": range(100_000), "word": [f"w{n}" for n in range(100_000)]})

    found = queried("polars", "SELECT word, upper(word) AS loud FROM source", data).to_pydict()

    assert found["loud"] == [word.upper() for word in found["word"]]


OUTSIDE = (
    *("SELECT * FROM 'secret.csv'", 'SELECT * FROM "secret.csv"', "SELECT * FROM read_csv('secret.csv')"),
    *("SELECT * FROM source, glob('*')", "SELECT (SELECT content FROM read_text('secret.csv')) FROM source"),
    *("SELECT * FROM source JOIN LATERAL read_blob('secret.csv') ON true", "SELECT * FROM csv.`secret.csv`"),
    *("SELECT * FROM query('SELECT 1')", "SELECT * FROM information_schema.tables", "FROM duckdb_settings()"),
    *(
        "SELECT * FROM main.source",
        "SELECT * FROM sqlite_master",
        "SELECT * FROM rows",
        "SELECT * FROM (DESCRIBE source)",
    ),
    *(
        "SELECT getenv('HOME')",
        "SELECT current_setting('threads')",
        "SELECT version()",
        "SELECT current_user",
    ),
    *("SELECT reflect('java.lang.Math', 'abs', -1)", "SELECT java_method('java.lang.Math', 'abs', -1)"),
    *("SELECT input_file_name() FROM source", "SELECT typeof(k) FROM source", "SELECT $1", "SELECT random()"),
    *("COPY source TO 'out.csv'", "SELECT 1; COPY source TO 'out.csv'", "SELECT * INTO copied FROM source"),
    *(
        "WITH gone AS (DELETE FROM source RETURNING *) SELECT * FROM gone",
        "CREATE TABLE copied AS FROM source",
    ),
    *(
        "ATTACH 'out.db'",
        "EXPORT DATABASE 'out'",
        "SET threads = 1",
        "PRAGMA version",
        "SHOW TABLES",
        "LOAD json",
    ),
)


@pytest.mark.parametrize("sql", OUTSIDE)
def test_sql_reaches_nothing_but_its_batch(sql, caplog):
    write("secret.csv", "k\n1\n")
    places = (
        {"sql": sql},
        {"rules": {"r": f"EXISTS ({sql})"}},
        {"quality": {"dataset_rules": [{"name": "d", "sql": sql}]}},
    )

    for place in places:
        with pytest.raises(ContractError):
            DataProcessor(contract_of(**place), engine="duckdb").run(ORDERS)

    assert [path.name for path in Path().iterdir()] == ["secret.csv"]
    assert not caplog.records


REFUSED = {
    "SELECT levenshtein(name, 'a') FROM source": "lacks it on Polars, DuckDB, Spark and pandas",
    "SELECT age(d) FROM source": "unknown function 'age'. It is not in the table",
    "SELECT lenght(name) FROM source": "Did you mean 'length'",
    "SELECT nmae FROM source": "Did you mean 'name'",
    "SELECT lower(name, 1) FROM source": "It is written lower(text)",
    "SELECT d + tags FROM source": "cannot add values of type date and array<string>",
    "SELECT d > 'soon' FROM source": "'soon' is not a value of type date. Write one as in '2024-03-04'",
    "SELECT ts - d FROM source": "an interval can only be",
    "SELECT ts AT TIME ZONE 'Europe/Olso' FROM source": "Did you mean 'Europe/Oslo'",
    "SELECT (SELECT max(ts AT TIME ZONE 'Asia/Tokyo') FROM source) AT TIME ZONE 'Asia/Tokyo'": "cannot tell",
    "SELECT ts AT TIME ZONE 'CEST' FROM source": "Use an IANA name",
    "SELECT ts AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo' FROM source": "can mean either way",
    "SELECT timezone('New York', ts) FROM source": "Did you mean 'America/New_York'",
    "SELECT to_utc_timestamp(ts, '+02:00') FROM source": "Use an IANA name",
    "SELECT a.k FROM source a ASOF JOIN source b ON a.n = b.n": "exactly one of >=",
    "SELECT a.k FROM source a ASOF JOIN source b ON a.d >= b.d AND a.k <> b.k": "Put any other condition",
    "SELECT mode(n) OVER (ORDER BY k) FROM source": "may have a PARTITION BY",
    "SELECT regexp_matches(name, 'a(?=b)') FROM source": "look-around",
    r"SELECT regexp_matches(name, '(a)\1') FROM source": "back-reference",
    "SELECT regexp_matches(name, shop) FROM source": "must be a constant",
    "SELECT name LIKE ANY (tags) FROM source": "patterns that are written out",
    "SELECT doc->>'$..a' FROM source": "not a JSON path",
    "SELECT name, count(*) FROM source GROUP BY shop": "'name' must be in GROUP BY",
    "SELECT (SELECT 1 FROM source b WHERE b.n = a.n) FROM source a GROUP BY shop": "'n' must be in GROUP BY",
    "SELECT k FROM source WHERE sum(qty) > 0": "Use HAVING or QUALIFY",
    "SELECT sum(sum(qty)) FROM source": "cannot hold another aggregate",
    "SELECT rank() FROM source": "needs OVER",
    "SELECT sum(k) OVER (ROWS BETWEEN 1 FOLLOWING AND 1 PRECEDING) FROM source": "ends before it starts",
    "SELECT list(k) OVER (ORDER BY n RANGE 1 PRECEDING) FROM source": "a frame of ROWS",
    "SELECT k FROM source a, source b": "could be more than one column",
    "SELECT k FROM source UNION SELECT k, n FROM source": "1 and 2 columns",
    "SELECT k FROM source WHERE k IN (SELECT k, n FROM source)": "has 2 columns, and needs 1",
    "SELECT k FROM source WHERE unnest(sizes) > 1": "goes in a select list",
    "SELECT sum(unnest(sizes)) FROM source": "goes in a select list",
    "SELECT list_transform(sizes, x -> list_filter(sizes, y -> y < x)) FROM source": "'x' cannot be used",
    "SELECT (SELECT sum(a.qty)) FROM source a": "only columns of the query around it",
    "SELECT k FROM source USING SAMPLE 2": "not supported",
    "SELECT k FROM source ORDER BY n FETCH FIRST 2 ROWS WITH TIES": "not supported",
    "SELECT * FROM (SELECT k FROM source) TABLESAMPLE (50 PERCENT)": "not supported",
    "WITH RECURSIVE r AS (SELECT 1) SELECT * FROM r": "RECURSIVE",
    "SELECT " + "CASE WHEN true THEN " * 99 + "1" + " END" * 99: "levels deep",
    "SELECT 1" + " + 1" * 150: "levels deep",
    "SELECT " + "(" * 5000 + "1" + ")" * 5000: "levels deep",
}


@pytest.mark.parametrize("sql", REFUSED, ids=lambda sql: sql[:60])
def test_a_refusal_says_what_is_wrong(sql):
    with pytest.raises(ContractError) as raised:
        queried("polars", sql)

    assert REFUSED[sql] in str(raised.value)
