"""The benchmark's orders, made without a random generator so that every machine gets the same."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl
import pyarrow.parquet as pq

from benchmarks.data.order_rules import STATUSES

COUNTRIES = ["DE", "FR", "GB", "NL", "NO", "PL", "SE", "US"]
_ROWS_AT_ONCE = 250_000
_TYPED = ("customer_id", "quantity", "amount", "ordered_on", "shipped_at")
# The value that breaks each of the twelve rules.
_FAULTS = [
    *((name, None) for name in ("order_id", "customer_id", "status", "amount", "ordered_on")),
    ("order_id", "ORD-12"),
    ("email", "no address"),
    ("quantity", 0),
    ("amount", -5.0),
    ("status", "lost"),
    ("country", "Norway"),
    ("shipped_at", datetime.datetime(2019, 1, 1)),
]


def _draw(salt: int, below: int) -> pl.Expr:
    mixed = (pl.col("n").cast(pl.UInt64) + salt * 1_000_003) * pl.lit(0x9E3779B97F4A7C15, pl.UInt64)
    mixed = mixed.xor(mixed // 2**29) * pl.lit(0xBF58476D1CE4E5B9, pl.UInt64)
    return (mixed // 2**32 % below).cast(pl.Int64)


def frames(
    rows: int,
    *,
    bad_one_in: int = 50,
    copies: int = 1,
    quoted: bool = False,
    nested: bool = False,
    unusual_one_in: int = 0,
) -> Iterator[pl.DataFrame]:
    day = pl.lit(datetime.date(2024, 1, 1)) + pl.duration(days=_draw(7, 365))
    size = ', 12" pack' if quoted else ""
    columns = {
        "order_id": pl.format("ORD-{}", pl.col("n").cast(pl.String).str.zfill(8)),
        "email": pl.format("customer{}@example.com", _draw(1, 500_000)),
        "status": pl.lit(pl.Series(STATUSES)).gather(_draw(2, len(STATUSES))),
        "country": pl.lit(pl.Series(COUNTRIES)).gather(_draw(3, len(COUNTRIES))),
        "product": pl.format("item {}{}", _draw(4, 20_000), pl.lit(size)),
        "customer_id": _draw(1, 500_000) + 1,
        "quantity": _draw(5, 20) + 1,
        "amount": (_draw(6, 100_000) / 100).round(2),
        "ordered_on": day,
        "shipped_at": day.cast(pl.Datetime("us")) + pl.duration(seconds=_draw(8, 500_000)),
    }
    fault = pl.when(pl.col("n") % bad_one_in == 0).then(pl.col("n") // bad_one_in % len(_FAULTS))
    for number, (name, value) in enumerate(_FAULTS):
        columns[name] = pl.when(fault == number).then(pl.lit(value)).otherwise(columns[name])
    if nested:
        due = pl.concat_list(day, day + pl.duration(days=30)).cast(pl.List(pl.String))
        columns |= {"buyer": pl.struct(id=columns["customer_id"], country=columns["country"]), "due_on": due}
    for name in _TYPED if unusual_one_in else ():
        text = columns[name].cast(pl.String)
        columns[name] = pl.when(pl.col("n") % unusual_one_in == 1).then(" " + text).otherwise(text)
    for start in range(0, rows, _ROWS_AT_ONCE):
        frame = pl.select(n=pl.int_range(start, min(start + _ROWS_AT_ONCE, rows))).select(**columns)
        yield frame.select(pl.all().name.suffix(str(copy or "")) for copy in range(copies))


def write(
    path: Path,
    rows: int,
    *,
    malformed_one_in: int = 0,
    european: bool = False,
    iso: bool = False,
    **shape: Any,
) -> Path:
    """In the format of its ending. A file that is already there is kept."""
    if path.exists():
        return path
    unfinished, parts = path.with_name(f".{path.name}"), frames(rows, **shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        schema = next(frames(1, **shape)).to_arrow().schema
        with pq.ParquetWriter(unfinished, schema, compression="zstd") as writer:
            for frame in parts:
                writer.write_table(frame.to_arrow())
    elif path.suffix == ".xlsx":
        _write_workbook(unfinished, pl.concat(parts))
    elif path.suffix == ".json":
        pl.concat(parts).write_json(unfinished)
    else:
        with unfinished.open("w") as file:
            for frame in parts:
                is_csv = path.suffix == ".csv"
                text = _as_csv(frame, not file.tell(), european, iso) if is_csv else frame.write_ndjson()
                file.write(_malformed(text, malformed_one_in) if malformed_one_in else text)
    return unfinished.rename(path)


def _as_csv(frame: pl.DataFrame, has_header: bool, is_european: bool, is_iso: bool) -> str:
    day = "%d.%m.%Y" if is_european else "%Y-%m-%d"
    return frame.write_csv(
        include_header=has_header,
        separator=";" if is_european else ",",
        decimal_comma=is_european,
        date_format=day,
        datetime_format=f"{day}T%H:%M:%S%.3fZ" if is_iso else f"{day} %H:%M:%S",
    )


def _write_workbook(path: Path, frame: pl.DataFrame) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (frame.columns, *frame.rows()):
        sheet.append(row)
    book.save(path)


def _malformed(text: str, one_in: int) -> str:
    return "".join(
        f"{line},one,too,many\n" if number % one_in == one_in - 7 else f"{line}\n"
        for number, line in enumerate(text.splitlines())
    )
