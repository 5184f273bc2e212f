"""A file on the web. Its query tells it from other files at its path, but is never shown."""

import functools
import hashlib
import re
from collections.abc import Iterable, Iterator
from urllib.parse import parse_qsl, urlsplit

from lakelogic_dagster.locations import urls
from lakelogic_dagster.locations.https import download
from lakelogic_dagster.locations.local_copy import LocalCopy
from lakelogic_dagster.sources.files.file_inputs import RemoteFile
from lakelogic_dagster.sources.files.folder_columns import FolderColumns

# Parameters that grant access, and change while the file stays the same. A page's token chooses a file.
_GRANTS = re.compile(
    r"x-amz-.*|x-goog-.*|oauth_.*|response-.*|googleaccessid|key-pair-id|"
    r"(?!.*(?:page|next|continuation|cursor|skip|sync|sort|partition))"
    r"(?:.*(?:token|secret|password|signature|credentials?|(?:api|access|auth)[-_]?key(?:[-_]?id)?)|"
    r"(?:.*[-_])?(?:sig|key|auth|jwt|hmac|nonce|expires|expiry))_*"
)
# The terms of a grant, as in Azure's shared access signatures. Without one they may mean anything.
_TERMS = re.compile(r"s(?:[veptris]|pr|ip|rt|dd|es|k\w{1,5}|[au]oid|cid)|rsc[cdelt]|policy|exp|timestamp|ts")
# So that no name seems to hold a date.
_LETTERS = str.maketrans("0123456789", "ghijklmnop")


class WebFile(RemoteFile):
    def __init__(self, url: str, declared_format: str | None) -> None:
        self.address, self._choice = urls.shown(url), _digest(_choosing(urlsplit(url).query))
        copy = LocalCopy(self.address, functools.partial(download, url), is_repeatable=False)
        name = f"{self.address}?{self._choice}" if self._choice else self.address
        super().__init__(name, copy, None, declared_format, FolderColumns())

    @property
    def stamp(self) -> str:
        """It also says which query a delivery was for."""
        return f"{self._choice}:{self.content.digest}"

    def has_query_of(self, stamp: str) -> bool:
        return stamp.startswith(f"{self._choice}:")


def _choosing(query: str) -> Iterator[tuple[str, str]]:
    pairs = parse_qsl(query, keep_blank_values=True, errors="backslashreplace")
    is_signed = any(re.search("sig(?:nature)?$|hmac", name.lower()) for name, _ in pairs)
    for name, value in pairs:
        if not (_GRANTS.fullmatch(name.lower()) or (is_signed and _TERMS.fullmatch(name.lower()))):
            yield name, value


def _digest(pairs: Iterable[tuple[str, str]]) -> str:
    """Any parameter may be a secret under a name that is not known here."""
    ordered = sorted(pairs, key=lambda pair: pair[0])
    return hashlib.sha256(ascii(ordered).encode()).hexdigest()[:12].translate(_LETTERS) if ordered else ""
