"""`storage_options`: one flat mapping for all providers, in the spellings that people know."""

import re
from collections.abc import Mapping

from lakelogic_dagster.contract.values.env_variables import expanded
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import suggest

# For the HTTP client, whatever the provider.
CLIENT = ("allow_http", "connect_timeout", "proxy_url", "timeout")

# By provider, each option as `obstore` and `deltalake` both know it, and its other spellings.
_OPTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "aws": {
        "access_key_id": (),
        "secret_access_key": (),
        "session_token": (),
        "region": ("default_region", "region_name"),
        "endpoint_url": ("endpoint",),
        "profile": (),
        "skip_signature": (),
        "virtual_hosted_style_request": (),
        "request_payer": (),
        "server_side_encryption": (),
        "sse_kms_key_id": (),
    },
    "azure": {
        "storage_account_name": ("account_name", "storage_account"),
        "storage_account_key": ("account_key", "storage_access_key", "storage_key"),
        "storage_sas_key": ("sas_token", "sas_key", "storage_sas_token"),
        "storage_token": ("bearer_token",),
        "storage_connection_string": ("connection_string",),
        "storage_client_id": ("client_id",),
        "storage_client_secret": ("client_secret",),
        "storage_tenant_id": ("tenant_id",),
        "storage_endpoint": ("endpoint", "endpoint_url"),
        "federated_token_file": (),
        "use_azure_cli": (),
        "storage_use_emulator": ("use_emulator",),
        "skip_signature": (),
    },
    "google": {
        "service_account": ("service_account_path",),
        "service_account_key": (),
        "application_credentials": (),
        "skip_signature": (),
    },
}
_SECRET = re.compile(r"(?i)secret|token|key|connection_string|proxy")


def _spellings(provider: str) -> dict[str, str]:
    own = {
        prefix + written: f"{provider}_{name}"
        for name, others in _OPTIONS[provider].items()
        for written in (name, *others)
        for prefix in ("", f"{provider}_")
    }
    return own | {prefix + name: name for name in CLIENT for prefix in ("", f"{provider}_")}


def options_for(provider: str, given: Mapping[str, str], error_type: type[LakeLogicError]) -> dict[str, str]:
    """Those that concern one provider. One that concerns none is refused."""
    known = [spelling for other in _OPTIONS for spelling in _spellings(other)]
    if unknown := next((key for key in given if key.lower() not in known), None):
        raise error_type(f"storage_options: '{unknown}' is not an option.{suggest(unknown, known)}")
    own = _spellings(provider)
    return {
        own[key.lower()]: str(value).lower() if isinstance(value, bool) else expanded(str(value))
        for key, value in given.items()
        if key.lower() in own and value is not None
    }


def secrets_in(settings: Mapping[str, str]) -> list[str]:
    """Longest first, so that none is left half hidden."""
    values = [value for key, value in settings.items() if _SECRET.search(key) and len(value) > 3]
    return sorted(values, key=len, reverse=True)
