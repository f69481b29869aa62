"""Chooses where each event is scored: inline, in a task, or in a child process."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any

from scoregate_processor.kafka.record import LARGE_RECORD_BYTES, KafkaRecord
from scoregate_processor.runtime.task_group import ServiceTaskGroup
from scoregate_processor.worker.child_scorer import ChildScorer
from scoregate_processor.worker.event_age import AppendTime, EventAgeTracker
from scoregate_processor.worker.event_scorer import (
    ScoredJob,
    ScoringJob,
    ScoringResult,
)
from scoregate_processor.worker.policy_runner import PolicyRunner
from scoregate_processor.worker.served_policies import LoadedPolicy, ServedPolicies
from scoregate_schemas import Event, read_event
from scoregate_schemas.codec import Body
from scoregate_schemas.event import InvalidEventError
from scoregate_scorer.decision_builder import DecisionBuilder
from scoregate_scorer.errors import WouldBlockError
from scoregate_scorer.isolation import ChildExitedError, ProcessPool
from scoregate_scorer.policy_set import UnknownPolicyBuilder
from scoregate_scorer.policy_source import PolicySource

type ResultCallback = Callable[[ScoringResult], None]
type PendingResult = Coroutine[Any, Any, ScoringResult]

# A scoring process that waits for a grader uses no CPU, so several can overlap their calls.
_REMOTE_POLICY_PROCESS_COUNT = 4
_CHILD_ATTEMPT_COUNT = 2  # one death can be an operator's kill, which says nothing of the event
_MAX_BATCH_SECONDS = 0.05  # heartbeats cannot be sent while a batch is being scored
_POISON_CAUSE = "scoring it repeatedly killed the process"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DispatchConfig:
    source: PolicySource
    max_running_jobs: int  # for each policy
    task_group: ServiceTaskGroup
    age_tracker: EventAgeTracker | None  # None in a shadow, whose events never expire
    shadow_name: str | None = None


class ScoringDispatcher:
    """Scores records under a fixed set of policies. A policy change creates a new dispatcher."""

    def __init__(
        self,
        config: DispatchConfig,
        policies: ServedPolicies,
        previous: ScoringDispatcher | None = None,
    ) -> None:
        """An unchanged policy keeps its runner from `previous`, with its queue and connections."""
        source, shadow_name = config.source, config.shadow_name
        self._config = config
        previous_runners = previous.runners if previous else {}
        self.runners: dict[LoadedPolicy, PolicyRunner] = {
            policy: previous_runners.get(policy)
            or PolicyRunner(DecisionBuilder(policy.scorer, shadow_name), config.max_running_jobs)
            for policy in policies.values()
        }
        self._routes = source.build_routes({name: self.runners[p] for name, p in policies.items()})
        self._unknown_runner = None
        if not source.skips_other_events:
            builder = UnknownPolicyBuilder(shadow_name)
            self._unknown_runner = PolicyRunner(builder, config.max_running_jobs)
        self._tasks: set[asyncio.Task[None]] = set()
        self._yield_lock = asyncio.Lock()
        has_remote_calls = any(policy.scorer.has_remote_calls for policy in self.runners)
        process_count = _REMOTE_POLICY_PROCESS_COUNT if has_remote_calls else 1
        files = {name: policy.file for name, policy in policies.items()}
        self._process_pool: ProcessPool[ScoringResult] = ProcessPool(
            ChildScorer, source, files, shadow_name, max_processes=process_count
        )
        self._pool_threads = ThreadPoolExecutor(process_count)  # they only wait for the children

    def create_successor(self, policies: ServedPolicies) -> ScoringDispatcher:
        return ScoringDispatcher(self._config, policies, self)

    def dispatch_records(self, batch: Sequence[tuple[KafkaRecord, ResultCallback]]) -> None:
        """Never waits. Each callback is called on the event loop, unless its record is abandoned.

        An event that is expensive to score goes to a child process, because a thread would hold
        the GIL and delay the small events. An event that must wait, for a remote call or for an
        isolated check, gets a task. Any other event is scored inline, which is the cheapest.

        Each stage runs for the whole batch before the next, so its code stays in the CPU's caches.
        """
        events = [self._parse_record(record) for record, _ in batch]
        jobs = [
            self._create_job(record, event) if isinstance(event, Event) else event
            for event, (record, _) in zip(events, batch, strict=True)
        ]
        end_time = monotonic() + _MAX_BATCH_SECONDS
        started = [self._start_job(j, end_time) if isinstance(j, ScoringJob) else j for j in jobs]
        results = [
            item.job.event_scorer.build_result(item) if isinstance(item, ScoredJob) else item
            for item in started
        ]
        for result, (_, on_result) in zip(results, batch, strict=True):
            if isinstance(result, ScoringResult):
                on_result(result)
            else:
                self._start_task(result, on_result)

    def dispatch_poison_record(self, record: KafkaRecord, on_result: ResultCallback) -> None:
        """Reject a record that kills workers. Only a child process parses it."""
        self._start_task(self._reject_poison_record(record), on_result)

    async def wait_until_idle(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def aclose(self, other_dispatchers: Sequence[ScoringDispatcher] = ()) -> None:
        """The policies that `other_dispatchers` use keep their connections."""
        self.cancel_tasks()
        self._pool_threads.shutdown(wait=False, cancel_futures=True)
        self._process_pool.close()
        for policy in set(self.runners).difference(*(other.runners for other in other_dispatchers)):
            await policy.scorer.aclose()

    def _parse_record(self, record: KafkaRecord) -> Event | ScoringResult | PendingResult:
        value = record.value or b""
        if len(value) > LARGE_RECORD_BYTES:  # it waits unparsed, in a third of the memory
            return self._score_in_child(record)
        try:
            return read_event(value)
        except InvalidEventError as error:
            return self._reject_event(record, error.partial_event, str(error))

    def _reject_event(self, record: KafkaRecord, event: Event | None, cause: str) -> ScoringResult:
        if event is None or not (runner := self._routes.get(event.policy, self._unknown_runner)):
            return ScoringResult(None, cause)
        return runner.reject_event(record.value or b"", event, _describe_source(record), cause)

    def _create_job(
        self, record: KafkaRecord, event: Event
    ) -> ScoringJob | ScoringResult | PendingResult:
        if not (runner := self._routes.get(event.policy, self._unknown_runner)):
            return ScoringResult(None)
        value = record.value or b""
        if not runner.scorer.has_remote_calls and _has_expensive_choices(value, event):
            return self._score_in_child(record)
        runner.preload_event(event)
        deadline = None
        if event.decide_by and (append_time := self._get_append_time(record)):
            deadline = append_time.compute_deadline(event)
        return ScoringJob(runner, value, event, _describe_source(record), deadline)

    def _get_append_time(self, record: KafkaRecord) -> AppendTime | None:
        age_tracker = self._config.age_tracker
        return age_tracker.get_append_time(record) if age_tracker else None

    def _start_job(
        self, job: ScoringJob, end_time: float
    ) -> ScoredJob | ScoringResult | PendingResult:
        """After `end_time`, on the monotonic clock, the job waits for the event loop to run."""
        event_scorer = job.event_scorer
        if not event_scorer.scorer.requires_await or job.is_expired:
            if monotonic() > end_time:
                return self._score_after_yield(job)
            try:
                return event_scorer.score_job(job, may_block=False)
            except WouldBlockError:
                pass
        return event_scorer.ascore_job(job)

    async def _score_after_yield(self, job: ScoringJob) -> ScoringResult:
        async with self._yield_lock:  # one job in each iteration of the event loop
            await asyncio.sleep(0)
            result = self._start_job(job, inf)
        if isinstance(result, ScoredJob):
            return job.event_scorer.build_result(result)
        return result if isinstance(result, ScoringResult) else await result

    def _start_task(self, scoring: PendingResult, on_result: ResultCallback) -> None:
        async def score_and_report() -> None:
            on_result(await scoring)

        task = self._config.task_group.start_task(score_and_report())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: scoring.close())  # if cancelled before it started

    async def _score_in_child(self, record: KafkaRecord) -> ScoringResult:
        return await self._call_child(record, None) or await self._reject_poison_record(record)

    async def _reject_poison_record(self, record: KafkaRecord) -> ScoringResult:
        if result := await self._call_child(record, _POISON_CAUSE):
            return result
        event = None  # even parsing it kills a process, so its key must identify it
        with suppress(ValueError):
            event = Event(event_id=(record.key or b"").decode(), response={})
        return self._reject_event(record, event, _POISON_CAUSE)

    async def _call_child(
        self, record: KafkaRecord, poison_cause: str | None
    ) -> ScoringResult | None:
        """None if each attempt killed the child."""
        source = _describe_source(record)
        arguments = record.value or b"", source, self._get_append_time(record)
        for _ in range(_CHILD_ATTEMPT_COUNT):
            try:
                return await asyncio.get_running_loop().run_in_executor(
                    self._pool_threads, self._process_pool.call, *arguments, poison_cause
                )
            except ChildExitedError as error:
                log.error("a scoring process died", extra=source | {"exit_code": error.exit_code})
        return None


def _has_expensive_choices(value: bytes, event: Event) -> bool:
    """Each choice is compared with the whole context, so the cost is their product."""
    try:
        return len(value) * len(event.exchange.choices) > LARGE_RECORD_BYTES
    except Exception:
        return False  # scoring raises it again, and then dead-letters the event


def _describe_source(record: KafkaRecord) -> Body:
    return {"topic": record.topic, "partition": record.partition, "offset": record.offset}
