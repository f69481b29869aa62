"""What a gateway delivered to its caller, according to a decision and its last receipt. No I/O."""

from typing import Literal, NamedTuple

from scoregate_processor.report.outcomes import get_effect
from scoregate_schemas import Decision, Receipt
from scoregate_schemas.decision import EXPIRED

type Delivered = Literal["answer", "masked", "fallback", "partial", "nothing"]


class Delivery(NamedTuple):
    delivered: Delivered
    description: str


_OBSERVED = Delivery("answer", "the answer: the gateway only observed, and enforced nothing")
_MASKED = Delivery("masked", "the answer, with its failing spans masked")
_RETRIED = Delivery("nothing", "not this answer: a later attempt, or an error if none succeeded")
_FALLBACK = Delivery("fallback", "the fallback message, in place of the answer")


def determine_delivery(decision: Decision, receipt: Receipt | None) -> Delivery:
    """A gateway publishes a receipt only if it could not act on the decision."""
    if receipt is not None:
        return read_receipt(receipt)
    if decision.observed:
        return _OBSERVED
    released_chars = decision.released_chars
    if decision.reason_code == EXPIRED:
        cause = "the gateway had timed out, so it was not scored"
        return _describe_error(released_chars, 503, cause)
    if decision.outcome == "block" and decision.details.get("outage") is True:
        return _describe_error(released_chars, 503, "only failed remote calls blocked it")
    effect = get_effect(decision.outcome, decision.action)
    if effect == "retry" and not released_chars:
        return _RETRIED
    if effect == "mask":
        return _MASKED
    if decision.outcome == "block":
        return _describe_error(released_chars, 400, "it was blocked")
    if decision.outcome == "allow":
        streamed = (
            f", {released_chars:,} characters of it before this decision" if released_chars else ""
        )
        return Delivery("answer", f"the answer{streamed}")
    return _describe_prefix(released_chars, "the fallback message") if released_chars else _FALLBACK


def read_receipt(receipt: Receipt) -> Delivery:
    if receipt.delivered == "answer":
        return Delivery("answer", f"the answer, unchecked ({receipt.cause})")
    if receipt.released_chars:
        return _describe_prefix(receipt.released_chars, f"no more ({receipt.cause})")
    return Delivery("nothing", f"no answer ({receipt.cause})")


def _describe_error(released_chars: int | None, status: int, cause: str) -> Delivery:
    if released_chars:
        return _describe_prefix(released_chars, f"an error: {cause}")
    return Delivery("nothing", f"no answer ({status}): {cause}")


def _describe_prefix(released_chars: int, ending: str) -> Delivery:
    return Delivery("partial", f"the first {released_chars:,} characters, and then {ending}")
