"""Queues requests for the model, and rejects those that it could not score before the timeout."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence

from scoregate_processor.nli.entailment import EntailmentRequest, EntailmentResult

# The client's timeout is 5 s.
REQUEST_TIMEOUT_SECONDS = 4.5
# Admit requests up to this fraction of the timeout, because their cost is only an estimate.
_MAX_TIMEOUT_FRACTION = 0.85
# A batch's results are returned together, so a large batch would delay its first requests.
_MAX_BATCH_COST = 16


class QueueFullError(Exception):
    """The request cannot be scored within the timeout."""


class Batcher:
    """A batch holds the requests queued during the previous one, so an idle model adds no delay."""

    def __init__(
        self,
        score_requests: Callable[[Sequence[EntailmentRequest]], list[EntailmentResult]],
        timeout_seconds: float = REQUEST_TIMEOUT_SECONDS,
    ) -> None:
        self._score_requests = score_requests
        self._timeout_seconds = timeout_seconds
        self._queue: deque[tuple[EntailmentRequest, asyncio.Future[EntailmentResult]]] = deque()
        self._has_requests = asyncio.Event()
        self._queued_cost = 0.0
        self._seconds_per_cost = 0.08  # a moving average, updated after each batch

    @property
    def wait_seconds(self) -> float:
        return self._queued_cost * self._seconds_per_cost

    async def submit(self, nli_request: EntailmentRequest) -> EntailmentResult:
        expected_seconds = self.wait_seconds + nli_request.cost * self._seconds_per_cost
        # An idle model accepts any request, or one slow batch would cause permanent rejection.
        if self._queued_cost and expected_seconds > self._timeout_seconds * _MAX_TIMEOUT_FRACTION:
            raise QueueFullError
        future: asyncio.Future[EntailmentResult] = asyncio.get_running_loop().create_future()
        self._queue.append((nli_request, future))
        self._queued_cost += nli_request.cost
        self._has_requests.set()
        try:
            return await asyncio.wait_for(future, self._timeout_seconds)
        except TimeoutError:
            raise QueueFullError from None

    async def run(self) -> None:
        while await self._has_requests.wait():
            if batch := self._take_batch():
                await self._score_batch(batch)
            self._queued_cost = sum(nli_request.cost for nli_request, _ in self._queue)
            if not self._queue:
                self._has_requests.clear()

    def _take_batch(self) -> list[tuple[EntailmentRequest, asyncio.Future[EntailmentResult]]]:
        """Skip requests that were cancelled or have timed out."""
        batch, cost = [], 0.0
        while self._queue and cost < _MAX_BATCH_COST:
            nli_request, future = self._queue.popleft()
            if not future.done():
                batch.append((nli_request, future))
                cost += nli_request.cost
        return batch

    async def _score_batch(
        self, batch: list[tuple[EntailmentRequest, asyncio.Future[EntailmentResult]]]
    ) -> None:
        nli_requests, start_time = [nli_request for nli_request, _ in batch], time.monotonic()
        try:
            scores = await asyncio.to_thread(self._score_requests, nli_requests)
        except Exception as error:
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
            return
        cost = sum(nli_request.cost for nli_request in nli_requests)
        seconds_per_cost = (time.monotonic() - start_time) / cost
        self._seconds_per_cost += (
            (seconds_per_cost - self._seconds_per_cost) * cost / (cost + 2 * _MAX_BATCH_COST)
        )
        for (_, future), score in zip(batch, scores, strict=True):
            if not future.done():
                future.set_result(score)
