"""Reads responses of the Messages API."""

from functools import partial
from typing import Any

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.exchange import Choice, Message
from scoregate_schemas.providers.anthropic_messages.blocks import (
    CALL_TYPES,
    is_text,
    join_answer,
    read_tool_call,
    read_tool_results,
)
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.finish_reasons import normalize_finish_reason
from scoregate_schemas.providers.redaction import is_viewed_media
from scoregate_schemas.providers.response_strings import ResponseSchema
from scoregate_schemas.providers.tool_call_index import ToolCallIndex

SCHEMA = ResponseSchema(
    output_keys=frozenset({"content"}),
    echo_keys=frozenset(),
    echo_object_keys=frozenset(),
    identifier_keys=frozenset(
        {
            *("id", "tool_use_id", "tool_id", "file_id", "request_id", "type", "role", "model"),
            *("stop_reason", "media_type", "inference_geo", "expires_at", "retrieved_at"),
        }
    ),
    enum_values={
        "service_tier": frozenset({"standard", "priority", "batch"}),
        "speed": frozenset({"standard", "fast"}),
    },
    blob_keys=frozenset({"signature", "encrypted_content", "encrypted_index", "encrypted_stdout"}),
    blob_fields=frozenset({("base64", "data"), ("redacted_thinking", "data")}),
    free_form_keys=frozenset({"input"}),
    logprobs_key=None,
)
# The client sends such a response back, and the model continues its turn.
_PAUSE_REASONS = ("pause_turn", "compaction")


def read_choices(response: Body) -> list[Choice]:
    if not isinstance(response.get("content"), list):
        return []
    blocks = filter_objects(response["content"])
    text, stop_reason = join_answer(blocks), read_text(response.get("stop_reason"))
    is_refusal = stop_reason == "refusal"
    if is_refusal and not text and isinstance(details := response.get("stop_details"), dict):
        text = read_text(details.get("explanation"))
    tool_calls, thoughts, is_tool_turn = [], [], stop_reason in _PAUSE_REASONS
    for block in blocks:
        if (kind := block.get("type")) == "thinking":
            thoughts.append(read_text(block.get("thinking")))
        elif kind in CALL_TYPES:
            tool_calls.append(read_tool_call(block))
            is_tool_turn |= kind == "tool_use"  # the provider has already run the others
    return [
        Choice(
            text,
            tool_calls,
            is_tool_turn,
            normalize_finish_reason(stop_reason) or None,
            is_refusal,
            "\n".join(filter(None, thoughts)),
            partial(_list_strings, response),
            list,
        )
    ]


def read_hosted_tool_results(response: Body) -> list[Message]:
    blocks = filter_objects(_redact_blocks(response.get("content")))
    return [result for result in read_tool_results(blocks, ToolCallIndex()) if result.text.strip()]


def redact_response(response: Body) -> Body:
    redacted = SCHEMA.redact(response)
    if "content" in redacted:
        redacted["content"] = _redact_blocks(redacted["content"])
    return redacted


def _redact_blocks(content: Any) -> Any:
    """Remove the media that `SCHEMA` cannot describe."""
    return list(map(_redact_block, content)) if isinstance(content, list) else content


def _redact_block(block: Any) -> Any:
    if isinstance(block, dict) and isinstance(result := block.get("content"), dict):
        data = result.get("content")
        if is_viewed_media(result) and isinstance(data, str) and data.isascii() and " " not in data:
            return block | {"content": {k: v for k, v in result.items() if k != "content"}}
    return block


def _list_strings(response: Body) -> list[str]:
    """A call's `input` is omitted, since a policy reads it as the tool's arguments."""
    blocks = [
        block | {"input": None}
        if isinstance(block, dict) and block.get("type") in CALL_TYPES
        else _redact_block(block)
        for block in response["content"]
    ]
    strings = SCHEMA.list_strings(blocks, response)
    # A client joins all text blocks with no separator, so a phrase can span two passages.
    if len(blocks) > 1 and len(texts := list(filter(is_text, filter_objects(blocks)))) > 1:
        strings.append(join_answer(texts))
    return strings
