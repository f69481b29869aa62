"""Requests that the gateway refuses, and its size limits."""

import json
import uuid

import pytest

from tests.support.caller import (
    post,
)
from tests.support.events import VALID_ANSWER, build_chat_response


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"path": "completions"}, 404),
        ({"path": "responses/r1"}, 404),
        ({"path": "responses", "background": True}, 400),
        ({"verdictan": "legal"}, 400),
        ({"verdictan": {"context": ["Depot 9"]}}, 400),
        ({"verdictan": {"contextDocuments": ["Depot 9"]}}, 400),
        ({"verdictan": {"industy": "legal"}}, 400),
        ({"verdictan": {"metadata": {"a": "x" * 20_000}}}, 400),
        ({"tools": json.loads("[" * 220 + "]" * 220)}, 400),
        ({"text": "x" * 9 * 2**20}, 413),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_request_that_cannot_be_checked_never_reaches_the_provider(
    blocking_stack, provider, fields, status
):
    response = post(blocking_stack.gateway_service, **fields)
    assert (response.status_code, provider.requests) == (status, [])
    assert response.json()["error"]["message"]


def test_large_exchanges_work_up_to_the_limit(blocking_stack, provider):
    text = " ".join(f"Parcel {uuid.uuid4().hex} is late." for _ in range(75_000))
    assert (
        post(blocking_stack.gateway_service, text).json()["choices"][0]["message"]["content"]
        == text
    )
    assert (
        post(blocking_stack.gateway_service, text + "x" * 2**20).json()["error"]["code"]
        == "exchange_too_large"
    )


def test_media_may_exceed_the_limit_because_events_exclude_it(blocking_stack, provider):
    def build_image_parts(size_mib):
        part = {
            "type": "image_url",
            "image_url": {"url": "data:image/png;base64," + "A" * size_mib * 2**20},
        }
        return [part, {"type": "text", "text": VALID_ANSWER}]

    provider.set_response(build_chat_response(VALID_ANSWER) | {"images": build_image_parts(9)})
    response = post(blocking_stack.gateway_service, build_image_parts(9))
    assert (
        response.json()["images"]
        == provider.requests[0].body["messages"][0]["content"]
        == build_image_parts(9)
    )
    assert post(blocking_stack.gateway_service, build_image_parts(32)).status_code == 413
    assert (
        post(blocking_stack.gateway_service, build_image_parts(1), tools=[{}] * 2**22).status_code
        == 413
    )


def test_a_body_that_cannot_be_decoded_is_a_400_with_no_traceback(blocking_stack):
    response = post(blocking_stack.gateway_service, headers={"Content-Encoding": "gzip"})
    assert (response.status_code, "cannot be decoded" in response.text) == (400, True)
    assert post(blocking_stack.gateway_service).status_code == 200
    assert "Traceback" not in blocking_stack.gateway_service.log
