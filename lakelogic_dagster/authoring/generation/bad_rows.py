"""Making exactly a share of a batch bad, with every rule broken by some of it."""

from collections.abc import Iterator
from fractions import Fraction

import polars as pl

from lakelogic_dagster.authoring.generation.good_rows import GoodRowGenerator
from lakelogic_dagster.authoring.generation.rule_breaking import NOBODY, RuleBreaker, tasks_for
from lakelogic_dagster.authoring.generation.validation import RowResults
from lakelogic_dagster.authoring.generation.values.series import printed
from lakelogic_dagster.datatypes import BINARY, TEXT
from lakelogic_dagster.errors import ContractError

BREAKS = "_lakelogic_breaks"


def labelled(filler: GoodRowGenerator, good: pl.DataFrame, invalid_ratio: float) -> pl.DataFrame:
    """The frame, with a share of it made bad, and a column that says how."""
    wanted = int(Fraction(str(invalid_ratio)) * good.height + Fraction(1, 2))
    rows, verdicts = _with_faults(filler, good, wanted) if wanted else (good, RowResults(good.height))
    return filler.generation_plan.frame(rows).with_columns(_labels(verdicts).alias(BREAKS))


def _with_faults(
    filler: GoodRowGenerator, rows: pl.DataFrame, wanted: int
) -> tuple[pl.DataFrame, RowResults]:
    """`wanted` rows are quarantined. Rules that only warn are broken by others, which are kept."""
    breaker, count, rng = RuleBreaker(filler), rows.height, filler.rng
    # Rows that others refer to are spoiled last.
    first = min(filler.referred_to, count)
    order = pl.concat([rng.order(count - first) + first, pl.int_range(first, eager=True)])
    goals, missing = [goal for goal in breaker.goals if goal.quarantines], wanted
    share = -(-wanted // max(len(goals), 1))
    while missing and goals:
        counts = [missing // len(goals) + (at < missing % len(goals)) for at in range(len(goals))]
        tasks = tasks_for(counts, count, order)
        rows, left = breaker.spoil(rows, goals, tasks, exactly=True)
        is_done = tasks != left
        order, missing = order.filter(~is_done.gather(order)), missing - int(is_done.sum())
        # Those that left rows over hand them to those that did not, or else to those that got on at all.
        failed, succeeded = set(left), set(tasks.filter(is_done))
        going_on = [at for at in range(len(goals)) if at not in failed] or sorted(succeeded - {NOBODY})
        goals = [goals[at] for at in going_on]
    warnings = [goal for goal in breaker.goals if not goal.quarantines]
    if warnings and len(order) > missing:
        spare = len(order) - missing
        each = max(min(share, spare // len(warnings)), 1)
        tasks = tasks_for([each] * min(len(warnings), spare), count, order[missing:])
        rows, _ = breaker.spoil(rows, warnings, tasks, exactly=True)
    for batch in _mistyped(filler, rows, order.head(missing)) if missing else [rows]:
        if (verdicts := filler.judge(batch)).is_quarantined.sum() == wanted:
            return batch, verdicts
    message = (
        f"{wanted:,} rows that are quarantined could not be made, as too few values break a rule or a type. "
        "Lower invalid_ratio, or add a rule."
    )
    raise ContractError([filler.generation_plan.contract.fault(("quality",), message)])


def _mistyped(filler: GoodRowGenerator, rows: pl.DataFrame, victims: pl.Series) -> Iterator[pl.DataFrame]:
    """Where no rule will do: the rows with one column as text, so that it can hold what its type cannot."""
    generation_plan = filler.generation_plan
    for name, column in generation_plan.inputs.items():
        is_cast = generation_plan.plan.source_types.get(name) not in (None, TEXT, BINARY)
        if is_cast and not column.type.is_nested and not generation_plan.reading.is_grouped:
            yield rows.with_columns(printed(rows[column.name]).scatter(victims, "unknown"))


def _labels(verdicts: RowResults) -> pl.Series:
    """For each row, the names of what it breaks."""
    names = [pl.when(verdicts.of(tally)).then(pl.lit(tally.name)) for tally in verdicts.tallies]
    nothing = pl.repeat(None, verdicts.height, dtype=pl.String, eager=True)
    return pl.select(pl.concat_list(nothing, *names).list.drop_nulls()).to_series()
