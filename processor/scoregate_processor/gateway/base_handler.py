"""What every route does around its own work: admission, errors, metrics and the span."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from aiohttp import web
from multidict import CIMultiDict

from scoregate_processor.client.admission_controller import OverloadedError, Reservation
from scoregate_processor.client.decision_client import DecisionClient
from scoregate_processor.gateway import metrics
from scoregate_processor.gateway.annotation import DecisionAnnotation
from scoregate_processor.gateway.config import GatewayConfig
from scoregate_processor.gateway.errors import GatewayError, WithheldError, convert_response_errors
from scoregate_processor.gateway.headers import build_error_headers
from scoregate_processor.gateway.response_writer import ResponseWriter
from scoregate_processor.gateway.router import Route
from scoregate_processor.gateway.spans import RequestSpan
from scoregate_processor.gateway.upstream import UpstreamClient
from scoregate_processor.runtime.task_group import ServiceTaskGroup
from scoregate_processor.runtime.tracing import get_tracer
from scoregate_schemas.codec import Body, encode_json

_CLIENT_CLOSED_REQUEST_STATUS = 499


@dataclass(frozen=True)
class GatewayContext:
    """What all requests share."""

    config: GatewayConfig
    client: DecisionClient
    optional_upstream: UpstreamClient | None
    task_group: ServiceTaskGroup

    @property
    def upstream(self) -> UpstreamClient:
        assert self.optional_upstream, "without --upstream, no provider's route is served"
        return self.optional_upstream


class RequestHandler(ABC):
    """Handles one request."""

    def __init__(self, context: GatewayContext, route: Route, request: web.Request) -> None:
        self._context = context
        self._config = context.config
        self._client = context.client
        self._route = route
        self._adapter = route.adapter
        self._request = request
        self._writer = ResponseWriter(request)
        self._provider_headers: CIMultiDict[str] = CIMultiDict()
        self._result = "disconnect"
        self._error_type: str | None = None
        tracer = get_tracer("scoregate-gateway")
        self._span = RequestSpan(tracer, request, route.template) if tracer else None

    async def handle_request(self) -> web.StreamResponse:
        try:
            await self._send_response_or_error()
        except ConnectionError:
            self._result = "disconnect"
        except Exception as error:
            self._result, self._error_type = "internal_error", type(error).__name__
            raise
        finally:
            self._writer.stop_keep_alives()
            metrics.count_request(self._result)
            if self._span:
                self._span.end_span(self._writer.status, self._result, self._error_type)
        if self._writer.response is None:
            return web.Response(status=_CLIENT_CLOSED_REQUEST_STATUS)
        return self._writer.response

    @abstractmethod
    def _admit_request(self) -> Reservation:
        """Raises `OverloadedError` or `GatewayError`."""

    @abstractmethod
    async def _serve_request(self) -> None:
        """Send the response and set `_result`, or raise `OverloadedError` or `GatewayError`."""

    @property
    def _traceparent(self) -> str | None:
        return self._span.traceparent if self._span else self._request.headers.get("traceparent")

    async def _send_response_or_error(self) -> None:
        try:
            with self._admit_request() as self._reservation:
                with convert_response_errors():
                    await self._serve_request()
                return
        except OverloadedError as overload:
            refusal = DecisionAnnotation(self._client.build_refusal(overload.cause))
            error: GatewayError = WithheldError(refusal, overload.cause)
        except GatewayError as failure:
            error = failure
        # The traceback's frames hold the bodies, whose reservation has ended.
        error.__traceback__ = error.__context__ = None
        self._result = error.result
        await self._send_error(error)

    async def _send_error(self, error: GatewayError) -> None:
        body = error.build_body(self._adapter)
        if self._writer.has_sent_headers:
            content = self._encode_error_frame(body)
            self._error_type = str(error.status) if error.status >= 500 else None
        else:
            content = encode_json(body)
        headers = build_error_headers(self._provider_headers, error.headers)
        await self._writer.send_response(error.status, headers, content)

    def _encode_error_frame(self, error_body: Body) -> bytes | bytearray:
        return self._adapter.encode_error_frame(error_body)
