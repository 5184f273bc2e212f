"""Polars columns as other types."""

import polars as pl
import pyarrow as pa

from lakelogic_dagster.datatypes import BINARY, NULL, TEXT, DataType
from lakelogic_dagster.engines.polars.lowerings import polars_type
from lakelogic_dagster.sql.types.grammar import read_constant

TEXTUAL = (TEXT, NULL, BINARY)


def printed(values: pl.Series) -> pl.Series:
    """As text that the grammar reads back."""
    text = values.cast(pl.String)
    return text.str.strip_suffix(".000000") if values.dtype == pl.Datetime else text


def converted(values: pl.Series, datatype: DataType) -> pl.Series:
    """Null where a value does not fit."""
    target = polars_type(datatype)
    if values.dtype == pl.String and datatype not in TEXTUAL:
        distinct = values.drop_nulls().unique(maintain_order=True)
        read = pl.Series([read_constant(text, datatype) for text in distinct], dtype=target)
        return values.replace_strict(distinct, read, default=None, return_dtype=target)
    if values.dtype.is_nested() != datatype.is_nested:
        return pl.repeat(None, len(values), dtype=target, eager=True)
    return printed(values) if target == pl.String else values.cast(target, strict=False)


def as_lists(items: pl.Series, lengths: pl.Series) -> pl.Series:
    offsets = pl.concat([pl.Series([0]), lengths.cast(pl.Int64).cum_sum()])
    return pl.Series(pa.LargeListArray.from_arrays(offsets.to_arrow(), items.rechunk().to_arrow()))


def as_json(values: pl.Series) -> pl.Series:
    encoded = values.alias("v").to_frame().to_struct().struct.json_encode()
    return encoded.str.strip_prefix('{"v":').str.strip_suffix("}")
