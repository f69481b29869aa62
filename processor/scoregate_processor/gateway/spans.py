"""The server span of one request, in OpenTelemetry's HTTP and generative AI conventions."""

from collections.abc import Callable

from aiohttp import web

from scoregate_processor.runtime.tracing import Tracer
from scoregate_schemas.codec import Body
from scoregate_schemas.providers.adapter import ProviderAdapter

_MAX_ATTRIBUTE_CHARS = 256


class RequestSpan:
    """It holds no text of a prompt or an answer, and no query string, which can contain a key."""

    def __init__(self, tracer: Tracer, request: web.Request, route_template: str) -> None:
        attributes = {
            "http.request.method": request.method,
            "http.route": route_template,
            "url.path": request.path,
            "url.scheme": request.scheme,
            "network.protocol.version": f"{request.version.major}.{request.version.minor}",
        }
        name, parent = f"{request.method} {route_template}", request.headers.get("traceparent")
        self._tracer = tracer
        self._span = tracer.start_span(name, "server", parent, attributes)
        self.traceparent = tracer.format_traceparent(self._span)

    def record_request(self, model: str | None) -> None:
        self._set_text_attribute("gen_ai.request.model", model)

    def record_response(self, adapter: ProviderAdapter, load_response: Callable[[], Body]) -> Body:
        """Return the result of `load_response`, which is called once for both uses."""
        response = load_response()
        self._set_text_attribute("gen_ai.response.id", adapter.read_response_id(response))
        self._set_text_attribute("gen_ai.response.model", adapter.read_model(response))
        return response

    def end_span(self, status: int | None, result: str, error_type: str | None) -> None:
        """`status` is None if no response was sent. A 4xx is not an error of a server span."""
        self._span.set_attribute("scoregate.result", result)
        if status:
            self._span.set_attribute("http.response.status_code", status)
        if error_type := error_type or (str(status) if status and status >= 500 else None):
            self._tracer.set_error_status(self._span, error_type)
        self._span.end()

    def _set_text_attribute(self, name: str, value: str | None) -> None:
        if value:
            self._span.set_attribute(name, value[:_MAX_ATTRIBUTE_CHARS])
