"""Supervises a service's background tasks, so that no task fails unnoticed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, NoReturn

from scoregate_processor.runtime.logs import format_stack_frames
from scoregate_schemas.errors import ScoregateError

type AnyCoroutine = Coroutine[Any, Any, object]

log = logging.getLogger(__name__)


class ServiceTaskGroup:
    """Owns background tasks and keeps the first error that one of them raises.

    Unlike `asyncio.TaskGroup`, it is not bound to a parent task, so a library can use it without
    ever cancelling a task of its host. Services use `open_task_group`.
    """

    def __init__(self, on_failure: Callable[[], object] = lambda: None) -> None:
        self.failure: BaseException | None = None
        self._on_failure = on_failure
        self._failed = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_closed = False

    def start_task[T](self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `coroutine` in the background. Cancelling the returned task is not a failure."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._record_result)
        if self._is_closed:
            task.cancel()
        return task

    @asynccontextmanager
    async def run_tasks(self, *coroutines: AnyCoroutine) -> AsyncIterator[None]:
        """Run `coroutines` in the background until the block ends."""
        tasks = [self.start_task(coroutine) for coroutine in coroutines]
        try:
            yield
        finally:
            await cancel_tasks(tasks)

    async def raise_on_failure(self) -> NoReturn:
        """Wait until a task fails, then raise its error."""
        while self.failure is None:
            await self._failed.wait()
        raise self.failure

    async def aclose(self) -> None:
        """Cancel every task and wait for it to end."""
        self._is_closed = True
        await cancel_tasks(list(self._tasks))

    def _record_result(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        try:
            error = task.exception()
        except asyncio.CancelledError as cancellation:
            if task.cancelling():
                return
            error = RuntimeError("a task raised CancelledError without being cancelled")
            error.__cause__ = cancellation
        if error is None:
            return
        if not isinstance(error, ScoregateError):
            log.error("a background task failed", extra={"stack": format_stack_frames(error)})
        if self.failure is None:
            self.failure = error
            self._failed.set()
            if not self._is_closed:
                self._on_failure()


@asynccontextmanager
async def open_task_group(*coroutines: AnyCoroutine) -> AsyncIterator[ServiceTaskGroup]:
    """Run a task group, starting with `coroutines`, until the block ends.

    If a task fails, the block is cancelled and the task's error is raised in its place.
    """
    cancel_scope = asyncio.timeout(None)
    task_group = ServiceTaskGroup(on_failure=lambda: cancel_scope.reschedule(0))
    try:
        async with cancel_scope:
            try:
                for coroutine in coroutines:
                    task_group.start_task(coroutine)
                yield task_group
            finally:
                await task_group.aclose()
    except TimeoutError:
        if not cancel_scope.expired():
            raise
    if task_group.failure is not None:
        raise task_group.failure


def ensure_task_group(
    task_group: ServiceTaskGroup | None,
) -> AbstractAsyncContextManager[ServiceTaskGroup]:
    """Use `task_group`, or open a new one around the block if it is None."""
    return nullcontext(task_group) if task_group else open_task_group()


async def cancel_tasks(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel `tasks` and wait for them to end."""
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
