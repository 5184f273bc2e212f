import pytest
from support import column, contract_of, reasons, rows, write
from support.orchestration import definitions, launch

from lakelogic_dagster import ContractError, SourceError

MATCH = {"reference": "names", "on": "code", "key": "code"}
ORDERS = [{"id": 1, "code": "A"}, {"id": 2, "code": "B"}, {"id": 3, "code": None}]


def names(text="code,name,live\nA,one,true\nA,uno,false\nC,three,true\n,none,true\n", **keys):
    return [{"name": "names", "path": str(write("names.csv", text)), **keys}]


@pytest.mark.parametrize(
    "narrowed",
    [
        {"filter": "live", "columns": ["code", "name"]},
        {"query": "SELECT code, min(name) AS name FROM {link} GROUP BY 1"},
    ],
)
def test_lookup(processor, narrowed):
    step = {"lookup": {**MATCH, "field": "label", "value": "name", "default_value": "?"}}
    good = processor(links=names(**narrowed), transformations=[step]).run(ORDERS).good
    assert column(good, "label") == ["one", "?", "?"]


def test_a_lookup_whose_link_repeats_a_key_fails_by_name(processor, tmp_path):
    sample = processor(
        links=names(), transformations=[{"lookup": {**MATCH, "field": "label", "value": "name"}}]
    )
    with pytest.raises(SourceError, match="link 'names' repeats 1 of its 'code'"):
        sample.run(ORDERS, materialize=True)
    assert not (tmp_path / "lake").exists()


@pytest.mark.parametrize(
    ("kind", "wanted", "added", "removed"),
    [
        ("left", [(1, "one"), (1, "uno"), (2, "-"), (3, "-")], 1, []),
        ("inner", [(1, "one"), (1, "uno")], 1, [2, 3]),
        ("right", [(1, "one"), (1, "uno"), (None, "three"), (None, "none")], 3, [2, 3]),
        ("full", [(1, "one"), (1, "uno"), (2, "-"), (3, "-"), (None, "three"), (None, "none")], 3, []),
    ],
)
def test_join(processor, kind, wanted, added, removed):
    step = {"join": {**MATCH, "fields": ["name"], "type": kind, "prefix": "l_", "defaults": {"name": "-"}}}
    sample = processor(links=names(), transformations=[step])
    result = sample.run(ORDERS)
    assert [(row["id"], row["l_name"]) for row in rows(result.good)] == wanted
    assert (sample.last_report["counts"]["added"], column(result.removed, "id")) == (added, removed)


def test_rules_and_sql_read_links(processor):
    rules = [
        {"referential_integrity": {"field": "code", "reference": "names", "key": "code"}},
        {"name": "few", "sql": "id <= 3 + (SELECT count(*) FROM names n WHERE n.code = source.code)"},
    ]
    sql = "WITH l AS (SELECT * FROM names WHERE live) SELECT id, name FROM source LEFT JOIN l USING (code)"
    good, bad = processor(None, None, sql, links=names(), quality={"row_rules": rules}).run(
        [*ORDERS, {"id": 5, "code": "C"}]
    )
    assert rows(good) == [{"id": 1, "name": "one"}, {"id": 3, "name": None}]
    assert [errors[0].split()[2] for errors in reasons(bad)] == ["code_referential_integrity", "few"]


def test_a_foreign_key_reads_its_parents_table(processor):
    processor(dataset="parents").run([{"id": 1}], materialize=True)
    child = processor({"parent": {"type": "integer", "foreign_key": {"contract": "parents", "column": "id"}}})
    assert column(child.run([{"parent": 1}, {"parent": 2}, {"parent": None}]).bad, "parent") == [2]


@pytest.mark.parametrize(
    ("link", "error", "mentions"),
    [
        ({"path": "gone.csv"}, SourceError, "link 'names'.*gone.csv"),
        ({"table": "gone"}, SourceError, "link 'names'.*table:gone"),
        ({"path": "ragged.csv"}, SourceError, "link 'names'.*1 of its records"),
        ({"path": "other.csv"}, ContractError, "Did you mean 'coda'"),
    ],
)
def test_a_link_that_cannot_be_used_fails_the_run(processor, link, error, mentions):
    write("ragged.csv", "code,name\nA,a\nB,b,b\nC,c\n")
    write("other.csv", "coda,name\nA,a\n")
    rule = {"referential_integrity": {"field": "id", "reference": "names", "key": "code"}}
    with pytest.raises(error, match=mentions):
        processor(links=[{"name": "names", **link}], quality={"row_rules": [rule]}).run([{"id": "A"}])


def test_links_are_dependencies_and_lineage_runs_through_every_step():
    write("names.csv", "code,name\nA,one\n")
    write("in.csv", "CD,qty\nA,1\nA,0\n")
    steps = [
        {"rename": {"from": "CD", "to": "code"}},
        {"filter": "qty > 0"},
        {"lookup": {**MATCH, "field": "label", "value": "name"}},
        {"sql": 'SELECT label || code AS "a|b", sum(qty) AS total FROM source GROUP BY 1'},
    ]
    defs = definitions(
        contract_of(dataset="codes", source={"path": "../names.csv"}),
        contract_of(dataset="raw", source={"path": "../in.csv"}),
        contract_of(
            source={"path": "table:raw"}, links=[{"name": "names", "table": "codes"}], transformations=steps
        ),
    )
    spec = next(spec for spec in defs.resolve_all_asset_specs() if spec.key.path == ["sample"])
    assert {dep.asset_key.path[0] for dep in spec.deps} == {"raw", "codes"}
    metadata = launch(defs).assets["sample"]
    made_from = metadata["dagster/column_lineage"].deps_by_column["a|b"]
    assert {(dep.asset_key.path[0], dep.column_name) for dep in made_from} == {
        ("raw", "CD"),
        ("codes", "name"),
    }
    assert metadata["column_lineage"].splitlines()[2:] == [
        r"| a\|b | raw.CD, codes.name |",
        "| total | raw.qty |",
    ]
    assert [(one.data["step"], one.data["removed"]) for one in metadata["ledger"].records] == [("filter", 1)]


def test_text_is_matched_with_a_links_text_and_a_field_reads_it_as_written(processor):
    step = {"lookup": {**MATCH, "field": "label", "value": "name"}}
    links = names("code,name\n1.1,1.10\n1.10,2.50\n7,3\n")
    sample = processor({"code": "string", "label": "string"}, links=links, transformations=[step])
    good = sample.run([{"code": code} for code in ("1.1", "1.10", "007")]).good
    assert column(good, "label") == ["1.10", "2.50", None]


def test_a_union_with_all_of_a_links_columns(processor):
    sql = "SELECT code, 'new' AS name FROM source UNION ALL SELECT * FROM names"
    good = processor(sql=sql, links=names("code,name\nZ,old\n")).run([{"code": "A"}]).good
    assert rows(good) == [{"code": "A", "name": "new"}, {"code": "Z", "name": "old"}]


def test_a_link_to_the_sources_own_table_has_lineage():
    write("in.csv", "id\n1\n2\n")
    sql = "SELECT s.id - l.id AS gap FROM source s JOIN l ON l.id < s.id"
    defs = definitions(
        contract_of(dataset="raw", source={"path": "../in.csv"}),
        contract_of(sql=sql, source={"path": "table:raw"}, links=[{"name": "l", "table": "raw"}]),
    )
    assert len(launch(defs).assets["sample"]["dagster/column_lineage"].deps_by_column["gap"]) == 1
