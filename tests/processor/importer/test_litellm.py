"""The payloads are from LiteLLM's proxy in front of a mock provider, with some fields removed.

Those are the prices and tracebacks, and the middle of the truncated response. Each payload has its
scenario's name as its first tag.
"""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.importer import import_records
from tests.support.strategies import generate_mutations

PAYLOADS = {
    payload["request_tags"][0]: payload
    for line in Path(__file__).with_name("litellm-1.116.jsonl").read_text().splitlines()
    if (payload := json.loads(line))
}
CONTEXT = "Parcel 4471 is at the Leeds depot."
CAUSES = {
    "failure": "the call failed",
    "embedding": "not a chat call",
    "legacy": "not a chat call",
    "redacted": "LiteLLM redacted the logged text",
    "truncated": "LiteLLM truncated the logged text",
}


def import_payload(name, **fields):
    (event,) = import_records(PAYLOADS[name] | fields).events
    return event


@pytest.mark.parametrize("name", sorted(PAYLOADS.keys() - CAUSES.keys() - {"tool"}))
def test_the_question_the_answer_the_id_and_the_time_are_kept(name):
    event, payload = import_payload(name), PAYLOADS[name]
    assert event.exchange.question == "Where is parcel 4471?"
    assert [choice.text for choice in event.exchange.choices] == ["It is at the Leeds depot."]
    assert (event.event_id, event.created_at.timestamp()) == (payload["id"], payload["endTime"])


@pytest.mark.parametrize(("name", "cause"), CAUSES.items())
def test_a_payload_without_the_models_answer_is_skipped(name, cause):
    result = import_records(PAYLOADS[name])
    assert (result.lines, result.messages) == ([], [f"log, line 1: {cause}"])


def test_truncated_messages_are_not_scored_as_the_whole_context():
    messages = "[{'role'...truncated by litellm, this logger does not support large content"
    result = import_records(PAYLOADS["chat"] | {"messages": messages})
    assert result.messages == ["log, line 1: LiteLLM truncated the logged text"]


@pytest.mark.parametrize("name", ["chat", "responses-True", "messages-True", "passthrough"])
def test_the_system_prompt_is_kept(name):
    message = import_payload(name).exchange.messages[0]
    assert (message.role, message.text) == ("system", CONTEXT)


@pytest.mark.parametrize(
    "name", ["responses-False", "messages-False", "messages-openai-tools", "responses-claude-tools"]
)
def test_tool_results_and_schemas_are_read_in_the_requests_own_api(name):
    exchange = import_payload(name).exchange
    assert [message.text for message in exchange.messages if message.role == "tool"] == ["Leeds"]
    schema = next(iter(exchange.tool_schemas.values()))
    assert schema["properties"] == {"id": {"type": "integer"}}


def test_a_tool_call_is_kept():
    (call,) = import_payload("tool").exchange.choices[0].tool_calls
    assert (call.name, call.arguments) == ("track", '{"id":4471}')


def test_the_callers_context_and_ids_are_kept_and_the_proxys_own_fields_are_not():
    event = import_payload("chat", startTime=1799064000, endTime=1799064001.5, response_cost=0.25)
    assert [document.text for document in event.exchange.documents] == [CONTEXT]
    extension = event.request["verdictan"]
    assert (extension["latency_ms"], extension["cost"]) == (1500, 0.25)
    assert event.effective_metadata == {
        "user": "u1",
        "tenant": "acme",
        "plan": "pro",
        "user_api_key_user_id": "default_user_id",
        **{key: PAYLOADS["chat"][key] for key in ("litellm_call_id", "trace_id")},
    }
    assert b"127.0.0.1" not in event.encode()


def test_a_cache_hit_leaves_the_responses_id_to_the_first_call():
    hit, miss = import_records(PAYLOADS["cache-hit"], PAYLOADS["cache-miss"]).events
    assert miss.event_id == hit.exchange.response_id != hit.event_id


@given(st.sampled_from(sorted(PAYLOADS)), st.data())
def test_any_payload_gives_a_valid_event_or_a_message(name, data):
    result = import_records(PAYLOADS["chat"], data.draw(generate_mutations(PAYLOADS[name])))
    assert len(result.events) + len(result.messages) == 2
