"""The partitions that a group member owns, and the records in flight on them. No I/O."""

import asyncio
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from scoregate_processor.kafka.attempts import AttemptTracker
from scoregate_processor.kafka.handler import DoneCallback
from scoregate_processor.kafka.ledger import Ledger
from scoregate_processor.kafka.record import LARGE_RECORD_BYTES, MAX_POLL_RECORDS


@dataclass(frozen=True)
class InFlightLimits:
    """At either limit, the consumer passes on no more records until some finish."""

    max_records: int = 1024
    max_bytes: int = 32 * 2**20
    max_poll_records: int = MAX_POLL_RECORDS  # A larger poll costs less, and delays the event loop.
    keeps_order: bool = False  # If true, no small record passes a large one.


class Assignment:
    """Records belong to an assignment, so one that finishes after a rebalance commits nothing.

    Large records share half of `max_bytes`, which leaves the other half for small records.
    """

    def __init__(self, partitions: Iterable[Any], limits: InFlightLimits) -> None:
        self.ledgers = {topic_partition: Ledger() for topic_partition in partitions}
        self.attempt_trackers: dict[Any, AttemptTracker] = {}
        self.last_commits: dict[Any, tuple[int, str]] = {}  # The offset and its metadata.
        self.record_count = 0
        self.is_active = True  # While false, no record is opened.
        self.is_released = False  # While true, no record is passed to the handler.
        self.limits = limits
        self._small_bytes = 0
        self._large_bytes = 0
        self._max_large_bytes = sys.maxsize if limits.keeps_order else limits.max_bytes // 2
        self._change_event = asyncio.Event()

    @property
    def is_full(self) -> bool:
        if self.record_count >= self.limits.max_records:
            return True
        # A single record can exceed the share of large records.
        large_bytes = self._large_bytes and min(self._large_bytes, self._max_large_bytes)
        return self._small_bytes + large_bytes >= self.limits.max_bytes

    def has_large_capacity(self, size_bytes: int) -> bool:
        return not self._large_bytes or self._large_bytes + size_bytes <= self._max_large_bytes

    def open_record(self, ledger: Ledger, offset: int, size_bytes: int) -> DoneCallback:
        """Return the function to call when the record is finished."""
        ledger.open_record(offset, size_bytes)
        self.record_count += 1
        if size_bytes > LARGE_RECORD_BYTES:
            self._large_bytes += size_bytes
        else:
            self._small_bytes += size_bytes
        return partial(self._close_record, ledger, offset)

    def load_record(self, ledger: Ledger, offset: int, size_bytes: int) -> None:
        """Account for the value of a large record that was opened with size 0."""
        ledger.set_record_size(offset, size_bytes)
        self._large_bytes += size_bytes

    def stop_opening_records(self) -> None:
        self.is_active = False
        self._change_event.set()

    def release_partitions(self) -> None:
        self.is_released = True
        self._change_event.set()

    async def wait_for_capacity(self) -> None:
        await self._wait_until(lambda: not (self.is_full and self.is_active))

    async def wait_for_large_capacity(self, size_bytes: int) -> None:
        await self._wait_until(lambda: self.has_large_capacity(size_bytes) or self.is_released)

    async def wait_until_drained(self) -> None:
        await self._wait_until(lambda: not self.record_count or self.is_released)

    def _close_record(self, ledger: Ledger, offset: int) -> None:
        if (size_bytes := ledger.close_record(offset)) is None:
            return
        self.record_count -= 1
        if size_bytes > LARGE_RECORD_BYTES:
            self._large_bytes -= size_bytes
        else:
            self._small_bytes -= size_bytes
        self._change_event.set()

    async def _wait_until(self, predicate: Callable[[], bool]) -> None:
        while not predicate():
            self._change_event.clear()
            await self._change_event.wait()
