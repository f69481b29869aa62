"""Calls the model provider, and converts its transport failures to gateway errors."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from yarl import URL

from scoregate_processor.gateway.bodies import read_body
from scoregate_processor.gateway.errors import BadProviderResponseError, GatewayError
from scoregate_processor.gateway.headers import JSON_TYPE, select_forwarded_headers
from scoregate_processor.gateway.http_client import HttpClient, HttpResponse
from scoregate_schemas.errors import InputError

_READ_TIMEOUT_SECONDS = 600
_LINGER_SECONDS = 0.5
# A read costs far more than its token. So many streams are read less often, in larger chunks.
_PAUSE_SECONDS_PER_REQUEST = 0.0004
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.02, 0.2
_LARGE_CHUNK_BYTES = 16 * 2**10
_FAILURE_DESCRIPTIONS = (
    (TimeoutError, "did not respond in time"),
    (aiohttp.ClientSSLError, "failed the TLS handshake or certificate check"),
    (aiohttp.ClientProxyConnectionError, "cannot be reached through the gateway's HTTP proxy"),
    (aiohttp.ClientConnectorError, "cannot be reached at the gateway's --upstream address"),
    (aiohttp.ClientConnectionError, "closed the connection"),
    (aiohttp.ClientError, "sent an invalid HTTP response"),
)
log = logging.getLogger(__name__)


class UpstreamClient:
    def __init__(self, base_url: str) -> None:
        """Raises `InputError` if `base_url`, or the proxy variable for its scheme, is invalid."""
        url = _parse_http_url(base_url)
        if url is None or url.user:
            raise InputError(
                "--upstream must be a URL such as https://api.openai.com/v1, with no password"
            )
        self._base_url = url
        self._proxy_url = find_proxy_url(url)
        self._root_path, _, self._version = url.raw_path.rstrip("/").rpartition("/")

    @asynccontextmanager
    async def open_client(self) -> AsyncIterator[None]:
        async with aclosing(HttpClient(self._base_url.origin(), self._proxy_url)) as self._client:
            yield

    async def enforce_read_timeouts(self) -> None:
        await self._client.enforce_read_timeouts(_READ_TIMEOUT_SECONDS)

    async def forward_request(
        self,
        request: web.Request,
        path: str,
        body: bytes | None,
        omitted_headers: Iterable[str] = (),
        content_type: str | None = JSON_TYPE,
        service_prefix: str = "",
    ) -> HttpResponse:
        """The caller releases the response. Raises `GatewayError`.

        With `content_type` None, the request keeps its own. `service_prefix` goes before the last
        segment of the base URL, which is the API's version.
        """
        headers = select_forwarded_headers(request.headers)
        for name in omitted_headers:
            headers.popall(name, None)
        if content_type:
            headers["Content-Type"] = content_type
        target = self._build_target(service_prefix, path, request.rel_url)
        try:
            response = await self._client.send_request(request.method, target, headers, body)
        except aiohttp.ClientError as error:
            raise _convert_transport_error(error) from None
        if 300 <= response.status < 400:  # a caller that followed it would get an unchecked answer
            response.release_connection()
            raise BadProviderResponseError(
                "it is a redirect; set --upstream to the final address", is_permanent=True
            )
        return response

    def _build_target(self, service_prefix: str, path: str, request_url: URL) -> str:
        """`path` has matched a route, so it has no character that needs encoding."""
        query = self._base_url.raw_query_string
        if request_url.raw_query_string:
            query = self._base_url.update_query(request_url.query).raw_query_string
        path = f"{self._root_path}{service_prefix}/{self._version}".rstrip("/") + f"/{path}"
        return f"{path}?{query}" if query else path


def find_proxy_url(url: URL) -> URL | None:
    """The proxy that the environment sets for `url`. As in curl, its default scheme is http."""
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(url.host or ""):
        return None
    if proxy_url := _parse_http_url(proxy if "://" in proxy else f"http://{proxy}"):
        return proxy_url
    raise InputError(f"{url.scheme.upper()}_PROXY must be HOST:PORT, or an http or https URL")


def _convert_transport_error(error: aiohttp.ClientError) -> GatewayError:
    # Only the error's type: its message can hold the URL, and the URL can hold a key.
    error_type = type(error).__name__
    log.warning("the provider failed", extra={"cause": error_type})
    status = 504 if isinstance(error, TimeoutError) else 502
    description = next(text for kind, text in _FAILURE_DESCRIPTIONS if isinstance(error, kind))
    return GatewayError(
        status, "provider_unreachable", f"The provider {description} ({error_type})."
    )


async def read_response_body(
    response: HttpResponse, max_bytes: int, reserve_bytes: Callable[[int], None]
) -> bytes:
    try:
        return await read_body(response.content, max_bytes, reserve_bytes)
    except aiohttp.ClientError as error:
        raise _convert_transport_error(error) from None


async def read_stream_chunks(
    response: HttpResponse,
    is_complete: Callable[[], bool],
    count_competing_requests: Callable[[], int] = lambda: 0,
) -> AsyncGenerator[bytes]:
    """Once `is_complete` is true, a connection that hangs or breaks is no longer an error."""
    try:
        while not is_complete() and (chunk := await response.content.readany()):
            yield chunk
            pause_seconds = count_competing_requests() * _PAUSE_SECONDS_PER_REQUEST
            if (
                pause_seconds >= _MIN_PAUSE_SECONDS
                and len(chunk) < _LARGE_CHUNK_BYTES
                and not is_complete()
            ):
                await response.pause_reading(min(pause_seconds, _MAX_PAUSE_SECONDS))
    except aiohttp.ClientError as error:
        raise _convert_transport_error(error) from None
    with suppress(aiohttp.ClientError, TimeoutError):
        deadline = asyncio.get_running_loop().time() + _LINGER_SECONDS
        while not response.content.at_eof():
            async with asyncio.timeout_at(deadline):
                chunk = await response.content.readany()
            yield chunk


def _parse_http_url(text: str) -> URL | None:
    try:
        url = URL(text)
    except ValueError:
        return None
    return url if url.scheme in ("http", "https") and url.host else None
