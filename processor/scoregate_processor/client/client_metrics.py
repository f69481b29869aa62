"""The metrics of one `DecisionClient`."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from scoregate_processor.client.admission_controller import LimitName

_WAIT_BUCKETS_SECONDS = [0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 60]


class ClientMetrics:
    """With no `registry` nothing is exported, so a host application's metrics are unchanged."""

    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        self.undecided_answers = Counter(
            "scoregate_gateway_undecided",
            "Answers that got no decision to act on.",
            ["cause"],
            registry=registry,
        )
        self.unpublished_events = Counter(
            "scoregate_gateway_unpublished_events",
            "Events that Kafka never acknowledged.",
            registry=registry,
        )
        self.shed_requests = Counter(
            "scoregate_gateway_shed_requests",
            "Requests refused as overload, by the limit that they reached.",
            ["limit"],
            registry=registry,
        )
        self.prefixes = Counter(
            "scoregate_gateway_prefixes",
            "Prefixes of incremental streams that were sent for a check, by result.",
            ["result"],
            registry=registry,
        )
        self.wait_seconds = Histogram(
            "scoregate_gateway_wait_seconds",
            "Time from publishing an event to receiving its decision.",
            buckets=_WAIT_BUCKETS_SECONDS,
            registry=registry,
        )
        self.breaker_open = Gauge(
            "scoregate_gateway_breaker_open", "1 while no decisions arrive.", registry=registry
        )
        for limit_name in get_args(LimitName.__value__):
            self.shed_requests.labels(limit_name)
