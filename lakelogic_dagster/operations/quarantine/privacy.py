"""What of a bad row may be shown. Personal values stray into other cells above all in such rows."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.flow.flow import UNKNOWN_FIELDS
from lakelogic_dagster.sources.cells.pii_detection import is_personal_text, personal_among

HIDDEN = "[hidden]"
_SHORT_NUMBER = re.compile(r"[-+]?[0-9]{0,4}(?:\.[0-9]{0,2}0*)?|true|false", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<!\w)(['"`])(.+?)\1(?!\w)""")
_UNKNOWN = f"{UNKNOWN_FIELDS}: "

Cells = Mapping[str, Any]


def discreet_rows(
    contract: Contract, rows: Sequence[tuple[Cells, Sequence[str]]], personal: Collection[str]
) -> list[dict[str, Any]]:
    """Each row's cells, given with its reasons. `personal` names the columns that are known to be so."""
    texts = {
        text for cells, _ in rows for text in _texts(cells.values()) if not _SHORT_NUMBER.fullmatch(text)
    }
    looks = personal_among(texts) if texts else set()
    has_numbers = any(one.is_personal and one.datatype.is_number for one in contract.fields)

    def shown(cells: Cells, errors: Sequence[str]) -> Iterator[tuple[str, Any]]:
        reasons = " ".join(errors)
        # A cell that fails may have changed places with a personal one. If that one fails, any may have.
        is_any_suspect = any(is_named(name, reasons) for name in personal)
        for name, value in cells.items():
            is_suspect = is_any_suspect or bool(personal and is_named(name, reasons))
            is_plain = not has_numbers and _SHORT_NUMBER.fullmatch(str(value))
            is_hidden = matches(name, personal) or (is_suspect and not is_plain) or looks & {*_texts([value])}
            yield name, HIDDEN if is_hidden and value is not None else value

    return [dict(shown(*row)) for row in rows]


@functools.lru_cache(maxsize=4096)
def discreet_name(name: str) -> str:
    """Where a file lacks its header, its first record names the columns."""
    return HIDDEN if is_personal_text(name) else name


def discreet_text(message: str) -> str:
    """Without what looks personal among the names and values that it quotes."""
    if message.startswith(_UNKNOWN):
        return _UNKNOWN + ", ".join(map(discreet_name, message.removeprefix(_UNKNOWN).split(", ")))
    return _QUOTED.sub(lambda found: found[1] + discreet_name(found[2]) + found[1], message)


def is_named(column: str, reasons: str) -> bool:
    """As a rule or a file spells it."""
    words = re.findall(r"[^\W_]", column)
    return (
        bool(words) and re.search(rf"(?<!\w){'[ _-]*'.join(words)}(?!\w)", reasons, re.IGNORECASE) is not None
    )


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, Mapping):
            yield from _texts([*value, *value.values()])
        elif isinstance(value, list | tuple):
            yield from _texts(value)
        elif value is not None:
            yield str(value).strip()
