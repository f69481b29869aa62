import asyncio
import time

import pytest

from scoregate_processor.client.pending_decisions import PendingDecisions


async def test_each_waiter_times_out_at_its_own_deadline():
    pending_decisions, now = PendingDecisions(0), time.monotonic()
    futures = {
        delay_seconds: pending_decisions.add_waiter(str(delay_seconds), "id", now + delay_seconds)
        for delay_seconds in (1000, 0.06, 0.001, 0.002)
    }
    futures.pop(0.001).cancel()
    for delay_seconds in (0.002, 0.06):
        with pytest.raises(TimeoutError):
            await futures[delay_seconds]
        assert time.monotonic() >= now + delay_seconds
    await asyncio.sleep(0)
    assert not futures[1000].done()
