"""Anthropic's official client, with only its base URL changed, through the real stack."""

import asyncio
import json
import threading

import anthropic
import pydantic
import pytest
from aiohttp import web

from scoregate_processor.gateway import DecisionClient, check_stream
from tests.support.anthropic_streams import (
    build_anthropic_events,
    build_anthropic_frames,
    build_anthropic_message,
    create_anthropic_client,
)
from tests.support.caller import post, wait_for_event
from tests.support.events import VALID_ANSWER
from tests.support.gateway_policy import BANNED_ANSWER, FALLBACK_MESSAGE, RETRIED_ANSWER
from tests.support.provider import EVENT_STREAM
from tests.support.remedies import CARD, MASKED_CARD
from tests.support.streams import read_answers, send_frames, split_tokens

FIRST_SENTENCE = "Your parcel left the depot on Friday."
REQUEST = {"model": "m", "max_tokens": 99, "messages": [{"role": "user", "content": "Where?"}]}
THINKING = {"type": "thinking", "thinking": "Look it up.", "signature": "c2ln"}
MODES = ("reply", "buffer", "incremental")


class Route(pydantic.BaseModel):
    summary: str


def set_messages(provider, *messages):
    """The provider sends the next of `messages` for each request."""
    remaining_messages = iter(messages)

    async def send_message(_, body):
        message = next(remaining_messages)
        if not body.get("stream"):
            return web.json_response(message)
        frames = build_anthropic_frames(message, split_tokens)
        return web.Response(body=b"".join(frames), content_type=EVENT_STREAM)

    provider.answer = send_message


def pause_after_text(provider, text, *blocks):
    """The provider streams `blocks`, and waits after `text` until the returned event is set."""
    frames = build_anthropic_frames(build_anthropic_message(*blocks), split_tokens)
    index = next(i for i in range(len(frames)) if read_answers(b"".join(frames[:i])) == [text])
    provider.answer = send_frames(frames, pause=(index, resume := threading.Event()))
    return resume


def read_stream(gateway, texts, resume=None, **options):
    with (
        create_anthropic_client(gateway) as client,
        client.messages.stream(**REQUEST, **options) as stream,
    ):
        for text in stream.text_stream:
            texts.append(text)
            if resume:
                resume.set()
        return stream.get_final_message()


def request_message(stack, mode, **options):
    if mode != "reply":
        gateway = stack.incremental_gateway if mode == "incremental" else stack.gateway_service
        return read_stream(gateway, [], **options)
    with create_anthropic_client(stack.gateway_service) as client:
        return client.messages.parse(**REQUEST, **options)


def join_text(message):
    return "".join(block.text for block in message.content if block.type == "text")


@pytest.mark.parametrize("mode", MODES)
def test_allowed_message_is_unchanged(blocking_stack, provider, mode):
    call = {"type": "tool_use", "id": "t1", "name": "track", "input": {"parcel": "A7"}}
    set_messages(provider, build_anthropic_message(THINKING, VALID_ANSWER, call))
    message = request_message(blocking_stack, mode)
    thinking, text, tool_use = message.content
    assert (thinking.signature, text.text, tool_use.input) == ("c2ln", VALID_ANSWER, call["input"])
    assert provider.requests[0].http.path == "/v1/messages"


@pytest.mark.parametrize("mode", MODES)
def test_blocked_message_raises_with_the_code(blocking_stack, provider, mode):
    set_messages(provider, build_anthropic_message(BANNED_ANSWER))
    with pytest.raises(anthropic.BadRequestError) as raised:
        request_message(blocking_stack, mode)
    assert raised.value.body["error"]["details"] == {"error_code": "content_policy_violation"}


@pytest.mark.parametrize("mode", MODES)
def test_fallback_replaces_the_message(fallback_stack, provider, mode):
    set_messages(provider, build_anthropic_message(BANNED_ANSWER))
    message = request_message(fallback_stack, mode)
    assert (join_text(message), message.stop_reason) == (FALLBACK_MESSAGE, "end_turn")
    assert (message.id, message.usage.output_tokens) == ("msg_1", 7)


@pytest.mark.parametrize("mode", MODES)
def test_fallback_for_json_output_is_a_refusal(fallback_stack, provider, mode):
    set_messages(provider, build_anthropic_message(json.dumps({"summary": BANNED_ANSWER})))
    message = request_message(fallback_stack, mode, output_format=Route)
    assert (message.content, message.stop_reason) == ([], "refusal")
    assert message.stop_details.explanation == FALLBACK_MESSAGE


@pytest.mark.parametrize("mode", MODES)
def test_value_across_two_blocks_is_masked(blocking_stack, provider, mode):
    blocks = f"{FIRST_SENTENCE} Card {CARD[:7]}", f"{CARD[7:]} paid."
    set_messages(provider, build_anthropic_message(THINKING, *blocks))
    expected_text = f"{FIRST_SENTENCE} Card {MASKED_CARD} paid."
    assert join_text(request_message(blocking_stack, mode)) == expected_text


@pytest.mark.parametrize("mode", MODES)
def test_retry_delivers_the_second_message(blocking_stack, provider, mode):
    set_messages(provider, *map(build_anthropic_message, (RETRIED_ANSWER, VALID_ANSWER)))
    assert join_text(request_message(blocking_stack, mode)) == VALID_ANSWER
    first_request, second_request = provider.requests
    assert first_request.body == second_request.body


def test_block_after_released_text_raises(blocking_stack, provider):
    resume = pause_after_text(provider, FIRST_SENTENCE, f"{FIRST_SENTENCE} {BANNED_ANSWER}")
    with pytest.raises(anthropic.APIStatusError, match="content_policy_violation"):
        read_stream(blocking_stack.incremental_gateway, texts := [], resume)
    assert "".join(texts) == FIRST_SENTENCE


@pytest.mark.parametrize(
    ("stack_name", "rest", "expected_rest"),
    [
        ("blocking_stack", f" Card {CARD} paid.", f" Card {MASKED_CARD} paid."),
        ("fallback_stack", f" {BANNED_ANSWER}", f"\n\n{FALLBACK_MESSAGE}"),
    ],
)
def test_mask_or_fallback_follows_released_text(request, provider, stack_name, rest, expected_rest):
    resume = pause_after_text(provider, FIRST_SENTENCE, THINKING, FIRST_SENTENCE + rest)
    message = read_stream(request.getfixturevalue(stack_name).incremental_gateway, [], resume)
    assert (join_text(message), message.stop_reason) == (FIRST_SENTENCE + expected_rest, "end_turn")


def test_fallback_after_released_json_is_a_refusal(fallback_stack, provider):
    released_text = f'{{"summary": "{FIRST_SENTENCE}'
    resume = pause_after_text(provider, released_text, f'{released_text} {BANNED_ANSWER}"}}')
    message = read_stream(fallback_stack.incremental_gateway, [], resume, output_format=Route)
    assert (join_text(message), message.stop_reason) == (released_text, "refusal")


def test_overloaded_provider_keeps_its_status(blocking_stack, provider):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    frame = b"event: error\ndata: %b\n\n" % json.dumps(error).encode()
    provider.set_response(frame, content_type=EVENT_STREAM)
    with pytest.raises(anthropic.OverloadedError, match="Overloaded"):
        request_message(blocking_stack, "buffer")


def test_token_counting_passes_through_and_batches_are_refused(blocking_stack, provider):
    provider.set_response({"input_tokens": 9})
    with create_anthropic_client(blocking_stack.gateway_service) as client:
        count = client.messages.count_tokens(model="m", messages=REQUEST["messages"])
        with pytest.raises(anthropic.APIStatusError, match="unchecked") as raised:
            client.messages.batches.create(requests=[])
    assert (count.input_tokens, raised.value.body["type"], len(provider.requests)) == (
        9,
        "error",
        1,
    )


def test_credentials_reach_only_the_provider(blocking_stack, provider):
    set_messages(provider, build_anthropic_message(VALID_ANSWER))
    headers = {"x-api-key": "s3cret-1", "authorization": "Bearer s3cret-2", "anthropic-beta": "b"}
    servers = [{"url": "https://example.com/s3cret-3", "authorization_token": "s3cret-4"}]
    response = post(
        blocking_stack.gateway_service, headers=headers, path="messages", mcp_servers=servers
    )
    event = wait_for_event(blocking_stack, response)
    [(http_request, body)] = provider.requests
    assert {name: http_request.headers[name] for name in headers} == headers
    assert (body["mcp_servers"], event["api"]) == (servers, "messages")
    records = [event, blocking_stack.read_values("decisions")]
    assert "s3cret" not in json.dumps([records, [s.log for s in blocking_stack.services]])


def test_decision_client_recognises_the_api(blocking_stack):
    async def generate_events():
        for event in events:
            yield event

    async def run_application():
        async with DecisionClient(blocking_stack.cluster) as client:
            decision = await client.decide(REQUEST, build_anthropic_message(BANNED_ANSWER))
            assert decision.outcome == "block"
            assert decision.details["output_chars"] == len(BANNED_ANSWER)
            async with check_stream(client, REQUEST, generate_events()) as stream:
                assert [event async for event in stream] == events

    events = build_anthropic_events(build_anthropic_message(VALID_ANSWER), split_tokens)
    asyncio.run(run_application())
