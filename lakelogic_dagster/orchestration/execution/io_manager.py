"""Hands a contract's tables to downstream assets, as the frame that each one's annotation names."""

import functools
import typing
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import dagster as dg

from lakelogic_dagster.contract.sections.partitions import PARTITION_COLUMN
from lakelogic_dagster.engines.registry import create_engine, engine_named
from lakelogic_dagster.orchestration.errors import errors_as_failures
from lakelogic_dagster.orchestration.execution.upstream_wait import wait_for
from lakelogic_dagster.orchestration.graph.asset_graph import TableHandle, io_manager_key
from lakelogic_dagster.orchestration.options import identifier
from lakelogic_dagster.orchestration.resource import LakeResource, lake_for, spark_engine
from lakelogic_dagster.plan.quarantine_columns import ACTIVE, STATE_COLUMN
from lakelogic_dagster.plan.source_shape import Labels
from lakelogic_dagster.runtime.table_frames import TableFrames

# The input of a contract whose source is an asset. It must learn what is personal in the rows.
SOURCE = "lakelogic_source"


class LabelledFrame(NamedTuple):
    frame: Any
    labels: Labels


def _duckdb_relation(rows: TableFrames, _: LakeResource) -> Any:
    import duckdb

    # On the default connection, so that `duckdb.sql` can join it with the asset's other inputs.
    lazy = rows.lazy()  # noqa: F841 (DuckDB finds it by its name)
    return duckdb.sql("SELECT * FROM lazy")


# By library and class, which tells a type without importing every library.
_LOADERS: dict[tuple[str, str], Callable[[TableFrames, LakeResource], Any]] = {
    ("polars", "DataFrame"): lambda rows, _: rows.lazy().collect(),
    ("polars", "LazyFrame"): lambda rows, _: rows.lazy(),
    ("pandas", "DataFrame"): lambda rows, _: rows.on(create_engine("pandas")),
    ("pyarrow", "Table"): lambda rows, _: rows.arrow(),
    ("duckdb", "DuckDBPyRelation"): _duckdb_relation,
    ("pyspark", "DataFrame"): lambda rows, lake: rows.on(spark_engine(lake)),
}
_OF_ENGINE = {"duckdb": ("duckdb", "DuckDBPyRelation"), "spark": ("pyspark", "DataFrame")}


class _TableLoader(dg.IOManager):
    def __init__(
        self, lake: LakeResource, instance: dg.DagsterInstance | None, run: dg.DagsterRun | None
    ) -> None:
        self._lake, self._instance, self._run = lake, instance, run
        # By op, the personal columns that it was handed. They are still that in the frame that it returns.
        self.personal: defaultdict[str | None, set[str]] = defaultdict(set)
        # And the others, in lower case.
        self.impersonal: defaultdict[str | None, set[str]] = defaultdict(set)

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        raise dg.Failure("Only a contract writes to the lake. Put @contract_asset on this function.")

    def load_input(self, context: dg.InputContext) -> Any:
        assert context.upstream_output is not None
        handle = TableHandle.within(context.upstream_output.definition_metadata or {})
        if handle is None:
            raise dg.Failure(
                f"{context.asset_key.to_user_string()} has lost its metadata 'contract', which says where "
                "its table is. Change its spec with merge_attributes, or in a ContractTranslator."
            )
        # No op reads a value that is loaded outside a run.
        reader = context.op_def.name if self._run else None
        is_waiting = not handle.is_quarantine and reader != identifier(handle.keys[0].path)
        if self._instance and self._run and is_waiting:
            wait_for([handle.keys], self._instance, self._run)
        is_source = context.has_input_name and context.name == SOURCE
        has_no_partitions = context.has_asset_partitions and not context.asset_partition_keys
        if has_no_partitions and not is_source and _takes_none(context.dagster_type.typing_type):
            return None  # As before the first partition of an asset that depends on itself.
        with errors_as_failures():
            if is_source:
                rows = self._rows(handle, context)
                is_spark = self._engine(handle) == "spark"
                return LabelledFrame(
                    rows.on(spark_engine(self._lake)) if is_spark else rows.lazy(), rows.labels
                )
            load, rows = _LOADERS[self._kind(handle, context)], self._rows(handle, context)
            personal = {name for name, labels in rows.labels.items() if "pii" in labels}
            self.personal[reader] |= personal
            self.impersonal[reader] |= {name.lower() for name in rows.columns if name not in personal}
            return load(rows, self._lake)

    def _engine(self, handle: TableHandle) -> str:
        return engine_named(handle.contract.engine or self._lake.engine)

    def _kind(self, handle: TableHandle, context: dg.InputContext) -> tuple[str, str]:
        annotation = context.dagster_type.typing_type
        if annotation in (Any, None, object):
            engine = self._engine(handle)
            return _OF_ENGINE.get(engine, (engine, "DataFrame"))
        for one in (annotation, *(typing.get_args(annotation) if _takes_none(annotation) else ())):
            kind = (one.__module__.partition(".")[0].lstrip("_"), getattr(one, "__name__", ""))
            if kind in _LOADERS:
                return kind
        raise dg.Failure(
            f"{context.asset_key.to_user_string()} cannot be loaded as {context.dagster_type.display_name}. "
            f"Annotate the argument as one of: {', '.join(map('.'.join, _LOADERS))}.",
            allow_retries=False,
        )

    def _rows(self, handle: TableHandle, context: dg.InputContext) -> TableFrames:
        targets = lake_for(handle.contract, self._lake).targets(handle.contract)
        wanted: dict[str, Collection[str]] = {STATE_COLUMN: [ACTIVE]} if handle.is_quarantine else {}
        if context.has_asset_partitions:
            wanted[PARTITION_COLUMN] = context.asset_partition_keys
        return TableFrames(targets.quarantine if handle.is_quarantine else targets.good, wanted)


def _takes_none(annotation: object) -> bool:
    return annotation is Any or type(None) in typing.get_args(annotation)


@functools.cache
def bundled_io_manager(lake_key: str) -> dict[str, dg.IOManagerDefinition]:
    """Dagster takes one key from several assets only if each brings the very same object."""

    @dg.io_manager(required_resource_keys={lake_key}, description="Reads the tables that contracts publish.")
    def contract_tables(context: dg.InitResourceContext) -> _TableLoader:
        return _TableLoader(getattr(context.resources, lake_key), context.instance, context.run)

    return {io_manager_key(lake_key): contract_tables}
