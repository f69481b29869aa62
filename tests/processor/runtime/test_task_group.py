import asyncio

import pytest

from scoregate_processor.runtime.task_group import ServiceTaskGroup, open_task_group


async def raise_error(error):
    raise error


async def wait_forever():
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("error", "expected_class"),
    [
        (KeyError(), KeyError),
        (TimeoutError(), TimeoutError),
        (asyncio.CancelledError(), RuntimeError),
    ],
)
async def test_task_failure_is_logged_and_raised_from_block(error, expected_class, caplog):
    with pytest.raises(expected_class):
        async with open_task_group(wait_forever(), raise_error(error)):
            await wait_forever()
    [record] = caplog.records
    assert "in raise_error" in record.stack


async def test_cancelled_task_is_not_failure_and_block_end_cancels_rest():
    async with open_task_group() as task_group:
        first, second = (task_group.start_task(wait_forever()) for _ in range(2))
        first.cancel()
        await asyncio.wait([first])
        assert not second.done()
    assert second.cancelled()


async def test_error_in_block_propagates_unchanged():
    with pytest.raises(TimeoutError):
        async with open_task_group(wait_forever()):
            raise TimeoutError


async def test_group_can_span_yield_of_closed_generator():
    async def generate_tasks():
        async with open_task_group() as task_group:
            yield task_group.start_task(wait_forever())

    generator = generate_tasks()
    task = await anext(generator)
    await generator.aclose()
    assert task.cancelled()


async def test_embedded_group_reports_failure_without_cancelling_host():
    task_group, error = ServiceTaskGroup(), KeyError()
    task_group.start_task(raise_error(error))
    with pytest.raises(KeyError):
        await task_group.raise_on_failure()
    assert task_group.failure is error
    assert not asyncio.current_task().cancelling()
