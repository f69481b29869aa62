"""A consumer span for each decision, with OpenTelemetry's GenAI event for each of its scores."""

from collections.abc import Iterator
from time import time_ns

from scoregate_processor.kafka.record import TRACEPARENT_HEADER, KafkaRecord
from scoregate_processor.runtime.tracing import Tracer
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import EXPIRED, INVALID_EVENT
from scoregate_schemas.details_reader import list_check_results

_SCORE_LABELS = {"passed": "pass", "failed": "fail"}


def trace_decision(tracer: Tracer, group_id: str, record: KafkaRecord, decision: Body) -> None:
    """The span starts at the record's timestamp, so it includes the wait for a worker."""
    traceparent = (dict(record.headers).get(TRACEPARENT_HEADER) or b"").decode(errors="replace")
    span = tracer.start_span(
        "scoregate.score",
        "consumer",
        traceparent,
        start_time_ns=min(record.timestamp * 10**6, time_ns()),
    )
    if span.is_recording():
        if response_id := decision["response_id"]:
            span.set_attribute("gen_ai.response.id", response_id)
        span.set_attributes(_build_span_attributes(group_id, record, decision))
        for evaluation in _list_evaluations(decision):
            span.add_event("gen_ai.evaluation.result", evaluation)
        if error_type := _find_error_type(decision):
            tracer.set_error_status(span, error_type)
    span.end()


def _build_span_attributes(group_id: str, record: KafkaRecord, decision: Body) -> Body:
    attributes = {
        "messaging.system": "kafka",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.consumer.group.name": group_id,
        "messaging.destination.name": record.topic,
        "messaging.destination.partition.id": str(record.partition),
        "messaging.kafka.offset": record.offset,
        "messaging.message.id": decision["event_id"],
    }
    for name in ("event_id", "decision_id", "outcome", "reason_code"):
        attributes[f"scoregate.{name}"] = decision[name]
    for name, value in decision["policy"].items():
        attributes[f"scoregate.policy.{name}"] = value
    return attributes


def _find_error_type(decision: Body) -> str | None:
    """A block by the policy is a result. It is an error only if the answer got no verdict."""
    reason_code: str = decision["reason_code"]
    if reason_code in (EXPIRED, INVALID_EVENT):
        return reason_code
    return "remote_outage" if decision["details"].get("outage") else None


def _list_evaluations(decision: Body) -> Iterator[Body]:
    for result in list_check_results(decision["details"]):
        if result.kind == "assertion" and result.status == "error":
            attributes: Body = {"error.type": "check_error"}
        elif result.kind == "length" or result.status == "skipped" or result.score is None:
            continue
        else:
            label = result.note if result.kind == "judge" else _SCORE_LABELS.get(result.status)
            attributes = {
                "gen_ai.evaluation.score.value": result.score / 100,
                "gen_ai.evaluation.score.label": label,
            }
        attributes["gen_ai.evaluation.name"] = result.name
        yield {name: value for name, value in attributes.items() if value is not None}
