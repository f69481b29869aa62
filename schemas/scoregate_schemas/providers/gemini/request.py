"""Reads Gemini requests."""

from collections.abc import Iterator
from typing import Any

from scoregate_schemas.codec import Body, format_json_text
from scoregate_schemas.exchange import Message, ToolCall, ToolName
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.gemini.context import read_code_results, read_inline_text
from scoregate_schemas.providers.gemini.fields import (
    get_field,
    list_contents,
    list_objects,
    list_parts,
)
from scoregate_schemas.providers.gemini.response import read_tool_call
from scoregate_schemas.providers.gemini.tool_schema import convert_to_json_schema
from scoregate_schemas.providers.tool_call_index import ToolCallIndex

# A function's result must be an object, so clients wrap other values in one of these keys.
_WRAPPER_KEYS = frozenset({"result", "output", "content", "return_value"})


def read_messages(request: Body) -> list[Message]:
    messages = []
    if instruction_parts := list_parts(get_field(request, "systemInstruction")):
        messages.append(Message("system", _join_texts(instruction_parts, "\n")))
    calls_by_id, calls_by_name = ToolCallIndex(), ToolCallIndex()
    for content in list_contents(request):
        parts = list_parts(content)
        messages += read_code_results(parts)
        if _is_from_model(content):
            if calls := _list_fields(parts, "functionCall"):
                calls_by_id.add_group((c["id"], read_tool_call(c)) for c in calls if c.get("id"))
                calls_by_name.add_group((c.get("name"), read_tool_call(c)) for c in calls)
            messages.append(Message("assistant", _join_texts(parts, "")))
            continue
        for result in _list_fields(parts, "functionResponse"):
            named_call = calls_by_name.match_result(result.get("name"))
            call = calls_by_id.match_result(result.get("id")) or named_call
            messages.append(Message("tool", "\n".join(_iterate_result_texts(result)), call))
        if _starts_turn(parts):
            messages.append(Message("user", _join_texts(parts, "\n")))
    return messages


def read_tool_calls_by_turn(request: Body) -> list[list[ToolCall]]:
    turns: list[list[ToolCall]] = [[]]
    for content in list_contents(request):
        parts = list_parts(content)
        if _is_from_model(content):
            turns[-1] += map(read_tool_call, _list_fields(parts, "functionCall"))
        elif _starts_turn(parts):
            turns.append([])
    return turns


def read_tool_schemas(request: Body) -> dict[ToolName, Any]:
    return {
        ToolName(name): get_field(function, "parametersJsonSchema")
        or convert_to_json_schema(function.get("parameters"))
        for tool in list_objects(request.get("tools"))
        for function in list_objects(get_field(tool, "functionDeclarations"))
        if (name := read_text(function.get("name")))
    }


def read_request_metadata(request: Body) -> Body:
    return labels if isinstance(labels := request.get("labels"), dict) else {}


def _is_from_model(content: Body) -> bool:
    return read_text(content.get("role")).lower() in ("model", "assistant")


def _starts_turn(parts: list[Body]) -> bool:
    """Function responses have the user's role too, but they continue the model's turn."""
    return any(part.get("text") for part in parts) or not _list_fields(parts, "functionResponse")


def _list_fields(parts: list[Body], key: str) -> list[Body]:
    return [fields for part in parts if isinstance(fields := get_field(part, key), dict)]


def _join_texts(parts: list[Body], separator: str) -> str:
    texts = (read_text(part.get("text")) for part in parts if not part.get("thought"))
    return separator.join(filter(None, texts))


def _iterate_result_texts(result: Body) -> Iterator[str]:
    value = result.get("response")
    if isinstance(value, dict) and len(value) == 1 and _WRAPPER_KEYS.issuperset(value):
        [value] = value.values()
    yield format_json_text(value)
    yield from filter(None, map(read_inline_text, list_parts(result)))
