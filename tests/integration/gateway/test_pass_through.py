import asyncio
import gzip
import io
import json
import uuid

import httpx2 as httpx
import openai
import psutil
import pytest
from aiohttp import web

from scoregate_processor.local.ports import iterate_free_ports
from tests.support.caller import create_openai_client, open_connection
from tests.support.gemini_streams import create_gemini_client
from tests.support.stack import Stack, wait_until

MIB = 2**20
REQUESTS_METRIC = "scoregate_gateway_requests_total"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, shared_provider):
    """It has neither Kafka nor a worker."""
    directory = tmp_path_factory.mktemp("pass_through")
    options = ["--on-timeout=allow", "--max-body-mib=1", "--max-held-mib=8", "--max-requests=2"]
    with Stack(f"127.0.0.1:{next(iterate_free_ports())}", uuid.uuid4().hex, directory) as stack:
        yield stack.start_gateway(shared_provider.url, *options, "--policy-header=x-policy")


def test_official_client_gets_embeddings_and_uploads_a_file(gateway, provider):
    passed_count = gateway.read_metric(REQUESTS_METRIC, result="passed")
    file_bytes = bytes(range(256)) * 1000
    with create_openai_client(gateway, default_headers={"x-policy": "p"}) as client:
        provider.set_response({"data": [{"embedding": [0.5]}]}, headers={"x-request-id": "p1"})
        embeddings = client.embeddings.create(model="m", input="text")
        provider.set_response({"id": "f1"})
        assert client.files.create(file=("a.bin", file_bytes), purpose="user_data").id == "f1"
        assert client.files.delete("f1").id == "f1"
    assert (embeddings.data[0].embedding, embeddings._request_id) == ([0.5], "p1")
    embedding_request, upload, deletion = provider.requests
    assert embedding_request.http.headers["Authorization"] == "Bearer k"
    assert "x-policy" not in embedding_request.http.headers
    boundary = upload.http.headers["Content-Type"].removeprefix("multipart/form-data; boundary=")
    assert b"%s\r\n--%s--" % (file_bytes, boundary.encode()) in upload.body
    assert (deletion.http.method, deletion.http.path) == ("DELETE", "/v1/files/f1")
    assert gateway.read_metric(REQUESTS_METRIC, result="passed") == passed_count + 3


def test_gemini_client_uploads_a_file_and_updates_a_cache(gateway, provider):
    upload_url = provider.url.replace("/v1", "/upload/v1/files?upload_id=u1")
    headers = {"x-goog-upload-url": upload_url, "x-goog-upload-status": "final"}
    provider.set_response({"file": {"name": "files/f1"}}, headers=headers)
    with create_gemini_client(gateway) as client:
        file = client.files.upload(
            file=io.BytesIO(b"%PDF"), config={"mime_type": "application/pdf"}
        )
        client.caches.update(name="cachedContents/c1", config={"ttl": "60s"})
    assert file.name == "files/f1"
    assert [(request.http.path, request.body) for request in provider.requests][1:] == [
        ("/upload/v1/files", b"%PDF"),
        ("/v1/cachedContents/c1", {"ttl": "60s"}),
    ]


@pytest.mark.parametrize("status", [200, 429])
@pytest.mark.parametrize("repeat_count", [1, 10**6])
def test_compressed_response_keeps_its_status_type_and_bytes(
    gateway, provider, status, repeat_count
):
    content = b"\xff\x00 1.10" * repeat_count
    headers = {"Content-Encoding": "gzip"}
    provider.set_response(
        gzip.compress(content), status=status, content_type="audio/mpeg", headers=headers
    )
    response = httpx.post(f"{gateway.url}/v1/audio/speech", json={})
    assert (response.status_code, response.headers["Content-Type"]) == (status, "audio/mpeg")
    assert response.content == content


def test_response_above_every_limit_is_relayed_in_bounded_memory(gateway, provider):
    provider.set_response(b"0" * 100 * MIB)
    process = psutil.Process(gateway.pid)
    start_bytes, byte_count, peak_bytes = process.memory_info().rss, 0, 0
    with httpx.stream("POST", f"{gateway.url}/v1/embeddings", json={}) as response:
        for chunk in response.iter_bytes(MIB):
            byte_count += len(chunk)
            peak_bytes = max(peak_bytes, process.memory_info().rss)
    assert byte_count == int(response.headers["Content-Length"]) == 100 * MIB
    assert peak_bytes - start_bytes < 16 * MIB


def test_truncated_response_stays_incomplete(gateway, provider):
    async def send_half(request, _):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(b'{"data": [')
        await asyncio.sleep(0.05)
        request.transport.close()
        return response

    provider.answer = send_half
    with pytest.raises(httpx.RemoteProtocolError):
        httpx.post(f"{gateway.url}/v1/embeddings", json={})


@pytest.mark.parametrize(
    ("method", "path", "options", "expected_status"),
    [
        ("POST", "files", {"content": b"0" * (4 * MIB + 1)}, 413),
        ("DELETE", "responses/r1", {"headers": {"X-HTTP-Method-Override": "GET"}}, 400),
        ("DELETE", "responses/r1?%24httpMethod=GET", {}, 400),
        ("POST", "vector_stores/v1/search", {"json": {"rewrite_query": True}}, 400),
        ("GET", "models/%2e%2e/responses/r1", {}, 404),
        ("GET", "files/f1%2Fcontent", {}, 404),
        ("GET", "models/m%3AgenerateContent", {}, 404),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_request_does_not_reach_the_provider(
    gateway, provider, method, path, options, expected_status
):
    response = httpx.request(method, f"{gateway.url}/v1/{path}", **options)
    assert (response.status_code, provider.requests) == (expected_status, [])
    assert "refused" in response.json()["error"]["message"]


def test_official_client_raises_the_reason_for_a_refused_route(gateway, provider):
    provider.set_response({"data": []})
    with create_openai_client(gateway) as client:
        assert client.vector_stores.search("v1", query="q").data == []
        with pytest.raises(openai.NotFoundError, match="stored model output"):
            client.responses.retrieve("r1")


def test_requests_above_max_requests_get_503(gateway, provider):
    provider.set_response({})
    with open_connection(gateway) as first, open_connection(gateway) as second:
        for connection in (first, second):
            connection.sendall(b"POST /v1/files HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n")
        wait_until(lambda: gateway.read_metric("scoregate_gateway_in_flight_requests") == 2)
        response = httpx.get(f"{gateway.url}/v1/models")
    assert response.status_code == 503
    assert "overloaded" in json.dumps(response.json())
    wait_until(lambda: httpx.get(f"{gateway.url}/v1/models").status_code == 200)
