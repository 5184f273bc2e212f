"""Random expressions that are well typed, and rows of edge values to compute them on."""

import datetime
import re
from decimal import Decimal

import pyarrow as pa

_DAYS = (
    "0001-01-01",
    "1582-10-10",
    "1900-02-28",
    "1969-12-31",
    "1970-01-01",
    "2020-12-31",
    "2024-02-29",
    "2024-03-31",
    "2024-10-27",
    "9999-12-31",
)
_TIMES = ("00:00:00", "02:30:00", "12:00:00.5", "23:59:59.999999")
_TEXTS = (
    *(
        "",
        " ",
        "a",
        "ab",
        "abc abc",
        "A_b%",
        " pad\u00a0",
        "a,b,,c",
        "line\n",
        "a\r\nb",
        "tab\t",
        "it's",
        'q"\\',
    ),
    *("Straße", "İΣς", "é😀x", "\uff21\uffee", "nul\0l", "\x1f", "$1.*[", "NA", "true", "N"),
    *("42", " -7 ", "+007", "42.0", "2.5", "1e3", "0x1F", "9223372036854775808", "١٢"),
    *("2024-02-29", "2024-2-30", "20240304", "2024-03-10T02:30:00-05:00", "04/03/2024"),
)
_DOCUMENTS = (
    *(
        '{"a":1,"b":[1,"x",null,{"c":2.50}]}',
        '{"a":"x\\n\\u00e9","a":2}',
        '{"a":null}',
        '{ "a" : { "b" : [ ] } }',
    ),
    *("[1,2,3]", '["a",true]', "[]", "{}", '"text"', "12", "null", "", "{'a':1}", '{"a":1', '{"a":1} x'),
)
_FLOATS = (0.0, -0.0, 0.5, -0.5, 1.5, 2.5, 0.1, 0.3, 19.99, -441.465, 1e-5, 1e-7, 5e-324, 1e15, 1e16, 1e21)

# For each column: its type and the values to draw from. Any may be NULL.
COLUMNS = {
    "int": (pa.int64(), (0, 1, -1, 2, 3, -7, 10, 255, 2**31, -(2**31), 2**53 + 1, 2**63 - 1, -(2**63))),
    "small": (pa.int16(), (0, 1, -1, 2, -2, 3, 5, 12, -13, 31, 400)),
    "float": (pa.float64(), (*_FLOATS, 0.49999999999999994, 2.0**63, -1.7e308, float("inf"), float("nan"))),
    "dec": (
        pa.decimal128(12, 2),
        [*map(Decimal, ("0", "0.05", "-0.5", "2.5", "-2.55", "19.99", "9999999999.99"))],
    ),
    "wide": (
        pa.decimal128(38, 10),
        [*map(Decimal, ("0", "1e-10", "-1.5", "12345678901234567.891", "-" + "9" * 28 + ".1234567891"))],
    ),
    "text": (pa.string(), _TEXTS),
    "json": (pa.string(), _DOCUMENTS),
    "bool": (pa.bool_(), (True, False)),
    "date": (pa.date32(), [*map(datetime.date.fromisoformat, _DAYS)]),
    "time": (
        pa.timestamp("us"),
        [datetime.datetime.fromisoformat(f"{d} {t}") for d in _DAYS for t in _TIMES],
    ),
    "ints": (pa.list_(pa.int64()), ([], [None], [1], [3, 1, 2], [0, None, -1], [2**63 - 1, 2])),
    "texts": (pa.list_(pa.string()), ([], [None], [""], ["a", "b"], ["42", None, "é"], ["2024-02-29", "x"])),
    "pair": (
        pa.struct({"n": pa.int64(), "s": pa.string()}),
        ({"n": 1, "s": "a"}, {"n": None, "s": '"'}, {"n": None, "s": None}),
    ),
}

_CONSTANTS = {
    "int": ("0", "1", "-1", "2", "10", "100", "9223372036854775807", "-9223372036854775808", "NULL::BIGINT"),
    "small": ("0", "1", "2", "3", "-1", "-2", "7"),
    "float": ("0e0", "1e-1", "2.5e0", "-1e3", "1e300", "NULL::DOUBLE"),
    "dec": ("0.0", "0.1", "1.21", "-2.50", "0.005", "NULL::DECIMAL(5,1)"),
    "wide": ("0.00000000001", "12345678901234567890.5"),
    "text": ("''", "'a'", "'b'", "' '", "'ab,c'", "'É'", "'%'", "'a\\b'", "'$1'", "NULL::VARCHAR"),
    "json": ("""'{"a":[1,2]}'""", "'[[]]'"),
    "bool": ("true", "false", "NULL::BOOLEAN"),
    "date": ("DATE '2024-01-31'", "DATE '1970-01-01'", "NULL::DATE"),
    "time": ("TIMESTAMP '2024-03-10 02:30:00'", "TIMESTAMP '1969-12-31 23:59:59.5'"),
    "ints": ("[1, 2]", "[NULL::BIGINT]"),
    "texts": ("['a', NULL]", "['']"),
    "pair": ("{'n': 1, 's': 'a'}",),
    "span": ("INTERVAL 1 DAY", "INTERVAL 1 MONTH", "INTERVAL '-90 minutes'", "INTERVAL '1 year 2 hours'"),
}

# In a form, <kind> is an expression of that kind, and «a¦b» is one of the choices.
_UNIT = "'«year¦quarter¦month¦week¦day¦hour¦minute¦second»'"
_PATTERN = (
    r"'«a¦^a¦c$¦^$¦.¦^.*$¦\d+¦\w+¦\s¦\bab¦[^a-c]¦(?i)STRA|σ¦(a)|(b)¦b*"
    r"¦[[:alpha:]]{2}¦\pL+¦(?s).+¦(?m)^b¦a+?¦\W¦[,_%]»'"
)
_COMPARE = "«=¦<>¦<¦<=¦>¦>=¦IS DISTINCT FROM¦IS NOT DISTINCT FROM»"
_PATH = "'«$¦$.a¦$.b¦$.b[1]¦$.b[3].c¦$[0]¦$.a.b»'"
_ZONE = "'«Europe/Oslo¦America/St_Johns¦Australia/Lord_Howe¦Asia/Tokyo»'"
_ORDERED = ("int", "float", "dec", "text", "bool", "date", "time")
_FORMS = {
    "int": (
        *(
            "<int> «+¦-¦*¦//¦%» <int>",
            "<int> «+¦*¦//¦%» <small>",
            "-<int>",
            "abs(<int>)",
            "pmod(<int>, <int>)",
        ),
        *("round(<int>, «-1¦-3¦0»)", "TRY_CAST(<«float¦dec¦wide¦text¦bool»> AS «BIGINT¦INTEGER¦SMALLINT»)"),
        *("<date> - <date>", f"«date_diff¦date_sub»({_UNIT}, <«date¦time»>, <«date¦time»>)"),
        *("«epoch_us¦epoch_ms¦unix_timestamp»(<«date¦time»>)", "<ints>[<small>]", "(<pair>).n", "<small>"),
        *("map(<texts>, <ints>)[<text>]", "TRY_CAST(<json> AS MAP(VARCHAR, BIGINT))['a']"),
    ),
    "small": (
        *("«length¦strlen»(<text>)", "strpos(<text>, <text>)", "sign(<«int¦float¦dec»>)", "<int> % 5"),
        "«year¦quarter¦month¦week¦day¦dayofweek¦dayofyear¦isoyear¦hour¦minute¦second»(<«date¦time»>)",
        *("«len¦list_count»(<«ints¦texts»>)", "json_array_length(<json>)", "«hour¦minute»(<span>)"),
    ),
    "float": (
        *(
            "<float> «+¦-¦*¦/¦%» <«float¦int¦dec»>",
            "<«int¦dec¦wide»> / <«int¦small¦dec»>",
            "-<float>",
            "replace(<text>, '§', '') * 2",
        ),
        *("«abs¦floor¦ceil¦trunc¦round¦sqrt¦round_even¦degrees»(<float>)", "round(<float>, «1¦2¦-1¦15»)"),
        *("trunc(<float>, 2)", "TRY_CAST(<«int¦dec¦wide¦text¦bool»> AS DOUBLE)", "epoch(<«time¦span»>)"),
    ),
    "dec": (
        *("<dec> «+¦-¦*¦%» <«dec¦int¦small»>", "-<dec>", "«abs¦floor¦ceil¦trunc¦round»(<dec>)"),
        *("round(<«dec¦wide»>, «1¦-1¦3»)", "trunc(<dec>, 1)", "round_even(<«dec¦wide»>, «1¦0¦-1»)"),
        "TRY_CAST(<«int¦float¦dec¦wide¦text¦bool»> AS DECIMAL(«10,2¦4,4¦18,0¦20,5»))",
    ),
    "wide": (
        *("<wide> «+¦-¦*¦%» <«wide¦dec¦int»>", "«abs¦floor¦ceil»(<wide>)"),
        "TRY_CAST(<«int¦float¦dec¦wide¦text»> AS DECIMAL(38,«0¦10¦37¦38»))",
    ),
    "text": (
        *("<text> || <text>", "concat(<text>, <«int¦text»>)", "concat_ws('-', <text>, <text>)"),
        *("«lower¦upper¦trim¦ltrim¦rtrim¦md5¦sha256¦reverse»(<text>)", "«trim¦ltrim¦rtrim»(<text>, <text>)"),
        *(
            "substr(<text>, <«small¦int»>)",
            "substr(<text>, <small>, <«small¦int»>)",
            "<text>[<small>:<small>]",
        ),
        *(
            "«left¦right»(<text>, <«small¦int»>)",
            "«lpad¦rpad»(<text>, «0¦3¦8», '«*¦é0»')",
            "repeat(<text>, <int> % 3)",
        ),
        *(
            "replace(<text>, <text>, <text>)",
            "replace(<text>, '«a¦¦ab¦.»', '«¦$0¦\\»')",
            "translate(<text>, 'aé,', 'é_')",
        ),
        *("split_part(<text>, '«,¦ ¦.¦ab»', <small>)", f"regexp_extract(<text>, {_PATTERN})"),
        *(
            rf"regexp_replace(<text>, {_PATTERN}, '«¦#¦[\0]¦$1¦\\»'«¦, 'g'»)",
            "<texts>[<small>]",
            "(<pair>).s",
        ),
        "TRY_CAST(<«int¦float¦dec¦wide¦bool¦date¦time¦ints¦texts¦pair»> AS VARCHAR)",
        *("strftime(<«date¦time»>, '«%Y-%m-%d¦%H:%M:%S.%f¦%a %-d %B %y¦%G %V %j %I%p»')", "dayname(<date>)"),
        *("array_to_string(<«ints¦texts»>, '|')", f"json_extract_string(<json>, {_PATH})"),
    ),
    "json": (
        *(f"json_extract(<json>, {_PATH})", "to_json(<«text¦texts¦ints¦pair¦bool»>)"),
        "to_json(TRY_CAST(<«json¦pair»> AS MAP(VARCHAR, VARCHAR)))",
        *("json_object('a', <«int¦text¦time»>, 'b', <texts>)", "json_array(<«text¦date»>, <int>)"),
    ),
    "bool": (
        *(f"<{kind}> {_COMPARE} <{kind}>" for kind in (*_ORDERED, "span")),
        f"«<int>¦<float>¦<dec>¦<wide>¦replace(<text>, '§', '')» {_COMPARE} <«int¦float¦dec¦wide»> + 0",
        *(f"<date> {_COMPARE} <time>", "<ints> = <ints>", "<pair> IS DISTINCT FROM <pair>"),
        *(f"<{kind}> «¦NOT »IN (<{kind}>, <{kind}>, <{kind}>)" for kind in _ORDERED),
        *(
            "<int> IN (0, 1, 2, 3, 10«¦, NULL»)",
            "<dec> IN (0.05, 2.5)",
            "<text> IN ('a', '', 'ab', 'N', ' ')",
        ),
        *("<bool> «AND¦OR» <bool>", "<bool> «AND¦OR» <bool>", "NOT <bool>", "<bool> IS «TRUE¦NOT FALSE»"),
        *("<«int¦float¦text¦time¦ints¦pair¦span»> IS «¦NOT »NULL", "<float> BETWEEN <int> AND <dec>"),
        *(
            "<text> «LIKE¦ILIKE¦NOT LIKE» <text>",
            "<text> «LIKE¦ILIKE» '«a%¦%b%¦_¦%\\¦__%¦line¦%SS%¦iσ_¦%.%»'",
        ),
        *(
            f"«regexp_matches¦regexp_full_match»(<text>, {_PATTERN})",
            "«contains¦starts_with¦ends_with»(<text>, <text>)",
        ),
        *(
            "«isnan¦isinf¦isfinite»(<float>)",
            "TRY_CAST(<«int¦float¦dec¦text»> AS BOOLEAN)",
            "json_valid(<json>)",
        ),
        *(
            "list_contains(<ints>, <int>)",
            "list_contains(<texts>, <text>)",
            "list_has_«any¦all»(<ints>, <ints>)",
        ),
        *("<int> «=¦<¦>=» «ANY¦ALL» (<ints>)", f"json_exists(<json>, {_PATH})"),
    ),
    "date": (
        *("<date> «+¦-» <«small¦int»>", "TRY_CAST(<«time¦text»> AS DATE)", "last_day(<«date¦time»>)"),
        *(
            "make_date(<small>, <small>, <small>)",
            "add_months(<date>, <«small¦int»>)",
            "to_date(<text>, 'dd/MM/yyyy')",
        ),
    ),
    "time": (
        *(
            "<«date¦time»> «+¦-» <span>",
            f"date_trunc({_UNIT}, <«date¦time»>)",
            "TRY_CAST(<«date¦text»> AS TIMESTAMP)",
        ),
        *("to_timestamp(<«int¦float¦text»>)", "epoch_ms(<int>)", "strptime(<text>, '«%Y-%m-%d¦%Y%m%d¦%y»')"),
        "time_bucket(INTERVAL «15 MINUTE¦2 WEEK¦5 MONTH», <time>)",
        *(f"<«date¦time»> AT TIME ZONE {_ZONE}", f"«from¦to»_utc_timestamp(<time>, {_ZONE})"),
    ),
    "span": (
        "<time> - <time>",
        "INTERVAL (<«small¦int»>) «DAY¦MONTH¦SECOND»",
        "<span> «+¦-» <span>",
        "<span> * <small>",
    ),
    "ints": (
        *(
            "[<int>, <int>]",
            "range(<int> % 4)",
            "<ints>[<small>:<small>]",
            "list_reverse(<ints>)",
            "<ints> || <ints>",
        ),
        *("list_transform(<ints>, x -> x «+¦*¦//» <int>)", "list_filter(<ints>, x -> x > <int>)"),
        *("list_transform(<texts>, x -> length(x))", "TRY_CAST(<«texts¦json»> AS BIGINT[])"),
    ),
    "texts": (
        *(
            "[<text>, <text>]",
            "string_split(<text>, '«,¦ ¦.¦ab»')",
            "list_append(<texts>, <text>)",
            "json_keys(<json>)",
        ),
        *(
            "list_transform(<texts>, x -> «lower(x)¦upper(x)¦x::DATE::TEXT¦x::DOUBLE::TEXT»)",
            "list_transform(<texts>, x -> «x || <text>¦left(<text>, length(x))¦dayname(x::DATE)»)",
        ),
        "TRY_CAST(<«ints¦json»> AS VARCHAR[])",
    ),
    "pair": ("{'n': <int>, 's': <text>}",),
}
_FOR_ANY_KIND = ("CASE WHEN <bool> THEN <same> «¦ELSE <same> »END", "coalesce(<same>, <same>)")
_FOR_ORDERED = ("«greatest¦least¦nullif»(<same>, <same>)",)
KINDS = [kind for kind in _FORMS if kind != "span"]


def chosen(random, form):
    return re.sub("«([^«»]*)»", lambda found: random.choice(found[1].split("¦")), form)


def expression(random, kind, depth):
    if depth == 0 or random.random() < 0.1:
        if kind in COLUMNS and random.random() < 0.75:
            return f"{kind}_{random.choice('ab')}"
        return f"({random.choice(_CONSTANTS[kind])})"
    general = _FOR_ANY_KIND + (_FOR_ORDERED if kind in _ORDERED else ())
    form = chosen(random, random.choice(general if random.random() < 0.15 else _FORMS[kind]))
    return f"({filled(random, form.replace('<same>', f'<{kind}>'), depth - 1)})"


def filled(random, form, depth):
    return re.sub("<([a-z]+)>", lambda found: expression(random, found[1], random.randint(0, depth)), form)


def edge_rows(random, count):
    """Two columns of each kind, named `_a` and `_b`, and `k`, which numbers the rows. A few have no type."""
    columns = {"k": pa.array(range(count), pa.int64())}
    for kind, (datatype, values) in COLUMNS.items():
        for side in "ab":
            drawn = [None if random.random() < 0.12 else random.choice(values) for _ in range(count)]
            columns[f"{kind}_{side}"] = (
                pa.array(drawn, datatype) if random.random() > 0.04 else pa.nulls(count)
            )
    return pa.table(columns)


_NUMBER, _SORTABLE = "<«int¦small¦float¦dec¦wide»>", "<«int¦float¦dec¦text¦bool¦date¦time»>"
_AGGREGATES = (
    *("count(*)", f"count(«¦DISTINCT »{_SORTABLE})", "count_if(<bool>)", "bool_«and¦or»(<bool>)"),
    *("«sum¦avg»(<«int¦small¦dec¦wide»>)", "«sum¦avg»(<small> / 7)", f"«min¦max»({_SORTABLE})"),
    *(
        "«first¦last¦any_value¦list»(<«int¦text¦date¦ints¦pair»>)",
        "string_agg(<text>, '|')",
        "median(<small>)",
        "corr(<«small¦float¦dec»>, <«small¦int»>)",
    ),
)
_ONLY_GROUPED = (
    f"arg_«min¦max»(<text>, {_SORTABLE})",
    f"quantile_disc({_NUMBER}, 0.3)",
    "sum(DISTINCT <int>)",
    f"mode({_SORTABLE})",
)
_ONLY_OVER = (
    *(
        "«row_number¦rank¦dense_rank¦percent_rank¦cume_dist»()",
        "ntile(3)",
        "«lag¦lead»(<text>, «0¦1¦2», <text>)",
    ),
    *("«first_value¦last_value¦lag¦lead»(<int> IGNORE NULLS)", "nth_value(<«dec¦texts»>, 2)"),
)
_FRAMES = (
    "«¦¦ROWS 2 PRECEDING¦ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING"
    "¦RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING»"
)
_OVER = f" OVER («¦PARTITION BY <bool> »ORDER BY {_SORTABLE}«¦ DESC¦ NULLS FIRST» {_FRAMES})"
_IN_RANGE = (
    "count(*) OVER (ORDER BY <«int¦date»>«¦ DESC» RANGE BETWEEN 3 PRECEDING AND 1 FOLLOWING)",
    "sum(<small>) OVER (ORDER BY <time> RANGE INTERVAL 2 DAY PRECEDING)",
)
_FILTER = "«¦¦ FILTER (WHERE <bool>)»"


def random_summary(random):
    """A query of several aggregates, by group or over windows."""
    if random.random() < 0.5:
        forms = [form + _FILTER for form in random.sample(_AGGREGATES + _ONLY_GROUPED, 8)]
        start, end = f"{_SORTABLE} AS key", " GROUP BY «1¦1¦ROLLUP (1)»"
    else:
        calls = [*(form + _FILTER for form in _AGGREGATES), *_ONLY_OVER]
        forms = [*(form + _OVER for form in random.sample(calls, 5)), random.choice(_IN_RANGE)]
        start, end = "k", ""
    listed = ", ".join(f"{form} AS e{n}" for n, form in enumerate(forms))
    return filled(random, chosen(random, f"SELECT {start}, {listed} FROM source{end}"), 1)


def random_as_of_join(random):
    kind = random.choice(["small", "float", "dec", "text", "date", "time"])
    keys = "«¦a.bool_a = b.bool_b AND ¦b.bool_a IS NOT DISTINCT FROM a.bool_b AND ¦b.k % 2 = 0 AND »"
    join = f"ASOF «¦LEFT ¦LEFT ¦RIGHT ¦FULL »JOIN source b ON {keys}a.{kind}_a «>=¦>¦<=¦<» b.{kind}_b"
    return chosen(random, f"SELECT a.k, a.pair_a, b.k AS other, b.ints_b FROM source a {join}")


# Types to declare for a column. The first holds all of its values, and the others make mismatches.
_DECLARED = {
    "int": ("integer", "int32", "smallint"),
    "float": ("double",),
    "dec": ("decimal(12,2)", "decimal(5,1)"),
    "text": ("string",),
    "date": ("date",),
    "time": ("timestamp",),
    "ints": ("array<integer>", "array<smallint>"),
}
_ANY_TYPE = ("integer", "double", "decimal(6,2)", "boolean", "date", "timestamp", "string", "array<string>")
_STEPS = (
    "SELECT *, <«int¦text¦dec¦date»> AS made FROM source WHERE <bool> IS NOT FALSE",
    "SELECT *, unnest(<«ints¦texts»>) AS made FROM source",
    "SELECT *, 1 AS made FROM source "
    f"QUALIFY row_number() OVER (PARTITION BY {_SORTABLE} ORDER BY <int>) <= 2",
    "SELECT *, <text> AS made FROM source UNION ALL SELECT *, <text> FROM source WHERE <bool>",
)


def random_contract(random):
    """What `contract_of` takes, for the columns of `edge_rows`."""
    fields = {
        f"{kind}_{random.choice('ab')}": random.choice(_DECLARED[kind]) + random.choice(["", "", "!"])
        for kind in random.sample(list(_DECLARED), 3)
    }
    rules = [
        {"name": f"rule_{n}", "sql": expression(random, "bool", 2), "severity": severity}
        for n, severity in enumerate(random.choices(["error", "warning", "warning"], k=4))
    ]
    measure = filled(random, chosen(random, "«count¦sum¦max»(<«small¦dec»>) > count_if(<bool>)"), 1)
    keys = {"quality": {"row_rules": rules, "dataset_rules": [{"name": "whole", "sql": measure}]}}
    if random.random() < 0.6:
        keys["sql"] = filled(random, chosen(random, random.choice(_STEPS)), 2)
        fields["made"] = random.choice(_ANY_TYPE)
    return {"fields": fields, **keys}
