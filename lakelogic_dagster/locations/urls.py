"""An HTTPS address. Its user, password and query are never shown."""

from urllib.parse import urlsplit

from lakelogic_dagster.errors import SourceError


def is_url(path: str) -> bool:
    return path.lower().startswith("https://")


def without_query(name: str) -> str:
    return name.partition("?")[0] if is_url(name) else name


def shown(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.hostname and (parts.port is None or parts.port):
            return f"https://{parts.netloc.rpartition('@')[2]}{parts.path}"
    except ValueError:
        pass
    raise SourceError("the https:// address has no valid host. In a password, percent-encode / ? # and @.")
