"""A file's dialect as `source.options`, so that the next file is read as this one was."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.authoring.inference.cells import CellCounts, CellKind
from lakelogic_dagster.authoring.inference.reading import RawSample, SeenColumn
from lakelogic_dagster.authoring.yaml_text import Noted
from lakelogic_dagster.contract.sections.source_options import SourceOptions
from lakelogic_dagster.contract.values.date_formats import MONTH_NAME, OFFSET
from lakelogic_dagster.sources.cells.date_formats import DateFormat

_VALUE = re.compile(r"[-+]?[0-9][-+0-9.,:/ TZ]*")
_TIME = re.compile(
    rf"(?P<gap>,? +|T)[0-9]{{1,2}}:[0-9]{{2}}(?P<seconds>:[0-9]{{2}})?(?P<fraction>[.,][0-9]+)?"
    rf"(?P<half>\s?[AaPp][Mm])?(?P<offset> ?(?:{OFFSET}))?$"
)
_NUMERIC_DAY = re.compile(r"[0-9]{1,2}([-/.])[0-9]{1,2}\1[0-9]{4}")


def corrections(look: RawSample, given: SourceOptions) -> dict[str, Any]:
    """The options that a reader without a model cannot detect. The file must be read again with them."""
    names = [column.name for column in look.columns]
    if look.is_delimited and not given.separator:
        is_named = [column.is_addressable for column in look.columns]
        if len(names) > 2 and look.dialects[0]["delimiter"] == "|" and not any(is_named[1::2]):
            return {"delimiter": "||"}
        if len(names) == 1 and (rare := re.search(r"\w([~^])\w", names[0])):
            return {"delimiter": rare[1]}
    if (
        look.has_header
        and given.has_header is None
        and given.header is None
        and _starts_with_data(look.columns)
    ):
        return {"has_header": Noted(False, "the first row is data, so name the fields below")}
    if look.rows == 1 and look.dialects == [{"records_at": None}]:
        match list(_lists_of_objects((column.name, column.type) for column in look.columns)):
            case [path]:
                return {"records_at": Noted(path, "the document's one list of objects")}
    return {}


def _lists_of_objects(members: Iterable[tuple[str, dt.DataType]], parent: str = "") -> Iterator[str]:
    for name, datatype in members:
        if datatype.kind is dt.Kind.STRUCT:
            yield from _lists_of_objects(datatype.members, f"{parent}{name}.")
        elif datatype.kind is dt.Kind.LIST and datatype.element.kind is dt.Kind.STRUCT:
            yield parent + name


def _starts_with_data(columns: Sequence[SeenColumn]) -> bool:
    names = [column.name for column in columns]
    if any(column.personal.would_have(column.name) for column in columns):
        return True
    numbers = [int(name) for name in names if re.fullmatch("[0-9]{1,9}", name)]
    # A table may have a column for each year, or for each hour of the day.
    are_years = all(1900 <= number <= 2100 for number in numbers)
    is_series = len(numbers) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    typed = [column for column in columns if _is_mostly_values(column)]
    alike = [
        column
        for column in typed
        if _VALUE.fullmatch(column.name)
        and _has_dates(column) == bool(re.search("[0-9][-/]|[.][0-9]+[.][0-9]{4}", column.name))
        and not (column.name.isdigit() and (are_years or is_series))
    ]
    return len(alike) * 2 > len(typed)


def _has_dates(column: SeenColumn) -> bool:
    cells = column.cells
    dates = cells.looks[CellKind.ISO_DAY] + cells.looks[CellKind.ISO_MOMENT] + cells.spelled_dates
    return column.type.is_temporal or dates * 2 > cells.values


def _is_mostly_values(column: SeenColumn) -> bool:
    cells = column.cells
    words = cells.looks[CellKind.TRUE_FALSE] + cells.looks[CellKind.YES] + cells.looks[CellKind.NO]
    numbers = cells.looks.total() - words + cells.in_either_style + cells.only_in.total()
    return (
        column.type.is_number or _has_dates(column) or (column.type == dt.TEXT and numbers * 2 > cells.values)
    )


def shared_options(look: RawSample, given: SourceOptions) -> dict[str, Any]:
    """What all the files have in common. Where they differ, each is detected on its own."""
    first, *others = look.dialects or [{}]
    taken = given.model_fields_set | ({"delimiter"} if given.separator else set())
    return {
        key: Noted(value, "title lines above the header") if key == "skip_rows" else value
        for key, value in first.items()
        if value is not None and key not in taken and all(other.get(key) == value for other in others)
    }


def date_formats(columns: Sequence[CellCounts]) -> list[str]:
    """Formats that read these columns as detection does. None if a list for the whole file cannot."""
    spellings = [(cells, spelling) for cells in columns if (spelling := cells.dates.spelling())]
    days = {spelling.note.removeprefix("as ") for _, spelling in spellings if spelling.note.startswith("as ")}
    formats: dict[str, None] = {}
    for cells, spelling in spellings:
        examples = pa.array(cells.date_examples, pa.large_string())
        if not spelling.patterns:
            return []
        day = spelling.note.removeprefix("as ")
        readings = DateFormat(spelling.patterns, "", "").respell(examples)[0].to_pylist()
        for example, reading in zip(cells.date_examples, readings, strict=True):
            if found := _NUMERIC_DAY.match(example):
                orders = [
                    one for one in days if re.fullmatch(r"(dd|MM)(.)(dd|MM)\2yyyy", one) and found[1] in one
                ]
                if len(orders) > 1:
                    return []
                # Another column of the file may settle the order of day and month.
                if spelling.is_order_open:
                    formats |= {_format_of(example, order): None for order in orders}
            if reading and not spelling.is_order_open:
                formats[layout := _format_of(example, day)] = None
                if _read(example, layout) != reading:
                    return []
    return list(formats)


def _format_of(example: str, day: str) -> str:
    time = _TIME.search(example)
    if "MMM" in day:
        day = re.sub(
            "[0-9]{4}", "yyyy", re.sub(MONTH_NAME, "MMM", example[: time.start()] if time else example)
        )
        day = re.sub("[0-9]+", "d", day)
    if not time:
        return day
    clock = ("h:mm" if time["half"] else "HH:mm") + ":ss" * bool(time["seconds"])
    clock += f"{time['fraction'][0]}SSS" if time["fraction"] else ""
    clock += f"{time['half'][:-2]}a" if time["half"] else ""
    clock += f"{' ' * time['offset'].startswith(' ')}XXX" if time["offset"] else ""
    return day + time["gap"] + clock


def _read(example: str, layout: str) -> str | None:
    try:
        spelling = DateFormat.declared((layout,))
    except ValueError:
        return None
    reading: str | None = spelling.respell(pa.array([example], pa.large_string()))[0][0].as_py()
    return reading
