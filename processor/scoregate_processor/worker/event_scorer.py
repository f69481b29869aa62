"""Turns one record's bytes into a decision, a dead-letter cause, or both. No Kafka I/O."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from scoregate_processor.kafka.config import is_prefix_topic
from scoregate_processor.runtime.logs import format_stack_frames
from scoregate_schemas import Event
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import EXPIRED, INVALID_EVENT
from scoregate_scorer import Result
from scoregate_scorer.decision_builder import DecisionBuilder, ScoringError
from scoregate_scorer.errors import WouldBlockError

# A remote call ends at the deadline by itself, and its decision says more than an expiry does.
_EXPIRY_GRACE_SECONDS = 1


@dataclass(slots=True)
class ScoringResult:
    decision: Body | None  # None for a skipped record, or one whose event id is unreadable
    dead_letter_cause: str | None = None
    stack: str | None = None  # the frames of an exception from scoring, without its message


@dataclass(slots=True)
class ScoringJob:
    """One event to score. `deadline` is a Unix time on the local clock."""

    event_scorer: EventScorer
    value: bytes
    event: Event
    source: Body
    deadline: float | None

    def __post_init__(self) -> None:
        if is_prefix_topic(self.source["topic"]):
            self.event.exchange.is_prefix = True

    @property
    def is_expired(self) -> bool:
        return self.deadline is not None and self.deadline < time.time()


@dataclass(slots=True)
class ScoredJob:
    job: ScoringJob
    result: Result


class EventScorer:
    """Any exception from scoring, even a `BaseException`, blocks and dead-letters its event."""

    def __init__(self, builder: DecisionBuilder) -> None:
        self.scorer = builder.scorer
        self.preload_event = builder.preload_event
        self._builder = builder

    def score_job(self, job: ScoringJob, *, may_block: bool) -> ScoredJob | ScoringResult:
        """Without `may_block`, raises `WouldBlockError` if a check needs a child process."""
        if job.is_expired:
            return self._expire_job(job)
        try:
            return ScoredJob(job, self._builder.score_event(job.event, job.deadline, may_block))
        except WouldBlockError:
            raise
        except BaseException as error:
            return self._reject_job(job, error)

    def build_result(self, scored: ScoredJob) -> ScoringResult:
        job = scored.job
        try:
            decision = self._builder.convert_result(job.value, job.event, scored.result, job.source)
            return ScoringResult(decision)
        except BaseException as error:
            return self._reject_job(job, error)

    async def ascore_job(self, job: ScoringJob) -> ScoringResult:
        """A job can expire while it waits for a child process that slow checks are occupying."""
        if job.deadline is None:
            return await self._ascore_unexpired_job(job)
        if not job.is_expired:
            with suppress(TimeoutError):
                async with asyncio.timeout(job.deadline + _EXPIRY_GRACE_SECONDS - time.time()):
                    return await self._ascore_unexpired_job(job)
        return self._expire_job(job)

    async def _ascore_unexpired_job(self, job: ScoringJob) -> ScoringResult:
        try:
            decision = await self._builder.abuild_decision(
                job.value, job.event, job.source, job.deadline
            )
            return ScoringResult(decision)
        except BaseException as error:
            task = asyncio.current_task()
            if isinstance(error, GeneratorExit) or (task and task.cancelling()):
                raise  # the record was abandoned or expired; scoring did not fail
            return self._reject_job(job, error)

    def reject_event(self, value: bytes, event: Event, source: Body, cause: str) -> ScoringResult:
        """`event` holds the fields that could be read, and the block keeps them."""
        decision = self._builder.build_block_decision(value, event, INVALID_EVENT, source)
        return ScoringResult(decision, cause)

    def _expire_job(self, job: ScoringJob) -> ScoringResult:
        block = self._builder.build_block_decision(job.value, job.event, EXPIRED, job.source)
        return ScoringResult(block)

    def _reject_job(self, job: ScoringJob, error: BaseException) -> ScoringResult:
        if isinstance(error, ScoringError) and error.__cause__:
            error = error.__cause__
        # Only the type is named, as the message could quote the answer.
        cause = f"could not be scored: {type(error).__name__}"
        result = self.reject_event(job.value, job.event, job.source, cause)
        return replace(result, stack=format_stack_frames(error))
