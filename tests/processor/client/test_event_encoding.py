import pytest

from scoregate_processor.client.event_encoding import (
    EventTooLargeError,
    encode_event,
    prepare_request,
    replace_event_id,
)
from scoregate_schemas import read_event
from scoregate_schemas.errors import InputError
from tests.support.events import VALID_ANSWER, build_chat_response

RESPONSE = build_chat_response(VALID_ANSWER)


def encode_request(request, metadata=None, **options):
    prepared_request = prepare_request(request, metadata, "chat")
    return encode_event("e1", prepared_request, RESPONSE, **{"max_event_bytes": 2**20} | options)


def test_event_has_the_api_the_metadata_and_a_deadline_but_no_credential():
    request = {"model": "m", "api_key": "sk-1", "verdictan": {"metadata": {"user": "u"}}}
    value = encode_request(request, {"tenant": "t", "password": "sk-2"}, timeout_seconds=20)
    event = read_event(value)
    assert (event.api, event.response) == ("chat", RESPONSE)
    assert event.metadata == {"user": "u", "tenant": "t"}
    assert (event.decide_by - event.created_at).total_seconds() == 20
    assert b"sk-" not in value


@pytest.mark.parametrize(
    ("request_body", "latency_ms", "expected"),
    [
        ({}, None, {}),
        ({}, 5, {"verdictan": {"latency_ms": 5}}),
        ({"verdictan": {"latency_ms": 1}}, None, {"verdictan": {"latency_ms": 1}}),
        (
            {"model": "m", "verdictan": {"latency_ms": 1, "cost": 2}},
            5,
            {"model": "m", "verdictan": {"cost": 2, "latency_ms": 5}},
        ),
    ],
)
def test_measured_latency_replaces_the_callers(request_body, latency_ms, expected):
    value = encode_request(request_body, latency_ms=latency_ms)
    assert read_event(value).request == expected
    assert value.count(b"latency_ms") <= 1


@pytest.mark.parametrize("metadata", [[1], {"key": "x" * 20_000}])
def test_invalid_metadata_is_refused_when_the_request_is_prepared(metadata):
    with pytest.raises(InputError, match="metadata"):
        prepare_request({"verdictan": {"metadata": metadata}})


def test_event_over_the_size_limit_is_refused():
    with pytest.raises(EventTooLargeError, match="limit of 1 MiB"):
        encode_request({"input": "x" * 2**20})


def test_replacing_the_event_id_leaves_the_callers_text_unchanged():
    event = read_event(replace_event_id(encode_request({}, {"event_id": "e1"}), "e1", "e2"))
    assert (event.event_id, event.metadata) == ("e2", {"event_id": "e1"})
