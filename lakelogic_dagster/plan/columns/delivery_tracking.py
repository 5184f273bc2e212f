"""What a load stages besides a run's rows, so that a later load can find them by their delivery."""

from collections.abc import Container, Mapping, Sequence

from lakelogic_dagster.datatypes import INT64, NULL, TEXT, Schema
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.columns.masking import Masks
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.flow.stages import DISCARDED, FinishedStage
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN, INPUT, RECORD
from lakelogic_dagster.plan.writes import change_log_columns
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.ir.relations import Relation
from lakelogic_dagster.sql.types.field_casts import fit

# The names of the side outputs: deduplication's claims, the keys of quarantined rows, and in a replay, where
# each good row came from.
CLAIMS, QUARANTINED_KEYS, ORIGINS = "claims", "quarantined_keys", "origins"


def delivery_of(flow: Flow, stage: FinishedStage) -> Expr:
    """A batch's deliveries have consecutive numbers. A row that is made of several counts as the first's."""
    load = flow.stamp.load
    assert load is not None
    if not (index := stage.carried.get(INPUT.name)) or len(flow.shape.inputs) < 2:
        return ops.lit(load.first_delivery)
    return ops.integer("add", ops.coalesce(ops.convert(index, INT64), 0), load.first_delivery)


def _origin(flow: Flow, stage: FinishedStage) -> dict[str, Expr]:
    values = (delivery_of(flow, stage), stage.carried.get(RECORD.name) or ops.null(INT64), stage.part)
    return dict(zip(change_log_columns.ORIGIN, values, strict=True))


def tracked_columns(flow: Flow, last: FinishedStage) -> dict[str, Expr]:
    """Those that follow a good row's own when it is staged."""
    if not (load := flow.stamp.load):
        return {}
    if load.has_change_log:
        return _origin(flow, last)
    return {DELIVERY_COLUMN: delivery_of(flow, last)} if flow.contract.strategy == "append" else {}


class SideOutputs:
    """The rows that a load stages beside the good and the quarantined, such as the change log's."""

    def __init__(
        self, flow: Flow, stages: Sequence[FinishedStage], good: Mapping[str, Expr], masks: Masks
    ) -> None:
        self._flow, self._masks = flow, masks
        self.schemas: dict[str, Schema] = {}
        self.of_stage: list[dict[str, Relation]] = [{} for _ in stages]
        if not (load := flow.stamp.load):
            return
        if load.has_claims:
            self._claims(
                stages,
                {
                    one
                    for value in good.values()
                    for one in flow.column_lineage.value_lineage.columns(value, whole=True)
                },
            )
        if load.has_snapshots:
            self._quarantined_keys(stages, good)
        if flow.shape.decided and flow.shape.decided.is_replay:
            self.schemas[ORIGINS] = change_log_columns.ORIGIN
            passing = stages[-1].passing(flow.names)
            self.of_stage[-1][ORIGINS] = passing.select(_origin(flow, stages[-1]).values())

    def _claims(self, stages: Sequence[FinishedStage], published: Container[Expr]) -> None:
        flow, steps = self._flow, list(enumerate(self._flow.deduplications))
        sorts = {
            change_log_columns.sort_column(step, at): column
            for step, one in steps
            for at, column in enumerate(one.sort_by.values())
        }
        self.schemas[CLAIMS] = schema = {
            **change_log_columns.CLAIM,
            **{name: one.type for name, one in sorts.items() if one.type != NULL},
        }
        for step, one in steps:
            # Without the secret, a personal value that the table lacks could be guessed from its hash.
            is_masked = any(
                self._masks.set_aside(name, key) != key
                or (
                    flow.column_lineage.is_personal(key)
                    and key not in published
                    and not flow.column_lineage.masking_of(key)
                )
                for name, key in one.on.items()
            )
            flow.column_lineage.needs_secret |= is_masked
            values = {
                **_origin(flow, stage := stages[one.stage]),
                change_log_columns.STEP: ops.lit(step),
                change_log_columns.KEY: change_log_columns.claimed_key(
                    one.on, flow.stamp.masking_secret * is_masked
                ),
                **{
                    change_log_columns.sort_column(step, at): key
                    for at, key in enumerate(one.sort_by.values())
                },
            }
            self.of_stage[one.stage][CLAIMS] = stage.rows(flow.names, one.competes).select(
                values.get(name) or ops.null(datatype) for name, datatype in schema.items()
            )

    def _quarantined_keys(self, stages: Sequence[FinishedStage], good: Mapping[str, Expr]) -> None:
        """A key that cannot be told is null. A row that plainly has none is left out."""
        flow = self._flow
        names = [name for written in flow.contract.business_key for name in matches(written, good)[:1]]
        own = {**change_log_columns.ORIGIN, change_log_columns.KIND: TEXT}
        self.schemas[QUARANTINED_KEYS] = {**{name: good[name].type for name in names}, **own}
        for stage, outputs in zip(stages, self.of_stage, strict=True):
            is_discard = stage.row_count.step == DISCARDED
            if stage.is_bad == ops.FALSE and not is_discard:
                continue
            key = [self._key_at(stage, name, good[name]) for name in names]
            may_have_one = ops.any_of(stage.is_unfit, ops.all_of(*map(ops.not_null, key)))
            is_known = all(name in stage.columns for name in names)
            is_held = ops.all_of(stage.is_bad, may_have_one if is_known else ops.TRUE)
            # The source still has a discarded record's key, if that can be told.
            is_discarded = ops.all_of(stage.is_removed, *map(ops.not_null, key))
            rows = stage.rows(flow.names, is_discarded if is_discard else is_held)
            values = [*key, *_origin(flow, stage).values(), ops.lit(change_log_columns.QUARANTINED)]
            outputs[QUARANTINED_KEYS] = rows.select(values)

    def _key_at(self, stage: FinishedStage, name: str, published: Expr) -> Expr:
        if not (column := stage.columns.get(name)):
            return ops.null(published.type)
        return self._masks.published(
            name, column if column.type == published.type else fit(column, published.type)
        )
