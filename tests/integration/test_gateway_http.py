"""The gateway's HTTP transport: malformed requests, slow callers, header bytes and proxies."""

import asyncio
import http.client
import json
import os
import time
import uuid
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from tests.support.caller import encode_chat_chunk, open_connection, post, wait_for_event
from tests.support.events import VALID_ANSWER, build_chat_response
from tests.support.provider import Provider, start_event_stream
from tests.support.stack import Stack, wait_until

REQUEST_HEAD = b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\n"
REQUEST_BODY = json.dumps({"messages": [{"role": "user", "content": VALID_ANSWER}]}).encode()
IN_FLIGHT = "scoregate_gateway_in_flight_requests"


@pytest.fixture(scope="module")
def shared_gateway(brokers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("http")
    with Stack(brokers, uuid.uuid4().hex, directory) as stack, Provider() as provider:
        options = ["--observe", "--metadata-header", "x-tenant", "--body-timeout", 2]
        gateway = stack.create_topics().start_gateway(
            provider.url, *options, "--log-level", "debug"
        )
        gateway.stack, gateway.provider = stack, provider
        yield gateway


@pytest.fixture
def gateway(shared_gateway):
    shared_gateway.provider.reset_state()
    return shared_gateway


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def encode_request(header_lines=b"", body=REQUEST_BODY):
    return b"%s%sContent-Length: %d\r\n\r\n%s" % (REQUEST_HEAD, header_lines, len(body), body)


@pytest.mark.parametrize(
    "request_bytes",
    [
        encode_request(b"Authorization: Bearer canary\r\r\n"),
        encode_request(b"Authorization : Bearer canary\r\n"),
        encode_request(b"Authorization: Bearer " + b"canary" * 3000 + b"\r\n"),
        encode_request(b"Authorization: Bearer canary\0\r\n"),
        encode_request(b"Bearer canary\r\n"),
        encode_request(b"Content-Length: canary\r\n"),
        encode_request(b"Content-Encoding: gzip\r\n", b"canary" * 9),
        encode_request(body=b'{"canary'),
        REQUEST_HEAD + b"Transfer-Encoding: chunked\r\n\r\ncanary\r\n",
        b"POST /v1/responses?key=canary HTTP/9\r\n\r\n",
        b"POST /v1/responses?key=canary x HTTP/1.1\r\n\r\n",
        b"POST http://[canary/ HTTP/1.1\r\nHost: x\r\n\r\n",
        b"POST http://x:canary/ HTTP/1.1\r\nHost: x\r\n\r\n",
        b"canary\r\n\r\n",
    ],
    ids=lambda request_bytes: str(request_bytes.removeprefix(REQUEST_HEAD)[:40]),
)
def test_malformed_request_is_a_400_and_stays_out_of_the_log(gateway, request_bytes):
    with open_connection(gateway) as connection:
        connection.sendall(request_bytes)
        assert read_response(connection).status == 400
    assert post(gateway).status_code == 200
    assert "canary" not in gateway.log


def test_malformed_chunk_after_the_headers_is_a_400_and_stays_out_of_the_log(gateway):
    with open_connection(gateway) as connection:
        connection.sendall(REQUEST_HEAD + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n")
        wait_until(lambda: gateway.read_metric(IN_FLIGHT))
        connection.sendall(b"canary\r\n")
        assert read_response(connection).status == 400
    assert "canary" not in gateway.log


@pytest.mark.parametrize("is_trickling", [False, True])
def test_slow_request_body_times_out_and_frees_its_slot(gateway, is_trickling):
    with open_connection(gateway) as connection:
        connection.sendall(REQUEST_HEAD + b"Content-Length: 100000\r\n\r\n{")
        wait_until(lambda: gateway.read_metric(IN_FLIGHT))
        while is_trickling and gateway.read_metric(IN_FLIGHT):
            with suppress(ConnectionError):
                connection.sendall(b" ")
            time.sleep(0.2)
        assert read_response(connection).status == 408
    assert (gateway.read_metric(IN_FLIGHT), gateway.provider.requests) == (0, [])


def test_steady_upload_may_take_longer_than_the_body_timeout(gateway):
    padding = b" " * 2**16
    with open_connection(gateway) as connection:
        content_length = len(padding) * 12 + len(REQUEST_BODY)
        connection.sendall(REQUEST_HEAD + b"Content-Length: %d\r\n\r\n" % content_length)
        for _ in range(12):
            connection.sendall(padding)
            time.sleep(0.25)
        connection.sendall(REQUEST_BODY)
        assert read_response(connection).status == 200


def test_caller_that_stops_reading_frees_its_slot(gateway):
    async def send_long_stream(request, _):
        response = await start_event_stream(request)
        for _ in range(500):
            await response.write(encode_chat_chunk("x" * 2**16))
        await asyncio.sleep(60)

    gateway.provider.answer = send_long_stream
    with open_connection(gateway) as connection:
        connection.sendall(encode_request())
        wait_until(lambda: gateway.provider.requests)
        wait_until(lambda: not gateway.read_metric(IN_FLIGHT))


@pytest.mark.parametrize(
    ("tenant", "encoding"), [("Malmö", "latin-1"), ("Malmå", "latin-1"), ("Łódź 東京", "utf-8")]
)
def test_header_bytes_are_forwarded_and_metadata_keeps_the_letters(gateway, tenant, encoding):
    tenant_bytes = tenant.encode(encoding)
    response = post(gateway, headers={"x-tenant": tenant_bytes})
    assert (b"x-tenant", tenant_bytes) in gateway.provider.requests[0].http.raw_headers
    assert wait_for_event(gateway.stack, response)["metadata"] == {"x-tenant": tenant}


def test_latin_1_header_of_the_provider_reaches_the_caller(gateway):
    async def send_raw_response(request, _):
        body = json.dumps(build_chat_response(VALID_ANSWER)).encode()
        head = b"HTTP/1.1 200 OK\r\nx-region: Malm\xf6\r\nContent-Length: %d\r\n\r\n" % len(body)
        request.transport.write(head + body)
        request.transport.close()
        await asyncio.sleep(60)

    gateway.provider.answer = send_raw_response
    assert (b"x-region", b"Malm\xf6") in post(gateway).headers.raw


def test_proxy_variable_needs_no_scheme(stack):
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    with Provider() as proxy, Provider() as provider:
        environment["HTTP_PROXY"] = urlsplit(proxy.url).netloc
        gateway = stack.start_gateway(provider.url, "--observe", env=environment)
        assert post(gateway).status_code == 200
    assert proxy.requests[0].http.raw_path == f"{provider.url}/chat/completions"
    assert provider.requests == []
