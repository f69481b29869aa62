import json
from datetime import UTC, datetime

import pytest

from scoregate_schemas import InvalidEventError, read_event
from scoregate_schemas.codec import encode_json
from scoregate_schemas.event import redact_events
from scoregate_schemas.metadata import MAX_METADATA_BYTES, decode_request
from tests.support.events import build_event

LARGE_INTEGER = 2**64 + 1


def read_invalid_event(data):
    with pytest.raises(InvalidEventError) as raised:
        read_event(data)
    return raised.value


def test_null_maps_and_unknown_fields_are_accepted():
    event = read_event(build_event("e", request=None, metadata=None, observed=None, later_field=1))
    assert (event.request, event.metadata, event.observed) == ({}, {}, False)


@pytest.mark.parametrize(
    "time",
    [
        "2027-01-04 12:00:00.5+00",
        "2027-01-04 13:00:00.5+01",
        "2027-01-04T07:00:00.5-05",
        "2027-01-04 17:30:00.5+05:30",
        "2027-01-04 12:00:00.500000 UTC",
        "2027-01-04 12:00:00.500 Z",
        "2027-01-04 14:00:00.500 +0200",
    ],
)
def test_database_time_is_accepted(time):
    event = read_event(build_event("e", created_at=time, decide_by=time))
    assert event.created_at == event.decide_by == datetime(2027, 1, 4, 12, 0, 0, 500_000, UTC)


@pytest.mark.parametrize("event_id", [0, 7, LARGE_INTEGER])
def test_integer_event_id_becomes_a_string(event_id):
    assert read_event(build_event(event_id)).event_id == str(event_id)


def test_nan_and_infinity_become_null():
    metadata = {"a": float("nan"), "b": float("-inf"), "c": "NaN"}
    event = read_event(build_event("e", "\ud83d", metadata=metadata))
    assert event.metadata == {"a": None, "b": None, "c": "NaN"}
    assert event.exchange.choices[0].text == "\ufffd"


def test_schema_registry_framing_is_skipped():
    assert read_event(b"\0\0\0\x01\xff" + build_event("e")).event_id == "e"


def test_integers_over_64_bits_in_metadata_keep_their_digits():
    metadata = {"user": LARGE_INTEGER, "ids": [-LARGE_INTEGER, 2**64 - 1], "large": 1e30}
    expected = {"user": str(LARGE_INTEGER), "ids": [str(-LARGE_INTEGER), 2**64 - 1], "large": 1e30}
    assert read_event(build_event("e", metadata=metadata)).metadata == expected
    request = {"verdictan": {"metadata": metadata}}
    assert decode_request(json.dumps(request).encode()) == {"verdictan": {"metadata": expected}}


@pytest.mark.parametrize(
    "request_fields",
    [
        {"user": LARGE_INTEGER},
        {"metadata": {"user": LARGE_INTEGER}},
        {"verdictan": {"metadata": {"user": LARGE_INTEGER}}},
    ],
)
def test_integers_over_64_bits_in_request_metadata_keep_their_digits(request_fields):
    event = read_event(build_event("e", request=request_fields))
    assert event.effective_metadata == {"user": str(LARGE_INTEGER)}
    request = decode_request(json.dumps(request_fields).encode())
    assert str(LARGE_INTEGER) in json.dumps(request)


@pytest.mark.parametrize(
    ("data", "cause", "event_id"),
    [
        (b"", "not JSON", None),
        (b'"private"', "JSON object", None),
        ('{"event_id": "private é"}'.encode("latin-1"), "not UTF-8", None),
        (build_event(7.5), "event_id", None),
        (build_event(True), "event_id", None),
        (build_event("x" * 513), "event_id", None),
        (build_event("e", response="private"), "response", "e"),
        (build_event("e", schema_version=2), "schema_version", "e"),
        (build_event("e", decide_by="2027-01-04T12:00:00"), "timezone", "e"),
        (build_event("e", metadata={"a": "private" * 3000}), "larger", "e"),
        (build_event("e", metadata={"a": json.loads("[" * 17 + "]" * 17)}), "deeper", "e"),
        (build_event("e", "private" * 2**21), "8 MiB", None),
        (b"[" * 100_000, "not JSON", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_event_names_its_cause_and_quotes_nothing(data, cause, event_id):
    error = read_invalid_event(data)
    assert cause in str(error)
    assert "private" not in str(error)
    assert error.event_id == event_id


def test_invalid_event_keeps_its_valid_fields():
    data = build_event(7, created_at="2027-01-04T12:00:00", observed=True, metadata={"user": "u1"})
    event = read_invalid_event(data).partial_event
    assert (event.event_id, event.observed, event.metadata) == ("7", True, {"user": "u1"})
    assert (event.created_at, event.exchange.model) == (None, "m")


def test_oversized_metadata_keeps_the_entries_that_fit():
    metadata = {"dump": "x" * MAX_METADATA_BYTES, "user": "u1"}
    assert read_invalid_event(build_event("e", metadata=metadata)).partial_event.metadata == {
        "user": "u1"
    }


def test_effective_metadata_adds_the_short_scalars_of_the_request():
    tags = {"tenant": "ignored", "plan": "pro", "api_key": "k", "dump": "x" * 5000, "list": [1]}
    request = {"user": "u1", "safety_identifier": "s1", "metadata": tags}
    event = read_event(build_event("e", request=request, metadata={"tenant": "acme"}))
    expected = {"user": "u1", "safety_identifier": "s1", "plan": "pro", "tenant": "acme"}
    assert event.effective_metadata == expected


def test_request_cannot_make_the_effective_metadata_large():
    request = {"user": "u1", "metadata": {str(index): "é" * 500 for index in range(1000)}}
    metadata = read_event(build_event("e", request=request)).effective_metadata
    assert metadata["user"] == "u1"
    assert len(encode_json(metadata)) <= MAX_METADATA_BYTES


def test_redacted_event_has_no_credential():
    request = {"api_key": "private", "extra_headers": {"Authorization": "private"}, "model": "m"}
    data = build_event("e", "Yes.", request=request, metadata={"jwt": "private"}, token="private")
    [(_, redacted)] = redact_events([data])
    assert b"private" not in redacted
    event = read_event(redacted)
    assert (event.request, event.exchange.choices[0].text) == ({"model": "m"}, "Yes.")


def test_event_without_credentials_keeps_its_bytes():
    data = build_event("e", context=["a"], metadata={"tenant": "acme"})
    assert list(redact_events([data])) == [("e", data)]


def test_redaction_yields_each_error_at_its_own_index():
    valid = b'{"event_id":"e","request":null,"response":{}}'
    too_deep = b'{"event_id":"e","response":{"a":%b}}' % (b"[" * 210 + b"]" * 210)
    results = list(redact_events([valid, too_deep, b"{", valid] * 10))
    assert results[::4] == results[3::4] == [("e", valid)] * 10
    assert all("nests deeper" in str(error) for error in results[1::4])
    assert all("not JSON" in str(error) for error in results[2::4])
