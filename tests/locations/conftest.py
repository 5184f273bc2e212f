import base64
import hmac
import importlib.util
import os
import shutil
import sys
import urllib.parse
import urllib.request
import uuid
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError
from locations.relay import Relay
from locations.servers import free_port, serving, unavailable

from lakelogic_dagster import DataProcessor

ACCOUNT, ACCOUNT_KEY = "shop", base64.b64encode(b"a key that opens nothing real").decode()


@pytest.fixture(autouse=True)
def _no_real_cloud(monkeypatch, tmp_path):
    for name in os.environ:
        if name.upper().startswith(("AWS_", "AZURE_", "GOOGLE_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))


@pytest.fixture(scope="session")
def s3_port():
    if not importlib.util.find_spec("moto"):
        unavailable("moto, the S3 server, is not installed: run `make setup`")
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with serving(command, port, env={**os.environ, "AWS_EC2_METADATA_DISABLED": "true"}):
        yield port


@pytest.fixture(scope="session")
def azure_port(tmp_path_factory):
    installed = Path(sys.prefix, "services", "node_modules", ".bin")
    if not (program := shutil.which("azurite-blob", path=installed) or shutil.which("azurite-blob")):
        unavailable("Azurite, the Azure server, is not installed: run .ci/install-services")
    port = free_port()
    command = [program, "--blobHost", "127.0.0.1", "--blobPort", str(port), "--silent", "--disableTelemetry"]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck"]
    environment = {**os.environ, "AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}
    with serving(command, port, env=environment, cwd=tmp_path_factory.mktemp("azurite")):
        yield port


@dataclass
class Store:
    """An empty bucket. The product reaches it through the relay, and the test directly."""

    uri: str
    name: str
    options: dict
    secret: str
    relay: Relay
    direct_options: dict
    direct_url: str

    def request(self, method, key, content=b""):
        url = self.direct_url.format(urllib.parse.quote(f"/{key}" if key else ""))
        url += "&restype=container" if "?" in url and not key else ""
        headers = {"x-ms-blob-type": "BlockBlob", "Content-Type": "application/octet-stream"}
        headers["x-amz-acl"] = "public-read-write"
        urllib.request.urlopen(urllib.request.Request(url, content, headers, method=method)).close()

    def put(self, key, content):
        self.request("PUT", key, content.encode() if isinstance(content, str) else content)

    def processor(self, contract, engine="polars"):
        return DataProcessor(contract, engine, lake=f"{self.uri}/lake", storage_options=self.options)

    def table(self, name="sample"):
        """The rows of a table in the lake, by a reader that is not ours."""
        try:
            table = DeltaTable(f"{self.uri}/lake/{name}", storage_options=self.direct_options)
        except TableNotFoundError:
            return []
        return pa.table(table.scan().read_all()).to_pylist()

    def ids(self):
        """Those that are published, and those that are in quarantine."""
        return tuple(
            sorted(row["id"] for row in self.table(name)) for name in ("sample", "sample_quarantine")
        )


def _store(port, scheme, secret, options_at, url):
    name, relay = f"b{uuid.uuid4().hex}", Relay(port)
    own, direct = (f"http://127.0.0.1:{one}" for one in (relay.server_port, port))
    direct_options = {**options_at(direct), "allow_http": "true"}
    store = Store(
        f"{scheme}://{name}", name, options_at(own), secret, relay, direct_options, url(direct, name)
    )
    store.request("PUT", "")
    yield store
    relay.close()


@pytest.fixture
def s3(s3_port):
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy-secret", "aws_region": "us-east-1"}
    keys["aws_session_token"] = "dummy-session-token"
    yield from _store(
        s3_port,
        "s3",
        keys["aws_session_token"],
        lambda server: {**keys, "aws_endpoint_url": server},
        lambda server, name: f"{server}/{name}{{}}",
    )


@pytest.fixture
def azure(azure_port):
    # A shared access signature, unlike a key, leaves the relay free to change a listing's query.
    grant = {"sp": "rwdlac", "ss": "b", "srt": "sco", "st": "", "se": "2099-01-01T00:00:00Z"}
    signed = "\n".join([ACCOUNT, *grant.values(), "", "", "2019-12-12", ""])
    signature = base64.b64encode(
        hmac.digest(base64.b64decode(ACCOUNT_KEY), signed.encode(), "sha256")
    ).decode()
    del grant["st"]
    token = urllib.parse.urlencode({**grant, "sv": "2019-12-12", "sig": signature})
    yield from _store(
        azure_port,
        "az",
        max(signature.replace("/", "+").rstrip("=").split("+"), key=len),
        lambda server: {"account_name": ACCOUNT, "sas_token": token, "endpoint": f"{server}/{ACCOUNT}"},
        lambda server, name: f"{server}/{ACCOUNT}/{name}{{}}?{token}",
    )


@pytest.fixture
def azure_key():
    return ACCOUNT_KEY


@pytest.fixture(params=["s3", "azure"])
def store(request):
    return request.getfixturevalue(request.param)
