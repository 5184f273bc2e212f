"""Masking: of a field, of the columns that hold its value under another name, and of what it is made from."""

from collections.abc import Iterable, Iterator, Mapping

from lakelogic_dagster.datatypes import TEXT, list_of
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Column, Expr, Literal

REDACTED = "[REDACTED]"
# Where one column holds two masked fields, the method that leaves less wins.
_STRICTNESS = ("partial", "hash", "redact", "nullify")


def _strictest(methods: Iterable[str | None]) -> str | None:
    return max(filter(None, methods), key=_STRICTNESS.index, default=None)


class Masks:
    """Decides which columns are masked and how, and gives their masked values."""

    def __init__(self, flow: Flow) -> None:
        self._provenance, self._fields = flow.column_lineage, flow.fields
        self._of_field = {name: field.masking for name, field in flow.fields.items() if field.masking}
        contract, source = flow.contract, flow.contract.source
        self._keys = [*contract.business_key, *(one.name for one in contract.fields if one.foreign_key)]
        steering = [
            *contract.change_position,
            source.cdc_op_field,
            source.partition and source.partition.field,
        ]
        self._steering = [name for name in steering if name]
        # Every column that has been a masked field, and every column that one was made from.
        self._forms: dict[Column, str] = {}
        self._makings: dict[Column, str] = {}
        for name, method in sorted(self._of_field.items(), key=lambda pair: _STRICTNESS.index(pair[1])):
            for column in flow.column_lineage.columns_called(name):
                self._forms[column] = method
                self._makings.update(
                    dict.fromkeys(flow.column_lineage.with_other_images(self._feeders(column)), method)
                )
        self._forms |= dict.fromkeys(flow.withheld, "nullify")

    def __bool__(self) -> bool:
        return bool(self._of_field or self._forms)

    def _feeders(self, value: Expr, *, whole: bool = False) -> set[Column]:
        return self._provenance.value_lineage.columns(value, whole=whole) if self else set()

    def _when_published(self, name: str, value: Expr) -> str | None:
        if name in self._of_field:
            return self._of_field[name]
        held = self._feeders(value, whole=True)
        if (method := _strictest(map(self._forms.get, held))) or matches(name, self._steering):
            return method
        method = _strictest(map(self._makings.get, held))
        # Rows are matched by their keys, which only a hash keeps apart.
        return ("hash" if value.type == TEXT else None) if method and matches(name, self._keys) else method

    def published(self, name: str, value: Expr) -> Expr:
        """For a good row. A part of a value, such as an address's domain, is the author's to publish."""
        return self._applied(self._when_published(name, value), value, value)

    def set_aside(self, name: str, column: Column, shown: Expr | None = None) -> Expr:
        """For a quarantined or removed row, which also has columns that were never meant to be published."""
        method = self._when_published(name, column) or self._makings.get(column)
        if method is None and name not in self._fields:
            method = _strictest(map(self._forms.get, self._feeders(column)))
        return self._applied(method, column, shown or column)

    def faults(self, good: Mapping[str, Expr], flow: Flow) -> Iterator[Fault]:
        for index, field in enumerate(flow.contract.fields):
            path, value = ("model", "fields", index), good.get(field.name)
            if value is None:
                continue
            if field.masking and flow.source_name in self._feeders(value):
                yield flow.contract.fault(
                    (*path, "masking"),
                    f"'{field.name}' is made from a file's name, which is recorded as it is. Name the "
                    f"folders as in {field.name}=VALUE, and take the step out.",
                )
            is_nulled = isinstance(self.published(field.name, value), Literal) and not isinstance(
                value, Literal
            )
            if (
                is_nulled
                and not field.masking
                and field.name in flow.contract.required_fields
                and not flow.withheld
            ):
                yield flow.contract.fault(
                    path,
                    f"a masked field is made from '{field.name}', which is masked with nulls for that, "
                    "though it is required. Make it the key, give it 'masking: nullify', or make that field "
                    "without it.",
                )

    def method(self, name: str, value: Expr) -> str | None:
        """How a good column's values are masked, here or upstream."""
        own, upstream = self._when_published(name, value), self._provenance.masking_of(value)
        return own if own in ("redact", "nullify") else upstream or own

    def _applied(self, method: str | None, column: Expr, value: Expr) -> Expr:
        if method is None or (method in ("hash", "partial") and self._provenance.masking_of(column)):
            return value
        if method != "nullify" and value.type == list_of(TEXT):
            return ops.list_map(value, self._masked(method, column, ops.element_of(value)))
        return (
            ops.null(value.type)
            if method == "nullify" or value.type != TEXT
            else self._masked(method, column, value)
        )

    def _masked(self, method: str, column: Expr, text: Expr) -> Expr:
        if method == "hash":
            return self._provenance.hashed(text, made_from=column)
        return redacted(text) if method == "redact" else _partly(text)


def redacted(text: Expr) -> Expr:
    return ops.when(ops.not_null(text), REDACTED)


def _partly(text: Expr) -> Expr:
    """An address keeps its first letter and domain; other text its last four characters of eight or more."""
    address, long_text = r"^([^@\s])[^@\s]+(@[^@\s]+)$", r"(?s)^.{4,}(.{4})$"
    return ops.case(
        [
            (ops.matches(text, address), ops.replace_first(text, address, r"\1***\2")),
            (ops.matches(text, long_text), ops.replace_first(text, long_text, r"***\1")),
            (ops.not_null(text), "***"),
        ]
    )
