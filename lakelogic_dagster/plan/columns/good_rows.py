"""The columns of a good row: its fields, what the schema policy lets through, and lineage columns."""

from lakelogic_dagster.contract.sections.partitions import PARTITION_COLUMN
from lakelogic_dagster.datatypes import BOOLEAN, NULL, TEXT, TIMESTAMP
from lakelogic_dagster.plan.columns.rejected_rows import per_input, source_name
from lakelogic_dagster.plan.flow.flow import UNKNOWN, UNKNOWN_FIELDS, Flow
from lakelogic_dagster.plan.flow.schema_drift import is_member
from lakelogic_dagster.plan.flow.stages import FinishedStage
from lakelogic_dagster.plan.model import ColumnOrigin
from lakelogic_dagster.plan.quarantine_columns import SOURCE_COLUMN
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN, is_own_column
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Column, Expr, Literal


def unknown_columns(flow: Flow) -> list[str]:
    known = [*flow.fields, *flow.absent, *_empty_objects(flow)]
    return [name for name in flow.columns if flow.fields and name not in known and not is_own_column(name)]


def _empty_objects(flow: Flow) -> list[str]:
    """They would have been flattened, had any record had one."""
    flattens = flow.contract.source.flatten_nested
    empty = [name for name, one in flow.columns.items() if flattens and one.type == NULL]
    return [
        name
        for name in empty
        if name not in flow.fields and any(is_member(other, name) for other in flow.columns)
    ]


def apply_schema_policy(flow: Flow) -> None:
    if flow.contract.schema_policy.unknown_fields == "quarantine":
        present = {name: _is_present(flow.columns[name], flow) for name in unknown_columns(flow)}
        if present:
            listed = ops.join_present(", ", [ops.when(found, name) for name, found in present.items()])
            flow.reject(
                UNKNOWN_FIELDS,
                ops.any_of(*present.values()),
                ops.concat(f"{UNKNOWN_FIELDS}: ", listed),
                UNKNOWN,
            )
    if flow.contract.server.cast_to_string:
        for name in [name for name in flow.columns if name not in flow.fields and not is_own_column(name)]:
            flow.cast_as(name, TEXT, str(TEXT))


def _is_present(column: Column, flow: Flow) -> Expr:
    """A row has a column if its input does, or, where records name their own columns, if it has a value."""
    origins = flow.column_lineage.lineage(column)
    source = next((one for one in flow.shape.columns if (ColumnOrigin(one.name),) == origins), None)
    if source is None or not flow.carried:
        return ops.TRUE
    pairs = zip(source.spellings, flow.shape.inputs, strict=True)
    in_header = [spelling is not None and not one.sparse for spelling, one in pairs]
    return ops.any_of(
        per_input(flow.carried, in_header, BOOLEAN), ops.not_null(flow.carried[source.column.name])
    )


def good_columns(stage: FinishedStage, flow: Flow) -> dict[str, Expr]:
    left_out = unknown_columns(flow) if flow.contract.schema_policy.unknown_fields != "allow" else []
    left_out += _empty_objects(flow)
    lineage = _lineage(stage, flow) if flow.contract.lineage.enabled else {}
    if flow.contract.has_slices:
        lineage[PARTITION_COLUMN] = Literal(TEXT, flow.partition_key)
    replaced = {DELIVERY_COLUMN, *(name.lower() for name in lineage)}
    if flow.source_name and SOURCE_COLUMN not in flow.fields:
        replaced.add(SOURCE_COLUMN)
    names = [name for name in dict.fromkeys([*flow.fields, *stage.columns]) if name in stage.columns]
    kept = {
        name: stage.columns[name] for name in names if name not in left_out and name.lower() not in replaced
    }
    return {**kept, **lineage}


def _lineage(stage: FinishedStage, flow: Flow) -> dict[str, Expr]:
    contract, wanted = flow.contract, flow.contract.lineage
    now = Literal(TIMESTAMP, flow.stamp.now)
    offered = (
        (wanted.capture_source_path, wanted.source_column_name, source_name(stage, flow.shape)),
        (wanted.capture_run_id, wanted.run_id_column_name, ops.lit(flow.stamp.run_id)),
        (wanted.capture_timestamp, wanted.timestamp_column_name, now),
        (wanted.capture_contract_name, wanted.contract_name_column_name, ops.lit(contract.name)),
        (wanted.capture_domain, wanted.domain_column_name, Literal(TEXT, contract.info.domain)),
        (wanted.capture_system, wanted.system_column_name, Literal(TEXT, contract.info.system)),
        (wanted.capture_created_at, wanted.created_at_column_name, now),
        (
            wanted.capture_created_by,
            wanted.created_by_column_name,
            Literal(TEXT, wanted.created_by_override or flow.stamp.user),
        ),
    )
    preserved = {
        f"{wanted.upstream_prefix}_{name.lstrip('_')}": stage.columns.get(name) or ops.null(NULL)
        for name in wanted.preserve_upstream
    }
    return {**preserved, **{name: value for is_wanted, name, value in offered if is_wanted}}
