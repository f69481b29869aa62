"""Parts of a topic or of the archive that any process can read independently of the others."""

from collections.abc import AsyncIterator, Collection, Iterable
from typing import Protocol, runtime_checkable

from scoregate_processor.replay.event_source import EventSelection, EventSource, Position, RawEvent
from scoregate_processor.replay.result_rows import RecordedRow
from scoregate_schemas.codec import Body


class IncompleteSliceError(Exception):
    """Some of a slice's records no longer exist there. The others may have been yielded."""


class Slice(Protocol):
    """A slice is hashable and picklable, and holds no credential."""

    @property
    def record_count(self) -> int: ...


class EventSlice(Slice, Protocol):
    def read_events(
        self, positions: Collection[Position] | None = None
    ) -> AsyncIterator[list[RawEvent]]:
        """Yield the events in the time range. Those outside `positions` may be omitted.

        Raises `IncompleteSliceError`.
        """


class DecisionSlice(Slice, Protocol):
    def read_decisions(self) -> AsyncIterator[list[RecordedRow]]:
        """Raises `IncompleteSliceError`."""


class SlicePlan[S: Slice](Protocol):
    """Divides a range of records into slices. Each plan is used once."""

    record_count: int

    def iterate_rounds(self, max_records: int) -> AsyncIterator[Iterable[S]]:
        """Yield slices of about `max_records`. The reader must finish them before it continues.

        A later round has the records of incomplete slices that have moved. It may repeat others.
        """

    def report_incomplete(self, incomplete_slice: Slice) -> None: ...


@runtime_checkable
class SlicedSource(EventSource, Protocol):
    async def plan_slices(self, selection: EventSelection, bounds: Body) -> SlicePlan[EventSlice]:
        """The source's `notes` are current once the plan has ended."""
