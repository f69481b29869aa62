"""OpenAI's own client parses the bodies and frames that the adapters build."""

import openai
import pytest
from httpx2 import Client, MockTransport, Response
from pydantic import BaseModel

from scoregate_schemas.codec import decode_json
from scoregate_schemas.providers.registry import get_adapter

CHAT, RESPONSES = get_adapter("chat"), get_adapter("responses")


class Delivery(BaseModel):
    eta: int


def create_client(build_http_response):
    transport = MockTransport(lambda request: build_http_response(decode_json(request.content)))
    return openai.OpenAI(
        api_key="k", base_url="http://127.0.0.1/v1", http_client=Client(transport=transport)
    )


def create_fallback_client(adapter, message):
    def build_http_response(request):
        response = adapter.build_fallback_response(request, {"id": "r1", "model": "m"}, message)
        if not adapter.is_stream_requested(request):
            return Response(200, json=response)
        stream = adapter.encode_stream(adapter.build_stream_events(response))
        return Response(200, content=adapter.keep_alive_frame + stream)

    return create_client(build_http_response)


@pytest.mark.parametrize(
    ("message", "parsed", "refusal"),
    [("Sorry.", None, "Sorry."), ('{"eta": 0}', Delivery(eta=0), None)],
)
def test_parse_returns_the_fallback_as_a_refusal_or_a_value(message, parsed, refusal):
    completions = create_fallback_client(CHAT, message).chat.completions
    options = {"model": "m", "messages": [], "response_format": Delivery}
    with completions.stream(**options) as stream:
        for completion in (completions.parse(**options), stream.get_final_completion()):
            result = completion.choices[0].message
            assert (result.parsed, result.refusal) == (parsed, refusal)

    responses = create_fallback_client(RESPONSES, message).responses
    options = {"model": "m", "input": "a", "text_format": Delivery}
    with responses.stream(**options) as stream:
        for response in (responses.parse(**options), stream.get_final_response()):
            part = response.output[0].content[0]
            assert (response.output_parsed, getattr(part, "refusal", None)) == (parsed, refusal)


@pytest.mark.parametrize(
    ("adapter", "create_stream"),
    [
        (CHAT, lambda client: client.chat.completions.create(model="m", messages=[], stream=True)),
        (RESPONSES, lambda client: client.responses.create(model="m", input="a", stream=True)),
    ],
)
def test_error_frame_after_keep_alives_raises(adapter, create_stream):
    frame = adapter.encode_error_frame(adapter.build_error_body(400, "blocked", "It was blocked."))
    client = create_client(lambda _: Response(200, content=adapter.keep_alive_frame * 2 + frame))
    with pytest.raises(openai.APIError, match="It was blocked") as raised:
        list(create_stream(client))
    assert raised.value.code == "blocked"
