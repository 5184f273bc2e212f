"""S3 objects whose keys `obstore` cannot spell, such as `in//a.csv`, reached through botocore."""

import contextlib
import errno
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

_ODD = re.compile(r"^/|//|(?:^|/)\.\.?(?:/|$)|[\x00-\x1f\x7f]")


def is_odd(key: str) -> bool:
    return bool(_ODD.search(key))


@dataclass(frozen=True)
class _Download:
    meta: dict[str, Any]
    body: Any

    def stream(self, size: int) -> Iterator[bytes]:
        with _as_os_errors(), contextlib.closing(self.body):
            yield from self.body.iter_chunks(size)


class UnusualKeys:
    """The part of an `obstore` store that a source needs."""

    def __init__(self, client: Any, shared: Mapping[str, str]) -> None:
        self._client, self._shared = client, shared

    def objects(self, prefix: str) -> list[dict[str, Any]]:
        with _as_os_errors():
            pages = self._client.get_paginator("list_objects_v2").paginate(Prefix=prefix, **self._shared)
            listed = [one for page in pages for one in page.get("Contents", ())]
        return [_meta(one["Key"], one["Size"], one) for one in listed]

    def head(self, key: str) -> dict[str, Any]:
        with _as_os_errors():
            answer = self._client.head_object(Key=key, **self._shared)
        return _meta(key, answer["ContentLength"], answer)

    def get(self, key: str) -> _Download:
        with _as_os_errors():
            answer = self._client.get_object(Key=key, **self._shared)
        return _Download(_meta(key, answer["ContentLength"], answer), answer["Body"])

    def delete(self, key: str) -> None:
        with _as_os_errors():
            self._client.delete_object(Key=key, **self._shared)


def _meta(key: str, size: int, answer: Mapping[str, Any]) -> dict[str, Any]:
    return {"path": key, "size": size, "e_tag": answer.get("ETag"), "last_modified": answer["LastModified"]}


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

    try:
        yield
    except ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        raise OSError({403: errno.EACCES, 404: errno.ENOENT}.get(status, errno.EIO), str(error)) from None
    except BotoCoreError as error:
        raise OSError(errno.EIO, str(error)) from None
