"""Reads the provider's response to one request, with every piece that continues its answer."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from functools import partial

from scoregate_processor.client.admission_controller import Reservation
from scoregate_processor.gateway.bodies import MEDIA_SIZE_FACTOR, BodyTooLargeError
from scoregate_processor.gateway.config import GatewayConfig
from scoregate_processor.gateway.errors import BadProviderResponseError, GatewayError
from scoregate_processor.gateway.headers import JSON_TYPE
from scoregate_processor.gateway.http_client import HttpResponse
from scoregate_processor.gateway.stream_framing import EventStreamFraming, JsonArrayFraming
from scoregate_processor.gateway.upstream import read_response_body, read_stream_chunks
from scoregate_schemas.codec import decode_json
from scoregate_schemas.errors import InputError, ProviderError
from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.continuation import Continuation

MAX_PIECE_COUNT = 64


class ResponseReader:
    """Its methods raise `GatewayError`, and the errors that `convert_response_errors` converts."""

    def __init__(
        self,
        adapter: ProviderAdapter,
        config: GatewayConfig,
        reservation: Reservation,
        request_json: bytes,
        send_request: Callable[[bytes], Awaitable[HttpResponse]],
    ) -> None:
        self._adapter = adapter
        self._config = config
        self._reservation = reservation
        self._send_request = send_request
        self._continuation = adapter.create_continuation(request_json)
        self._piece_count = 1

    async def read_body(self, response: HttpResponse) -> bytes:
        content = await self._read_piece(response)
        if not (continuation := self._continuation) or response.status >= 400:
            return content
        byte_count = len(content)
        whole_content = continuation.add_body(content)
        while request_json := continuation.build_next_request():
            with await self._request_piece(request_json) as response:
                content = await self._read_piece(response)
            byte_count += len(content)
            if byte_count > self._config.max_body_bytes * MEDIA_SIZE_FACTOR:
                raise BodyTooLargeError(self._config.max_body_bytes)
            whole_content = continuation.add_body(content)
        return whole_content

    def create_framing(self, response: HttpResponse) -> EventStreamFraming:
        is_array = response.content_type == JSON_TYPE
        return (JsonArrayFraming if is_array else EventStreamFraming)(self._config.max_stream_bytes)

    def read_frames(
        self,
        response: HttpResponse,
        framing: EventStreamFraming,
        is_complete: Callable[[], bool],
        count_competing_requests: Callable[[], int] = lambda: 0,
    ) -> AsyncGenerator[bytes]:
        """Yield the bytes of one SSE stream. The caller closes the generator."""
        if not (continuation := self._continuation):
            return read_stream_chunks(response, is_complete, count_competing_requests)
        read_chunks = partial(
            read_stream_chunks,
            is_complete=(lambda: False) if continuation.may_add_choices else is_complete,
            count_competing_requests=count_competing_requests,
        )
        return self._read_streamed_pieces(response, framing, continuation, read_chunks)

    async def _read_streamed_pieces(
        self,
        response: HttpResponse,
        framing: EventStreamFraming,
        continuation: Continuation,
        read_chunks: Callable[[HttpResponse], AsyncGenerator[bytes]],
    ) -> AsyncGenerator[bytes]:
        while True:
            with response:
                try:
                    async for chunk in read_chunks(response):
                        if frames := framing.decode_chunk(chunk):
                            yield continuation.filter_frames(frames)
                except GatewayError:
                    # The caller has no token, so the gateway resumes from the last checkpoint.
                    if not (request_json := continuation.build_next_request()):
                        raise
                else:
                    if last_frame := framing.finish_response():
                        yield continuation.filter_frames(last_frame)
                    if not (request_json := continuation.build_next_request()):
                        return
                    if last_frame:
                        yield b"\n\n"
            framing.start_response()
            response = await self._request_piece(request_json)

    async def _request_piece(self, request_json: bytes) -> HttpResponse:
        self._piece_count += 1
        if self._piece_count > MAX_PIECE_COUNT:
            cause = f"its answer has more than {MAX_PIECE_COUNT} pieces"
            raise BadProviderResponseError(cause, is_permanent=True)
        response = await self._send_request(request_json)
        if response.status < 400:
            return response
        with response:
            content = await self._read_piece(response)
        error = None
        with suppress(InputError):
            if isinstance(body := decode_json(content), dict):
                error = self._adapter.read_error(body)
        # The provider's message is dropped, as it could quote the unchecked pieces.
        raise ProviderError(response.status, error.code if error else "provider_error")

    async def _read_piece(self, response: HttpResponse) -> bytes:
        max_bytes = self._config.max_body_bytes
        return await read_response_body(response, max_bytes, self._reservation.reserve)
