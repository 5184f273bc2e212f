"""Taking a value out of a ledger, where a file's name or the reason for an operation may have it."""

import contextlib
import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from lakelogic_dagster.operations.erase.mentions import Mentions
from lakelogic_dagster.sources.erasures import BLANKED
from lakelogic_dagster.sources.inputs import short_digest
from lakelogic_dagster.storage.ledger import manifests
from lakelogic_dagster.storage.ledger.ledger import Ledger
from lakelogic_dagster.storage.staging import staging_for
from lakelogic_dagster.storage.tables.table import Table

_NAMES = ("name", "relative_name", "copy_of", "snapshot")


@dataclass(frozen=True)
class LedgerTexts:
    """Blanks the value in them."""

    mentions: Mentions
    secret: str
    # The digests of files that are still in the source. Under another name they would be loaded again.
    kept: Collection[str] = ()

    def _name(self, name: str) -> str:
        # Two people's files must stay two files.
        mark = short_digest(self.secret, name.rpartition("/")[2])[:6]
        return self.mentions.replaced(name, f"{BLANKED}{mark}")

    def is_in_name(self, name: str) -> bool:
        return self._name(name) != name

    def _delivery(self, entry: dict[str, Any]) -> dict[str, Any]:
        names = () if entry["digest"] in self.kept else _NAMES
        return entry | {key: self._name(entry[key]) for key in names if entry.get(key)}

    def _operation(self, operation: dict[str, Any]) -> dict[str, Any]:
        reason = operation.get("reason")
        return operation | {"reason": self.mentions.replaced(reason, BLANKED)} if reason else operation

    def of_ledger(self, ledger: Ledger) -> Ledger:
        entries = (one._replace(**self._delivery(one._asdict())) for one in ledger.entries.values())
        operations = tuple(one._replace(**self._operation(one._asdict())) for one in ledger.operations)
        changed = [one for one in entries if one != ledger.entries[one.number]]
        return replace(ledger.with_entries(changed) if changed else ledger, operations=operations)

    def rewrite_manifests(self, table: Table, ledger: Ledger) -> None:
        """Each is replaced whole, and means the same ledger as before."""
        for name in manifests.names_of(ledger):
            with contextlib.suppress(FileNotFoundError):
                stored = json.loads(table.read_record(name))
                edits = (("deliveries", self._delivery), ("operations", self._operation))
                edited = stored | {key: list(map(edit, stored[key])) for key, edit in edits if key in stored}
                if edited != stored:
                    with staging_for(table.target) as staging:
                        (file := staging.scratch / "manifest").write_text(json.dumps(edited))
                        table.replace_record(name, file)
