"""The metadata that is copied from an event to its decision, where audit indexes it."""

from itertools import islice
from typing import Any

import orjson

from scoregate_schemas.codec import Body, decode_json, decode_python_json, encode_body
from scoregate_schemas.exchange import Exchange
from scoregate_schemas.extension import get_extension_field
from scoregate_schemas.providers.redaction import redact_fields
from scoregate_schemas.providers.registry import read_request_metadata

MAX_METADATA_BYTES = 16 * 2**10
MAX_METADATA_DEPTH = 16

_MAX_REQUEST_ENTRY_COUNT = 256
_MAX_REQUEST_ENTRY_BYTES = 4096
_MIN_ROUNDED_INTEGER = float(2**63)


def validate_metadata(metadata: Body) -> Body:
    """Return `metadata`, or raise `ValueError` if it would make the decision too large."""
    if _is_nested_deeper(metadata, MAX_METADATA_DEPTH):
        raise ValueError(f"nests deeper than {MAX_METADATA_DEPTH} levels")
    if len(orjson.dumps(metadata)) > MAX_METADATA_BYTES:
        raise ValueError(f"is larger than {MAX_METADATA_BYTES} bytes")
    return metadata


def build_effective_metadata(event_metadata: Body, exchange: Exchange) -> Body:
    """Add the request's own user ids and tags to `event_metadata`, which takes precedence.

    Only short scalars are added, so that the request cannot make the decision too large.
    """
    request_metadata = exchange.request_metadata
    if isinstance(extension_metadata := get_extension_field(exchange.request, "metadata"), dict):
        request_metadata = request_metadata | extension_metadata
    if not request_metadata or request_metadata.keys() <= event_metadata.keys():
        return event_metadata
    added: Body = {}
    remaining_bytes = MAX_METADATA_BYTES
    for key, value in islice(request_metadata.items(), _MAX_REQUEST_ENTRY_COUNT):
        if isinstance(value, (str, int, float)):
            entry_bytes = len(encode_body({key: value}))
            if entry_bytes <= min(_MAX_REQUEST_ENTRY_BYTES, remaining_bytes):
                added[key] = value
                remaining_bytes -= entry_bytes
    return redact_fields(added) | event_metadata


def decode_request(data: bytes) -> Any:
    """Like `decode_json`, but an integer over 64 bits in the metadata becomes a string."""
    request = decode_json(data)
    if isinstance(request, dict) and has_rounded_metadata(request):
        exact_request = decode_python_json(data)
        for key, value in request.items():
            if has_rounded_metadata({key: value}):
                request[key] = exact_request[key]
    return request


def has_rounded_metadata(request: Body) -> bool:
    if (metadata := read_request_metadata(request)) and has_rounded_integer(metadata):
        return True
    metadata = get_extension_field(request, "metadata")
    return metadata is not None and has_rounded_integer(metadata)


def has_rounded_integer(value: Any, remaining_depth: int = MAX_METADATA_DEPTH) -> bool:
    """Whether `value` has a float that `decode_json` may have rounded from an integer."""
    if not isinstance(value, (dict, list)):
        return isinstance(value, float) and abs(value) >= _MIN_ROUNDED_INTEGER
    for item in (value.values() if isinstance(value, dict) else value) if remaining_depth else ():
        if not isinstance(item, str) and has_rounded_integer(item, remaining_depth - 1):
            return True
    return False


def _is_nested_deeper(value: Any, depth: int) -> bool:
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, (dict, list)) and (depth == 1 or _is_nested_deeper(item, depth - 1)):
            return True
    return False
