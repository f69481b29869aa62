"""Anthropic's Messages API."""

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.adapter_base import AdapterBase
from scoregate_schemas.providers.anthropic_messages import (
    context,
    errors,
    fallback,
    incremental,
    request,
    response,
)
from scoregate_schemas.providers.anthropic_messages.routes import ROUTES
from scoregate_schemas.providers.anthropic_messages.stream import MessagesStreamAssembler
from scoregate_schemas.providers.stream_assembler import StreamAssembler, encode_frames

_SCORED_REQUEST_KEYS = (
    *("model", "system", "messages", "thread", "tools"),
    *("output_config", "output_format"),
)
_MAX_QUESTION_TOKENS = 1024  # the API has no default


class AnthropicMessagesAdapter(AdapterBase):
    name = "messages"
    path = "messages"
    routes = ROUTES
    response_schema = response.SCHEMA

    read_messages = staticmethod(request.read_messages)
    read_prefill = staticmethod(request.read_prefill)
    read_tool_calls_by_turn = staticmethod(request.read_tool_calls_by_turn)
    read_tool_schemas = staticmethod(request.read_tool_schemas)
    read_request_context = staticmethod(context.read_request_context)
    read_response_context = staticmethod(context.read_response_context)
    read_expected_context = staticmethod(context.read_expected_context)
    read_choices = staticmethod(response.read_choices)
    read_hosted_tool_results = staticmethod(response.read_hosted_tool_results)
    read_error = staticmethod(errors.read_error)
    redact_response = staticmethod(response.redact_response)
    read_text_deltas = staticmethod(incremental.read_text_deltas)
    create_stream_ending = incremental.MessagesStreamEnding
    matches_requested_format = staticmethod(fallback.matches_requested_format)
    build_fallback_response = staticmethod(fallback.build_response)
    build_stream_events = staticmethod(fallback.build_stream_events)
    build_error_body = staticmethod(errors.build_error_body)

    def is_own_request(self, request: Body) -> bool:
        """Many Chat Completions requests have the same shape. The registry checks the response."""
        return bool(request.get("messages"))

    def is_own_response(self, response: Body) -> bool:
        return isinstance(response.get("content"), list) or response.get("type") == "error"

    def is_own_stream(self, first_event: Body) -> bool:
        return first_event.get("type") in ("message_start", "ping")

    def read_request_metadata(self, request: Body) -> Body:
        return metadata if isinstance(metadata := request.get("metadata"), dict) else {}

    def select_request_fields(self, fields: Body) -> Body:
        return {key: fields[key] for key in _SCORED_REQUEST_KEYS if key in fields}

    def build_question_request(self, model: str, question: str, is_streamed: bool) -> Body:
        return {
            "model": model,
            "max_tokens": _MAX_QUESTION_TOKENS,
            "messages": [{"role": "user", "content": question}],
            "stream": is_streamed,
        }

    def create_stream_assembler(self) -> StreamAssembler:
        return MessagesStreamAssembler()

    def encode_stream(self, events: list[Body]) -> bytes:
        return encode_frames(events)

    def encode_error_frame(self, error_body: Body) -> bytes:
        return encode_frames([error_body])
