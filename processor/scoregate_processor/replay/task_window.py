"""A set of asyncio tasks whose size the caller limits."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Self


class TaskWindow:
    """Its block ends when all tasks have ended, and raises the first error of one as it is.

    If the block fails or is cancelled, its tasks are cancelled unless `must_finish` is true.
    """

    def __init__(self, *, must_finish: bool = False) -> None:
        self._must_finish = must_finish
        self._tasks = set[asyncio.Task[None]]()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                await self.wait_for_tasks(max_pending=0)
        finally:
            for task in () if self._must_finish else self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(asyncio.create_task(coroutine))

    async def wait_for_tasks(self, max_pending: int) -> None:
        """Remove finished tasks, raising their errors, until at most `max_pending` remain."""
        self._remove_finished_tasks()
        while len(self._tasks) > max_pending:
            await self.wait_for_next_task()

    async def wait_for_next_task(self) -> None:
        await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
        self._remove_finished_tasks()

    def _remove_finished_tasks(self) -> None:
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            task.result()
