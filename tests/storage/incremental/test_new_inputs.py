import os
from pathlib import Path

import pytest
from support import contract_of, published, quarantined, write

from lakelogic_dagster import ContractError, DataProcessor, GateError, SourceError, load_contract
from lakelogic_dagster.engines.registry import create_engine
from lakelogic_dagster.plan.project import project_around
from lakelogic_dagster.runtime import runner
from lakelogic_dagster.runtime.pending_files import waiting_files
from lakelogic_dagster.runtime.run import Run
from lakelogic_dagster.sources.files.file_inputs import LocalFile
from lakelogic_dagster.sources.frames import frame_input
from lakelogic_dagster.storage.lake import Lake

FIELDS = {"id": "integer!"}


@pytest.fixture
def opened(monkeypatch):
    names, open_file = set(), LocalFile._open
    monkeypatch.setattr(LocalFile, "_open", lambda file: names.add(Path(file.name).name) or open_file(file))
    return names


def waiting(processor):
    found = waiting_files(processor.contract, project_around(processor.contract), Lake.at())
    return [(Path(file.name).name, file.partition) for file in found]


def test_among_many_loaded_files_only_the_new_one_is_opened(opened):
    processor = DataProcessor(contract_of(FIELDS, source={"path": "in"}))
    for number in range(200):
        write(f"in/{number}.csv", f"id\n{number}\n")
    processor.run_source(materialize=True)
    opened.clear()
    write("in/0-late.csv", "id\n200\n")
    assert waiting(processor) == [("0-late.csv", None)]
    processor.run_source(materialize=True)
    assert opened == {"0-late.csv"}
    assert published("id") == list(range(201))


def test_a_file_waits_until_it_is_consumed_and_again_when_it_changes(opened):
    partition = {"format": "%Y-%m-%d/%H", "start_date": "2024-03-04", "grain": "daily"}
    policy = {"fail_on_quarantine": True}
    processor = DataProcessor(
        contract_of(FIELDS, source={"path": "in", "partition": partition}, quarantine=policy)
    )
    write("in/2024-03-03/09/early.csv", "id\n0\n")
    first, _ = write("in/2024-03-04/09/a.csv", "id\n1\n"), write("in/2024-03-05/09/b.csv", "id\nx\n")
    assert (waiting(processor), opened) == ([("a.csv", "2024-03-04"), ("b.csv", "2024-03-05")], set())
    processor.run_source(partition="2024-03-04", materialize=True)
    with pytest.raises(GateError):
        processor.run_source(partition="2024-03-05", materialize=True)
    os.utime(first, (0, 0))
    assert waiting(processor) == [("b.csv", "2024-03-05")]
    write(first, "id\n2\n")
    assert len(waiting(processor)) == 2


def test_a_frame_with_an_identity_is_appended_once():
    contract = load_contract(contract_of(FIELDS))
    for identity in ("run 1", "run 1", "run 2"):
        frame = frame_input([{"id": 1}, {"id": None}], identity=identity)
        runner.publish(Run(contract, create_engine("polars"), [frame], {}), Lake.at().targets(contract))
    assert (published("id"), quarantined("id")) == ([1, 1], [None, None])


def test_an_asset_is_overwritten_and_only_dagster_loads_it():
    processor = DataProcessor(contract_of(FIELDS, source={"type": "asset", "path": "raw/orders"}))
    assert processor.contract.source.asset_key == ("raw", "orders")
    for number in (1, 2):
        processor.run([{"id": number}], materialize=True)
    assert published("id") == [2]
    with pytest.raises(SourceError, match="only Dagster can load"):
        processor.run_source()
    with pytest.raises(ContractError, match="the asset's key"):
        load_contract(contract_of(source={"type": "asset"}))


def test_a_run_that_found_a_file_before_another_loaded_more_of_it_doubles_nothing():
    slow, quick = (DataProcessor(contract_of(FIELDS, source={"path": "in"})) for _ in range(2))
    write("in/a.csv", "id\n1\n")
    slow.run_source()
    write("in/a.csv", "id\n1\n2\n")
    quick.run_source(materialize=True)
    with pytest.raises(SourceError, match="changed after this run began"):
        slow.materialize()
    assert published("id") == [1, 2]
