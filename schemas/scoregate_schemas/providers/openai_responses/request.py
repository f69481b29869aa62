"""Reads requests of the Responses API."""

from typing import Any

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.exchange import ExpectedContext, Message, ToolCall, ToolName
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.openai_base import read_tool_definitions
from scoregate_schemas.providers.openai_responses.messages import convert_items
from scoregate_schemas.providers.openai_responses.response import read_tool_call

# For each prefix of a tool's `type`, the `include` value without which its results are omitted.
_INCLUDE_VALUES = {
    "file_search": "file_search_call.results",
    "web_search": "web_search_call.results",
    "code_interpreter": "code_interpreter_call.outputs",
}


def read_messages(request: Body) -> list[Message]:
    messages = list(convert_items(_get_items(request)))
    if instructions := read_text(request.get("instructions")):
        messages.insert(0, Message("system", instructions))
    return messages


def read_tool_calls_by_turn(request: Body) -> list[list[ToolCall]]:
    turns: list[list[ToolCall]] = [[]]
    for item in _get_items(request):
        if item.get("role") == "user":
            turns.append([])
        elif call := read_tool_call(item):
            turns[-1].append(call)
    return turns


def read_tool_schemas(request: Body) -> dict[ToolName, Any]:
    tools = filter_objects(request.get("tools"))
    for item in _get_items(request):
        tools += filter_objects(item.get("tools"))
    return read_tool_definitions(tools)


def read_expected_context(request: Body) -> ExpectedContext:
    included = include if isinstance(include := request.get("include"), list) else []
    prefixes = ("mcp", "shell", *(k for k, value in _INCLUDE_VALUES.items() if value in included))
    tool_types = (read_text(tool.get("type")) for tool in filter_objects(request.get("tools")))
    return ExpectedContext(has_tool_results=any(kind.startswith(prefixes) for kind in tool_types))


def _get_items(request: Body) -> list[Body]:
    items = request.get("input")
    return [{"role": "user", "content": items}] if isinstance(items, str) else filter_objects(items)
