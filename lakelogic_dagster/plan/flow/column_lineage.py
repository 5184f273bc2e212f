"""Where values come from: column lineage, which columns are personal, and which are masked already."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import TEXT
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.flow.schema_drift import other_images
from lakelogic_dagster.plan.flow.value_lineage import ValueLineage
from lakelogic_dagster.plan.model import ColumnOrigin
from lakelogic_dagster.plan.source_shape import Labels, RunStamp
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.column_tracing import ColumnTracer
from lakelogic_dagster.sql.ir.expressions import Column, Expr, Literal
from lakelogic_dagster.sql.ir.relations import Project, Relation, Scan
from lakelogic_dagster.sql.types.to_text import to_text

_A_HASH = "^[0-9a-f]{64}$"


class ColumnLineage:
    """Follows each column back to the source's and the links', and knows which are personal."""

    def __init__(self, contract: Contract, stamp: RunStamp, relations: Callable[[], list[Relation]]) -> None:
        self._secret, self._relations = stamp.masking_secret, relations
        self._personal_fields = [field for field in contract.fields if field.is_personal]
        self.needs_secret, self._is_feed = False, bool(contract.source.cdc_op_field)
        self._origins: dict[Expr, ColumnOrigin] = {}
        self._called: defaultdict[str, set[Column]] = defaultdict(set)
        self._masked: dict[Expr, str] = {}
        self._personal: set[Column] = set()
        self._more: list[Relation] = []
        self._whole: tuple[ColumnTracer, ValueLineage] | None = None

    def enter(
        self, column: Column, origin: ColumnOrigin, labels: Labels, spellings: Iterable[str] = ()
    ) -> None:
        """A column of the source or of a link. Its labels may be under the name that it has there."""
        self._origins[column] = origin
        names = (name for written in (*spellings, origin.column) for name in matches(written, labels))
        found: Mapping[str, str] = next((labels[name] for name in names), {})
        if "masking" in found:
            self._masked[column] = found["masking"]
        if "pii" in found:
            self._personal.add(column)

    def note_names(self, columns: Mapping[str, Column]) -> None:
        for name, column in columns.items():
            self._called[name].add(column)

    def columns_called(self, name: str) -> set[Column]:
        """Every column that has gone by this name, before, between or after the steps."""
        return self._called[name]

    def assume(self, made_from: Iterable[tuple[Column, Column]]) -> None:
        """Where code that we cannot see into turns the second of each pair into the first."""
        self._more.append(Project(Scan("", ()), tuple(made_from)))

    def complete(self, more: Iterable[Relation]) -> None:
        """The plan is whole, with these relations beside its stages."""
        relations = [*self._relations(), *self._more, *more]
        self._whole = (ColumnTracer(*relations), ValueLineage(relations))
        self._personal.update(*(self.columns_called(field.name) for field in self._personal_fields))

    @property
    def _tracer(self) -> ColumnTracer:
        return self._whole[0] if self._whole else ColumnTracer(*self._relations(), *self._more)

    @property
    def value_lineage(self) -> ValueLineage:
        return self._whole[1] if self._whole else ValueLineage([*self._relations(), *self._more])

    def lineage(self, value: Expr) -> tuple[ColumnOrigin, ...]:
        found = {self._origins[part] for part in self._tracer.ingredients(value) if part in self._origins}
        return tuple(sorted(found, key=lambda origin: (origin.link or "", origin.column)))

    def held_whole(self, value: Expr) -> tuple[ColumnOrigin, ...]:
        """The columns whose values it still has in full, and not only a part, a sum or a count of."""
        found = {self._origins.get(one) for one in self.value_lineage.columns(value, whole=True)}
        return tuple(sorted(filter(None, found), key=repr))

    @property
    def has_personal_data(self) -> bool:
        return bool(self._personal or self._personal_fields)

    def is_personal(self, value: Expr) -> bool:
        """A count reveals nothing of what it counts."""
        revealed = self._tracer.ingredients(value, through_counts=False) if self._personal else ()
        return not self._personal.isdisjoint(revealed)

    def is_source_of_personal(self, value: Expr) -> bool:
        """Whether it holds in full what a personal field holds, or what a masked one is made from."""
        return bool(
            self._personal_sources and self._personal_sources & self.value_lineage.columns(value, whole=True)
        )

    @functools.cached_property
    def _personal_sources(self) -> set[Column]:
        fields = ((one, column) for one in self._personal_fields for column in self.columns_called(one.name))
        return self.with_other_images(
            source
            for one, column in fields
            for source in self.value_lineage.columns(column, whole=not one.masking)
        )

    def with_other_images(self, columns: Iterable[Column]) -> set[Column]:
        """What a change feed has of a person before a change is as personal as what it has after it."""
        found, entered = set(columns), self._origins.items() if self._is_feed else ()
        read = {one.column: at for at, one in entered if isinstance(at, Column) and not one.link}
        named = [name for name, column in read.items() if column in found]
        return found | {read[other] for name in named for other in other_images(name, read)}

    def masking_of(self, value: Expr) -> str | None:
        """How this text was masked upstream, if it is a masked column's values and nothing else."""
        if not self._masked or value.type != TEXT:
            return None
        parts = list(self._tracer.ingredients(value))
        methods = {self._masked.get(part) for part in parts if part in self._origins}
        has_own_text = any(isinstance(part, Literal) and part.type == TEXT and part.value for part in parts)
        return methods.pop() if len(methods) == 1 and not has_own_text else None

    def hashed(self, value: Expr, made_from: Expr | None = None) -> Expr:
        """Where hashed and plain values may be mixed, those that are a hash already are left as they are."""
        self.needs_secret = True
        text = to_text(value)
        digest = ops.sha256(text, self._secret)
        feeders = self.value_lineage.columns(made_from or value) if self._masked else ()
        is_mixed = any(self._masked.get(column) == "hash" for column in feeders)
        return ops.when(ops.matches(text, _A_HASH), text, digest) if is_mixed else digest

    def comparable(self, left: Expr, right: Expr) -> tuple[Expr, Expr]:
        """Two keys, so that they match although one of them was hashed upstream."""
        if not self._masked:
            return left, right
        value_lineage = self.value_lineage
        if not any(
            self._masked.get(column) == "hash"
            for side in (left, right)
            for column in value_lineage.columns(side, whole=True)
        ):
            return left, right
        first, second = (
            side if self.masking_of(side) == "hash" else self.hashed(side) for side in (left, right)
        )
        return first, second
