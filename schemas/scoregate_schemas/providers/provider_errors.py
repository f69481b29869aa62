"""Reads the errors that providers report inside a response or a stream with HTTP status 200."""

import re
from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.errors import ProviderError
from scoregate_schemas.providers.content import read_text

_STATUS_BY_ERROR_CODE = {
    **dict.fromkeys(("context_length_exceeded", "string_above_max_length", "content_filter"), 400),
    **dict.fromkeys(("content_policy_violation", "image_content_policy_violation"), 400),
    **dict.fromkeys(("invalid_api_key", "authentication_error"), 401),
    **dict.fromkeys(("permission_error", "permission_denied"), 403),
    **dict.fromkeys(("model_not_found", "not_found_error"), 404),
    **dict.fromkeys(("rate_limit_exceeded", "rate_limit_error", "insufficient_quota"), 429),
    **dict.fromkeys(("too_many_requests", "slow_down"), 429),
    **dict.fromkeys(("server_is_overloaded", "overloaded_error", "service_unavailable"), 503),
}
_ERROR_CODE = re.compile(r"[\w.:-]{1,64}", re.ASCII)
# These statuses concern the account or the model's name, so the model has not run.
_STATUSES_BEFORE_GENERATION = (401, 402, 403, 404, 429)


def find_error(fields: Body) -> Any:
    """Return the `error` of `fields`, or `fields` if it is itself an error, or None."""
    error = fields.get("error")
    # Some servers send an `error` object with empty fields beside a successful response.
    if error and (not isinstance(error, dict) or any(error.values())):
        return error
    return fields if fields.get("object") == "error" or fields.get("type") == "error" else None


def parse_error(error: Any) -> ProviderError:
    """Keep the code, and the message of an error that is known to precede generation.

    Other messages and fields can quote the unchecked answer, such as a tool call that the provider
    failed to parse.
    """
    fields = error if isinstance(error, dict) else {"message": error}
    code, error_type = fields.get("code"), read_text(fields.get("type"))
    if not code or not isinstance(code, (str, int)) or not _ERROR_CODE.fullmatch(str(code)):
        is_specific_type = error_type != "error" and _ERROR_CODE.fullmatch(error_type)
        code = error_type if is_specific_type else "provider_error"
    status = _infer_status(str(code), error_type)
    if status in _STATUSES_BEFORE_GENERATION or code in _STATUS_BY_ERROR_CODE:
        return ProviderError(status, code, read_text(fields.get("message")))
    return ProviderError(status, code)


def _infer_status(code: str, error_type: str) -> int:
    if len(code) == 3 and code.isascii() and code.isdigit() and "400" <= code < "600":
        return int(code)
    for name in (code, error_type):
        if status := _STATUS_BY_ERROR_CODE.get(name):
            return status
    return 400 if code.startswith("invalid_") or error_type.startswith("invalid_") else 502
