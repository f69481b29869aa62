"""The behaviour that most provider APIs share. An adapter overrides what its API does otherwise."""

from collections.abc import Container

from scoregate_schemas.codec import Body
from scoregate_schemas.exchange import (
    NO_EMBEDDED_CONTEXT,
    EmbeddedContext,
    ExpectedContext,
    Message,
)
from scoregate_schemas.extension import EXTENSION_KEY
from scoregate_schemas.providers.continuation import Continuation
from scoregate_schemas.providers.redaction import redact_fields


class AdapterBase:
    path: str
    keep_alive_frame = b": keep-alive\n\n"
    has_json_array_streams = False

    def read_url_fields(self, path: str, query_keys: Container[str]) -> Body:
        return {}

    def build_path(self, request: Body) -> str:
        return self.path

    def create_continuation(self, request_json: bytes) -> Continuation | None:
        return None

    def is_own_stream(self, first_event: Body) -> bool:
        return False

    def is_stream_requested(self, request: Body) -> bool:
        return bool(request.get("stream"))

    def validate_request(self, request: Body) -> None:
        """Accept every request."""

    def build_upstream_request(self, request: Body) -> Body:
        if EXTENSION_KEY not in request:
            return request
        return {key: value for key, value in request.items() if key != EXTENSION_KEY}

    def redact_request(self, request: Body) -> Body:
        return redact_fields(request)

    def read_model(self, body: Body) -> str | None:
        return model if isinstance(model := body.get("model"), str) else None

    def read_response_id(self, response: Body) -> str | None:
        return response_id if isinstance(response_id := response.get("id"), str) else None

    def read_prefill(self, request: Body) -> str:
        return ""

    def read_request_context(self, request: Body) -> EmbeddedContext:
        return NO_EMBEDDED_CONTEXT

    def read_response_context(self, response: Body) -> EmbeddedContext:
        return NO_EMBEDDED_CONTEXT

    def read_expected_context(self, request: Body) -> ExpectedContext:
        return ExpectedContext()

    def read_hosted_tool_results(self, response: Body) -> list[Message]:
        return []
