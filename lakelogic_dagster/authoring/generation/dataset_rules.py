"""Making a batch pass its dataset rules, and finding batches that fail them."""

import contextlib
from collections.abc import Iterator

import polars as pl

from lakelogic_dagster.authoring.conditions import constraints
from lakelogic_dagster.authoring.generation.goals.goals import Key
from lakelogic_dagster.authoring.generation.goals.simplifying import conjuncts
from lakelogic_dagster.authoring.generation.goals.terms import is_computable, variables_in
from lakelogic_dagster.authoring.generation.good_rows import GoodRowGenerator
from lakelogic_dagster.errors import ContractError
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.runtime.report.outcomes import DatasetOutcome
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal

_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MOST_ROWS = 1_000_000


def only_counts_rows(rule: PlannedDatasetRule) -> bool:
    return not parser.column_names(rule.sql)


def balanced(filler: GoodRowGenerator, rows: pl.DataFrame) -> pl.DataFrame:
    """A rule on the number of rows is left to whoever chose that number."""
    if all(only_counts_rows(check.rule) for check in filler.generation_plan.plan.dataset_checks):
        return rows

    def failing(batch: pl.DataFrame) -> list[DatasetOutcome] | None:
        verdicts = filler.judge(batch)
        failed = [one for one in verdicts.dataset if not one.passed and not only_counts_rows(one.rule)]
        return None if verdicts.broken or verdicts.rows else failed

    failed, settled = failing(rows) or [], list[Expr]()
    while failed:
        # A rule that needs new keys has all rows drawn again, so it goes first.
        failed.sort(key=lambda one: not filler.generation_plan.reading.dataset_rule(one.rule, filler.rows)[1])
        rule, others = failed[0].rule, {one.rule for one in failed[1:]}
        condition, counted = filler.generation_plan.reading.dataset_rule(rule, rows.height)
        for batch in _nearer(filler, rows, condition, counted, settled):
            if (
                batch.height == rows.height
                and (now := failing(batch)) is not None
                and {one.rule for one in now} <= others
            ):
                rows, failed = batch, now
                settled += (
                    conjuncts(condition)
                    if is_computable(condition)
                    and filler.calculator.one(condition, rows).all(ignore_nulls=False)
                    else []
                )
                break
        else:
            message = (
                f"no batch of {rows.height:,} rows was found that passes '{rule.name}': {failed[0].detail}. "
                "Ask for another number of rows, or give the fields a 'distribution'."
            )
            raise ContractError([filler.generation_plan.contract.fault(rule.path, message)])
    return rows


def _nearer(
    filler: GoodRowGenerator,
    rows: pl.DataFrame,
    condition: Expr,
    counted: list[tuple[Expr, ...]],
    settled: list[Expr],
) -> Iterator[pl.DataFrame]:
    """Batches that may pass a rule, those with the fewest changes first."""
    if counted:
        keys = filler.keys
        filler.keys = [*keys, *(Key("", (), values) for values in counted)]
        with contextlib.suppress(ContractError):
            yield filler.fill()
        filler.keys = keys
        yield from _with_fewer_values(filler, rows, condition, counted)
    parts = conjuncts(condition)
    for wanted in [parts, *([part] for part in parts if parts[1:])]:
        if (changed := meeting(filler, rows, [*settled, *wanted])) is not None:
            luck, count = filler.rng.shares(rows.height), rows.height
            for share in (0.1, 0.5, 1) if wanted is parts else _SHARES:
                yield pl.concat([rows, changed])[
                    pl.int_range(count, eager=True) + (luck < share).cast(pl.Int64) * count
                ]
    # Changed keys collide with those that are there, which new rows do not.
    demands = filler.demands
    for wanted in ([*settled, *parts], settled, settled):
        filler.demands = [*demands, *wanted]
        with contextlib.suppress(ContractError):
            yield filler.fill()
    filler.demands = demands


def _with_fewer_values(
    filler: GoodRowGenerator, rows: pl.DataFrame, condition: Expr, counted: list[tuple[Expr, ...]]
) -> Iterator[pl.DataFrame]:
    """For a rule such as `count(DISTINCT kind) <= 3`."""
    columns = dict.fromkeys(one for values in counted for value in values for one in variables_in(value))
    numbers = [one.value for one in condition.walk() if isinstance(one, Literal) and one.type.is_number]
    demands = filler.demands
    for size in (int(number) - less for number in numbers if number for less in (0, 1)):
        seen = {one: rows[one.name].drop_nulls().unique(maintain_order=True) for one in columns}
        if all(0 < size < len(values) and not one.type.is_nested for one, values in seen.items()):
            filler.demands = [*demands, *(ops.is_in(one, values[-size:]) for one, values in seen.items())]
            with contextlib.suppress(ContractError):
                yield filler.fill()
    filler.demands = demands


def meeting(filler: GoodRowGenerator, rows: pl.DataFrame, conditions: list[Expr]) -> pl.DataFrame | None:
    """The rows, changed to meet more conditions. One that would then be refused stays as it was."""
    together = [*filler.conditions, *conditions]
    if not any(is_computable(one) and variables_in(one) for one in conditions) or not constraints.can_hold(
        *together
    ):
        return None
    solver, numbers = filler.solver(together), pl.int_range(rows.height, eager=True)
    for _ in range(3):
        changed = filler.generation_plan.parts.assembled(solver.solve(rows)[0], filler.rng, has_several=False)
        verdicts = filler.judge(changed)
        is_refused = verdicts.of(*verdicts.rows)
        for key in filler.keys:
            is_refused |= filler.repeats(key, changed)
        rows = pl.concat([changed, rows])[numbers + is_refused.cast(pl.Int64) * rows.height]
        if not is_refused.any():
            break
    return rows


def unusual_batches(
    filler: GoodRowGenerator, rows: pl.DataFrame, condition: Expr, *, is_estimate: bool
) -> Iterator[pl.DataFrame]:
    """Batches that may fail a rule on many rows. `condition` has its variables, and may estimate it."""
    yield pl.concat([rows, rows.head(1)])
    for part in conjuncts(condition) if is_estimate else ():
        if (changed := meeting(filler, rows, [constraints.fails(part)])) is not None:
            yield changed
    yield from (rows.head(1), rows.clear(), rows[[0] * rows.height])
    repair = filler.solver(filler.conditions).repair
    for column in variables_in(condition):
        yield rows.with_columns(rows[column.name].gather([0] * rows.height))
        yield repair.blank(column, rows)
    for _ in range(3 if variables_in(condition) else 0):
        yield filler.generation_plan.parts.assembled(
            repair.shake(condition, rows), filler.rng, has_several=False
        )


def counts_allowed(rules: list[PlannedDatasetRule]) -> tuple[int, int | None]:
    """The fewest and the most rows, as far as plain counts say."""
    plain = "select count(*) from source"
    bounds = [
        one
        for rule in rules
        if " ".join(rule.sql.lower().split()).endswith("count(*)") or rule.sql.lower() == plain
        for one in rule.bounds
    ]
    least = [int(bound) + (sign == ">") for sign, bound in bounds if sign[0] == ">"]
    most = [int(bound) - (sign == "<") for sign, bound in bounds if sign[0] == "<"]
    return min(max([1, *least]), _MOST_ROWS), min(most, default=None)
