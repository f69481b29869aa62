"""Writes to a store from the event loop, and retries during an outage."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

from scoregate_processor.runtime.loop import run_in_daemon_thread
from scoregate_processor.storage.errors import TransientStoreError
from scoregate_processor.storage.record_store import RecordStore, RowsByKind
from scoregate_processor.storage.watermarks import Watermark

_RETRY_INTERVAL_SECONDS = 1
log = logging.getLogger(__name__)


class StoreWriter:
    """Its methods raise `ScoregateError` if no retry can succeed."""

    def __init__(self, store: RecordStore) -> None:
        self._store = store
        self._noun, self._metrics = store.settings.noun, store.settings.metrics
        self.outage_cause: str | None = None  # None while the store accepts writes

    async def open_store(self) -> str:
        return await self._retry_write(self._store.open, is_timed=False)

    async def write_batch(self, rows: RowsByKind, watermarks: Sequence[Watermark]) -> None:
        """Return once `rows` are durable."""
        await self._retry_write(partial(self._store.store_rows, rows, watermarks), bool(rows))

    async def _retry_write[T](self, write: Callable[[], T], is_timed: bool) -> T:
        while True:
            start_time = time.monotonic()
            try:
                result = await self._attempt_write(write)
                break
            except TransientStoreError as error:
                self._metrics.failures.inc()
                self._report_outage(str(error))
                await asyncio.sleep(_RETRY_INTERVAL_SECONDS)
        if is_timed:
            self._metrics.write_seconds.observe(time.monotonic() - start_time)
        if self.outage_cause:
            log.info(f"the {self._noun} is available again", extra={self._noun: self._store.name})
        self.outage_cause = None
        self._metrics.up.set(1)
        return result

    async def _attempt_write[T](self, write: Callable[[], T]) -> T:
        timeout_seconds = self._store.settings.slow_write_seconds
        slow_write_timer = asyncio.get_running_loop().call_later(
            timeout_seconds,
            self._report_outage,
            f"no response from {self._store.name} for more than {timeout_seconds} s",
        )
        try:
            return await run_in_daemon_thread(write)
        finally:
            slow_write_timer.cancel()

    def _report_outage(self, cause: str) -> None:
        self.outage_cause = cause
        self._metrics.up.set(0)
        log.warning(f"waiting for the {self._noun}", extra={"cause": cause})
