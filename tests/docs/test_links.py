import re

from support import ROOT
from support.manual import PAGES

# Where a user or a developer may be told to read a page, or to install something.
CODE = [
    file
    for folder in ("lakelogic_dagster", "scripts", "benchmarks", "contracts")
    for file in (ROOT / folder).rglob("*")
    if file.suffix in (".py", ".md", ".txt", ".yaml", ".html")
]
PROSE = sorted({*PAGES, *ROOT.glob("*.md")})


def test_links_between_the_docs_lead_somewhere():
    broken = []
    for page in PROSE:
        for file, anchor in re.findall(r'(?:\]\(|src=")([\w/.-]*)(?:#([\w-]+))?[)"]', page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name} links to {file}#{anchor}")
    assert broken == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\((docs/[\w/-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")}


def test_pages_that_the_code_names_exist():
    named = {name for file in CODE for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())}
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_nothing_says_to_install_the_package_from_pypi():
    """It is not published there, so the name would fail or install someone else's code."""
    by_name = re.compile(r"(?:install|add)\s+(?:-\S+\s+)*[\"']?lakelogic[-_]dagster(?![^\s\"']* @ )")
    assert [file for file in [*PROSE, *CODE] if by_name.search(file.read_text())] == []
