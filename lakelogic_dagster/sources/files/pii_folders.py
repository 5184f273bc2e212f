"""Keeping the value of a personal field out of a file's name, where a folder such as `email=…` has it."""

import hmac
import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.source_shape import SECRET_VARIABLE
from lakelogic_dagster.sources.files.file_inputs import FileInput
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.read_options import ReadOptions

_FOLDER = re.compile(r"([^/\\=]+)=([^/\\]+)(?=[/\\])")
# The first four letters tell the secret.
_HIDDEN = re.compile(r"([^/\\=]+)=~([a-p]{4})[a-p]{16}(?=[/\\])")
# Digits might be taken for a date.
_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def is_personal(column: str, read_options: ReadOptions) -> bool:
    return bool(matches(read_options.field_of(column) or column, read_options.personal))


def hide_folders(inputs: Iterable[Input], read_options: ReadOptions) -> None:
    def hidden(folder: re.Match[str]) -> str:
        if not is_personal(unquote(folder[1]), read_options):
            return folder[0]
        if not os.environ.get(SECRET_VARIABLE):
            raise LakeLogicError(
                f"The personal field '{folder[1]}' is in a folder's name, and files are recorded under a "
                f"keyed hash of that. Set ${SECRET_VARIABLE} to a long random text, the same for every run."
            )
        return f"{folder[1]}=~{_keyed('')[:4]}{_keyed(folder[2])[:16]}"

    for source in inputs:
        if isinstance(source, FileInput) and "=" in source.path:
            source.name = _FOLDER.sub(hidden, source.path)


def was_hidden_otherwise(name: str, read_options: ReadOptions) -> bool:
    """Whether a file that was recorded under this name would now get another."""
    found = _HIDDEN.findall(name) if "=~" in name else ()
    return any(
        key != _keyed("")[:4] or not is_personal(unquote(column), read_options) for column, key in found
    )


def _keyed(text: str) -> str:
    secret = os.environ.get(SECRET_VARIABLE, "").encode()
    return hmac.digest(secret, text.encode(errors="backslashreplace"), "sha256").hex().translate(_LETTERS)
