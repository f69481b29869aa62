"""Reads and builds the error bodies of the Messages API."""

from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.errors import ProviderError
from scoregate_schemas.providers.provider_errors import find_error, parse_error

_STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "conflict_error": 409,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_TYPE_BY_STATUS = {status: error_type for error_type, status in _STATUS_BY_TYPE.items()}


def read_error(response: Body) -> ProviderError | None:
    return convert_error(error) if (error := find_error(response)) else None


def convert_error(error: Any) -> ProviderError:
    """`error` is the `error` field of a body or of a stream's event."""
    match error:
        case {"details": {"error_code": code}}:
            error = error | {"code": code}
    provider_error = parse_error(error)
    match error:
        case {"type": str(error_type)} if error_type in _STATUS_BY_TYPE:
            provider_error.status = _STATUS_BY_TYPE[error_type]
    return provider_error


def build_error_body(status: int, code: str | int, message: str) -> Body:
    error_type = _TYPE_BY_STATUS.get(status) or _TYPE_BY_STATUS[400 if status < 500 else 500]
    error = {"type": error_type, "message": message, "details": {"error_code": str(code)}}
    return {"type": "error", "error": error, "request_id": None}
