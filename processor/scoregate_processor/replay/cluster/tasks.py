"""The tasks of a replay. The client pickles them, and a worker's thread runs them."""

import gc
import pickle
import threading
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, NamedTuple, Protocol, Self

import uvloop

from scoregate_processor.replay.cluster.engine import check_description, describe_job
from scoregate_processor.replay.event_source import Position, RawEvent, sample_events
from scoregate_processor.replay.result_rows import RecordedRow, ResultRow
from scoregate_processor.replay.row_batches import encode_rows
from scoregate_processor.replay.scoring_job import EncodedDecision, ScoringJob, hash_event
from scoregate_processor.replay.slices import DecisionSlice, EventSlice, IncompleteSliceError

_MAX_JOBS_PER_THREAD = 4
_MAX_CACHED_CHUNKS = 2
_GC_THRESHOLD = 20_000  # parsed JSON has no reference cycles


class Task[T](Protocol):
    name: ClassVar[str]

    def run_task(self) -> T: ...


class SliceResult[T](NamedTuple):
    value: T
    is_complete: bool


class ScannedEvent(NamedTuple):
    event_hash: bytes
    partition: int
    offset: int
    size_bytes: int
    paid_call_count: int


class ScoredEvents(NamedTuple):
    encoded_rows: bytes
    decisions: list[EncodedDecision]


class JobSpec(NamedTuple):
    """Holds the policies' text, and none of the keys that they name."""

    pickled_config: bytes
    description: tuple[tuple[str, str], ...]

    @classmethod
    def from_job(cls, job: ScoringJob) -> Self:
        return cls(pickle.dumps(job.config), tuple(describe_job(job).items()))


class _ThreadJobs(threading.local):
    """A job has its own limit on remote calls, so tasks that run at once must not share one."""

    def __init__(self) -> None:
        self.get_job = lru_cache(_MAX_JOBS_PER_THREAD)(self._build_job)

    def _build_job(self, spec: JobSpec, concurrency: int | None) -> ScoringJob:
        config = pickle.loads(spec.pickled_config)
        job = ScoringJob(replace(config, concurrency=concurrency or config.concurrency))
        check_description(describe_job(job), dict(spec.description))
        gc.set_threshold(max(gc.get_threshold()[0], _GC_THRESHOLD))
        return job


_jobs = _ThreadJobs()


@dataclass(frozen=True)
class CheckTask:
    """Fails if the worker cannot score as the client would."""

    name: ClassVar[str] = "check"
    job_spec: JobSpec

    def run_task(self) -> None:
        _jobs.get_job(self.job_spec, None)


@dataclass(frozen=True)
class ScanTask:
    """Identifies a slice's events, so that the client can select those that need scoring."""

    name: ClassVar[str] = "scan"
    event_slice: EventSlice
    sample_rate: float
    job_spec: JobSpec | None = None  # set to count paid calls

    def run_task(self) -> SliceResult[list[ScannedEvent]]:
        job = self.job_spec and _jobs.get_job(self.job_spec, None)
        scanned_events: list[ScannedEvent] = []

        def scan_events(events: list[RawEvent]) -> None:
            for data, partition, offset in sample_events(events, self.sample_rate):
                call_count = job.count_paid_calls(data) if job else 0
                scanned_events.append(
                    ScannedEvent(hash_event(data), partition, offset, len(data), call_count)
                )

        is_complete = _consume_batches(self.event_slice.read_events(), scan_events)
        return SliceResult(scanned_events, is_complete)


@dataclass(frozen=True)
class ScoreTask:
    name: ClassVar[str] = "score"
    event_slice: EventSlice
    sample_rate: float
    job_spec: JobSpec
    positions: frozenset[Position] | None = None  # None selects all

    def run_task(self) -> SliceResult[ScoredEvents]:
        job = _jobs.get_job(self.job_spec, None)
        rows: list[ResultRow] = []
        decisions: list[EncodedDecision] = []

        def score_events(events: list[RawEvent]) -> None:
            result = job.score_batch(sample_events(events, self.sample_rate))
            rows.extend(result.rows)
            decisions.extend(result.decisions)

        is_complete = _consume_events(self.event_slice, self.positions, score_events)
        return SliceResult(ScoredEvents(encode_rows(rows), decisions), is_complete)


@dataclass(frozen=True)
class Chunk:
    """Events of one slice that fit in a worker's memory together."""

    chunk_id: str  # unique, so that no later replay gets them from the cache
    event_slice: EventSlice
    positions: frozenset[Position]


@dataclass(frozen=True)
class RemoteScoreTask:
    """Scores a few events with remote calls. A worker reads a chunk once for all its tasks."""

    name: ClassVar[str] = "score"
    chunk: Chunk
    job_spec: JobSpec
    positions: frozenset[Position]
    concurrency: int

    def run_task(self) -> SliceResult[ScoredEvents]:
        job = _jobs.get_job(self.job_spec, self.concurrency)
        events, is_complete = _load_chunk(self.chunk)
        rows, decisions = job.score_batch(_select_positions(events, self.positions))
        return SliceResult(ScoredEvents(encode_rows(rows), decisions), is_complete)


@dataclass(frozen=True)
class BaselineTask:
    name: ClassVar[str] = "baseline"
    decision_slice: DecisionSlice

    def run_task(self) -> SliceResult[bytes]:
        rows: list[RecordedRow] = []
        is_complete = _consume_batches(self.decision_slice.read_decisions(), rows.extend)
        return SliceResult(encode_rows(rows), is_complete)


@lru_cache(_MAX_CACHED_CHUNKS)
def _load_chunk(chunk: Chunk) -> SliceResult[list[RawEvent]]:
    events: list[RawEvent] = []
    return SliceResult(events, _consume_events(chunk.event_slice, chunk.positions, events.extend))


def _consume_events(
    event_slice: EventSlice,
    positions: frozenset[Position] | None,
    consume: Callable[[list[RawEvent]], None],
) -> bool:
    return _consume_batches(
        event_slice.read_events(positions),
        lambda events: consume(_select_positions(events, positions)),
    )


def _select_positions(
    events: list[RawEvent], positions: frozenset[Position] | None
) -> list[RawEvent]:
    return events if positions is None else [e for e in events if e[1:] in positions]


def _consume_batches[T](batches: AsyncIterator[T], consume: Callable[[T], None]) -> bool:
    """Return whether the slice was complete."""

    async def consume_all() -> None:
        async for batch in batches:
            consume(batch)

    try:
        uvloop.run(consume_all())
    except IncompleteSliceError:
        return False
    return True
