"""Reads single events of a Messages stream, and ends one that was partly released."""

from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.anthropic_messages import fallback
from scoregate_schemas.providers.anthropic_messages.blocks import is_tool_result
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.frames import TextDelta, decode_frames
from scoregate_schemas.providers.output_format import is_valid_output

_HOSTED_CALL_TYPES = ("server_tool_use", "mcp_tool_use")
# With the results of the provider's own tools. A caller could act on any other block, so it waits.
_RELEASED_BLOCK_TYPES = (
    *("text", "thinking", "redacted_thinking", "mcp_tool_listing", "compaction", "fallback"),
    *_HOSTED_CALL_TYPES,
)


def read_text_deltas(event: Body) -> list[TextDelta] | None:
    match event.get("type"):
        case "content_block_delta":
            return _read_texts(event.get("delta"))
        case "content_block_start" if isinstance(block := event.get("content_block"), dict):
            is_released = block.get("type") in _RELEASED_BLOCK_TYPES or is_tool_result(block)
            return _read_texts(block) if is_released else None
        case "message_start" if isinstance(message := event.get("message"), dict):
            return None if message.get("content") else []
        case "content_block_stop" | "ping":
            return []
    return None if event else []


def _read_texts(fields: Any) -> list[TextDelta] | None:
    """All text blocks are one field, because a sentence or a value can continue in the next."""
    if not isinstance(fields, dict):
        return None
    return [
        TextDelta(0, key, text, key == "text")
        for key in ("thinking", "text")
        if key in fields and (text := read_text(fields[key]))
    ]


class MessagesStreamEnding:
    """The official client requires block indexes without gaps."""

    def __init__(self) -> None:
        self._block_types: list[Any] = []
        self._is_block_open = False
        self._open_calls: dict[str, Body] = {}  # by `id`, until the call's result is released

    def add_frames(self, frames: bytes) -> None:
        for event in decode_frames(frames):
            match event:
                case {"type": "content_block_start", "content_block": dict(block)}:
                    self._block_types.append(block.get("type"))
                    self._is_block_open = True
                    if block.get("type") in _HOSTED_CALL_TYPES:
                        self._open_calls[read_text(block.get("id"))] = block
                    self._open_calls.pop(read_text(block.get("tool_use_id")), None)
                case {"type": "content_block_stop"}:
                    self._is_block_open = False

    def build_events(self, fallback_response: Body) -> list[Body]:
        index, has_text = len(self._block_types), "text" in self._block_types
        events = [{"type": "content_block_stop", "index": index - 1}] if self._is_block_open else []
        message = read_text(fallback_response["content"])
        if has_text and is_valid_output(message, None):  # JSON cannot follow a part of other JSON
            fallback_response = fallback.build_refusal(fallback_response, message)
        if fallback_response["content"]:
            for call in self._open_calls.values():  # the API refuses a history that lacks a result
                events += fallback.build_failed_result_events(call, index)
                index += 1
            events += fallback.build_text_events(f"\n\n{message}" if has_text else message, index)
        elif self._block_types[-1:] == ["text"]:
            events = []  # the official client would parse the incomplete JSON at the block's end
        return events + fallback.build_closing_events(fallback_response)
