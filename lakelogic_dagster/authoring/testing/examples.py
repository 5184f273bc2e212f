"""Running one of a contract's `examples`."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from lakelogic_dagster.arrow_types import schema_of
from lakelogic_dagster.authoring.generation.validation import Validator
from lakelogic_dagster.contract.base import as_typed
from lakelogic_dagster.contract.sections.testing import Example
from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.names import matches, nearest, suggest
from lakelogic_dagster.sql.types.grammar import read_constant


def differences(example: Example, trial: Validator, columns: list[str]) -> Iterator[str]:
    """How a run differs from what an example expects. Of `columns`, those that it leaves out are missing."""
    left_out = [name for name in columns if not matches(name, example.row)]
    for name in (name for name in example.row if not matches(name, columns)):
        if meant := nearest(name, left_out, cutoff=0.8):
            yield f"the contract reads no column '{name}'. Did you mean '{meant}'?"
            return
    verdicts = trial.run([{**dict.fromkeys(left_out), **example.row}], keep_good=True)
    verdict = "quarantined" if verdicts.quarantined else "good" if verdicts.good.height else "removed"
    broken = f"it breaks {', '.join(sorted(verdicts.broken)) or 'nothing'}"
    if verdict != example.expect:
        yield f"expected {example.expect}, but the row is {verdict}: {broken}."
    elif example.breaks is not None and not _are_the_same(example.breaks, verdicts.broken):
        yield f"expected it to break {', '.join(example.breaks) or 'nothing'}, but {broken}."
    elif example.output:
        yield from _of_output(example.output, verdicts.good)


def _are_the_same(expected: tuple[str, ...], broken: set[str]) -> bool:
    """A reason that is no rule's may be cut short, as in `Type Mismatch: amount`."""
    pairs = [
        (one, name)
        for one in expected
        for name in broken
        if name == one or name.startswith((f"{one} ", f"{one}:"))
    ]
    return {one for one, _ in pairs} == set(expected) and {name for _, name in pairs} == broken


def _of_output(expected: tuple[dict[str, Any], ...], good: pl.DataFrame) -> Iterator[str]:
    if len(expected) != good.height:
        yield f"expected {len(expected)} good rows, but there are {good.height}."
        return
    types = schema_of(good.to_arrow().schema)
    naive = good.with_columns(pl.selectors.datetime().dt.replace_time_zone(None))
    for wanted, row in zip(expected, naive.iter_rows(named=True), strict=True):
        for written, value in wanted.items():
            if not (found := matches(written, types)):
                yield f"a good row has no column '{written}'.{suggest(written, types)}"
            elif not _is_equal(value, row[found[0]], types[found[0]]):
                yield f"expected {written} to be {_shown(value)}, but it is {_shown(row[found[0]])}."


def _is_equal(written: Any, value: Any, datatype: DataType) -> bool:
    if written is None or value is None:
        return written is value
    if isinstance(value, dict):
        is_map = datatype.kind is Kind.MAP
        members = dict.fromkeys(value, datatype.value) if is_map else dict(datatype.members)
        return isinstance(written, dict) and all(
            name in members and _is_equal(one, value[name], members[name]) for name, one in written.items()
        )
    if isinstance(value, list):
        is_as_long = isinstance(written, list) and len(written) == len(value)
        return is_as_long and all(
            _is_equal(one, other, datatype.element) for one, other in zip(written, value, strict=True)
        )
    return bool(read_constant(str(as_typed(written)), datatype) == value)


def _shown(value: Any) -> str:
    return "missing" if value is None else str(as_typed(value))
