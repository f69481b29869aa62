"""Decides, before the provider is called, whether a request can be served in time."""

import asyncio
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

from scoregate_processor.client.circuit_breaker import CircuitBreaker
from scoregate_processor.client.event_loop_limit import EventLoopLimit
from scoregate_processor.client.worker_capacity import WorkerCapacity

type LimitName = Literal["workers", "kafka", "requests", "memory"]

_MAX_UNPUBLISHED_BYTES = 64 * 2**20  # eight of the largest events
_LAG_SAMPLE_SECONDS = 0.05


class OverloadedError(Exception):
    """The request is refused, so that the requests in flight can finish."""

    def __init__(self, cause: Literal["overload", "breaker"]) -> None:
        super().__init__(cause)
        self.cause = cause


@dataclass(frozen=True)
class AdmissionLimits:
    """The fixed limits. By default there are none, as a host application has its own."""

    max_requests: int = sys.maxsize
    max_held_bytes: int = sys.maxsize


class AdmissionController:
    """Applies every admission limit. A request is refused when:

    - the in-flight requests reach `max_requests`, or fewer if the event loop lags;
    - its bytes, with other requests' and the unpublished events', exceed `max_held_bytes`;
    - the unpublished events exceed 64 MiB;
    - the workers could not decide it in time (`WorkerCapacity`);
    - no worker produces decisions (`CircuitBreaker`).

    The last three apply only to a request that cannot be served without its decision.
    """

    def __init__(
        self,
        timeout_seconds: float,
        limits: AdmissionLimits,
        *,
        get_unpublished_bytes: Callable[[], int],
        count_refusal: Callable[[LimitName], object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.request_count = 0
        self.held_bytes = 0
        self.provider_call_count = 0
        self.breaker = CircuitBreaker()
        self.clock = clock
        self._max_held_bytes = limits.max_held_bytes
        self._event_loop_limit = EventLoopLimit(limits.max_requests)
        self._worker_capacity = WorkerCapacity(timeout_seconds)
        self._get_unpublished_bytes = get_unpublished_bytes
        self._count_refusal = count_refusal

    @property
    def is_publish_queue_full(self) -> bool:
        return self._get_unpublished_bytes() > min(
            _MAX_UNPUBLISHED_BYTES,
            self._max_held_bytes // 2,  # a Kafka outage must leave memory for serving requests
        )

    def admit(self, pending_count: int, *, requires_decision: bool) -> Reservation:
        """`pending_count` answers are awaiting a decision. Raises `OverloadedError`."""
        if self.request_count >= self._event_loop_limit.concurrency_limit:
            raise self._build_refusal("requests")
        if requires_decision:
            self.require_decision_capacity(pending_count)
        return Reservation(self)

    def require_decision_capacity(self, pending_count: int) -> None:
        """Raises `OverloadedError` unless one more event could be decided in time."""
        if self.is_publish_queue_full:
            raise self._build_refusal("kafka")
        if not self._worker_capacity.should_admit(self.provider_call_count + pending_count):
            raise self._build_refusal("workers")
        if not self.breaker.should_admit(self.clock()):
            raise OverloadedError("breaker")

    def check_memory(self, byte_count: int) -> None:
        """Raises `OverloadedError` unless `byte_count` more bytes fit."""
        if self.held_bytes + self._get_unpublished_bytes() + byte_count > self._max_held_bytes:
            raise self._build_refusal("memory")

    def record_provider_latency(self, seconds: float) -> None:
        self._worker_capacity.record_provider_latency(seconds)

    def record_decision(self, published_at: float, *, is_expired: bool = False) -> None:
        now = self.clock()
        self._worker_capacity.record_wait(now - published_at, now, is_decided=not is_expired)

    def record_timeout(self, published_at: float) -> None:
        now = self.clock()
        self.breaker.record_timeout(published_at, now)
        self._worker_capacity.record_wait(now - published_at, now, is_decided=False)
        if self.breaker.is_open:  # an outage does not measure the workers' capacity
            self._worker_capacity.reset_limit()

    async def monitor_event_loop(self) -> None:
        """Sample the event loop's lag until cancelled. Only a process that owns its loop runs it.

        Lag counts only if this thread used the CPU: otherwise other processes caused it.
        """
        while True:
            due_at, cpu_seconds = self.clock() + _LAG_SAMPLE_SECONDS, time.thread_time()
            await asyncio.sleep(_LAG_SAMPLE_SECONDS)
            was_busy = time.thread_time() - cpu_seconds > _LAG_SAMPLE_SECONDS
            lag_seconds = self.clock() - due_at if was_busy else 0
            self._event_loop_limit.record_lag(lag_seconds, self.request_count)

    def _build_refusal(self, limit_name: LimitName) -> OverloadedError:
        self._count_refusal(limit_name)
        return OverloadedError("overload")


class Reservation:
    """One admitted request's share of the limits, held until `close` or the end of `with`."""

    __slots__ = ("_admitted_at", "_controller", "_held_bytes", "_is_at_provider", "_is_open")

    def __init__(self, controller: AdmissionController) -> None:
        self._controller = controller
        self._admitted_at = controller.clock()
        self._held_bytes = 0
        self._is_open = self._is_at_provider = True
        controller.request_count += 1
        controller.provider_call_count += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reserve(self, byte_count: int) -> None:
        """Raises `OverloadedError` if the bytes do not fit."""
        self._controller.check_memory(byte_count)
        self._held_bytes += byte_count
        self._controller.held_bytes += byte_count

    def release(self, byte_count: int) -> None:
        self._held_bytes -= byte_count
        self._controller.held_bytes -= byte_count

    def finish_provider_call(self) -> None:
        """From here on the request counts as a pending decision."""
        if self._is_at_provider:
            controller, self._is_at_provider = self._controller, False
            controller.provider_call_count -= 1
            controller.record_provider_latency(controller.clock() - self._admitted_at)

    def release_worker_capacity(self) -> None:
        """For a request that will publish no event, and so takes none of the workers' capacity."""
        self._controller.provider_call_count -= self._is_at_provider
        self._is_at_provider = False

    def close(self) -> None:
        """Idempotent."""
        if self._is_open:
            self.release(self._held_bytes)
            self._controller.request_count -= 1
            self.release_worker_capacity()
            self._is_open = False
