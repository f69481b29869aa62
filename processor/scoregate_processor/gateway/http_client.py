"""Sends HTTP requests to one origin, with aiohttp's connection pool and parser.

It replaces `aiohttp.ClientSession`, whose cookies, redirects, tracing and timers take a fifth of
the gateway's CPU time. It uses undocumented methods of aiohttp's connection classes.
"""

import asyncio
import time
from contextlib import suppress
from typing import Self

import aiohttp
from aiohttp.connector import Connection
from aiohttp.helpers import parse_content_type
from aiohttp.http import HttpProcessingError
from aiohttp.streams import EMPTY_PAYLOAD, EofStream
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from scoregate_processor.gateway.aiohttp_patches import ProviderConnector, serialize_headers

_CONNECT_TIMEOUT = aiohttp.ClientTimeout(connect=10)
_KEEPALIVE_SECONDS = 4  # below the 5 s after which common servers close an idle connection
_CHECKS_PER_READ_TIMEOUT = 60
_LARGE_BODY_BYTES = 64 * 2**10  # a larger request body may not fit in the socket's buffers


class HttpResponse:
    """A context manager that releases the connection. The end of the body also releases it."""

    status: int
    headers: CIMultiDictProxy[str]

    def __init__(self, connection: Connection, open_responses: set[HttpResponse]) -> None:
        assert connection.protocol is not None
        self.content: aiohttp.StreamReader = EMPTY_PAYLOAD
        self._connection = connection
        self._protocol = connection.protocol
        self._open_responses = open_responses
        self._may_have_unsent_bytes = False
        self._received_bytes = 0
        self._progress_time = time.monotonic()
        open_responses.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release_connection()

    @property
    def content_type(self) -> str:
        return parse_content_type(self.headers.get("Content-Type", ""))[0]

    @property
    def content_length(self) -> int | None:
        """The length of `content`. It is unknown if the body is chunked or compressed."""
        length = self.headers.get("Content-Length")
        return int(length) if length and "Content-Encoding" not in self.headers else None

    async def send_request(self, request_line: str, headers: CIMultiDict[str], body: bytes) -> None:
        """Returns when the response's headers have arrived."""
        protocol = self._protocol
        try:
            if not protocol.transport or protocol.transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            protocol.set_response_params(read_until_eof=True)
            protocol.transport.writelines((serialize_headers(request_line, headers), body))
            message, content = await protocol.read()
            while message.code < 200:  # an interim response, such as 103 Early Hints
                message, content = await protocol.read()
        except BaseException as error:
            protocol.force_close()
            self.release_connection()
            if isinstance(error, (HttpProcessingError, EofStream)):
                raise InvalidResponseError from None
            raise
        self.status, self.headers, self.content = message.code, message.headers, content
        # A server can refuse a body without reading it, and TLS hides the socket's write buffer.
        self._may_have_unsent_bytes = message.code >= 300 and len(body) > _LARGE_BODY_BYTES
        content.on_eof(self.release_connection)

    def release_connection(self) -> None:
        """Idempotent. Only a connection with no unsent and no unread bytes is used again."""
        if (protocol := self._connection.protocol) is None:
            return
        self._open_responses.discard(self)
        transport = protocol.transport
        if self._may_have_unsent_bytes or (transport and transport.get_write_buffer_size()):
            protocol.force_close()
            protocol.abort()
        self._connection.release()

    async def pause_reading(self, seconds: float) -> None:
        """Leave what arrives in the socket, so that the next read gets all of it at once."""
        protocol = self._connection.protocol
        if protocol and (transport := protocol.transport) and transport.is_reading():
            transport.pause_reading()
            try:
                await asyncio.sleep(seconds)
            finally:
                if not transport.is_closing():
                    transport.resume_reading()

    def enforce_read_timeout(self, timeout_seconds: float) -> None:
        received_bytes = 0 if self.content is EMPTY_PAYLOAD else self.content.total_bytes + 1
        if received_bytes != self._received_bytes:
            self._received_bytes, self._progress_time = received_bytes, time.monotonic()
        elif time.monotonic() - self._progress_time > timeout_seconds:
            self._protocol.set_exception(error := aiohttp.SocketTimeoutError())
            self.content.set_exception(error)


class InvalidResponseError(aiohttp.ClientError):
    """The response's status line or headers cannot be parsed."""


class HttpClient:
    """Keeps no cookie, since one caller's must not reach another, and follows no redirect."""

    def __init__(self, origin: URL, proxy_url: URL | None) -> None:
        self._connector = ProviderConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS)
        # It gives the connector its address and proxy, and it holds the default headers.
        self._prototype = aiohttp.ClientRequest(
            "GET", origin, proxy=proxy_url, loop=asyncio.get_running_loop()
        )
        self._target_prefix = str(origin) if proxy_url and origin.scheme == "http" else ""
        self._open_responses: set[HttpResponse] = set()

    async def aclose(self) -> None:
        await self._connector.close()

    async def send_request(
        self, method: str, target: str, headers: CIMultiDict[str], body: bytes | None
    ) -> HttpResponse:
        """`target` is the encoded path and query. Raises `aiohttp.ClientError`.

        The server can close an idle connection just as it is reused, so a GET is retried once.
        A POST is not, because the provider may have charged for it.
        """
        if method == "GET":
            with suppress(aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                return await self._send_request_once(method, target, headers, body)
        return await self._send_request_once(method, target, headers, body)

    async def _send_request_once(
        self, method: str, target: str, headers: CIMultiDict[str], body: bytes | None
    ) -> HttpResponse:
        try:
            connection = await self._connector.connect(self._prototype, [], _CONNECT_TIMEOUT)
        except aiohttp.ClientError:
            raise
        except TimeoutError:
            raise aiohttp.ConnectionTimeoutError from None
        except OSError as error:
            raise aiohttp.ClientOSError(*error.args) from None
        all_headers = self._prototype.headers.copy()
        all_headers.update(headers)
        if body is not None:
            all_headers["Content-Length"] = str(len(body))
        request_line = f"{method} {self._target_prefix}{target} HTTP/1.1"
        response = HttpResponse(connection, self._open_responses)
        await response.send_request(request_line, all_headers, body or b"")
        return response

    async def enforce_read_timeouts(self, timeout_seconds: float) -> None:
        """Fail each response that receives nothing for `timeout_seconds`, until cancelled."""
        while True:
            await asyncio.sleep(timeout_seconds / _CHECKS_PER_READ_TIMEOUT)
            for response in list(self._open_responses):
                response.enforce_read_timeout(timeout_seconds)
