"""A policy's HTTP client, with connection pools, concurrency limits, deadlines and retries."""

import asyncio
import re
import resource
import time
import weakref
from collections import defaultdict
from collections.abc import AsyncGenerator
from functools import lru_cache, partial
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from scoregate_schemas.codec import Body, decode_json, encode_json
from scoregate_schemas.errors import InputError
from scoregate_schemas.providers.registry import get_adapter
from scoregate_scorer.remote import retries
from scoregate_scorer.remote.errors import CallError, InvalidResponseError
from scoregate_scorer.remote.settings import Endpoint

MAX_DEFAULT_CONCURRENCY = 1024
MAX_RESPONSE_BYTES = 2 * 2**20
_ERROR_CODE_PATTERN = re.compile(r"[A-Za-z][A-Za-z_.-]{0,63}")


class _Pool(NamedTuple):
    """Connections and semaphores, which can only be used in the event loop that created them."""

    session: aiohttp.ClientSession
    semaphores: defaultdict[Endpoint, asyncio.Semaphore]
    finalizer: AsyncGenerator[None]


class HttpClient:
    """`concurrency` limits the requests in flight to each endpoint, in each event loop."""

    def __init__(self, concurrency: int | None) -> None:
        self._concurrency = concurrency
        self._pools: dict[asyncio.AbstractEventLoop, _Pool] = {}
        self._paused_until: dict[Endpoint, float] = {}  # in `time.monotonic()` seconds
        # Dropping a finalizer makes its loop close the session, before the collector warns of it.
        weakref.finalize(self, self._pools.clear)

    async def post_json(self, endpoint: Endpoint, body: Body, deadline: float | None) -> Body:
        """Return the response's JSON object before `deadline`, a Unix time.

        Raises `CallError` or `InvalidResponseError`.
        """
        pool = await self._get_pool()
        timeout_seconds, limit = endpoint.timeout_ms / 1000, f"in {endpoint.timeout_ms} ms"
        if deadline is not None:
            available_seconds = compute_available_seconds(deadline - time.time())
            if available_seconds <= 0:
                raise _build_error(endpoint, "was not called: the event's deadline was too near")
            if available_seconds < timeout_seconds:
                timeout_seconds, limit = available_seconds, "before the event's deadline"
        loop = asyncio.get_running_loop()
        try:
            # Without a deadline no caller is waiting, so the time in the queue does not count.
            async with (
                asyncio.timeout(None if deadline is None else timeout_seconds) as timeout,
                pool.semaphores[endpoint],
            ):
                expiry = timeout.when() or loop.time() + timeout_seconds
                timeout.reschedule(expiry)
                return await self._post_with_retries(endpoint, encode_json(body), expiry)
        except TimeoutError:
            raise _build_error(endpoint, f"did not answer {limit}") from None

    async def close(self) -> None:
        """Close the running loop's connections."""
        if pool := self._pools.pop(asyncio.get_running_loop(), None):
            await pool.finalizer.aclose()

    async def _post_with_retries(self, endpoint: Endpoint, data: bytes, expiry: float) -> Body:
        get_time, attempt_index = asyncio.get_running_loop().time, 0
        while True:
            while (pause_seconds := self._get_pause_seconds(endpoint)) > 0:
                if get_time() + pause_seconds >= expiry:
                    raise _build_error(endpoint, "was not called: it asked for a pause")
                await asyncio.sleep(pause_seconds)
            try:
                return await self._post_once(endpoint, data)
            except CallError as error:
                delay_seconds = self._get_pause_seconds(endpoint)
                delay_seconds += retries.compute_backoff_seconds(attempt_index)
                attempt_index += 1
                is_last_attempt = error.is_permanent or attempt_index == retries.MAX_ATTEMPTS
                if is_last_attempt or get_time() + delay_seconds >= expiry:
                    raise
            await asyncio.sleep(delay_seconds)

    async def _post_once(self, endpoint: Endpoint, data: bytes) -> Body:
        """aiohttp's messages hold the URL, which may hold a key, so only the type is reported."""
        session = (await self._get_pool()).session
        try:
            async with session.post(
                endpoint.url,
                data=data,
                headers=_build_headers(endpoint),
                proxy=_find_proxy(endpoint.url),
                allow_redirects=False,  # answers and keys go only where the policy says
            ) as response:
                if response.status >= 300:
                    raise await self._convert_error_response(endpoint, response)
                return await _read_json_object(response)
        except aiohttp.ClientSSLError:
            message = "could not be reached: its TLS certificate or handshake failed"
            raise _build_error(endpoint, message, is_permanent=True) from None
        except ValueError, aiohttp.NonHttpUrlClientError:
            message = "was not called: its URL, key or proxy is malformed"
            raise _build_error(endpoint, message, is_permanent=True) from None
        except (aiohttp.ClientError, OSError) as error:
            message = f"could not be reached ({type(error).__name__})"
            raise _build_error(endpoint, message) from None

    async def _convert_error_response(
        self, endpoint: Endpoint, response: aiohttp.ClientResponse
    ) -> CallError:
        """Also pause all calls to `endpoint` if the response asks for a delay."""
        status, code = response.status, await _read_error_code(endpoint, response)
        is_retryable = retries.is_retryable(status, response.headers, code)
        delay_seconds = retries.parse_retry_delay(response.headers, time.time())
        if is_retryable and delay_seconds > self._get_pause_seconds(endpoint):
            pause_seconds = min(delay_seconds, retries.MAX_PAUSE_SECONDS)
            self._paused_until[endpoint] = time.monotonic() + pause_seconds
        message = f"the {endpoint.role} replied HTTP {status}"
        return CallError(message, is_permanent=not is_retryable, status=status, code=code)

    def _get_pause_seconds(self, endpoint: Endpoint) -> float:
        return max(0.0, self._paused_until.get(endpoint, 0.0) - time.monotonic())

    async def _get_pool(self) -> _Pool:
        loop = asyncio.get_running_loop()
        if pool := self._pools.get(loop):
            return pool
        for other_loop in list(self._pools):
            if other_loop.is_closed():
                self._pools.pop(other_loop, None)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # the semaphores set the limit
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        concurrency = self._concurrency or get_default_concurrency()
        semaphores: defaultdict[Endpoint, asyncio.Semaphore]
        semaphores = defaultdict(partial(asyncio.Semaphore, concurrency))
        pool = self._pools[loop] = _Pool(session, semaphores, _close_on_shutdown(session))
        await anext(pool.finalizer)
        return pool


def get_default_concurrency() -> int:
    """Use at most a quarter of the open-file limit, so one hung endpoint cannot exhaust it."""
    soft_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft_limit == resource.RLIM_INFINITY:
        return MAX_DEFAULT_CONCURRENCY
    return min(MAX_DEFAULT_CONCURRENCY, soft_limit // 4)


def compute_available_seconds(remaining_seconds: float) -> float:
    """Return the time that calls may take. The rest is for the decision to reach the gateway."""
    return remaining_seconds - min(1.0, max(0.1, remaining_seconds / 4))


async def _close_on_shutdown(session: aiohttp.ClientSession) -> AsyncGenerator[None]:
    """An event loop closes its open generators as it ends, so users need not call `aclose`."""
    async with session:
        yield


async def _read_json_object(response: aiohttp.ClientResponse) -> Body:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > MAX_RESPONSE_BYTES:
            raise InvalidResponseError(f"sent more than {MAX_RESPONSE_BYTES // 2**20} MiB")
    try:
        body = decode_json(bytes(data))
    except InputError:
        body = None
    if not isinstance(body, dict):
        raise InvalidResponseError("sent no JSON object")
    return body


async def _read_error_code(endpoint: Endpoint, response: aiohttp.ClientResponse) -> str | None:
    """Return the code only if it is an identifier, because other text may quote the request."""
    try:
        error = get_adapter("chat").read_error(await _read_json_object(response))
    except InvalidResponseError, aiohttp.ClientError:
        return None
    code = error.code if error else None
    if not isinstance(code, str) or (endpoint.api_key and endpoint.api_key in code):
        return None
    return code if _ERROR_CODE_PATTERN.fullmatch(code) else None


def _build_headers(endpoint: Endpoint) -> dict[str, str]:
    headers = {"Content-Type": "application/json"}
    if endpoint.secret_variable:
        if not (api_key := endpoint.api_key):
            message = f"was not called: {endpoint.secret_variable} is not set"
            raise _build_error(endpoint, message, is_permanent=True)
        headers["Authorization"] = f"Bearer {api_key}"
    return headers


def _build_error(endpoint: Endpoint, message: str, *, is_permanent: bool = False) -> CallError:
    return CallError(f"the {endpoint.role} {message}", is_permanent=is_permanent)


@lru_cache(maxsize=256)
def _find_proxy(url: str) -> str | None:
    """aiohttp's `trust_env` would do this in a thread for each call, and send .netrc logins too."""
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
