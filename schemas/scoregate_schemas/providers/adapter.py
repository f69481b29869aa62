"""The interface that each provider API implements."""

from collections.abc import Container
from typing import Protocol

from scoregate_schemas.codec import Body
from scoregate_schemas.exchange import ExchangeParser
from scoregate_schemas.providers.continuation import Continuation
from scoregate_schemas.providers.frames import StreamEnding, TextDelta
from scoregate_schemas.providers.response_strings import ResponseSchema
from scoregate_schemas.providers.routes import RouteTable
from scoregate_schemas.providers.stream_assembler import StreamAssembler


class ProviderAdapter(ExchangeParser, Protocol):
    """One API's wire format. Methods do no I/O and never modify their arguments."""

    name: str  # the value of an event's `api` field
    path: str  # the main route of `routes`
    routes: RouteTable
    response_schema: ResponseSchema
    keep_alive_frame: bytes  # bytes that the API's clients ignore between the frames of a stream
    has_json_array_streams: bool  # as well as SSE; it requires a `Continuation`

    def is_own_request(self, request: Body) -> bool:
        """Whether `request` has the shape of this API."""

    def is_own_response(self, response: Body) -> bool:
        """Whether `response` has the shape of this API."""

    def is_own_stream(self, first_event: Body) -> bool:
        """Whether `first_event` identifies this API. False leaves that to the stream's request."""

    def read_url_fields(self, path: str, query_keys: Container[str]) -> Body:
        """Return the request fields that the API takes from the URL. Raise `InputError`."""

    def build_path(self, request: Body) -> str:
        """Return the path and query for a result of `build_question_request`."""

    def is_stream_requested(self, request: Body) -> bool:
        """Whether the caller asks for server-sent events."""

    def validate_request(self, request: Body) -> None:
        """Raise `InputError` if the answer to `request` would be delivered unchecked."""

    def build_question_request(self, model: str, question: str, is_streamed: bool) -> Body:
        """Return the request with which an application would ask one question."""

    def build_upstream_request(self, request: Body) -> Body:
        """Return the provider's body, without `verdictan`: `request` itself if nothing changes."""

    def select_request_fields(self, fields: Body) -> Body:
        """Return the request fields that Scoregate reads, from a dict that has other data too."""

    def redact_request(self, request: Body) -> Body:
        """Return a copy without credentials and media. Raise `InputError` if it is too deep."""

    def redact_response(self, response: Body) -> Body:
        """Like `redact_request`, but keep every string that a policy reads."""

    def create_continuation(self, request_json: bytes) -> Continuation | None:
        """Return None if each of the API's answers is whole in one response."""

    def create_stream_assembler(self) -> StreamAssembler:
        """Return an assembler for one stream."""

    def read_text_deltas(self, event: Body) -> list[TextDelta] | None:
        """Return the text in one event of a stream, or None if it must wait for the final decision.

        Tool calls and closing events wait.
        """

    def create_stream_ending(self) -> StreamEnding:
        """Return the ending for one stream that is released in parts."""

    def matches_requested_format(self, request: Body, message: str) -> bool:
        """False if the API's clients would raise for `message` as the answer to `request`."""

    def build_fallback_response(self, request: Body, response: Body, message: str) -> Body:
        """Return a response with `message` as its answer, and with no text of `response`."""

    def build_stream_events(self, fallback_response: Body) -> list[Body]:
        """Return the events that stream a result of `build_fallback_response`."""

    def encode_stream(self, events: list[Body]) -> bytes:
        """Encode `events` as a whole stream, with the API's end marker."""

    def build_error_body(self, status: int, code: str | int, message: str) -> Body:
        """Return an error body in the API's format."""

    def encode_error_frame(self, error_body: Body) -> bytes:
        """Encode a result of `build_error_body` as a frame on which the API's clients raise."""
