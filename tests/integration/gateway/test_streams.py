"""Buffered streams: when they are complete, and their keep-alives."""

import asyncio

import openai
import pytest

from tests.support.caller import (
    encode_chat_chunk,
    encode_frame,
    post,
    request_answer,
    wait_for_event,
)
from tests.support.events import VALID_ANSWER
from tests.support.gateway_policy import BANNED_ANSWER, FALLBACK_MESSAGE
from tests.support.provider import EVENT_STREAM, echo_question, start_event_stream


def test_complete_stream_is_relayed_while_the_provider_connection_stays_open(
    blocking_stack, provider
):
    stream_bytes = (
        b": hello\r\n\r\n"
        + encode_chat_chunk(VALID_ANSWER[:9])
        + encode_chat_chunk(VALID_ANSWER[9:])
        + b"data: [DONE]\n\n"
    )

    async def keep_connection_open(request, _):
        response = await start_event_stream(request)
        await response.write(stream_bytes)
        await asyncio.sleep(60)

    provider.answer = keep_connection_open
    assert post(blocking_stack.gateway_service, stream=True).content == stream_bytes


def test_chat_stream_with_a_finish_reason_needs_no_done_marker(blocking_stack, provider):
    delta = {"role": "assistant", "content": VALID_ANSWER}
    chunk_fields = {"object": "chat.completion.chunk", "id": "r1"}
    choice = {"index": 0, "delta": delta, "finish_reason": "stop"}
    stream_bytes = encode_frame(chunk_fields | {"choices": [choice]})
    provider.set_response(stream_bytes, content_type=EVENT_STREAM)
    assert request_answer(blocking_stack.gateway_service, "Where?", stream=True) == VALID_ANSWER
    assert post(blocking_stack.gateway_service, stream=True).content == stream_bytes


def delay_streams(provider, delay_seconds):
    """The provider sends its whole stream after `delay_seconds` of comments."""

    async def send_slow_stream(request, body):
        response = await start_event_stream(request)
        for _ in range(round(delay_seconds * 10)):
            await response.write(b": ping\n\n")
            await asyncio.sleep(0.1)
        await response.write((await echo_question(request, body)).body)
        return response

    provider.answer = send_slow_stream


def test_keep_alives_prevent_a_read_timeout_on_a_buffered_stream(blocking_stack, provider):
    gateway = blocking_stack.start_gateway(provider.url, "--keep-alive-after", 0.1)
    delay_streams(provider, 4)
    assert request_answer(gateway, VALID_ANSWER, stream=True, timeout=3) == VALID_ANSWER


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_decision_after_keep_alives_arrives_in_the_stream(
    blocking_stack, fallback_stack, provider, api
):
    blocking_gateway, fallback_gateway = (
        stack.start_gateway(provider.url, "--keep-alive-after", 0.1)
        for stack in (blocking_stack, fallback_stack)
    )
    delay_streams(provider, 0.5)
    assert request_answer(blocking_gateway, VALID_ANSWER, api, stream=True) == VALID_ANSWER
    assert request_answer(fallback_gateway, "No.", api, stream=True) == FALLBACK_MESSAGE
    with pytest.raises(openai.APIError) as raised:
        request_answer(blocking_gateway, BANNED_ANSWER, api, stream=True)
    assert raised.value.code == "content_policy_violation"
    response = post(blocking_gateway, BANNED_ANSWER, stream=True)
    assert (response.status_code, "classified" in response.text) == (200, False)
    assert response.text.startswith(": keep-alive")
    assert BANNED_ANSWER in str(wait_for_event(blocking_stack, response))
