import json
import socket
import sys
import tempfile
from pathlib import Path

import dagster as dg
import pytest
from support import column, contract_of, write
from support.orchestration import launch

from lakelogic_dagster import (
    ContractError,
    DataProcessor,
    LakeLogicError,
    LakeResource,
    StorageError,
    build_contract_definitions,
)

FIELDS = {"id": {"type": "integer", "min": 1}}


def test_a_remote_source_is_published_to_a_remote_lake_once(store, engine):
    processor = store.processor(contract_of(FIELDS, source={"path": f"{store.uri}/in"}), engine)
    store.put("in/a.csv", "id\n1\n-1\n")
    good, bad = processor.run_source(materialize=True)
    assert (column(good, "id"), column(bad, "id")) == ([1], [-1])
    store.put("in/b.csv", "id,note\n2,new\n-2,new\n")
    processor.run_source(materialize=True)
    processor.run_source(materialize=True)
    assert store.ids() == ([1, 2], [-2, -1])
    assert not Path("lake").exists()


def test_an_overwrite_replaces_both_tables_and_feeds_the_next_contract(store, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    processor = store.processor(contract_of(FIELDS, materialization={"strategy": "overwrite"}))
    for number in (1, 2):
        processor.run([{"id": number}, {"id": -number}], materialize=True)
    assert store.ids() == ([2], [-2])
    assert not [one for one in tmp_path.rglob("*") if one.is_file() and one.suffix != ".lock"]
    after = store.processor(contract_of(FIELDS, dataset="after"))
    for path in ("table:sample", f"{store.uri}/lake/sample"):
        assert column(after.run_source(path).good, "id") == [2]
    with pytest.raises(LakeLogicError, match="Did you mean 'sample'"):
        after.run_source("table:sampel")


def test_a_wider_type_rewrites_the_rows_that_stay(store):
    store.processor(contract_of({"id": "int32"})).run([{"id": 1}], materialize=True)
    store.processor(contract_of({"id": "integer"})).run([{"id": 2**40}], materialize=True)
    assert store.ids() == ([1, 2**40], [])


def test_part_of_a_quarantine_file_is_replaced(store):
    gated = store.processor(contract_of(FIELDS, quarantine={"fail_on_quarantine": True}))
    write("in/a.csv", "id\n-1\n")
    write("in/b.csv", "id\n-2\n")
    with pytest.raises(LakeLogicError, match="was not published"):
        gated.run_source("in", materialize=True)
    store.processor(contract_of(FIELDS)).run_source(write("in/a.csv", "id\n1\n"), materialize=True)
    assert store.ids() == ([1], [-2])


def test_a_contract_may_put_its_tables_in_two_stores(s3, azure):
    contract = contract_of(
        FIELDS,
        materialization={"target_path": f"{s3.uri}/lake/sample"},
        quarantine={"target": f"{azure.uri}/lake/sample_quarantine"},
    )
    options = s3.options | {f"azure_{key}": value for key, value in azure.options.items()}
    DataProcessor(contract, storage_options=options).run([{"id": 1}, {"id": -1}], materialize=True)
    assert (s3.ids(), azure.ids()) == (([1], []), ([], [-1]))


@pytest.mark.parametrize("folder", ["a b/env=é+1", "100%/a#b", "a&b,c(d)'e"])
def test_a_lake_may_have_symbols_in_its_path(store, folder):
    lake = f"{store.uri}/{folder}"
    processor = DataProcessor(contract_of(FIELDS), lake=lake, storage_options=store.options)
    for _ in range(2):
        processor.run_source(write("a.csv", "id\n1\n"), materialize=True)
    assert column(processor.run_source("table:sample").good, "id") == [1]


@pytest.mark.parametrize("folder", ["a%20b", "a[1]"])
def test_a_path_that_delta_cannot_have_is_refused_before_anything_is_written(folder):
    with pytest.raises(StorageError, match="cannot have"):
        DataProcessor(contract_of(FIELDS), lake=folder).run([{"id": 1}], materialize=True)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("refused", [None, "GET .*a.csv", "GET .*list", "PUT "])
def test_dagster_records_no_secret(store, refused):
    store.put("in/a.csv", "id\n1\n-1\n")
    write("contracts/sample.yaml", contract_of(FIELDS, source={"path": f"{store.uri}/in"}))
    if refused:
        store.relay.rule("refuse", refused, times=99)
    lake = LakeResource(root=f"{store.uri}/lake", storage_options=store.options)
    with dg.DagsterInstance.ephemeral() as instance:
        run = launch(build_contract_definitions("contracts", lake=lake), instance=instance)
        logged = repr(instance.all_logs(run.result.run_id))
    assert run.result.success == (refused is None)
    assert store.name in logged
    assert store.secret not in logged
    if not refused:
        assert run.assets["sample"]["dagster/uri"].endswith("/lake/sample")
        assert run.assets["sample_quarantine"]["dagster/row_count"] == 1


def round_trip(store, uri, options=None):
    store.put("a.csv", "id\n1\n-1\n")
    processor = DataProcessor(contract_of(FIELDS), lake=f"{uri}/lake", storage_options=options)
    processor.run_source(f"{uri}/a.csv", materialize=True)
    return store.ids()


def test_aws_credentials_come_from_the_environment(s3, monkeypatch):
    for key, value in s3.options.items():
        monkeypatch.setenv(key.upper(), value)
    assert round_trip(s3, s3.uri) == ([1], [-1])


def test_aws_credentials_come_from_a_profile(s3, monkeypatch):
    write("aws-credentials", "[shop]\naws_access_key_id = dummy\naws_secret_access_key = dummy\n")
    write(
        "aws-config", f"[profile shop]\nregion = us-east-1\nendpoint_url = {s3.options['aws_endpoint_url']}\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "shop")
    assert round_trip(s3, s3.uri) == ([1], [-1])


def test_aws_credentials_that_expire_are_used_for_files(s3, monkeypatch):
    given = {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "Expiration": "2099-01-01T00:00:00Z"}
    write(
        "aws-config",
        f"[default]\ncredential_process = cat {write('given.json', json.dumps(given)).absolute()}\n",
    )
    s3.put("a.csv", "id\n1\n")
    processor = DataProcessor(
        contract_of(FIELDS), storage_options={"endpoint": s3.options["aws_endpoint_url"]}
    )
    assert column(processor.run_source(f"{s3.uri}/a.csv").good, "id") == [1]


def test_missing_aws_credentials_are_named(s3):
    with pytest.raises(LakeLogicError, match="no AWS credentials"):
        round_trip(s3, s3.uri, {"endpoint": s3.options["aws_endpoint_url"]})


def test_every_spelling_of_an_azure_container_is_the_same_place(azure, azure_key, monkeypatch):
    endpoint = azure.options["endpoint"]
    monkeypatch.setenv("SHOP_KEY", azure_key)
    with_key = {"account_key": "${SHOP_KEY}", "endpoint": endpoint}
    assert round_trip(azure, f"abfss://{azure.name}@shop.dfs.core.windows.net", with_key) == ([1], [-1])
    assert round_trip(azure, f"adls://{azure.name}", {**with_key, "account_name": "shop"}) == ([1], [-1])
    monkeypatch.setenv(
        "AZURE_STORAGE_CONNECTION_STRING", f"AccountName=shop;AccountKey={azure_key};BlobEndpoint={endpoint}"
    )
    assert round_trip(azure, azure.uri) == ([1], [-1])


def test_azurite_is_used_as_it_is_with_use_emulator(azure, azure_port, azure_key, monkeypatch):
    monkeypatch.setenv("AZURITE_BLOB_STORAGE_URL", f"http://127.0.0.1:{azure_port}")
    options = {"account_name": "shop", "account_key": azure_key, "use_emulator": "true"}
    processor = DataProcessor(contract_of(FIELDS), lake=f"{azure.uri}/lake", storage_options=options)
    for number in (1, 2, 3):
        processor.run([{"id": number, f"column_{number}": "new"}], materialize=True)
    assert azure.ids() == ([1, 2, 3], [])


def test_options_are_not_mixed_with_other_credentials_in_the_environment(store, monkeypatch):
    for name in (
        "AZURE_STORAGE_ACCOUNT_KEY",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
    ):
        monkeypatch.setenv(name, "b3RoZXJz")
    options = {key: value for key, value in store.options.items() if key != "aws_session_token"}
    with pytest.raises(LakeLogicError, match="Unset one of the two"):
        round_trip(store, store.uri, options)
    assert not store.relay.requests


def test_a_wrong_azure_key_is_reported_and_not_shown(azure):
    options = {"account_name": "shop", "account_key": "d3Jvbmcga2V5", "endpoint": azure.options["endpoint"]}
    with pytest.raises(LakeLogicError, match="403") as refused:
        round_trip(azure, azure.uri, options)
    assert "d3Jvbmcga2V5" not in str(refused.value)


def test_options_may_be_dagster_environment_variables(s3, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", s3.secret)
    s3.put("a.csv", "id\n1\n")
    write("contracts/sample.yaml", contract_of(FIELDS, source={"path": f"{s3.uri}/a.csv"}))
    options = {**s3.options, "aws_session_token": dg.EnvVar("SHOP_TOKEN")}
    lake = LakeResource(root=f"{s3.uri}/lake", storage_options=options)
    assert launch(build_contract_definitions("contracts", lake=lake)).result.success
    assert {headers["x-amz-security-token"] for headers in s3.relay.headers} == {s3.secret}


def test_a_store_that_does_not_answer_is_named(s3):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        s3.options["aws_endpoint_url"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(StorageError, match=f"{s3.name}/lake/sample: cannot open"):
            s3.processor(contract_of(FIELDS)).run([{"id": 1}], materialize=True)


def test_a_bucket_that_does_not_exist_is_named(store):
    processor = DataProcessor(contract_of(FIELDS), lake=f"{store.uri}x", storage_options=store.options)
    with pytest.raises(LakeLogicError, match=r"NoSuchBucket|ContainerNotFound"):
        processor.run_source(f"{store.uri}x/in")
    with pytest.raises(StorageError, match=f"{store.name}x"):
        processor.run([{"id": 1}], materialize=True)


@pytest.mark.parametrize(
    ("lake", "options", "message"),
    [
        ("ftp://me:hunter2@127.0.0.1/lake", {}, "ftp:// is not a place"),
        ("s3://me:hunter2@bucket/lake", {}, "s3://BUCKET/PATH"),
        ("az://box/lake?sig=hunter2", {}, "takes no query"),
        ("az://box/lake", {}, "no storage account"),
        ("s3://bucket", {"secret_acess_key": "hunter2"}, "Did you mean 'secret_access_key'"),
        ("s3://bucket", {"secret_access_key": "${NOT_SET}"}, "NOT_SET is not set"),
    ],
)
def test_a_wrong_lake_is_refused_without_its_secret(lake, options, message):
    with pytest.raises(LakeLogicError, match=message) as refused:
        DataProcessor(contract_of(FIELDS), lake=lake, storage_options=options).run_source("a.csv")
    assert "hunter2" not in str(refused.value)


def test_a_secret_written_in_a_contract_is_refused():
    with pytest.raises(ContractError, match="environment variable") as refused:
        DataProcessor(contract_of(FIELDS, source={"path": "https://127.0.0.1/a.csv?sig=hunter2"}))
    assert "hunter2" not in str(refused.value)


def test_a_missing_library_says_what_to_install(s3, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(StorageError, match=r"pip install '\.\[s3\]'"):
        s3.processor(contract_of(FIELDS)).run([{"id": 1}], materialize=True)


def test_a_partitioned_merge_rewrites_files_in_a_store(store):
    keys = {"primary_key": "id", "materialization": {"partition_by": "region"}}
    processor = store.processor(contract_of(FIELDS, **keys))
    processor.run([{"id": 1, "region": "n/e"}, {"id": 2, "region": "n/e"}], materialize=True)
    processor.run([{"id": 2, "region": None}, {"id": -2, "region": None}], materialize=True)
    assert processor.last_report["write_counts"]["updated"] == 1
    assert store.ids() == ([1, 2], [-2])
