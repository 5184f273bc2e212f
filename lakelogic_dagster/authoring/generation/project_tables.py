"""The generated tables of a project, each made from those that it reads."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from lakelogic_dagster.authoring.generation.bad_rows import BREAKS, labelled
from lakelogic_dagster.authoring.generation.dataset_rules import balanced, counts_allowed
from lakelogic_dagster.authoring.generation.generation_plan import GenerationPlan
from lakelogic_dagster.authoring.generation.goals.goals import source_links
from lakelogic_dagster.authoring.generation.good_rows import GoodRowGenerator
from lakelogic_dagster.authoring.generation.project_schemas import ProjectSchemas
from lakelogic_dagster.authoring.generation.validation import Validator
from lakelogic_dagster.authoring.generation.values.randomness import RandomSource
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.links import Link
from lakelogic_dagster.errors import LakeLogicError, SourceError
from lakelogic_dagster.names import suggest
from lakelogic_dagster.plan.project import ContractProject
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.processor import DataProcessor
from lakelogic_dagster.runtime.inputs import link_inputs
from lakelogic_dagster.sources.frames import frame_input
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.storage.lake import Lake


def unmasked(contract: Contract) -> Contract:
    """Masking comes after the rules, so it changes no verdict. It would hide a parent's keys."""
    fields = tuple(field.model_copy(update={"masking": None}) for field in contract.fields)
    return contract.model_copy(update={"model": contract.model.model_copy(update={"fields": fields})})


class GeneratedTables:
    """A project's generated tables.

    With `as_pipeline`, a contract that reads another's table gets that table, and not rows of its own.

    `given` has frames or paths that stand in for links, by the link's name or its table's.
    """

    def __init__(
        self,
        project: ContractProject,
        rows: int,
        seed: int,
        given: Mapping[str, Any],
        *,
        as_pipeline: bool = False,
        invalid_ratio: float = 0.0,
    ) -> None:
        self.contracts = {name: unmasked(contract) for name, contract in project.contracts.items()}
        self._project, self._rows, self._seed, self._given = project, rows, seed, given
        self._schemas, self._as_pipeline = ProjectSchemas(ContractProject(self.contracts)), as_pipeline
        self._tables: dict[str, pl.DataFrame] = {}
        self._batches: dict[str, tuple[GoodRowGenerator, pl.DataFrame]] = {}
        self._frames: dict[str, pl.DataFrame] = {}
        self._invalid_ratio, self._begun = invalid_ratio, list[str]()
        links = [link for contract in self.contracts.values() for link in contract.all_links.values()]
        known = list(dict.fromkeys(name for link in links for name in (link.name, link.dataset) if name))
        for name in (name for name in given if name not in known):
            raise LakeLogicError(f"there is no link '{name}' to give rows to.{suggest(name, known)}")

    def is_fed(self, contract: Contract) -> bool:
        """Whether its rows come from another contract's."""
        return self._as_pipeline and contract.source.table in self.contracts

    def columns_of(self, contract: Contract) -> list[str]:
        """Those that it reads."""
        return [one.name for one in self._schemas.known_inputs(contract).source.shape.columns]

    def trial(self, contract: Contract, given: Mapping[str, Any] | None = None) -> Validator:
        given = {**self._given, **(given or {})}
        links = [
            one
            for one in contract.all_links.values()
            if one.name in given or one.name not in source_links(contract)
        ]
        return Validator(contract, {link.name: self._link(contract, link, given) for link in links})

    def _link(self, contract: Contract, link: Link, given: Mapping[str, Any]) -> Sequence[Input]:
        rows = given.get(link.name, given.get(link.dataset or ""))
        if rows is None and link.dataset in self.contracts:
            rows = self.table(link.dataset)
        if rows is not None and not isinstance(rows, str | os.PathLike):
            return [frame_input(rows)]
        place, file_format = (
            (link.location, link.file_format) if rows is None else (str(Path(rows).absolute()), None)
        )
        try:
            return link_inputs(contract, self._project, Lake.at(), place, file_format)
        except SourceError as error:
            advice = f" Or give it other rows: --link {link.name}=FILE, or links= in Python." * (rows is None)
            raise SourceError(f"{contract.name}: link '{link.name}': {error}{advice}") from None

    def filler(self, contract: Contract, rows: int) -> GoodRowGenerator:
        table = self._schemas.table(contract.source.table)
        schema = {one.name: one.column.type for one in table.shape.columns}
        self._begun.append(contract.name)
        trial, upstream = self.trial(contract), self.contracts.get(contract.source.table or "")
        followers = [self.trial(one) for one in self._followers(contract.name)] if self._as_pipeline else []
        self._begun.pop()
        return GoodRowGenerator(
            GenerationPlan(trial, schema, upstream, followers), RandomSource(self._seed, contract.name), rows
        )

    def _followers(self, name: str) -> Iterator[Contract]:
        """Those downstream whose links can be made first."""
        for contract in self.contracts.values():
            links = [one for one in contract.all_links.values() if one.name not in source_links(contract)]
            if contract.source.table == name and not any(self._needs_begun(one.dataset) for one in links):
                yield contract
                yield from self._followers(contract.name)

    def _needs_begun(self, name: str | None) -> bool:
        read = self.contracts[name].tables_read.values() if name in self.contracts else ()
        return name in self._begun or any(map(self._needs_begun, read))

    def batch(self, contract: Contract) -> tuple[GoodRowGenerator, pl.DataFrame]:
        """As near the number of rows as its keys and its rules on the count allow."""
        if contract.name not in self._batches:
            least, most = counts_allowed(list(rule_set(contract).dataset))
            filler = self.filler(contract, max(min(self._rows, self._rows if most is None else most), least))
            rows = filler.fill(at_most=True)
            filler.rows = rows.height
            self._batches[contract.name] = filler, balanced(filler, rows)
        return self._batches[contract.name]

    def frame(self, contract: Contract) -> pl.DataFrame:
        """With its bad rows, so that no child refers to a parent that will be quarantined."""
        if contract.name not in self._frames:
            self._frames[contract.name] = labelled(*self.batch(contract), self._invalid_ratio)
        return self._frames[contract.name]

    def table(self, name: str) -> pl.DataFrame:
        if name not in self._tables:
            contract = self.contracts[name]
            if contract.source.table and self.is_fed(contract):
                trial, frame = self.trial(contract), self.table(contract.source.table)
            else:
                trial = self.batch(contract)[0].generation_plan.trial
                frame = self.frame(contract).drop(BREAKS)
            good = trial.run(frame, keep_good=True).good
            self._tables[name] = _as_written(contract, good) if contract.generated_columns else good
        return self._tables[name]


def _as_written(contract: Contract, good: pl.DataFrame) -> pl.DataFrame:
    """With the columns that the write generates. Only the keys that decide those go to a lake of its own."""
    how = {
        "scd2",
        "unknown_member",
        *(key for key in type(contract.materialization).model_fields if key.startswith("soft_")),
    }
    changes = {"watermark_field", "cdc_timestamp_field", "cdc_op_field", "cdc_delete_values"}
    write = {
        "version": "1",
        "dataset": "table",
        "primary_key": contract.business_key,
        "model": {"fields": [{"name": field.name, "type": field.type} for field in contract.fields]},
        "source": contract.source.model_dump(include=changes, exclude_unset=True),
        "materialization": contract.materialization.model_dump(include=how, exclude_unset=True)
        | {"strategy": contract.strategy},
    }
    with tempfile.TemporaryDirectory(prefix="lakelogic-") as lake:
        DataProcessor(write, lake=lake).run(good, materialize=True)
        return pl.read_delta(str(Path(lake, "table"))).sort(contract.business_key, nulls_last=True)
