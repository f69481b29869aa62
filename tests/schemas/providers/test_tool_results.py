"""Tool results, and the calls that produced them."""

import pytest
from hypothesis import given, settings

from scoregate_schemas.exchange import ToolCall
from scoregate_schemas.providers.registry import read_exchange
from tests.schemas.providers.samples import build_chat_response, build_message
from tests.support.strategies import generate_mutations

MCP_CALL = {"type": "mcp_call", "id": "m1", "name": "refund", "arguments": '{"order": 7}'}
SHELL_CALL = {"type": "shell_call", "call_id": "s1", "action": {"commands": ["ls"]}}


def build_shell_items(stdout="", stderr="", **outcome):
    chunk = {"stdout": stdout, "stderr": stderr, "outcome": outcome}
    return [SHELL_CALL, {"type": "shell_call_output", "call_id": "s1", "output": [chunk]}]


HOSTED_CASES = [
    (
        [{"type": "file_search_call", "results": [{"text": "One."}, {}, {"text": "Two."}]}],
        [("file_search", "One."), ("file_search", "Two.")],
    ),
    ([{"type": "file_search_call", "results": None}], []),
    (
        [{"type": "web_search_call", "results": [{"title": "T", "url": "u", "snippet": "S"}]}],
        [("web_search", "T\nu\nS")],
    ),
    ([{"type": "web_search_call", "results": [{"type": "image_result", "image_url": "u"}]}], []),
    (
        [{"type": "code_interpreter_call", "outputs": [{"logs": "42"}, {"url": "u"}]}],
        [("code_interpreter", "42")],
    ),
    ([MCP_CALL | {"output": "Refunded.", "error": None}], [("refund", "Refunded.")]),
    ([MCP_CALL | {"output": None, "error": "Denied"}], [("refund", "Error: Denied")]),
    ([MCP_CALL | {"error": {"code": 500, "message": "Down"}}], [("refund", "Error: Down")]),
    (
        [MCP_CALL | {"error": {"content": [{"type": "text", "text": "No such order"}]}}],
        [("refund", "Error: No such order")],
    ),
    ([MCP_CALL | {"status": "failed"}], [("refund", "Error: the tool call failed")]),
    (
        [{"type": "file_search_call", "status": "failed"}],
        [("file_search", "Error: the tool call failed")],
    ),
    (build_shell_items("a.txt", type="exit", exit_code=0), [("shell", "a.txt")]),
    (
        build_shell_items(stderr="denied", type="exit", exit_code=2),
        [("shell", "Error: exit code 2\ndenied")],
    ),
    (build_shell_items(type="timeout"), [("shell", "Error: timeout")]),
    (
        [
            {"type": "clock_call", "call_id": "c"},
            {"type": "program", "call_id": "p", "code": "1 + 1"},
            {"type": "program_output", "call_id": "p", "result": "2"},
            {"type": "clock_call_output", "call_id": "c", "output": "2027-01-07T10:00:00Z"},
        ],
        [("program", "2"), ("clock", "2027-01-07T10:00:00Z")],
    ),
    ([{"type": "image_generation_call", "result": "aW1hZ2U="}], []),
]


def list_results(messages):
    return [(m.tool_call and m.tool_call.name, m.text) for m in messages if m.role == "tool"]


def build_chat_request(steps):
    """A list in `steps` is one turn's `(call_id, name)` pairs, and a tuple is a result."""
    messages = []
    for step in steps:
        if isinstance(step, list):
            calls = [{"id": call_id, "function": {"name": name}} for call_id, name in step]
            messages.append({"role": "assistant", "tool_calls": calls})
        else:
            messages.append({"role": "tool", "tool_call_id": step[0], "content": step[1]})
    return {"messages": messages}


def build_responses_request(steps):
    items = []
    for step in steps:
        if isinstance(step, list):
            items += [{"type": "function_call", "call_id": i, "name": name} for i, name in step]
        else:
            items.append({"type": "function_call_output", "call_id": step[0], "output": step[1]})
    return {"input": items}


@pytest.mark.parametrize("build_request", [build_chat_request, build_responses_request])
@pytest.mark.parametrize(
    ("steps", "expected_names"),
    [
        ([[("1", "a"), ("2", "b")], ("2", "x"), ("1", "x")], ["b", "a"]),
        ([[("1", "a")], ("1", "x"), [("1", "b")], ("1", "x")], ["a", "b"]),
        ([[("", "a"), ("", "b")], ("", "x"), ("", "x")], ["a", "b"]),
        ([[("1", "a")], ("1", "x"), ("1", "x")], ["a", "a"]),
        ([("1", "x"), [("1", "a")], ("2", "x"), (["1"], "x")], [None, None, None]),
    ],
    ids=["reordered", "reused id", "equal ids", "two results", "no call"],
)
def test_result_is_matched_with_its_call(build_request, steps, expected_names):
    messages = read_exchange(build_request(steps), {}).messages
    assert list_results(messages) == [(name, "x") for name in expected_names]


def test_legacy_function_result_is_matched_by_name():
    messages = [
        {"role": "assistant", "function_call": {"name": "track", "arguments": "{}"}},
        {"role": "function", "name": "track", "content": "Leeds"},
        {"role": "function", "name": "other", "content": "York"},
    ]
    assert read_exchange({"messages": messages}, {}).messages[1:] == [
        ("tool", "Leeds", ToolCall("track", "{}")),
        ("tool", "York", None),
    ]


@pytest.mark.parametrize(("items", "expected"), HOSTED_CASES)
def test_hosted_results_are_read_from_output_and_from_input(items, expected):
    items = [*items, build_message("Done.", role="assistant")]
    exchange = read_exchange({"input": items}, {"output": items})
    assert list_results(exchange.messages) == expected
    assert exchange.hosted_tool_results == exchange.messages[:-1]


def test_answer_is_never_its_own_evidence():
    output = [build_message("a", role="tool"), {"content": "b", "output": "b"}]
    assert read_exchange({}, {"output": output}).hosted_tool_results == []
    assert read_exchange({}, build_chat_response(content="a")).hosted_tool_results == []


@settings(max_examples=100)
@given(generate_mutations([item for items, _ in HOSTED_CASES for item in items]))
def test_any_items_are_read_without_an_exception(items):
    exchange = read_exchange({"input": items}, {"output": items}, "responses")
    for message in exchange.messages + exchange.hosted_tool_results:
        assert isinstance(message.text, str)
