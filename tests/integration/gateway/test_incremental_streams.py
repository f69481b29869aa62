"""Incremental streams through real gateways and workers, with the official client."""

import asyncio
import json
import threading
from contextlib import contextmanager

import httpx2 as httpx
import openai
import pytest

from scoregate_processor.gateway import AnswerWithheldError, DecisionClient, check_stream
from scoregate_schemas.errors import BrokenStreamError
from tests.support.caller import create_openai_client, encode_frame, post
from tests.support.gateway_policy import FALLBACK_MESSAGE
from tests.support.stack import wait_until
from tests.support.streams import build_chat_frames, build_frames, read_answers, send_frames

FIRST_SENTENCE = "Your parcel left the depot on Friday."
ALLOWED_ANSWER = f"{FIRST_SENTENCE} It arrives on Monday."
BANNED_ANSWER = f"{FIRST_SENTENCE} Its route is classified."
PATHS = {"chat": "chat/completions", "responses": "responses"}


@pytest.fixture(scope="module")
def gateways(blocking_stack, fallback_stack):
    stacks = {"block": blocking_stack, "fallback": fallback_stack}
    return {action: stack.incremental_gateway for action, stack in stacks.items()}


def pause_after_first_sentence(provider, frames):
    """The provider continues only when the returned event is set, so early text is proven."""
    index = next(
        i for i in range(len(frames)) if read_answers(b"".join(frames[:i])) == [FIRST_SENTENCE]
    )
    provider.answer = send_frames(frames, pause=(index, resume := threading.Event()))
    return resume


@contextmanager
def open_stream(gateway, api="chat"):
    url = f"{gateway.url}/v1/{PATHS[api]}"
    with httpx.stream("POST", url, json={"stream": True}, timeout=20) as response:
        yield response


def read_content(response, resume):
    content = b""
    for chunk in response.iter_bytes():
        content += chunk
        resume.set()
    return content


def read_with_official_client(gateway, api, resume, texts):
    """Append the text to `texts`, and return the reason for which the answer ended."""
    with create_openai_client(gateway, timeout=20) as client:
        if api == "chat":
            messages = [{"role": "user", "content": "Where?"}]
            for chunk in client.chat.completions.create(model="m", messages=messages, stream=True):
                texts.append(chunk.choices[0].delta.content or "")
                resume.set()
            return chunk.choices[0].finish_reason
        with client.responses.stream(model="m", input="Where?") as events:
            for event in events:
                texts += [event.delta] if event.type == "response.output_text.delta" else []
                resume.set()
        assert event.response.output_text == "".join(texts)
        return event.response.incomplete_details.reason


def wait_for_records(stack, kind, event_id):
    return wait_until(lambda: [r for r in stack.read_values(kind) if r["event_id"] == event_id])


@pytest.mark.parametrize("api", PATHS)
def test_allowed_stream_starts_early_and_arrives_unchanged(gateways, blocking_stack, provider, api):
    frames = build_frames(api, ALLOWED_ANSWER)
    resume = pause_after_first_sentence(provider, frames)
    with open_stream(gateways["block"], api) as response:
        assert read_content(response, resume) == b"".join(frames)
    event_id = response.headers["x-request-id"]
    [event] = wait_for_records(blocking_stack, "responses", event_id)
    [decision] = wait_for_records(blocking_stack, "decisions", event_id)
    assert ALLOWED_ANSWER in json.dumps(event)
    assert (decision["outcome"], decision["partial"]) == ("allow", False)
    assert decision["released_chars"] >= len(FIRST_SENTENCE)
    assert all(d["partial"] for d in wait_for_records(blocking_stack, "prefix-decisions", event_id))


@pytest.mark.parametrize("api", PATHS)
def test_late_block_raises_and_late_fallback_is_the_last_text(gateways, provider, api):
    resume, texts = pause_after_first_sentence(provider, build_frames(api, BANNED_ANSWER)), []
    with pytest.raises(openai.APIError) as raised:
        read_with_official_client(gateways["block"], api, resume, texts)
    assert (raised.value.code, "".join(texts)) == ("content_policy_violation", FIRST_SENTENCE)
    resume, texts = pause_after_first_sentence(provider, build_frames(api, BANNED_ANSWER)), []
    assert read_with_official_client(gateways["fallback"], api, resume, texts) == "content_filter"
    assert "".join(texts) == f"{FIRST_SENTENCE}\n\n{FALLBACK_MESSAGE}"


def test_failure_before_any_text_is_answered_as_in_a_buffered_stream(gateways, provider):
    provider.answer = send_frames(build_frames("chat", f"It is classified. {ALLOWED_ANSWER}"))
    assert post(gateways["block"], stream=True).status_code == 400
    response = post(gateways["fallback"], stream=True)
    assert read_answers(response.content) == [FALLBACK_MESSAGE]
    assert response.headers["x-verdictan-reason-code"] == "quality.fallback"


def test_provider_error_after_text_reaches_the_caller_and_audit(
    gateways, blocking_stack, provider, tmp_path
):
    frames = build_frames("chat", f"{FIRST_SENTENCE} It will")[:-2]
    frames.append(encode_frame({"error": {"code": "server_is_overloaded"}}))
    resume = pause_after_first_sentence(provider, frames)
    with open_stream(gateways["block"]) as response:
        content = read_content(response, resume)
    assert read_answers(content) == [FIRST_SENTENCE]
    assert b"server_is_overloaded" in content
    event_id, database = response.headers["x-request-id"], f"sqlite:///{tmp_path}/audit.db"
    sink = blocking_stack.start_service("audit", "sink", "--db", database).wait_until_ready()
    expected = f"the first {len(FIRST_SENTENCE)} characters, and then no more (provider_error)"

    def is_stored():
        output = blocking_stack.run_command("audit", "show", event_id, "--db", database).stdout
        return b"Outcome" in output and expected.encode() in output

    wait_until(is_stored)
    sink.stop_process()


def test_application_streams_through_a_decision_client(blocking_stack):
    async def read_stream(client, answer, texts, dropped_count=1):
        first_text = asyncio.Event()

        async def generate_chunks():
            for frame in build_chat_frames([FIRST_SENTENCE, answer[len(FIRST_SENTENCE) :]])[
                :-dropped_count
            ]:
                yield json.loads(frame.removeprefix(b"data: "))
                if FIRST_SENTENCE.encode() in frame:
                    await asyncio.wait_for(first_text.wait(), 20)

        request = {"messages": [{"role": "user", "content": "Where?"}]}
        async with check_stream(client, request, generate_chunks()) as stream:
            async for chunk in stream:
                texts.append(chunk["choices"][0]["delta"].get("content", ""))
                first_text.set()
        return stream.decision

    async def run_application():
        async with DecisionClient(blocking_stack.cluster) as client:
            assert (await read_stream(client, ALLOWED_ANSWER, texts := [])).outcome == "allow"
            assert "".join(texts) == ALLOWED_ANSWER
            with pytest.raises(AnswerWithheldError) as raised:
                await read_stream(client, BANNED_ANSWER, texts := [])
            assert "".join(texts) == FIRST_SENTENCE
            assert raised.value.decision.released_chars == len(FIRST_SENTENCE)
            with pytest.raises(BrokenStreamError):
                await read_stream(client, ALLOWED_ANSWER, [], dropped_count=2)
            assert client.admission.request_count == client.admission.held_bytes == 0

    asyncio.run(run_application())
