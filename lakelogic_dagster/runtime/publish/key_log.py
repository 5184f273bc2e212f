"""Noting where a merge's good rows came from, so that a replay can tell which rows are newer than its own."""

import datetime
import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.engines.protocol import Engine, Piece
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.plan import positions
from lakelogic_dagster.plan.model import Plan
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.commit.sightings import About, Sightings
from lakelogic_dagster.storage.guard import writing
from lakelogic_dagster.storage.staging import Staging
from lakelogic_dagster.storage.tables import parquet


def numbered(plan: Plan, group: str) -> list[str]:
    """The columns of one group among a plan's positions."""
    return [name for name in (plan.positions.schema if plan.positions else ()) if name.startswith(group)]


def _orders_by(contract: Contract, plan: Plan) -> tuple[list[str], Sequence[str]]:
    ranked = positions.ranking(contract, plan.good_schema)
    return [contract.change_time_field or ""], ranked.sort_by if ranked else ()


def _personal(plan: Plan, names: Iterable[str]) -> list[str]:
    """Those of the good columns that hold unmasked personal values."""
    plain = [name for name, labels in plan.labels.items() if "pii" in labels and "masking" not in labels]
    return [name for name in names if matches(name, plain)]


def sightings_of(contract: Contract, plan: Plan, publisher: Committer) -> Sightings:
    assert plan.positions and publisher.held
    named = [contract.business_key, *_orders_by(contract, plan)]
    named.append(_personal(plan, itertools.chain(*named)))
    order = [*numbered(plan, positions.TIME), *numbered(plan, positions.RANK)]
    types = [str(plan.positions.schema[name]) for name in order]
    signature = json.dumps([*([*map(squeezed_key, names)] for names in named), types])
    return Sightings(publisher.table, publisher.held, publisher.log.published_runs, signature)


@dataclass(frozen=True)
class KeyLog:
    contract: Contract
    engine: Engine
    work: CompiledBatch
    staging: Staging

    @property
    def files(self) -> list[Path]:
        return parquet.files_in(self.staging.scratch / "positions")

    def add(self, piece: Piece) -> None:
        assert self.work.plan.positions is not None
        folder = self.staging.scratch / "positions"
        with writing(folder, self.engine.errors):
            if not folder.exists():
                folder.mkdir()
                folder.chmod(self.staging.scratch.stat().st_mode)
            self.engine.write(piece, self.work.plan.positions.schema, folder)

    def keep(self, publisher: Committer, report: Report) -> None:
        began = report.started_at.replace(tzinfo=datetime.UTC)
        times = [began] * len(self.work.batch.deliveries)
        self.store(publisher, report.run_id, times, self.files, report)

    def store(
        self,
        publisher: Committer,
        run_id: str,
        times: Sequence[datetime.datetime],
        files: Sequence[Path],
        run: Report | None = None,
    ) -> None:
        """`times` says when each input was first read. A replay has no `run`."""
        plan = self.work.plan
        if not (self.contract.is_keyed and plan.positions and publisher.held):
            return
        sightings = sightings_of(self.contract, plan, publisher)
        sightings.prune()
        # A key is kept as a digest, but digests have no order.
        is_private = _personal(plan, itertools.chain(*_orders_by(self.contract, plan)))
        if (sightings.oldest_active or (run and run.counts.quarantined)) and not is_private:
            pairs = zip(self.work.batch.shape.inputs, times, strict=True)
            inputs = [(one.name, time.isoformat()) for one, time in pairs]
            sightings.keep(About(run_id, inputs, is_replay=run is None), files)
