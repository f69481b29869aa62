"""Finds a record that kills the process, using the attempt counts in commit metadata."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from aiokafka.errors import KafkaError

from scoregate_processor.kafka.assignment import Assignment
from scoregate_processor.kafka.attempts import AttemptCounts, AttemptTracker
from scoregate_processor.kafka.handler import Handler, PoisonHandler
from scoregate_processor.kafka.offset_committer import REQUEST_TIMEOUT_SECONDS, OffsetCommitter
from scoregate_processor.kafka.record import KafkaRecord, format_record_position
from scoregate_processor.runtime.loop import wait_with_timeout

log = logging.getLogger(__name__)


class PoisonDetector:
    def __init__(
        self,
        consumer: Any,
        committer: OffsetCommitter,
        handler: Handler,
        poison_handler: PoisonHandler,
    ) -> None:
        self._consumer = consumer
        self._committer = committer
        self._handler = handler
        self._poison_handler = poison_handler

    async def load_attempt_counts(self, assignment: Assignment) -> None:
        """Read the previous owners' counts. Call it before the assignment's first commit."""
        commits = {}
        # Without the counts, detection restarts from zero, which cannot condemn a valid record.
        with suppress(TimeoutError, KafkaError):
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                commits = await self._consumer.fetch_commits(list(assignment.ledgers))
        for topic_partition in assignment.ledgers:
            offset, metadata = commits.get(topic_partition, (None, None))
            counts = AttemptCounts.parse_metadata(metadata)
            assignment.attempt_trackers[topic_partition] = AttemptTracker(offset, counts)

    async def intercept_record(
        self, assignment: Assignment, topic_partition: Any, record: KafkaRecord
    ) -> bool:
        """Record the attempt at `record`. Return False if it is to be processed as usual."""
        tracker = assignment.attempt_trackers[topic_partition]
        if not tracker.has_started:
            await self._start_attempt(assignment, topic_partition, record)
        if tracker.should_isolate(record.offset) and not tracker.is_poison(record.offset):
            timeout_seconds = tracker.isolation_deadline - time.monotonic()
            await wait_with_timeout(timeout_seconds, assignment.wait_until_drained())
        if not assignment.is_active:
            return True
        is_poison = tracker.is_poison(record.offset)
        if not is_poison and (assignment.record_count or not tracker.should_isolate(record.offset)):
            return False
        ledger = assignment.ledgers[topic_partition]
        on_done = assignment.open_record(ledger, record.offset, len(record.value or b""))
        if is_poison:
            log.error("found a poison record", extra={"source": format_record_position(record)})
            self._poison_handler.handle_poison_record(record, on_done)
            return True
        tracker.start_isolated_attempt(record.offset)
        await self._commit_counts(assignment)
        if not assignment.is_released:
            self._handler.handle_records([(record, on_done)])
            await self._poison_handler.wait_until_processed()
            # Withdraw the attempt before the record's writes finish: Kafka may be unavailable.
            tracker.finish_isolated_attempt()
            await self._commit_counts(assignment)
        return True

    async def _start_attempt(
        self, assignment: Assignment, topic_partition: Any, record: KafkaRecord
    ) -> None:
        tracker = assignment.attempt_trackers[topic_partition]
        tracker.start_attempt(record.offset, self._consumer.highwater(topic_partition) or 0)
        assignment.ledgers[topic_partition].position = record.offset
        if tracker.should_isolate(record.offset):
            log.warning(
                "processing records one at a time after repeated crashes",
                extra={"source": format_record_position(record)},
            )
        # While the coordinator is unavailable, each partition would wait for its own timeout.
        if not self._committer.is_failing:
            await self._commit_counts(assignment)

    async def _commit_counts(self, assignment: Assignment) -> None:
        if not assignment.is_released:
            await self._committer.commit_offsets(assignment)
