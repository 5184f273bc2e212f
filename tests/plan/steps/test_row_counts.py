"""Random sequences of steps over awkward rows: the ledger adds up, and engines agree."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ENGINES, contract_of, rows, write

from lakelogic_dagster import DataProcessor

MATCH = {"reference": "ref", "on": "k", "key": "k"}
# Each leaves the columns `n`, `k` and `tags`, so that any can follow any.
STEPS = [
    [{"filter": "n > 1"}],
    [{"filter": "k IS DISTINCT FROM 'a'"}],
    [{"deduplicate": {"by": ["k"], "sort_by": ["n"]}}],
    [{"deduplicate": {}}],
    [{"lower": {"fields": ["k"]}}],
    [{"coalesce": {"field": "n", "default": 0}}],
    [{"map_values": {"field": "k", "mapping": {"b": "a"}}}],
    [{"derive": {"field": "n", "sql": "6 // n"}}],
    [{"split": {"field": "tags", "delimiter": "|"}}, {"explode": {"field": "tags"}}],
    [{"join": {**MATCH, "fields": ["v"], "type": "inner"}}],
    [{"join": {**MATCH, "fields": ["v"], "type": "full"}}],
    [{"unpivot": {"id_vars": ["n", "tags"], "value_vars": ["k", "tags"], "value_field": "k"}}],
    [{"rollup": {"group_by": ["k"], "aggregations": {"n": "sum(n)", "tags": "max(tags)"}}}],
    [{"sql": "SELECT * FROM source UNION ALL SELECT * FROM source WHERE n > 2"}],
]
CELLS = {
    "n": [None, "0", "1", "2", "3", "x", "9223372036854775807"],
    "k": [None, "a", "A", "b"],
    "tags": [None, "", "p", "p|q|"],
}
RECORDS = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in CELLS.items()}) | st.just(
    "malformed"
)


@pytest.mark.slow
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=4), st.lists(RECORDS, max_size=8))
def test_the_ledger_adds_up_for_any_sequence_of_steps(sequence, records):
    contract = contract_of(
        {"n": {"type": "integer", "max": 2}, "k": "string!"},
        transformations=[step for steps in sequence for step in steps],
        links=[{"name": "ref", "path": str(write("ref.csv", "k,v\na,1\na,2\nz,3\n"))}],
    )
    records = [{"n": "1", "k": "a", "tags": "p"}, *records]
    outcomes = []
    for engine in [name for name in ENGINES if name in ("polars", "duckdb")]:
        processor = DataProcessor(contract, engine)
        result = processor.run(records)
        good, bad, removed = rows(result.good), rows(result.bad), rows(result.removed)
        counts = processor.last_report["counts"]
        net_loss = sum(step.removed for step in result.trace if step.step.startswith(("sql", "rollup")))
        assert (counts["source"], counts["good"], counts["quarantined"]) == (
            len(records),
            len(good),
            len(bad),
        )
        assert counts["removed"] == len(removed) + net_loss
        assert len(records) + counts["added"] == len(good) + len(bad) + counts["removed"]
        assert len({row["_lakelogic_row_id"] for row in bad}) == len(bad)
        outcomes.append(
            (counts, sorted(map(repr, good)), sorted(row["_lakelogic_error_reason"] for row in bad))
        )
    assert all(outcome == outcomes[0] for outcome in outcomes)
