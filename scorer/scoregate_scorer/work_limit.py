"""Limits the CPU time of one event, whatever its size and its number of choices and checks."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic, thread_time

from scoregate_scorer.errors import CheckError

# Parsing the event and one last call that cannot be interrupted may add about a second.
MAX_WORK_SECONDS = 2.0
# Reading the CPU clock is a system call, so events that start close together share one reading.
_MAX_READING_AGE_SECONDS = 0.01
_LIMIT_MESSAGE = "the event used more CPU seconds than its limit"


class WorkLimitError(CheckError):
    """The event needs more CPU time or memory than the scorer allows."""


class _ThreadState(threading.local):
    delegated_seconds = 0.0
    start_reading = 0.0  # of the work clock
    start_reading_time = -inf  # on the monotonic clock
    expiry = inf  # on the work clock
    next_check_time = inf  # on the monotonic clock


_state = _ThreadState()


class WorkLimit:
    """A context manager for this thread. It counts CPU time, not time spent waiting."""

    def __init__(self, cpu_seconds: float | None = None) -> None:
        self._cpu_seconds = MAX_WORK_SECONDS if cpu_seconds is None else cpu_seconds

    def __enter__(self) -> None:
        now = monotonic()
        if now - _state.start_reading_time > _MAX_READING_AGE_SECONDS:
            _state.start_reading, _state.start_reading_time = read_work_clock(), now
        _state.expiry = _state.start_reading + self._cpu_seconds
        _state.next_check_time = now + self._cpu_seconds

    def __exit__(self, *_: object) -> None:
        _state.next_check_time = inf


class OptionalWorkLimit:
    """Within a `WorkLimit`, stops work that cannot change the outcome at half of that limit."""

    def __enter__(self) -> None:
        self._reserved_seconds = MAX_WORK_SECONDS / 2
        _state.expiry -= self._reserved_seconds
        _state.next_check_time -= self._reserved_seconds

    def __exit__(self, *_: object) -> None:
        _state.expiry += self._reserved_seconds
        _state.next_check_time += self._reserved_seconds


class CumulativeWorkLimit:
    """One limit for several stretches of work, between which the thread serves other events."""

    def __init__(self, cpu_seconds: float) -> None:
        self._remaining_seconds = cpu_seconds

    @contextmanager
    def count_work(self) -> Iterator[None]:
        """Raise `WorkLimitError` at once if the limit is used up. The block must not await."""
        if self._remaining_seconds <= 0:
            raise WorkLimitError(_LIMIT_MESSAGE)
        start_reading = read_work_clock()
        try:
            with WorkLimit(self._remaining_seconds):
                yield
        finally:
            self._remaining_seconds -= read_work_clock() - start_reading


def enforce_work_limit() -> None:
    """Raise `WorkLimitError` if a `WorkLimit` is active and exhausted. Long loops call this."""
    # The CPU clock needs a system call, and cannot advance faster than the monotonic clock.
    if monotonic() < _state.next_check_time:
        return
    remaining_seconds = _state.expiry - read_work_clock()
    if remaining_seconds <= 0:
        raise WorkLimitError(_LIMIT_MESSAGE)
    _state.next_check_time = monotonic() + remaining_seconds


def limit_work[T](items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, and call `enforce_work_limit` before each."""
    for item in items:
        enforce_work_limit()
        yield item


def get_remaining_seconds() -> float:
    """Return the CPU seconds that the active `WorkLimit` has left, or infinity if there is none."""
    return inf if _state.next_check_time == inf else _state.expiry - read_work_clock()


def record_delegated_work(cpu_seconds: float) -> None:
    """Add the CPU time that a child process spent on this thread's behalf."""
    _state.delegated_seconds += cpu_seconds


def read_work_clock() -> float:
    """Return the CPU seconds of this thread, including the work that it delegated."""
    return thread_time() + _state.delegated_seconds
