"""The resource that says where tables go and what computes them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from lakelogic_dagster.contract.files.defaults import Settings
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.engines.registry import DEFAULT_ENGINE, create_engine, engine_named
from lakelogic_dagster.errors import ContractError, LakeLogicError
from lakelogic_dagster.storage.lake import Lake, SharedDatabase


class LakeResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The lake that contracts publish to. Contract assets need it under the key `lake`."""

    root: str | None = Field(
        default=None, description="The folder of the tables. Default: $LAKELOGIC_LAKE, else ./lake."
    )
    engine: str = Field(default=DEFAULT_ENGINE, description="The engine of contracts that name none.")
    storage_options: dict[str, str] = Field(
        default={},
        repr=False,
        description="Credentials and endpoints of remote storage, in place of the provider's usual chain. "
        "Give a secret as EnvVar('NAME') or '${NAME}'.",
    )
    environment: str | None = Field(
        default=None, description="Which of the project's environments. Default: $LAKELOGIC_ENV."
    )
    placeholders: dict[str, str] = Field(
        default={}, description="Values for {placeholders}, over those of the project's files."
    )
    # A `DuckDBResource`, and a `LazyPySparkResource` or a `PySparkResource`. Naming their types would import
    # DuckDB and Spark for everyone.
    duckdb: dg.ResourceDependency[Any] = None  # type: ignore[assignment]
    spark: dg.ResourceDependency[Any] = None  # type: ignore[assignment]


def settings_of(lake: LakeResource) -> Settings:
    """Contracts are loaded with these before Dagster has resolved the resource's environment variables."""

    def resolved(value: str) -> str:
        return value.get_value() or "" if isinstance(value, dg.EnvVar) else value

    placeholders = {name: resolved(value) for name, value in lake.placeholders.items()}
    return Settings(lake.environment and resolved(lake.environment), placeholders)


def lake_for(contract: Contract, resource: LakeResource) -> Lake:
    environment, placeholders = contract.membership.settings
    wanted = settings_of(resource)
    is_same_environment = (wanted.environment or environment) == environment
    if not (is_same_environment and wanted.placeholders.items() <= placeholders.items()):
        message = (
            "the resource's environment or placeholders are not those that the contract was loaded with. "
            "Give the resource to build_contract_definitions, or the same values to load_contract."
        )
        raise ContractError([contract.fault((), message)])
    return Lake.at(resource.root, resource.storage_options, _shared_database(resource))


def _shared_database(lake: LakeResource) -> SharedDatabase | None:
    if lake.duckdb is None:
        return None
    from dagster_duckdb import DuckDBResource

    if not isinstance(lake.duckdb, DuckDBResource):
        raise LakeLogicError(
            f"LakeResource.duckdb is a {type(lake.duckdb).__name__}. Give it a DuckDBResource."
        )
    return SharedDatabase(lake.duckdb.database, lake.duckdb.get_connection)


def spark_engine(lake: LakeResource) -> Engine:
    if lake.spark is None:
        return create_engine("spark")
    if not hasattr(type(lake.spark), "spark_session"):
        raise LakeLogicError(
            f"LakeResource.spark is a {type(lake.spark).__name__}. "
            "Give it a LazyPySparkResource or a PySparkResource."
        )
    return create_engine("spark", spark_session=lambda: lake.spark.spark_session)


@contextlib.contextmanager
def engine_for(contract: Contract, lake: LakeResource) -> Iterator[Engine]:
    name = engine_named(contract.engine or lake.engine)
    if name != "duckdb" or (shared := _shared_database(lake)) is None:
        yield spark_engine(lake) if name == "spark" else create_engine(name)
        return
    with shared.exclusive() as connection:
        yield create_engine(name, connection)
