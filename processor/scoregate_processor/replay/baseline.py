"""Reads the decisions that the workers recorded in Kafka, and the policies behind them."""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress

from scoregate_processor.kafka.config import Cluster, TopicKind
from scoregate_processor.kafka.record import KafkaRecord
from scoregate_processor.kafka.topic_reader import (
    Offsets,
    TopicNotFoundError,
    TopicReader,
    open_topic_reader,
)
from scoregate_processor.replay.event_source import EventSelection
from scoregate_processor.replay.recorded_decisions import (
    PROGRESS_LABEL,
    get_earliest_decision_time,
    select_policies,
    summarize_records,
)
from scoregate_processor.replay.result_store import ResultStore
from scoregate_processor.replay.topic_slices import TopicPlan, build_slice_template
from scoregate_processor.runtime.progress import show_progress
from scoregate_schemas import PolicyRecord


class TopicDecisions:
    def __init__(self, reader: TopicReader, cluster: Cluster) -> None:
        self.name = reader.topic
        self._reader = reader
        self._cluster = cluster

    async def load_decisions(self, selection: EventSelection, store: ResultStore) -> None:
        starts, ends = await self._fetch_range(selection)
        with show_progress(PROGRESS_LABEL, sum(ends.values()) - sum(starts.values())) as advance:
            async for records in self._reader.read_records(starts, ends):
                store.add_recorded_decisions(summarize_records(records, bool(selection.files)))
                advance(len(records))

    async def plan_slices(self, selection: EventSelection) -> TopicPlan:
        template = build_slice_template(self._cluster, "decisions")
        return TopicPlan(template, *await self._fetch_range(selection))

    async def fetch_policies(self, fingerprints: Collection[str]) -> dict[str, PolicyRecord]:
        policies: dict[str, PolicyRecord] = {}
        async for records in read_whole_topic(self._cluster, "policies"):
            policies.update(select_policies((r.value or b"" for r in records), fingerprints))
        return policies

    async def _fetch_range(self, selection: EventSelection) -> tuple[Offsets, Offsets]:
        ends = await self._reader.fetch_end_offsets()
        if start_time := get_earliest_decision_time(selection):
            return await self._reader.fetch_offsets_at(start_time), ends
        return await self._reader.fetch_start_offsets(), ends


async def read_whole_topic(cluster: Cluster, kind: TopicKind) -> AsyncIterator[list[KafkaRecord]]:
    """A topic that does not exist is treated as empty."""
    with suppress(TopicNotFoundError):
        async with open_topic_reader(cluster, kind) as reader:
            starts, ends = await reader.fetch_start_offsets(), await reader.fetch_end_offsets()
            async for records in reader.read_records(starts, ends):
                yield records
