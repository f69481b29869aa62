"""All use of aiohttp's private API. Only the gateway's own process applies these patches."""

import asyncio
from functools import partial
from typing import Any

from aiohttp import ClientPayloadError, TCPConnector, http_writer, web, web_protocol
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict

_serialize_utf8_headers = http_writer._serialize_headers


class CallerProtocol(web.RequestHandler):
    """Gives writes a timeout, and reports a parse error inside a request body to its handler."""

    __slots__ = ("_write_timeout_seconds",)

    def __init__(self, server: web.Server, write_timeout_seconds: float, **options: Any) -> None:
        super().__init__(server, **options)
        self._write_timeout_seconds = write_timeout_seconds

    async def _drain_helper(self) -> None:
        """aiohttp calls it only when a write must wait, so the other writes need no timer."""
        try:
            async with asyncio.timeout(self._write_timeout_seconds):
                await super()._drain_helper()
        except TimeoutError:
            if self.transport:
                self.transport.abort()
            raise ConnectionAbortedError from None

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """The parser's own message quotes the invalid line, which can hold an API key."""
        if isinstance(exc, HttpProcessingError):
            message = f"The request is not valid HTTP ({type(exc).__name__})."
        return super().handle_error(request, status, exc, message)

    def data_received(self, data: bytes) -> None:
        """aiohttp queues the error as the next request, so the handler would time out."""
        super().data_received(data)
        request = self._current_request
        if request is None or not self._messages or request.content.is_eof():
            return
        next_message, _ = self._messages[0]
        if isinstance(next_message, web_protocol._ErrInfo):
            request.content.set_exception(web.RequestPayloadError())


class _ProviderProtocol(ResponseHandler):
    def set_exception(self, exc: BaseException, *cause: BaseException) -> None:
        """aiohttp hides a parse error inside a body from its reader, which would time out."""
        super().set_exception(exc, *cause)
        if isinstance(exc, HttpProcessingError) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(ClientPayloadError("the body cannot be parsed"))


class ProviderConnector(TCPConnector):
    """Its connections report a parse error inside a response body to the reader of that body."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._factory: Any = partial(_ProviderProtocol, loop=self._loop)


def preserve_header_bytes() -> None:
    """Make aiohttp write every header byte that it has read.

    Its parser turns each byte that is not UTF-8 into a surrogate, and its serializer drops those.
    """
    http_writer._serialize_headers = serialize_headers


def serialize_headers(status_line: str, headers: CIMultiDict[str]) -> bytes:
    if "".join(headers.values()).isascii():
        return _serialize_utf8_headers(status_line, headers)
    # With one Latin-1 character per byte, aiohttp still checks for control characters.
    latin_1_headers = CIMultiDict(
        (name, value.encode(errors="surrogateescape").decode("latin-1"))
        for name, value in headers.items()
    )
    return _serialize_utf8_headers(status_line, latin_1_headers).decode().encode("latin-1")
