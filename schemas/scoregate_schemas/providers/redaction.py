"""Removes credentials and media from a body before it is published."""

import re
from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.credentials import redact_url
from scoregate_schemas.errors import InputError
from scoregate_schemas.providers.key_classes import KEY_CLASSES

MAX_DEPTH = 200

_CONTAINERS = (dict, list)
_REMOVED_KEY_BY_PARENT = {
    # `key` is a credential in an Azure data source, and in the query parameters for Google's APIs.
    **dict.fromkeys(("parameters", "embedding_dependency"), "key"),
    **dict.fromkeys(("extra_query", "default_query", "query_params", "params"), "key"),
    "audio": "data",
}
_REMOVED_KEY_BY_TYPE = {
    "image_generation_call": "result",
    "redacted_thinking": "data",
    "thinking": "signature",
    "text_editor_code_execution_view_result": "content",
}
_MCP_SERVER_KEYS = ("mcp_servers", "streamableHttpTransport", "streamable_http_transport")
_URL_PATH = re.compile(r"\A((?:[\w+.-]++://)?+[^/?#]*+).*", re.DOTALL)

# The policy reads these values. In a JSON Schema, `password` is the name of a property.
_SCHEMA_KEYS = ("properties", "patternProperties", "$defs", "definitions", "dependentRequired")
_VERBATIM_KEYS = frozenset({*_SCHEMA_KEYS, "context_documents", "arguments"})
_MEDIA_TYPES = (
    *("image_url", "input_image", "image", "output_image", "computer_screenshot"),
    *("input_audio", "audio_url", "video_url", "file", "input_file", "document", "document_url"),
)
_PART_LIST_KEYS = frozenset({"content", "output", "outputs", "images", "input"})


def redact_fields(fields: Body) -> Body:
    """Return a copy without credentials and media. Raise `InputError` past `MAX_DEPTH` levels."""
    redacted: Body = _redact_value(fields, "", MAX_DEPTH)
    return redacted


def is_viewed_media(result: Body) -> bool:
    """Whether `result` is a file that Anthropic's text editor tool returns as base64 `content`."""
    return result.get("file_type") in ("image", "pdf")


def create_depth_error() -> InputError:
    return InputError(f"the body nests deeper than {MAX_DEPTH} levels")


def _redact_value(value: Any, parent_key: str, remaining_depth: int) -> Any:
    if not remaining_depth:
        raise create_depth_error()
    remaining_depth -= 1
    if isinstance(value, list):
        return [
            _redact_value(item, parent_key, remaining_depth)
            if isinstance(item, _CONTAINERS)
            else item
            for item in value
        ]
    kind = value.get("type")
    # A prompt's variables hold the `input_` types under keys that the caller chooses.
    if (
        kind
        and kind in _MEDIA_TYPES
        and (parent_key in _PART_LIST_KEYS or kind.startswith("input_"))
        and not _is_text_document(value)
    ):
        return {"type": kind}
    redacted = {}
    for key, item in value.items():
        key_class = KEY_CLASSES[key]
        if key_class == "credential":
            continue
        if isinstance(item, _CONTAINERS) and key not in _VERBATIM_KEYS:
            redacted[key] = _redact_value(item, key, remaining_depth)
        elif key_class == "url" and isinstance(item, str):
            url = redact_url(item)
            # MCP servers take keys in the path too.
            is_mcp_server = key == "server_url" or parent_key in _MCP_SERVER_KEYS
            redacted[key] = _URL_PATH.sub(r"\1", url) if is_mcp_server else url
        else:
            redacted[key] = item
    if parent_key in _REMOVED_KEY_BY_PARENT:
        redacted.pop(_REMOVED_KEY_BY_PARENT[parent_key], None)
    if kind and isinstance(kind, str) and kind in _REMOVED_KEY_BY_TYPE:
        _remove_blob(redacted, _REMOVED_KEY_BY_TYPE[kind])
    return redacted


def _remove_blob(part: Body, key: str) -> None:
    if key != "content" or is_viewed_media(part):  # the content of a text file is context
        part.pop(key, None)


def _is_text_document(part: Body) -> bool:
    """Whether `part` is one of Anthropic's documents that a policy reads as context."""
    match part:
        case {"type": "document", "source": {"type": "text" | "content"}}:
            return True
    return False
