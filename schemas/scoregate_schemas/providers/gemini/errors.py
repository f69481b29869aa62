"""Reads and builds errors in the format of Google's APIs."""

import re
from typing import Any

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.errors import ProviderError
from scoregate_schemas.providers.gemini.fields import get_field
from scoregate_schemas.providers.provider_errors import find_error, parse_error

_ERROR_INFO_TYPE = "type.googleapis.com/google.rpc.ErrorInfo"
_ERROR_NAME = re.compile(r"[\w.]{1,64}", re.ASCII)
_STATUS_NAMES = {
    **dict.fromkeys((400, 413), "INVALID_ARGUMENT"),
    **dict.fromkeys((408, 504), "DEADLINE_EXCEEDED"),
    **dict.fromkeys((502, 503), "UNAVAILABLE"),
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}


def read_error(response: Body) -> ProviderError | None:
    return parse_google_error(error) if (error := find_error(response)) else None


def parse_google_error(error: Any) -> ProviderError:
    """Google's `code` is the HTTP status. The finer code is a detail's `reason`, or `status`."""
    parsed = parse_error(error)
    reasons = [detail.get("reason") for detail in filter_objects(get_field(error, "details"))]
    for name in (*reasons, get_field(error, "status")):
        if isinstance(name, str) and _ERROR_NAME.fullmatch(name):
            return ProviderError(parsed.status, name, parsed.message)
    return parsed


def build_error_body(status: int, code: str | int, message: str) -> Body:
    """The SDK raises on a frame only if `error` is its first key."""
    error = {"code": status, "message": message, "status": _STATUS_NAMES.get(status, "UNKNOWN")}
    detail = {"@type": _ERROR_INFO_TYPE, "reason": str(code), "domain": "scoregate"}
    return {"error": error | {"details": [detail]}}
