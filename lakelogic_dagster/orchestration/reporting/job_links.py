"""Links from an asset's page to the jobs that act on it, with their config filled in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote_plus

import dagster as dg
import yaml

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.orchestration import markdown
from lakelogic_dagster.orchestration.graph.asset_graph import AssetGraph


class JobNames(NamedTuple):
    """Before the key prefix."""

    job: str
    op: str


REPLAY, DISCARD = JobNames("replay_quarantine", "replay"), JobNames("discard_quarantine", "discard")
UNDO, APPLY = JobNames("undo_load", "undo"), JobNames("apply_changes", "apply")
ERASE = JobNames("erase_values", "erase")


@dataclass(frozen=True)
class JobLinks:
    """For the page of one asset of a contract."""

    contract: Contract
    graph: AssetGraph
    page: dg.AssetKey

    def to(self, names: JobNames, text: str, **config: Any) -> str:
        """Just the text, for an asset that was defined without the jobs."""
        if not self.graph.has_jobs:
            return text
        named = self.graph.options.named
        given = {"ops": {named(names.op): {"config": {"contract": self.contract.name, **config}}}}
        query = quote_plus(yaml.safe_dump(given, sort_keys=False, allow_unicode=True), safe=":")
        # From the asset's page, as the UI may be served under a path that a run does not know.
        root = "../" * len(self.page.path)
        return markdown.Link(text, f"{root}guess/{named(names.job)}/playground/setup?config={query}")

    def row(self, links: Mapping[str, tuple[JobNames, Mapping[str, Any]]]) -> dict[str, Any]:
        """The metadata `jobs`."""
        texts = [self.to(names, text, **config) for text, (names, config) in links.items()]
        return {"jobs": dg.MetadataValue.md(" · ".join(texts))} if self.graph.has_jobs else {}
