"""`HttpClient` against loopback servers that send given bytes."""

import asyncio
import gzip
from contextlib import aclosing, asynccontextmanager, suppress
from types import SimpleNamespace

import aiohttp
import pytest
from multidict import CIMultiDict
from yarl import URL

from scoregate_processor.gateway.http_client import HttpClient

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
PARTIAL = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nok"


@asynccontextmanager
async def open_client(*replies, proxy_login=None):
    """The server sends one of `replies` after each request's headers, and closes on None."""
    server_state, remaining_replies = SimpleNamespace(heads=[], writers=[]), list(replies)

    async def handle_connection(reader, writer):
        server_state.writers.append(writer)
        with suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError, ConnectionError):
            while True:
                server_state.heads.append(await reader.readuntil(b"\r\n\r\n"))
                if (reply := remaining_replies.pop(0)) is None:
                    return writer.close()
                writer.write(reply)

    server = await asyncio.start_server(handle_connection, "127.0.0.1", 0)
    address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    proxy_url = URL(f"http://{proxy_login}@{address}") if proxy_login else None
    async with server, aclosing(HttpClient(URL(f"http://{address}"), proxy_url)) as client:
        try:
            yield client, server_state
        finally:
            server.abort_clients()


def send_request(client, body=b"", **headers):
    return client.send_request("POST", "/a?b=c", CIMultiDict(headers), body)


async def fetch_body(client, **headers):
    with await send_request(client, **headers) as response:
        return await response.content.read()


async def test_connection_is_reused_without_the_previous_callers_state():
    cookie_reply = OK.replace(b"OK\r\n", b"OK\r\nSet-Cookie: a=b\r\n")
    async with open_client(cookie_reply, OK) as (client, server):
        assert await fetch_body(client, Authorization="first", Accept="text/plain") == b"ok"
        assert await fetch_body(client) == b"ok"
    first_head, second_head = server.heads
    assert len(server.writers) == 1
    assert first_head.startswith(b"POST /a?b=c HTTP/1.1\r\nHost: 127.0.0.1:")
    assert b"*/*" not in first_head
    assert b"first" not in second_head
    assert b"a=b" not in second_head


@pytest.mark.parametrize("reply", [PARTIAL, OK + OK.replace(b"ok", b"no")])
async def test_connection_with_unread_bytes_is_not_reused(reply):
    async with open_client(reply, OK) as (client, server):
        with await send_request(client):
            pass
        assert await fetch_body(client) == b"ok"
    assert len(server.writers) == 2


async def test_connection_with_unsent_bytes_is_not_reused():
    async with open_client(OK, OK) as (client, server):
        with await send_request(client, bytes(32 * 2**20)) as response:
            assert await response.content.read() == b"ok"
        assert await fetch_body(client) == b"ok"
    assert len(server.writers) == 2


@pytest.mark.parametrize(("body_bytes", "connection_count"), [(2**10, 1), (2**16 + 1, 2)])
async def test_connection_is_not_reused_after_a_large_body_is_refused(body_bytes, connection_count):
    """The write buffer is empty here, as it appears to be under TLS."""
    async with open_client(OK.replace(b"200", b"413"), OK) as (client, server):
        with await send_request(client, bytes(body_bytes)) as response:
            assert await response.content.read() == b"ok"
        assert await fetch_body(client) == b"ok"
    assert len(server.writers) == connection_count


async def test_only_get_is_retried_when_a_reused_connection_closes():
    async with open_client(OK, None, OK, None, OK) as (client, server):
        await fetch_body(client)
        with await client.send_request("GET", "/a", CIMultiDict(), None) as response:
            assert await response.content.read() == b"ok"
        with pytest.raises(aiohttp.ServerDisconnectedError):
            await send_request(client)
    assert [head.split()[0] for head in server.heads] == [b"POST", b"GET", b"GET", b"POST"]


async def test_invalid_chunk_after_the_headers_fails_the_body():
    reply = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"
    async with open_client(reply) as (client, server):
        with await send_request(client) as response:
            server.writers[0].write(b"not a size\r\n")
            with pytest.raises(aiohttp.ClientPayloadError):
                await asyncio.wait_for(response.content.read(), 5)


async def test_connection_of_a_cancelled_request_is_not_reused():
    async with open_client(b"", OK) as (client, server):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(send_request(client), 0.05)
        assert await fetch_body(client) == b"ok"
    assert len(server.writers) == 2


async def test_interim_response_is_skipped_and_the_body_is_decompressed():
    body = gzip.compress(b"ok")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(body)
    async with open_client(b"HTTP/1.1 103 Early Hints\r\n\r\n" + head + body) as (client, _):
        assert await fetch_body(client) == b"ok"


@pytest.mark.parametrize("reply", [None, b"not HTTP\r\n\r\n"])
async def test_missing_response_is_a_client_error(reply):
    async with open_client(reply) as (client, _):
        with pytest.raises(aiohttp.ClientError):
            await send_request(client)


@pytest.mark.parametrize("reply", [b"", PARTIAL])
async def test_silent_server_times_out(reply):
    async with open_client(reply) as (client, _):
        monitor = asyncio.create_task(client.enforce_read_timeouts(0.05))
        with pytest.raises(aiohttp.SocketTimeoutError):
            await fetch_body(client)
        monitor.cancel()


async def test_proxy_gets_an_absolute_url_and_its_credentials():
    async with open_client(OK, proxy_login="user:password") as (client, server):
        await fetch_body(client)
    assert server.heads[0].startswith(b"POST http://127.0.0.1:")
    assert b"Proxy-Authorization: Basic dXNlcjpwYXNzd29yZA==\r\n" in server.heads[0]
