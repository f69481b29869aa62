"""Runs library calls that cannot be interrupted in a child process, under a CPU limit."""

import signal
from collections.abc import Callable
from time import process_time
from typing import Any

from scoregate_scorer.assertions.support.limits import (
    build_timeout_error,
    require_blocking,
)
from scoregate_scorer.errors import CheckError
from scoregate_scorer.isolation import ChildExitedError, ProcessPool, limit_memory_growth
from scoregate_scorer.work_limit import (
    enforce_work_limit,
    get_remaining_seconds,
    record_delegated_work,
)

_MAX_PROCESSES = 2
_MAX_MEMORY_GROWTH_MIB = 200
_MIN_CPU_SECONDS = 0.01  # a timer of 0 would never expire
_WALL_TIMEOUT_SECONDS = 15  # only a stopped or starved child reaches this


def delegate_call[Result](
    task_name: str, cpu_seconds: float, function: Callable[..., Result], *arguments: object
) -> Result:
    """Return `function(*arguments)`, or raise `CheckError` if it exceeds a limit."""
    require_blocking()
    enforce_work_limit()
    cpu_seconds = min(cpu_seconds, max(get_remaining_seconds(), _MIN_CPU_SECONDS))
    try:
        outcome, used_seconds = _pool.call(
            cpu_seconds, function, arguments, timeout_seconds=_WALL_TIMEOUT_SECONDS
        )
    except (ChildExitedError, TimeoutError) as error:
        record_delegated_work(cpu_seconds)
        enforce_work_limit()
        if isinstance(error, ChildExitedError) and error.exit_code != -signal.SIGPROF:
            raise CheckError(f"{task_name} failed: {error}") from None
        raise build_timeout_error(task_name, cpu_seconds) from None
    record_delegated_work(used_seconds)
    if isinstance(outcome, CheckError):
        raise outcome
    result: Result = outcome
    return result


def _create_handler() -> Callable[..., tuple[Any, float]]:
    limit_memory_growth(_MAX_MEMORY_GROWTH_MIB)
    return _call_with_cpu_limit


def _call_with_cpu_limit(
    cpu_seconds: float, function: Callable[..., object], arguments: tuple[object, ...]
) -> tuple[Any, float]:
    start_seconds = process_time()
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # SIGPROF terminates the process
    try:
        outcome = function(*arguments)
    except CheckError as error:
        outcome = error
    except Exception as error:  # a traceback in the log could quote the answer
        outcome = CheckError(type(error).__name__)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return outcome, process_time() - start_seconds


_pool = ProcessPool(_create_handler, max_processes=_MAX_PROCESSES)
