"""The inputs of a run, with what is known of where they were found."""

from collections.abc import Sequence

from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.storage.planner.upstream import Upstream


class FoundInputs(list[Input]):
    """A run's inputs, with notes on how they were found."""

    # What their owner should know of the search.
    notes: tuple[str, ...] = ()
    # Whether the caller named one file or gave a frame, rather than a place to search.
    is_handed_in = False
    # Whether they are all that the contract's own source has.
    is_listing = False
    # Files in dated folders that are not read, each with the setting that keeps it out.
    passed_over: Sequence[tuple[Input, str]] = ()
    # Where the one input is a table.
    upstream: Upstream | None = None

    @property
    def with_passed_over(self) -> list[Input]:
        return [*self, *(one for one, _ in self.passed_over)]

    @classmethod
    def handed_in(cls, inputs: Sequence[Input]) -> "FoundInputs":
        found = cls(inputs)
        found.is_handed_in = True
        return found
