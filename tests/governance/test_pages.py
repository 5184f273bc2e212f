"""The review pages, as files and in a browser."""

import contextlib
import itertools
import shutil
from pathlib import Path

import pytest
from support import contract_of, write
from support.browser import chromium
from typer.testing import CliRunner

from lakelogic_dagster import DataProcessor, GateError
from lakelogic_dagster.cli.app import app

ODD = '"><img src=x onerror=document.title=1></svg></title><script>document.title=1</script>{{ 7*7 }}'
PERSON = "kim@example.com"


def docs(*words):
    return CliRunner().invoke(app, ["docs", *words], catch_exceptions=False)


def write_project():
    raw = contract_of({"id": "integer!", "mail": "string"}, dataset="raw", source={"path": "in/*.csv"})
    write("contracts/raw.yaml", {**raw, "quarantine": {"max_ratio": 0.5}})
    fields = {
        "id": {"type": "integer", "min": 1, "description": ODD},
        "email": {"type": "string", "pii": True, "masking": "redact"},
        ODD: "string",
    }
    people = contract_of(
        fields,
        {"not_staff": f"email <> '{PERSON}'", ODD: "id <> 3"},
        dataset="people",
        info={"title": ODD, "owner": "team:accounts", "contact": ODD},
        source={"path": "table:raw"},
        transformations=[
            {"filter": f"mail <> '{PERSON}'"},
            {"map_values": {"field": "mail", "mapping": {PERSON: "x"}}},
            {"rename": {"from": "mail", "to": "email"}},
        ],
        service_levels={"freshness": "24h"},
        downstream=[{"type": ODD, "name": ODD, "url": "javascript:document.title=1"}],
        changelog=[{"version": "1.0.0", "changes": ["The first."]}],
        compliance={ODD: [ODD]},
    )
    write("contracts/people.yaml", people)
    used = {"fields": [{"name": "id", "max": 99}]}
    write("contracts/crm.yaml", {"consumes": "people", "owner": "crm@example.com", "model": used})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("review")):
        write_project()
        shutil.copytree("contracts", "before")
        write("before/gone.yaml", contract_of(dataset="gone"))
        write("before/people.yaml", Path("before/people.yaml").read_text().replace("min: 1", "min: 0"))
        processor = DataProcessor("contracts/raw.yaml", lake="lake")
        processor.run([{"id": "1", "mail": PERSON}, {"id": "2"}, {"id": PERSON}], materialize=True)
        with pytest.raises(GateError):
            processor.run([{"id": None, "mail": PERSON}], materialize=True)
        assert docs("contracts", "--output", "site", "--lake", "lake", "--since", "before").exit_code == 0
        return Path("site").resolve()


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, site):
    """Offline, and failing on any error or any request that is not for a page of the site."""
    with browser.new_context(offline=True) as context:
        opened, trouble = context.new_page(), []
        opened.on("pageerror", trouble.append)
        opened.on("console", lambda message: trouble.append(message.text))
        opened.on("request", lambda one: one.url.startswith(site.as_uri()) or trouble.append(one.url))
        opened.goto((site / "index.html").as_uri())
        yield opened
        assert trouble == []


def cells(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_the_index_is_searched_by_field_owner_and_consumer(page):
    def found(words):
        page.get_by_label("Search").fill(words)
        return cells(page, "#contracts tbody tr:visible .name")

    assert [found(words) for words in ("EMAIL accounts", "crm", "mail", "none")] == [
        ["people"],
        ["people"],
        ["people", "raw"],
        [],
    ]
    assert cells(page, "#found") == ["0 of 2 contracts"]
    page.get_by_label("Changed").check()
    assert found("") == ["people"] and cells(page, "h2 + ul") == ["gone, version 1.0.0"]


def test_a_contract_s_page_says_what_a_reviewer_needs(page):
    page.get_by_role("link", name="people").click()
    assert {"Version 1.0.0", "Owner team:accounts"} <= set(cells(page, ".facts div"))
    assert cells(page, "#personal-data tbody tr")[0].startswith("email Marked as personal data Redacted")
    assert cells(page, "#rules tbody tr")[0] == (
        'id is at least 1. A missing value passes. id_range "id" >= 1 The row is quarantined.'
    )
    for section, said in {
        "changes": "id_range was tightened",
        "service-levels": "The last load is at most 1 day old.",
        "consumers": "Contact crm@example.com. It depends on id.",
        "changelog": "The first.",
    }.items():
        assert said in cells(page, f"#{section}")[0]


def test_runs_are_charted_and_an_unmarked_origin_is_pointed_out(page):
    page.get_by_role("link", name="raw").click()
    good, bad = (page.locator(f"rect.{fate}").first.bounding_box() for fate in ("good", "quarantined"))
    assert good["height"] == pytest.approx(2 * bad["height"], rel=0.01)
    assert cells(page, ".bars tr") == ["Type Mismatch: id cannot be cast to integer 1", "id_required 1"]
    assert cells(page, "#runs > table tbody td:last-child") == ["Blocked", "Published"]
    assert "people marks it Not masked" in cells(page, "#personal-data tbody tr")[0]


def test_the_lineage_runs_from_left_to_right_and_leads_to_the_pages(page):
    page.get_by_role("link", name="Lineage").click()
    nodes = {one.locator("title").text_content(): one for one in page.locator(".node").all()}
    boxes = {name: node.locator("rect").bounding_box() for name, node in nodes.items()}
    assert boxes["in/*.csv"]["x"] < boxes["raw"]["x"] < boxes["people"]["x"] < boxes["crm"]["x"]
    for one, other in itertools.combinations(boxes.values(), 2):
        assert abs(one["x"] - other["x"]) > one["width"] or abs(one["y"] - other["y"]) > one["height"]
    nodes["raw"].click()
    page.wait_for_url("**/raw.html")


def test_text_stays_text_and_fits_on_paper(page, site):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})
    for file in site.rglob("*.html"):
        page.goto(file.as_uri())
        assert page.locator("img, a[href^=javascript], nav:visible").count() == 0
        assert page.locator("script").count() == (file.name == "index.html")
        assert page.evaluate("document.documentElement.scrollWidth") <= 680, file
    page.goto((site / "datasets/people.html").as_uri())
    assert cells(page, "h1") == [ODD] and page.pdf().startswith(b"%PDF")


def test_no_table_is_cut_off_on_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    for file in site.rglob("*.html"):
        page.goto(file.as_uri())
        ends = page.locator("td, th").evaluate_all("all => all.map(one => one.getBoundingClientRect().right)")
        assert max([*ends, page.evaluate("document.documentElement.scrollWidth")]) <= 360, file
    page.goto((site / "personal-data.html").as_uri())
    label = page.locator("td").last.evaluate("one => getComputedStyle(one, '::before').content")
    assert label == '"Passed on to: "'


def test_personal_data_is_passed_on_to_consumers_that_name_no_columns():
    fields = {"id": "integer", "email": {"type": "string", "pii": True}}
    downstream = [
        {"type": "model", "name": "Sales", "consumers": [{"type": "report", "name": "Board"}]},
        {"type": "model", "name": "Counts", "columns_used": ["id"]},
    ]
    write("contracts/people.yaml", contract_of(fields, dataset="people", downstream=downstream))
    write("contracts/crm.yaml", {"consumes": "people", "owner": "team:crm"})
    assert docs("contracts").exit_code == 0
    text = Path("site/personal-data.html").read_text()
    users = ("crm (names no columns)", "Sales (names no columns)", "Board (through Sales)", "Counts")
    assert [user in text for user in users] == [True, True, True, False]


def test_no_personal_value_is_in_any_file(site):
    files = [file for file in site.rglob("*") if file.is_file()]
    assert len(files) == 5 and not any("kim" in file.read_text() for file in files)


def test_only_its_own_pages_are_replaced_or_removed():
    for name in ("a", "b"):
        write(f"contracts/{name}.yaml", contract_of(dataset=name))
    assert docs("contracts").stdout == "2 contracts: open site/index.html\n"
    write("site/datasets/notes.html", "Mine.")
    assert docs("contracts/a.yaml").exit_code == 0
    assert sorted(file.name for file in Path("site/datasets").iterdir()) == ["a.html", "notes.html"]
    write("other/index.html", "Mine.")
    for words, said in (
        (["--output", "other"], "is not a review page"),
        (["--output", "other/index.html"], "cannot be written"),
        (["--lake", "nowhere"], "there is no lake here"),
    ):
        done = docs("contracts", *words)
        assert done.exit_code == 2 and said in done.stderr
    assert Path("other/index.html").read_text() == "Mine."
