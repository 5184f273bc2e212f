"""Saving a result's rows in the format that a file's ending names."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from lakelogic_dagster.engines.local import collected
from lakelogic_dagster.errors import LakeLogicError, StorageError, first_line
from lakelogic_dagster.sources.values.python_values import as_json

if TYPE_CHECKING:
    import polars as pl

_ENDINGS = (".csv", ".parquet", ".jsonl", ".ndjson", ".json")


def check(paths: Sequence[Path], inputs: Collection[str]) -> None:
    """Refuse before the run what could not be saved after it."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise LakeLogicError("--output-good and --output-bad name the same file. Give each its own.")
    for path in paths:
        if path.suffix.lower() not in _ENDINGS:
            raise LakeLogicError(
                f"{path}: cannot tell the format to write. End the name in {', '.join(_ENDINGS)}."
            )
        if str(path.resolve()) in inputs:
            raise LakeLogicError(f"{path} is an input of a contract. Save the output elsewhere.")


def save(frame: Any, path: Path, *, is_untrusted: bool = False, **csv_dialect: Any) -> None:
    """With `is_untrusted`, no cell of a CSV file can start a formula."""
    import polars as pl

    ending = path.suffix.lower()
    rows = pl.DataFrame(collected(frame))
    if ending != ".parquet":
        rows = rows.with_columns(pl.selectors.binary().bin.encode("hex"))
    unfinished = path.with_name(f".{path.name}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as file:
            if ending == ".csv":
                nested = [column for column in rows if column.dtype.is_nested()]
                texts = {
                    one.name: [None if value is None else as_json(value) for value in one.to_list()]
                    for one in nested
                }
                rows = rows.with_columns(pl.Series(name, values, pl.String) for name, values in texts.items())
                if is_untrusted:
                    _write_for_spreadsheets(rows, file)
                else:
                    rows.write_csv(file, **csv_dialect)
            elif ending == ".parquet":
                rows.write_parquet(file)
            else:
                (rows.write_json if ending == ".json" else rows.write_ndjson)(file)
        unfinished.replace(path)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise StorageError(f"{path}: cannot be written: {first_line(error)}.") from None


def _write_for_spreadsheets(rows: "pl.DataFrame", file: BinaryIO) -> None:
    import polars as pl

    from lakelogic_dagster.operations.quarantine.edit_files import without_formula

    texts = (one for one in rows if one.dtype == pl.String)
    rows = rows.with_columns(pl.Series(one.name, map(without_formula, one), pl.String) for one in texts)
    # Quotes keep a cell whole where the spreadsheet expects another separator.
    rows.rename(lambda name: without_formula(name) or "").write_csv(file, quote_style="non_numeric")
