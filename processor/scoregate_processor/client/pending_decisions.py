"""Reads one partition of the decisions topic, and passes each decision to the request for it."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from pydantic import ValidationError

from scoregate_processor.kafka.topic_reader import PartitionNotFoundError, TopicReader
from scoregate_schemas import Decision
from scoregate_schemas.errors import ScoregateError

_RETRY_SECONDS = 1
_MIN_TIMER_SECONDS = 0.02  # each run of the timer visits every waiter
log = logging.getLogger(__name__)


class _Waiter(NamedTuple):
    decision_id: str
    future: asyncio.Future[Decision]
    deadline: float


class PendingDecisions:
    """Reads only `partition`, so a client's cost does not grow with the number of clients."""

    def __init__(self, partition: int) -> None:
        self.partition = partition
        self._waiters: dict[bytes | None, list[_Waiter]] = {}  # callers can reuse an event id
        self._timer: asyncio.Handle | None = None
        self._timer_deadline = math.inf

    def __len__(self) -> int:
        return len(self._waiters)

    def add_waiter(
        self, event_id: str, decision_id: str, deadline: float
    ) -> asyncio.Future[Decision]:
        """Call before the event is published, or its decision could be missed.

        The future raises `TimeoutError` at `deadline`, a `time.monotonic()` value.
        """
        future = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(event_id.encode(), [])
        waiters.append(_Waiter(decision_id, future, deadline))
        if deadline < self._timer_deadline:
            self._set_timer(deadline)
        return future

    def remove_waiter(self, event_id: str, future: asyncio.Future[Decision]) -> None:
        waiters = self._waiters.pop(key := event_id.encode())
        if len(waiters) > 1:
            self._waiters[key] = [waiter for waiter in waiters if waiter.future is not future]

    async def read_decisions(
        self, reader: TopicReader, offset: int, on_records: Callable[[], None]
    ) -> None:
        """Follow `partition` from `offset` until cancelled."""
        while True:
            try:
                async for records in reader.follow_records({self.partition: offset}):
                    on_records()
                    offset = records[-1].offset + 1
                    for record in records:
                        # Other clients' decisions are never parsed.
                        for waiter in self._waiters.get(record.key, ()):
                            _resolve_waiter(waiter, record.value or b"")
            except PartitionNotFoundError:
                # Workers reply on the same remainder, so pending requests still get their
                # decisions. The topic is new, and reading from offset 0 is cheap.
                self.partition, offset = self.partition % len(reader.partitions), 0
                log.warning(
                    "the decisions topic lost the reply partition; reading another",
                    extra={"topic": reader.topic, "partition": self.partition},
                )
            except ScoregateError as error:
                log.warning("cannot read decisions", extra={"cause": str(error)})
                await asyncio.sleep(_RETRY_SECONDS)

    def _set_timer(self, deadline: float) -> None:
        """One timer serves all waiters, because a timer for each would cost more than its use."""
        if self._timer:
            self._timer.cancel()
        delay_seconds = max(deadline - time.monotonic(), _MIN_TIMER_SECONDS)
        self._timer = asyncio.get_running_loop().call_later(delay_seconds, self._expire_waiters)
        self._timer_deadline = deadline

    def _expire_waiters(self) -> None:
        now, next_deadline = time.monotonic(), math.inf
        for _, future, deadline in chain.from_iterable(self._waiters.values()):
            if deadline > now:
                next_deadline = min(next_deadline, deadline)
            elif not future.done():
                future.set_exception(TimeoutError())
        self._timer_deadline = math.inf
        if next_deadline < math.inf:
            self._set_timer(next_deadline)


def _resolve_waiter(waiter: _Waiter, value: bytes) -> None:
    try:
        decision = Decision.model_validate_json(value)
    except ValidationError:
        log.warning("skipped an invalid record on the decisions topic")
        return
    # The id hashes the event's bytes, so this decision is for that exact event. The first wins.
    if decision.decision_id == waiter.decision_id and not waiter.future.done():
        waiter.future.set_result(decision)
