import json

import pytest

from scoregate_schemas.errors import BrokenStreamError, ProviderError
from scoregate_schemas.exchange import ToolCall
from scoregate_schemas.providers.registry import get_adapter, read_exchange
from scoregate_schemas.providers.stream_assembler import DONE_FRAME
from tests.schemas.providers.samples import (
    assemble_stream,
    build_chat_response,
    build_chunk,
    encode_events,
    read_choices,
    read_delivered_text,
)

ADAPTER = get_adapter("chat")


def assemble_chunks(*chunks):
    return assemble_stream(ADAPTER, encode_events(*chunks) + DONE_FRAME)


def build_call_chunk(name=None, arguments="", **fields):
    return build_chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def build_finish_chunk(index=0, reason="stop"):
    return {"choices": [{"index": index, "delta": {}, "finish_reason": reason}]}


@pytest.mark.parametrize(
    ("message", "text", "is_tool_turn"),
    [
        ({"content": [{"type": "text", "text": "a"}, {"type": "thinking"}, "b"]}, "ab", False),
        ({"content": "", "refusal": "No."}, "No.", False),
        ({"content": None, "audio": {"transcript": "Spoken."}}, "Spoken.", False),
        ({"content": "a", "function_call": {"name": ""}, "tool_calls": [{}]}, "a", False),
        ({"function_call": {"name": "find"}}, "", True),
        ({"tool_calls": [{"function": {"name": ""}, "custom": {"name": "sql"}}]}, "", True),
    ],
)
def test_answer_is_what_the_application_receives(message, text, is_tool_turn):
    [choice] = read_choices(build_chat_response(**message))
    assert (choice.text, choice.is_tool_turn) == (text, is_tool_turn)


@pytest.mark.parametrize(
    "response",
    [
        {},
        build_chat_response(content={"text": "hidden"}),
        build_chat_response(content=[{"type": "text", "text": {"value": "hidden"}}]),
        {"choices": [{"message": {"content": "fine"}}, {"text": "hidden"}]},
        {"choices": [{"message": {"content": "fine"}}] * 129},
    ],
)
def test_unexpected_shape_is_unreadable_and_not_empty(response):
    assert read_choices(response) == []


def test_other_text_omits_the_answer_and_appears_in_one_choice():
    choices = [{"message": {"content": "a"}}, {"message": {"content": "b", "note": "own"}}]
    response = {"choices": choices, "note": "shared", "provider": "OpenAI", "service_tier": "flex"}
    assert [choice.other_text for choice in read_choices(response)] == ["shared", "own"]


def test_json_escapes_in_other_text_are_decoded():
    response = build_chat_response(content="a", executed_tools=[{"output": json.dumps("straße")}])
    assert "straße" in read_delivered_text(response)


@pytest.mark.parametrize(
    ("response", "status", "code"),
    [
        (
            {"choices": [{"finish_reason": "error", "message": {"content": "Half"}}]},
            502,
            "provider_error",
        ),
        ({"choices": [{"error": {"code": 503}, "message": {}}]}, 503, 503),
        ({"choices": [{"finish_reason": "abort", "message": {}}]}, 502, "provider_error"),
        ({"object": "error", "type": "BadRequestError", "code": 400}, 400, 400),
        ({"type": "error", "code": "rate_limit_exceeded"}, 429, "rate_limit_exceeded"),
        ({"error": {"code": 429}}, 429, 429),
        ({"error": {"code": "429"}}, 429, "429"),
        ({"error": {"code": 200}}, 502, 200),
        ({"error": {"code": "context_length_exceeded"}}, 400, "context_length_exceeded"),
        ({"error": {"code": "new_code", "type": "invalid_request_error"}}, 400, "new_code"),
        ({"error": {"type": "overloaded_error"}}, 503, "overloaded_error"),
        ({"error": "It failed."}, 502, "provider_error"),
    ],
)
def test_error_in_a_successful_response_has_its_code_and_a_status(response, status, code):
    with pytest.raises(ProviderError) as raised:
        assemble_chunks(response)
    for error in (raised.value, read_exchange({}, response).provider_error):
        assert (error.status, error.code) == (status, code)


@pytest.mark.parametrize("error", [None, {}, {"code": 0, "message": ""}])
def test_empty_error_field_is_no_error(error):
    assert ADAPTER.read_error(build_chat_response(content="a") | {"error": error}) is None


@pytest.mark.parametrize("key", ["parsed", "input"])
@pytest.mark.parametrize("value", [{"zebrafish": 1}, {"type": "zebrafish"}])
def test_object_that_the_model_wrote_is_read_whole(key, value):
    response = build_chat_response(content="a", **{key: value})
    assert "zebrafish" in read_delivered_text(ADAPTER.redact_response(response))


def test_stream_without_done_marker_is_complete_once_every_choice_has_finished():
    chunks = [build_chunk(0, content="a"), build_chunk(1, content="b"), build_finish_chunk(0)]
    with pytest.raises(BrokenStreamError, match="ended early"):
        assemble_stream(ADAPTER, encode_events(*chunks))
    response = assemble_stream(ADAPTER, encode_events(*chunks, build_finish_chunk(1)))
    assert [choice.text for choice in read_choices(response)] == ["a", "b"]


def test_choices_reasoning_and_chunks_after_the_done_marker_are_read():
    chunks = [
        build_chunk(1, content="b"),
        build_chunk(reasoning_content="hm"),
        build_chunk(content="a"),
    ]
    stream = encode_events(*chunks) + DONE_FRAME + encode_events(build_chunk(1, content="!"))
    first, second = read_choices(assemble_stream(ADAPTER, stream))
    assert (first.text, first.reasoning, second.text) == ("a", "hm", "b!")


@pytest.mark.parametrize(
    "build_fragment_chunk",
    [
        lambda text: build_chunk(future=text),
        lambda text: build_chunk(future=[{"index": 3, "text": text}]),
        lambda text: build_chunk(reasoning_content="x", reasoning=text),
        lambda text: {"choices": [{"delta": {}, "message": {"content": text}}]},
        lambda text: {"future": text},
    ],
)
def test_word_split_across_chunks_of_any_field_is_read(build_fragment_chunk):
    chunks = map(build_fragment_chunk, ["ba", "n", "n", "ed"])
    assert "banned" in read_delivered_text(assemble_chunks(build_chunk(content="a"), *chunks))


def test_fragments_of_known_fields_are_not_read_as_words():
    chunks = [
        build_chunk(reasoning=text, reasoning_details=[{"type": "reasoning.text", "text": text}])
        for text in ("cl", "ass")
    ]
    assert read_delivered_text(assemble_chunks(*chunks)).split() == ["class"]


@pytest.mark.parametrize(
    "chunks",
    [
        [
            build_call_chunk("f", "{", index=0, id="1"),
            build_call_chunk("g", "[]", index=1, id="2"),
            build_call_chunk(None, "}", index=0),
        ],
        [
            build_call_chunk("f", "{", index=0, id="1"),
            build_call_chunk("f", "}", index=0, id="1"),
            build_call_chunk("g", "[]", index=0, id="2"),
        ],
        [build_call_chunk("f", "{}", index=0, id="0"), build_call_chunk("g", "[]", id="0")],
        [build_call_chunk("f", "{}"), build_call_chunk("g", "[]")],
        [
            build_call_chunk("f", "{", id="1"),
            build_call_chunk("f", "}", id="1"),
            build_call_chunk("g", "[]", id="2"),
        ],
    ],
    ids=["interleaved", "one index", "one id", "no index", "no index, name repeated"],
)
def test_streamed_tool_calls_are_separated(chunks):
    [choice] = read_choices(assemble_chunks(*chunks))
    assert choice.tool_calls == [ToolCall("f", "{}"), ToolCall("g", "[]")]


def test_complete_calls_with_one_index_and_id_are_separated():
    arguments = ['{"a":1}', '{"a":2}']
    chunks = [build_call_chunk("f", text, index=0, id="0") for text in arguments]
    [choice] = read_choices(assemble_chunks(*chunks))
    assert [call.arguments for call in choice.tool_calls] == arguments


@pytest.mark.parametrize(
    "stream",
    [
        b"data: hidden\n\n" + DONE_FRAME,
        DONE_FRAME + b"hidden",
        encode_events(build_chunk(content={"text": "hidden"})) + DONE_FRAME,
        encode_events({"choices": {"0": "hidden"}}) + DONE_FRAME,
        encode_events({"choices": ["hidden"]}) + DONE_FRAME,
    ],
)
def test_unreadable_frame_breaks_the_stream(stream):
    with pytest.raises(BrokenStreamError):
        assemble_stream(ADAPTER, stream)


@pytest.mark.parametrize("name_line", [b"event: error", b"event:error"])
def test_frame_named_error_is_a_provider_error(name_line):
    with pytest.raises(ProviderError):
        assemble_stream(ADAPTER, name_line + b"\ndata: {}\n\n" + DONE_FRAME)
