"""Reads a caller's request, and refuses it before the provider is paid if it cannot be checked."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from aiohttp import web
from aiohttp.http import HttpProcessingError

from scoregate_processor.client.admission_controller import Reservation
from scoregate_processor.client.event_encoding import (
    EventTooLargeError,
    PreparedRequest,
    prepare_request,
)
from scoregate_processor.gateway.bodies import (
    MEDIA_SIZE_FACTOR,
    BodyTooLargeError,
    parse_body,
    read_body_with_timeout,
)
from scoregate_processor.gateway.config import GatewayConfig
from scoregate_processor.gateway.errors import GatewayError, InvalidRequestError
from scoregate_processor.gateway.headers import decode_header_value
from scoregate_schemas.codec import Body, encode_body
from scoregate_schemas.errors import InputError
from scoregate_schemas.metadata import decode_request
from scoregate_schemas.providers.adapter import ProviderAdapter


class CallerRequest(NamedTuple):
    """It holds no parsed body, which could take many times the reserved bytes."""

    upstream_json: bytes
    prepared: PreparedRequest
    is_stream_requested: bool
    model: str | None


async def read_request(
    request: web.Request, adapter: ProviderAdapter, config: GatewayConfig, reservation: Reservation
) -> CallerRequest:
    """Raises `GatewayError` or `OverloadedError`."""
    with convert_request_errors():
        body_json = await read_request_body(request, config, reservation)
        body = parse_body(body_json, config.max_body_bytes, decode_request, adapter.redact_request)
        adapter.validate_request(body)
        if (upstream_body := adapter.build_upstream_request(body)) is not body:
            body_json = encode_body(upstream_body)
        body |= adapter.read_url_fields(request.path, request.query)
        metadata = read_header_metadata(request, config)
        prepared_request = prepare_request(
            body, metadata, adapter.name, read_policy_name(request, config)
        )
    reservation.reserve(prepared_request.byte_count)
    return CallerRequest(
        body_json, prepared_request, adapter.is_stream_requested(body), adapter.read_model(body)
    )


@contextmanager
def convert_request_errors() -> Iterator[None]:
    try:
        yield
    except (BodyTooLargeError, EventTooLargeError) as error:
        raise build_too_large_error(error) from None
    except InputError as error:
        raise InvalidRequestError(error) from None


def build_too_large_error(cause: object) -> GatewayError:
    return GatewayError(413, "request_too_large", f"The request is refused: {cause}.")


def read_header_metadata(request: web.Request, config: GatewayConfig) -> Body:
    return {
        name: decode_header_value(request.headers[name])
        for name in config.metadata_headers
        if name in request.headers
    }


def read_policy_name(request: web.Request, config: GatewayConfig) -> str | None:
    """A proxy that appends its header leaves the caller's own before it, so neither is trusted."""
    names = request.headers.getall(config.policy_header, ()) if config.policy_header else ()
    if len(names) > 1:
        raise InputError(f"the header {config.policy_header} occurs {len(names)} times")
    return decode_header_value(names[0]).strip() or None if names else None


async def read_request_body(
    request: web.Request, config: GatewayConfig, reservation: Reservation
) -> bytes:
    if (request.content_length or 0) > config.max_body_bytes * MEDIA_SIZE_FACTOR:
        raise BodyTooLargeError(config.max_body_bytes)
    try:
        return await read_body_with_timeout(
            request.content, config.max_body_bytes, reservation.reserve, config.body_timeout_seconds
        )
    except TimeoutError:
        timeout = f"--body-timeout={config.body_timeout_seconds:g}"
        message = f"The request is refused: its body arrived too slowly ({timeout})."
        error = GatewayError(408, "request_timeout", message)
    except web.RequestPayloadError, HttpProcessingError:
        error = InvalidRequestError("its body cannot be decoded as its headers specify")
    # Otherwise aiohttp would go on reading the body after the response.
    request.content.feed_eof()
    request.protocol.close()
    error.headers = {"Connection": "close"}
    raise error
