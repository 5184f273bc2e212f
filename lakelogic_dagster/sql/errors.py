"""Faults in SQL. The plan adds where in the contract they are."""

from collections.abc import Iterable

from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.names import suggest

_EXAMPLES = {Kind.DATE: "'2024-03-04'", Kind.TIMESTAMP: "'2024-03-04 10:30:00'"}


class SqlError(Exception):
    pass


class UnreadableConstant(SqlError):
    """A text that is used where a value of another type is needed, and spells none."""

    def __init__(self, text: str, datatype: DataType) -> None:
        self.text = text
        example = _EXAMPLES.get(datatype.kind)
        super().__init__(
            f"'{text}' is not a value of type {datatype}."
            + (f" Write one as in {example}." if example else "")
        )


class UnknownColumn(SqlError):
    def __init__(self, name: str, known: Iterable[str]) -> None:
        self.name, self.known = name, tuple(dict.fromkeys(known))
        hint = suggest(name, self.known, listed=0) or " Check its spelling, or declare it as a field."
        super().__init__(f"unknown column '{name}'.{hint}")
