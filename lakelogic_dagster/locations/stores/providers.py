"""From a URI to a bucket and a key in it."""

import re
from collections.abc import Mapping

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.locations.stores.azure import AzureContainer, container
from lakelogic_dagster.locations.stores.bucket import Bucket
from lakelogic_dagster.locations.stores.s3 import S3Bucket
from lakelogic_dagster.locations.stores.storage_options import options_for

_URI = re.compile(r"(?P<scheme>[A-Za-z0-9+]*)://(?P<authority>[^/]*)/?(?P<key>.*)", re.DOTALL)
_BUCKET = re.compile(r"[\w.-]+")


class GoogleBucket(Bucket):
    provider, extra, store_class = "google", "gcs", "GCSStore"


_SCHEMES: dict[str, type[Bucket]] = {
    **dict.fromkeys(("s3", "s3a"), S3Bucket),
    **dict.fromkeys(("gs", "gcs"), GoogleBucket),
    **dict.fromkeys(("abfss", "abfs", "az", "adls"), AzureContainer),
}


def bucket_and_key(
    uri: str, storage_options: Mapping[str, str], error_type: type[LakeLogicError]
) -> tuple[Bucket, str]:
    """An error does not quote the URI, since a wrong one may hold a password."""
    parts = _URI.fullmatch(uri)
    scheme = parts["scheme"].lower() if parts else ""
    if not parts or not (kind := _SCHEMES.get(scheme)):
        raise error_type(
            f"{scheme}:// is not a place for files or tables. Use a local path, s3://, gs://, abfss://, "
            "az:// or adls://. A single file can also be read from https://, and a database with "
            "'type: database'."
        )
    if re.search(r"\?\w+=", uri):
        raise error_type(f"a {scheme}:// URI takes no query. Put a token in storage_options.")
    options = options_for(kind.provider, storage_options, error_type)
    key = "/".join(part for part in parts["key"].split("/") if part not in ("", "."))
    if kind is AzureContainer:
        return container(parts["authority"], options, error_type), key
    if not _BUCKET.fullmatch(name := parts["authority"]):
        raise error_type(f"write the URI as {scheme}://BUCKET/PATH, and credentials in storage_options.")
    return kind(f"{'s3' if kind is S3Bucket else 'gs'}://{name}", name, options, error_type), key
