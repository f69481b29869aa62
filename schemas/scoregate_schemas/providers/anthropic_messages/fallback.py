"""Builds the Messages response that replaces a failed answer."""

from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.extension import EXTENSION_KEY
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.output_format import is_valid_output

_STOP_KEYS = ("stop_reason", "stop_sequence", "stop_details")
_REQUIRED_USAGE = {"input_tokens": 0, "output_tokens": 0}


def build_response(request: Body, response: Body, message: str) -> Body:
    """The stop reason is `end_turn`, because after `refusal` a client may try another model.

    The official client parses each text block of a JSON answer. A `message` that would fail there
    therefore becomes the explanation of a refusal with no content.
    """
    fields: Body = {key: response[key] for key in ("id", "model") if key in response} | {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": message}],
        "stop_reason": "end_turn",
        "stop_sequence": None,
        "stop_details": None,
        "usage": _REQUIRED_USAGE | _select_numbers(response.get("usage")),
    }
    return fields if matches_requested_format(request, message) else build_refusal(fields, message)


def build_refusal(fallback_response: Body, message: str) -> Body:
    details = {"type": "refusal", "category": None, "explanation": message}
    return fallback_response | {"content": [], "stop_reason": "refusal", "stop_details": details}


def build_stream_events(fallback_response: Body) -> list[Body]:
    message: Body = fallback_response | {"content": []} | dict.fromkeys(_STOP_KEYS)
    events: list[Body] = [{"type": "message_start", "message": message}]
    for index, block in enumerate(fallback_response["content"]):
        events += build_text_events(block["text"], index)
    return events + build_closing_events(fallback_response)


def build_text_events(text: str, index: int) -> list[Body]:
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    return [
        {"type": "content_block_start", "index": index, "content_block": block},
        {"type": "content_block_delta", "index": index, "delta": delta},
        {"type": "content_block_stop", "index": index},
    ]


def build_failed_result_events(call: Body, index: int) -> list[Body]:
    """Return a block that reports the tool of a `server_tool_use` or `mcp_tool_use` as failed."""
    block: Body = {"tool_use_id": call.get("id")}
    if call["type"] == "mcp_tool_use":
        block |= {"type": "mcp_tool_result", "is_error": True, "content": "unavailable"}
    else:
        name = read_text(call.get("name"))
        kind = f"{'tool_search' if name.startswith('tool_search') else name}_tool_result"
        block |= {"type": kind, "content": {"type": f"{kind}_error", "error_code": "unavailable"}}
    return [
        {"type": "content_block_start", "index": index, "content_block": block},
        {"type": "content_block_stop", "index": index},
    ]


def build_closing_events(fallback_response: Body) -> list[Body]:
    delta = {key: fallback_response[key] for key in _STOP_KEYS}
    fields = {k: v for k, v in fallback_response.items() if k in ("usage", EXTENSION_KEY)}
    return [{"type": "message_delta", "delta": delta} | fields, {"type": "message_stop"}]


def _select_numbers(usage: Any, remaining_depth: int = 1) -> Body:
    """Keep the token counts and the cost. A string could repeat a part of the answer."""
    return {
        key: _select_numbers(value, remaining_depth - 1) if isinstance(value, dict) else value
        for key, value in (usage.items() if isinstance(usage, dict) else ())
        if isinstance(value, int | float) or (remaining_depth and isinstance(value, dict))
    }


def matches_requested_format(request: Body, message: str) -> bool:
    match request:
        case {"output_config": {"format": dict(fields)}} | {"output_format": dict(fields)}:
            return is_valid_output(message, fields.get("schema"))
    return True
