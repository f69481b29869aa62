"""Builds the response of the Responses API that replaces a failed answer."""

from collections.abc import Iterable, Iterator
from secrets import token_hex
from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.output_format import is_valid_output

type NamedEvent = tuple[str, Body]  # its type without "response.", and its other fields

# An allowlist, because providers repeat parts of the answer in fields of their own.
_KEPT_KEYS = (
    *("id", "created_at", "completed_at", "model", "usage", "service_tier", "metadata", "user"),
    *("instructions", "previous_response_id", "conversation", "store", "background", "truncation"),
    *("temperature", "top_p", "max_output_tokens", "tools", "tool_choice", "parallel_tool_calls"),
    *("safety_identifier", "prompt_cache_key"),
)
# Marks the ids that no provider has stored, so that any gateway recognises them in a later request.
_MESSAGE_ID_PREFIX = "msg_scoregate_"


def build_response(request: Body, response: Body, message: str) -> Body:
    item = build_message_item(message)
    if not matches_requested_format(request, message):
        item["content"] = [{"type": "refusal", "refusal": message}]
    kept_fields = {key: response[key] for key in _KEPT_KEYS if key in response}
    if isinstance(response.get("text"), dict):  # the request's options; a string is the answer
        kept_fields["text"] = response["text"]
    return kept_fields | {
        "object": "response",
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "output": [item],
    }


def build_message_item(text: str) -> Body:
    return {
        "id": _MESSAGE_ID_PREFIX + token_hex(16),
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": text, "annotations": []}],
    }


def build_stream_events(fallback_response: Body) -> list[Body]:
    empty_response: Body = fallback_response | {
        "status": "in_progress",
        "output": [],
        "usage": None,
    }
    return number_events(
        [
            ("created", {"response": empty_response}),
            ("in_progress", {"response": empty_response}),
            *generate_item_events(fallback_response["output"][0], 0),
            ("completed", {"response": fallback_response}),
        ]
    )


def number_events(events: Iterable[NamedEvent], first_number: int = 0) -> list[Body]:
    return [
        {"type": f"response.{name}", "sequence_number": sequence_number, **fields}
        for sequence_number, (name, fields) in enumerate(events, first_number)
    ]


def generate_item_events(item: Body, output_index: int) -> Iterator[NamedEvent]:
    [part] = item["content"]
    text_key, logprobs = (
        ("refusal", {}) if "refusal" in part else ("text", {"logprobs": list[Any]()})
    )
    location = {"item_id": item["id"], "output_index": output_index, "content_index": 0}
    empty_item = item | {"status": "in_progress", "content": []}
    yield "output_item.added", {"output_index": output_index, "item": empty_item}
    yield "content_part.added", location | {"part": part | {text_key: ""}}
    yield f"{part['type']}.delta", location | {"delta": part[text_key]} | logprobs
    yield f"{part['type']}.done", location | {text_key: part[text_key]} | logprobs
    yield "content_part.done", location | {"part": part}
    yield "output_item.done", {"output_index": output_index, "item": item}


def remove_fallback_ids(request: Body) -> Body:
    """Remove the ids of earlier fallback messages from `input`, as the provider would reject them.

    A message keeps its text. An `item_reference` has no text, so it is removed whole.
    """
    items = request.get("input")
    if not isinstance(items, list) or not any(map(_has_fallback_id, items)):
        return request
    forwarded_items = []
    for item in items:
        if not _has_fallback_id(item):
            forwarded_items.append(item)
        elif "content" in item:
            forwarded_items.append({key: value for key, value in item.items() if key != "id"})
    return request | {"input": forwarded_items}


def _has_fallback_id(item: Any) -> bool:
    return isinstance(item, dict) and str(item.get("id")).startswith(_MESSAGE_ID_PREFIX)


def matches_requested_format(request: Body, message: str) -> bool:
    options = request.get("text")
    output_format = options.get("format") if isinstance(options, dict) else None
    if not isinstance(output_format, dict) or output_format.get("type") in (None, "text"):
        return True
    return is_valid_output(message, output_format.get("schema"))
