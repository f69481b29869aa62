"""Writes one response to the caller, with keep-alives before it."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import web

from scoregate_processor.runtime.task_group import ServiceTaskGroup

# aiohttp copies each write, so a large body is written in slices.
_SLICE_BYTES = 256 * 2**10
_MAX_KEEP_ALIVE_INTERVAL_SECONDS = 5


class ResponseWriter:
    """The writing methods raise `ConnectionError` if the caller disconnects or stops reading."""

    def __init__(self, request: web.Request) -> None:
        self.response: web.StreamResponse | None = None
        self._request = request
        self._keep_alives: asyncio.Handle | asyncio.Task[None] | None = None

    @property
    def has_sent_headers(self) -> bool:
        return self.response is not None

    @property
    def status(self) -> int | None:
        return None if self.response is None else self.response.status

    def start_keep_alives(
        self,
        task_group: ServiceTaskGroup,
        headers: Mapping[str, str],
        frame: bytes,
        silent_since: float,
        delay_seconds: float,
    ) -> None:
        """At `delay_seconds` after `silent_since`, send status 200, and then `frame` regularly."""

        async def send_keep_alives() -> None:
            with suppress(ConnectionError):
                if not self.has_sent_headers:
                    await self.send_headers(200, headers)
                while True:
                    await self.write_chunk(frame)
                    await asyncio.sleep(min(delay_seconds, _MAX_KEEP_ALIVE_INTERVAL_SECONDS))

        def start_task() -> None:
            self._keep_alives = task_group.start_task(send_keep_alives())

        self.stop_keep_alives()
        remaining_seconds = silent_since + delay_seconds - time.monotonic()
        self._keep_alives = asyncio.get_running_loop().call_later(remaining_seconds, start_task)

    def stop_keep_alives(self) -> None:
        if self._keep_alives:
            self._keep_alives.cancel()

    async def send_response(
        self, status: int, headers: Mapping[str, str], body: bytes | bytearray
    ) -> None:
        """If the headers were already sent, `status` and `headers` are ignored."""
        self.stop_keep_alives()
        if not self.has_sent_headers and len(body) <= _SLICE_BYTES:  # one system call
            self.response = web.Response(status=status, headers=headers, body=body)
            await self.response.prepare(self._request)
        else:
            if not self.has_sent_headers:
                await self.send_headers(status, headers, len(body))
            for offset in range(0, len(body), _SLICE_BYTES):
                await self.write_chunk(body[offset : offset + _SLICE_BYTES])
        await self.finish_response()

    async def send_headers(
        self, status: int, headers: Mapping[str, str], content_length: int | None = None
    ) -> None:
        self.response = web.StreamResponse(status=status, headers=headers)
        self.response.content_length = content_length
        await self.response.prepare(self._request)

    async def write_chunk(self, chunk: bytes | bytearray) -> None:
        assert self.response is not None
        await self.response.write(chunk)

    async def finish_response(self) -> None:
        assert self.response is not None
        await self.response.write_eof()

    def close_connection(self) -> None:
        """Ends a response without its last chunk, so that the caller sees it as incomplete."""
        if self._request.transport:
            self._request.transport.close()
