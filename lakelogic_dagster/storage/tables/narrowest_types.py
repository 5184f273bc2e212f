"""The type that a stored column's values show, which may be narrower than the one it is stored as."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.arrow_types import from_arrow
from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.locations import Location
from lakelogic_dagster.sources.parquet.decoding import open_parquet


def shown_types(files: Iterable[Location], column: str) -> Iterator[DataType]:
    """One for each batch of rows: NULL wherever it has no value, and `INT54` where a float would do."""
    for file in files:
        with file.open() as stream, open_parquet(stream) as source:
            names = [name for name in source.schema_arrow.names if name.lower() == column.lower()]
            for batch in source.iter_batches(columns=names) if names else ():
                yield _shown(batch[0])


def _shown(values: pa.Array) -> DataType:
    datatype = from_arrow(values.type)
    if values.null_count == len(values):
        return dt.NULL
    if datatype.kind is Kind.LIST and not pa.types.is_map(values.type):
        return dt.list_of(_shown(values.flatten()))
    if datatype.kind is Kind.MAP:
        return dt.map_of(_shown(values.items))
    if datatype.kind is Kind.STRUCT:
        members = zip(datatype.members, values.flatten(), strict=True)
        return dt.struct_of({name: _shown(member) for (name, _), member in members})
    if datatype == dt.INT64 and all(abs(end) <= 2**53 for end in pc.min_max(values).as_py().values()):
        return dt.INT54
    return datatype
