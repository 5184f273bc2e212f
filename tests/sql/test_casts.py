"""Text becomes a value by one grammar, and typed input fits a field only if that changes nothing."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sql import plain_grammar
from sql.harness import batches, plain
from sql.plain_grammar import MISMATCH
from support import contract_of, rows

from lakelogic_dagster import DataProcessor

DAY = datetime.date(2024, 3, 4)
MIDNIGHT = datetime.datetime(2024, 3, 4)
MORNING = datetime.datetime(2024, 3, 4, 10, 30)
MISSING = dict.fromkeys(
    ["", "  ", "NA", "N/A", "null", "NULL", "NaN", "\\N", " NA ", "n/a", "Null", "nan", "nA"]
)


def each(value, *written):
    return dict.fromkeys(written, value)


TEXTS = {
    "integer": {
        **each(42, "42", "+42", "042", "42.0", " 42\t"),
        **{"-9223372036854775808": -(2**63), "9007199254740993.0": 2**53 + 1},
        **each(MISMATCH, "42.7", "0x1F", "1_000", "9223372036854775808", "1e3", "4 2", "٤٢", "-", "None"),
    },
    "smallint": {"-32768": -32768, "32768": MISMATCH},
    "double": {
        **{"1.5": 1.5, ".5": 0.5, "1e3": 1000.0, "-1.E-2": -0.01},
        **each(MISMATCH, "1.5f", "inf", "Infinity", "-nan", "$5", "12%", "1e999", "1,5", ".", "0x1p3"),
    },
    "decimal(10,2)": {
        **each(Decimal("1.50"), "1.5", "1.500", "+01.5", "15E-1", ".015e+02", "150.e-2", "1.5e0"),
        **{"-99999999.99": Decimal("-99999999.99"), ".05": Decimal("0.05")},
        **each(
            MISMATCH, "1.005", "100000000", ".", "1.5.0", "1e8", "1E-3", "e1", ".e1", "1e", "1e100", "1e1.0"
        ),
        **{"-9.999999999E7": Decimal("-99999999.99"), "1e2": Decimal("100.00"), "0e-99": Decimal("0.00")},
    },
    "boolean": {
        **each(True, "true", "T", "Yes", "y", "1", " tRuE "),
        **each(False, "FALSE", "f", "no", "N", "0"),
        **each(MISMATCH, "2", "maybe", "on", "1.0"),
    },
    "date": {
        **each(DAY, "2024-03-04", "2024-3-4", "20240304", "2024-03-04 00:00:00", "2024-03-04T00:00:00Z"),
        **each(
            MISMATCH, "2024-02-30", "24-03-04", "2024-03-04 00:00:01", "0000-01-01", "+2024-03-04", "2024-03"
        ),
    },
    "timestamp": {
        **each(
            MORNING, "2024-03-04T10:30", "2024-03-04 10:30:00", "2024-03-04T10:30:00.000Z", "20240304T103000"
        ),
        **each(MORNING, "2024-03-04T12:30:00+02:00", "2024-03-04 05:00-0530"),
        **{"2024-03-04": MIDNIGHT, "2024-03-04 10:30:00.1234567": MORNING.replace(microsecond=123456)},
        **each(
            MISMATCH,
            "2024-03-04 25:00",
            "2024-03-04 10:30 or so",
            "2024-03-04 23:59:60",
            "9999-12-31 23:00-05",
        ),
    },
    "array<integer>": {
        **{"[1, 2]": [1, 2], "[]": [], '["3", null, 4.0]': [3, None, 4]},
        **each(MISMATCH, "[1.5]", "1", "[1,", '{"a":1}', "[[1]]"),
    },
    "array<struct<at: timestamp, days: array<date>>>": {
        '[{"at": "2024-03-04 11:30+01", "days": ["2024-3-4", null]}, null]': [
            {"at": MORNING, "days": [DAY, None]},
            None,
        ],
        '[{"days": ["soon"]}]': MISMATCH,
    },
    "struct<n: integer, days: array<date>>": {
        '{"n": 1, "days": ["2024-03-04"]}': {"n": 1, "days": [DAY]},
        "{}": {"n": None, "days": None},
        **each(MISMATCH, '{"n": "x"}', '{"days": ["2024-02-30"]}', "[]"),
    },
}

_PLACE = pa.struct({"N": pa.float64(), "note": pa.string()})
# The declared type, the input's type, and each value with what becomes of it.
TYPED = [
    ("integer", pa.float64(), [(2.0, 2), (2.5, MISMATCH), (2.0**63, MISMATCH), (float("nan"), None)]),
    (
        "integer",
        pa.decimal128(22, 2),
        [(Decimal(2), 2), (Decimal("2.5"), MISMATCH), (Decimal(2**63), MISMATCH)],
    ),
    ("integer", pa.uint64(), [(7, 7), (2**63, MISMATCH)]),
    ("smallint", pa.int64(), [(-32768, -32768), (32768, MISMATCH)]),
    ("double", pa.int64(), [(2**53, 2.0**53), (2**53 + 1, MISMATCH), (2**63 - 1, MISMATCH)]),
    ("double", pa.float64(), [(0.1, 0.1), (float("inf"), MISMATCH), (float("nan"), None)]),
    ("double", pa.decimal128(5, 2), [(Decimal("19.99"), 19.99)]),
    (
        "decimal(4,2)",
        pa.float64(),
        [(19.99, Decimal("19.99")), (1.005, MISMATCH), (100.0, MISMATCH), (1e-7, MISMATCH)],
    ),
    ("decimal(4,2)", pa.decimal128(9, 3), [(Decimal("1.5"), Decimal("1.5")), (Decimal("1.005"), MISMATCH)]),
    ("decimal(4,2)", pa.int64(), [(99, Decimal(99)), (100, MISMATCH)]),
    ("boolean", pa.int64(), [(1, True), (0, False), (2, MISMATCH)]),
    ("date", pa.timestamp("us"), [(MIDNIGHT, DAY), (MORNING, MISMATCH)]),
    ("date", pa.int64(), [(20240304, DAY), (19786, MISMATCH)]),
    ("timestamp", pa.date32(), [(DAY, MIDNIGHT)]),
    ("timestamp", pa.timestamp("ms", "Asia/Tokyo"), [(MORNING.replace(tzinfo=datetime.UTC), MORNING)]),
    ("timestamp", pa.timestamp("ms"), [(2**63 - 1, MISMATCH), (-(2**63), MISMATCH), (MORNING, MORNING)]),
    ("string", pa.timestamp("s", "UTC"), [(2**62, MISMATCH), (0, "1970-01-01 00:00:00")]),
    ("string", pa.list_(pa.date32()), [([DAY, None], '["2024-03-04",null]'), ([DAY, 2**31 - 1], MISMATCH)]),
    (
        "string",
        pa.map_(pa.string(), pa.struct({"at": pa.timestamp("us")})),
        [([("a", {"at": None})], '{"a":{"at":null}}'), ([("a", {"at": 2**63 - 1})], MISMATCH)],
    ),
    ("string", pa.float64(), [(1.5, "1.5"), (1e21, "1e+21"), (1e-5, "1e-05")]),
    ("string", pa.string(), [(" NA ", " NA "), ("", "")]),
    ("string", pa.binary(), [("é".encode(), "é"), (b"\xff", MISMATCH)]),
    (
        "string",
        pa.list_(_PLACE),
        [([{"N": 1.5, "note": '"'}, None], '[{"N":1.5,"note":"\\""},null]'), ([], "[]")],
    ),
    ("binary", pa.binary(), [(b"\xff\0", b"\xff\0")]),
    (
        "array<integer>",
        pa.list_(pa.string()),
        [(["1", None, "NA"], [1, None, None]), (["x"], MISMATCH), ([], [])],
    ),
    (
        "array<array<integer>>",
        pa.list_(pa.list_(pa.float64())),
        [([[1.0], None], [[1], None]), ([[0.5]], MISMATCH)],
    ),
    ("array<timestamp>", pa.list_(pa.string()), [(["2024-03-04T11:30+01"], [MORNING]), (["soon"], MISMATCH)]),
    ("array<integer>", pa.int64(), [(1, MISMATCH)]),
    (
        "struct<n: integer>",
        _PLACE,
        [({"N": 1.0}, {"n": 1}), ({"N": 0.5}, MISMATCH)],
    ),
]


def fitted(engine, columns):
    """For each declared type and Arrow array, what becomes of its values. All go through one run."""
    length = max(len(values) for _, values in columns)
    padded = {
        f"f{n}": pa.concat_arrays([values, pa.nulls(length - len(values), values.type)])
        for n, (_, values) in enumerate(columns)
    }
    contract = contract_of({name: declared for name, (declared, _) in zip(padded, columns, strict=True)})
    good, bad = DataProcessor(contract, engine=engine).run(pa.table({"k": range(length), **padded}))
    found = sorted(rows(good) + rows(bad), key=lambda row: row["k"])

    def outcome(row, name, declared):
        mismatch = f"Type Mismatch: {name} cannot be cast to {declared}"
        failed = any(reason.startswith(mismatch) for reason in row.get("_lakelogic_errors", ()))
        return MISMATCH if failed and row[name] is None else plain(row[name])

    return [
        [outcome(row, name, declared) for row in found[: len(values)]]
        for name, (declared, values) in zip(padded, columns, strict=True)
    ]


def read_by(engine, texts):
    found = fitted(engine, [(declared, pa.array(listed, pa.string())) for declared, listed in texts.items()])
    return {
        (declared, text): value
        for declared, values in zip(texts, found, strict=True)
        for text, value in zip(texts[declared], values, strict=True)
    }


def test_text_follows_the_grammar(engine):
    expected = {
        (declared, text): value for declared in TEXTS for text, value in (TEXTS[declared] | MISSING).items()
    }

    assert read_by(engine, {declared: [*cases, *MISSING] for declared, cases in TEXTS.items()}) == expected


def test_typed_input_fits_only_unchanged(engine):
    columns = [(declared, pa.array([value for value, _ in cases], given)) for declared, given, cases in TYPED]

    assert fitted(engine, columns) == [[expected for _, expected in cases] for _, _, cases in TYPED]


def test_a_float_fits_a_decimal_by_its_shortest_digits(engine):
    @batches(quick=1, long=5 if engine == "spark" else 40)
    @given(st.randoms(use_true_random=True))
    def check(random):
        mantissas = (random.randint(-(10**digits), 10**digits) for digits in random.choices(range(18), k=300))
        floats = [float(f"{mantissa}e{random.randint(-25, 22)}") for mantissa in mantissas]
        types = [
            "decimal(38,38)",
            "decimal(9,9)",
            "decimal(10,9)",
            "decimal(18,2)",
            "decimal(38,0)",
            "decimal(38,20)",
        ]

        found = fitted(engine, [(declared, pa.array(floats)) for declared in types])

        for declared, values in zip(types, found, strict=True):
            expected = {one: plain_grammar.read(f"{Decimal(repr(one)):f}", declared) for one in floats}
            assert dict(zip(floats, values, strict=True)) == expected, declared

    check()


_NUMBER = (
    ("", "", "+", "-"),
    (
        "",
        "0",
        "1",
        "007",
        "42",
        "32767",
        "32768",
        "99999999",
        "9223372036854775807",
        "9223372036854775808",
        "9" * 38,
    ),
    ("", "", ".", ".0", ".000", ".5", ".25", ".005", ".1234567890123456789", ".50"),
    ("", "", "", "", "e3", "E-2", "e+308", "e309", "e-400", "e", "f"),
)
_INSTANT = (
    ("2024", "2023", "1582", "0001", "9999", "0000", "24"),
    ("-01-01", "-12-31", "-02-29", "-2-3", "-10-10", "0229", "1231", "-13-01", "-04-31"),
    ("", "T", "T", " ", " ", "t"),
    ("", "00:00", "00:00:00", "0:00", "23:59:59", "9:05:07", "24:00", "12:60", "103000", "000000"),
    ("", "", "", ".0", ".5", ",25", ".000000", ".9999999"),
    ("", "", "", "Z", " UTC", "+00:00", "-00", "+05:30", "-0800", " +14", "+24:00"),
)
_WORD = (("true", "FALSE", "t", "F", "Yes", "nO", "y", "N", "1", "0", "NA", "null", "NaN", "inf", "\\N"),)
_SPELLINGS = {
    **dict.fromkeys(
        ("integer", "smallint", "double", "decimal(10,2)", "decimal(38,0)", "decimal(3,3)"), _NUMBER
    ),
    **dict.fromkeys(("date", "timestamp"), _INSTANT),
    "boolean": _WORD,
}


def _nearly_right(random, parts):
    text = "".join(map(random.choice, parts if random.random() < 0.95 else _WORD))
    while random.random() < 0.3:
        at = random.choice([0, len(text), random.randint(0, len(text))])
        text = (
            text[:at] + random.choice([*"019 \t\n\u00a0+-.,:_Tx٣\0", ""]) + text[at + random.randint(0, 1) :]
        )
    return text


@pytest.mark.slow
def test_random_text_is_read_as_plain_python_reads_it(engine):
    @batches(quick=2, long=10 if engine == "spark" else 40)
    @given(st.randoms(use_true_random=True), st.lists(st.text(max_size=6), max_size=20))
    def check(random, noise):
        texts = {
            declared: [*noise, *(_nearly_right(random, parts) for _ in range(500))]
            for declared, parts in _SPELLINGS.items()
        }

        found = read_by(engine, texts)

        expected = {key: plain_grammar.read(key[1], key[0]) for key in found}
        assert {key: (found[key], expected[key]) for key in found if found[key] != expected[key]} == {}

    check()


@pytest.mark.parametrize("declared", [name for name in TEXTS if "<" not in name])
def test_the_plain_reading_follows_the_grammar_too(declared):
    assert {text: plain_grammar.read(text, declared) for text in TEXTS[declared]} == TEXTS[declared]
