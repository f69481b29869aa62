"""Reads Chat Completions requests."""

from typing import Any

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.exchange import Message, ToolCall, ToolName
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.openai_base import read_tool_definitions
from scoregate_schemas.providers.openai_chat.response import (
    read_tool_calls,
    read_tool_calls_with_ids,
)
from scoregate_schemas.providers.tool_call_index import ToolCallIndex


def read_messages(request: Body) -> list[Message]:
    messages = []
    calls_by_id, calls_by_name = ToolCallIndex(), ToolCallIndex()
    for message in _get_messages(request):
        role, call = read_text(message.get("role")), None
        if role == "tool":
            call = calls_by_id.match_result(message.get("tool_call_id"))
        elif role == "function":
            role, call = "tool", calls_by_name.match_result(message.get("name"))
        elif message.get("tool_calls") or message.get("function_call"):
            calls = read_tool_calls_with_ids(message)
            calls_by_id.add_group(calls)
            calls_by_name.add_group((named_call.name, named_call) for _, named_call in calls)
        if role:
            messages.append(Message(role, read_text(message.get("content"), "\n"), call))
    return messages


def read_tool_calls_by_turn(request: Body) -> list[list[ToolCall]]:
    turns: list[list[ToolCall]] = [[]]
    for message in _get_messages(request):
        if message.get("role") == "user":
            turns.append([])
        turns[-1] += read_tool_calls(message)
    return turns


def read_tool_schemas(request: Body) -> dict[ToolName, Any]:
    tools = filter_objects(request.get("tools")) + filter_objects(request.get("functions"))
    for message in _get_messages(request):
        tools += filter_objects(message.get("tools"))
    return read_tool_definitions(tools)


def _get_messages(request: Body) -> list[Body]:
    messages = request.get("messages")
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    return filter_objects(messages)
