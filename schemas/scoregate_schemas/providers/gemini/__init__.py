"""Google's Gemini API: `generateContent` and `streamGenerateContent`."""

import re
from collections.abc import Container

from scoregate_schemas.codec import Body
from scoregate_schemas.errors import InputError
from scoregate_schemas.extension import EXTENSION_KEY
from scoregate_schemas.providers.adapter_base import AdapterBase
from scoregate_schemas.providers.continuation import Continuation
from scoregate_schemas.providers.gemini import (
    context,
    errors,
    fallback,
    incremental,
    redaction,
    request,
    response,
)
from scoregate_schemas.providers.gemini.continuation import TOKEN_KEY, GeminiContinuation
from scoregate_schemas.providers.gemini.fields import get_field, list_spellings
from scoregate_schemas.providers.gemini.routes import MAIN_PATH, ROUTES
from scoregate_schemas.providers.gemini.stream import GeminiStreamAssembler
from scoregate_schemas.providers.stream_assembler import StreamAssembler, encode_frames

_CHECKED_PATH = re.compile(r"([^/:]++):(?:generateContent|(streamGenerateContent))\Z")
_TOKEN_KEYS = list_spellings(TOKEN_KEY)
_UNFORWARDED_KEYS = _TOKEN_KEYS | {EXTENSION_KEY}
_TOKEN_REFUSAL = (
    f"{TOKEN_KEY} would resume an answer whose beginning is unchecked; "
    "omit it, as the gateway follows continuations itself"
)
_SCORED_REQUEST_KEYS = list_spellings(
    "model", "contents", "systemInstruction", "tools", "generationConfig", "cachedContent", "labels"
)


class GeminiAdapter(AdapterBase):
    """An event's request also has `model` and `stream`, which the API takes from the path."""

    name = "gemini"
    path = MAIN_PATH
    routes = ROUTES
    response_schema = response.SCHEMA
    keep_alive_frame = b"\n\n"  # the SDK would parse a comment as JSON
    has_json_array_streams = True

    read_messages = staticmethod(request.read_messages)
    read_tool_calls_by_turn = staticmethod(request.read_tool_calls_by_turn)
    read_tool_schemas = staticmethod(request.read_tool_schemas)
    read_request_metadata = staticmethod(request.read_request_metadata)
    read_request_context = staticmethod(context.read_request_context)
    read_response_context = staticmethod(context.read_response_context)
    read_expected_context = staticmethod(context.read_expected_context)
    read_hosted_tool_results = staticmethod(context.read_hosted_tool_results)
    read_choices = staticmethod(response.read_choices)
    read_error = staticmethod(errors.read_error)
    redact_request = staticmethod(redaction.redact_request)
    redact_response = staticmethod(redaction.redact_response)
    read_text_deltas = staticmethod(incremental.read_text_deltas)
    create_stream_ending = incremental.GeminiStreamEnding
    build_fallback_response = staticmethod(fallback.build_response)
    build_error_body = staticmethod(errors.build_error_body)
    encode_stream = staticmethod(encode_frames)

    def is_own_request(self, request: Body) -> bool:
        return bool(request.get("contents"))

    def is_own_response(self, response: Body) -> bool:
        # This runs for every event of every API, and `in` is faster than a failing `isinstance`.
        return (
            ("candidates" in response and isinstance(response["candidates"], list))
            or ("promptFeedback" in response and isinstance(response["promptFeedback"], dict))
            or ("prompt_feedback" in response and isinstance(response["prompt_feedback"], dict))
        )

    def is_own_stream(self, first_event: Body) -> bool:
        return self.is_own_response(first_event)

    def read_url_fields(self, path: str, query_keys: Container[str]) -> Body:
        if any(key in query_keys for key in _TOKEN_KEYS):  # Google binds a query to fields too
            raise InputError(_TOKEN_REFUSAL)
        if not (match := _CHECKED_PATH.search(path)):
            return {}
        return {"model": match[1], "stream": bool(match[2])}

    def build_path(self, request: Body) -> str:
        method = "streamGenerateContent?alt=sse" if request.get("stream") else "generateContent"
        return f"models/{request['model']}:{method}"

    def validate_request(self, request: Body) -> None:
        if any(map(request.get, _TOKEN_KEYS)):
            raise InputError(_TOKEN_REFUSAL)

    def build_question_request(self, model: str, question: str, is_streamed: bool) -> Body:
        contents = [{"role": "user", "parts": [{"text": question}]}]
        return {"model": model, "stream": is_streamed, "contents": contents}

    def build_upstream_request(self, request: Body) -> Body:
        """An empty token is removed too, because it could hide an earlier duplicate of its key."""
        if _UNFORWARDED_KEYS.isdisjoint(request):
            return request
        return {key: value for key, value in request.items() if key not in _UNFORWARDED_KEYS}

    def select_request_fields(self, fields: Body) -> Body:
        return {key: value for key, value in fields.items() if key in _SCORED_REQUEST_KEYS}

    def read_model(self, body: Body) -> str | None:
        model = get_field(body, "modelVersion") or body.get("model")
        return model.removeprefix("models/") if isinstance(model, str) else None

    def read_response_id(self, response: Body) -> str | None:
        return (
            response_id
            if isinstance(response_id := get_field(response, "responseId"), str)
            else None
        )

    def matches_requested_format(self, request: Body, message: str) -> bool:
        return True  # the SDK raises for no answer

    def create_continuation(self, request_json: bytes) -> Continuation:
        return GeminiContinuation(request_json)

    def create_stream_assembler(self) -> StreamAssembler:
        return GeminiStreamAssembler()

    def build_stream_events(self, fallback_response: Body) -> list[Body]:
        return [fallback_response]

    def encode_error_frame(self, error_body: Body) -> bytes:
        return encode_frames([error_body])
