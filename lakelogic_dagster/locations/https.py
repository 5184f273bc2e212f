"""Fetching one file over HTTPS."""

import base64
import http.client
import shutil
import urllib.error
import urllib.request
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


def download(url: str, file: Path) -> None:
    parts, name = urlsplit(url), shown(url)
    address = quote(name + (f"?{parts.query}" if parts.query else ""), safe="%/:=&?~+!$,;'@()*[]")
    request = urllib.request.Request(address, headers={"User-Agent": "lakelogic_dagster"})
    if parts.username:
        login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
        request.add_unredirected_header("Authorization", f"Basic {login.decode()}")
    opener = urllib.request.build_opener(_OnlyToHttps)
    try:
        with opener.open(request, timeout=_SECONDS_OF_SILENCE) as answer, file.open("wb") as handle:
            shutil.copyfileobj(answer, handle)
            # What the server promised and did not send.
            if answer.length:
                raise http.client.IncompleteRead(b"")
            if answer.headers.get_content_type() == "text/html":
                with file.open("rb") as start:
                    handle.flush()
                    if start.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html")):
                        raise urllib.error.URLError("the answer is a web page, perhaps one to sign in")
            return
    except urllib.error.HTTPError as error:
        reason = f"the server answered {error.code} {http.client.responses.get(error.code, '')}".strip()
    except http.client.IncompleteRead:
        reason = "the download was cut short"
    except urllib.error.URLError as error:
        reason = str(error.reason)
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "strerror", None) or type(error).__name__
    raise SourceError(f"{name}: cannot be fetched: {reason}. Check the address, and run again.")
