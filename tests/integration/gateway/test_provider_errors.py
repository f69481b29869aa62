"""Failures of the provider."""

import gzip
import uuid

import httpx2 as httpx
import openai
import pytest
from aiohttp import web

from scoregate_schemas.providers.stream_assembler import DONE_FRAME
from tests.support.caller import (
    encode_chat_chunk,
    encode_frame,
    post,
    request_answer,
)
from tests.support.events import VALID_ANSWER, build_chat_response
from tests.support.gateway_policy import BANNED_ANSWER
from tests.support.provider import EVENT_STREAM


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (b"[]", {}),
        (BANNED_ANSWER.encode(), {}),
        (b"", {"status": 307, "headers": {"Location": "/elsewhere"}}),
        (gzip.compress(b" " * 9 * 2**20), {"headers": {"Content-Encoding": "gzip"}}),
        (b"not gzip", {"headers": {"Content-Encoding": "gzip"}}),
        (encode_chat_chunk(BANNED_ANSWER), {"content_type": EVENT_STREAM}),
        (
            encode_chat_chunk(BANNED_ANSWER) + b'data: {"error": "x"}\n\ndata: [DONE]\n\n',
            {"content_type": EVENT_STREAM},
        ),
    ],
    ids=["array", "prose", "redirect", "bomb", "bad gzip", "cut stream", "failed stream"],
)
def test_unusable_response_is_a_502_without_its_text(blocking_stack, provider, body, options):
    provider.set_response(body, **options)
    response = post(blocking_stack.gateway_service)
    assert response.status_code == 502
    assert "classified" not in response.text


def test_provider_errors_and_the_model_list_pass_through(blocking_stack, provider):
    provider.set_response({"error": "slow down"}, status=429, headers={"Retry-After": "7"})
    response = post(blocking_stack.gateway_service)
    assert (response.status_code, response.headers["Retry-After"]) == (429, "7")
    provider.set_response({"data": []})
    assert httpx.get(f"{blocking_stack.gateway_service.url}/v1/models?page=2").json() == {
        "data": []
    }
    assert provider.requests[-1].http.path_qs == "/v1/models?page=2"


def test_provider_disconnect_is_named_in_the_error(blocking_stack, provider):
    async def close_connection(request, _):
        request.transport.close()
        return web.Response()

    provider.answer = close_connection
    assert (
        "closed the connection" in post(blocking_stack.gateway_service).json()["error"]["message"]
    )


RATE_LIMIT = {"code": 429, "message": "Slow down."}
CONTEXT_ERROR = {"code": "context_length_exceeded", "message": "Too long."}
FAILED_RESPONSE = {"object": "response", "status": "failed", "output": [], "error": CONTEXT_ERROR}
FAILED_CHOICE = {
    "finish_reason": "error",
    "message": {"role": "assistant", "content": VALID_ANSWER},
}


@pytest.mark.parametrize(
    ("api", "body", "status", "code"),
    [
        ("chat", {"choices": [FAILED_CHOICE]}, 502, "provider_error"),
        (
            "chat",
            encode_chat_chunk(VALID_ANSWER, finish_reason="error") + DONE_FRAME,
            502,
            "provider_error",
        ),
        ("chat", {"error": RATE_LIMIT}, 429, "429"),
        ("chat", encode_chat_chunk(VALID_ANSWER) + encode_frame({"error": RATE_LIMIT}), 429, "429"),
        ("chat", encode_frame({"error": CONTEXT_ERROR}), 400, "context_length_exceeded"),
        ("responses", FAILED_RESPONSE, 400, "context_length_exceeded"),
        ("responses", encode_frame({"type": "error"} | CONTEXT_ERROR), 400, CONTEXT_ERROR["code"]),
        (
            "responses",
            encode_frame({"type": "response.failed", "response": FAILED_RESPONSE}),
            400,
            "context_length_exceeded",
        ),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, bytes | dict) else None,
)
def test_error_inside_a_200_is_a_provider_error_with_no_event(
    blocking_stack, provider, api, body, status, code
):
    is_stream = isinstance(body, bytes)
    provider.set_response(body, **{"content_type": EVENT_STREAM} if is_stream else {})
    question = uuid.uuid4().hex
    with pytest.raises(openai.APIStatusError) as raised:
        request_answer(blocking_stack.gateway_service, question, api, is_stream)
    assert (raised.value.status_code, str(raised.value.code)) == (status, code)
    assert VALID_ANSWER not in raised.value.response.text
    assert not any(question.encode() in r.value() for r in blocking_stack.read_records("responses"))


QUOTING_RATE_LIMIT = {"code": 429, "message": f"Stopped after: {BANNED_ANSWER}"}
QUOTING_PARSE_ERROR = {"message": f"error parsing tool call: raw={BANNED_ANSWER}"}
FAILED_OUTPUT = [{"type": "message", "content": [{"type": "output_text", "text": BANNED_ANSWER}]}]
QUOTING_RESPONSE = FAILED_RESPONSE | {"output": FAILED_OUTPUT, "error": QUOTING_RATE_LIMIT}


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("chat/completions", {"error": QUOTING_PARSE_ERROR}, 502),
        ("chat/completions", {"error": {"code": BANNED_ANSWER, "type": BANNED_ANSWER}}, 502),
        ("chat/completions", encode_frame({"error": QUOTING_PARSE_ERROR | {"code": 400}}), 400),
        ("chat/completions", {"choices": [FAILED_CHOICE], "error": QUOTING_RATE_LIMIT}, 429),
        (
            "chat/completions",
            encode_chat_chunk(VALID_ANSWER) + encode_frame({"error": QUOTING_RATE_LIMIT}),
            429,
        ),
        ("chat/completions", encode_chat_chunk(VALID_ANSWER, error=QUOTING_RATE_LIMIT), 429),
        ("responses", QUOTING_RESPONSE, 429),
        ("responses", encode_frame({"type": "response.failed", "response": QUOTING_RESPONSE}), 429),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, bytes | dict) else None,
)
def test_provider_error_cannot_quote_the_answer(blocking_stack, provider, path, body, status):
    is_stream = isinstance(body, bytes)
    provider.set_response(body, **{"content_type": EVENT_STREAM} if is_stream else {})
    response = post(blocking_stack.gateway_service, path=path, stream=is_stream)
    assert response.status_code == status
    assert "classified" not in response.text


@pytest.mark.parametrize("error", [RATE_LIMIT, CONTEXT_ERROR])
def test_provider_error_before_any_output_keeps_its_message(blocking_stack, provider, error):
    provider.set_response(
        encode_chat_chunk("") + encode_frame({"error": error}), content_type=EVENT_STREAM
    )
    response = post(blocking_stack.gateway_service, stream=True)
    assert response.json()["error"]["message"] == error["message"]


@pytest.mark.parametrize(
    ("body", "options", "status"),
    [
        (build_chat_response("No."), {}, 400),
        (encode_chat_chunk("No.") + DONE_FRAME, {"content_type": EVENT_STREAM}, 400),
        (encode_chat_chunk(VALID_ANSWER), {"content_type": EVENT_STREAM}, 502),
    ],
    ids=["blocked", "blocked stream", "incomplete stream"],
)
def test_error_after_a_paid_call_keeps_the_provider_headers(
    blocking_stack, provider, body, options, status
):
    headers = {"x-request-id": "req_1", "x-ratelimit-remaining-tokens": "9"}
    provider.set_response(body, headers=headers, **options)
    response = post(blocking_stack.gateway_service)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/json")
    assert response.headers["x-provider-request-id" if status == 400 else "x-request-id"] == "req_1"
    assert response.headers["x-ratelimit-remaining-tokens"] == "9"
