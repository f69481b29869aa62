"""Handles `POST /v1/check`: publishes the caller's exchange, and returns its decision."""

import time
from codecs import BOM_UTF8
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from scoregate_processor.client.admission_controller import Reservation
from scoregate_processor.client.event_encoding import (
    PreparedRequest,
    build_retry_event_id,
    generate_event_id,
    prepare_request,
)
from scoregate_processor.enforcement import PendingExchange, Replace, Withhold, choose_action
from scoregate_processor.gateway.annotation import DecisionAnnotation
from scoregate_processor.gateway.base_handler import RequestHandler
from scoregate_processor.gateway.bodies import parse_body
from scoregate_processor.gateway.check_access import authorize_check
from scoregate_processor.gateway.errors import GatewayError, WithheldError
from scoregate_processor.gateway.headers import JSON_TYPE
from scoregate_processor.gateway.request_reader import (
    convert_request_errors,
    read_header_metadata,
    read_policy_name,
    read_request_body,
)
from scoregate_schemas import Decision, Event
from scoregate_schemas.check import validate_event_keys
from scoregate_schemas.codec import Body, encode_body
from scoregate_schemas.decision import UNAVAILABLE
from scoregate_schemas.errors import InputError
from scoregate_schemas.event import decode_event_fields, validate_event_fields
from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.registry import (
    ADAPTERS,
    find_response_adapter,
    redact_request,
    redact_response,
)

_API_NAMES = [adapter.name for adapter in ADAPTERS]


class CheckHandler(RequestHandler):
    def _admit_request(self) -> Reservation:
        """Only the body says whether the request waits for the workers, so they count later."""
        if self._request.method != "POST":
            message = "The request is refused: its method must be POST."
            raise GatewayError(405, "method_not_allowed", message, headers={"Allow": "POST"})
        authorize_check(self._request, self._config)
        return self._client.admit(is_observed=True)

    async def _serve_request(self) -> None:
        with convert_request_errors():
            body_json = await read_request_body(self._request, self._config, self._reservation)
            self._body_json = body_json.removeprefix(BOM_UTF8)
            reply = self._start_check(self._parse_fields())
        await reply

    def _start_check(self, fields: Body) -> Coroutine[Any, Any, None]:
        """Encode the event at once, so that the wait holds no parsed body."""
        event = _validate_event(fields)
        adapter = find_response_adapter(event.response)
        is_observed = event.observed or self._config.is_observing
        if not is_observed:
            self._client.require_decision_capacity()
        request = self._prepare_request(event, adapter)
        if self._span:
            self._span.record_request(adapter.read_model(event.request))
            self._span.record_response(adapter, lambda: event.response)
        options: Body = {
            "event_id": event.event_id,
            "traceparent": self._traceparent,
            "created_at": event.created_at,
            "is_unfinished": event.unfinished,
            "released_chars": event.released_chars or 0,
        }
        self._started_at = time.monotonic()
        if is_observed:
            decision = self._client.observe_prepared(request, event.response, **options)
            return self._send_decision(decision)
        pending_decision = self._client.decide_prepared(
            request, event.response, reservation=self._reservation, **options
        )
        exchange = PendingExchange(
            adapter,
            request,
            lambda: self._parse_fields()["response"],
            provider_seconds=0,
            released_chars=options["released_chars"],
        )
        return self._await_decision(exchange, pending_decision)

    def _prepare_request(self, event: Event, adapter: ProviderAdapter) -> PreparedRequest:
        request = prepare_request(
            event.request,
            event.metadata | read_header_metadata(self._request, self._config),
            event.api or adapter.name,
            event.policy or read_policy_name(self._request, self._config),
        )
        self._reservation.reserve(request.byte_count)
        if event.retry_number or event.retry_of:
            return replace(request, retry_number=event.retry_number, retry_of=event.retry_of)
        return request

    async def _await_decision(
        self, exchange: PendingExchange, pending_decision: Coroutine[Any, Any, Decision]
    ) -> None:
        action = choose_action(self._client, exchange, await pending_decision)
        decision = action.decision
        if isinstance(action, Withhold) and decision.reason_code == UNAVAILABLE:
            raise WithheldError(DecisionAnnotation(decision, time.monotonic() - self._started_at))
        try:
            await self._send_decision(
                decision, action.response if isinstance(action, Replace) else None
            )
        except BaseException:
            self._client.record_undelivered(
                decision.event_id, "disconnect", exchange.released_chars
            )
            raise

    async def _send_decision(self, decision: Decision, replacement: Body | None = None) -> None:
        annotation = DecisionAnnotation(decision, time.monotonic() - self._started_at)
        content = self._encode_reply(annotation, replacement)
        await self._writer.send_response(
            200, annotation.headers | {"Content-Type": JSON_TYPE}, content
        )
        self._result = annotation.result

    async def _send_error(self, error: GatewayError) -> None:
        self._body_json = b""  # no longer reserved
        await super()._send_error(error)

    def _parse_fields(self) -> Body:
        return parse_body(
            self._body_json, self._config.max_body_bytes, self._decode_fields, _redact_bodies
        )

    def _decode_fields(self, body_json: bytes) -> Body:
        return decode_event_fields(body_json)

    def _encode_reply(self, annotation: DecisionAnnotation, replacement: Body | None) -> bytes:
        """Encode a `CheckReply`."""
        decision_json = annotation.decision.encode()
        if replacement is None:
            return decision_json
        return b'%b,"response":%b}' % (decision_json[:-1], encode_body(replacement))


def _validate_event(fields: Body) -> Event:
    validate_event_keys(fields)
    retry_of, retry_number = fields.get("retry_of"), fields.get("retry_number")
    if retry_of and not retry_number:  # the retries would never end
        raise InputError("retry_of needs retry_number, which is 1 for the first retry")
    if fields.get("event_id") is None:
        fields["event_id"] = (
            build_retry_event_id(retry_of, retry_number)
            if retry_of and retry_number
            else generate_event_id()
        )
    event = validate_event_fields(fields)
    if event.api and event.api not in _API_NAMES:
        raise InputError(f"api must be one of {', '.join(_API_NAMES)}")
    return event


def _redact_bodies(fields: Body) -> Body:
    event = _validate_event(fields)
    return fields | {
        "request": redact_request(event.request, event.api),
        "response": redact_response(event.response, event.api),
    }
