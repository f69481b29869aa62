import pytest

from scoregate_schemas.errors import BrokenStreamError, ProviderError
from scoregate_schemas.exchange import ToolCall
from scoregate_schemas.providers.registry import get_adapter, read_exchange
from scoregate_schemas.providers.stream_assembler import DONE_FRAME
from tests.schemas.providers.samples import (
    assemble_stream,
    build_call_item,
    build_closing_event,
    build_event,
    build_message,
    encode_events,
    read_choices,
    read_delivered_text,
)

ADAPTER = get_adapter("responses")
CALL = build_call_item("find")
SEARCH = {"type": "web_search_call", "action": {"query": "parcel"}}
COMMENTARY = build_message("I will check.", phase="commentary")


def assemble_events(*events):
    return assemble_stream(ADAPTER, encode_events(*events))


def list_answers(*events):
    return [choice.text for choice in read_choices(assemble_events(*events))]


def build_text_delta(text, **fields):
    return build_event("output_text.delta", delta=text, **fields)


@pytest.mark.parametrize(
    ("output", "text", "is_tool_turn"),
    [
        ([SEARCH, build_message("a"), build_message("b")], "a\n\nb", False),
        ([COMMENTARY, build_message('{"eta": 2}', phase="final_answer")], '{"eta": 2}', False),
        ([COMMENTARY, build_message("")], "", False),
        ([CALL, COMMENTARY], "", True),
        ([build_message("a"), CALL, build_message("")], "a", True),
        ([CALL, build_message(" ")], " ", True),
        ([{"type": "mcp_approval_request", "name": "pay"}], "", True),
        ([], "", False),
        ([build_message("a", type=None)], "a", False),
    ],
)
def test_answer_is_the_final_messages(output, text, is_tool_turn):
    [choice] = read_choices({"output": output})
    assert (choice.text, choice.is_tool_turn) == (text, is_tool_turn)


@pytest.mark.parametrize("output", ["hidden", [{"content": {"text": "hidden"}}]])
def test_unexpected_shape_is_unreadable_and_not_empty(output):
    assert read_choices({"output": output}) == []


def test_word_that_spans_two_messages_is_read():
    assert "banned" in read_delivered_text({"output": [build_message("ban"), build_message("ned")]})


@pytest.mark.parametrize("variable", ["API_KEY", "id", "encrypted_content", "logprobs"])
def test_redaction_keeps_the_variables_of_a_shell_call(variable):
    response = {"output": [{"type": "shell_call", "action": {"env": {variable: "banned"}}}]}
    assert ADAPTER.redact_response(response) == response


def test_tools_with_one_name_have_the_schemas_of_their_namespaces():
    tools = [
        {
            "type": "namespace",
            "name": name,
            "tools": [{"name": "find", "parameters": {"title": name}}],
        }
        for name in ("crm", "shop")
    ]
    calls = [build_call_item("find", namespace=name) for name in ("crm", "shop", "unknown", None)]

    def list_schemas(offered_tools):
        exchange = read_exchange({"input": "a", "tools": offered_tools}, {"output": calls})
        return [exchange.tool_schemas.get(c.qualified_name) for c in exchange.choices[0].tool_calls]

    assert list_schemas(tools) == [{"title": "crm"}, {"title": "shop"}, None, None]
    assert list_schemas(tools[:1]) == [{"title": "crm"}, None, None, {"title": "crm"}]


def test_turn_after_a_fallback_has_no_id_that_the_provider_lacks():
    response = {
        "id": "r1",
        "conversation": {"id": "c1"},
        "output": [build_message("a", id="msg_1")],
    }
    fallback = ADAPTER.build_fallback_response({}, response, "Sorry.")
    assert (fallback["id"], fallback["conversation"]) == ("r1", {"id": "c1"})
    [item] = fallback["output"]
    stored = {"type": "item_reference", "id": "msg_0"}
    request = {"input": [stored, {"type": "item_reference", "id": item["id"]}, item]}
    item_without_id = {key: value for key, value in item.items() if key != "id"}
    assert ADAPTER.build_upstream_request(request) == {"input": [stored, item_without_id]}


def test_streamed_commentary_is_read_but_is_not_the_answer():
    final = build_message("Monday")
    events = [
        build_event("output_item.added", output_index=0, item=COMMENTARY | {"content": []}),
        build_text_delta("I will check.", output_index=0),
        build_event("output_text.done", output_index=0, text="I will check."),
        build_text_delta("Monday", output_index=1),
    ]
    for closing_output in ([COMMENTARY, final], [final], []):
        response = assemble_events(*events, build_closing_event(*closing_output))
        assert [choice.text for choice in read_choices(response)] == ["Monday"]
        assert "I will check." in read_delivered_text(response)


@pytest.mark.parametrize(
    "event",
    [
        build_text_delta("a"),
        build_event("output_text.done", text="a"),
        build_event("refusal.done", refusal="a"),
        build_event("content_part.done", part={"type": "output_text", "text": "a"}),
        build_event("output_item.done", item=build_message("a")),
    ],
)
def test_answer_that_the_closing_event_omits_or_alters_is_scored(event):
    assert list_answers(event, build_closing_event({"type": "reasoning"})) == ["a"]
    assert list_answers(event, build_closing_event(build_message("b"))) == ["b", "a"]
    assert list_answers(event, build_closing_event(build_message("a"))) == ["a"]


@pytest.mark.parametrize(
    "name", ["future.delta", "reasoning_text.delta", "mcp_call_arguments.delta"]
)
@pytest.mark.parametrize("key", ["delta", "future"])
def test_word_split_across_events_of_any_type_is_read(name, key):
    events = [
        build_event(name, output_index=0, item_id=f"id{index}", **{key: text})
        for index, text in enumerate(["ba", "n", "n", "ed"])
    ]
    assert "banned" in read_delivered_text(assemble_events(*events, build_closing_event()))


def test_items_that_the_closing_event_omits_keep_their_order():
    done_call = build_event("output_item.done", item=CALL)
    [choice] = read_choices(assemble_events(done_call, build_closing_event(build_message("a"))))
    assert (choice.text, choice.tool_calls, choice.is_tool_turn) == (
        "a",
        [ToolCall("find", "{}")],
        True,
    )
    [choice] = read_choices(assemble_events(build_text_delta("a"), build_closing_event(SEARCH)))
    assert (choice.text, choice.is_tool_turn) == ("a", False)


@pytest.mark.parametrize(
    ("event", "status", "code"),
    [
        ({"type": "error", "code": "context_length_exceeded"}, 400, "context_length_exceeded"),
        ({"type": "error", "error": {"code": "insufficient_quota"}}, 429, "insufficient_quota"),
        (build_event("error"), 502, "provider_error"),
        (build_event("failed", response={}), 502, "provider_error"),
        (build_event("completed", response={"status": "failed"}), 502, "provider_error"),
    ],
)
def test_error_event_has_its_code_and_a_status(event, status, code):
    with pytest.raises(ProviderError) as raised:
        assemble_events(event, build_closing_event())
    assert (raised.value.status, raised.value.code) == (status, code)


@pytest.mark.parametrize(
    "stream",
    [
        encode_events(build_text_delta("a")) + DONE_FRAME,
        encode_events(build_text_delta({"text": "hidden"}), build_closing_event()),
        encode_events(build_text_delta("a", output_index=[]), build_closing_event()),
        encode_events(build_closing_event(build_message("hidden")), build_closing_event()),
    ],
)
def test_incomplete_or_unreadable_stream_is_broken(stream):
    with pytest.raises(BrokenStreamError):
        assemble_stream(ADAPTER, stream)
