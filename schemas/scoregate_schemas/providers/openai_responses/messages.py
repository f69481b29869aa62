"""Converts the items of the Responses API, in `input` or `output`, to messages."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from scoregate_schemas.codec import Body, filter_objects, format_json_text
from scoregate_schemas.exchange import Message, ToolCall
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.openai_responses.response import is_message, read_tool_call
from scoregate_schemas.providers.tool_call_index import ToolCallIndex


def read_hosted_tool_results(response: Body) -> list[Message]:
    items = filter_objects(response.get("output"))
    results = convert_items([i for i in items if "role" not in i and not is_message(i)])
    return [message for message in results if message.text.strip()]


def convert_items(items: list[Body]) -> Iterator[Message]:
    """Yield each message and each tool result. A search yields one message for each hit."""
    call_index = ToolCallIndex()
    pairs = [(item, None if "role" in item else _read_call(item)) for item in items]
    for is_call, group in groupby(pairs, lambda pair: pair[1] is not None):
        if is_call:
            calls = [(item, call) for item, call in group if call]
            call_index.add_group((i["call_id"], call) for i, call in calls if "call_id" in i)
            for item, call in calls:  # most hosted tools put the result in the call's own item
                yield from (Message("tool", t, call) for t in _list_result_texts(item) if t)
            continue
        for item, _ in group:
            if role := read_text(item.get("role")):
                yield Message(role, read_text(item.get("content"), "\n"))
            elif "output" in item or item.get("type") == "program_output":
                # The output of a local shell call has the call's id in `id`.
                call_id = item.get("call_id", item.get("id"))
                yield Message("tool", _read_output(item), call_index.match_result(call_id))


def _read_call(item: Body) -> ToolCall | None:
    if item.get("type") == "program":
        return ToolCall("program", read_text(item.get("code")), "program")
    return read_tool_call(item)


def _list_result_texts(item: Body) -> list[str]:
    if item.get("status") == "failed" and not item.get("outputs"):
        return [_read_output(item)]
    match item.get("type"):
        case "file_search_call":
            return [read_text(hit.get("text")) for hit in filter_objects(item.get("results"))]
        case "web_search_call":
            return [
                _join_fields(hit, "title", "url", "snippet")
                for hit in filter_objects(item.get("results"))
                if hit.get("snippet")
            ]
        case "code_interpreter_call":
            return [read_text(output.get("logs")) for output in filter_objects(item.get("outputs"))]
    return [_read_output(item)]


def _read_output(item: Body) -> str:
    """Return the item's output. If the item reports a failure, the first line is `Error: ...`."""
    output = item.get("result" if item.get("type") == "program_output" else "output")
    if item.get("type") == "shell_call_output" and isinstance(output, list):
        return "\n".join(filter(None, map(_read_shell_chunk, filter_objects(output))))
    error = item.get("error") or (item.get("status") == "failed" and "the tool call failed")
    return _prepend_error(_read_error_message(error) if error else "", _read_value(output))


def _read_shell_chunk(chunk: Body) -> str:
    error = ""
    match chunk.get("outcome"):
        case {"type": "timeout"}:
            error = "timeout"
        case {"exit_code": int(exit_code)} if exit_code:
            error = f"exit code {exit_code}"
    return _prepend_error(error, _join_fields(chunk, "stdout", "stderr"))


def _read_error_message(error: Any) -> str:
    message = (error.get("message") or error.get("content")) if isinstance(error, dict) else None
    return _read_value(message) or format_json_text(error)


def _read_value(value: Any) -> str:
    return format_json_text(value) if isinstance(value, dict) else read_text(value, "\n")


def _prepend_error(error: str, text: str) -> str:
    return "\n".join(filter(None, (error and f"Error: {error}", text)))


def _join_fields(fields: Body, *keys: str) -> str:
    return "\n".join(filter(None, (read_text(fields.get(key)) for key in keys)))
