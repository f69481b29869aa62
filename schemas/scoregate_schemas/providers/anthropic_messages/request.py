"""Reads requests of the Messages API."""

from typing import Any

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.exchange import Message, ToolCall, ToolName
from scoregate_schemas.providers.anthropic_messages.blocks import (
    CALL_TYPES,
    is_text,
    is_tool_result,
    list_blocks,
    read_tool_call,
    read_tool_results,
)
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.tool_call_index import ToolCallIndex


def read_messages(request: Body) -> list[Message]:
    """Tool results arrive in user messages. Such a message is the user's only if it has text."""
    system_prompt = read_text(request.get("system"), "\n")
    messages = [Message("system", system_prompt)] if system_prompt else []
    call_index = ToolCallIndex()
    for message in filter_objects(request.get("messages")):
        role, content = read_text(message.get("role")), message.get("content")
        if isinstance(content, list):
            messages += read_tool_results(filter_objects(content), call_index)
        text = read_text(content, "" if role == "assistant" else "\n")
        if role and (text or role != "user"):
            messages.append(Message(role, text))
    return messages


def read_prefill(request: Body) -> str:
    """Return the text that ends the conversation, if that is the assistant's."""
    match request.get("messages"):
        case [*_, {"role": "assistant", "content": content}]:
            blocks = list_blocks(content)
            start = max((i + 1 for i, block in enumerate(blocks) if not is_text(block)), default=0)
            return read_text(blocks[start:])
    return ""


def read_tool_calls_by_turn(request: Body) -> list[list[ToolCall]]:
    turns: list[list[ToolCall]] = [[]]
    for message in filter_objects(request.get("messages")):
        blocks = filter_objects(message.get("content"))
        if message.get("role") == "user" and (
            read_text(blocks) or not any(map(is_tool_result, blocks))
        ):
            turns.append([])
        turns[-1] += [read_tool_call(block) for block in blocks if block.get("type") in CALL_TYPES]
    return turns


def read_tool_schemas(request: Body) -> dict[ToolName, Any]:
    tools = filter_objects(request.get("tools"))
    for message in filter_objects(request.get("messages")):
        for block in filter_objects(message.get("content")):
            match block:
                case {"type": "tool_addition", "tool": {"definition": dict(tool)}}:
                    tools.append(tool)
    return {
        ToolName(name): tool.get("input_schema")
        for tool in tools
        if (name := read_text(tool.get("name")))
    }
