"""Putting the pages together, and writing them. Each page stands alone and asks for nothing."""

import base64
import datetime
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path

import jinja2
from markupsafe import Markup

from lakelogic_dagster.contract.consumers import ConsumerContract
from lakelogic_dagster.contract.sections.descriptions import contact_text
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.governance.catalog import Dataset
from lakelogic_dagster.governance.diff.comparison import ContractDiff, compare_sides
from lakelogic_dagster.governance.diff.loading import ContractVersion, both_sides, load_side
from lakelogic_dagster.governance.pages import descriptions, lineage
from lakelogic_dagster.governance.pages.personal_data import PersonalColumn, personal_columns
from lakelogic_dagster.governance.pages.runs import MOST_RUNS, Runs
from lakelogic_dagster.governance.rule_descriptions import listed
from lakelogic_dagster.governance.service_levels import promises
from lakelogic_dagster.locations import LocalLocation
from lakelogic_dagster.names import rounded
from lakelogic_dagster.plan.compile.consumers import consumer_rules
from lakelogic_dagster.storage.lake import Lake
from lakelogic_dagster.storage.ledger.run_history import recent_runs

_FOLDER = "datasets"
_MARK = '<meta name="generator" content="lakelogic docs">'


@dataclass(frozen=True)
class Page:
    dataset: Dataset
    personal: list[PersonalColumn]
    runs: Runs | None
    diff: ContractDiff | None

    @property
    def owner(self) -> str | None:
        """Its own, else the one that its project names."""
        contract = self.dataset.contract
        ownership = contract.metadata.get("ownership")
        said = ownership if isinstance(ownership, dict) else {}
        named = (said.get(key) for key in ("owner", "domain_owner", "team"))
        return contract.info.owner or next((one for one in named if isinstance(one, str)), None)

    @property
    def unmasked(self) -> int:
        return sum(column.masking is None for column in self.personal)

    @cached_property
    def rules(self) -> tuple[list[descriptions.ShownRule], ...]:
        """Those on each row, then those on the batch."""
        wholes = [descriptions.shown_rule(rule, self.dataset) for rule in self.dataset.rules.dataset]
        return descriptions.shown_row_rules(self.dataset), wholes

    def rules_of(self, consumer: ConsumerContract) -> list[descriptions.ShownRule]:
        consequences = ("It is reported.", "The batch is blocked.")
        return [
            descriptions.shown_rule(
                rule, self.dataset, consequences[consumer.severity == rule.severity == "error"]
            )
            for rule in consumer_rules(consumer, self.dataset.contract).all
        ]

    @property
    def search_text(self) -> str:
        contract, info = self.dataset.contract, self.dataset.contract.info
        described = [info.title, info.description, info.status, info.domain, info.system, info.classification]
        words = [contract.name, contract.layer, self.owner, *described, *self.dataset.columns]
        words += [
            *(field.description for field in contract.fields),
            *(one.name for one in self.dataset.rules.all),
        ]
        words += [*(one.name for one in contract.consumers), *(one.name for one in contract.downstream)]
        return " ".join(filter(None, words)).lower()


def build_site(contracts: Path, output: Path, *, lake: str | None, since: str | None) -> int:
    """Returns the number of contracts."""
    side, diffs = load_side(contracts), []
    if since is not None:
        with both_sides(since, str(contracts)) as sides:
            diffs = compare_sides(*sides)
    found = None if lake is None else Lake.at(lake)
    if found and isinstance(found.root, LocalLocation) and not found.root.path.is_dir():
        raise LakeLogicError(f"{lake}: there is no lake here. Check the path.")
    _write(_rendered(side, output, found, since, diffs), output)
    return len(side.contracts)


def _rendered(
    side: ContractVersion, output: Path, lake: Lake | None, since: str | None, diffs: Sequence[ContractDiff]
) -> dict[Path, str]:
    personal, edges = personal_columns(side.catalog), lineage.edges_of(side.catalog)
    diff_of = {diff.name: diff for diff in diffs if diff.is_notable}
    pages = {}
    for contract in sorted(side.contracts, key=lambda contract: contract.name):
        name = contract.name
        records = recent_runs(lake.targets(contract).good, MOST_RUNS) if lake else []
        dataset = side.catalog[name].minding(frozenset(column.name for column in personal[name]))
        pages[name] = Page(dataset, personal[name], Runs(records) if records else None, diff_of.get(name))
    templates = _templates()
    shared = {"pages": pages, "personal": personal, "since": since, "has_lake": lake is not None}
    removed = [diff for diff in diffs if not diff.new]
    whole = lineage.picture(edges, pages)
    files = {
        output / name: templates.get_template(name).render(shared, root="", removed=removed, picture=whole)
        for name in ("index.html", "lineage.html", "personal-data.html")
    }
    for name, page in pages.items():
        files[output / _FOLDER / f"{name}.html"] = templates.get_template("dataset.html").render(
            shared, root="../", page=page, picture=lineage.picture(edges, [name])
        )
    return files


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = (
        (resources.files(__package__) / "templates" / name).read_text("utf-8")
        for name in ("site.css", "search.js")
    )
    templates.globals.update(
        mark=Markup(_MARK),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        today=datetime.datetime.now(datetime.UTC).date(),
        folder=_FOLDER,
        box=(lineage.WIDTH, lineage.HEIGHT),
        prose=descriptions,
        promises=promises,
        contact_text=contact_text,
    )
    templates.filters.update(
        listed=listed, number="{:,}".format, figure=rounded, breakable=_breakable, css_text=_css_text
    )
    return templates


def _breakable(name: str) -> Markup:
    """A long name may wrap after an underscore."""
    return Markup("_<wbr>").join(name.split("_"))


def _css_text(html: str) -> str:
    """For between quotes in a style sheet, where HTML's escapes mean nothing."""
    return "".join(f"\\{ord(character):06x}" for character in Markup(html).unescape())


def _write(files: dict[Path, str], output: Path) -> None:
    """Only pages that were made here are replaced or removed."""
    try:
        for file in files:
            if file.exists() and not _is_ours(file):
                raise LakeLogicError(
                    f"{file} is not a review page, and would be lost. Choose another --output."
                )
        (output / _FOLDER).mkdir(parents=True, exist_ok=True)
        for stale in [file for file in (output / _FOLDER).glob("*.html") if file not in files]:
            if _is_ours(stale):
                stale.unlink()
        for file, text in files.items():
            file.write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise LakeLogicError(
            f"{output}: cannot be written ({error.strerror}). Choose another --output."
        ) from None


def _is_ours(file: Path) -> bool:
    content = file.read_bytes()
    return not content or _MARK.encode() in content
