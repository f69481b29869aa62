"""Publishes a finished exchange, and chooses the action for its decision."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Protocol

from scoregate_processor.client.admission_controller import Reservation
from scoregate_processor.client.decision_client import DecisionClient
from scoregate_processor.client.event_encoding import PreparedRequest, prepare_retry
from scoregate_processor.enforcement.actions import Action, Release, Replace, Withhold
from scoregate_schemas import Decision
from scoregate_schemas.codec import Body, decode_json
from scoregate_schemas.decision import MASK_FAILED, UNAVAILABLE, Mask
from scoregate_schemas.errors import BrokenStreamError, InputError, MaskError, ProviderError
from scoregate_schemas.masking.masker import ResponseMasker
from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.registry import find_response_adapter, read_exchange


@dataclass(frozen=True, slots=True)
class PendingExchange:
    """A request and the provider's response to it, before their decision.

    Parsed JSON can take ten times the memory of its bytes. So the response is loaded for the
    event, is not kept during the wait, and is loaded again only to build a fallback or a mask.
    """

    adapter: ProviderAdapter
    request: PreparedRequest
    load_response: Callable[[], Body]
    provider_seconds: float
    traceparent: str | None = None
    event_id: str | None = None
    reservation: Reservation | None = None
    released_chars: int = 0  # of an incremental stream
    mask_stream: Callable[[ResponseMasker], None] | None = None  # changes the held frames


class HasMasks(Protocol):
    """A decision, or the result of a `Scorer`."""

    masks: list[Mask] | None


# Sends the same request to the provider again. It returns None if that call fails.
type ProviderCall = Callable[[], Awaitable[PendingExchange | None]]


async def enforce_policy(
    client: DecisionClient,
    exchange: PendingExchange,
    *,
    is_observed: bool = False,
    repeat_call: ProviderCall | None = None,
) -> Action:
    """Publish `exchange`, and return the action for its decision.

    If the decision asks for a retry, the action is for the last exchange from `repeat_call`. All
    retries share the client's timeout with the first decision. If one fails, the last block stands.

    With `is_observed`, the response is released without waiting for the decision. Raises
    `ProviderError` if the response reports a failure, and `InputError` if the exchange makes no
    valid event. Nothing is published in either case, except for observed output that precedes a
    failure, because the caller receives it.
    """
    deadline = time.monotonic() + client.timeout_seconds
    action = await _decide_attempt(client, exchange, is_observed)
    while (
        repeat_call
        and isinstance(action, Withhold)
        and action.decision.action == "retry"
        and not exchange.released_chars
        # A call that would probably outlast the deadline is not worth its tokens.
        and exchange.provider_seconds < (remaining_seconds := deadline - time.monotonic())
    ):
        try:
            if not (repeated := await asyncio.wait_for(repeat_call(), remaining_seconds)):
                break
            request, event_id = prepare_retry(repeated.request, action.decision)
            exchange = replace(repeated, request=request, event_id=event_id)
            retry_action = await _decide_attempt(client, exchange, retry_deadline=deadline)
        except TimeoutError, ProviderError, BrokenStreamError, InputError:
            break
        if isinstance(retry_action, Withhold) and retry_action.decision.reason_code == UNAVAILABLE:
            break
        action = retry_action
    return action


def apply_masks(response: Body, decision: HasMasks) -> Body:
    """Return a masked copy of `response`, for a decision whose `action` is `mask`.

    Raises `MaskError` if the decision is not about this response.
    """
    adapter = find_response_adapter(response)
    return ResponseMasker(adapter, response, decision.masks or ()).masked_response


async def _decide_attempt(
    client: DecisionClient,
    exchange: PendingExchange,
    is_observed: bool = False,
    retry_deadline: float | None = None,
) -> Action:
    adapter, request, response = exchange.adapter, exchange.request, exchange.load_response()
    event_options: Body = {
        "latency_ms": round(exchange.provider_seconds * 1000, 1),
        "traceparent": exchange.traceparent,
        "event_id": exchange.event_id,
    }
    if error := adapter.read_error(response):
        if is_observed and has_output(response):
            client.observe_prepared(request, response, **event_options)
        raise redact_provider_error(error, response)
    if is_observed:
        return Release(client.observe_prepared(request, response, **event_options))
    pending_decision = client.decide_prepared(
        request,
        response,
        reservation=exchange.reservation,
        released_chars=exchange.released_chars,
        retry_deadline=retry_deadline,
        **event_options,
    )
    del response
    return choose_action(client, exchange, await pending_decision)


def choose_action(client: DecisionClient, exchange: PendingExchange, decision: Decision) -> Action:
    if decision.outcome == "allow":
        return Release(decision)
    if decision.outcome != "fallback":
        return Withhold(decision)
    if decision.action == "mask":
        return _mask_answer(client, exchange, decision)
    fallback_response = exchange.adapter.build_fallback_response(
        decode_json(exchange.request.body_json),
        exchange.load_response(),
        decision.fallback_message or "",
    )
    return Replace(decision, fallback_response)


def _mask_answer(client: DecisionClient, exchange: PendingExchange, decision: Decision) -> Action:
    try:
        if not exchange.mask_stream:
            return Replace(decision, apply_masks(exchange.load_response(), decision))
        response, masks = exchange.load_response(), decision.masks or ()
        exchange.mask_stream(ResponseMasker(exchange.adapter, response, masks))
    except MaskError:
        client.record_undelivered(decision.event_id, "mask_failed", exchange.released_chars)
        fields = {"outcome": "block", "verdict": "block", "reason_code": MASK_FAILED}
        return Withhold(decision.model_copy(update=fields | dict.fromkeys(("action", "masks"))))
    return Release(decision)


def has_output(response: Body) -> bool:
    return read_exchange(None, response).has_output


def redact_provider_error(error: ProviderError, partial_response: Body) -> ProviderError:
    """Remove the provider's message if there is unchecked output that it could quote."""
    return ProviderError(error.status, error.code) if has_output(partial_response) else error
