"""What a plan knows of its input before it reads a row."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from lakelogic_dagster.contract.sections.partitions import TimeWindow
from lakelogic_dagster.datatypes import BOOLEAN, INT32, INT64, TEXT, DataType, Schema
from lakelogic_dagster.sql.ir.expressions import Column

SECRET_VARIABLE = "LAKELOGIC_MASKING_SECRET"
# In a stored row: the number of the delivery that brought it.
DELIVERY_COLUMN = "_lakelogic_delivery"

# Every piece of input has these beside its own columns.
INPUT = Column(INT32, "input")  # the position of the row's input in `SourceShape.inputs`
RECORD = Column(INT64, "record")  # its number there, from 1
FAULT = Column(TEXT, "fault")  # why the record is malformed, if it is
RECORD_TEXT = Column(TEXT, "record_text")  # the text of a malformed record
# Where something was decided about a record in quarantine: that entry's record, reading and correction, and
# the parts to leave out.
DECIDED = KEPT_RAW, KEPT_READING, CORRECTION, LEFT_OUT = tuple(
    Column(TEXT, name) for name in ("kept_raw", "kept_reading", "correction", "left_out")
)
# Where anything has been erased from the table: whether the record is an erased person's. Its cells are null.
ERASED = Column(BOOLEAN, "erased")
# An erased value is known by the SHA-256 of the masking secret, this, and the value or the parts of its key.
ERASED_PREFIX, KEY_SEPARATOR = "erased:", "\x1f"


def is_own_column(name: str) -> bool:
    """Whether a run made it, so that it is never unknown."""
    return name.startswith(("_lakelogic_", "_upstream_lakelogic_"))


@dataclass(frozen=True)
class InputShape:
    """What a plan knows of one input."""

    name: str
    id: str
    # Whether each record names its own columns, as in JSON, so that null and absent are the same.
    sparse: bool = False
    # False for an empty file, which lacks no field.
    has_columns: bool = True
    # How it was read, as a JSON object.
    reading: str = "{}"
    # The name of the delivery that has the same bytes, if its rows are to wait in quarantine for that.
    copy_of: str | None = None


@dataclass(frozen=True)
class DecisionNeeds:
    """What the decisions about a batch's records ask of its plan."""

    leaves_out_records: bool
    leaves_out_parts: bool
    is_replay: bool


@dataclass(frozen=True)
class SourceColumn:
    """One column of the batch as it is read, before any cast."""

    name: str
    column: Column
    # What each input calls it, or None where an input lacks it.
    spellings: tuple[str | None, ...]
    # The type of all its values, where it was read as text and no model types it.
    inferred: DataType | None = None
    # Where a reader respells its cells: the text as written, and advice for a cell that it could not read.
    original: Column | None = None
    hint: Column | None = None
    # The type whose usual spelling all its cells are known to have, so that a cast need not check that.
    usual: DataType | None = None
    # Its members, where its type does not say: those in JSON text, or as the table spells them.
    members: DataType | None = None

    @property
    def as_written(self) -> Column:
        return self.original or self.column


@dataclass(frozen=True)
class SourceShape:
    """The inputs and columns of a batch."""

    id: str = ""
    inputs: tuple[InputShape, ...] = ()
    columns: tuple[SourceColumn, ...] = ()
    decided: DecisionNeeds | None = None
    # None unless something has been erased. Then the columns and hashes of each key that must stay out.
    erased_keys: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...] | None = None

    @property
    def physical(self) -> tuple[Column, ...]:
        extras = [extra for source in self.columns for extra in (source.original, source.hint) if extra]
        own = (
            INPUT,
            RECORD,
            FAULT,
            RECORD_TEXT,
            *(DECIDED if self.decided else ()),
            *[ERASED] * (self.erased_keys is not None),
        )
        return (*(source.column for source in self.columns), *extras, *own)


# By column: "pii" if it holds personal data, and "masking" if that was masked.
Labels: TypeAlias = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class KnownInput:
    """What is known of a source or a link. By default nothing is, and any column is taken to exist."""

    shape: SourceShape = SourceShape()
    labels: Labels = field(default_factory=dict)
    is_open: bool = True
    # Columns that are likely a personal field under another name.
    withheld: frozenset[str] = frozenset()


def seen_as(schema: Schema, labels: Labels | None = None, *, is_open: bool = True) -> KnownInput:
    """An input of which only the columns are known."""
    columns = (SourceColumn(name, Column(one, f"s{at}"), ()) for at, (name, one) in enumerate(schema.items()))
    return KnownInput(SourceShape(columns=tuple(columns)), labels or {}, is_open)


@dataclass(frozen=True)
class KnownInputs:
    """What is known of all that a plan reads."""

    source: KnownInput = field(default_factory=KnownInput)
    links: Mapping[str, KnownInput] = field(default_factory=dict)
    # What the contract's external logic returned.
    returned: KnownInput = field(default_factory=KnownInput)


def _utc_now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC).replace(tzinfo=None)


@dataclass(frozen=True)
class LoadStamp:
    """What a load needs of the rows that it stages."""

    # The number of the batch's first delivery.
    first_delivery: int
    has_change_log: bool = False
    # Whether its rows compete with the duplicates that other loads have brought.
    has_claims: bool = False
    # Whether deduplication is left to the change log, which needs the fate of every row, should it win later.
    keeps_duplicates: bool = False
    has_snapshots: bool = False


@dataclass(frozen=True)
class RunStamp:
    """What is fixed once a run. `now` is UTC."""

    run_id: str = ""
    user: str | None = None
    masking_secret: str = field(default="", repr=False)
    now: datetime.datetime = field(default_factory=_utc_now)
    window: TimeWindow | None = None
    # Its key. A partition of a caller's own has no window.
    partition: str | None = None
    # None in a run that only validates.
    load: LoadStamp | None = None
    # The source's columns in the deliveries before these, as squeezed keys. None if that is not known.
    earlier_columns: frozenset[str] | None = frozenset()
