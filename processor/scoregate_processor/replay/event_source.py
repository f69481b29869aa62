"""The interface of a source of past events, and the options that select among them."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Protocol

from scoregate_processor.kafka.config import Cluster
from scoregate_processor.report.text import format_percentage, format_timestamp
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import compute_decision_id

if TYPE_CHECKING:
    from scoregate_processor.archive.store import Archive

type ProgressCallback = Callable[[int], None]


class Position(NamedTuple):
    """For files, `partition` is the index of the file and `offset` is the line number."""

    partition: int
    offset: int


class RawEvent(NamedTuple):
    data: bytes
    partition: int
    offset: int


def sample_events(events: list[RawEvent], rate: float) -> list[RawEvent]:
    """Sample by hash: runs select the same events, and a larger sample includes a smaller."""
    if rate == 1:
        return events
    hash_limit = rate * 2**32
    return [e for e in events if int(compute_decision_id(e.data)[:8], 16) < hash_limit]


@dataclass(frozen=True)
class EventSelection:
    cluster: Cluster
    files: Sequence[str] = ()  # files, directories or `-`; empty selects the responses topic
    since: datetime | None = None
    until: datetime | None = None
    sample_rate: float = 1.0
    archive: Archive | None = None  # replaces the topics of events, decisions and policies

    def sample_events(self, events: list[RawEvent]) -> list[RawEvent]:
        return sample_events(events, self.sample_rate)

    def is_in_range(self, time: datetime) -> bool:
        return (not self.since or self.since <= time) and (not self.until or time < self.until)

    def describe_scope(self, source_name: str) -> str:
        parts = (
            source_name,
            self.since and f"since {format_timestamp(self.since)}",
            self.until and f"until {format_timestamp(self.until)}",
            self.sample_rate < 1 and f"a {format_percentage(self.sample_rate)} sample",
        )
        return ", ".join(part for part in parts if part)


class EventSource(Protocol):
    name: str
    topic: str | None
    identity: str  # a resumed replay must read a source with the same identity
    # These two describe the last `read_events`.
    notes: list[str]
    undated_count: int  # events that a time range excluded because they have no timestamp

    async def snapshot_bounds(self, selection: EventSelection) -> Body:
        """Return the current bounds of the selected range, as JSON."""

    def get_progress_total(self, bounds: Body) -> int:
        """Return the sum of the amounts that `read_events` passes to `on_progress`."""

    def read_events(
        self, selection: EventSelection, bounds: Body, on_progress: ProgressCallback
    ) -> AsyncIterator[list[RawEvent]]:
        """Yield batches. `on_progress` is called once before each."""

    async def fetch_events(self, positions: Sequence[Position]) -> dict[Position, bytes]:
        """Return the events at `positions`, omitting those that no longer exist."""

    def format_position(self, position: Position) -> str: ...
