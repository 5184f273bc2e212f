"""Fetching one file over HTTPS, and the parts of a request that webhooks share.

An address may hold a secret. `requests`, `urllib3` and `httpx` log addresses, and `urllib` does not.
"""

import base64
import http.client
import shutil
import urllib.error
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.locations.urls import is_url, shown

_SECONDS_OF_SILENCE = 60


class _OnlyToHttps(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *args: Any) -> urllib.request.Request | None:
        if not is_url(args[-1]):
            raise urllib.error.URLError("it redirects to an address that is not https://")
        return super().redirect_request(*args)


def request_for(
    url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
) -> urllib.request.Request:
    """A user and password in the address become a header, which no redirect passes on."""
    parts = urlsplit(url)
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    request = urllib.request.Request(address, body, {"User-Agent": "lakelogic_dagster", **(headers or {})})
    if parts.username:
        login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
        request.add_unredirected_header("Authorization", f"Basic {login.decode()}")
    return request


def refusal(error: urllib.error.HTTPError) -> str:
    """Without the server's own words, which may repeat a secret."""
    return f"the server answered {error.code} {http.client.responses.get(error.code, '')}".strip()


def download(url: str, file: Path) -> None:
    name, opener = shown(url), urllib.request.build_opener(_OnlyToHttps)
    request = request_for(quote(urlsplit(url).geturl(), safe="%/:=&?#~+!$,;'@()*[]"))
    try:
        with opener.open(request, timeout=_SECONDS_OF_SILENCE) as answer, file.open("w+b") as handle:
            shutil.copyfileobj(answer, handle)
            # What the server promised and did not send.
            if answer.length:
                raise http.client.IncompleteRead(b"")
            handle.seek(0)
            is_page = handle.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html"))
            if is_page and answer.headers.get_content_type() == "text/html":
                raise urllib.error.URLError("the answer is a web page, perhaps one to sign in")
            return
    except urllib.error.HTTPError as error:
        reason = refusal(error)
    except http.client.IncompleteRead:
        reason = "the download was cut short"
    except urllib.error.URLError as error:
        reason = str(error.reason)
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "strerror", None) or type(error).__name__
    raise SourceError(f"{name}: cannot be fetched: {reason}. Check the address, and run again.")
