"""OpenAI's Chat Completions API, and the servers that imitate it."""

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.openai_base import OpenAIAdapterBase
from scoregate_schemas.providers.openai_chat import (
    fallback,
    grading,
    incremental,
    request,
    response,
)
from scoregate_schemas.providers.openai_chat.stream import ChatStreamAssembler
from scoregate_schemas.providers.openai_routes import OPENAI_ROUTES
from scoregate_schemas.providers.stream_assembler import DONE_FRAME, StreamAssembler, encode_frames


class OpenAIChatAdapter(OpenAIAdapterBase):
    name = "chat"
    path = "chat/completions"
    routes = OPENAI_ROUTES
    response_schema = response.SCHEMA

    read_messages = staticmethod(request.read_messages)
    read_tool_calls_by_turn = staticmethod(request.read_tool_calls_by_turn)
    read_tool_schemas = staticmethod(request.read_tool_schemas)
    read_choices = staticmethod(response.read_choices)
    read_error = staticmethod(response.read_error)
    redact_response = staticmethod(response.SCHEMA.redact)
    read_text_deltas = staticmethod(incremental.read_text_deltas)
    create_stream_ending = incremental.ChatStreamEnding
    matches_requested_format = staticmethod(fallback.matches_requested_format)
    build_fallback_response = staticmethod(fallback.build_response)
    build_stream_events = staticmethod(fallback.build_stream_events)

    def is_own_request(self, request: Body) -> bool:
        return bool(request.get("messages"))

    def is_own_response(self, response: Body) -> bool:
        return isinstance(response.get("choices"), list)

    def build_question_request(self, model: str, question: str, is_streamed: bool) -> Body:
        return grading.build_prompt_request(model, question) | {"stream": is_streamed}

    def create_stream_assembler(self) -> StreamAssembler:
        return ChatStreamAssembler()

    def encode_stream(self, events: list[Body]) -> bytes:
        return encode_frames(events) + DONE_FRAME

    def encode_error_frame(self, error_body: Body) -> bytes:
        return encode_frames([error_body])
