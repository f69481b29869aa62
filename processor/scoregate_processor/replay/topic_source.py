"""The responses topic as a source of events. No consumer group is used, so no offset moves."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

from scoregate_processor.kafka.topic_reader import Offsets, TopicReader
from scoregate_processor.replay.event_source import (
    EventSelection,
    Position,
    ProgressCallback,
    RawEvent,
)
from scoregate_processor.replay.topic_slices import TopicPlan, build_slice_template, select_events
from scoregate_schemas.codec import Body


class TopicSource:
    undated_count = 0  # every record has a timestamp

    def __init__(self, reader: TopicReader, brokers: str) -> None:
        self.name = reader.topic
        self.topic: str | None = reader.topic
        self.identity = f"{reader.topic} at {brokers}"
        self.notes: list[str] = []
        self._reader = reader

    async def snapshot_bounds(self, selection: EventSelection) -> Body:
        """The range ends at the log's end even with `until`: timestamps are not monotonic."""
        ends = await self._reader.fetch_end_offsets()
        starts = log_starts = await self._reader.fetch_start_offsets()
        if selection.since:
            starts = await self._reader.fetch_offsets_at(selection.since)
        return {
            "offsets": [
                [partition, min(starts[partition], end), end] for partition, end in ends.items()
            ],
            # If no record older than the range is left, deleted records may have been in it.
            "truncated_partitions": [
                partition
                for partition, log_start in log_starts.items()
                if 0 < log_start >= starts[partition]
            ],
        }

    def get_progress_total(self, bounds: Body) -> int:
        return sum(end - start for _, start, end in bounds["offsets"])

    async def read_events(
        self, selection: EventSelection, bounds: Body, on_progress: ProgressCallback
    ) -> AsyncIterator[list[RawEvent]]:
        unread_count = self.get_progress_total(bounds)
        async for records in self._reader.read_records(*_split_offsets(bounds)):
            on_progress(len(records))
            unread_count -= len(records)
            yield selection.sample_events(select_events(records, selection.since, selection.until))
        await self._update_notes(bounds, has_gaps=unread_count > 0)

    async def plan_slices(self, selection: EventSelection, bounds: Body) -> TopicPlan:
        since, until = selection.since, selection.until
        template = build_slice_template(selection.cluster, "responses", since, until)
        return TopicPlan(template, *_split_offsets(bounds), partial(self._update_notes, bounds))

    async def fetch_events(self, positions: Sequence[Position]) -> dict[Position, bytes]:
        events = {}
        for position in positions:
            partition, offset = position
            batches = self._reader.read_records({partition: offset}, {partition: offset + 1})
            async for records in batches:
                events[position] = records[0].value or b""
        return events

    def format_position(self, position: Position) -> str:
        return f"{self.topic}:{position.partition}:{position.offset}"

    async def _update_notes(self, bounds: Body, has_gaps: bool) -> None:
        starts, _ = _split_offsets(bounds)
        truncated_partitions = set(bounds["truncated_partitions"])
        if has_gaps:
            log_starts = await self._reader.fetch_start_offsets()
            truncated_partitions.update(p for p, start in starts.items() if log_starts[p] > start)
        note = (
            f"Retention has removed older events from {len(truncated_partitions)} of the "
            f"{len(starts)} partitions of {self.topic}, so the start of the range may be missing."
        )
        self.notes = [note] if truncated_partitions else []


def _split_offsets(bounds: Body) -> tuple[Offsets, Offsets]:
    """Return the start offsets and the end offsets."""
    return (
        {partition: start for partition, start, _ in bounds["offsets"]},
        {partition: end for partition, _, end in bounds["offsets"]},
    )
