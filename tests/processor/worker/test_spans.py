from types import SimpleNamespace

import pytest
from opentelemetry.exporter.otlp.proto.http import trace_exporter
from opentelemetry.sdk.trace import export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from scoregate_processor.runtime.tracing import Tracer
from scoregate_processor.worker.spans import trace_decision
from scoregate_schemas import read_event
from scoregate_scorer import Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from tests.support.events import build_event, write_policy

VALUE = build_event("e")
RECORD = SimpleNamespace(topic="responses", partition=2, offset=7, timestamp=1, headers=())


@pytest.fixture
def builder(tmp_path):
    assertions = [{"type": "contains", "name": "names-york", "value": "York"}]
    return DecisionBuilder(
        Scorer.from_file(write_policy(tmp_path / "p.yaml", assertions=assertions))
    )


@pytest.fixture
def export_span(monkeypatch):
    exporter = InMemorySpanExporter()
    monkeypatch.setattr(trace_exporter, "OTLPSpanExporter", lambda: exporter)
    monkeypatch.setattr(export, "BatchSpanProcessor", export.SimpleSpanProcessor)

    def export_span(decision):
        trace_decision(Tracer("test"), "workers", RECORD, decision | {"response_id": "chatcmpl-1"})
        return exporter.get_finished_spans()[-1]

    return export_span


def test_span_follows_the_messaging_and_genai_conventions(builder, export_span):
    span = export_span(builder.build_decision(VALUE, read_event(VALUE)))
    assert (span.kind, span.status.status_code) == (SpanKind.CONSUMER, StatusCode.UNSET)
    expected = {
        "messaging.system": "kafka",
        "messaging.operation.type": "process",
        "messaging.destination.name": "responses",
        "messaging.destination.partition.id": "2",
        "messaging.kafka.offset": 7,
        "messaging.consumer.group.name": "workers",
        "gen_ai.response.id": "chatcmpl-1",
    }
    assert expected.items() <= dict(span.attributes).items()
    assert span.events[-1].attributes["gen_ai.evaluation.score.label"] == "fail"


def test_event_without_a_verdict_sets_the_error_status(builder, export_span):
    span = export_span(builder.build_block_decision(VALUE, read_event(VALUE), "quality.expired"))
    assert span.status.status_code == StatusCode.ERROR
    assert span.attributes["error.type"] == "quality.expired"
