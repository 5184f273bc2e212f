import time

import dagster as dg
import pytest
from support import contract_of, write
from support.orchestration import definitions, launch

from lakelogic_dagster import DataProcessor

PII = {"type": "string", "pii": True}


def landed(text, fields=None, rules=None, **keys):
    write("landing/a.csv", text)
    return contract_of(fields, rules, **{"source": {"path": "../landing/*.csv"}, **keys})


def specs(*contracts, **options):
    defs = definitions(*contracts, options=options)
    return {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}


def test_the_asset_page_has_a_sentence_the_rules_constraints_and_a_link():
    fields = {"id": "integer", "qty": {"type": "integer", "min": 1}}
    info = {"description": "Orders.", "owner": "Sales Ops"}
    spec = specs(landed("", fields, {"*odd*": "id % 2 = 1"}, info=info, primary_key=["id"]))["sample"]
    assert spec.description.splitlines() == [
        *("Orders.", "", "Rules:", ""),
        "- Required: id",
        '- qty_range: ` "qty" >= 1 `',
        r"- \*odd\*: ` id % 2 = 1 `",
    ]
    key, qty = (column.constraints for column in spec.metadata["dagster/column_schema"].columns)
    assert (key.nullable, key.unique, qty.nullable, qty.other) == (False, True, True, [">= 1"])
    assert spec.owners == ["team:sales_ops"]
    assert (
        spec.metadata["dagster/code_references"]
        .code_references[0]
        .file_path.endswith("contracts/sample.yaml")
    )


def test_the_sample_shows_harmless_fields_of_rows_that_the_command_line_loaded():
    defs = definitions(
        landed("id,mail\n-7,a@example.com\n", {"id": "integer", "mail": PII}, {"odd": "id > 0"})
    )
    DataProcessor("contracts/sample.yaml").run_source(materialize=True)
    shown = launch(defs).assets["sample_quarantine"]["sample"]
    assert "7" in shown and "undeclared: mail" in shown and "example" not in shown


def test_the_code_version_changes_with_what_the_contract_says():
    versions = [
        specs(landed("", rules={"rule": sql}))["sample"].code_version for sql in ("a > 0", "a > 0", "a > 1")
    ]
    assert versions[0] == versions[1] != versions[2]


def test_the_graph_runs_from_sources_to_dashboards():
    board = {
        "type": "dashboard",
        "name": "Board pack",
        "platform": "Power BI",
        "url": "https://bi.example.com/1",
    }
    model = {"type": "semantic_model", "name": "Sales", "owner": "bi@example.com", "consumers": [board]}
    database = {"type": "database", "path": "${SHOP_DATABASE}", "table_name": "customers"}
    write(
        "contracts/finance.yaml",
        {"consumes": "sample", "owner": "finance@example.com", "model": {"fields": ["id"]}},
    )
    found = specs(
        landed("", {"id": "integer"}, downstream=[model], links=[{"name": "fx", "path": "fx.parquet"}]),
        contract_of(
            dataset="customers", source=database, downstream=[{"type": "semantic_model", "name": "Sales"}]
        ),
    )
    deps = {name: {dep.asset_key.path[-1] for dep in spec.deps} for name, spec in found.items()}
    assert {name: above for name, above in deps.items() if above and "quarantine" not in name} == {
        "sample": {"sample_source", "sample_link_fx"},
        "customers": {"customers_source"},
        "consumers/sales": {"sample", "customers"},
        "consumers/board_pack": {"sales"},
        "consumers/finance": {"sample"},
    }
    assert [found[name].kinds for name in ("sources/sample_source", "consumers/board_pack")] == [
        {"csv"},
        {"powerbi"},
    ]
    assert found["sources/customers_source"].metadata["path"] == "${SHOP_DATABASE}"


@pytest.mark.parametrize(("severity", "shown"), [("error", "ERROR"), ("warning", "WARN")])
def test_a_consumer_is_a_check_on_its_producer(severity, shown):
    needs = {
        "consumes": "sample",
        "owner": "finance@example.com",
        "severity": severity,
        "model": {"fields": [{"name": "id", "min": 2}]},
    }
    write("contracts/finance.yaml", needs)
    run = launch(definitions(landed("id\n1\n2\n", {"id": "integer"})))
    check = run.checks["sample", "consumer_finance"]
    assert (check.passed, check.severity.value, run.result.success) == (False, shown, severity == "warning")
    assert "1 of 2 good rows" in check.description


def test_the_quarantine_says_how_many_why_and_since_when_also_after_an_idle_run():
    start = time.time()
    defs = definitions(landed("id\n-1\n-2\nx\n1,2\n5\n", {"id": "integer"}, {"positive": "id > 0"}))
    first = launch(defs).assets["sample_quarantine"]
    between = time.time()
    write("landing/b.csv", "id\n-3\n")
    assert "| positive | \\-3 | b.csv:1 |" in launch(defs).assets["sample_quarantine"]["sample"]
    idle = launch(defs).assets["sample_quarantine"]
    assert (idle["new_inputs"], idle["dagster/row_count"]) == (0, 5)
    assert "| positive | \\-3 | b.csv:1 |" in idle["sample"]
    assert idle["last_batch"].endswith("UTC: 1 source = 0 good + 1 quarantined.")
    assert start <= idle["active_since"] == first["active_since"] <= between
    assert [(one.data["reason"], one.data["rows"]) for one in idle["active_reasons"].records] == [
        ("positive", 3),
        ("Malformed record", 1),
        ("Type Mismatch: id cannot be cast to integer", 1),
    ]
    assert "cast to integer | x | a.csv:3 |" in first["sample"]


@pytest.mark.slow
@pytest.mark.parametrize("table_format", ["delta", "parquet"])
def test_rows_keep_their_age_when_a_run_reads_them_again(table_format):
    fields, how = {"id": "integer"}, {"strategy": "overwrite"}
    above = landed("id\n1\n-1\n", fields, dataset="above", materialization=how, lineage={"enabled": True})
    keys = {"source": {"path": "table:above"}, "quarantine": {"format": table_format}}
    defs = definitions(above, contract_of(fields, {"positive": "id > 0"}, **keys))

    def since(text):
        write("landing/a.csv", f"id\n{text}")
        return launch(defs).assets["sample_quarantine"].get("active_since")

    first = since("1\n-1\n")
    assert since("2\n-2\n-1\n") == first
    second = since("2\n-2\n")
    assert first < second == since("3\n-2\n")
    assert since("3\n") is None
    assert since("3\n-2\n") > second


def sample_of(*contracts, **options):
    return launch(definitions(*contracts, options=options)).assets["sample_quarantine"].get("sample")


def test_the_sample_is_capped_and_shows_each_kind_of_failure():
    contract = landed("id\n" + "-1\n" * 50 + "x\n", {"id": "integer"}, {"positive": "id > 0"})
    sample = sample_of(contract, sample_rows=3)
    assert (sample.count("| positive |"), sample.count("Type Mismatch")) == (2, 1)
    assert sample.splitlines()[-1].startswith("The newest 3 of 51 active.")
    write("landing/b.csv", "id\n-2\n")
    assert sample_of(contract, sample_rows=0) is None


def test_data_stays_text_in_the_sample():
    cells = ["![x](/a.png)", "<b>a|b</b>", "see https://example.com/a\\|b `c`", "a" * 500]
    sample = sample_of(landed("text\n" + "\n".join(cells[::-1]), {"text": "string"}, {"never": "text = ''"}))
    assert [line.split(" | ")[2] for line in sample.splitlines()[2:6]] == [
        r"\!\[x\](/a.png)",
        r"\<b\>a\|b\</b\>",
        r"`` see https://example.com/a\\\|b `c` ``",
        "a" * 79 + "…",
    ]


@pytest.mark.parametrize(
    ("text", "fields", "steps"),
    [
        ("id,email\n-1,SECRET\nSECRET,a\n1,SECRET,3\n", {"email": PII}, []),
        ("id,email,e_mail_address\n-1,,SECRET\n", {"email": PII}, []),
        (
            "id,contact\n-1,SECRET\n",
            {"contact": "string", "email": PII},
            [{"derive": {"field": "email", "sql": "lower(contact)"}}],
        ),
        (
            "id,email\n-1,SECRET\n",
            {"email": PII, "copy": "string"},
            [{"derive": {"field": "copy", "sql": "email"}, "phase": "pre"}],
        ),
    ],
)
def test_the_sample_hides_whatever_may_be_personal(text, fields, steps):
    contract = landed(text, {"id": "integer", **fields}, {"positive": "id > 0"}, transformations=steps)
    sample = sample_of(contract)
    assert "| positive | \\-1 |" in sample
    assert "secret" not in sample.lower()


def test_the_sample_hides_an_upstream_personal_column_that_is_not_published():
    people = landed("id,email\n-1,SECRET\n1,a\n", {"id": "integer", "email": PII}, dataset="people")
    counted = contract_of(
        {"id": "integer", "email": "string"},
        {"positive": "id > 0"},
        sql="SELECT id, 'none' AS email FROM source",
        source={"path": "table:people"},
    )
    sample = sample_of(people, counted)
    assert "| positive | \\-1 |" in sample
    assert "SECRET" not in sample


def test_the_sample_has_the_newest_rows():
    contract = landed("id\n" + "-1\n" * 500, {"id": "integer"}, {"positive": "id > 0"})
    write("landing/b.csv", "id\n-2\n-3\n")
    lines = sample_of(contract, sample_rows=3).splitlines()[2:5]
    assert [line.split()[-2] for line in lines] == ["b.csv:2", "b.csv:1", "a.csv:500"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("id,note\nSECRET@example.com,hello\n", {}),
        ("id,note,contact\n-1,hello,SECRET\n", {}),
        ("id,note\n-1,write to SECRET@example.com\n", {}),
        ("id,note\n-1,hello,SECRET\n", {}),
        ("id,note,SECRET@example.com\n-1,hello,a\n", {}),
        ("1,SECRET@example.com\n2,hello\n", {}),
        ("id,note,name\n1,SECRET,ok\n", {"name": PII, "note": {"type": "string", "max_length": 2}}),
        ("id,note,name\n1,SECRET,ok\n", {"name": {**PII, "accepted_values": ["Kim"]}}),
    ],
)
def test_no_stray_personal_value_reaches_dagsters_storage(text, fields):
    contract = landed(text, {"id": "integer", "note": "string", **fields}, {"positive": "id > 0"})
    defs, instance = definitions(contract), dg.DagsterInstance.ephemeral()
    for _ in ("with input", "without"):
        run = launch(defs, instance=instance)
        assert (
            "sample" in run.assets["sample_quarantine"] if text.startswith("id") else not run.result.success
        )
        assert "secret" not in repr(instance.all_logs(run.result.run_id)).lower()


def test_a_run_without_input_still_knows_what_is_personal_upstream():
    people = landed("id,name\n-1,SECRET\n", {"id": "integer", "name": PII}, dataset="people")
    source = {"path": "table:people", "load_mode": "incremental"}
    below = contract_of({"id": "integer", "name": "string"}, {"positive": "id > 0"}, source=source)
    first, idle = (launch(definitions(people, below)).assets["sample_quarantine"] for _ in range(2))
    assert idle["new_inputs"] == 0 and "SECRET" not in idle["sample"]
    assert all(idle[key] == first[key] for key in ("sample", "dagster/column_schema"))


@pytest.mark.parametrize("has_table", [False, True])
def test_the_overview_follows_a_gate_that_closes_and_opens(has_table):
    contract = landed("id\n1\n", {"id": "integer"}, quarantine={"max_ratio": 0.1})
    defs = definitions(contract, options={"overview": True})
    if has_table:
        launch(defs)
    bad = write("landing/b.csv", "id\nx\n")
    assert launch(defs).assets["contracts_overview"]["gated_contracts"] == 1
    bad.unlink()
    alone = dg.AssetSelection.assets("sample")
    assert launch(defs, alone).assets["contracts_overview"]["gated_contracts"] == 0
    assert "contracts_overview" not in launch(defs, alone).assets


def test_the_overview_lists_the_worst_first():
    fields, rules = {"id": "integer"}, {"positive": "id > 0"}
    defs = definitions(
        landed("id\n1\n-2\n", fields, rules, dataset="lenient"),
        landed("id\n1\n-2\n", fields, rules, dataset="strict", quarantine={"max_ratio": 0.5}),
        contract_of(dataset="waiting", source={"path": "table:lenient"}),
        options={"overview": True},
    )
    both = dg.AssetSelection.assets("lenient", "strict")
    launch(defs, both)
    write("landing/b.csv", "id\n-3\n-4\n")
    launch(defs, dg.AssetSelection.assets("strict"))
    shown = launch(defs, dg.AssetSelection.assets("contracts_overview")).assets["contracts_overview"]
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in shown["contracts"].splitlines()[2:]]
    assert [
        [line[0], line[1], line[7], line[3].split()[0], *line[4:7]] for line in lines if line[0] != "lenient"
    ] == [
        ["strict", "3", "positive", "gated", "2", "0", "2"],
        ["waiting", "0", "", "never", "", "", ""],
    ]
    assert (lines[1][:2], lines[1][2].endswith("m")) == (["lenient", "1"], True)
    assert (shown["active_rows"], shown["gated_contracts"]) == (4, 1)
