"""S3, and where its credentials come from."""

import datetime
import functools
import os
from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.errors import first_line
from lakelogic_dagster.locations.stores.bucket import Bucket
from lakelogic_dagster.locations.stores.s3_unusual_keys import UnusualKeys


class S3Bucket(Bucket):
    provider, extra, store_class = "aws", "s3", "S3Store"

    @functools.cached_property
    def _chain(self) -> tuple[Any, dict[str, Any]]:
        """The credentials and the profile, as AWS's own tools find them."""
        session = self._require("botocore.session").Session(profile=self.options.get("aws_profile"))
        errors = self._require("botocore.exceptions")
        skips = self.options.get("aws_skip_signature") or os.environ.get("AWS_SKIP_SIGNATURE", "")
        needs_credentials = "aws_access_key_id" not in self.options and skips.lower() != "true"
        try:
            profile = session.get_scoped_config()
            credentials = session.get_credentials() if needs_credentials else None
            if credentials:
                credentials.get_frozen_credentials()
        except (errors.BotoCoreError, errors.ClientError) as error:
            raise self.error_type(f"{self.uri}: cannot sign in to AWS: {first_line(error)}.") from None
        if needs_credentials and not credentials:
            raise self.error_type(
                f"{self.uri}: no AWS credentials were found. Set AWS_PROFILE or AWS_ACCESS_KEY_ID, or give "
                "storage_options; a public bucket needs skip_signature."
            )
        return credentials, profile

    def _completed(self, settings: dict[str, str]) -> dict[str, str]:
        credentials, profile = self._chain
        environment = os.environ.get
        found = {
            "aws_region": environment("AWS_REGION")
            or environment("AWS_DEFAULT_REGION")
            or profile.get("region", "us-east-1"),
            "aws_endpoint_url": environment("AWS_ENDPOINT_URL_S3")
            or environment("AWS_ENDPOINT_URL")
            or profile.get("endpoint_url"),
        }
        if credentials and not self._expire(credentials):
            found["aws_access_key_id"] = credentials.access_key
            found["aws_secret_access_key"] = credentials.secret_key
            found["aws_session_token"] = credentials.token
        elif credentials and "aws_profile" in settings:
            raise self.error_type(
                f"{self.uri}: the profile's credentials expire, and are only renewed for the profile that "
                "the environment names. Set AWS_PROFILE in place of the option."
            )
        settings.pop("aws_profile", None)
        return {key: value for key, value in found.items() if value} | settings

    @functools.cached_property
    def odd_keys(self) -> UnusualKeys:
        setting = self.settings.get
        keys = {
            key: setting(key) for key in ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
        }
        is_signed = self._chain[0] or keys["aws_access_key_id"]
        endpoint = setting("aws_endpoint_url")
        is_virtual = setting("aws_virtual_hosted_style_request") == "true"
        config = self._require("botocore.config").Config(
            signature_version="s3v4" if is_signed else self._require("botocore").UNSIGNED,
            proxies=dict.fromkeys(("http", "https"), setting("proxy_url")) if setting("proxy_url") else None,
            s3={"addressing_style": "virtual" if is_virtual else "path"},
        )
        # For `obstore`, the endpoint of a virtual host includes the bucket.
        endpoint = endpoint and endpoint.replace(f"://{self.name}.", "://") if is_virtual else endpoint
        client = (
            self._require("botocore.session")
            .Session()
            .create_client("s3", setting("aws_region"), endpoint_url=endpoint, config=config, **keys)
        )
        payer = {"RequestPayer": "requester"} if setting("aws_request_payer") == "true" else {}
        return UnusualKeys(client, {"Bucket": self.name, **payer})

    def _conflicting_variables(self, settings: Mapping[str, str]) -> list[str]:
        key = settings.get("aws_access_key_id")
        is_own = key in (None, os.environ.get("AWS_ACCESS_KEY_ID")) or "aws_session_token" in settings
        return [] if is_own else ["AWS_SESSION_TOKEN"]

    @staticmethod
    def _expire(credentials: Any) -> bool:
        return hasattr(credentials, "refresh_needed")

    def _credential_provider(self) -> Any:
        credentials, _ = self._chain
        if not (credentials and self._expire(credentials)):
            return None

        def current() -> dict[str, Any]:
            # botocore renews them at least ten minutes before they expire.
            until = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=9)
            key, secret, token = credentials.get_frozen_credentials()[:3]
            return {"access_key_id": key, "secret_access_key": secret, "token": token, "expires_at": until}

        return current
