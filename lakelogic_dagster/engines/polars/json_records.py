"""A record as JSON by Polars' own encoder, wherever that spells its values as they are defined."""

import datetime

import polars as pl

from lakelogic_dagster.datatypes import Kind
from lakelogic_dagster.sql.ir.expressions import Call

_SECOND = 1_000_000


def quick_record(call: Call, *args: pl.Expr) -> pl.Expr:
    """NULL for a record that it declines."""
    members, conditions = [], []
    for at in range(0, len(args), 2):
        value = args[at + 1]
        if (is_alike := _is_spelled_alike(value, call.args[at + 1].type.kind)) is not None:
            conditions.append(is_alike.fill_null(True))
            # The encoder fails on a year that it has no spelling for.
            value = pl.when(is_alike).then(value)
        members.append(value.alias(call.constant(at)))
    encoded = pl.struct(members).struct.json_encode()
    return pl.when(*conditions).then(encoded) if conditions else encoded


def _is_spelled_alike(value: pl.Expr, kind: Kind) -> pl.Expr | None:
    match kind:
        case Kind.FLOAT:
            # Without an exponent, and zero without a sign.
            return value.abs().is_between(1e-4, 1e15) | (value.reinterpret(dtype=pl.Int64) == 0)
        case Kind.DATE:
            return value.is_between(datetime.date.min, datetime.date.max)
        case Kind.TIMESTAMP:
            # The encoder gives a fraction three digits or six, even if the last is a zero.
            micros = value.cast(pl.Int64) % _SECOND
            last = pl.when(micros % 1000 == 0).then(micros // 1000).otherwise(micros) % 10
            in_era = value.is_between(datetime.datetime.min, datetime.datetime.max)
            return in_era & ((micros == 0) | (last != 0))
    return None
