from pathlib import Path

import pytest
from support import contract_of

from lakelogic_dagster import DataProcessor, GateError, StorageError
from lakelogic_dagster.storage.lake import Lake
from lakelogic_dagster.storage.ledger.run_history import recent_runs


def test_each_run_that_reaches_a_table_leaves_counts_and_reasons_but_no_value():
    processor = DataProcessor(
        contract_of({"id": {"type": "integer", "min": 1}}, quarantine={"max_ratio": 0.5})
    )
    processor.run([{"id": "1"}, {"id": "secret"}], materialize=True)
    processor.run([{"id": "2"}])
    with pytest.raises(GateError):
        processor.run([{"id": "0"}], materialize=True)
    target = Lake.at().targets(processor.contract).good
    assert [(run.good, run.published, run.reasons) for run in recent_runs(target, 9)] == [
        (1, True, {"Type Mismatch: id cannot be cast to integer": 1}),
        (0, False, {"id_range": 1}),
    ]
    first, last = sorted(Path("lake/sample/_lakelogic/runs").iterdir())
    assert "secret" not in first.read_text()
    first.write_text("{")
    assert [run.published for run in recent_runs(target, 9)] == [False]
    last.write_text(last.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(StorageError, match="Upgrade"):
        recent_runs(target, 9)
