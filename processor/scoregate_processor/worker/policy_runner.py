"""One policy's share of a worker, which keeps its slow checks from delaying other policies."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cached_property

from scoregate_processor.worker.event_scorer import EventScorer, ScoringJob, ScoringResult
from scoregate_scorer.decision_builder import DecisionBuilder

_current_executor = ContextVar[ThreadPoolExecutor | None]("executor", default=None)


class PerPolicyExecutor(ThreadPoolExecutor):
    """As a loop's default executor, it gives each policy's `asyncio.to_thread` its own queue."""

    def submit[**P, T](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        if executor := _current_executor.get():
            return executor.submit(function, *args, **kwargs)
        return super().submit(function, *args, **kwargs)


class PolicyRunner(EventScorer):
    """At most `max_running_jobs` wait for remote calls or child processes. Others queue."""

    def __init__(self, builder: DecisionBuilder, max_running_jobs: int) -> None:
        super().__init__(builder)
        self._semaphore = asyncio.Semaphore(max_running_jobs)

    @cached_property
    def _executor(self) -> ThreadPoolExecutor:
        """Its threads exit when the runner is garbage-collected."""
        return ThreadPoolExecutor()

    async def _ascore_unexpired_job(self, job: ScoringJob) -> ScoringResult:
        async with self._semaphore:
            with _current_executor.set(self._executor):
                return await super()._ascore_unexpired_job(job)
