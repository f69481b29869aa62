"""Encodes an exchange as an event, without its credentials."""

import os
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import orjson

from scoregate_schemas import Decision, Event
from scoregate_schemas.codec import Body, decode_json, encode_body, encode_json, get_utc_now
from scoregate_schemas.decision import MAX_ID_CHARS
from scoregate_schemas.errors import InputError
from scoregate_schemas.extension import EXTENSION_KEY, get_extension_field, validate_extension
from scoregate_schemas.metadata import validate_metadata
from scoregate_schemas.providers.redaction import redact_fields
from scoregate_schemas.providers.registry import redact_request, redact_response


class EventTooLargeError(InputError):
    """The request and the response together exceed the size limit of an event."""


@dataclass(frozen=True, slots=True)
class PreparedRequest:
    """A request that is validated, redacted and encoded, so that it holds no parsed body."""

    api: str | None
    metadata: Body
    body_json: bytes  # without `verdictan`
    extension_json: bytes | None  # `verdictan`, without `latency_ms`
    latency_ms: object  # the caller's own value, if any
    policy: str | None = None
    retry_number: int | None = None
    retry_of: str | None = None

    @property
    def byte_count(self) -> int:
        return len(self.body_json) + len(self.extension_json or b"")

    def encode(self, latency_ms: float | None) -> bytes:
        """`latency_ms`, the provider's measured latency, replaces the caller's value."""
        extension_json = self.extension_json
        if (value := self.latency_ms if latency_ms is None else latency_ms) is not None:
            extension_json = _append_fields(extension_json or b"{}", {"latency_ms": value})
        if extension_json is None:
            return self.body_json
        return _append_fields(self.body_json, {EXTENSION_KEY: orjson.Fragment(extension_json)})


def generate_event_id() -> str:
    return os.urandom(16).hex()


def prepare_request(
    request: Body, metadata: Body | None = None, api: str | None = None, policy: str | None = None
) -> PreparedRequest:
    """Raises `InputError` for a request or metadata that a worker would refuse."""
    if policy is not None and not (isinstance(policy, str) and 0 < len(policy) <= MAX_ID_CHARS):
        raise InputError(f"the policy name must be a string of 1 to {MAX_ID_CHARS} characters")
    validate_extension(request)
    body = redact_request(request, api)
    event_metadata = _build_metadata(body, metadata)
    extension_json = latency_ms = None
    if extension_fields := dict(body.pop(EXTENSION_KEY, None) or {}):
        latency_ms = extension_fields.pop("latency_ms", None)
        extension_json = encode_body(extension_fields)
    return PreparedRequest(
        api, event_metadata, encode_body(body), extension_json, latency_ms, policy
    )


def prepare_retry(request: PreparedRequest, previous: Decision) -> tuple[PreparedRequest, str]:
    """Return the request and the event id for the attempt after `previous`.

    The id follows from the first attempt's, so that audit finds all attempts without an index.
    """
    first_event_id, number = (
        previous.retry_of or previous.event_id,
        (previous.retry_number or 0) + 1,
    )
    retry_request = replace(request, retry_number=number, retry_of=first_event_id)
    return retry_request, build_retry_event_id(first_event_id, number)


def build_retry_event_id(first_event_id: str, retry_number: int) -> str:
    return f"{first_event_id}-retry-{retry_number}"


def encode_event(
    event_id: str,
    request: PreparedRequest,
    response: Body,
    *,
    max_event_bytes: int,
    created_at: datetime | None = None,
    latency_ms: float | None = None,
    timeout_seconds: float | None = None,
    is_observed: bool = False,
    is_unfinished: bool = False,
    released_chars: int = 0,
) -> bytes:
    """With `timeout_seconds`, the event expires after that time. Raises `InputError`."""
    now = get_utc_now()
    decide_by = now + timedelta(seconds=timeout_seconds) if timeout_seconds else None
    redacted_response = redact_response(response, request.api)
    fields = Event.build_fields(
        event_id=event_id,
        # A worker may measure the timeout from this time, so it must not be in the future.
        created_at=min(created_at, now) if created_at else now,
        decide_by=decide_by,
        observed=is_observed,
        unfinished=is_unfinished,
        released_chars=released_chars or None,
        retry_number=request.retry_number,
        retry_of=request.retry_of,
        policy=request.policy,
        metadata=request.metadata,
        api=request.api,
        request=orjson.Fragment(request.encode(latency_ms)),
        response=orjson.Fragment(encode_body(redacted_response)),
    )
    event = encode_json(fields)
    if len(event) > max_event_bytes:
        raise EventTooLargeError(
            f"the request and the response together are {len(event)} bytes, "
            f"which exceeds the event limit of {max_event_bytes / 2**20:.3g} MiB"
        )
    return event


def replace_event_id(event: bytes, old_event_id: str, new_event_id: str) -> bytes:
    """For an event from `encode_event`, in which the id precedes all caller-supplied text."""
    field_name = b'"event_id":'
    old_field = field_name + encode_json(old_event_id)
    return event.replace(old_field, field_name + encode_json(new_event_id), 1)


def _build_metadata(redacted_request: Body, extra_metadata: Body | None) -> Body:
    request_metadata = get_extension_field(redacted_request, "metadata") or {}
    if not isinstance(request_metadata, dict):
        raise InputError("verdictan.metadata must be an object")
    if not request_metadata and not extra_metadata:
        return {}
    metadata = request_metadata | redact_fields(extra_metadata or {})
    try:
        return validate_metadata(decode_json(encode_body(metadata)))
    except ValueError as error:
        raise InputError(f"metadata {error}") from None


def _append_fields(object_json: bytes, fields: Body) -> bytes:
    """Add fields to an encoded JSON object without parsing it."""
    separator = b"" if object_json == b"{}" else b","
    return b"".join([memoryview(object_json)[:-1], separator, memoryview(encode_body(fields))[1:]])
