"""What is particular to Anthropic's Messages API. The contract tests cover the rest."""

import json
from itertools import cycle

import pytest
from anthropic.types.beta import BetaRawContentBlockStartEvent
from hypothesis import given, settings
from hypothesis import strategies as st

from scoregate_schemas.errors import BrokenStreamError, ProviderError
from scoregate_schemas.exchange import Document, ToolCall, ToolName
from scoregate_schemas.providers.registry import (
    get_adapter,
    read_exchange,
    redact_request,
    redact_response,
)
from tests.schemas.providers.samples import (
    assemble_stream,
    build_block_events,
    build_text_block,
    build_tool_use,
    read_choices,
    read_delivered_text,
)
from tests.support.anthropic_streams import build_anthropic_frames, build_anthropic_message
from tests.support.strategies import generate_mutations
from tests.support.streams import split_tokens

ADAPTER = get_adapter("messages")
BASE64 = "JVBERi0xLjQK"
PDF = {"type": "document", "source": {"type": "base64", "data": BASE64}}
IMAGE = {"type": "image", "source": {"type": "base64", "data": BASE64}}
TEXT_DOCUMENT = {"type": "document", "source": {"type": "text", "data": "Six."}, "title": "Terms"}
SEARCH_RESULT = {"type": "search_result", "source": "kb", "content": [build_text_block("Ten.")]}
VIEWED_IMAGE = {
    "type": "text_editor_code_execution_view_result",
    "file_type": "image",
    "content": BASE64,
}


def build_request(*contents, **fields):
    """The messages alternate between the user and the assistant."""
    pairs = zip(cycle(["user", "assistant"]), contents)
    return {"messages": [{"role": r, "content": c} for r, c in pairs], **fields}


def build_result(content, kind="tool_result", **fields):
    return {"type": kind, "tool_use_id": "1", "content": content, **fields}


def build_fetch_result(document):
    result = {"type": "web_fetch_result", "url": "https://example.com", "content": document}
    return build_result(result, "web_fetch_tool_result")


def read_published_exchange(request, *blocks, **fields):
    """Read the bodies as a worker does: redacted, and here with no `api`."""
    response = build_anthropic_message(*blocks, **fields)
    return read_exchange(redact_request(request), redact_response(response))


def assemble_events(*events):
    return assemble_stream(ADAPTER, ADAPTER.encode_stream([*events, {"type": "message_stop"}]))


def test_response_selects_the_request_adapter_unless_the_event_names_one():
    request, response = build_request("Hi", system="Be brief."), build_anthropic_message("Yes")
    assert read_exchange(request, response).messages[0].role == "system"
    assert read_exchange(request, response, "chat").messages[0].role == "user"
    assert read_exchange(request, {"choices": []}).messages[0].role == "user"


def test_adjacent_text_blocks_are_one_passage_and_other_blocks_separate_passages():
    search = build_tool_use("web_search", "server_tool_use", query="q")
    response = build_anthropic_message("See Project", search, " Falcon is ", "late.")
    [choice] = read_choices(response)
    assert choice.text == "See Project\n\n Falcon is late."
    assert "Project Falcon" in choice.other_text


@pytest.mark.parametrize("text", [7, {"a": "b"}, [[]]])
def test_text_of_another_type_is_unreadable(text):
    assert read_choices(build_anthropic_message(build_text_block(text))) == []


@pytest.mark.parametrize(
    ("stop_reason", "finish_reason", "is_tool_turn"),
    [
        ("end_turn", "stop", False),
        ("stop_sequence", "stop", False),
        ("max_tokens", "length", False),
        ("model_context_window_exceeded", "length", False),
        ("refusal", "content_filter", False),
        ("pause_turn", "pause_turn", True),
        ("schema_enforcement_failed", "schema_enforcement_failed", False),
        (None, None, False),
    ],
)
def test_stop_reason_is_converted(stop_reason, finish_reason, is_tool_turn):
    [choice] = read_choices(build_anthropic_message("Yes", stop_reason=stop_reason))
    assert (choice.finish_reason, choice.is_tool_turn) == (finish_reason, is_tool_turn)
    assert choice.is_refusal is (stop_reason == "refusal")


@pytest.mark.parametrize(
    ("fields", "kind", "namespace", "is_tool_turn"),
    [
        ({}, "function", "", True),
        ({"toolset_name": "browser"}, "browser", "", True),
        ({"type": "server_tool_use"}, "find", "", False),
        ({"type": "mcp_tool_use", "server_name": "crm"}, "mcp", "crm", False),
    ],
)
def test_only_a_call_for_the_client_is_a_tool_turn(fields, kind, namespace, is_tool_turn):
    [choice] = read_choices(build_anthropic_message(build_tool_use("find", city="York") | fields))
    assert choice.tool_calls == [ToolCall("find", '{"city": "York"}', kind, namespace)]
    assert choice.is_tool_turn is is_tool_turn
    assert "York" not in choice.other_text


def test_tools_added_in_the_conversation_are_offered():
    definition = {"name": "pay", "input_schema": {"type": "object"}}
    addition = {"type": "tool_addition", "tool": {"definition": definition}}
    request = build_request([addition], tools=[{"type": "bash_20250124", "name": "bash"}])
    expected = {ToolName("bash"): None, ToolName("pay"): {"type": "object"}}
    assert ADAPTER.read_tool_schemas(request) == expected


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        ("{", '{"a": 1}'),
        ([build_text_block("No"), build_tool_use("a"), build_text_block("{")], '{"a": 1}'),
        ([build_text_block("No"), build_tool_use("a", "server_tool_use")], '"a": 1}'),
    ],
)
def test_answer_continues_the_text_that_ends_the_request(content, expected_text):
    request = build_request("JSON?", content)
    assert read_published_exchange(request, '"a": 1}').choices[0].text == expected_text
    assert read_published_exchange(request).choices[0].text == ""


@pytest.mark.parametrize(
    ("result", "expected_text"),
    [
        (build_result("Leeds"), "Leeds"),
        (build_result([build_text_block("a"), IMAGE, SEARCH_RESULT, TEXT_DOCUMENT]), "a"),
        (build_result("Timeout", is_error=True), "Error: the tool call failed\nTimeout"),
        (build_result([], status="failed"), "Error: the tool call failed"),
        (build_result([{"type": "browser_state"}]), '{"type": "browser_state"}'),
    ],
)
def test_tool_result_is_a_tool_message_and_not_the_question(result, expected_text):
    request = build_request("Where?", [build_tool_use("track")], [result])
    exchange = read_published_exchange(request, "Yes")
    assert exchange.messages[-1] == ("tool", expected_text, ToolCall("track", "{}"))
    assert (exchange.question, len(exchange.tool_calls_by_turn)) == ("Where?", 2)


@pytest.mark.parametrize(
    ("content", "expected_texts"),
    [
        ({"type": "bash_code_execution_result", "stdout": "42", "return_code": 0}, ["42"]),
        (
            {"type": "code_execution_result", "stderr": "e", "return_code": 2},
            ["Error: exit code 2\ne"],
        ),
        ({"type": "web_search_tool_result_error", "error_code": "busy"}, ["Error: busy"]),
        (VIEWED_IMAGE | {"file_type": "text"}, [BASE64]),
        (VIEWED_IMAGE, []),
    ],
)
def test_hosted_tool_result_is_read_with_its_call(content, expected_texts):
    blocks = build_tool_use("run", "server_tool_use"), build_result(content, "run_tool_result")
    results = read_published_exchange({}, *blocks).hosted_tool_results
    assert results == [("tool", text, ToolCall("run", "{}", "run")) for text in expected_texts]


def test_documents_of_both_bodies_follow_those_of_the_extension():
    chunks = {
        "type": "document",
        "source": {"type": "content", "content": "Two."},
        "context": "Old.",
    }
    request = build_request(
        [TEXT_DOCUMENT, chunks],
        [build_tool_use("find")],
        [build_result([SEARCH_RESULT])],
        verdictan={"context_documents": ["One."]},
    )
    exchange = read_published_exchange(request, build_fetch_result(TEXT_DOCUMENT), "Yes")
    assert exchange.documents == [
        Document("One."),
        Document("Six.", ("Terms",)),
        Document("Two.\n\nOld."),
        Document("Ten.", ("kb",)),
        Document("Six.", ("Terms", "https://example.com")),
    ]
    assert not exchange.embedded_context.has_unreadable_document


@pytest.mark.parametrize(
    ("block", "is_document"),
    [
        (PDF, True),
        ({"type": "document", "source": {"type": "url", "url": "https://example.com"}}, True),
        ({"type": "document", "source": {"type": "content", "content": [IMAGE]}}, True),
        (build_result([PDF]), True),
        (build_fetch_result(PDF), True),
        (build_result([{"type": "web_search_result"}], "web_search_tool_result"), True),
        (build_result([IMAGE]), False),
        (build_result(VIEWED_IMAGE, "text_editor_code_execution_tool_result"), False),
    ],
)
def test_media_is_removed_and_reported_as_unreadable(block, is_document):
    for exchange in (
        read_published_exchange(build_request([block]), "Yes"),
        read_published_exchange({}, block, "Yes"),
    ):
        context = exchange.embedded_context
        assert context.has_unreadable_document is is_document
        assert context.has_unreadable_tool_result is not is_document
        assert BASE64 not in json.dumps([exchange.request, exchange.response])


@settings(max_examples=100)
@given(data=st.data())
def test_any_blocks_are_read_without_an_exception(data):
    results = build_result([SEARCH_RESULT, PDF]), build_result(VIEWED_IMAGE, "view_tool_result")
    blocks = [TEXT_DOCUMENT, build_tool_use("a"), *results, build_fetch_result(TEXT_DOCUMENT)]
    content = data.draw(generate_mutations([*blocks, build_text_block("Yes")]))
    exchange = read_exchange(build_request(content, content), {"content": content}, "messages")
    parts = exchange.documents + exchange.messages + exchange.hosted_tool_results + exchange.choices
    assert all(isinstance(part.text, str) for part in parts)


def test_assembled_stream_equals_the_response():
    message = build_anthropic_message(
        {"type": "thinking", "thinking": "Look it up."},
        build_tool_use("web_fetch", "server_tool_use"),
        build_fetch_result(TEXT_DOCUMENT),
        build_text_block("It is six.", citations=[{"type": "char_location", "cited_text": "Six."}]),
        build_tool_use("pay", cents=600),
    )
    response = assemble_stream(ADAPTER, b"".join(build_anthropic_frames(message, split_tokens)))
    assert response.pop("streamed_strings") == ["{}", '{"cents": 600}']
    assert response == message


@pytest.mark.parametrize("arguments", ['{"to": "Mallo', '{"to": "Mallory", "to": "Bob"}'])
def test_truncated_or_repeated_arguments_are_read(arguments):
    deltas = [{"type": "input_json_delta", "partial_json": text} for text in arguments]
    response = assemble_events(*build_block_events(0, build_tool_use("pay"), *deltas))
    assert "Mallo" in read_delivered_text(response)


def test_text_is_also_read_in_its_order_of_arrival():
    first, second = (
        build_block_events(index, build_text_block(""), {"type": "text_delta", "text": text})
        for index, text in enumerate(["Falcon", "Project "])
    )
    response = assemble_events(first[0], second[0], second[1], first[1])
    assert "Project Falcon" in read_delivered_text(response)


@pytest.mark.parametrize(
    "events",
    [
        build_block_events(1, build_text_block("a")),
        build_block_events(0, build_text_block(""), {"type": "text_delta", "text": "a"})[1:],
        build_block_events(0, build_text_block(""), {"type": "text_delta", "text": 7}),
        build_block_events(0, build_tool_use("pay"), {"type": "text_delta", "text": "a"}),
        [*build_block_events(0, build_text_block("a")), {"type": "message_start", "message": {}}],
    ],
)
def test_stream_that_clients_would_read_differently_is_broken(events):
    with pytest.raises(BrokenStreamError):
        assemble_events(*events)


@pytest.mark.parametrize(
    ("error_type", "status"),
    [("overloaded_error", 529), ("api_error", 500), ("billing_error", 402), ("future_error", 502)],
)
def test_error_event_has_the_status_of_its_type(error_type, status):
    with pytest.raises(ProviderError) as raised:
        assemble_events({"type": "error", "error": {"type": error_type, "message": "No."}})
    assert (raised.value.status, raised.value.code) == (status, error_type)


@pytest.mark.parametrize(
    ("status", "error_type"),
    [(405, "invalid_request_error"), (413, "request_too_large"), (503, "api_error")],
)
def test_error_body_has_one_of_the_documented_types(status, error_type):
    assert ADAPTER.build_error_body(status, "code", "No.")["error"]["type"] == error_type


def test_fallback_keeps_the_token_counts_and_the_cost():
    usage = {"input_tokens": 9, "cost": 0.5, "server_tool_use": {"web_search_requests": 1}}
    response = build_anthropic_message(usage=usage | {"note": "classified"})
    fallback = ADAPTER.build_fallback_response({}, response, "Sorry.")
    assert fallback["usage"] == usage | {"output_tokens": 0}


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(
            ("server_tool_use", name)
            for name in (
                *("web_search", "web_fetch", "advisor", "tool_search_tool_bm25", "code_execution"),
                *("bash_code_execution", "text_editor_code_execution"),
            )
        ),
        ("mcp_tool_use", "search"),
    ],
)
def test_fallback_adds_a_result_for_each_released_call_without_one(kind, name):
    adapter = get_adapter("messages")
    calls = [{"type": kind, "id": call_id, "name": name, "input": {}} for call_id in ("a", "b")]
    result = {"type": "web_search_tool_result", "tool_use_id": "a", "content": []}
    message = build_anthropic_message(*calls, result, "One moment.")
    ending = adapter.create_stream_ending()
    ending.add_frames(b"".join(build_anthropic_frames(message, split_tokens)))
    events = ending.build_events(adapter.build_fallback_response({}, message, "Sorry."))
    result_event, text_event = (event for event in events if "content_block" in event)
    assert BetaRawContentBlockStartEvent(**result_event).content_block.tool_use_id == "b"
    assert (result_event["index"], text_event["index"]) == (4, 5)
