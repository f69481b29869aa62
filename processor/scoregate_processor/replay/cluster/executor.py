"""Divides a replay into tasks, and stores their results. No event passes through this process."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from math import ceil

from scoregate_processor.replay.cluster.connection import ClusterConnection
from scoregate_processor.replay.cluster.tasks import (
    BaselineTask,
    CheckTask,
    Chunk,
    JobSpec,
    RemoteScoreTask,
    ScannedEvent,
    ScanTask,
    ScoreTask,
    SliceResult,
    Task,
)
from scoregate_processor.replay.event_source import Position
from scoregate_processor.replay.recorded_decisions import PROGRESS_LABEL, DecisionSource
from scoregate_processor.replay.scoring_run import (
    COUNTING_LABEL,
    REMOTE_ROUNDS_PER_BATCH,
    SCORING_LABEL,
    PublishDecisions,
    ScoringRun,
)
from scoregate_processor.replay.slices import (
    DecisionSlice,
    EventSlice,
    Slice,
    SlicedSource,
    SlicePlan,
)
from scoregate_processor.replay.task_window import TaskWindow
from scoregate_processor.runtime.progress import show_progress

# A task costs about as much as scoring 200 events under simple rules.
_MIN_SLICE_RECORDS = 256
_MAX_SLICE_EVENTS = 8192
_MAX_PUBLISHED_SLICE_EVENTS = 2048  # their results include whole decisions
_MAX_SLICE_DECISIONS = 32_768
_MIN_SLICES_PER_THREAD = 4  # so that the threads finish at about the same time
_PENDING_SLICES_PER_THREAD = 2  # so that a thread never waits for the client
_MAX_CHUNK_BYTES = 8 * 2**20
_MAX_CHUNK_EVENTS = 1024

type EventPlan = SlicePlan[EventSlice]


class ClusterExecutor:
    def __init__(self, run: ScoringRun, connection: ClusterConnection) -> None:
        self._run = run
        self._store = run.store
        self._sample_rate = run.selection.sample_rate
        self._connection = connection
        self._job_spec = JobSpec.from_job(run.job)
        self._free_concurrency = run.job.config.concurrency

    async def check_workers(self) -> None:
        """Every task checks its worker too, but this finds a bad one before any call is paid."""

        async def check_worker(address: str) -> None:
            async with self._connection.run_task(CheckTask(self._job_spec), address):
                pass

        async with TaskWindow() as window:
            for address in self._connection.thread_counts:
                window.start_task(check_worker(address))

    async def count_paid_calls(self) -> int:
        plan, call_count = await self._plan_events(), 0

        async def count_slice(event_slice: EventSlice) -> None:
            nonlocal call_count
            events = await self._claim_events(plan, event_slice, self._job_spec)
            call_count += sum(event.paid_call_count for event in events)

        self._store.reset_claims()
        await self._process_slices(COUNTING_LABEL, plan, _MAX_SLICE_EVENTS, count_slice)
        return call_count

    async def score_events(self, publish: PublishDecisions | None) -> None:
        plan = await self._plan_events()

        async def score_all_events(event_slice: EventSlice) -> None:
            task = ScoreTask(event_slice, self._sample_rate, self._job_spec)
            await self._store_results(plan, event_slice, task, None)

        async def score_new_events(event_slice: EventSlice) -> None:
            if events := await self._claim_events(plan, event_slice):
                task = ScoreTask(event_slice, 1, self._job_spec, _collect_positions(events))
                await self._store_results(plan, event_slice, task, publish)

        if self._run.job.has_remote_calls:
            await self._score_with_remote_calls(plan, publish)
        elif self._run.should_deduplicate:
            max_events = _MAX_PUBLISHED_SLICE_EVENTS if publish else _MAX_SLICE_EVENTS
            # An event that was claimed in an incomplete slice must be claimed in the next round.
            on_round = self._store.reset_claims
            await self._process_slices(SCORING_LABEL, plan, max_events, score_new_events, on_round)
        else:
            await self._process_slices(SCORING_LABEL, plan, _MAX_SLICE_EVENTS, score_all_events)

    async def load_decisions(self, source: DecisionSource) -> None:
        plan = await source.plan_slices(self._run.selection)

        async def load_slice(decision_slice: DecisionSlice) -> None:
            async with self._run_slice_task(
                plan, decision_slice, BaselineTask(decision_slice)
            ) as rows:
                self._store.add_encoded_decisions(rows)

        await self._process_slices(PROGRESS_LABEL, plan, _MAX_SLICE_DECISIONS, load_slice)

    async def _plan_events(self) -> EventPlan:
        run = self._run
        assert isinstance(run.source, SlicedSource)  # the command line refuses files
        return await run.source.plan_slices(run.selection, run.bounds)

    async def _process_slices[S: Slice](
        self,
        progress_label: str,
        plan: SlicePlan[S],
        max_records: int,
        process_slice: Callable[[S], Awaitable[None]],
        on_round: Callable[[], None] = lambda: None,
    ) -> None:
        async def process_and_advance(next_slice: S) -> None:
            await process_slice(next_slice)
            advance(next_slice.record_count)

        connection = self._connection
        even_size = ceil(plan.record_count / (_MIN_SLICES_PER_THREAD * connection.thread_count))
        slice_size = min(max(even_size, _MIN_SLICE_RECORDS), max_records)
        with show_progress(progress_label, plan.record_count) as advance:
            async for slices in plan.iterate_rounds(slice_size):
                on_round()
                async with TaskWindow() as window:
                    for next_slice in slices:
                        max_pending = _PENDING_SLICES_PER_THREAD * connection.thread_count
                        await window.wait_for_tasks(max_pending - 1)
                        window.start_task(process_and_advance(next_slice))

    async def _score_with_remote_calls(
        self, plan: EventPlan, publish: PublishDecisions | None
    ) -> None:
        """Each task borrows a part of `--concurrency`. Started tasks always finish."""

        async def score_batch(task: RemoteScoreTask) -> None:
            try:
                await self._store_results(plan, task.chunk.event_slice, task, publish)
                advance(len(task.positions))
            finally:
                self._free_concurrency += task.concurrency

        async def score_chunk(event_slice: EventSlice, events: list[ScannedEvent]) -> None:
            chunk = Chunk(secrets.token_hex(16), event_slice, _collect_positions(events))
            while events:
                concurrency = await self._borrow_concurrency(window)
                batch_size = REMOTE_ROUNDS_PER_BATCH * concurrency
                positions, events = _collect_positions(events[:batch_size]), events[batch_size:]
                task = RemoteScoreTask(chunk, self._job_spec, positions, concurrency)
                window.start_task(score_batch(task))

        with show_progress(SCORING_LABEL, plan.record_count) as advance:
            async for slices in plan.iterate_rounds(_MAX_SLICE_EVENTS):
                self._store.reset_claims()
                async with TaskWindow(must_finish=True) as window:
                    for event_slice in slices:
                        events = await self._claim_events(plan, event_slice)
                        advance(event_slice.record_count - len(events))
                        for chunk_events in _split_chunks(events):
                            await score_chunk(event_slice, chunk_events)

    async def _borrow_concurrency(self, window: TaskWindow) -> int:
        total = self._run.job.config.concurrency
        await window.wait_for_tasks(max_pending=total)  # raises the error of a failed task
        while not self._free_concurrency:
            await window.wait_for_next_task()
        share = min(self._free_concurrency, ceil(total / self._connection.thread_count))
        self._free_concurrency -= share
        return share

    async def _claim_events(
        self, plan: EventPlan, event_slice: EventSlice, job_spec: JobSpec | None = None
    ) -> list[ScannedEvent]:
        task = ScanTask(event_slice, self._sample_rate, job_spec)
        async with self._run_slice_task(plan, event_slice, task) as events:
            return [
                e for e in events if self._store.claim_event(e.event_hash, e.partition, e.offset)
            ]

    async def _store_results(
        self,
        plan: EventPlan,
        event_slice: EventSlice,
        task: ScoreTask | RemoteScoreTask,
        publish: PublishDecisions | None,
    ) -> None:
        async with self._run_slice_task(plan, event_slice, task) as (encoded_rows, decisions):
            if publish:
                await publish(decisions)
            self._store.add_encoded_results(encoded_rows)

    @asynccontextmanager
    async def _run_slice_task[S: Slice, T](
        self, plan: SlicePlan[S], task_slice: S, task: Task[SliceResult[T]]
    ) -> AsyncIterator[T]:
        async with self._connection.run_task(task) as (value, is_complete):
            if not is_complete:
                plan.report_incomplete(task_slice)
            yield value


def _collect_positions(events: Iterable[ScannedEvent]) -> frozenset[Position]:
    return frozenset(Position(event.partition, event.offset) for event in events)


def _split_chunks(events: list[ScannedEvent]) -> Iterator[list[ScannedEvent]]:
    chunk: list[ScannedEvent] = []
    size_bytes = 0
    for event in events:
        chunk.append(event)
        size_bytes += event.size_bytes
        if size_bytes >= _MAX_CHUNK_BYTES or len(chunk) == _MAX_CHUNK_EVENTS:
            yield chunk
            chunk, size_bytes = [], 0
    if chunk:
        yield chunk
