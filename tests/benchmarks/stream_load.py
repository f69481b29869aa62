"""A provider that writes 50 tokens a second, and callers that read its streams from a gateway."""

import asyncio
import time
from functools import cache
from itertools import cycle, islice, pairwise
from typing import NamedTuple

import aiohttp
from aiohttp import web

from scoregate_processor.runtime.http import serve_application
from tests.support.answers import read_answer_rows
from tests.support.provider import start_event_stream
from tests.support.streams import build_chat_frames, split_tokens

TOKENS_PER_SECOND = 50


class StreamInput(NamedTuple):
    context: str
    frames: list[bytes]
    first_sentence_frame: int  # the index of the frame with the first sentence's last token


class StreamResult(NamedTuple):
    event_id: str
    first_text_delay_ms: float  # after the provider sent the end of the first sentence


@cache
def _list_documents():
    texts = dict.fromkeys(text for row in read_answer_rows("everyday") for text in row["context"])
    return [text for text in texts if text.isascii() and text.endswith(".") and "\n" not in text]


def build_stream_input(index, token_count, context_bytes):
    """The answer quotes its context, so that the policies allow its prefixes."""
    documents = _list_documents()
    context = " ".join(documents[index:] + documents[:index])[:context_bytes]
    context = context[: context.rindex(". ") + 2]
    tokens = list(islice(cycle(split_tokens(context[: 8 * token_count])), token_count))
    while tokens[-1] != ".":
        tokens.pop()
    sentence_ends = [a == "." and b.startswith(" ") for a, b in pairwise(tokens)]
    return StreamInput(context, build_chat_frames(tokens), sentence_ends.index(True) + 1)


async def run_streams(gateway, provider_socket, inputs, spread_seconds):
    """Start the streams evenly over `spread_seconds`. Each must arrive byte for byte."""
    sentence_end_times = {}

    async def send_stream(request):
        index = (await request.json())["seed"]
        response, start_time = await start_event_stream(request), time.monotonic()
        for frame_index, frame in enumerate(inputs[index].frames):
            await asyncio.sleep(start_time + frame_index / TOKENS_PER_SECOND - time.monotonic())
            if frame_index == inputs[index].first_sentence_frame:
                sentence_end_times[index] = time.monotonic()
            await response.write(frame)
        return response

    async def read_stream(session, index):
        await asyncio.sleep(spread_seconds * index / len(inputs))
        body = {
            "seed": index,
            "stream": True,
            "messages": [{"role": "user", "content": "What do the documents say?"}],
            "verdictan": {"context_documents": [inputs[index].context]},
        }
        async with session.post(f"{gateway.url}/v1/chat/completions", json=body) as response:
            content, first_text_time = await response.content.readany(), time.monotonic()
            content += await response.content.read()
        assert content == b"".join(inputs[index].frames), content[-400:]
        delay_ms = (first_text_time - sentence_end_times[index]) * 1000
        return StreamResult(response.headers["x-request-id"], delay_ms)

    application = web.Application()
    application.router.add_post("/v1/chat/completions", send_stream)
    async with (
        serve_application(application, provider_socket.dup(), handler_cancellation=True),
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
    ):
        return await asyncio.gather(*(read_stream(session, index) for index in range(len(inputs))))
