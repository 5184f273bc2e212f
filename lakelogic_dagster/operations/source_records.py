"""Looking through a contract's inputs for a few records, and running the contract on those alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.engines.local import collected
from lakelogic_dagster.runtime import runner
from lakelogic_dagster.runtime.result import ValidationResult
from lakelogic_dagster.runtime.run import Run
from lakelogic_dagster.sources.batch.column_names import ColumnNames
from lakelogic_dagster.sources.batch.input_parts import reading
from lakelogic_dagster.sources.batch.spooled_input import SpooledInput
from lakelogic_dagster.sources.inputs import Chunk, Input
from lakelogic_dagster.sources.read_options import ReadOptions

# Takes records under the contract's names for their columns, and the texts of those that are malformed.
Test = Callable[[pa.Table, pa.Array], pa.Array]


@dataclass(frozen=True)
class FoundRecords:
    """Some records of one input, with their numbers there."""

    input: SpooledInput
    numbers: Sequence[int]


def records_in(source: Input, read_options: ReadOptions, test: Test) -> FoundRecords | None:
    with reading(source, read_options):
        input_schema, numbers = source.inspect(read_options), list[int]()
        names = ColumnNames(read_options).of(source, [name for name, _ in input_schema.columns])

        def chunks() -> Iterator[Chunk]:
            seen = 0
            for chunk in source.chunks(input_schema):
                own = pa.arange(seen + 1, seen + 1 + chunk.rows) if chunk.numbers is None else chunk.numbers
                texts = pa.nulls(chunk.rows, pa.large_string()) if chunk.texts is None else chunk.texts
                found = (
                    test(pa.table(list(chunk.columns), names), texts)
                    if names
                    else pa.repeat(False, chunk.rows)
                )
                seen += chunk.rows
                if pc.any(found).as_py():
                    numbers.extend(own.filter(found).to_pylist())
                    columns = [
                        one.cast(pa.large_string()) if one.type == pa.string_view() else one
                        for one in chunk.columns
                    ]
                    yield replace(chunk, columns=columns, numbers=own).where(found)

        spooled = SpooledInput(source, input_schema, chunks(), source.content)
    return FoundRecords(spooled, numbers) if numbers else None


def validated(run: Run) -> tuple[pa.Table, pa.Table, pa.Table]:
    """The good, the quarantined and the removed rows. Nothing is written."""
    result = ValidationResult(runner.validate(run, keep_rows=True), run.engine)
    return collected(result.good), collected(result.bad), collected(result.removed)
