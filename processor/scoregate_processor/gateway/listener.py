"""Accepts connections under any load, and drains them before the service stops."""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiohttp import web

from scoregate_processor.gateway.aiohttp_patches import CallerProtocol
from scoregate_processor.runtime.loop import wait_with_timeout
from scoregate_processor.runtime.task_group import ServiceTaskGroup

CLOSE_NOTICE_TIMEOUT_SECONDS = 5
DRAIN_TIMEOUT_SECONDS = 60
_IDLE_SECONDS = 1
_MAX_ACCEPTS_PER_ITERATION = 1024
_ACCEPT_RETRY_SECONDS = 0.1
log = logging.getLogger(__name__)


class GracefulListener:
    def __init__(
        self, get_in_flight_count: Callable[[], int], write_timeout_seconds: float
    ) -> None:
        self.is_closing = False
        self._get_in_flight_count = get_in_flight_count
        self._write_timeout_seconds = write_timeout_seconds
        self._idle_time = 0.0

    def record_request(self) -> None:
        self._idle_time = time.monotonic() + _IDLE_SECONDS

    @asynccontextmanager
    async def serve_application(
        self,
        application: web.Application,
        server_socket: socket.socket,
        task_group: ServiceTaskGroup,
    ) -> AsyncIterator[None]:
        """Serve until the block ends, and then let the in-flight requests finish."""
        application.on_response_prepare.append(self._add_close_header)
        runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        assert runner.server
        self._socket, self._task_group = server_socket, task_group
        self._loop = asyncio.get_running_loop()
        self._create_protocol = partial(
            CallerProtocol,
            runner.server,
            self._write_timeout_seconds,
            loop=self._loop,
            access_log=None,
        )
        server_socket.setblocking(False)
        self._start_accepting()
        try:
            yield
            # Closing a keep-alive connection races with its next request, which the caller cannot
            # safely repeat. So each connection first gets `Connection: close` on a response.
            self.is_closing = True
            await wait_with_timeout(CLOSE_NOTICE_TIMEOUT_SECONDS, self._wait_until_idle())
            self._accept_connections()
            self._stop_accepting()
            # During cleanup aiohttp reads nothing more, not even the rest of a request body.
            await wait_with_timeout(DRAIN_TIMEOUT_SECONDS, self._wait_until_drained())
        finally:
            self._stop_accepting()
            await runner.cleanup()

    def _start_accepting(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.add_reader(self._socket.fileno(), self._accept_connections)

    def _stop_accepting(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket.fileno())
            self._socket.close()

    def _accept_connections(self) -> None:
        """Accept the whole backlog.

        uvloop accepts one connection per loop iteration. On a busy loop the others would stay in
        the kernel's backlog for many seconds, neither served nor refused.
        """
        try:
            for _ in range(_MAX_ACCEPTS_PER_ITERATION):
                self._task_group.start_task(self._attach_connection(self._socket.accept()[0]))
        except BlockingIOError, ConnectionAbortedError:
            pass
        except OSError as error:  # such as EMFILE
            log.warning("cannot accept a connection", extra={"cause": error.strerror})
            self._loop.remove_reader(self._socket.fileno())
            self._loop.call_later(_ACCEPT_RETRY_SECONDS, self._start_accepting)

    async def _attach_connection(self, connection: socket.socket) -> None:
        with suppress(OSError):  # the caller has already reset the connection
            await self._loop.connect_accepted_socket(self._create_protocol, connection)

    async def _add_close_header(self, _: web.Request, response: web.StreamResponse) -> None:
        if self.is_closing:
            response.force_close()
            response.headers["Connection"] = "close"

    async def _wait_until_idle(self) -> None:
        while (remaining_seconds := self._idle_time - time.monotonic()) > 0:
            await asyncio.sleep(remaining_seconds)

    async def _wait_until_drained(self) -> None:
        await asyncio.sleep(0.1)  # for the requests of the last accepted connections to arrive
        while self._get_in_flight_count():
            await asyncio.sleep(0.05)
