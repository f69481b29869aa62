"""Reads the content blocks that both requests and responses have."""

from itertools import groupby
from typing import Any

from scoregate_schemas.codec import Body, filter_objects, format_json_text
from scoregate_schemas.exchange import Message, ToolCall
from scoregate_schemas.providers.content import read_answer, read_text
from scoregate_schemas.providers.tool_call_index import ToolCallIndex

CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use")

_PASSAGE_SEPARATOR = "\n\n"
_RESULT_TEXT_KEYS = ("stdout", "stderr", "text", "content", "error_message")


def list_blocks(content: Any) -> list[Body]:
    """`content` is a list of blocks, a string that stands for a text block, or a single block."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [content] if isinstance(content, dict) else filter_objects(content)


def is_text(block: Body) -> bool:
    return bool(block.get("type", "text") == "text")


def is_tool_result(block: Body) -> bool:
    """Whether `block` is the result of the caller's tool, or of one that the provider ran."""
    return isinstance(kind := block.get("type"), str) and kind.endswith("tool_result")


def join_answer(blocks: list[Body]) -> str:
    """Citations split a sentence into adjacent blocks, while any other block ends a passage.

    Raises `UnreadableResponseError` if a block's `text` has an unexpected type.
    """
    passages = [
        "".join([read_answer(block.get("text")) for block in group])
        for is_passage, group in groupby(blocks, is_text)
        if is_passage
    ]
    return _PASSAGE_SEPARATOR.join(filter(None, passages))


def read_tool_call(block: Body) -> ToolCall:
    """The type of `block` is in `CALL_TYPES`."""
    name, arguments = read_text(block.get("name")), format_json_text(block.get("input"))
    match block["type"]:
        case "server_tool_use":
            return ToolCall(name, arguments, name)
        case "mcp_tool_use":
            return ToolCall(name, arguments, "mcp", read_text(block.get("server_name")))
    # A request offers a toolset as a whole, so it has no schema for the toolset's members.
    return ToolCall(name, arguments, read_text(block.get("toolset_name")) or "function")


def read_tool_results(blocks: list[Body], call_index: ToolCallIndex) -> list[Message]:
    """Add the calls in `blocks` to `call_index`, and return a message for each result."""
    call_index.add_group(
        (block.get("id"), read_tool_call(block))
        for block in blocks
        if block.get("type") in CALL_TYPES
    )
    return [
        Message("tool", _read_result(block), call_index.match_result(block.get("tool_use_id")))
        for block in blocks
        if is_tool_result(block)
    ]


def _read_result(block: Body) -> str:
    """The text of a failure starts with `Error: `. Documents are read separately, as context."""
    error = (
        "the tool call failed" if block.get("is_error") or block.get("status") == "failed" else ""
    )
    texts = []
    for part in list_blocks(block.get("content")):
        if part.get("type") == "browser_state":
            texts.append(format_json_text(part))
        elif part.get("type") != "search_result":
            texts += [read_text(part.get(key)) for key in _RESULT_TEXT_KEYS]
        if return_code := part.get("return_code"):
            error = f"exit code {format_json_text(return_code)}"
        error = read_text(part.get("error_code")) or error
    return "\n".join(filter(None, [error and f"Error: {error}", *texts]))
