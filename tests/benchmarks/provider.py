"""A low-overhead stub provider whose responses are encoded in advance.

    python -m tests.benchmarks.provider PORT [DATA_DIRECTORY]

A request's `seed` is the index of the exchange whose answer is returned. Its `api`, if any, selects
the format of the response.
"""

import asyncio
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import orjson
import uvloop

from scoregate_schemas.providers.registry import get_adapter
from tests.benchmarks.inputs import DEFAULT_SIZE_BYTES, build_exchanges
from tests.benchmarks.load import STREAMED_EXCHANGE_COUNT, read_message
from tests.support.anthropic_streams import build_anthropic_frames, build_anthropic_message
from tests.support.streams import build_responses_frames

_SEED = re.compile(rb'"seed": ?(\d+)(?:,"api":"(\w+)","is_streamed":(true)?)?')


def split_tokens(answer):
    """Put four characters, about one token, in each."""
    return [answer[offset : offset + 4] for offset in range(0, len(answer), 4)]


def encode_stream(answer):
    deltas = [{"role": "assistant"}, *({"content": token} for token in split_tokens(answer))]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    header = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    chunks = [orjson.dumps(header | {"choices": [choice]}) for choice in choices]
    return b"".join(b"data: %b\n\n" % chunk for chunk in [*chunks, b"[DONE]"])


def encode_gemini_stream(answer):
    """Each chunk has a running token count, and the last has the finish reason."""
    tokens, chunks = split_tokens(answer), []
    for count, token in enumerate(tokens, 1):
        candidate = {"content": {"parts": [{"text": token}], "role": "model"}}
        candidate |= {"finishReason": "STOP"} if count == len(tokens) else {}
        usage = {
            "promptTokenCount": 750,
            "candidatesTokenCount": count,
            "totalTokenCount": 750 + count,
        }
        fields = {"usageMetadata": usage, "modelVersion": "m", "responseId": "r"}
        chunks.append(orjson.dumps({"candidates": [candidate]} | fields))
    return b"".join(b"data: %b\r\n\r\n" % chunk for chunk in chunks)


STREAM_ENCODERS = {
    "gemini": encode_gemini_stream,
    "chat": encode_stream,
    "responses": lambda answer: b"".join(build_responses_frames(split_tokens(answer))),
    "messages": lambda answer: b"".join(
        build_anthropic_frames(build_anthropic_message(answer), split_tokens)
    ),
}


async def serve_responses(port, exchanges):
    @cache
    def encode_response(index, is_streamed, api):
        usage = {"prompt_tokens": 750, "completion_tokens": 250, "total_tokens": 1000}
        content_type = b"application/json"
        answer, response = exchanges[index].answer, exchanges[index].build_response()
        if api:
            response = get_adapter(api).build_fallback_response({}, response, answer)
        body = orjson.dumps({"usage": usage} | response)
        if is_streamed:
            content_type, body = b"text/event-stream", STREAM_ENCODERS[api or "chat"](answer)
        header = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
        return header % (content_type, len(body)) + body

    async def handle_connection(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                _, body = await read_message(reader)
                seed, api, is_streamed = _SEED.search(body).groups(b"")
                is_streamed = bool(is_streamed) or b'"stream":true' in body
                writer.write(encode_response(int(seed), is_streamed, api.decode()))
        writer.close()

    for index in range(len(exchanges)):
        (
            encode_response(index, False, ""),
            encode_response(index % STREAMED_EXCHANGE_COUNT, True, ""),
        )
    server = await asyncio.start_server(handle_connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    data_directory = Path(sys.argv[2]) if sys.argv[2:] else None
    uvloop.run(
        serve_responses(int(sys.argv[1]), build_exchanges(DEFAULT_SIZE_BYTES, data_directory))
    )
