"""The worker's metrics. Only the bounded label `model` comes from events."""

import logging
from collections.abc import Collection
from functools import cache
from typing import get_args

from prometheus_client import REGISTRY, Counter, Gauge

from scoregate_processor.worker.histogram import LockFreeHistogram
from scoregate_processor.worker.model_counter import ModelCounter
from scoregate_schemas import Outcome, PolicyStamp
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import EXPIRED, INVALID_EVENT, UNKNOWN_POLICY
from scoregate_schemas.details import Details
from scoregate_schemas.metric_definitions import AGGREGATE_COMPONENTS

DECISIONS = Counter("scoregate_decisions", "Decisions made, by outcome.", ["outcome"])
# A metric of its own: its series can be replaced, and those of DECISIONS must only increase.
REGISTRY.register(MODEL_DECISIONS := ModelCounter())
ACTIONS = Counter(
    "scoregate_actions", "Blocks that ask for a retry, and fallbacks that mask.", ["action"]
)
SKIPPED_EVENTS = Counter("scoregate_skipped_events", "Other tenants' events that a shadow skipped.")
PREFIX_DECISIONS = Counter(
    "scoregate_prefix_decisions", "Decisions on prefixes of streams, by outcome.", ["outcome"]
)
FAILURES = Counter("scoregate_failures", "Failed checks that decided an outcome.", ["reason"])
UNSCORED = Counter(
    "scoregate_unscored", "Thresholds that were skipped because an input was missing.", ["metric"]
)
UNKNOWN_INDUSTRY = Counter(
    "scoregate_unknown_industry", "Events whose industry has no profile in the policy."
)
CHECK_ERRORS = Counter(
    "scoregate_check_errors", "Assertions that could not be scored, by name.", ["check"]
)
REMOTE_FAILURES = Counter(
    "scoregate_remote_failures", "Remote calls that failed: assertion, judge or nli.", ["call"]
)
SCORES = LockFreeHistogram(
    "scoregate_score",
    "Quality metric and aggregate scores, from 0 to 1.",
    ["metric"],
    buckets=[tenths / 10 for tenths in range(11)],
)
DECISION_LATENCY = LockFreeHistogram(
    "scoregate_decision_latency_seconds",
    "Time from an event's Kafka timestamp to its decision.",
    buckets=[0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 60, 600],
)
POLICY_INFO = Gauge(
    "scoregate_policy_info", "The active policy, or directory.", ["name", "version", "fingerprint"]
)
POLICY_COUNT = Gauge("scoregate_policies", "The policies that this process serves.")
POLICY_RELOAD_FAILING = Gauge(
    "scoregate_policy_reload_failing", "1 while a policy file is rejected."
)

_MAX_LABEL_VALUES = 200
_OVERFLOW_LABEL = "other"


class _BoundedSeries(dict[str, Counter]):
    """A counter's series by label. Many policies can have any number of assertion names."""

    def __init__(self, counter: Counter, reserved_labels: Collection[str] = ()) -> None:
        self._counter = counter
        self._reserved_labels = {*reserved_labels, _OVERFLOW_LABEL}

    def __missing__(self, label: str) -> Counter:
        if len(self) >= _MAX_LABEL_VALUES and label not in self._reserved_labels:
            return self[_OVERFLOW_LABEL]
        return self.setdefault(label, self._counter.labels(label))


_FAILURES_BY_REASON = _BoundedSeries(FAILURES, (EXPIRED, INVALID_EVENT, UNKNOWN_POLICY))
_CHECK_ERRORS_BY_NAME = _BoundedSeries(CHECK_ERRORS)
_DECISIONS_BY_OUTCOME = {outcome: DECISIONS.labels(outcome) for outcome in get_args(Outcome)}
_LATENCY_SERIES = DECISION_LATENCY.get_series()
_get_score_series = cache(SCORES.get_series)
log = logging.getLogger(__name__)


def record_decision_metrics(decision: Body, latency_seconds: float) -> None:
    details: Details = decision["details"]
    _DECISIONS_BY_OUTCOME[decision["outcome"]].inc()
    MODEL_DECISIONS.count_decision(decision["response_model"], decision["outcome"])
    if action := decision.get("action"):
        ACTIONS.labels(action).inc()
    # It is negative if the producer's clock is ahead.
    _LATENCY_SERIES.observe_value(latency_seconds if latency_seconds > 0 else 0.0)
    for reason_code in details["failures"]:
        _FAILURES_BY_REASON[reason_code].inc()
    for metric_name, percentage in details["metrics"].items():
        if percentage is not None and metric_name not in AGGREGATE_COMPONENTS:
            _get_score_series(metric_name).observe_value(percentage / 100)
    for metric_name in details["unscored"]:
        _get_unscored_counter(metric_name).inc()
    if "unknown_industry" in details:
        UNKNOWN_INDUSTRY.inc()
    _report_errors(decision, details)


def _report_errors(decision: Body, details: Details) -> None:
    for assertion in details["assertions"]:
        if "error" in assertion:
            _CHECK_ERRORS_BY_NAME[assertion["name"]].inc()
            fields = {"check": assertion["name"], "cause": assertion["error"]}
            log.warning("a check failed to run", extra=fields | _describe_policy(decision))
    for call in details.get("failed_calls", ()):
        REMOTE_FAILURES.labels(call["call"]).inc()
        fields = {"call": call["call"], "cause": call["error"]}
        log.warning("a remote call failed", extra=fields | _describe_policy(decision))
    if decision["reason_code"] == UNKNOWN_POLICY:
        log.warning("an event selects no served policy", extra=_describe_policy(decision))


def count_prefix_decision(decision: Body) -> None:
    PREFIX_DECISIONS.labels(decision["outcome"]).inc()


def count_skipped_event() -> None:
    SKIPPED_EVENTS.inc()
    _log_skipping_once()


def set_policy_info(policy: PolicyStamp, policy_count: int) -> None:
    """A directory has one series, however many policies it holds."""
    POLICY_COUNT.set(policy_count)
    POLICY_INFO.clear()
    POLICY_INFO.labels(policy.name, policy.version, policy.fingerprint).set(1)


def _describe_policy(decision: Body) -> dict[str, str]:
    return {"policy": decision["policy"]["name"]}


@cache
def _log_skipping_once() -> None:
    log.warning("skipping the events of other tenants; --tenant NAME selects the tenant to score")


@cache
def _get_unscored_counter(metric_name: str) -> Counter:
    """Cached, so it warns once for each metric."""
    log.warning(
        "a threshold cannot fail on events that lack its input", extra={"metric": metric_name}
    )
    return UNSCORED.labels(metric_name)
