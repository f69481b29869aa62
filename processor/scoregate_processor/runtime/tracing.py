"""Exports spans over OTLP. OpenTelemetry is imported only when an endpoint is configured."""

import logging
import os
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from opentelemetry.trace import Span

type SpanKindName = Literal["server", "client", "producer", "consumer", "internal"]

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
log = logging.getLogger(__name__)


@cache
def get_tracer(service_name: str) -> Tracer | None:
    """Return the service's tracer, or None if tracing is not configured."""
    has_endpoint = any(map(os.environ.get, _ENDPOINT_VARIABLES))
    if not has_endpoint or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    try:
        return Tracer(service_name)
    except ImportError:
        log.warning("an OTLP endpoint is set, but spans need the `otel` extra")
        return None


class Tracer:
    """Uses its own `TracerProvider`, so a host application's tracing is not affected."""

    def __init__(self, service_name: str) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        service_name = os.environ.get("OTEL_SERVICE_NAME", service_name)
        provider = TracerProvider(resource=Resource.create({"service.name": service_name}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = provider.get_tracer("scoregate")
        self._propagator = TraceContextTextMapPropagator()

    def start_span(
        self,
        name: str,
        kind: SpanKindName,
        traceparent: str | None,
        attributes: Mapping[str, Any] | None = None,
        start_time_ns: int | None = None,
    ) -> Span:
        """Start a child of the span that `traceparent` identifies. The caller ends the span."""
        from opentelemetry.trace import SpanKind

        context = self._propagator.extract({"traceparent": traceparent} if traceparent else {})
        return self._tracer.start_span(
            name, context, SpanKind[kind.upper()], attributes, start_time=start_time_ns
        )

    def format_traceparent(self, span: Span) -> str | None:
        from opentelemetry.trace import set_span_in_context

        carrier: dict[str, str] = {}
        self._propagator.inject(carrier, set_span_in_context(span))
        return carrier.get("traceparent")

    def set_error_status(self, span: Span, error_type: str) -> None:
        """Mark `span` as failed. `error_type` is a low-cardinality code, never a message."""
        from opentelemetry.trace import StatusCode

        span.set_status(StatusCode.ERROR)
        span.set_attribute("error.type", error_type)
