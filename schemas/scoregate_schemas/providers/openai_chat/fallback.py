"""Builds the Chat Completions response that replaces a failed answer."""

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.providers.output_format import is_valid_output

# An allowlist, because providers repeat parts of the answer in fields of their own.
_KEPT_KEYS = ("id", "created", "model", "usage", "service_tier", "system_fingerprint")


def build_response(request: Body, response: Body, message: str) -> Body:
    fields: Body = {"role": "assistant", "content": message}
    if not matches_requested_format(request, message):
        fields |= {"content": None, "refusal": message}
    choices = [
        {"index": index, "message": fields, "finish_reason": "stop", "logprobs": None}
        for index in range(len(filter_objects(response.get("choices"))) or 1)
    ]
    kept_fields = {key: response[key] for key in _KEPT_KEYS if key in response}
    return kept_fields | {"object": "chat.completion", "choices": choices}


def build_stream_events(fallback_response: Body) -> list[Body]:
    envelope = fallback_response | {"object": "chat.completion.chunk", "usage": None}
    chunks = [
        envelope
        | {"choices": [{"index": choice["index"], "delta": delta, "finish_reason": reason}]}
        for choice in fallback_response["choices"]
        for delta, reason in ((choice["message"], None), ({}, "stop"))
    ]
    chunks[-1]["usage"] = fallback_response.get("usage") or None
    return chunks


def matches_requested_format(request: Body, message: str) -> bool:
    output_format = request.get("response_format")
    if not isinstance(output_format, dict) or output_format.get("type") in (None, "text"):
        return True
    definition = output_format.get("json_schema")
    return is_valid_output(
        message, definition.get("schema") if isinstance(definition, dict) else None
    )
