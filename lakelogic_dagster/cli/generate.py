"""`lakelogic generate`."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl
import typer

from lakelogic_dagster.authoring.generation.generator import DataGenerator, generate_project
from lakelogic_dagster.cli.output import rows as outputs
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.source_options import SourceOptions
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.plan.project import load_project

_ENDING_OF = {"csv": ".csv", "tsv": ".csv", "json": ".json", "jsonl": ".jsonl", "ndjson": ".ndjson"}


def write_rows(
    path: Path,
    output: Path,
    rows: int,
    seed: int,
    invalid_ratio: float,
    *,
    explain: bool,
    links: Mapping[str, str],
) -> None:
    if path.is_dir():
        if output.is_file():
            raise LakeLogicError(f"{output} is a file. A folder of contracts gives a folder of files.")
        frames = generate_project(path, rows, seed, invalid_ratio, explain=explain, links=links)
        for name, contract in load_project(path).contracts.items():
            if name in frames:
                _save(frames[name], output / f"{name}{_ending(contract)}", contract)
        return
    outputs.check([output], [str(Path(file).resolve()) for file in links.values()])
    generator = DataGenerator.from_contract(path, links=links)
    _save(generator.generate(rows, seed, invalid_ratio, explain=explain), output, generator.contract)


def _ending(contract: Contract) -> str:
    source = contract.source
    written = source.format or PurePosixPath(source.pattern or source.path or "").suffix.lstrip(".").lower()
    is_text = source.options.separator or source.options.encoding or not source.options.is_headed
    usual = (
        ".json"
        if source.options.records_at
        else ".csv"
        if is_text or source.options.skip_footer
        else ".parquet"
    )
    return _ENDING_OF.get(written, usual)


def _with_surroundings(text: str, file: Path, options: SourceOptions) -> str:
    """What the options say that a reader must get past."""
    if options.records_at and file.suffix.lower() != ".csv":
        if file.suffix.lower() != ".json":
            text = "[" + text.rstrip().replace("\n", ",\n") + "]"
        for key in reversed(options.records_at.split(".")):
            text = f"{{{json.dumps(key)}: {text}}}"
    return "\n" * (options.skip_rows or 0) + text + "footer\n" * (options.skip_footer or 0)


def _save(rows: pl.DataFrame, file: Path, contract: Contract) -> None:
    """In the dialect that the contract says its files have."""
    options, dialect = contract.source.options, dict[str, Any]()
    if file.suffix.lower() == ".csv":
        separator = options.separator or ("\t" if contract.source.format == "tsv" else ",")
        if len(separator.encode()) > 1:
            raise LakeLogicError(
                f"{file}: cannot be written with the delimiter {separator!r}. Write .parquet."
            )
        dialect = {
            "separator": separator,
            "include_header": options.is_headed,
            "decimal_comma": bool(options.decimal_comma),
        }
        dialect |= (
            {"quote_style": "never"}
            if options.quote_char == ""
            else {"quote_char": options.quote_char or '"'}
        )
    outputs.save(rows, file, **dialect)
    if file.suffix.lower() != ".parquet" and options.model_fields_set:
        text = _with_surroundings(file.read_bytes().decode(), file, options)
        try:
            file.write_bytes(text.encode(options.encoding or "utf-8"))
        except UnicodeEncodeError:
            file.unlink()
            raise LakeLogicError(
                f"{file}: {options.encoding} cannot spell all values. Write .parquet."
            ) from None
    typer.echo(f"Wrote {rows.height:,} rows to {file}.")
