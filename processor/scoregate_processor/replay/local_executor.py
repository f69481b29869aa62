"""Runs the passes of a replay in this process and its children."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import closing

from scoregate_processor.replay.event_source import RawEvent
from scoregate_processor.replay.recorded_decisions import DecisionSource
from scoregate_processor.replay.scoring_job import hash_event
from scoregate_processor.replay.scoring_pool import ScoringPool
from scoregate_processor.replay.scoring_run import (
    COUNTING_LABEL,
    REMOTE_ROUNDS_PER_BATCH,
    SCORING_LABEL,
    Notify,
    PublishDecisions,
    ScoringRun,
)
from scoregate_processor.replay.task_window import TaskWindow
from scoregate_processor.runtime.progress import show_progress

_BATCH_SIZE = 512


class LocalExecutor:
    def __init__(self, run: ScoringRun, max_workers: int | None, notify: Notify) -> None:
        self._run = run
        self._max_workers = max_workers
        self._notify = notify

    async def count_paid_calls(self) -> int:
        call_count = 0
        async for events in self._read_batches(COUNTING_LABEL):
            call_count += sum(self._run.job.count_paid_calls(event.data) for event in events)
            await asyncio.sleep(0)  # lets Ctrl-C cancel the task
        return call_count

    async def score_events(self, publish: PublishDecisions | None) -> None:
        """On cancellation, finish and store the started batches."""

        async def score_batch(events: list[RawEvent]) -> None:
            rows, decisions = await pool.score_batch(events)
            if publish:
                await publish(decisions)
            self._run.store.add_results(rows)

        with closing(ScoringPool(self._run.job, self._max_workers, self._notify)) as pool:
            async with TaskWindow(must_finish=True) as window:
                async for events in self._read_batches(SCORING_LABEL):
                    await window.wait_for_tasks(max_pending=pool.worker_count - 1)
                    window.start_task(score_batch(events))

    async def load_decisions(self, source: DecisionSource) -> None:
        await source.load_decisions(self._run.selection, self._run.store)

    async def _read_batches(self, progress_label: str) -> AsyncIterator[list[RawEvent]]:
        run, store = self._run, self._run.store
        remote_batch_size = REMOTE_ROUNDS_PER_BATCH * run.job.config.concurrency
        batch_size = remote_batch_size if run.job.has_remote_calls else _BATCH_SIZE
        should_deduplicate = run.should_deduplicate
        store.reset_claims()
        with show_progress(progress_label, run.source.get_progress_total(run.bounds)) as advance:
            amounts: list[int] = []
            async for events in run.source.read_events(run.selection, run.bounds, amounts.append):
                if should_deduplicate:
                    events = [
                        event
                        for event in events
                        if store.claim_event(hash_event(event.data), event.partition, event.offset)
                    ]
                starts, amount = range(0, len(events), batch_size), amounts.pop()
                for start in starts:
                    yield events[start : start + batch_size]
                    advance(amount // len(starts))
                advance(amount % len(starts) if starts else amount)
