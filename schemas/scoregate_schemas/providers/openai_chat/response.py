"""Reads Chat Completions responses."""

from functools import partial
from typing import Any

from scoregate_schemas.codec import Body, filter_objects, format_json_text
from scoregate_schemas.errors import ProviderError, UnreadableResponseError
from scoregate_schemas.exchange import Choice, ToolCall
from scoregate_schemas.providers.content import read_answer, read_text
from scoregate_schemas.providers.openai_base import create_response_schema, select_logprobs
from scoregate_schemas.providers.provider_errors import find_error, parse_error

SCHEMA = create_response_schema("choices", ("prompt", "prompt_logprobs", "data_sources"))
ARGUMENT_KEYS = {"function": "arguments", "custom": "input"}

# Servers end a choice with these when they fail during generation.
_FAILED_FINISH_REASONS = ("error", "abort", "network_error", "insufficient_system_resource")
_MAX_CHOICE_COUNT = 128  # the API's own limit; each choice may cost a remote call


def read_choices(response: Body) -> list[Choice]:
    if not isinstance(choices := response.get("choices"), list):
        return []
    if len(choices) > _MAX_CHOICE_COUNT:
        raise UnreadableResponseError
    return [
        _read_choice(choice, None if index else response) for index, choice in enumerate(choices)
    ]


def read_error(response: Body) -> ProviderError | None:
    if error := find_error(response):
        return parse_error(error)
    for choice in filter_objects(response.get("choices")):
        if is_failed_choice(choice):
            return parse_error(choice.get("error"))
    return None


def is_failed_choice(choice: Body) -> bool:
    return choice.get("finish_reason") in _FAILED_FINISH_REASONS or (
        "error" in choice and find_error(choice) is not None
    )


def read_tool_calls(message: Body) -> list[ToolCall]:
    if not (message.get("tool_calls") or message.get("function_call")):
        return []
    return [call for _, call in read_tool_calls_with_ids(message)]


def read_tool_calls_with_ids(message: Body) -> list[tuple[Any, ToolCall]]:
    """Return `(call_id, call)` pairs. A legacy `function_call` has no id."""
    entries = filter_objects(message.get("tool_calls"))
    entries.append({"function": message.get("function_call")})
    return [(entry.get("id"), call) for entry in entries if (call := _read_tool_call(entry))]


def read_reasoning(message: Body) -> str:
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        return read_text(reasoning)
    if isinstance(message.get("content"), str) and "reasoning_details" not in message:
        return ""
    parts = [part.get("thinking") for part in filter_objects(message.get("content"))]
    for detail in filter_objects(message.get("reasoning_details")):
        parts.append(detail.get("text") or detail.get("summary"))
    return "\n".join(filter(None, map(read_text, parts)))


def _read_choice(choice: Any, envelope_source: Body | None) -> Choice:
    message = choice.get("message") if isinstance(choice, dict) else None
    if not isinstance(message, dict):
        raise UnreadableResponseError
    text = read_answer(message.get("content"))
    refusal = message.get("refusal")
    if refusal and not text.strip():
        text = read_answer(refusal)
    if not text and isinstance(audio := message.get("audio"), dict):
        text = read_answer(audio.get("transcript"))
    tool_calls = read_tool_calls(message)
    finish_reason = choice.get("finish_reason")
    return Choice(
        text,
        tool_calls,
        bool(tool_calls),
        finish_reason if isinstance(finish_reason, str) else None,
        bool(refusal),
        read_reasoning(message),
        partial(SCHEMA.list_strings, choice, envelope_source),
        partial(_list_logprobs, choice),
    )


def _read_tool_call(entry: Body) -> ToolCall | None:
    for kind, argument_key in ARGUMENT_KEYS.items():
        call = entry.get(kind)
        # Some providers fill the unused field with an empty placeholder.
        if isinstance(call, dict) and (call.get("name") or call.get(argument_key)):
            arguments = format_json_text(call.get(argument_key))
            return ToolCall(read_text(call.get("name")), arguments, kind)
    return None


def _list_logprobs(choice: Body) -> list[float]:
    if not isinstance(logprobs := choice.get("logprobs"), dict):
        return []
    return select_logprobs(logprobs.get("content") or logprobs.get("refusal"))
