"""Runs a command or service on an event loop, and handles its stop signals."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from threading import Thread
from typing import Any

import uvloop

from scoregate_processor.runtime.logs import format_stack_frames
from scoregate_processor.runtime.task_group import cancel_tasks
from scoregate_schemas.errors import ScoregateError

log = logging.getLogger(__name__)


def run_coroutine[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` to completion on a new event loop. Ctrl-C cancels it."""
    # Parsed JSON has no cycles, but at the default threshold it triggers constant collections.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.get_loop().set_exception_handler(_log_unhandled_error)
        return runner.run(coroutine)


def run_service[T](
    service: Callable[[asyncio.Event], Coroutine[Any, Any, T]], exit_on_second_signal: bool = True
) -> T:
    """Run `service(stop_event)`. SIGTERM or SIGINT sets the event.

    A child process should pass `exit_on_second_signal=False`, since it can receive one signal
    twice: from the service manager and from its parent.

    An unexpected exception is logged without its message, and raised as `ScoregateError`.
    """

    async def run_with_signal_handlers() -> T:
        loop, stop_event = asyncio.get_running_loop(), asyncio.Event()

        def handle_signal(signal_number: int) -> None:
            if stop_event.is_set() and exit_on_second_signal:
                os._exit(128 + signal_number)
            stop_event.set()

        for signal_number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(signal_number, handle_signal, signal_number)
        return await service(stop_event)

    try:
        return run_coroutine(run_with_signal_handlers())
    except ScoregateError, OSError:
        raise
    except Exception as error:
        log.error("the service failed", extra={"stack": format_stack_frames(error)})
        raise ScoregateError(f"stopped by an unexpected {type(error).__name__}") from None


async def run_until_stopped[T](
    stop_event: asyncio.Event, coroutine: Coroutine[Any, Any, T]
) -> T | None:
    """Return the result of `coroutine`, or cancel it and return None if `stop_event` is set."""
    task, stop_task = asyncio.create_task(coroutine), asyncio.create_task(stop_event.wait())
    try:
        await asyncio.wait([task, stop_task], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_tasks([task, stop_task])
    return None if task.cancelled() else task.result()


@asynccontextmanager
async def cancel_startup_on_stop(stop_event: asyncio.Event) -> AsyncIterator[Callable[[], object]]:
    """End the block as soon as `stop_event` is set, until it calls the yielded function.

    After that call, the block is responsible for its own graceful shutdown.
    """

    async def cancel_on_stop() -> None:
        await stop_event.wait()
        cancel_scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as cancel_scope:
            watcher = asyncio.create_task(cancel_on_stop())
            try:
                yield watcher.cancel
            finally:
                watcher.cancel()
    except TimeoutError:
        if not cancel_scope.expired():
            raise


async def wait_with_timeout(timeout_seconds: float, awaitable: Awaitable[object]) -> None:
    """Wait for `awaitable`. After `timeout_seconds`, cancel it and return normally."""
    with suppress(TimeoutError):
        await asyncio.wait_for(awaitable, timeout_seconds)


async def run_in_daemon_thread[T, *Arguments](
    function: Callable[[*Arguments], T], *arguments: *Arguments
) -> T:
    """Like `asyncio.to_thread`, but a blocked call does not prevent the process from exiting."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call_function() -> None:
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        except BaseException as error:  # such as a panic in Rust; the caller would wait forever
            future.set_exception(RuntimeError(f"a thread raised {type(error).__name__}"))

    Thread(target=call_function, daemon=True).start()
    return await asyncio.wrap_future(future)


def _log_unhandled_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    if type(error).__module__ == "aiokafka.errors":
        # A request that timed out can fail later, when no task is waiting for it.
        logging.getLogger("aiokafka").warning("an abandoned request failed: %r", error)
    elif error is not None:
        # The default handler prints the task's repr, which includes the exception's message.
        log.error("unhandled exception in the event loop", exc_info=error)
    else:
        loop.default_exception_handler(context)
