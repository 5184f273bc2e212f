"""What a change to one delivery costs, which decides how a table is kept true."""

import enum

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.plan.flow import links
from lakelogic_dagster.plan.loading import plan_without_data
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.plan.writes.incremental import deduplications
from lakelogic_dagster.sql.binder import parser


class LoadMode(enum.Enum):
    """How much a load must work out again when one delivery changes."""

    # Each row depends on its own record alone, so a change costs its delivery.
    PER_DELIVERY = "per delivery"
    # Rows compete by a key, so a change log is kept and a change costs the keys that it touches.
    KEYED = "keyed"
    # Any row may depend on any other, so a change costs reading every delivery again.
    REBUILD = "rebuild"


def mode_of(contract: Contract) -> LoadMode:
    if contract.external_logic or compares_rows(contract):
        return LoadMode.REBUILD
    return LoadMode.KEYED if contract.is_keyed or deduplicates_across(contract) else LoadMode.PER_DELIVERY


def reads_all_again(contract: Contract) -> bool:
    """Whether every run reads again the inputs that it has loaded. A history never does."""
    reads_all = contract.strategy in ("merge", "overwrite") or contract.has_slices
    return reads_all and contract.source.load_mode == "full"


def deduplicates_across(contract: Contract) -> bool:
    """Whether a row may be the duplicate of one that another run loaded."""
    is_read_whole = contract.source.is_snapshot and (
        contract.is_partitioned or not contract.takes_inputs_once
    )
    return bool(deduplications(contract)) and not (
        contract.strategy == "overwrite" or contract.applies_files_in_order or is_read_whole
    )


def compares_rows(contract: Contract) -> bool:
    """Deduplication aside, and whatever external logic may do."""
    steps = links.step_sql(contract, queries=True)
    if any(map(links.combines_all_columns, steps)):
        return True
    # Most contracts plainly do not, and are spared a compilation.
    may_combine = contract.has_steps or any(
        parser.compares_rows(rule.condition) for rule in rule_set(contract).rows
    )
    return may_combine and plan_without_data(contract).combines_rows
