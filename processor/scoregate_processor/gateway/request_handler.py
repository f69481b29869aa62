"""Handles a checked route: calls the provider, enforces the policy, and sends the response."""

import time
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import aclosing, nullcontext, suppress
from functools import partial

from aiohttp import web
from multidict import CIMultiDict

from scoregate_processor.client.admission_controller import OverloadedError, Reservation
from scoregate_processor.client.event_encoding import generate_event_id
from scoregate_processor.enforcement import (
    Action,
    PendingExchange,
    Replace,
    Withhold,
    enforce_policy,
)
from scoregate_processor.enforcement.buffered_stream import BufferedStream
from scoregate_processor.enforcement.incremental_stream import IncrementalStream, StreamRequest
from scoregate_processor.gateway.annotation import DecisionAnnotation
from scoregate_processor.gateway.base_handler import GatewayContext, RequestHandler
from scoregate_processor.gateway.bodies import parse_body
from scoregate_processor.gateway.errors import GatewayError, WithheldError, convert_response_errors
from scoregate_processor.gateway.headers import (
    EVENT_STREAM_TYPE,
    JSON_TYPE,
    merge_headers,
    select_forwarded_headers,
)
from scoregate_processor.gateway.http_client import HttpResponse
from scoregate_processor.gateway.request_reader import build_too_large_error, read_request
from scoregate_processor.gateway.response_reader import ResponseReader
from scoregate_processor.gateway.router import Route
from scoregate_processor.gateway.stream_framing import EventStreamFraming
from scoregate_processor.gateway.stream_observer import StreamObserver
from scoregate_schemas.codec import Body, decode_json, encode_json
from scoregate_schemas.errors import InputError, ProviderError


class ProxyRequestHandler(RequestHandler):
    _framing: EventStreamFraming  # set before the first byte of a stream is sent

    def __init__(self, context: GatewayContext, route: Route, request: web.Request) -> None:
        super().__init__(context, route, request)
        self._path = route.upstream_path
        self._received_at = time.monotonic()
        self._event_id = generate_event_id()
        self._stream: BufferedStream | None = None  # of the last provider call

    @property
    def _released_chars(self) -> int:
        return self._stream.released_chars if self._stream else 0

    def _admit_request(self) -> Reservation:
        return self._client.admit(is_observed=self._config.is_observing)

    async def _serve_request(self) -> None:
        adapter, config, reservation = self._adapter, self._config, self._reservation
        request = await read_request(self._request, adapter, config, reservation)
        if request.prepared.byte_count >= self._client.max_event_bytes and not config.is_observing:
            limit = self._client.max_event_bytes
            raise build_too_large_error(f"it exceeds the event limit of {limit} bytes")
        if self._span:
            self._span.record_request(request.model)
        self._upstream_json, self._prepared_request = request.upstream_json, request.prepared
        self._is_stream_requested = request.is_stream_requested
        with await self._forward_request() as response:
            self._provider_headers = select_forwarded_headers(response.headers)
            if config.is_observing and self._is_stream(response):
                await self._relay_stream(response)
                return
            exchange = await self._read_response(response, config.is_incremental)
        if response.status < 400:
            with suppress(ProviderError) if config.is_observing else nullcontext():
                await self._deliver_answer(*await self._enforce_policy(exchange))
                return
        self._result = "provider_error"
        await self._writer.send_response(response.status, self._provider_headers, self._content)

    async def _repeat_call(self) -> PendingExchange | None:
        """The stream of a retry is buffered, because the deadline may end it at any time."""
        with (
            suppress(GatewayError, OverloadedError),
            # With the same key, the provider could return the same answer.
            await self._forward_request("idempotency-key") as response,
        ):
            if response.status < 400:
                exchange = await self._read_response(response, is_incremental=False)
                self._provider_headers = select_forwarded_headers(response.headers)
                return exchange
        return None

    async def _forward_request(self, *omitted_headers: str) -> HttpResponse:
        self._called_at = time.monotonic()
        return await self._send_upstream(self._upstream_json, *omitted_headers)

    async def _send_upstream(self, request_json: bytes, *omitted_headers: str) -> HttpResponse:
        if policy_header := self._config.policy_header:
            omitted_headers += (policy_header,)
        return await self._context.upstream.forward_request(
            self._request, self._path, request_json, omitted_headers
        )

    def _create_reader(self) -> ResponseReader:
        return ResponseReader(
            self._adapter,
            self._config,
            self._reservation,
            self._upstream_json,
            lambda request_json: self._send_upstream(request_json, "idempotency-key"),
        )

    def _is_stream(self, response: HttpResponse) -> bool:
        """The content type takes precedence, since some providers ignore the request's flag."""
        if response.status >= 400:
            return False
        if (content_type := response.content_type) == JSON_TYPE:
            return self._is_stream_requested and self._adapter.has_json_array_streams
        return self._is_stream_requested or content_type == EVENT_STREAM_TYPE

    async def _read_response(self, response: HttpResponse, is_incremental: bool) -> PendingExchange:
        self._status, reader = response.status, self._create_reader()
        if not self._is_stream(response):
            max_bytes, redact = self._config.max_body_bytes, self._adapter.redact_response
            self._stream = None
            self._content = await reader.read_body(response)
            return self._build_exchange(
                partial(parse_body, self._content, max_bytes, decode_json, redact)
            )
        self._framing = reader.create_framing(response)
        self._start_keep_alives(self._received_at)
        stream = self._stream = self._create_stream(is_incremental)

        def count_competing_requests() -> int:
            return 0 if stream.awaits_first_check else self._client.admission.request_count

        async with aclosing(
            reader.read_frames(
                response, self._framing, stream.is_complete, count_competing_requests
            )
        ) as chunks:
            body = await stream.read_chunks(chunks)
        return self._build_exchange(lambda: body)

    def _create_stream(self, is_incremental: bool) -> BufferedStream:
        adapter, reservation, config = self._adapter, self._reservation, self._config
        if not is_incremental:
            return BufferedStream(adapter, reservation, config.max_stream_bytes)
        request = StreamRequest(
            self._client,
            adapter,
            self._prepared_request,
            reservation,
            self._event_id,
            self._called_at,
        )
        return IncrementalStream(request, config.max_stream_bytes, self._send_frames)

    async def _send_frames(self, frames: bytes) -> None:
        self._start_keep_alives(time.monotonic())
        with suppress(ConnectionError):  # the server then cancels this handler
            if self._writer.has_sent_headers:
                frames = frames.removeprefix(BOM_UTF8)
            else:
                await self._writer.send_headers(200, self._build_stream_headers())
            await self._writer.write_chunk(self._framing.encode_frames(frames, is_last=False))

    def _start_keep_alives(self, silent_since: float) -> None:
        self._writer.start_keep_alives(
            self._context.task_group,
            self._build_stream_headers(),
            self._adapter.keep_alive_frame,
            silent_since,
            self._config.keep_alive_delay_seconds,
        )

    def _build_stream_headers(self) -> CIMultiDict[str]:
        """These precede the decision, so they have no verdict."""
        own_headers = {"x-request-id": self._event_id, "Content-Type": self._framing.content_type}
        return merge_headers(self._provider_headers, own_headers)

    async def _relay_stream(self, response: HttpResponse) -> None:
        """The caller gets each chunk at once, and the event holds all that the caller got."""
        observer = StreamObserver(
            self._adapter.create_stream_assembler(),
            self._reservation,
            self._config.max_stream_bytes,
        )
        annotation = DecisionAnnotation(self._client.build_deferred_decision(self._event_id))
        await self._writer.send_headers(
            response.status, merge_headers(self._provider_headers, annotation.headers)
        )
        reader, failure = self._create_reader(), None
        framing = reader.create_framing(response)
        try:
            async with aclosing(
                reader.read_frames(response, framing, observer.is_complete)
            ) as chunks:
                with convert_response_errors():
                    async for chunk in chunks:
                        await self._writer.write_chunk(framing.encode_frames(chunk, is_last=False))
                        observer.add_chunk(chunk)
            if closing_bytes := framing.encode_frames(b"", is_last=True):
                await self._writer.write_chunk(closing_bytes)
        except GatewayError as error:
            failure = error.result
        finally:
            result = await self._publish_observed_stream(observer)
        if failure:
            self._result = self._error_type = failure
            self._writer.close_connection()
        else:
            await self._writer.finish_response()
            self._result = result

    async def _publish_observed_stream(self, observer: StreamObserver) -> str:
        """Return the request's result."""
        if observer.is_over_limit:
            cause = InputError("the stream exceeds --max-body-mib or --max-held-mib")
            self._client.drop_observed_event(self._event_id, cause)
            return "allow"
        try:
            await self._enforce_policy(self._build_exchange(observer.build_response))
        except ProviderError:
            return "provider_error"
        return "provider_error" if observer.provider_error else "allow"

    def _build_exchange(self, load_response: Callable[[], Body]) -> PendingExchange:
        if span := self._span:
            load_response = partial(span.record_response, self._adapter, load_response)
        return PendingExchange(
            self._adapter,
            self._prepared_request,
            load_response,
            provider_seconds=time.monotonic() - self._called_at,
            traceparent=self._traceparent,
            event_id=self._event_id,
            reservation=self._reservation,
            released_chars=self._released_chars,
            mask_stream=self._stream.apply_masks if self._stream else None,
        )

    async def _enforce_policy(self, exchange: PendingExchange) -> tuple[Action, DecisionAnnotation]:
        """Raises `WithheldError`, or what `enforce_policy` raises."""
        started_at = time.monotonic()
        action = await enforce_policy(
            self._client,
            exchange,
            is_observed=self._config.is_observing,
            repeat_call=self._repeat_call,
        )
        annotation = DecisionAnnotation(action.decision, time.monotonic() - started_at)
        if isinstance(action, Withhold):
            raise WithheldError(annotation)
        return action, annotation

    async def _deliver_answer(self, action: Action, annotation: DecisionAnnotation) -> None:
        status, headers = self._status, merge_headers(self._provider_headers, annotation.headers)
        if isinstance(action, Replace):
            content_type = self._framing.content_type if self._stream else JSON_TYPE
            status, headers["Content-Type"] = 200, content_type
        content = self._encode_answer(action, annotation)
        if self._stream:
            content = self._framing.encode_frames(content, is_last=True)
        try:
            await self._writer.send_response(status, headers, content)
        except BaseException:
            event_id = annotation.decision.event_id
            self._client.record_undelivered(event_id, "disconnect", self._released_chars)
            raise
        self._result = annotation.result

    def _encode_answer(self, action: Action, annotation: DecisionAnnotation) -> bytes | bytearray:
        stream = self._stream
        if isinstance(action, Replace):
            response = action.response | annotation.body_fields
            if not stream:
                return encode_json(response)
            return self._adapter.encode_stream(stream.build_fallback_events(response))
        if not stream:
            return annotation.add_to_json(self._content)
        if self._writer.has_sent_headers and stream.content.startswith(BOM_UTF8):
            del stream.content[: len(BOM_UTF8)]  # after a keep-alive it would corrupt a line
        return stream.content

    async def _send_error(self, error: GatewayError) -> None:
        self._stream, self._upstream_json, self._content = None, b"", b""  # no longer reserved
        await super()._send_error(error)

    def _encode_error_frame(self, error_body: Body) -> bytes | bytearray:
        return self._framing.encode_frames(super()._encode_error_frame(error_body), is_last=True)
