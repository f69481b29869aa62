"""Reads responses of the Responses API."""

from functools import partial
from typing import Any

from scoregate_schemas.codec import Body, filter_objects, format_json_text
from scoregate_schemas.errors import ProviderError
from scoregate_schemas.exchange import Choice, ToolCall
from scoregate_schemas.providers.content import read_answer, read_text
from scoregate_schemas.providers.openai_base import create_response_schema, select_logprobs
from scoregate_schemas.providers.provider_errors import find_error, parse_error
from scoregate_schemas.providers.redaction import redact_fields

_ECHO_KEYS = (
    *("instructions", "input", "prompt", "previous_response_id", "conversation", "include"),
    *("truncation", "prompt_cache_key", "prompt_cache_retention"),
    *("prompt_cache_options", "context_management"),
)
SCHEMA = create_response_schema("output", _ECHO_KEYS)
# The field of an assembled response with the answers in which its stream differs from `output`.
STREAMED_ANSWERS_KEY = "streamed_texts"
MESSAGE_SEPARATOR = "\n\n"

_MAX_STREAMED_ANSWER_COUNT = 2
_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation", "code", "queries")
# These items repeat tool definitions of the request, with any credentials for MCP servers.
_TOOL_ECHO_TYPES = ("tool_search_output", "additional_tools")


def read_choices(response: Body) -> list[Choice]:
    if not isinstance(response.get("output"), list):
        return []
    answers: list[str] = []
    reasoning_parts: list[str] = []
    tool_calls: list[ToolCall] = []
    is_tool_turn = is_refusal = False
    for item in filter_objects(response["output"]):
        if is_message(item):
            text = read_answer(item.get("content"))
            if text and not is_commentary(item):
                answers.append(text)
                is_tool_turn = is_tool_turn and text.isspace()
            is_refusal |= any(part.get("refusal") for part in filter_objects(item.get("content")))
        elif item["type"] == "reasoning":
            reasoning_parts += (read_text(item.get(key), "\n") for key in ("summary", "content"))
        elif call := read_tool_call(item):
            tool_calls.append(call)
            is_tool_turn = True
    texts = [MESSAGE_SEPARATOR.join(answers)]
    if isinstance(streamed_answers := response.get(STREAMED_ANSWERS_KEY), list):
        texts += map(read_answer, streamed_answers[:_MAX_STREAMED_ANSWER_COUNT])
    finish_reason = _read_finish_reason(response, is_tool_turn)
    reasoning = "\n".join(filter(None, reasoning_parts))
    return [
        Choice(
            text,
            tool_calls,
            is_tool_turn,
            finish_reason,
            is_refusal,
            reasoning,
            list if index else partial(_list_strings, response),
            partial(_list_logprobs, response),
        )
        for index, text in enumerate(texts)
    ]


def read_error(response: Body) -> ProviderError | None:
    if (error := find_error(response)) or response.get("status") == "failed":
        return parse_error(error)
    return None


def read_tool_call(item: Body) -> ToolCall | None:
    kind = read_text(item.get("type"))
    if not kind.endswith(("_call", "_approval_request")):
        return None
    kind = kind.removesuffix("_call").removesuffix("_tool")
    arguments = next((item[key] for key in _ARGUMENT_KEYS if item.get(key) is not None), None)
    if kind == "function" and not (item.get("name") or arguments):
        return None
    name, namespace = read_text(item.get("name")) or kind, read_text(item.get("namespace"))
    return ToolCall(name, format_json_text(arguments), kind, namespace)


def redact_response(response: Body) -> Body:
    redacted = SCHEMA.redact(response)
    if isinstance(output := redacted.get("output"), list):
        redacted["output"] = list(map(redact_item, output))
    return redacted


def redact_item(item: Any) -> Any:
    if isinstance(item, dict) and item.get("type") in _TOOL_ECHO_TYPES and "tools" in item:
        return item | redact_fields({"tools": item["tools"]})
    return item


def is_message(item: Body) -> bool:
    return (item.get("type") or "message") == "message"


def is_commentary(item: Body) -> bool:
    """Whether a message is a progress note of the model, and not a part of its answer."""
    return item.get("phase") == "commentary"


def list_message_texts(output: Any) -> list[str]:
    """Return the text of each message, commentary included."""
    return [read_answer(item.get("content")) for item in filter_objects(output) if is_message(item)]


def _read_finish_reason(response: Body, is_tool_turn: bool) -> str | None:
    status = read_text(response.get("status"))
    if status == "incomplete":
        details = response.get("incomplete_details")
        reason = read_text(details.get("reason")) if isinstance(details, dict) else ""
        return "length" if reason == "max_output_tokens" else reason or status
    if status in ("completed", "complete"):
        return "tool_calls" if is_tool_turn else "stop"
    return status or None


def _list_strings(response: Body) -> list[str]:
    output = list(map(redact_item, response["output"]))
    strings = SCHEMA.list_strings(output, response)
    # The SDK's `output_text` concatenates all messages, so a phrase can span two of them.
    if concatenated := "".join(list_message_texts(output)):
        strings.append(concatenated)
    return strings


def _list_logprobs(response: Body) -> list[float]:
    return [
        logprob
        for item in filter_objects(response["output"])
        for part in filter_objects(item.get("content"))
        for logprob in select_logprobs(part.get("logprobs"))
    ]
