import json
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_schemas.event import MAX_EVENT_BYTES
from scoregate_schemas.providers.registry import get_adapter
from tests.schemas.providers.samples import ANSWER, CREDENTIAL, SAMPLES
from tests.support.events import build_chat_response, build_event
from tests.support.importer import REQUEST, build_pair, build_response, import_records
from tests.support.strategies import generate_mutations

APIS = pytest.mark.parametrize("api", SAMPLES)
SECRET_TEXT = "zebrafish"


@APIS
def test_each_api_gives_the_same_event_however_its_bodies_are_stored(api):
    bodies = {"request": SAMPLES[api].request, "response": SAMPLES[api].response}
    strings = {name: json.dumps(body) for name, body in bodies.items()}
    headers = {"Authorization": CREDENTIAL}
    result = import_records(
        bodies,
        strings,
        {name.upper(): text for name, text in strings.items()},
        {name: {"headers": headers, "body": text} for name, text in strings.items()},
    )
    assert (len(result.lines), len(set(result.lines)), result.messages) == (4, 1, [])
    event = result.events[0]
    assert (event.api, event.exchange.choices[0].text) == (api, ANSWER)
    assert event.event_id == event.exchange.response_id
    assert CREDENTIAL.encode() not in result.lines[0]


@APIS
def test_a_logged_stream_is_assembled(api):
    adapter, request = get_adapter(api), SAMPLES[api].request
    response = adapter.build_fallback_response(request, SAMPLES[api].response, ANSWER)
    chunks = adapter.build_stream_events(response)
    result = import_records(
        {"request": request, "response": chunks},
        {"request": request, "response": adapter.encode_stream(chunks).decode()},
        {"request": request, "response": SAMPLES[api].stream_events[:1]},
        {"request": request, "response": [*chunks, "[DONE]"]},
        {"request": request, "response": [json.dumps(chunk, indent=1) for chunk in chunks]},
    )
    assert [event.exchange.choices[0].text for event in result.events] == [ANSWER] * 4
    assert result.messages == ["log, line 3: the logged stream ended early"]


@APIS
def test_a_provider_error_is_not_scored_as_an_answer(api):
    samples = SAMPLES[api]
    result = import_records(
        {"request": samples.request, "response": samples.rate_limit_response},
        {"request": samples.request, "response": samples.rate_limit_events},
    )
    assert result.summary == "Imported 0 events. Skipped 2 lines with no answer (the call failed)."


def test_context_and_ids_are_kept_and_credentials_and_media_are_not():
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{SECRET_TEXT}"}}
    request = {
        "messages": [{"role": "user", "content": [image]}],
        "api_key": SECRET_TEXT,
        "user": "u1",
        "verdictan": {"context_documents": ["At the depot."], "metadata": {"plan": "pro"}},
    }
    metadata = json.dumps({"tenant": "acme", "access_token": SECRET_TEXT})
    result = import_records(
        build_pair(request=request, metadata=metadata, account_id=2**70, prompt=SECRET_TEXT)
    )
    (event,) = result.events
    expected = {"user": "u1", "plan": "pro", "tenant": "acme", "account_id": str(2**70)}
    assert event.effective_metadata == expected
    assert [document.text for document in event.exchange.documents] == ["At the depot."]
    assert SECRET_TEXT.encode() not in result.lines[0]


def test_the_time_is_the_lines_or_else_the_responses():
    response = build_response() | {"created": 1799064000}
    result = import_records(
        build_pair(response=response, timestamp="2027-01-04T14:00:00+01:00"),
        build_pair(response=response, timestamp=None),
        build_pair(response=response | {"created": 0}),
    )
    times = [json.loads(line).get("created_at") for line in result.lines]
    assert times == ["2027-01-04T13:00:00Z", "2027-01-04T12:00:00Z", None]


def test_different_exchanges_get_different_ids():
    records = [build_pair("r1"), build_pair("r1"), build_pair("r1", "Another answer.")]
    records += [build_pair(None), build_pair("r" * 513)]
    result = import_records(*records)
    hashes = [sha256(json.dumps(record).encode()).hexdigest()[:32] for record in records]
    assert [event.event_id for event in result.events] == ["r1", "r1", *hashes[2:]]
    assert result.events[2].exchange.response_id == "r1"
    assert "1 event got a hash" in result.summary


def test_an_event_keeps_its_bytes_unless_it_has_a_credential():
    event = build_event("e1", policy="p", label="good")
    other = build_event("e2", request=REQUEST | {"api_key": SECRET_TEXT}, schema_version=1)
    result = import_records(event, other)
    assert result.lines[0] == event
    assert (result.events[1].event_id, result.events[1].request) == ("e2", REQUEST)
    assert import_records(*result.lines).lines == result.lines


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (b'{"request": "zebrafish', "not JSON"),
        (b"INFO zebrafish", "not a JSON object"),
        (b'{"a": "%b"}' % (b"x" * MAX_EVENT_BYTES), "larger than 8 MiB"),
        ({"request": REQUEST}, "no `response`"),
        ({"response": build_response()}, "no `request`"),
        (build_pair(request=None), "request is not a JSON object"),
        (build_pair(request={"question": SECRET_TEXT}), "request has no `messages`"),
        (build_pair(request=REQUEST | {"verdictan": {"docs": []}}), "use 'context_documents'"),
        (build_pair(response=SECRET_TEXT), "response is a string that is not JSON"),
        (build_pair(response={"answer": SECRET_TEXT}), "response has no `choices`"),
        (build_pair(response={"choices": []}), "no readable answer"),
        (build_pair(response="data: {zebrafish\n\ndata: [DONE]\n\n"), "the logged stream"),
        (build_pair(timestamp=SECRET_TEXT), "timestamp"),
        (build_pair(metadata=[SECRET_TEXT]), "metadata is not a JSON object"),
        (build_pair(metadata={"a": SECRET_TEXT * 2000}), "metadata is larger"),
        (build_pair(answer="[REDACTED]"), "redacted the answer"),
        (build_pair(answer="zebrafish... [truncated]"), "truncated the answer"),
        (build_pair(answer="a... (litellm_truncated skipped 9 chars. b"), "LiteLLM truncated"),
        ({"event_id": "", "response": build_chat_response(SECRET_TEXT)}, "event_id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_line_is_named_without_its_text(record, cause):
    result = import_records(build_pair("a"), b"", record, build_pair("b"))
    assert [event.event_id for event in result.events] == ["a", "b"]
    (message,) = result.messages
    assert message.startswith("log, line 3: ")
    assert cause in message
    assert SECRET_TEXT not in message
    assert result.summary == "Imported 2 events. Skipped 1 invalid line."


@pytest.mark.parametrize("answer", ["", 'It logs "redacted-by-litellm".', "Call [REDACTED] now."])
def test_an_answer_that_is_empty_or_only_mentions_a_marker_is_imported(answer):
    assert import_records(build_pair(answer=answer)).events[0].exchange.choices[0].text == answer


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (None, "the call failed"),
        ({"status_code": 502, "body": "<html>"}, "the call failed"),
        ({"object": "list", "data": [{"embedding": [0.5]}]}, "not a chat call"),
        ({"object": "text_completion", "choices": [{"text": "Hi"}]}, "not a chat call"),
        ({"status": "queued", "output": []}, "the response was still pending"),
    ],
)
def test_lines_with_no_answer_are_counted_and_the_first_ten_are_named(response, cause):
    result = import_records(*[build_pair(response=response)] * 12)
    assert result.messages == [f"log, line {number}: {cause}" for number in range(1, 11)]
    assert result.summary == f"Imported 0 events. Skipped 12 lines with no answer ({cause})."


@given(st.sampled_from(sorted(SAMPLES)), st.sampled_from(["response", "stream_events"]), st.data())
def test_any_line_gives_a_valid_event_or_a_message(api, form, data):
    pair = build_pair(request=SAMPLES[api].request, response=getattr(SAMPLES[api], form))
    result = import_records(build_pair("first"), data.draw(generate_mutations(pair)))
    assert len(result.events) + len(result.messages) == 2


@pytest.mark.parametrize("time_key", ["timestamp", "@timestamp", "created_at"])
def test_a_log_with_an_event_id_column_is_not_taken_for_events(time_key):
    columns = {"event_id": 3, time_key: "2027-01-04T12:00:00Z", "user_id": "u1", "note": "x"}
    result = import_records(
        build_pair(**columns),
        build_pair(response={"status_code": 200, "body": build_response()}, **columns),
        build_pair(response={"error": {"message": "Rate limit"}}, **columns),
    )
    assert result.messages == ["log, line 3: the call failed"]
    event = {"schema_version": 1, "event_id": "r1", "created_at": "2027-01-04T12:00:00Z"}
    event |= {"metadata": {"event_id": 3, "user_id": "u1"}, "api": "chat"} | build_pair()
    assert list(map(json.loads, result.lines)) == [event, event]


def test_id_columns_in_any_letter_case_and_the_policy_are_kept():
    ids = {"userID": "a", "tenantID": "b", "UserId": "c", "userid": "d"}
    pair = build_pair(policy="acme", Tenant="e", ORG_ID="f", valid="x", PAID="x", **ids)
    capitalised = {"Response" if key == "response" else key: value for key, value in pair.items()}
    events = import_records(pair, capitalised).events
    expected = "acme", ids | {"tenant": "e", "org_id": "f"}
    assert [(event.policy, event.metadata) for event in events] == [expected] * 2


EXTRA_BODY = {"extra_body": {"verdictan": {"context_documents": ["At the depot."]}}}


@pytest.mark.parametrize("arguments", [EXTRA_BODY, {"config": {"http_options": EXTRA_BODY}}])
def test_sdk_arguments_become_the_body_that_was_sent(arguments):
    options = {name: {"x": SECRET_TEXT} for name in ("extra_headers", "extra_query")}
    request = REQUEST | {"verdictan": {"cost": 1}} | arguments | options
    result = import_records(build_pair(request=request))
    expected = {"cost": 1, "context_documents": ["At the depot."]}
    assert result.events[0].request["verdictan"] == expected
    assert SECRET_TEXT.encode() not in result.lines[0]


def test_an_error_or_status_column_marks_a_line_with_no_answer_as_a_failed_call():
    result = import_records(
        {"request": REQUEST, "error": "timeout"},
        *(build_pair(response=response, status=504) for response in ("", {}, "<html>")),
        build_pair(status=400),
    )
    assert result.summary == "Imported 1 event. Skipped 4 lines with no answer (the call failed)."
