"""Reads request and response bodies in the forms in which logs hold them."""

import re
from typing import Any

from scoregate_processor.importer.entry import NoAnswerCause, NoAnswerError
from scoregate_processor.importer.placeholders import reject_litellm_markers
from scoregate_schemas.codec import Body, decode_python_json, encode_body
from scoregate_schemas.errors import BrokenStreamError, InputError, ProviderError
from scoregate_schemas.event import MAX_EVENT_BYTES, decode_event_fields
from scoregate_schemas.extension import EXTENSION_KEY, validate_extension
from scoregate_schemas.metadata import decode_request, has_rounded_integer, has_rounded_metadata
from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.frames import decode_frames
from scoregate_schemas.providers.provider_errors import find_error
from scoregate_schemas.providers.registry import (
    ADAPTERS,
    find_request_adapter,
    find_stream_adapter,
)

_EVENT_STREAM_START = re.compile(r"\s*(data|event|id)?:")
# A request has one of these, even if the provider stores its prompt.
_REQUEST_KEYS = frozenset(
    {"messages", "input", "instructions", "contents", "prompt", "model", EXTENSION_KEY}
)
# The responses of the embedding, image, moderation and reranking endpoints.
_OTHER_ENDPOINT_KEYS = frozenset({"data", "embedding", "embeddings", "results"})
_PENDING_STATUSES = ("queued", "in_progress")
_SDK_OPTION_KEYS = ("extra_body", "extra_headers", "extra_query")


def decode_line(line: bytes) -> Body:
    """Parse a line of a log. An id that is an integer over 64 bits becomes a string."""
    if len(line) > MAX_EVENT_BYTES:
        raise InputError(f"the line is larger than {MAX_EVENT_BYTES // 2**20} MiB")
    if not line.startswith(b"{"):
        raise InputError("not a JSON object")
    fields = decode_event_fields(line)
    body = fields.get("body")
    if has_rounded_integer(fields, 1) or (isinstance(body, dict) and has_rounded_metadata(body)):
        fields = decode_python_json(line)
    return fields


def read_request(value: Any) -> Body:
    request = _decode_body("request", value)
    if not isinstance(request, dict):
        raise InputError("the request is not a JSON object")
    request = _merge_extra_body(request)
    if request and _REQUEST_KEYS.isdisjoint(request):
        raise InputError("the request has no `messages`, `input` or `contents`")
    validate_extension(request)
    return request


def read_response(value: Any, request_value: Any) -> tuple[Body, ProviderAdapter]:
    """Return the whole response, assembled if it is a stream, and the adapter of its API."""
    if value is None or is_http_error(value):
        raise NoAnswerError(NoAnswerCause.FAILED_CALL)
    response = _decode_body("response", value)
    if isinstance(response, list) and response:
        response = b"".join(map(_encode_chunk, response))
    if isinstance(response, bytes):
        response = _assemble_stream(response, read_request(request_value))
    if not isinstance(response, dict):
        raise InputError("the response is not a JSON object")
    return response, _find_answer_adapter(response)


def is_http_error(message: Any) -> bool:
    status = isinstance(message, dict) and (message.get("status_code") or message.get("status"))
    return isinstance(status, (str, int, float)) and str(status).startswith(("4", "5"))


def decode_json_column(name: str, text: str) -> Any:
    data = text.encode()
    try:
        return decode_request(data)
    except InputError:
        reject_litellm_markers(data)
    try:
        return decode_python_json(data)
    except InputError as error:
        raise InputError(f"the {name} is a string that is {error}") from None


def _merge_extra_body(request: Body) -> Body:
    """Convert the arguments of an SDK call to the body that the SDK sends."""
    body = {key: value for key, value in request.items() if key not in _SDK_OPTION_KEYS}
    match request:
        case {"extra_body": dict(extra)} | {
            "config": {"http_options": {"extra_body": dict(extra)}}
        }:
            body |= extra
            extensions = request.get(EXTENSION_KEY), extra.get(EXTENSION_KEY)
            if isinstance(extensions[0], dict) and isinstance(extensions[1], dict):
                body[EXTENSION_KEY] = extensions[0] | extensions[1]
    return body


def _encode_chunk(chunk: Any) -> bytes:
    """Return the server-sent event of a chunk that is an object, a string of JSON or `[DONE]`."""
    if isinstance(chunk, str):
        if (text := chunk.removeprefix("data:").strip()) == "[DONE]":
            return b"data: [DONE]\n\n"
        chunk = decode_json_column("chunk of the response", text)
    if not isinstance(chunk, dict):
        raise InputError("a chunk of the response is not a JSON object")
    return b"data: %b\n\n" % encode_body(chunk)


def _find_answer_adapter(response: Body) -> ProviderAdapter:
    if response.get("object") == "text_completion":
        raise NoAnswerError(NoAnswerCause.OTHER_ENDPOINT)
    if response.get("status") in _PENDING_STATUSES:
        raise NoAnswerError(NoAnswerCause.PENDING_RESPONSE)
    for adapter in ADAPTERS:
        if adapter.is_own_response(response):
            if adapter.read_error(response):
                raise NoAnswerError(NoAnswerCause.FAILED_CALL)
            return adapter
    if find_error(response):
        raise NoAnswerError(NoAnswerCause.FAILED_CALL)
    if any(isinstance(response.get(key), list) for key in _OTHER_ENDPOINT_KEYS):
        raise NoAnswerError(NoAnswerCause.OTHER_ENDPOINT)
    raise InputError("the response has no `choices`, `output`, `content` or `candidates` list")


def _decode_body(name: str, value: Any) -> Any:
    """A record of an HTTP message has the body in `body`, beside its headers."""
    value = _decode_string(name, value)
    if isinstance(value, dict) and "body" in value:
        return _decode_string(name, value["body"])
    return value


def _decode_string(name: str, value: Any) -> Any:
    """Return server-sent events as bytes, and parse any other string as JSON."""
    if not isinstance(value, str):
        return value
    if _EVENT_STREAM_START.match(value):
        return value.encode()
    return decode_json_column(name, value)


def _assemble_stream(stream: bytes, request: Body) -> Body:
    first_event = next(decode_frames(stream), {})
    adapter = find_stream_adapter(first_event) or find_request_adapter(request)
    assembler = adapter.create_stream_assembler()
    try:
        assembler.feed(stream)
        return assembler.finish()
    except ProviderError:
        raise NoAnswerError(NoAnswerCause.FAILED_CALL) from None
    except BrokenStreamError as error:
        raise InputError(f"the logged stream {error}") from None
