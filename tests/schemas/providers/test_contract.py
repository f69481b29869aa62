"""The behaviour that every provider adapter has."""

import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoregate_schemas.codec import encode_json
from scoregate_schemas.errors import BrokenStreamError, InputError, ProviderError
from scoregate_schemas.providers.registry import (
    ADAPTERS,
    read_exchange,
    redact_response,
)
from tests.schemas.providers.samples import (
    ANSWER,
    CREDENTIAL,
    QUESTION,
    SAMPLES,
    SCHEMA,
    assemble_stream,
    read_choices,
    read_delivered_text,
)
from tests.support.strategies import generate_mutations

pytestmark = pytest.mark.parametrize("adapter", ADAPTERS, ids=lambda adapter: adapter.name)

BANNED_WORD = "zebrafish"
# Ids, protocol enums, the model's name, logprobs, blobs, and echoes of the request.
EXEMPT_KEYS = {
    "id",
    "type",
    "role",
    "finish_reason",
    "stop_reason",
    "signature",
    "model",
    "encrypted_content",
    "data",
    "result",
    *("responseId", "modelVersion", "finishReason", "thoughtSignature", "mimeType", "language"),
    "jsonPath",
}
EXEMPT_ANCESTORS = {"logprobs", "logprobsResult", "instructions", "tools", "debug"}


def generate_replacements(value, replacement, path=()):
    """Yield the path of each string in `value`, and a copy with `replacement` at that path."""
    if isinstance(value, str):
        yield path, replacement
    elif isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            for item_path, new_item in generate_replacements(item, replacement, (*path, key)):
                new_value = value.copy()
                new_value[key] = new_item
                yield item_path, new_value


def is_exempt(path):
    return path[-1] in EXEMPT_KEYS or not EXEMPT_ANCESTORS.isdisjoint(path)


def build_fallback_stream(adapter, message, request=None):
    response = adapter.build_fallback_response(request or {}, {}, message)
    return adapter.encode_stream(adapter.build_stream_events(response))


@pytest.mark.parametrize("has_api", [True, False])
def test_exchange_has_the_neutral_fields(adapter, has_api):
    samples = SAMPLES[adapter.name]
    exchange = read_exchange(samples.request, samples.response, adapter.name if has_api else None)
    assert exchange.question == QUESTION
    turns = exchange.tool_calls_by_turn
    assert exchange.messages[0] == ("system", "Be brief.", None)
    assert exchange.messages[-1] == ("tool", "Leeds", turns[-1][0])
    assert [[call.name for call in turn] for turn in turns] == [[], ["log_in"], ["track"]]
    assert exchange.tool_schemas[turns[-1][0].qualified_name] == SCHEMA
    assert (exchange.model, exchange.response_model, exchange.response_id) == ("m", "m-2027", "r1")
    assert exchange.request_metadata == {"user": "u1", "safety_identifier": "s1", "tenant": "acme"}
    choice = exchange.choices[0]
    assert (choice.text, choice.finish_reason) == (ANSWER, "stop")
    assert tuple(choice.list_logprobs()) == samples.logprobs
    assert exchange.provider_error is None


@pytest.mark.parametrize("api", [*SAMPLES, "unknown"])
def test_wrong_api_does_not_hide_the_answer(adapter, api):
    assert read_exchange({}, SAMPLES[adapter.name].response, api).choices[0].text == ANSWER


@pytest.mark.parametrize("other_api", SAMPLES)
def test_body_with_the_fields_of_two_apis_has_both_answers(adapter, other_api):
    other = next(a for a in ADAPTERS if a.name == other_api).build_fallback_response(
        {}, {}, "Other"
    )
    response = other | adapter.build_fallback_response({}, {}, "Own")
    texts = [choice.text for choice in read_exchange({}, response, adapter.name).choices]
    assert texts == (["Own"] if other_api == adapter.name else ["Own", "Other"])


@pytest.mark.parametrize("other_api", SAMPLES)
def test_redaction_keeps_the_output_of_both_apis(adapter, other_api):
    response = SAMPLES[other_api].response | SAMPLES[adapter.name].response
    redacted = redact_response(response, adapter.name)
    for samples in (SAMPLES[other_api], SAMPLES[adapter.name]):
        expected_words = set(read_delivered_text(samples.response).split())
        assert expected_words <= set(read_delivered_text(redacted).split())
    assert CREDENTIAL not in json.dumps(redacted)


def test_every_string_of_a_response_is_read_after_redaction(adapter):
    unread_paths = [
        path
        for path, response in generate_replacements(SAMPLES[adapter.name].response, BANNED_WORD)
        if BANNED_WORD not in read_delivered_text(adapter.redact_response(response))
    ]
    assert [path for path in unread_paths if not is_exempt(path)] == []


def test_every_string_of_a_stream_is_read_after_redaction(adapter):
    for path, events in generate_replacements(SAMPLES[adapter.name].stream_events, BANNED_WORD):
        if not is_exempt(path):
            response = assemble_stream(adapter, adapter.encode_stream(events))
            assert BANNED_WORD in read_delivered_text(adapter.redact_response(response)), path


@pytest.mark.parametrize("prose", [f"a {BANNED_WORD}", "这是斑马鱼"])
def test_prose_in_an_id_or_enum_is_read(adapter, prose):
    for path, response in generate_replacements(SAMPLES[adapter.name].response, prose):
        if EXEMPT_ANCESTORS.isdisjoint(path):
            assert prose in read_delivered_text(adapter.redact_response(response)), path


def test_question_request_reads_back(adapter):
    request = adapter.build_question_request("m", "Where is it?", True)
    exchange = read_exchange(request, {})
    assert (exchange.model, exchange.question) == ("m", "Where is it?")
    assert adapter.is_own_request(request)
    assert adapter.is_stream_requested(request)


def test_exempt_strings_are_not_read(adapter):
    samples = SAMPLES[adapter.name]
    streamed = assemble_stream(adapter, adapter.encode_stream(samples.stream_events))
    for response in (samples.response, streamed):
        text = read_delivered_text(response)
        for exempt in ("r1", "m-2027", "assistant", "Be brief.", "Alternative", CREDENTIAL):
            assert exempt not in text


def test_redaction_removes_credentials_blobs_and_alternative_tokens(adapter):
    samples = SAMPLES[adapter.name]
    original = copy.deepcopy(samples)
    streamed = assemble_stream(adapter, adapter.encode_stream(samples.stream_events))
    responses = [adapter.redact_response(response) for response in (samples.response, streamed)]
    published = json.dumps([adapter.redact_request(samples.request), responses])
    for removed in (CREDENTIAL, "Alternative", "UklGRg", "iVBORw0K", "gAAAA"):
        assert removed not in published
    assert {tuple(read_choices(r)[0].list_logprobs()) for r in responses} == {samples.logprobs}
    assert samples == original


@settings(max_examples=100)
@given(data=st.data())
def test_redaction_does_not_change_the_delivered_words(adapter, data):
    response = data.draw(generate_mutations(SAMPLES[adapter.name].response))
    # A second adapter would read this one's exempt fields as text.
    if isinstance(response, dict) and sum(a.is_own_response(response) for a in ADAPTERS) < 2:
        redacted_words = set(read_delivered_text(adapter.redact_response(response)).split())
        assert redacted_words == set(read_delivered_text(response).split())


def test_redaction_rejects_deep_nesting(adapter):
    body = {"a": json.loads("[" * 201 + "]" * 201)}
    for redact_body in (adapter.redact_request, adapter.redact_response):
        with pytest.raises(InputError, match="deeper"):
            redact_body(body)


def test_provider_error_keeps_its_code_but_not_the_answer(adapter):
    samples = SAMPLES[adapter.name]
    with pytest.raises(ProviderError) as raised:
        assemble_stream(adapter, adapter.encode_stream(samples.rate_limit_events))
    exchange = read_exchange({}, samples.rate_limit_response, adapter.name)
    for error in (raised.value, exchange.provider_error):
        assert (error.status, error.code, error.message) == (
            429,
            "rate_limit_exceeded",
            "Slow down.",
        )
        assert "Slow" not in str(error)


def test_error_frame_is_parsed_as_an_error(adapter):
    frame = adapter.encode_error_frame(adapter.build_error_body(400, "blocked", "It was blocked."))
    with pytest.raises(ProviderError) as raised:
        assemble_stream(adapter, adapter.keep_alive_frame + frame)
    assert (raised.value.status, raised.value.code) == (400, "blocked")


def test_upstream_request_lacks_only_the_extension(adapter):
    request = SAMPLES[adapter.name].request
    assert adapter.build_upstream_request(request) is request
    assert adapter.build_upstream_request(request | {"verdictan": {}}) == request


def test_fallback_has_no_text_of_the_response(adapter):
    samples = SAMPLES[adapter.name]
    fallback = adapter.build_fallback_response(samples.request, samples.response, "Sorry.")
    assert set(read_delivered_text(fallback).split()) == {"Sorry."}
    assert adapter.read_response_id(fallback) == "r1"


@pytest.mark.parametrize(
    ("message", "is_refusal"),
    [("Sorry.", True), ('{"other": 1}', True), ("7", True), ('{"eta": null}', False)],
)
def test_fallback_is_a_refusal_unless_it_fits_the_requested_format(adapter, message, is_refusal):
    request = SAMPLES[adapter.name].json_request
    streamed = assemble_stream(adapter, build_fallback_stream(adapter, message, request))
    for response in (adapter.build_fallback_response(request, {}, message), streamed):
        [choice] = read_choices(response)
        has_refusals = adapter.name != "gemini"
        assert (choice.text, choice.is_refusal) == (message, is_refusal and has_refusals)


@given(
    text=st.text(min_size=1),
    chunk_bytes=st.integers(1, 40),
    line_ending=st.sampled_from([b"\n", b"\r\n", b"\r"]),
)
def test_stream_is_assembled_wherever_it_is_split(adapter, text, chunk_bytes, line_ending):
    stream = b"\xef\xbb\xbf" + adapter.keep_alive_frame + build_fallback_stream(adapter, text)
    response = assemble_stream(adapter, stream.replace(b"\n", line_ending), chunk_bytes)
    assert [choice.text for choice in read_choices(response)] == [text]


@given(data=st.data())
def test_truncated_stream_is_broken_but_has_a_partial_response(adapter, data):
    stream = build_fallback_stream(adapter, ANSWER)
    assembler = adapter.create_stream_assembler()
    assembler.feed(stream[: data.draw(st.integers(0, stream.rindex(b"}") - 1))])
    with pytest.raises(BrokenStreamError):
        assembler.finish()
    assert {c.text for c in read_choices(assembler.build_partial_response())} <= {"", ANSWER}


def test_comments_are_read_but_keep_alives_are_not(adapter):
    stream = adapter.keep_alive_frame + b": a remark\n\n" + build_fallback_stream(adapter, "Yes")
    assert set(read_delivered_text(assemble_stream(adapter, stream)).split()) == {
        "a",
        "remark",
        "Yes",
    }


def test_retained_bytes_count_text_but_not_alternative_tokens(adapter):
    def measure_retained_bytes(old, new):
        assembler = adapter.create_stream_assembler()
        assembler.feed(adapter.encode_stream(SAMPLES[adapter.name].stream_events).replace(old, new))
        return assembler.retained_bytes

    assert measure_retained_bytes(b"Alternative", b"x" * 100_000) < 20_000
    assert measure_retained_bytes(b"Monday", b"x" * 100_000) > 100_000


@settings(max_examples=150)
@given(data=st.data())
def test_any_stream_is_assembled_or_raises_a_documented_error(adapter, data):
    events = data.draw(generate_mutations(SAMPLES[adapter.name].stream_events))
    frames = [
        b"data: %s\n\n" % encode_json(e) for e in (events if isinstance(events, list) else [events])
    ]
    with suppress(BrokenStreamError, ProviderError):
        response = assemble_stream(adapter, b"".join(frames) + adapter.encode_stream([]))
        assert isinstance(read_delivered_text(adapter.redact_response(response)), str)


@settings(max_examples=100)
@given(data=st.data())
def test_any_request_is_read_without_an_exception(adapter, data):
    samples = SAMPLES[adapter.name]
    request = data.draw(generate_mutations(samples.request | samples.json_request))
    if isinstance(request, dict):
        exchange = read_exchange(adapter.redact_request(request), {}, adapter.name)
        assert isinstance(exchange.question, str)
        assert all(isinstance(tool.name, str) for tool in exchange.tool_schemas)
        assert exchange.tool_calls_by_turn
        assert read_choices(adapter.build_fallback_response(request, {}, "{}"))[0].text == "{}"
