"""Selects where a replay or a calibration runs: on this machine, or on a Dask cluster."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple, Protocol

from scoregate_processor.replay.local_executor import LocalExecutor
from scoregate_processor.replay.recorded_decisions import DecisionSource
from scoregate_processor.replay.scoring_run import Notify, PublishDecisions, ScoringRun
from scoregate_processor.report.text import format_quantity


class ExecutionOptions(NamedTuple):
    max_workers: int | None = None  # the scoring processes on this machine
    scheduler_address: str | None = None


class Executor(Protocol):
    """Each method is one pass over a topic or a table, and fills the store of a `ScoringRun`."""

    async def count_paid_calls(self) -> int:
        """Count those of the distinct events that have no result yet."""

    async def score_events(self, publish: PublishDecisions | None) -> None:
        """Publish before storing, or a resumed replay could skip unpublished decisions."""

    async def load_decisions(self, source: DecisionSource) -> None: ...


@asynccontextmanager
async def open_executor(
    run: ScoringRun, options: ExecutionOptions, notify: Notify
) -> AsyncIterator[Executor]:
    if not options.scheduler_address:
        yield LocalExecutor(run, options.max_workers, notify)
        return
    # These import Dask, which is an extra.
    from scoregate_processor.replay.cluster.connection import open_connection
    from scoregate_processor.replay.cluster.executor import ClusterExecutor

    async with open_connection(options.scheduler_address, notify) as connection:
        executor = ClusterExecutor(run, connection)
        await executor.check_workers()
        yield executor


async def announce_and_score(
    executor: Executor, run: ScoringRun, notify: Notify, publish: PublishDecisions | None = None
) -> None:
    if run.job.has_remote_calls and (call_count := await executor.count_paid_calls()):
        notify(
            f"This will make up to {format_quantity(call_count, 'paid model call')}, "
            f"retries aside, {run.job.config.concurrency} at a time. "
            "Ctrl-C stops it; --sample makes fewer."
        )
    await executor.score_events(publish)
