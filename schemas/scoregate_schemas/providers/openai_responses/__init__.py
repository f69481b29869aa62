"""OpenAI's Responses API."""

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.openai_base import OpenAIAdapterBase
from scoregate_schemas.providers.openai_responses import (
    fallback,
    incremental,
    messages,
    request,
    response,
)
from scoregate_schemas.providers.openai_responses.stream import ResponsesStreamAssembler
from scoregate_schemas.providers.routes import RouteTable
from scoregate_schemas.providers.stream_assembler import StreamAssembler, encode_frames


class OpenAIResponsesAdapter(OpenAIAdapterBase):
    name = "responses"
    path = "responses"
    routes = RouteTable(checked=(path,))  # the Chat Completions adapter has OpenAI's other routes
    response_schema = response.SCHEMA

    read_messages = staticmethod(request.read_messages)
    read_tool_calls_by_turn = staticmethod(request.read_tool_calls_by_turn)
    read_tool_schemas = staticmethod(request.read_tool_schemas)
    read_expected_context = staticmethod(request.read_expected_context)
    read_choices = staticmethod(response.read_choices)
    read_hosted_tool_results = staticmethod(messages.read_hosted_tool_results)
    read_error = staticmethod(response.read_error)
    redact_response = staticmethod(response.redact_response)
    read_text_deltas = staticmethod(incremental.read_text_deltas)
    create_stream_ending = incremental.ResponsesStreamEnding
    matches_requested_format = staticmethod(fallback.matches_requested_format)
    build_fallback_response = staticmethod(fallback.build_response)
    build_stream_events = staticmethod(fallback.build_stream_events)

    def is_own_request(self, request: Body) -> bool:
        return bool(request.get("input") or request.get("instructions"))

    def is_own_response(self, response: Body) -> bool:
        return isinstance(response.get("output"), list) or response.get("object") == "response"

    def build_question_request(self, model: str, question: str, is_streamed: bool) -> Body:
        items = [{"role": "user", "content": question}]
        return {"model": model, "input": items, "stream": is_streamed}

    def build_upstream_request(self, request: Body) -> Body:
        return fallback.remove_fallback_ids(super().build_upstream_request(request))

    def create_stream_assembler(self) -> StreamAssembler:
        return ResponsesStreamAssembler()

    def encode_stream(self, events: list[Body]) -> bytes:
        return encode_frames(events)

    def encode_error_frame(self, error_body: Body) -> bytes:
        """The API documents flat fields, but OpenAI's SDK raises only for an `error` object."""
        flat_fields = {key: error_body["error"][key] for key in ("code", "message", "param")}
        return encode_frames([{"type": "error", "sequence_number": 0} | flat_fields | error_body])
