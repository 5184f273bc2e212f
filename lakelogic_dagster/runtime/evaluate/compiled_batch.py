"""One batch's work: its inputs and links, the plan that fits them, and evaluating it."""

import copy
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import TEXT, Schema, spelled_as
from lakelogic_dagster.engines.protocol import Engine, Piece
from lakelogic_dagster.engines.registry import create_engine, lacking
from lakelogic_dagster.errors import ContractError, LakeLogicError, first_line
from lakelogic_dagster.locations.temp_folders import temporary_root
from lakelogic_dagster.plan.compile.compiler import compile_plan
from lakelogic_dagster.plan.flow.schema_drift import LikelyRename, likely_renames
from lakelogic_dagster.plan.model import RETURNED, ROWS, ExternalLogicInput, Plan
from lakelogic_dagster.plan.source_shape import (
    SECRET_VARIABLE,
    KnownInput,
    KnownInputs,
    Labels,
    RunStamp,
    SourceColumn,
)
from lakelogic_dagster.runtime.evaluate import external_logic
from lakelogic_dagster.runtime.evaluate.evaluation import Evaluation, Sinks
from lakelogic_dagster.runtime.links import naming_link
from lakelogic_dagster.sources.batch.batch import Batch
from lakelogic_dagster.sources.frames import frame_input
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory
from lakelogic_dagster.sql.ir.relations import Scan


def _labels(inputs: Sequence[Input]) -> Labels:
    return next((source.labels for source in inputs if source.labels), {})


def _seen(batch: Batch) -> KnownInput:
    # No row can show that a column is missing where there are none.
    return KnownInput(batch.shape, _labels([delivery.input for delivery in batch.deliveries]), batch.is_blank)


class CompiledBatch:
    """A batch and its links, with the plan that was compiled for them."""

    def __init__(
        self,
        contract: Contract,
        engine: Engine,
        batch: Batch,
        links: Mapping[str, Sequence[Input]],
        stamp: RunStamp,
    ) -> None:
        self.batch, self._contract, self._engine = batch, contract, engine
        self.stamp = replace(stamp, masking_secret=os.environ.get(SECRET_VARIABLE, ""))
        has_personal_fields = any(field.is_personal for field in contract.fields)
        erasures = batch.read_options.erasures
        of_links = erasures and replace(erasures, values=list(erasures.of_kind("anywhere")), is_for_link=True)
        self._beside = {}
        for name, inputs in links.items():
            with naming_link(name):
                self._beside[name] = Batch(
                    [Delivery(one) for one in inputs],
                    ReadOptions(has_personal_data=has_personal_fields, erasures=of_links),
                )
        self._seen = KnownInputs(_seen(batch), {name: _seen(link) for name, link in self._beside.items()})
        upstream = [self._seen.source, *self._seen.links.values()]
        self._is_personal = has_personal_fields or any(seen.labels for seen in upstream)
        # The source's pieces, where external logic makes a run go through them twice.
        self._read: list[Piece] | None = None
        self._returned = Batch([], ReadOptions())
        self.plan = self._compiled()
        if self.plan.handoff and not batch.is_blank:
            self._call_external_logic(self.plan.handoff)

    @property
    def renames(self) -> list[LikelyRename]:
        read_options, earlier = self.batch.read_options, self.stamp.earlier_columns
        if earlier is None or not read_options.fields:
            return []
        return list(
            likely_renames(
                self.batch.shape,
                [*read_options.fields, *read_options.step_types],
                read_options.personal,
                earlier,
            )
        )

    @property
    def gates(self) -> list[str]:
        """Those that close before a row is read. Inputs that are alike close one."""
        return [one.message for one in {(one.new, one.lacking): one for one in self.renames[::-1]}.values()]

    def _compiled(self) -> Plan:
        contract, engine = self._contract, self._engine.name
        withheld = frozenset(name for one in self.renames if one.is_personal for name in one.new)
        seen = replace(self._seen, source=replace(self._seen.source, withheld=withheld))
        plan = compile_plan(contract, seen, self.stamp)
        if plan.needs_secret and not self.stamp.masking_secret:
            raise LakeLogicError(
                f"{contract.name}: hashing needs a secret, also to deduplicate by a personal column, or "
                f"anyone could hash a guess and compare. Set ${SECRET_VARIABLE} to a long random text, the "
                "same for every run."
            )
        if missing := dict.fromkeys(
            name for relation in plan.relations for name in lacking(engine, relation)
        ):
            message = (
                f"{engine} cannot compute {', '.join(missing)} faithfully. Rewrite it, or use another engine."
            )
            raise ContractError([contract.fault(("engine",), message)])
        return plan

    def for_table(self, schema: Schema, stored: Schema) -> "CompiledBatch":
        """`stored` has the table's columns, and `schema` what they become.

        Where that is text, cells stay as written. Members keep their stored spelling.
        """
        shape = self.batch.shape
        texts = {name.lower() for name, one in schema.items() if one == TEXT and not self._contract.has_steps}

        def adapted(one: SourceColumn) -> SourceColumn:
            if (
                one.column.type.is_nested
                and (held := stored.get(one.name))
                and held.kind is one.column.type.kind
            ):
                spelled = spelled_as(held, one.column.type)
                return one if spelled == one.column.type else replace(one, members=spelled)
            return replace(one, inferred=None) if one.name.lower() in texts else one

        if (columns := tuple(map(adapted, shape.columns))) == shape.columns:
            return self
        other = copy.copy(self)
        other._seen = replace(
            self._seen, source=replace(self._seen.source, shape=replace(shape, columns=columns))
        )
        other.plan = other._compiled()
        return other

    def evaluate(self, sinks: Sinks, scratch: Path | None = None) -> Evaluation:
        self.batch.is_passing = not sinks.takes_raw
        with self._evaluation(sinks, scratch) as evaluation:
            evaluation.run(self._pieces())
            return evaluation

    def with_stamp(self, stamp: RunStamp, read: list[Piece] | None = None) -> "CompiledBatch":
        """The same batch, for a load. `read` are its pieces, where a run has kept them."""
        other = copy.copy(self)
        other.stamp = replace(stamp, masking_secret=self.stamp.masking_secret)
        other._read = self._read if read is None else read
        other.plan = other._compiled()
        return other

    def repeatable(self) -> "CompiledBatch":
        """A frame may be a stream, so its pieces are kept."""
        if self._read is None and not all(one.input.is_stored for one in self.batch.deliveries):
            self._read = list(self._engine.read(self.batch))
        return self

    def _pieces(self) -> Iterator[Piece]:
        yield from self._engine.read(self.batch) if self._read is None else self._read

    @contextmanager
    def _evaluation(self, sinks: Sinks, scratch: Path | None) -> Iterator[Evaluation]:
        """Spilled rows are not masked yet, so those of a contract that masks never go into the lake."""
        with tempfile.TemporaryDirectory(dir=temporary_root()) as private:
            masks = any(field.masking for field in self._contract.fields)
            try:
                evaluation = Evaluation(
                    self.plan, self._engine, Path(private) if masks or not scratch else scratch, sinks
                )
                for side in self.plan.side_tables:
                    is_link = side.table != RETURNED
                    with naming_link(side.name) if is_link else nullcontext():
                        evaluation.load(
                            side, self._engine.read(self._beside[side.name] if is_link else self._returned)
                        )
                yield evaluation
            except self._engine.errors as error:
                # An engine may quote the value that it failed on.
                detail = type(error).__name__ if self._is_personal else first_line(error)
                raise LakeLogicError(
                    f"{self._contract.name}: {self._engine.name} failed: {detail}. Nothing was published. "
                    "If memory and disk are not short, please report this."
                ) from None

    def _call_external_logic(self, handoff: ExternalLogicInput) -> None:
        """The rest of the plan, the quarantine's columns included, depends on what it returns."""
        logic = self._contract.external_logic
        assert logic is not None
        name = logic.engine or self._engine.name
        read: list[Piece] = []
        with self._evaluation(Sinks(raw=read.append), None) as evaluation:
            good = self._frame(list(evaluation.through(self._pieces(), handoff.stages)), handoff.schema, name)
            links = {
                link: self._frame(list(evaluation.across(relation)), schema, name)
                for link, (relation, schema) in handoff.links.items()
            }
        returned = external_logic.call(self._contract, logic, good, links, name, discreet=self._is_personal)
        self._read, self._returned = read, Batch([Delivery(frame_input(returned))], ReadOptions())
        self._seen = replace(self._seen, returned=_seen(self._returned))
        self.plan = self._compiled()

    def _frame(self, pieces: Sequence[Piece], schema: Schema, engine: str) -> Any:
        frame = self._engine.export(pieces, schema)
        if engine == self._engine.name:
            return frame
        other, batch = create_engine(engine), Batch([Delivery(frame_input(frame))], ReadOptions())
        return rows_as_read(batch, other, other.read(batch))


def rows_as_read(batch: Batch, engine: Engine, pieces: Iterable[Piece]) -> Any:
    """A batch's pieces as one of the engine's frames."""
    columns = {source.name: source.as_written for source in batch.shape.columns}
    as_written = Builder(Scan(ROWS, batch.shape.physical), ColumnFactory()).select(columns.values())
    schema = {name: column.type for name, column in columns.items()}
    return engine.export([engine.run(as_written, piece) for piece in pieces], schema)
