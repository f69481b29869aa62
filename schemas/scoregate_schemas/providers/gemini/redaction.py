"""Removes credentials, media and opaque state from Gemini's bodies."""

from collections.abc import Callable
from typing import Any

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.providers.gemini.context import MEDIA_KEYS, is_text_blob
from scoregate_schemas.providers.gemini.fields import list_spellings
from scoregate_schemas.providers.gemini.response import LOGPROBS_KEY, SCHEMA, compact_logprobs
from scoregate_schemas.providers.redaction import MAX_DEPTH, create_depth_error, redact_fields

_CONTENT_KEYS = list_spellings("contents", "systemInstruction")
# A policy reads these, and the application chooses their keys.
_VERBATIM_KEYS = list_spellings("args", "response", "functionDeclarations")
# The last two hold credentials under names that `redact_fields` lacks, such as `apiKeyString`.
_REMOVED_KEYS = list_spellings("thoughtSignature", "partMetadata", "authConfig", "apiAuth")
_MEDIA_DESCRIPTION_KEYS = list_spellings("mimeType", "displayName")


def redact_request(request: Body) -> Body:
    redacted = redact_fields({k: v for k, v in request.items() if k not in _CONTENT_KEYS})
    for key in _CONTENT_KEYS.intersection(request):
        redacted[key] = _redact_value(request[key], MAX_DEPTH)
    if "tools" in request:
        redacted["tools"] = _map_objects(_redact_tool, request["tools"])
    return redacted


def redact_response(response: Body) -> Body:
    redacted = SCHEMA.redact(response)
    candidates = (filter_objects(body.get("candidates")) for body in (response, redacted))
    for candidate, redacted_candidate in zip(*candidates, strict=True):
        if LOGPROBS_KEY in candidate:
            redacted_candidate[LOGPROBS_KEY] = compact_logprobs(candidate[LOGPROBS_KEY])
    return redacted


def _redact_value(value: Any, remaining_depth: int) -> Any:
    if not remaining_depth:
        raise create_depth_error()
    if isinstance(value, list):
        return [_redact_value(item, remaining_depth - 1) for item in value]
    if not isinstance(value, dict):
        return value
    redacted = {}
    for key, item in value.items():
        if key in _REMOVED_KEYS:
            continue
        if isinstance(item, str) or key in _VERBATIM_KEYS:
            redacted[key] = item
        elif key in MEDIA_KEYS:
            redacted[key] = _map_objects(_redact_media, item)
        else:
            redacted[key] = _redact_value(item, remaining_depth - 1)
    return redacted


def _redact_media(media: Body) -> Body:
    """A text file stays, as it is context. A file's URI can be signed."""
    redacted = {key: media[key] for key in _MEDIA_DESCRIPTION_KEYS.intersection(media)}
    if is_text_blob(media) and "data" in media:
        redacted["data"] = media["data"]
    return redacted


def _redact_tool(tool: Body) -> Body:
    declarations = {key: tool[key] for key in _VERBATIM_KEYS.intersection(tool)}
    options = redact_fields({key: tool[key] for key in tool if key not in declarations})
    return declarations | dict(_redact_value(options, MAX_DEPTH))


def _map_objects(convert: Callable[[Body], Body], value: Any) -> Any:
    """Convert `value` if it is an object, or the objects in it if it is a list."""
    if isinstance(value, list):
        return [convert(item) if isinstance(item, dict) else item for item in value]
    return convert(value) if isinstance(value, dict) else value
