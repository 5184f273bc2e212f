"""What a table records about its columns, for the contracts that read it."""

import pytest
from support import contract_of

from lakelogic_dagster import DataProcessor
from lakelogic_dagster.plan.loading import load_contract
from lakelogic_dagster.plan.project import ContractProject
from lakelogic_dagster.runtime.inputs import find_inputs
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.storage.lake import Lake

PII, HASHED = {"pii": "true"}, {"pii": "true", "masking": "hash"}


@pytest.fixture
def publish(monkeypatch):
    """Publishes rows that come with the given labels, and gives those that a reader then finds."""

    def run(rows, labels, strategy="append"):
        contract = load_contract(contract_of(materialization={"strategy": strategy}))
        with monkeypatch.context() as patch:
            patch.setattr(Input, "labels", labels)
            DataProcessor(contract).run(rows, materialize=True)
        return find_inputs(contract, ContractProject(), Lake.at(), "table:sample")[0].labels

    return run


def test_labels_last_as_long_as_their_rows(publish):
    assert publish([{"a": "x"}], {}) == {}
    assert publish([{"A": "x", "b": "y"}], {"A": PII, "b": HASHED}) == {"a": PII, "b": HASHED}
    assert publish([{"a": "x"}], {}) == {"a": PII, "b": HASHED}
    assert publish([{"a": "x", "b": "y"}], {"a": HASHED}, "overwrite") == {"a": HASHED}
    assert publish([{"a": "x", "b": "y"}], {}, "overwrite") == {}


def test_a_column_with_masked_and_plain_values_does_not_pass_for_masked(publish):
    publish([{"a": "x"}], {"a": PII})
    assert publish([{"a": "x", "new": "y"}], {"a": HASHED, "new": HASHED}) == {"a": PII, "new": HASHED}
    assert publish([{"a": "x", "new": "y"}], {"a": HASHED, "new": HASHED}, "overwrite")["a"] == HASHED
