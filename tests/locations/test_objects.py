import json
import pickle
import shutil
import tempfile
from pathlib import Path

import pytest
from support import column, contract_of, published, quarantined

from lakelogic_dagster import DataProcessor, SourceError
from lakelogic_dagster.locations import local_copy
from lakelogic_dagster.plan.loading import load_contract
from lakelogic_dagster.plan.project import ContractProject
from lakelogic_dagster.runtime.inputs import find_inputs
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.storage.lake import Lake

FIELDS = {"id": {"type": "integer", "min": 1}}
MANY = "id\n" + "".join(f"{number}\n" for number in range(1, 20_001))


@pytest.fixture
def loader(store):
    """Reads the store, and publishes to a local lake."""
    return DataProcessor(
        contract_of(FIELDS, source={"path": f"{store.uri}/in"}), storage_options=store.options
    )


def downloads(store):
    return [
        request
        for request in store.relay.requests
        if request.startswith("GET") and ".csv" in request.partition("?")[0]
    ]


def test_every_page_of_a_listing_is_read(store, loader):
    for number in range(1, 8):
        store.put(f"in/{number}.csv", f"id\n{number}\n")
    store.relay.page_size = 2
    assert column(loader.run_source().good, "id") == list(range(1, 8))
    assert sum("list" in request for request in store.relay.requests) >= 4


def test_an_object_is_downloaded_once_and_taken_once(store, loader):
    store.put("in/a.csv", "id\n1\n-1\n")
    loader.run_source(materialize=True)
    loader.run_source(materialize=True)
    assert len(downloads(store)) == 1
    for content in ("id\n1\n-1\n", "id\n1\n-1\n2\n"):
        store.put("in/a.csv", content)
        loader.run_source(materialize=True)
    assert (published("id"), quarantined("id")) == ([1, 2], [-1])
    assert quarantined("_lakelogic_source")[0].endswith("/in/a.csv")


@pytest.mark.parametrize("name", ["a b+c.csv", "é#1.csv", "100%25.csv", "a[1].csv", "{a}~.csv"])
def test_a_key_may_have_symbols(store, loader, name):
    store.put(f"in/{name}", "id\n-1\n")
    for path in (None, f"{store.uri}/in/{name}"):
        assert column(loader.run_source(path).bad, "_lakelogic_source")[0].endswith(f"/in/{name}")


def test_a_download_that_is_cut_short_is_resumed(store, loader):
    store.put("in/a.csv", MANY)
    cut = store.relay.rule("cut", r"GET .*a\.csv")
    assert column(loader.run_source().good, "id") == list(range(1, 20_001))
    assert cut.reached.is_set()


def test_a_download_that_cannot_be_resumed_publishes_nothing(store, loader):
    store.put("in/a.csv", MANY)
    store.relay.rule("cut", r"GET .*a\.csv")
    store.relay.rule("refuse", r"GET .*a\.csv")
    with pytest.raises(SourceError, match=r"a\.csv: cannot be") as refused:
        loader.run_source(materialize=True)
    assert store.secret not in str(refused.value)
    assert published("id") == []
    loader.run_source(materialize=True)
    assert len(published("id")) == 20_000


def test_downloads_past_the_disk_budget_are_dropped_and_fetched_again(store, loader, monkeypatch):
    monkeypatch.setattr(local_copy, "DISK_BUDGET", 1)
    for number in (1, 2):
        store.put(f"in/{number}.csv", f"id\n{number}\n")
    assert column(loader.run_source().good, "id") == [1, 2]
    assert len(downloads(store)) > 2


def test_an_input_is_read_on_another_machine_unless_it_has_changed(store, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    store.put("a.csv", "id\n1\n")
    contract = load_contract(contract_of(FIELDS))
    (found,) = find_inputs(contract, ContractProject(), Lake.at(None, store.options), f"{store.uri}/a.csv")
    input_schema = found.inspect(ReadOptions.of(contract))
    sent = pickle.dumps(found)
    shutil.rmtree(tempfile.tempdir)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def cells():
        chunks = pickle.loads(sent).read(input_schema, [datatype for _, datatype in input_schema.columns])
        return [cell for chunk in chunks for cell in chunk.columns[0].to_pylist()]

    assert cells() == ["1"]
    store.put("a.csv", "id\n2\n")
    with pytest.raises(SourceError, match="changed after this run began"):
        cells()


def test_a_gs_uri_is_read_through_the_xml_api(s3):
    """Google's XML API follows S3's, so the S3 server can stand in for it here."""
    s3.put("in/a.csv", "id\n1\n")
    account = {"gcs_base_url": s3.options["aws_endpoint_url"], "disable_oauth": True}
    account |= dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
    options = {"service_account_key": json.dumps(account), "skip_signature": "true", "allow_http": "true"}
    processor = DataProcessor(contract_of(FIELDS), storage_options=options)
    assert column(processor.run_source(f"gs://{s3.name}/in/*.csv").good, "id") == [1]


def from_store(store, path, **keys):
    source = {"path": f"{store.uri}/{path}", **keys}
    return DataProcessor(contract_of(FIELDS, source=source), storage_options=store.options)


@pytest.mark.parametrize("path", ["in", "in/*.csv", "in/a.csv"])
def test_a_folder_that_went_with_its_last_file_is_empty(store, path):
    loader = from_store(store, path, post_ingestion={"action": "delete"})
    store.put("in/a.csv", "id\n1\n")
    for inputs in (1, 0):
        loader.run_source(materialize=True)
        assert (len(loader.last_report["inputs"]), published("id")) == (inputs, [1])


def test_a_folders_marker_is_no_file_whatever_its_name(s3):
    s3.put("in/", "")
    assert len(from_store(s3, "in/*.csv").run_source().good) == 0
    for key, content in (("in/2024.01/", ""), ("in/a.csv", "id\n1\n"), ("in/empty.csv", "")):
        s3.put(key, content)
    assert len(from_store(s3, "in/2024.01").run_source().good) == 0
    (loader := from_store(s3, "in")).run_source(materialize=True)
    assert loader.last_report["inputs"] == [f"{s3.uri}/in/a.csv", f"{s3.uri}/in/empty.csv"]


def test_a_key_with_a_doubled_slash_is_a_file_of_its_own(s3):
    for number, key in enumerate(["in//a.csv", "in/a.csv", "in//old/b.csv"], 1):
        s3.put(key, f"id\n{number}\n")
    s3.put("in//2024.01/", "")
    for path, ids in (("in", [1, 2, 3]), ("in/*.csv", [1, 2]), ("in//old", [3]), ("in//old/b.csv", [3])):
        assert column(from_store(s3, path).run_source().good, "id") == ids
    loader = from_store(s3, "in", post_ingestion={"action": "archive", "archive_path": "kept"})
    for _ in range(2):
        loader.run_source(materialize=True)
    assert (published("id"), loader.last_report["inputs"]) == ([1, 2, 3], [])
    assert len(list(Path("kept").rglob("*.csv"))) == 3


@pytest.mark.parametrize("path", ["team/in", "team/in/*.csv", "team"])
def test_a_policy_that_is_limited_to_a_prefix(s3, path):
    s3.put("team/in/a.csv", "id\n1\n")
    s3.relay.rule("refuse", r"HEAD (?!.*/a\.csv)|list-type=2(?!.*prefix=team)", times=99)
    assert column(from_store(s3, path).run_source().good, "id") == [1]


def test_an_object_that_may_not_be_read_is_not_taken_for_absent(s3):
    s3.put("in/a.csv", "id\n1\n")
    s3.relay.rule("refuse", r"(HEAD|GET) \S*/a\.csv", times=99)
    with pytest.raises(SourceError, match="403"):
        from_store(s3, "in/a.csv").run_source()
