"""The decisions that the client makes itself. They go to the caller, never to a topic."""

from typing import Literal

from scoregate_schemas import Decision, PolicyStamp
from scoregate_schemas.codec import Body, get_utc_now
from scoregate_schemas.decision import (
    DEFERRED,
    EXPIRED,
    UNAVAILABLE,
    UNKNOWN_POLICY,
    compute_decision_id,
)
from scoregate_schemas.details_reader import find_permanent_failure


def describe_unavailability(
    cause: str, *, is_retryable: bool = True, error_code: str | None = None
) -> Body:
    """The `details` of a `quality.unavailable` decision."""
    details = {"cause": cause, "retryable": is_retryable}
    return details | {"error_code": error_code} if error_code else details


def find_unavailability(decision: Decision, expected_policy: str | None) -> Body | None:
    """The `details` that say why a worker's decision is no verdict on the answer, if it is none."""
    is_unknown_policy = decision.reason_code == UNKNOWN_POLICY and decision.outcome == "block"
    if expected_policy not in (None, decision.policy.name) and not is_unknown_policy:
        return describe_unavailability("unexpected_policy", is_retryable=False)
    if decision.reason_code == EXPIRED:
        return describe_unavailability("expired")
    if decision.outcome != "block" or not decision.details.get("outage"):
        return None
    if (failed_call := find_permanent_failure(decision.details)) is None:
        return describe_unavailability("remote_outage")
    status = failed_call.get("status")
    error_code = failed_call.get("code") or (status and f"http_{status}")
    return describe_unavailability("remote_outage", is_retryable=False, error_code=error_code)


def build_synthetic_decision(
    event_id: str,
    event: bytes,
    outcome: Literal["allow", "block"],
    policy: PolicyStamp,
    details: Body,
) -> Decision:
    is_observed = details["cause"] == "observed"
    return Decision(
        decision_id=compute_decision_id(event),
        event_id=event_id,
        outcome=outcome,
        verdict=outcome,
        reason_code=DEFERRED if is_observed else UNAVAILABLE,
        decided_at=get_utc_now(),
        observed=is_observed,
        policy=policy,
        scorer_version="",
        details=details,
    )
