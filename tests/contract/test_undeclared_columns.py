import pytest
from support import contract_of

from lakelogic_dagster import ContractError, load_contract
from lakelogic_dagster.plan.compile import compiler
from lakelogic_dagster.plan.loading import plan_without_data
from lakelogic_dagster.sql.binder.parser import parse

NAMES = [f"c{number}" for number in range(6)]
STEPS = [
    [],
    [{"trim": {"fields": NAMES}}],
    [{"rename": {"mappings": {name: f"new_{name}" for name in NAMES}}}, {"lower": {"fields": ["new_c0"]}}],
    [{"derive": {"field": f"from_{name}", "sql": f"{name} + 1"}} for name in NAMES],
    [{"sql": f"SELECT {', '.join(NAMES)}, c0 + c1 AS total FROM source ORDER BY total"}],
    [{"filter": "datediff(day, c0, c1) > 0 AND len(list_filter(c2, x -> x > c3)) > c4 + c5"}],
]


@pytest.mark.parametrize("steps", STEPS)
def test_undeclared_columns_cost_one_pass_and_no_other_name_is_taken_for_one(steps, monkeypatch):
    passes, attempt = [], compiler._Attempt
    monkeypatch.setattr(compiler, "_Attempt", lambda *args: passes.append(1) or attempt(*args))
    rules = None if steps else {"total": " + ".join(NAMES) + " > 0"}
    contract = load_contract(contract_of(rules=rules, transformations=steps))
    assert len(passes) == 1
    assert sorted(plan_without_data(contract).source_types) == NAMES


def test_a_column_that_a_step_took_away_is_still_refused():
    steps = [{"select": {"columns": ["a"]}}, {"derive": {"field": "c", "sql": "a + b"}}]
    with pytest.raises(ContractError, match="'b'"):
        load_contract(contract_of(transformations=steps))


def test_a_presence_rule_is_the_tree_that_the_parser_gives():
    assert parse('"Id_1" IS NOT NULL') == parse('"Id_1"  IS NOT NULL')
