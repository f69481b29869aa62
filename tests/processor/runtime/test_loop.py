import asyncio
import sys

import pytest

from scoregate_processor.runtime.loop import (
    cancel_startup_on_stop,
    run_in_daemon_thread,
    wait_with_timeout,
)


async def test_stop_cancels_only_startup():
    stop_event, completed_steps = asyncio.Event(), []
    stop_event.set()
    async with cancel_startup_on_stop(stop_event):
        await asyncio.sleep(60)
        completed_steps.append("connected")
    async with cancel_startup_on_stop(stop_event) as finish_startup:
        finish_startup()
        await asyncio.sleep(0.01)
        completed_steps.append("drained")
    assert completed_steps == ["drained"]


async def test_timeout_inside_startup_propagates():
    with pytest.raises(TimeoutError):
        async with cancel_startup_on_stop(asyncio.Event()):
            raise TimeoutError


async def test_wait_with_timeout_keeps_simultaneous_cancellation():
    future = asyncio.get_running_loop().create_future()
    wait_task = asyncio.create_task(wait_with_timeout(60, future))
    await asyncio.sleep(0)
    future.set_result(None)
    wait_task.cancel()
    await asyncio.wait([wait_task])
    assert wait_task.cancelled()


async def test_a_base_exception_in_a_thread_reaches_its_caller():
    with pytest.raises(RuntimeError, match="a thread raised SystemExit"):
        await run_in_daemon_thread(sys.exit)
