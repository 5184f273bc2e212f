"""pandas at the edges of the Polars engine: the rules run there, and results leave as pandas frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd  # type: ignore[import-untyped]
import pyarrow as pa

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.local import as_stored, read_files
from lakelogic_dagster.engines.polars.engine import PolarsEngine
from lakelogic_dagster.engines.protocol import Piece
from lakelogic_dagster.sql.ir.relations import Relation


class PandasEngine(PolarsEngine):
    name = "pandas"

    def __init__(self) -> None:
        super().__init__()
        self._polars = PolarsEngine()

    def runner_of(self, relation: Relation) -> str:
        return self._polars.runner_of(relation)

    def write(self, piece: Piece, schema: Schema, folder: Path) -> None:
        self._polars.write(piece, schema, folder)

    def export(self, pieces: Sequence[Piece], schema: Schema) -> Any:
        return _to_pandas(as_stored([self._polars.export(pieces, schema).to_arrow()], schema))

    def load(self, files: Sequence[Path], schema: Schema) -> Any:
        return _to_pandas(read_files(files, schema))


def _to_pandas(table: pa.Table) -> Any:
    # NumPy's types would turn an integer column with a missing value into floats.
    return table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
