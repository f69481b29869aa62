"""Ranges of offsets in a topic, which a Dask worker reads with a Kafka client of its own."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from datetime import datetime
from math import ceil, inf
from typing import Any

from scoregate_processor.kafka.config import Cluster, TopicKind
from scoregate_processor.kafka.record import KafkaRecord
from scoregate_processor.kafka.topic_reader import Offsets, open_topic_reader
from scoregate_processor.replay.event_source import Position, RawEvent
from scoregate_processor.replay.recorded_decisions import summarize_records
from scoregate_processor.replay.result_rows import RecordedRow
from scoregate_processor.replay.slices import IncompleteSliceError, Slice
from scoregate_schemas.errors import InputError

_CREDENTIAL_PREFIXES = ("ssl_", "sasl_")


@dataclass(frozen=True)
class TopicSlice:
    public_settings: tuple[tuple[str, Any], ...]  # the fields of `Cluster` that are no credentials
    kind: TopicKind
    since: datetime | None
    until: datetime | None
    partition: int = 0
    start_offset: int = 0
    end_offset: int = 0

    @property
    def record_count(self) -> int:
        return self.end_offset - self.start_offset

    async def read_events(
        self, positions: Collection[Position] | None = None
    ) -> AsyncIterator[list[RawEvent]]:
        start, end = self.start_offset, self.end_offset
        if positions:
            start, end = min(positions).offset, max(positions).offset + 1
        async for records in self._read_records(start, end):
            yield select_events(records, self.since, self.until)

    async def read_decisions(self) -> AsyncIterator[list[RecordedRow]]:
        async for records in self._read_records(self.start_offset, self.end_offset):
            yield summarize_records(records)

    async def _read_records(self, start: int, end: int) -> AsyncIterator[list[KafkaRecord]]:
        unread_count = end - start
        # The range exists already, and a fetch that waited past its end would delay the close.
        async with open_topic_reader(
            self._load_cluster(), self.kind, fetch_max_wait_ms=1
        ) as reader:
            async for records in reader.read_records(
                {self.partition: start}, {self.partition: end}
            ):
                unread_count -= len(records)
                yield records
        if unread_count:
            raise IncompleteSliceError

    def _load_cluster(self) -> Cluster:
        try:
            return Cluster.from_env(**dict(self.public_settings))
        except InputError as error:
            raise InputError(
                f"{error}. A worker takes its Kafka credentials from its own SCOREGATE_SASL_* and "
                "SCOREGATE_SSL_* variables"
            ) from None


class TopicPlan:
    """`on_finish` is told whether some offsets had no record, for example after retention."""

    def __init__(
        self,
        template: TopicSlice,
        starts: Offsets,
        ends: Offsets,
        on_finish: Callable[[bool], Awaitable[None]] | None = None,
    ) -> None:
        self._ranges = {partition: range(starts[partition], end) for partition, end in ends.items()}
        self.record_count = sum(map(len, self._ranges.values()))
        self._has_gaps = False
        self._template = template
        self._on_finish = on_finish

    async def iterate_rounds(self, max_records: int) -> AsyncIterator[Iterable[TopicSlice]]:
        yield self._split_ranges(max_records)
        if self._on_finish:
            await self._on_finish(self._has_gaps)

    def report_incomplete(self, incomplete_slice: Slice) -> None:
        self._has_gaps = True

    def _split_ranges(self, max_records: int) -> Iterator[TopicSlice]:
        """Go through the partitions side by side, so that all brokers share the load."""
        counts = {p: ceil(len(offsets) / max_records) for p, offsets in self._ranges.items()}
        for index in range(max(counts.values(), default=0)):
            for partition, count in counts.items():
                if index < count:
                    offsets = self._ranges[partition]
                    start, end = (
                        offsets.start + len(offsets) * i // count for i in (index, index + 1)
                    )
                    yield replace(
                        self._template, partition=partition, start_offset=start, end_offset=end
                    )


def build_slice_template(
    cluster: Cluster, kind: TopicKind, since: datetime | None = None, until: datetime | None = None
) -> TopicSlice:
    """`security_protocol` is included, so that a worker never falls back to plain text."""
    public_settings = tuple(
        (setting.name, getattr(cluster, setting.name))
        for setting in fields(cluster)
        if setting.repr and not setting.name.startswith(_CREDENTIAL_PREFIXES)
    )
    return TopicSlice(public_settings, kind, since, until)


def select_events(
    records: Iterable[KafkaRecord], since: datetime | None, until: datetime | None
) -> list[RawEvent]:
    since_ms = since.timestamp() * 1000 if since else -inf
    until_ms = until.timestamp() * 1000 if until else inf
    return [
        RawEvent(record.value or b"", record.partition, record.offset)
        for record in records
        if since_ms <= record.timestamp < until_ms
    ]
