"""A bucket of any provider.

`obstore` and `deltalake` are built on one library, so they take the same settings and read the same
environment variables.
"""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.extras import require
from lakelogic_dagster.locations.stores.s3_unusual_keys import UnusualKeys
from lakelogic_dagster.locations.stores.storage_options import CLIENT, secrets_in


@dataclass(frozen=True, eq=False, repr=False)
class Bucket:
    """A bucket of any provider. Opened at its first use, and again in each process that it is sent to."""

    provider: ClassVar[str]
    extra: ClassVar[str]
    store_class: ClassVar[str]

    # The same for every spelling of the bucket, so that a file is known again.
    uri: str
    name: str
    options: Mapping[str, str]
    error_type: type[LakeLogicError]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.uri, self.name, self.options, self.error_type)

    @functools.cached_property
    def settings(self) -> dict[str, str]:
        """What is given, and what the libraries would not find in the environment by themselves."""
        settings = self._completed(dict(self.options))
        if variable := next(filter(os.environ.get, self._conflicting_variables(settings)), None):
            raise self.error_type(
                f"{self.uri}: {variable} in the environment would be used with, or in place of, the "
                "credentials that are given. Unset one of the two."
            )
        endpoint = next((value for key, value in settings.items() if "endpoint" in key), "")
        return {"allow_http": "true", **settings} if endpoint.startswith("http://") else settings

    def _completed(self, settings: dict[str, str]) -> dict[str, str]:
        return settings

    def _conflicting_variables(self, settings: Mapping[str, str]) -> list[str]:
        """The environment variables that the libraries would mix with these credentials."""
        return []

    def _credential_provider(self) -> Any:
        return None

    def _require(self, module: str) -> Any:
        return require(module, extra=self.extra, purpose=self.uri, error_type=self.error_type)

    @functools.cached_property
    def library(self) -> Any:
        return self._require("obstore")

    @functools.cached_property
    def store(self) -> Any:
        # The default of 30 seconds is for a whole request, which a large file's would exceed.
        client = {"timeout": "1h", "read_timeout": "60s"}
        client |= {key: value for key, value in self.settings.items() if key in CLIENT}
        config = {key: value for key, value in self.settings.items() if key not in CLIENT}
        try:
            return getattr(self.library.store, self.store_class)(
                self.name,
                config=config,
                client_options=client,
                credential_provider=self._credential_provider(),
            )
        except (self.library.exceptions.BaseError, ValueError) as error:
            raise self.error_type(
                f"{self.uri}: cannot be opened: {self.explain(error)}. Check storage_options."
            ) from None

    @property
    def odd_keys(self) -> UnusualKeys | None:
        """A way to the objects that `store` cannot name, where there is one."""
        return None

    @property
    def delta_uri(self) -> str:
        return self.uri

    def explain(self, error: BaseException) -> str:
        """Libraries quote the request, with its signature, and the answer, which may repeat a token."""
        text = re.sub(r"(?s)\n\s*Debug source:.*|\x1b\[[0-9;]*m", "", str(error))
        code = re.search(r"<Code>(\w+)</Code>", text)
        text = " ".join(re.sub(r"(?s)[<{].*|↳", "", text).split())
        text = re.sub(r"(?<=://)[^/\s]*:[^/\s]*@|(?<=\S)\?\S+", "", text)
        own = {key: value for key, value in os.environ.items() if key.lower().startswith(self.provider)}
        for secret in secrets_in({**own, **self.options}):
            text = text.replace(secret, "***")
        return (text.rstrip(".: ") or type(error).__name__) + (f" ({code[1]})" if code else "")
