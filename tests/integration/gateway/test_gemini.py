"""Gemini's official client, with only its base URL changed, through the real stack."""

import asyncio
import json
import threading

import httpx2 as httpx
import pytest
from aiohttp import web
from google.genai import errors, types

from scoregate_processor.gateway import DecisionClient, check_stream
from scoregate_processor.gateway.response_reader import MAX_PIECE_COUNT
from tests.schemas.providers.samples import build_call_part
from tests.support.caller import open_connection, wait_for_event
from tests.support.events import VALID_ANSWER
from tests.support.gateway_policy import BANNED_ANSWER, FALLBACK_MESSAGE, RETRIED_ANSWER
from tests.support.gemini_streams import (
    API_KEY,
    build_gemini_chunk,
    build_gemini_events,
    create_gemini_client,
    encode_gemini_array,
    encode_gemini_frames,
    join_gemini_text,
)
from tests.support.provider import EVENT_STREAM, start_event_stream
from tests.support.remedies import CARD, MASKED_CARD
from tests.support.streams import send_frames, split_tokens

FIRST_SENTENCE = "Your parcel left the depot on Friday."
REQUEST = {"contents": [{"parts": [{"text": "Where?"}]}]}
CONTINUED = {"finishReason": "CONTINUATION", "continuationToken": "dG9rZW4="}
SDK_MODES = ("reply", "buffer", "incremental")
MODES = (*SDK_MODES, "buffered_array", "incremental_array")


@pytest.fixture(scope="module")
def observing_gateway(blocking_stack, shared_provider):
    return blocking_stack.start_gateway(shared_provider.url, "--observe")


def set_answers(provider, *answers):
    """Each request gets the next answer: a text, or a text and its candidate's last fields."""
    remaining_answers = iter(answers)

    async def send_answer(request, _):
        if isinstance(answer := next(remaining_answers), web.Response):
            return answer
        text, fields = (answer, {"finishReason": "STOP"}) if isinstance(answer, str) else answer
        if "stream" not in request.path:
            return web.json_response(build_gemini_chunk(text, **fields))
        events = build_gemini_events(split_tokens(text), **fields)
        if "alt" in request.query:
            frames = encode_gemini_frames(events)
            return web.Response(body=b"".join(frames), content_type=EVENT_STREAM)
        return web.json_response(body=b"".join(encode_gemini_array(events)))

    provider.answer = send_answer


def post_request(gateway, method="generateContent", **fields):
    return httpx.post(f"{gateway.url}/v1beta/models/m:{method}", json=REQUEST | fields, timeout=20)


def read_stream(gateway, chunks, resume=None):
    with create_gemini_client(gateway) as client:
        for chunk in client.models.generate_content_stream(model="m", contents="Where?"):
            chunks.append(chunk)
            if resume:
                resume.set()
    return chunks


def request_chunks(stack, mode):
    """The SDK never asks for a JSON array, so that mode has only its types and errors."""
    gateway = stack.incremental_gateway if "incremental" in mode else stack.gateway_service
    if mode == "reply":
        with create_gemini_client(gateway) as client:
            return [client.models.generate_content(model="m", contents="Where?")]
    if mode in SDK_MODES:
        return read_stream(gateway, [])
    response = post_request(gateway, "streamGenerateContent")
    assert response.headers["Content-Type"].startswith("application/json")
    events = response.json() if response.status_code == 200 else [response.json()]
    if error := events[-1].get("error"):
        errors.APIError.raise_error(error["code"], events[-1], None)
    events[-1].pop("verdictan", None)
    return list(map(types.GenerateContentResponse.model_validate, events))


def join_text(chunks):
    return "".join(chunk.text or "" for chunk in chunks)


def pause_after_first_sentence(provider, rest, encode_events=encode_gemini_frames):
    tokens = split_tokens(FIRST_SENTENCE + rest)
    frames = encode_events(build_gemini_events(tokens))
    pause = (len(split_tokens(FIRST_SENTENCE)) + 1, resume := threading.Event())
    content_type = EVENT_STREAM if encode_events is encode_gemini_frames else "application/json"
    provider.answer = send_frames(frames, pause=pause, content_type=content_type)
    return resume, b"".join(frames)


@pytest.mark.parametrize("mode", MODES)
def test_allowed_answer_is_unchanged(blocking_stack, provider, mode):
    set_answers(provider, VALID_ANSWER)
    chunks = request_chunks(blocking_stack, mode)
    assert (join_text(chunks), chunks[-1].candidates[0].finish_reason) == (VALID_ANSWER, "STOP")
    assert provider.requests[0].http.path.startswith("/v1/models/m:")
    assert provider.requests[0].body.keys() <= {"contents", "generationConfig"}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "answers", [[BANNED_ANSWER], [("This is long enough, but class", CONTINUED), "ified."]]
)
def test_banned_word_raises_even_across_two_pieces(blocking_stack, provider, mode, answers):
    set_answers(provider, *answers)
    with pytest.raises(errors.ClientError) as raised:
        request_chunks(blocking_stack, mode)
    assert (raised.value.code, raised.value.status) == (400, "INVALID_ARGUMENT")
    assert raised.value.details["error"]["details"][0]["reason"] == "content_policy_violation"


@pytest.mark.parametrize("mode", MODES)
def test_fallback_replaces_every_piece(fallback_stack, provider, mode):
    set_answers(provider, (BANNED_ANSWER, CONTINUED), " The end")
    [chunk] = request_chunks(fallback_stack, mode)
    assert (chunk.text, chunk.candidates[0].finish_reason) == (FALLBACK_MESSAGE, "STOP")
    assert (chunk.response_id, len(provider.requests)) == ("r1", 2)


@pytest.mark.parametrize("mode", MODES)
def test_short_pieces_pass_as_one_answer(blocking_stack, provider, mode):
    set_answers(provider, ("Your parcel left", CONTINUED), " on Friday.")
    chunks = request_chunks(blocking_stack, mode)
    assert join_text(chunks) == "Your parcel left on Friday."
    assert chunks[-1].usage_metadata.prompt_token_count == 18
    assert not any(chunk.candidates[0].continuation_token for chunk in chunks)
    assert [r.body.get("continuationToken") for r in provider.requests] == [None, "dG9rZW4="]


@pytest.mark.parametrize("mode", MODES)
def test_value_across_two_pieces_is_masked(blocking_stack, provider, mode):
    set_answers(provider, (f"Your card is {CARD[:7]}", CONTINUED), f"{CARD[7:]}, thanks.")
    assert join_text(request_chunks(blocking_stack, mode)) == f"Your card is {MASKED_CARD}, thanks."


@pytest.mark.parametrize("mode", MODES)
def test_retry_starts_a_new_answer(blocking_stack, provider, mode):
    set_answers(provider, (RETRIED_ANSWER[:14], CONTINUED), RETRIED_ANSWER[14:], VALID_ANSWER)
    assert join_text(request_chunks(blocking_stack, mode)) == VALID_ANSWER
    assert provider.requests[2].body == provider.requests[0].body


@pytest.mark.parametrize("mode", ["reply", "buffer"])
def test_failed_piece_withholds_the_earlier_ones(blocking_stack, provider, mode):
    error = {"error": {"code": 429, "message": VALID_ANSWER, "status": "RESOURCE_EXHAUSTED"}}
    set_answers(provider, (VALID_ANSWER, CONTINUED), web.json_response(error, status=429))
    with pytest.raises(errors.ClientError, match="429 RESOURCE_EXHAUSTED") as raised:
        request_chunks(blocking_stack, mode)
    assert VALID_ANSWER not in str(raised.value)


def test_endless_continuation_is_stopped(blocking_stack, provider):
    set_answers(provider, *(("More. ", {"continuationToken": f"t{n}"}) for n in range(99)))
    assert post_request(blocking_stack.gateway_service).status_code == 502
    assert len(provider.requests) == MAX_PIECE_COUNT


def test_broken_stream_resumes_from_its_checkpoint(blocking_stack, provider):
    async def break_stream(request, _):
        set_answers(provider, " on Friday.")
        response = await start_event_stream(request)
        [frame] = encode_gemini_frames(
            [build_gemini_chunk("Your parcel left", continuationToken="dA==")]
        )
        await response.write(frame + frame[:50])
        await asyncio.sleep(0.1)
        request.transport.close()
        return response

    provider.answer = break_stream
    assert join_text(request_chunks(blocking_stack, "buffer")) == "Your parcel left on Friday."


def test_token_from_the_caller_is_refused(blocking_stack, provider):
    gateway = blocking_stack.gateway_service
    with create_gemini_client(gateway) as client, pytest.raises(errors.ClientError, match="400"):
        client.models.generate_content(model="m", contents="?", config={"continuation_token": b"t"})
    assert post_request(gateway, "generateContent?continuationToken=dA").status_code == 400
    assert provider.requests == []


def test_late_candidate_is_not_cut_off(blocking_stack, provider):
    frames = encode_gemini_frames(build_gemini_events([VALID_ANSWER], [BANNED_ANSWER]))
    provider.answer = send_frames(frames, interval_seconds=0.6)
    method, config = "streamGenerateContent?alt=sse", {"candidateCount": 2}
    response = post_request(blocking_stack.gateway_service, method, generationConfig=config)
    assert response.status_code == 400


def test_automatic_function_calling_works(blocking_stack, provider):
    def track(parcel: str) -> str:
        return f"{parcel} is in Leeds"

    call = build_call_part("track", parcel="A7") | {"thoughtSignature": "c2ln"}
    set_answers(provider, (call, {"finishReason": "STOP"}), VALID_ANSWER)
    with create_gemini_client(blocking_stack.gateway_service) as client:
        response = client.chats.create(model="m", config={"tools": [track]}).send_message("Where?")
    assert response.text == VALID_ANSWER
    assert provider.requests[1].body["contents"][1]["parts"] == [call]


def test_extension_goes_to_the_event_and_not_to_the_provider(blocking_stack, provider):
    set_answers(provider, VALID_ANSWER)
    config = {"http_options": {"extra_body": {"verdictan": {"context_documents": ["Leeds"]}}}}
    with create_gemini_client(blocking_stack.gateway_service) as client:
        response = client.models.generate_content(model="m", contents="Where?", config=config)
    event = wait_for_event(blocking_stack, response.sdk_http_response)
    assert event["request"]["verdictan"]["context_documents"] == ["Leeds"]
    assert "verdictan" not in provider.requests[0].body


def test_fallback_for_json_output_leaves_parsed_empty(fallback_stack, provider):
    set_answers(provider, json.dumps({"summary": BANNED_ANSWER}))
    config = {"response_mime_type": "application/json", "response_json_schema": {"type": "object"}}
    with create_gemini_client(fallback_stack.gateway_service) as client:
        response = client.models.generate_content(model="m", contents="Where?", config=config)
    assert (response.text, response.parsed) == (FALLBACK_MESSAGE, None)


def test_block_after_released_text_raises(blocking_stack, provider):
    resume, _ = pause_after_first_sentence(provider, " Its route is classified.")
    with pytest.raises(errors.ClientError, match="content_policy_violation"):
        read_stream(blocking_stack.incremental_gateway, chunks := [], resume)
    assert join_text(chunks) == FIRST_SENTENCE


def test_fallback_after_released_text_ends_as_filtered(fallback_stack, provider):
    resume, _ = pause_after_first_sentence(provider, " Its route is classified.")
    chunks = read_stream(fallback_stack.incremental_gateway, [], resume)
    assert join_text(chunks) == f"{FIRST_SENTENCE}\n\n{FALLBACK_MESSAGE}"
    assert chunks[-1].candidates[0].finish_reason == "SAFETY"


@pytest.mark.parametrize(
    ("rest", "expected_rest"),
    [
        (" It is here.", " It is here."),
        (f" Use {CARD}.", f" Use {MASKED_CARD}."),
        (" It is classified.", ""),
    ],
)
def test_json_array_is_released_in_parts(blocking_stack, provider, rest, expected_rest):
    resume, provider_content = pause_after_first_sentence(provider, rest, encode_gemini_array)
    url, content = (
        f"{blocking_stack.incremental_gateway.url}/v1/models/m:streamGenerateContent",
        b"",
    )
    with httpx.stream("POST", url, json=REQUEST, timeout=20) as response:
        for chunk in response.iter_bytes():
            content += chunk
            resume.set()
    events = json.loads(content)
    assert join_gemini_text(events) == FIRST_SENTENCE + expected_rest
    assert ("error" in events[-1], content == provider_content) == (
        not expected_rest,
        rest == expected_rest,
    )


def test_keep_alives_break_neither_the_sdk_nor_an_array(blocking_stack, provider):
    gateway = blocking_stack.start_gateway(provider.url, "--keep-alive-after", "0.1")
    events = build_gemini_events([VALID_ANSWER[:9], VALID_ANSWER[9:]])
    provider.answer = send_frames(encode_gemini_frames(events), 0.2)
    assert join_text(read_stream(gateway, [])) == VALID_ANSWER
    provider.answer = send_frames(encode_gemini_array(events), 0.2, content_type="application/json")
    response = post_request(gateway, "streamGenerateContent")
    assert (response.content[:2], response.json()) == (b"\n\n", events)
    gateway.stop_process()


@pytest.mark.parametrize("query", ["?alt=sse", ""])
def test_observed_pieces_are_relayed_and_published_as_one(
    blocking_stack, observing_gateway, provider, query
):
    set_answers(provider, (BANNED_ANSWER[:12], CONTINUED), BANNED_ANSWER[12:])
    response = post_request(observing_gateway, f"streamGenerateContent{query}")
    frames = response.text.split("data: ")[1:]
    assert join_gemini_text(map(json.loads, frames) if query else response.json()) == BANNED_ANSWER
    event = wait_for_event(blocking_stack, response)
    assert join_gemini_text([event["response"]]) == BANNED_ANSWER
    assert (event["api"], event["request"]["model"]) == ("gemini", "m")


def test_token_counting_passes_through_and_batches_are_refused(blocking_stack, provider):
    provider.set_response({"totalTokens": 3})
    with create_gemini_client(blocking_stack.gateway_service) as client:
        assert client.models.count_tokens(model="m", contents="Where?").total_tokens == 3
        with pytest.raises(errors.ClientError, match=r"404 NOT_FOUND.*unchecked"):
            client.batches.create(model="m", src=[REQUEST])
    assert len(provider.requests) == 1


def test_keys_reach_only_the_provider(blocking_stack, provider):
    gateway = blocking_stack.gateway_service
    set_answers(provider, VALID_ANSWER, BANNED_ANSWER, web.Response(status=302))
    request_chunks(blocking_stack, "reply")
    responses = [
        post_request(gateway, f"{method}?key={API_KEY}")
        for method in ("generateContent", "generateContent", "unknown")
    ]
    with open_connection(gateway) as connection:  # the HTTP parser rejects this request line
        connection.sendall(
            f"POST /v1/models/m:generateContent?key={API_KEY} x HTTP/1.1\r\n\r\n".encode()
        )
        parser_error = connection.recv(10_000).decode()
    assert [response.status_code for response in responses] == [400, 502, 404]
    assert provider.requests[0].http.headers["x-goog-api-key"] == API_KEY
    assert provider.requests[1].http.query["key"] == API_KEY
    wait_for_event(blocking_stack, responses[0])
    records = [blocking_stack.read_values(topic) for topic in ("responses", "decisions")]
    outputs = [json.dumps(records), gateway.log, parser_error, *(r.text for r in responses)]
    assert [API_KEY in output for output in outputs] == [False] * len(outputs)


def test_decision_client_recognises_the_api(blocking_stack):
    async def generate_chunks():
        for event in build_gemini_events(split_tokens(VALID_ANSWER)):
            yield types.GenerateContentResponse.model_validate(event).to_json_dict()

    async def check_answers():
        async with DecisionClient(blocking_stack.cluster) as client:
            decision = await client.decide(REQUEST, build_gemini_chunk(BANNED_ANSWER))
            async with check_stream(client, REQUEST, generate_chunks()) as stream:
                return decision, [chunk async for chunk in stream]

    decision, chunks = asyncio.run(check_answers())
    assert (decision.outcome, decision.details["output_chars"]) == ("block", len(BANNED_ANSWER))
    assert join_gemini_text(chunks) == VALID_ANSWER
