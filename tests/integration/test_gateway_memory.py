"""The gateway's resident memory stays within twice `--max-held-mib`."""

import asyncio
import json
from collections import Counter

import aiohttp
import psutil
import pytest
from aiohttp import web

from scoregate_schemas.providers.stream_assembler import DONE_FRAME
from tests.support.caller import encode_chat_chunk
from tests.support.events import VALID_ANSWER, build_chat_response, write_policy
from tests.support.provider import Provider, start_event_stream
from tests.support.stack import wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

MAX_HELD_MIB = 256
REQUEST_COUNT = 44
TOKEN_COUNT = 4000
TOKEN = {"token": " word", "logprob": -0.25, "bytes": list(b" word")}
LOGPROB = TOKEN | {"top_logprobs": [TOKEN] * 20}


async def send_requests(gateway, body):
    """Return the count of each status, and the gateway's peak resident memory in MiB."""

    async def send_request(session):
        async with session.post(f"{gateway.url}/v1/chat/completions", data=body) as response:
            async for _ in response.content.iter_any():
                pass
            return response.status

    process, peak_bytes = psutil.Process(gateway.pid), 0
    async with aiohttp.ClientSession() as session:
        statuses = asyncio.gather(*(send_request(session) for _ in range(REQUEST_COUNT)))
        while not statuses.done():
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            await asyncio.sleep(0.02)
        return Counter(await statuses), peak_bytes / 2**20


@pytest.mark.parametrize("kind", ["buffered stream", "live stream", "response", "request"])
def test_resident_memory_is_within_twice_the_limit(stack, tmp_path, record_property, kind):
    request = {"messages": [{"role": "user", "content": VALID_ANSWER}]}
    response = build_chat_response(VALID_ANSWER)
    if kind == "response":
        response["choices"][0]["logprobs"] = {"content": [LOGPROB] * TOKEN_COUNT}
    if kind == "request":
        request["tools"] = [{}] * 200_000
    response_json = json.dumps(response).encode()
    frames = encode_chat_chunk(" word", logprobs={"content": [LOGPROB]}) * 100

    async def send_stream(http_request, _):
        stream = await start_event_stream(http_request)
        for _ in range(TOKEN_COUNT // 100):
            await stream.write(frames)
        await asyncio.sleep(5)  # so that all streams are in memory together
        await stream.write(encode_chat_chunk("", finish_reason="stop") + DONE_FRAME)
        return stream

    async def send_body(*_):
        await asyncio.sleep(5)
        return web.Response(body=response_json, content_type="application/json")

    stack.start_worker(write_policy(tmp_path / "p.yaml"))
    with Provider(should_record_requests=False) as provider:
        provider.answer = send_stream if "stream" in kind else send_body
        options = ["--max-held-mib", MAX_HELD_MIB, "--timeout", 300, "--body-timeout", 300]
        gateway = stack.start_gateway(
            provider.url, *options, *["--observe"] * (kind == "live stream")
        )
        statuses, peak_mib = asyncio.run(send_requests(gateway, json.dumps(request).encode()))
    record_property("measured", f"{peak_mib:.0f} MiB, statuses {dict(statuses)}")
    assert statuses.keys() <= {200, 503}
    assert statuses[200] >= REQUEST_COUNT // 2
    assert peak_mib < 2 * MAX_HELD_MIB
    wait_until(lambda: not gateway.read_metric("scoregate_gateway_in_flight_requests"))
