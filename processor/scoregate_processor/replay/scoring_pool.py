"""Runs a scoring job on several cores once it has run long enough to repay starting processes."""

import gc
import os
import time
from collections.abc import Callable
from contextlib import suppress
from math import ceil
from pathlib import Path

from scoregate_processor.replay.event_source import RawEvent
from scoregate_processor.replay.scoring_job import BatchResult, ScoringJob, ScoringJobConfig
from scoregate_processor.runtime.loop import run_in_daemon_thread
from scoregate_schemas.errors import ScoregateError
from scoregate_scorer.isolation import ChildExitedError, ProcessPool

type BatchScorer = Callable[[list[RawEvent]], BatchResult]

_IN_PROCESS_SECONDS = 1.0  # a few times the startup time of a process
_TRANSFER_SECONDS_PER_EVENT = 10e-6  # to send an event to a child and receive its row
_DEFAULT_MAX_WORKERS = 3  # at 55 MB each, beside a parent of 90 MB, a fourth would exceed 300 MB


def count_usable_cores(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """A container sees all of its host's cores, although its CPU quota may be much lower."""
    core_count = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, quota_file.read_text().split())
        return min(core_count, ceil(quota / period))
    return core_count


class ScoringPool:
    """Starts no more workers than this process can supply with events."""

    def __init__(
        self, job: ScoringJob, max_workers: int | None, notify: Callable[[str], None]
    ) -> None:
        self.worker_count = 1  # the number of concurrent `score_batch` calls that it accepts
        self._job = job
        self._max_workers = max_workers
        self._notify = notify
        self._processes: ProcessPool[BatchResult] | None = None
        self._start_cpu_seconds = time.process_time()
        self._scoring_cpu_seconds = 0.0
        self._event_count = 0

    async def score_batch(self, events: list[RawEvent]) -> BatchResult:
        if self._job.has_remote_calls:
            # One process, so that one concurrency limit applies. The job runs its own event loop.
            return await run_in_daemon_thread(self._job.score_batch, events)
        if not self._processes:
            return self._score_in_process(events)
        try:
            return await run_in_daemon_thread(self._processes.call, events)
        except ChildExitedError as error:
            raise ScoregateError(f"a scoring process died (exit {error.exit_code})") from None

    def close(self) -> None:
        if self._processes:
            self._processes.close()

    def _score_in_process(self, events: list[RawEvent]) -> BatchResult:
        start_cpu_seconds = time.process_time()
        result = self._job.score_batch(events)
        self._scoring_cpu_seconds += time.process_time() - start_cpu_seconds
        self._event_count += len(events)
        if self._scoring_cpu_seconds > _IN_PROCESS_SECONDS:
            self._increase_worker_count()
        return result

    def _increase_worker_count(self) -> None:
        reading_seconds = time.process_time() - self._start_cpu_seconds - self._scoring_cpu_seconds
        supply_seconds = reading_seconds + self._event_count * _TRANSFER_SECONDS_PER_EVENT
        busy_count = max(2, ceil(self._scoring_cpu_seconds / supply_seconds))
        core_count = count_usable_cores()
        useful_count = min(self._max_workers or core_count, busy_count)
        self.worker_count = min(useful_count, self._max_workers or _DEFAULT_MAX_WORKERS)
        if self.worker_count < useful_count:
            self._notify(
                f"Scoring on {self.worker_count} of {core_count} cores, to stay under 300 MB. "
                f"--workers {useful_count} is faster, at about 55 MB each."
            )
        if self.worker_count > 1:
            self._processes = ProcessPool(
                _create_batch_scorer, self._job.config, max_processes=self.worker_count
            )


def _create_batch_scorer(config: ScoringJobConfig) -> BatchScorer:
    """Runs once in each child process."""
    job = ScoringJob(config)
    gc.freeze()
    gc.set_threshold(20_000)  # parsed JSON has no reference cycles
    return job.score_batch
