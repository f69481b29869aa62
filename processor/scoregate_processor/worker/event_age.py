"""Measures an event's age on this host's monotonic clock, so that expiry survives clock skew.

The worker samples the end offsets of the responses topic. A record was appended between the last
sample that did not cover its offset and the first that did, which bounds its age. The record's
timestamp, which comes from another host, only refines the age within those bounds.
"""

import asyncio
import logging
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from scoregate_processor.kafka.config import is_prefix_topic
from scoregate_processor.kafka.record import KafkaRecord
from scoregate_processor.kafka.topic_reader import TopicReader
from scoregate_processor.runtime.loop import wait_with_timeout
from scoregate_schemas import Event
from scoregate_schemas.errors import ScoregateError

_SAMPLE_INTERVAL_SECONDS = 0.5
_REQUEST_TIMEOUT_SECONDS = 2
_MAX_SAMPLES_PER_PARTITION = 256
_PRODUCE_LATENCY_SECONDS = 0.25  # a record's timestamp precedes its append by up to this
_LOGGED_SKEW_SECONDS = 2
_SKEW_LOG_INTERVAL_SECONDS = 60
_LOG_APPEND_TIME = 1  # Kafka's timestamp type for a time that the broker set
log = logging.getLogger(__name__)


class AppendTime(NamedTuple):
    """When a record was appended, as a Unix time on each of two clocks."""

    local_time: float
    producer_time: float | None  # None if the broker replaced the producer's timestamp

    def compute_deadline(self, event: Event) -> float | None:
        """Convert `decide_by` from the producer's clock to the local one."""
        if event.decide_by is None:
            return None
        producer_time = self.producer_time
        if producer_time is None:
            producer_time = event.created_at.timestamp() if event.created_at else self.local_time
        return self.local_time + event.decide_by.timestamp() - producer_time


@dataclass(slots=True)
class _PartitionSamples:
    """For each end offset, in ascending order, when it was first and last sampled."""

    end_offsets: list[int] = field(default_factory=list)
    first_seen_at: list[float] = field(default_factory=list)
    last_seen_at: list[float] = field(default_factory=list)

    def add_sample(self, end_offset: int, requested_at: float, received_at: float) -> None:
        columns = self.end_offsets, self.first_seen_at, self.last_seen_at
        if self.end_offsets and end_offset < self.end_offsets[-1]:  # the log was recreated
            for column in columns:
                column.clear()
        if self.end_offsets and end_offset == self.end_offsets[-1]:
            self.last_seen_at[-1] = requested_at
            return
        self.end_offsets.append(end_offset)
        self.first_seen_at.append(received_at)
        self.last_seen_at.append(requested_at)
        if len(self.end_offsets) > _MAX_SAMPLES_PER_PARTITION:
            for column in columns:  # thinning the older half only widens their bounds
                del column[1 : _MAX_SAMPLES_PER_PARTITION // 2 : 2]


class EventAgeTracker:
    def __init__(self) -> None:
        self._samples: defaultdict[int, _PartitionSamples] = defaultdict(_PartitionSamples)
        self._producer_clock_offset = -inf  # a lower bound of producer time minus monotonic time
        self._next_skew_log_at = -inf

    def record_end_offsets(
        self, end_offsets: Mapping[int, int], requested_at: float, received_at: float
    ) -> None:
        for partition, end_offset in end_offsets.items():
            self._samples[partition].add_sample(end_offset, requested_at, received_at)

    def record_backlog_timestamp(self, timestamp_ms: int, now: float) -> None:
        """The producers' clocks have reached at least this time, whatever the local one says."""
        self._producer_clock_offset = max(self._producer_clock_offset, timestamp_ms / 1000 - now)

    def estimate_age(self, record: KafkaRecord, now: float, unix_now: float) -> float:
        """The seconds since `record` was appended. `now` is the monotonic time."""
        samples, timestamp = self._samples[record.partition], record.timestamp / 1000
        index = bisect_right(samples.end_offsets, record.offset)
        min_age = now - samples.first_seen_at[index] if index < len(samples.end_offsets) else 0.0
        clock_age = unix_now - timestamp
        if index > 0:
            max_age = now - samples.last_seen_at[index - 1] + _PRODUCE_LATENCY_SECONDS
        elif samples.end_offsets:  # the backlog at startup, for which only clocks give an age
            min_age, max_age = max(min_age, now + self._producer_clock_offset - timestamp), inf
        else:  # a partition that was added since the last sample
            max_age = 2 * _SAMPLE_INTERVAL_SECONDS
        if min_age <= clock_age <= max_age:
            return clock_age
        self._log_skew(clock_age - (min_age if clock_age < min_age else max_age), now)
        return min_age

    def get_append_time(self, record: KafkaRecord) -> AppendTime:
        unix_now = time.time()
        if is_prefix_topic(record.topic):  # clock skew can only delay its text until the end
            age_seconds = unix_now - record.timestamp / 1000
        else:
            age_seconds = self.estimate_age(record, time.monotonic(), unix_now)
        has_producer_time = record.timestamp_type != _LOG_APPEND_TIME and record.timestamp >= 0
        producer_time = record.timestamp / 1000 if has_producer_time else None
        return AppendTime(unix_now - age_seconds, producer_time)

    async def sample_backlog(self, reader: TopicReader) -> None:
        """Take the first sample, and read the timestamp of each partition's newest record."""
        end_offsets = await self._sample_end_offsets(reader)

        async def read_newest_records() -> None:
            start_offsets = await reader.fetch_start_offsets()
            newest_offsets = {p: max(start_offsets[p], end - 1) for p, end in end_offsets.items()}
            async for records in reader.read_records(newest_offsets, end_offsets):
                newest_ms = max(record.timestamp for record in records)
                self.record_backlog_timestamp(newest_ms, time.monotonic())

        await wait_with_timeout(_REQUEST_TIMEOUT_SECONDS, read_newest_records())

    async def sample_periodically(self, reader: TopicReader) -> None:
        """A failed sample only widens the bounds, and the consumer reports the outage."""
        while True:
            await asyncio.sleep(_SAMPLE_INTERVAL_SECONDS)
            with suppress(ScoregateError):
                await wait_with_timeout(_REQUEST_TIMEOUT_SECONDS, self._sample_end_offsets(reader))

    async def _sample_end_offsets(self, reader: TopicReader) -> dict[int, int]:
        reader.refresh_partitions()
        requested_at = time.monotonic()
        end_offsets = await reader.fetch_end_offsets()
        self.record_end_offsets(end_offsets, requested_at, time.monotonic())
        return end_offsets

    def _log_skew(self, skew_seconds: float, now: float) -> None:
        if abs(skew_seconds) > _LOGGED_SKEW_SECONDS and now >= self._next_skew_log_at:
            self._next_skew_log_at = now + _SKEW_LOG_INTERVAL_SECONDS
            log.warning(
                "clock skew or a delayed write: an event's timestamp differs from its arrival time",
                extra={"worker_ahead_seconds": round(skew_seconds, 1)},
            )
