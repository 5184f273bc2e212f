"""Azure containers: their spellings, their account and their credentials."""

import os
import re
from collections.abc import Mapping

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.locations.stores.bucket import Bucket

_CONTAINER = re.compile(
    r"(?P<name>[\w$-]+)(?:@(?P<account>[a-z0-9]+)\.(?:dfs|blob)\.(?P<cloud>core\.[a-z.]+|fabric\.[a-z.]+))?"
)
_ACCOUNT = "azure_storage_account_name"
# In the order in which the libraries prefer them, each with the variables that can hold it.
_AZURE_CREDENTIALS = {
    "azure_storage_token": ("AZURE_STORAGE_TOKEN",),
    "azure_storage_account_key": ("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY"),
    "azure_federated_token_file": ("AZURE_FEDERATED_TOKEN_FILE",),
    "azure_storage_client_secret": ("AZURE_CLIENT_SECRET", "AZURE_STORAGE_CLIENT_SECRET"),
    "azure_storage_sas_key": (),
}
_CONNECTION_KEYS = {
    "accountname": _ACCOUNT,
    "accountkey": "azure_storage_account_key",
    "sharedaccesssignature": "azure_storage_sas_key",
    "blobendpoint": "azure_storage_endpoint",
}


class AzureContainer(Bucket):
    provider, extra, store_class = "azure", "azure", "AzureStore"

    def _conflicting_variables(self, settings: Mapping[str, str]) -> list[str]:
        preferred: list[str] = []
        for option, variables in _AZURE_CREDENTIALS.items():
            if option in settings:
                return preferred
            preferred += variables
        return []

    @property
    def delta_uri(self) -> str:
        return f"az://{self.name}"


def container(authority: str, options: dict[str, str], error_type: type[LakeLogicError]) -> Bucket:
    if not (found := _CONTAINER.fullmatch(authority)):
        raise error_type(
            "write an Azure URI as az://CONTAINER/PATH or abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH."
        )
    connection = options.pop("azure_storage_connection_string", "")
    if not connection and not options.keys() & _AZURE_CREDENTIALS:
        connection = os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "")
    options = _from_connection_string(connection, found["account"] or options.get(_ACCOUNT)) | options
    environment = os.environ.get
    account = found["account"] or options.get(_ACCOUNT) or environment("AZURE_STORAGE_ACCOUNT_NAME")
    if not (account := account or environment("AZURE_STORAGE_ACCOUNT")):
        raise error_type(
            f"az://{authority}: no storage account is named. Set AZURE_STORAGE_ACCOUNT_NAME, or "
            "account_name in storage_options."
        )
    cloud = found["cloud"] or "core.windows.net"
    if endpoint := environment("AZURE_STORAGE_ENDPOINT") or environment("AZURE_ENDPOINT"):
        options.setdefault("azure_storage_endpoint", endpoint)
    elif cloud != "core.windows.net":
        options.setdefault("azure_storage_endpoint", f"https://{account}.blob.{cloud}")
    uri = f"abfss://{found['name']}@{account}.dfs.{cloud}"
    return AzureContainer(uri, found["name"], options | {_ACCOUNT: account}, error_type)


def _from_connection_string(written: str, account: str | None) -> dict[str, str]:
    pairs = {
        key.strip().lower(): value for key, _, value in (one.partition("=") for one in written.split(";"))
    }
    found = {option: pairs[key] for key, option in _CONNECTION_KEYS.items() if key in pairs}
    if _ACCOUNT in found and (suffix := pairs.get("endpointsuffix")):
        found.setdefault("azure_storage_endpoint", f"https://{found[_ACCOUNT]}.blob.{suffix}")
    # The string of another account says nothing of this one.
    return found if account in (None, found.get(_ACCOUNT, account)) else {}
