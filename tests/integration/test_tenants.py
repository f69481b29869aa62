"""One worker and one gateway serve four tenants with four remedies, beside a shadow."""

import asyncio
import json
import subprocess
import threading
import uuid

import httpx2 as httpx
import openai
import pytest
from aiohttp import web

from scoregate_processor.gateway import DecisionClient, apply_masks, check_stream
from scoregate_schemas.providers.frames import decode_frames
from tests.support.caller import post, request_answer
from tests.support.events import VALID_ANSWER, build_chat_response, write_policy
from tests.support.provider import Provider
from tests.support.remedies import CARD, MASK_RULES, MASKED_CARD, RETRY_RULE, send_answers
from tests.support.stack import SCOREGATE, Stack, wait_until
from tests.support.streams import build_frames, read_answers, send_frames

CARD_ANSWER, MASKED_ANSWER = (f"Card {card} is on file." for card in (CARD, MASKED_CARD))
DRAFT = "This is a draft."
TIMEOUT_SECONDS = 4
SEAM_RULE = {"type": "not-contains", "value": "Dr. Mallory", "on_fail": "mask"}
APIS = pytest.mark.parametrize("api", ["chat", "responses"])
STREAM_MODES = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def fleet(brokers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tenants")
    (policies := directory / "policies").mkdir()
    action = {"fallback_message": "Please call us.", "max_retries": 2}
    for remedy in ("block", "fallback", "retry", "mask"):
        assertions = [{"type": "not-contains-pii", "on_fail": remedy}, RETRY_RULE, SEAM_RULE]
        write_policy(
            policies / f"{remedy}.yaml", remedy, assertions=assertions, failure_action=action
        )
    candidate = write_policy(directory / "candidate.yaml", "block", "2", **MASK_RULES)
    with Stack(brokers, uuid.uuid4().hex, directory) as stack, Provider() as provider:
        stack.provider, stack.database = provider, f"sqlite:///{directory}/audit.db"
        stack.start_worker(policies, "--default-policy", "block")
        stack.start_service("audit", "sink", "--db", stack.database)
        stack.start_worker(candidate, "--shadow", "trial")
        options = ("--policy-header", "X-Policy", "--stream-mode", "incremental")
        stack.gateway = stack.start_gateway(provider.url, *options, "--timeout", TIMEOUT_SECONDS)
        yield stack


@pytest.fixture
def provider(fleet):
    fleet.provider.reset_state()
    return fleet.provider


def ask_as_tenant(fleet, policy, question, api="chat", stream=False):
    return request_answer(
        fleet.gateway, question, api, stream, default_headers={"X-Policy": policy}
    )


def find_records(fleet, kind, event_id):
    return wait_until(lambda: [r for r in fleet.read_values(kind) if r["event_id"] == event_id])


@APIS
@STREAM_MODES
def test_each_tenant_gets_its_own_remedy(fleet, provider, api, stream):
    with pytest.raises(openai.BadRequestError, match="not-contains-pii"):
        ask_as_tenant(fleet, "block", CARD_ANSWER, api, stream)
    assert ask_as_tenant(fleet, "fallback", CARD_ANSWER, api, stream) == "Please call us."
    assert ask_as_tenant(fleet, "mask", CARD_ANSWER, api, stream) == MASKED_ANSWER
    assert len(provider.requests) == 3
    provider.answer = send_answers(CARD_ANSWER, VALID_ANSWER)
    assert ask_as_tenant(fleet, "retry", "Where?", api, stream) == VALID_ANSWER
    assert not any("X-Policy" in request.http.headers for request in provider.requests)


def test_shadow_scores_live_traffic_and_decides_nothing(fleet, provider):
    response = post(fleet.gateway, CARD_ANSWER, {"X-Policy": "block"})
    [live] = find_records(fleet, "decisions", response.headers["x-request-id"])
    [shadow] = find_records(fleet, "replays", live["event_id"])
    assert (response.status_code, live["outcome"], live["policy"]["version"]) == (400, "block", "1")
    assert (shadow["action"], shadow["replay_id"]) == ("mask", "trial")


def test_only_the_header_chooses_the_policy(fleet, provider):
    unknown = post(fleet.gateway, headers={"X-Policy": "other"})
    assert unknown.status_code == 400
    assert unknown.headers["x-verdictan-reason-code"] == "quality.unknown_policy"
    fields = {"policy": "mask", "verdictan": {"policy": "mask", "metadata": {"policy": "mask"}}}
    assert post(fleet.gateway, CARD_ANSWER, **fields).status_code == 400
    repeated = post(fleet.gateway, headers=[("X-Policy", "mask"), ("X-Policy", "block")])
    assert (repeated.status_code, len(provider.requests)) == (400, 2)


def test_masked_value_is_only_in_the_event(fleet, provider):
    response = post(fleet.gateway, CARD_ANSWER, {"X-Policy": "mask"})
    assert response.headers["x-verdictan-reason-code"] == "quality.masked"
    [event] = find_records(fleet, "responses", response.headers["x-request-id"])
    assert CARD in json.dumps(event["response"])
    assert CARD not in json.dumps(fleet.read_values("decisions")) + response.text
    assert not any(CARD in service.log for service in fleet.services)


def test_attempts_are_linked_in_audit_and_end_at_max_retries(fleet, provider):
    response = post(fleet.gateway, DRAFT, {"Idempotency-Key": "k"})
    assert (response.status_code, response.json()["verdictan"]["decision"]["retries"]) == (400, 2)
    assert ["Idempotency-Key" in r.http.headers for r in provider.requests] == [True, False, False]
    [last] = find_records(fleet, "decisions", response.headers["x-request-id"])
    [first] = find_records(fleet, "decisions", last["retry_of"])
    assert (first["action"], last.get("action")) == ("retry", None)
    command = [*SCOREGATE, "audit", "show", first["event_id"], "--db", fleet.database]
    wait_until(
        lambda: last["event_id"] in subprocess.run(command, capture_output=True, text=True).stdout
    )


async def send_error(*_):
    return web.json_response({"error": {}}, status=429, headers={"x-should-retry": "true"})


async def send_broken_stream(request, body):
    return await send_frames(build_frames("chat", VALID_ANSWER)[:-2])(request, body)


async def send_nothing(*_):
    await asyncio.sleep(60)


@pytest.mark.parametrize("failure", [send_error, send_broken_stream, send_nothing])
def test_block_stands_if_the_retry_fails_or_outlasts_the_deadline(fleet, provider, failure):
    provider.answer = send_answers(DRAFT, failure)
    response = post(fleet.gateway, timeout=TIMEOUT_SECONDS * 5)
    assert (response.status_code, response.headers["x-verdictan-reason-code"]) == (400, "draft")
    assert (len(provider.requests), response.headers.get("x-should-retry")) == (2, None)


def read_stream_after_first_release(fleet, provider, first_sentence, rest):
    """The provider pauses after one token of `rest`, until the caller has received text."""
    frames, has_text = build_frames("chat", first_sentence + rest), threading.Event()
    pause_index = len(build_frames("chat", first_sentence)) - 1
    provider.answer = send_frames(frames, pause=(pause_index, has_text))
    body = {"model": "m", "messages": [{"role": "user", "content": "Where?"}], "stream": True}
    url, content = f"{fleet.gateway.url}/v1/chat/completions", b""
    with httpx.stream("POST", url, json=body, headers={"X-Policy": "mask"}) as response:
        for chunk in response.iter_bytes():
            content += chunk
            has_text.set()
    return content, response.headers["x-request-id"]


def test_rest_of_an_incremental_stream_is_masked(fleet, provider):
    content, _ = read_stream_after_first_release(fleet, provider, "One moment.", f" {CARD_ANSWER}")
    assert read_answers(content) == [f"One moment. {MASKED_ANSWER}"]
    assert content.endswith(b"data: [DONE]\n\n")


def test_released_text_is_never_retried(fleet, provider):
    content, _ = read_stream_after_first_release(fleet, provider, "One moment.", f" {DRAFT}")
    assert (read_answers(content), len(provider.requests)) == (["One moment."], 1)
    assert b"content_policy_violation" in content


def test_value_that_was_partly_released_ends_the_stream(fleet, provider):
    content, event_id = read_stream_after_first_release(fleet, provider, "Ask Dr.", " Mallory now.")
    assert (read_answers(content), b"quality.mask_failed" in content) == (["Ask Dr."], True)
    assert find_records(fleet, "receipts", event_id)[0]["cause"] == "mask_failed"


async def test_application_retries_and_masks_with_the_client(fleet):
    async def generate_chunks():
        for chunk in decode_frames(b"".join(build_frames("chat", CARD_ANSWER))):
            yield chunk

    response = build_chat_response(CARD_ANSWER)
    async with DecisionClient(fleet.cluster, expect_policy="block") as client:
        first = await client.decide({}, build_chat_response(DRAFT), policy="mask")
        second = await client.decide({}, response, policy="mask", retry_of=first)
        async with check_stream(client, {}, generate_chunks(), policy="mask") as stream:
            texts = [chunk["choices"][0]["delta"].get("content", "") async for chunk in stream]
    assert (first.action, second.retry_of) == ("retry", first.event_id)
    assert apply_masks(response, second) == build_chat_response(MASKED_ANSWER)
    assert "".join(texts) == MASKED_ANSWER
